"""Snippets in the kernels of numba-cuda-mlir, compiled to PTX and run on the simulator."""

import subprocess
import sys
import textwrap
from importlib.util import find_spec
from types import ModuleType

import numpy as np
import pytest
from numba_cuda_mlir import cuda, extending
from numba_cuda_mlir.numba_cuda import config, types
from numba_cuda_mlir.numba_cuda.core.errors import NumbaWarning, TypingError

from ptxasm import PtxError, sim
from ptxasm.hosts import mlir, numba
from ptxasm.hosts.numba import bind
from tests.hosts import address_cases, result_cases, value_matrix
from tests.test_docs import ROOT, blocks
from tools import sass
from tools.generated import module_from
from tools.numba_mlir_kernels import handwritten, kernel_of, pretend_device, ptx_of

# Below sm_100 the package has a translator of its own, to LLVM 7.
TARGETS = pytest.mark.parametrize("target", ["sm_90a", "sm_100a"])
# By default a device function is inlined before it is typed.
not_inlined = cuda.jit(device=True, inline="never")
EACH = np.arange(128)
overload = lambda f: extending.overload(f, typing_registry=extending.typing_registry)  # noqa: E731


def run(body, a, b, target="sm_90a", **names):
    ptx = ptx_of(kernel_of(body, **names), f"{a.dtype} {b.dtype}", target)
    # An array is a memref: two pointers, the offset, the size and the stride.
    sim.launch(ptx, 1, 128, *(part for x in (a, b) for part in (x, x, 0, x.size, 1)))
    return b


def floats():
    return np.random.default_rng(0).normal(0, 3, 128).astype(np.float32)


@TARGETS
def test_shared_memory_guards_and_keywords(target):
    body = """
        s = cuda.shared.array(128, np.float32)
        store(s[i:], a[i])
        meet()
        b[i] = load(x=-1.0, a=address_of(s, "shared") + 4 * (127 - i), p=i < 70)
    """
    names = {"store": bind("st.shared.f32 [a], x;"), "load": bind("@p ld.shared.f32 x, [a];")}
    b = run(
        body, a := floats(), np.zeros(128, np.float32), target, meet=bind("bar.sync 0;"), **names
    )
    np.testing.assert_array_equal(b, np.where(EACH < 70, a[::-1], -1))


@TARGETS
def test_accumulators_through_a_loop(target):
    body = """
        acc = zeros(2)
        for k in range(i & 3):
            acc = f(acc, a[i])
        b[i] = acc[1]
    """
    f = bind("add.f32 acc[0], acc[0], x; add.f32 acc[1], acc[1], acc[0];")
    b = run(body, a := floats().round(), np.zeros(128, np.float32), target, f=f)
    np.testing.assert_array_equal(b, a * np.tile([0, 1, 3, 6], 32))


@pytest.mark.parametrize(
    ("type", "first", "expected"), [("s32", "0", -2 * EACH), ("u32", "0.0", -2 * EACH % 2**32)]
)
def test_results_keep_their_signs_in_a_wider_tuple(type, first, expected):
    body = f"""
        t = ({first}, {first})
        for k in range(i):
            t = f(k + 1)
        b[i] = t[1]
    """
    f = bind(f"mov.{type} d[0], k; mul.lo.s32 $t, k, -2; mov.{type} d[1], $t;")
    np.testing.assert_array_equal(run(body, floats(), np.zeros(128), f=f), expected)


library = ModuleType("library")
library.increment = increment = bind("add.s32 d, x, 1;")


@not_inlined
def in_device_function(x):
    return increment(x)


def overloaded(x):
    raise NotImplementedError


@overload(overloaded)
def _overloaded(x):
    return lambda x: in_device_function(x)


CALLERS = {
    "library": library, "in_device_function": in_device_function, "overloaded": overloaded,
    "f": increment, "inlined": cuda.jit(device=True)(in_device_function.py_func),
}  # fmt: skip
CALLS = ["library.increment(a[i])", "in_device_function(a[i])", "overloaded(a[i])", "inlined(a[i])"]


@pytest.mark.parametrize("call", [*CALLS, "f(*(a[i],))", "f(x=a[i] + 0)", "f(0) + a[i]"])
def test_each_way_to_a_call(call):
    b = run(f"b[i] = {call}", a := EACH.astype(np.int32) - 50, np.zeros(128, np.int32), **CALLERS)
    np.testing.assert_array_equal(b, a + 1)


@TARGETS
@pytest.mark.parametrize(
    ("text", "body", "dtype", "expected"),
    [
        ("add.rn.f16 d, x, y;", "b[i] = f(a[i], 0.5)", "float16", lambda a: a + np.float16(0.5)),
        ("cvt.rn.bf16.f32 d, x;", "b[i] = back(f(a[i]))", "float32", lambda a: a),
        ("setp.lt.s32 d, x, 9;", "if f(a[i]): b[i] = 1", "int32", lambda a: a < 9),
        ("cvt.s8.s32 d, x;", "b[i] = f(a[i] * 9)", "int32", lambda a: np.int8(a * 9)),
        ("add.s64 d, x, y;", "b[i] = f(a[i], True)", "int8", lambda a: a + 1),
        ("add.s32 d, x, y;", "b[i] = f(len(a), a.size)", "int32", lambda a: a * 0 + 256),
        ("mov.b128 d, x;", "b[i] = f((7, a[i]))[1]", "int64", lambda a: a),
        (
            "ld.local.s32 d, [p];", "t = cuda.local.array(4, np.int32); t[i & 3] = a[i]\n"
            "b[i] = f(t[i & 3 :])", "int32", lambda a: a,
        ),
        ("ld.const.s32 d, [p];", "b[i] = f(TABLE[i:])", "int32", lambda a: EACH * 3),
        ("ld.s32 d, [p];", "b[i] = f(a[::-1][i:])", "int32", lambda a: a[::-1]),
        (
            "add.s32 x, x, y;", "x = 0\nfor k in range(3): x = f(x, k)\nb[i] = x", "int32",
            lambda a: a * 0 + 3,
        ),
    ],
)  # fmt: skip
def test_values_of_each_kind(target, text, body, dtype, expected):
    a = (EACH - 50).astype(dtype)
    names = {"back": bind("cvt.f32.bf16 d, x;"), "TABLE": np.int32(EACH * 3)}
    b = run(body, a, np.zeros_like(a), target, f=bind(text), **names)
    np.testing.assert_array_equal(b, expected(a))


@extending.intrinsic
def expect(context, value, dtype):
    def emit(lowering, target, *_):
        assert value == dtype.instance_type
        lowering.store_var(target, None)

    return types.void(value, dtype), emit


@pytest.mark.parametrize("name", result_cases.CASES)
def test_the_type_and_value_of_a_result(name):
    case, numpy = result_cases.CASES[name], result_cases.NUMPY
    a, b = result_cases.source_values(case), np.zeros(128, numpy[case.stored])
    names = {"f": bind(case.what, dtypes=case.dtypes and numpy[case.dtypes]), "expect": expect}
    body = result_cases.body(case, "numba")
    if case.expected:
        np.testing.assert_array_equal(run(body, a, b, **names), case.expected(a))
    else:
        with pytest.raises(PtxError, match=case.result):
            run(body, a, b, **names)


def test_the_matrix_of_values():
    own = {"pred": "boolean", "bf16": "bfloat16", "global": "int32"}
    found = set()
    for argument in value_matrix.ARGUMENTS:
        name, *others = argument.split(",")
        dtype = own.get(name) or result_cases.spelled(name, "numba")[3:]
        given = "a" if name == "global" else "(a[0], a[1])" if others else "a[0]"
        if name in ("s32", "u32", "s64"):  # An array's element would be refused as an address.
            given = f"np.{dtype}(b[0] // 2.0)"

        def call(slot, dtype=dtype, given=given):
            f = bind(value_matrix.snippet(slot))
            ptx_of(kernel_of(f"f({given})", f=f), f"{dtype} int32")

        found.update((argument, slot) for slot in value_matrix.taken_by(call))
    assert value_matrix.differences("numba_mlir", found) == ([], [])


def fetch_overloaded(array):
    raise NotImplementedError


@overload(fetch_overloaded)
def _fetch_overloaded(array):
    return lambda array: address_cases.load_global(array)


@extending.register_jitable(typing_registry=extending.typing_registry)
def fetch_jitted(array):
    return address_cases.load_global(array)


NAMES = address_cases.NAMES | address_cases.device_functions(not_inlined)
NAMES |= {"fetch_jitted": fetch_jitted, "fetch_overloaded": fetch_overloaded}
# The package calls no function with `*args`.
NAMES["fetch_second"] = not_inlined(lambda first, second: fetch_jitted(array=second[4:]))


def can_compile(case):
    """The package makes no named tuple, and indexes no tuple by a thread."""
    return not any(part in str(case) for part in ("Pair(", "both[i]", "(a, a)[i]"))


def with_arrays(body, **names):
    head = "s = cuda.shared.array(256, np.uint32, alignment=1024)\n"
    kernel = kernel_of(head + textwrap.dedent(body), "u, l, f", **names)
    return ptx_of(kernel, "uint32 uint64 float32")


@pytest.mark.parametrize(("body", "message"), filter(can_compile, address_cases.WRONG))
def test_a_wrong_address_is_refused(body, message):
    if message == "alignment=8":  # This package aligns each array so by itself.
        assert "mbarrier.init" in with_arrays(body, **NAMES)
        return
    with pytest.raises(PtxError, match=message):
        with_arrays(body, **NAMES)


@pytest.mark.parametrize("body", filter(can_compile, address_cases.RIGHT))
def test_a_right_address_is_taken(body):
    assert sass.assemble(with_arrays(body, **NAMES))


@pytest.mark.parametrize("body", filter(can_compile, address_cases.TYPED))
def test_bits_that_are_loaded_through_an_integer_address_have_the_array_s_type(body):
    loads = {"load": bind("ld.shared.b32 x, [a];"), "anywhere": bind("ld.b32 x, [a];")}
    ptx = with_arrays(address_cases.FLOATS + body, stage=NAMES["stage"], **loads)
    assert ".b32" in ptx and "cvt.rn.f32" not in ptx


@TARGETS
def test_an_integer_address_is_an_integer_to_numba(target):
    body = """
        s = cuda.shared.array(128, np.uint32)
        p, q = address_of(s, "shared"), address_of(s[i:], "shared")
        g = address_of(a[i:], "global") - address_of(a, "global")
        b[i] = (q - p) + (q + 4 - p) * 3 + ((q >> 2) - (p >> 2)) + (q % 4) + (q > p) + np.int64(g)
    """
    b = run(body, np.zeros(128, np.int32), np.zeros(128, np.int64), target)
    np.testing.assert_array_equal(b, 4 * EACH + 12 * (EACH + 1) + EACH + (EACH > 0) + 4 * EACH)


@extending.intrinsic
def hidden(context, array):
    """The same array, by a way that ptxasm cannot follow but NVVM can."""
    return array(array), lambda lowering, to, args, _: lowering.store_var(
        to, lowering.load_var(*args)
    )


@pytest.mark.parametrize("space", ["global", "shared", "local", "const"])
@pytest.mark.parametrize("array", ["s", "TABLE"])
def test_a_space_that_cannot_be_followed_does_not_crash_the_compiler(space, array):
    body = f"a = hidden({array}); u[0] = load(a); u[1] = load(a[i:])"
    load = bind(f"ld.{space}.u32 x, [a];")
    assert sass.assemble(with_arrays(body, load=load, hidden=hidden, TABLE=NAMES["TABLE"]))


mma = bind("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {acc...}, {a...}, {b}, {acc...};")


@not_inlined
def step(acc, x):
    return mma(acc, (x, x), x)


@not_inlined
def drops(acc, x):
    mma(acc, (x, x), x)


@pytest.mark.parametrize("line", ["mma(acc, (i, i), i)", "step(acc, i)", "drops(acc, i)"])
def test_a_dropped_update_is_refused(line):
    names = {"mma": mma, "step": step, "drops": drops}
    with pytest.raises((PtxError, TypingError), match="is lost; write acc = "):
        with_arrays(f"acc = zeros(4)\n{line}\nf[i] = acc[0]", **names)
    if line != "drops(acc, i)":
        assert "mma.sync" in with_arrays(f"acc = zeros(4)\nacc = {line}\nf[i] = acc[0]", **names)


fence = bind("tcgen05.fence::before_thread_sync;")


@not_inlined
def fences():
    fence()


@pytest.mark.parametrize("call", ["fence()", "fences()"])
def test_the_target_is_the_kernel_s(call):
    assert "tcgen05.fence" in ptx_of(kernel_of(call, fence=fence, fences=fences), target="sm_100a")
    with pytest.raises(PtxError, match=r"not available on sm_90a(.|\n)*fence\(\)"):
        ptx_of(kernel_of(call, fence=fence, fences=fences))


@TARGETS
def test_a_barrier_is_not_copied(target):
    body = "c = i < 3\nif c: g()\nf()\nif c: g()"
    kernel = kernel_of(body, f=bind("bar.sync 3;"), g=bind("fence.acq_rel.gpu;"))
    assert ptx_of(kernel, target=target).count("bar.sync 3") == 1


@pytest.mark.parametrize(
    "options", [{"debug": True, "opt": False}, {"lineinfo": True}, {"lto": True}]
)
def test_a_kernel_compiles_with_other_options(options):
    body = "p = address_of(a, 'global') + 4 * i\nz = zeros(2)\nb[i] = g(p) + f(i) + z[0]"
    kernel = kernel_of(body, f=increment, g=bind("ld.global.nc.s32 d, [p];"))
    with pretend_device():
        compiled = cuda.jit(**options)(kernel).compile((types.int32[::1],) * 2)
    assert sass.count(compiled.metadata["cubin"], "LDG.E.CONSTANT") == 1


def cached_files(body, folder, monkeypatch):
    monkeypatch.setattr(config, "CACHE_DIR", str(folder))
    with pretend_device():
        cuda.jit(cache=True)(kernel_of(body, **CALLERS)).compile((types.int32[::1],) * 2)
    return list(folder.rglob("*.nbc"))


@pytest.mark.parametrize("call", CALLS * 2)  # The second time, the callee is compiled already.
def test_a_kernel_with_asm_is_not_cached(call, tmp_path, monkeypatch):
    with pytest.warns(NumbaWarning, match="not cached"):
        assert cached_files(f"b[i] = {call}", tmp_path, monkeypatch) == []


def test_a_kernel_without_asm_is_cached(tmp_path, monkeypatch):
    assert cached_files("b[i] = a[i]", tmp_path, monkeypatch)


U32, U64, F32 = types.uint32, types.uint64, types.float32
GUARDED = "{ .reg .pred p; setp.ne.b32 p, $2, 0; @p ld.global.u32 $0, [$1]; }"


@TARGETS
@pytest.mark.parametrize(
    ("text", "ours", "raw", "theirs"),
    [
        (
            "lop3.b32 d, x, y, z, 0xEA;", "f(a[i], i, 15)",
            ("lop3.b32 $0, $1, $2, 15, 0xEA;", "=r,r,r", U32, U32, U32), "f(a[i], i)",
        ),
        (
            "shfl.sync.bfly.b32 d, x, 1, 31, -1;", "f(a[i])",
            ("shfl.sync.bfly.b32 $0, $1, 1, 31, -1;", "=r,r", U32, U32), "f(a[i])",
        ),
        (
            "@p ld.global.u32 x, [a];", "f(0, a[i:], i < 70)",
            (GUARDED, "=r,l,r,0,~{memory}", U32, U64, U32, U32), "f(a[i:].ctypes.data, i < 70, 0)",
        ),
        (
            "atom.global.add.u32 d, [a], x;", "f(a, i)",
            ("atom.global.add.u32 $0, [$1], $2;", "=r,l,r,~{memory}", U32, U64, U32),
            "f(a.ctypes.data, i)",
        ),
    ],
)  # fmt: skip
def test_no_longer_than_by_hand(target, text, ours, raw, theirs):
    def length(call, f):
        ptx = ptx_of(kernel_of(f"b[i] = {call}", f=f), "uint32 uint32", target)
        return len(sass.instructions(sass.assemble(ptx)))

    assert 0 < length(ours, bind(text)) <= length(theirs, handwritten(*raw))


@pytest.mark.parametrize(
    "change",
    [
        "del mlir_lowering.MLIRLower.lower_to_mlir",
        "mlir_lowering.MLIRLower.lower_overload_call = lambda: None",
        "del lowering_utilities.memref_data_pointer",
    ],
)
def test_a_hook_that_has_moved_is_an_error(change):
    imports = "from numba_cuda_mlir import cuda, lowering_utilities, mlir_compiler, mlir_lowering"
    code = f"{imports}; {change}; import ptxasm.hosts.numba"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)
    assert "HookError: ptxasm needs" in done.stderr.splitlines()[-1]


def test_numba_cuda_is_not_needed():
    assert find_spec("numba_cuda") is None and find_spec("llvmlite") is None
    assert numba.__all__ == ["address_of", "bind", "zeros"]
    with pytest.raises(ImportError, match="configure is for the kernels of numba-cuda"):
        from ptxasm.hosts.numba import configure  # noqa: F401


def test_the_manual_s_kernel():
    with pretend_device():
        page = module_from("\n".join(blocks(ROOT / "docs" / "mlir.md", "python numba-mlir")))
    x = np.arange(32, dtype=np.float32)
    sim.launch(page.ptx, 1, 32, x, x, 0, 32, 1)
    np.testing.assert_array_equal(x, np.arange(32)[::-1])


@TARGETS
def test_the_plain_host_within_an_intrinsic(target):
    text = "shfl.sync.bfly.b32 $y, x, 1, 31, -1; selp.b32 d, $y, x, c;"

    @extending.intrinsic
    def swap_if(context, x, c):
        def emit(lowering, to, variables, _):
            lowering.store_var(to, mlir.bind(text)(*lowering.load_vars(variables)))

        return x(x, c), emit

    extending.refresh_registries(target=False, include_uninitialized_cuda=False)
    b = run("b[i] = f(a[i], i < 70)", a := floats(), np.zeros(128, np.float32), target, f=swap_if)
    np.testing.assert_array_equal(b, np.where(EACH < 70, a[EACH ^ 1], a))
