"""A result has the type of what last wrote it, in every host, or the call is refused."""

import textwrap

import cutlass
import numpy as np
import pytest
import triton.language as tl
from llvmlite import ir
from numba import cuda
from numba.cuda import types
from numba.cuda.extending import intrinsic
from triton.compiler import CompilationError

from ptxasm import PtxError
from ptxasm.hosts import cute, llvmlite, numba, triton
from tests.hosts.result_cases import CASES, HOSTS, NUMPY, SELECT, SWAP, body, source_values, spelled
from tests.hosts.triton_cases import empty_cache  # noqa: F401
from tools import cute_kernels, triton_kernels
from tools.generated import module_from

RIGHT = [name for name, case in CASES.items() if case.expected]
REFUSED = [name for name in CASES if name not in RIGHT]


def bound(case, host):
    scope = {"tl": tl, "cutlass": cutlass, "np": np}
    options = {"dtypes": eval(spelled(case.dtypes, host), scope)} if case.dtypes else {}
    return {"triton": triton, "cute": cute, "numba": numba}[host].bind(case.what, **options)


def expect_in_cute(value, numeric):
    assert type(value) is numeric


@intrinsic
def expect_in_numba(context, value, dtype):
    def emit(*_):
        assert value == dtype.instance_type

    return types.void(value, dtype), emit


def kernel(case, host):
    lines, f = body(case, host), bound(case, host)
    if host == "triton":
        return triton_kernels.kernel(lines, size=128, f=f)
    if host == "cute":
        return cute_kernels.launcher(lines, f=f, expect=expect_in_cute)
    source = "def kernel(a, b):\n    i = cuda.threadIdx.x\n" + textwrap.indent(lines, "    ")
    return module_from(source, cuda=cuda, np=np, f=f, expect=expect_in_numba).kernel


def ptx_of(case, host):
    function, elements = kernel(case, host), (case.source, case.stored)
    if host == "triton":
        names = [name.replace("f", "fp").replace("s", "i") for name in elements]
        return triton_kernels.compiled(function, " ".join(names)).asm["ptx"]
    names = [spelled(name, host).partition(".")[2] for name in elements]
    if host == "cute":
        return cute_kernels.compiled(function, " ".join(names)).ptx
    arrays = tuple(getattr(types, name)[::1] for name in names)
    return cuda.compile_ptx(function, arrays, cc=(9, 0, "a"))[0]


@pytest.mark.parametrize("name", RIGHT)
@pytest.mark.parametrize("host", HOSTS)
def test_the_type_and_value_of_a_result(device, host, name):
    case = CASES[name]
    a, b = source_values(case), np.zeros(128, NUMPY[case.stored])
    function = kernel(case, host)
    if host == "triton":
        device.triton(function, a, b)
    elif host == "numba":
        device.numba(function)[1, 128](a, b)
    else:
        names = " ".join(x.dtype.name.title() for x in (a, b))
        ptx, cubin = cute_kernels.compiled(function, names, device.target)
        # CuTe DSL leaves out a parameter that the kernel does not use.
        device.compiled(ptx, cubin, 128, *[a] * ("_param_1" in ptx), b)
    np.testing.assert_array_equal(b, case.expected(a))


@pytest.mark.parametrize("name", REFUSED)
@pytest.mark.parametrize("host", HOSTS)
def test_an_open_type_or_a_wrong_pointer_is_refused(host, name):
    with pytest.raises((PtxError, CompilationError), match=CASES[name].result):
        ptx_of(CASES[name], host)


def test_a_packed_result_keeps_the_sign_of_its_holder_through_a_loop():
    lines = "x = a[i]\nfor k in range(a[0]):\n    x = f(x, x)\nb[i] = x"
    function = cute_kernels.launcher(lines, f=cute.bind("add.rn.f16x2 d, u, v;"))
    assert "add.rn.f16x2" in cute_kernels.compiled(function, "Int32 Int32").ptx


@pytest.mark.parametrize("call", ["f(a + i, 1.0)", "f(a.to(tl.pointer_type(tl.float32)) + i, 1.0)"])
@pytest.mark.parametrize(
    "text",
    [
        "st.global.f32 [p], x;",
        "add.u64 $p, p, 4; st.global.f32 [$p], x;",
        "st.global.b32 [p], x;",
        "st.global.v2.f32 [p], {x, x};",
    ],
)
def test_a_typed_store_needs_its_pointer_cast_unless_it_moves_bits_or_a_vector(text, call):
    function = triton_kernels.kernel(call, f=triton.bind(text))
    if "global.f32" in text and "pointer_type" not in call:
        with pytest.raises(CompilationError, match="it points to bf16"):
            triton_kernels.compiled(function, "bf16 bf16")
    else:
        assert "st.global" in triton_kernels.compiled(function, "bf16 bf16").asm["ptx"]


def test_a_pointer_keeps_its_space_through_arithmetic_in_the_snippet():
    f = triton.bind("add.u64 $p, p, 4; ld.shared.b32 x, [$p];")
    with pytest.raises(CompilationError, match=r"operand p: it takes a shared::cta address"):
        triton_kernels.compiled(triton_kernels.kernel("f(a)", f=f))


@pytest.mark.parametrize(
    ("space", "read", "addresses"),
    [
        ("shared", "p", "i * 4"),
        ("shared", "q", "i * 4, (i ^ 1) * 4"),
        ("global", "p", "b.to(tl.int64)"),
    ],
)
def test_what_was_stored_tells_the_type_of_a_load_from_a_plain_address(space, read, addresses):
    text = f"mov.b32 $x, x; st.{space}.b32 [p], $x; ld.{space}.b32 y, [{read}];"
    f = triton.bind(text, threads="all")
    lines = f"tl.static_assert(f(tl.load(a + i), {addresses}).dtype == tl.float32)"
    assert (
        f"ld.{space}.b32" in triton_kernels.compiled(triton_kernels.kernel(lines, f=f)).asm["ptx"]
    )


def test_llvm_converts_nothing_so_an_open_result_is_an_integer():
    parameters = [ir.FloatType(), ir.IntType(32), ir.IntType(1)]
    function = ir.Function(ir.Module(), ir.FunctionType(ir.VoidType(), parameters), "k")
    builder = ir.IRBuilder(function.append_basic_block())
    assert llvmlite.bind(SWAP)(builder, function.args[0]).type == ir.FloatType()
    assert llvmlite.bind(SELECT)(builder, *function.args).type == ir.IntType(32)
    assert (
        llvmlite.bind(SELECT, dtypes=ir.FloatType())(builder, *function.args).type == parameters[0]
    )


def test_a_constant_address_is_held_to_the_alignment_of_its_access():
    f = triton.bind("ld.global.v2.b32 {v...}, [p];")
    with pytest.raises(CompilationError, match="operand p: it must be aligned to 8 bytes"):
        triton_kernels.compiled(triton_kernels.kernel("f(4)", f=f))


def test_a_boolean_is_no_lane():
    with pytest.raises(PtxError, match="operand d: it takes b64, not pred"):
        triton.bind("xor.b64 d, x, y;", dtypes=tl.int1, pack=8)
