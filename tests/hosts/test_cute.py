"""Bound snippets through CuTe DSL, as far as a cubin."""

import functools
import inspect
import itertools
import re
import subprocess
import sys

import cutlass
import pytest
from cutlass import cute
from cutlass._mlir import ir
from cutlass.cute.runtime import make_fake_compact_tensor, make_ptr

from ptxasm import PtxError
from ptxasm.hosts.cute import bind
from tests.hosts.cute_cases import CASES, INTEGERS, SHARED
from tools import sass
from tools.cute_kernels import compiled, launcher
from tools.generated import module_from

TARGETS = ("sm_90a", "sm_100a")
TARGET_OF = dict(zip(CASES, itertools.cycle(TARGETS)))


def ptx(text, body, types="Float32 Float32", target="sm_90a"):
    return compiled(launcher(body, f=bind(text)), types, target).ptx


@functools.cache
def compiled_case(name):
    return CASES[name].compiled(TARGET_OF[name])


@pytest.mark.parametrize("name", CASES)
def test_compiles_to_a_cubin(name):
    result = compiled_case(name)
    assert f".target {TARGET_OF[name]}" in result.ptx
    assert re.search(CASES[name].ptx, result.ptx)
    assert result.cubin.startswith(b"\x7fELF")


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case.by_hand])
def test_no_longer_than_by_hand(name):
    case = CASES[name]
    ours, theirs = compiled_case(name), case.compiled(TARGET_OF[name], case.by_hand)
    assert 0 < len(sass.instructions(ours.cubin)) <= len(sass.instructions(theirs.cubin))


def test_plain_bits_from_an_unsigned_tensor_are_unsigned():
    load, found = bind("ld.global.b8 d, [p];"), []

    @cute.kernel
    def kernel(codes: cute.Tensor):
        found.append(type(load(codes)))

    @cute.jit
    def launch(codes: cute.Tensor):
        kernel(codes).launch(grid=(1, 1, 1), block=(1, 1, 1))

    codes = make_fake_compact_tensor(cutlass.Uint8, (8,))
    cute.compile(launch, codes, options="--gpu-arch sm_90a")
    assert found == [cutlass.Uint8]


def test_a_load_after_a_store_is_not_stale():
    code = ptx("ld.global.cv.f32 x, [p];", "a[i] = f(a + i) + 1.0\nb[i] = f(a + i)")
    assert re.findall(r"ld.global.cv|st.global", code) == ["ld.global.cv", "st.global"] * 2


@pytest.mark.parametrize("target", TARGETS)
def test_a_barrier_is_not_copied(target):
    body = "c = i < 3\nif c: b[0] = 1.0\nf()\nif c: b[1] = 2.0"
    assert ptx("bar.sync 3;", body, target=target).count("bar.sync 3") == 1


def test_an_atomic_is_neither_dropped_nor_multiplied():
    code = ptx("atom.global.add.s32 old, [p], 1;", "if i < 32: f(b + i)", INTEGERS)
    assert code.count("atom.global") == 1


def test_a_snippet_with_a_label_is_used_twice():
    text = "{ .reg .pred p; again: shr.s32 x, x, 1; setp.gt.s32 p, x, 9; @p bra again; }"
    assert ptx(text, "b[i] = f(f(a[i]) * 5)", INTEGERS).count("setp.gt.s32") == 2


def test_in_a_jit_function_that_a_kernel_calls():
    source = "@cute.jit\ndef helper(x):\n    return f(x)"
    helper = module_from(source, cute=cute, f=bind("ex2.approx.f32 d, x;")).helper
    assert "ex2.approx" in compiled(launcher("b[i] = helper(a[i])", helper=helper)).ptx


def test_a_changed_snippet_gives_a_new_kernel():
    function = launcher("b[i] = f(a[i])")
    for name in ("sin", "cos"):
        function.__wrapped__.__globals__["f"] = bind(f"{name}.approx.f32 d, x;")
        assert f"{name}.approx" in compiled(function).ptx


def test_a_generic_pointer_is_taken_as_global():
    body = "b[i] = f(cute.make_ptr(cutlass.Float32, a.toint(), cutlass.AddressSpace.generic))"
    assert "ld.global.f32" in ptx("ld.global.f32 x, [p];", body)


@pytest.mark.parametrize(
    ("text", "body", "message"),
    [
        ("add.f32 d, x, y;", "f(i, 1.0)", "operand x: it takes f32, not s32"),
        ("add.f32 d, x, y;", "f(cutlass.Int32(1), 1.0)", "operand x: it takes f32, not s32"),
        ("add.s32 d, x, y;", "f(i, cutlass.Int64(i))", "operand y: it takes s32, not s64"),
        ("add.s32 d, x, y;", "f(i)", "y is missing"),
        ("add.s32 d, x, y;", "f(i, 'one')", "operand y: it takes a number"),
        ("neg.f16x2 d, x;", "f(cutlass.Float16(a[i]))", "a tuple of 2 f16"),
        ("bar.sync n;", "f(16)", "0 to 15, not 16"),
        ("lop3.b32 d, x, x, x, lut;", "f(i, i)", "operand lut: it must be known"),
        ("st.global.v2.f32 [p], {v...};", "f(a, (1.0, 2.0, 3.0))", "a tuple of 2"),
        ("ld.shared.f32 x, [p];", "f(a)", "shared::cta address.*is in global"),
        ("ld.global.s32 x, [p];", SHARED + "f(s)", "global address.*is in shared::cta"),
        ("tcgen05.fence::before_thread_sync;", "f()", "not available on sm_90a"),
    ],
)
def test_a_bad_call_is_refused_at_its_line(text, body, message):
    with pytest.raises(PtxError, match=message) as caught:
        ptx(text, body, INTEGERS)
    call = body.splitlines()[-1]
    assert any(str(entry.statement).strip() == call for entry in caught.traceback)


def test_a_call_outside_a_kernel_is_refused():
    f = bind("bar.sync 0;")
    on_host = module_from("@cute.jit\ndef launch(a, b):\n    f()", cute=cute, f=f).launch
    for call in (f, lambda: compiled(on_host)):
        with pytest.raises(PtxError, match=r"called in a @cute\.kernel"):
            call()


def test_bad_dtypes_are_refused():
    with pytest.raises(PtxError, match="operand d: it takes f32, not s32"):
        bind("neg.f32 d, x;", dtypes=cutlass.Int32)


def test_a_tensor_in_registers_is_no_global_address():
    body = "r = cute.make_rmem_tensor(4, cutlass.Float32)\nb[i] = f(r)"
    with pytest.raises(PtxError, match=r"operand p: .*this one is in local memory"):
        ptx("ld.global.f32 x, [p];", body)


def test_a_pair_takes_a_value_and_a_constant():
    body = "b[i] = cutlass.Float32(f((a[i], 3.0), (a[i], a[0]), (1.0, 2.0)))"
    assert "fma.rn.f32x2" in ptx("fma.rn.f32x2 d, x, y, z;", body, target="sm_100a")


def test_a_target_that_cute_writes_under_its_old_name(tmp_path):
    function = launcher("b[i] = f(a[i])", f=bind("ex2.approx.f32 d, x;"))
    floats = make_ptr(cutlass.Float32, 0, cutlass.AddressSpace.gmem)
    options = f"--gpu-arch sm_110a --keep-ptx --dump-dir {tmp_path}"
    cute.compile(function, floats, floats, options=options)
    assert "ex2.approx" in next(tmp_path.glob("*.ptx")).read_text()


def test_a_hook_that_has_moved_is_an_error():
    code = "import cutlass; del cutlass.CUDA_VERSION; import ptxasm.hosts.cute"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)
    assert "which this CuTe DSL does not provide" in done.stderr


def test_loc_and_ip_place_the_call():
    f, found = bind("neg.f32 d, x;"), []

    def before(value, later):
        loc = ir.Location.file("user.py", 7, 1)
        result = f(value, loc=loc, ip=ir.InsertionPoint(later.ir_value().owner))
        ops = [op.operation for op in ir.InsertionPoint.current.block.operations]
        (asm,) = (op for op in ops if op.name == "llvm.inline_asm")
        found.append((asm.location == loc, asm == ops[-1]))
        return result

    body = "x = a[i]\ny = x * 3.0\nb[i] = before(x, y) + y"
    assert "neg.f32" in compiled(launcher(body, before=before)).ptx
    assert found == [(True, False)]
    assert list(inspect.signature(f).parameters) == ["x", "loc", "ip"]
    assert f.snippet.results == ("d",)
