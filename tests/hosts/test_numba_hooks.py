"""Nothing is silently lost or stale: a result, a cached kernel, or a check whose hook has moved."""

import subprocess
import sys
from types import ModuleType, SimpleNamespace
from unittest import mock

import numba
import numpy as np
import pytest
from numba import cuda
from numba.cuda import compiler, dispatcher, lowering, types
from numba.cuda.core.errors import NumbaWarning, TypingError
from numba.cuda.extending import overload

from ptxasm import PtxError, idioms
from ptxasm.hosts.numba import bind, checks, configure
from ptxasm.ops import wgmma
from tests.hosts.numba_kernels import pretend_device, ptx_of

mma = bind("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {acc...}, {a...}, {b}, {acc...};")


@cuda.jit(device=True)
def step(acc, x):
    return mma(acc, (x, x), x)


@cuda.jit(device=True)
def drops(acc, x):
    mma(acc, (x, x), x)


@cuda.jit(device=True)
def rebinds(acc, x):
    for _ in range(x):
        x += 1
    acc = mma(acc, (x, x), x)


NAMES = {
    "mma": mma, "step": step, "drops": drops, "rebinds": rebinds,
    "inlined": cuda.jit(device=True, inline="always")(step.py_func),
    "wait": bind(idioms.wgmma_wait(wgmma.MmaAsync(n=8, dtype="f32", atype="f16", btype="f16"))),
    "load": bind("@p ld.global.u32 x, [a];"),
    "put": bind("st.global.u32 [a], x; add.u64 a, a, 4;"),
    "count": bind("@p atom.global.add.u32 old, [a], 1;"),
    "swap": bind("atom.global.exch.b32 x, [a], x;"),
    "store_next": bind("add.u32 x, x, 1; st.global.u32 [a], x;"),
}  # fmt: skip
CLOSURE = "def local(acc):\n  return mma(acc, (i, i), i)\n"


def with_accumulators(body):
    return ptx_of(f"acc = zeros(4)\n{body}\nf[i] = acc[0]", **NAMES)


@pytest.mark.parametrize(
    "body",
    [
        "mma(acc, (i, i), i)",
        "for k in range(i): mma(acc, (k, k), k)",
        "wait(acc)",
        "load(i, u, True)",
        "put(u, 1)",
        "step(acc, i)",
        "inlined(acc, i)",
        CLOSURE + "local(acc)",
        "drops(acc, i)",
        "rebinds(acc, i)",
    ],
)
def test_a_dropped_update_is_refused(body):
    with pytest.raises((PtxError, TypingError), match=r"is lost; write \w+ = "):
        with_accumulators(body)


@pytest.mark.parametrize(
    "body",
    [
        "acc = step(inlined(mma(acc, (i, i), i), i), i)",
        CLOSURE + "acc = local(acc)",
        CLOSURE + "_ = mma(acc, (i, i), i); acc = local(acc)",
        "def local(a):\n  return put(a, 1)\na = local(u); acc = step(acc, i)",
        "a = put(u, 1); count(0, u, i > 3); swap(i, u); store_next(i, u); acc = step(acc, i)",
    ],
)
def test_a_result_that_is_kept_or_harmless_is_taken(body):
    assert "mma.sync" in with_accumulators(body)


library = ModuleType("library")
library.__getattr__ = lambda name: {"increment": increment}.get(name) or getattr(object, name)
increment = bind("add.u32 d, a, 1;")


@numba.njit
def jitted(x):
    return increment(x)


def overloaded(x):
    raise NotImplementedError


@overload(overloaded)
def _overloaded(x):
    return lambda x: increment(x)


def through_njit(u):
    u[0] = jitted(u[0])


def through_overload(u):
    u[0] = overloaded(u[0])


def through_getattr(u):
    u[0] = library.increment(u[0])


def plain(u):
    u[0] += 1


@pytest.fixture
def no_driver(monkeypatch):
    """Lets a kernel compile as far as PTX. Nothing is linked or loaded."""
    monkeypatch.setattr(dispatcher._Kernel, "bind", lambda kernel: None)
    device = SimpleNamespace(compute_capability=(9, 0))
    monkeypatch.setattr(
        "numba.cuda.cudadrv.devices.get_context", lambda: SimpleNamespace(device=device)
    )
    with pretend_device():
        yield


def files_after_compiling(function, folder, monkeypatch):
    monkeypatch.setattr(cuda.config, "CACHE_DIR", str(folder))
    cuda.jit(cache=True, lto=False)(function).compile((types.uint32[::1],))
    return list(folder.rglob("*.nbc"))


@pytest.mark.parametrize("function", [through_njit, through_overload, through_getattr])
def test_a_kernel_with_asm_is_not_cached(function, no_driver, tmp_path, monkeypatch):
    with pytest.warns(NumbaWarning, match="not cached"):
        assert files_after_compiling(function, tmp_path, monkeypatch) == []


def test_a_kernel_without_asm_is_cached(no_driver, tmp_path, monkeypatch):
    assert files_after_compiling(plain, tmp_path, monkeypatch)


def test_configure_converts_an_argument_to_an_explicit_signature(no_driver, monkeypatch):
    launched = []
    function = SimpleNamespace(attrs=SimpleNamespace(shared=0))
    monkeypatch.setattr("numba.cuda.codegen.CUDACodeLibrary.get_cufunc", lambda library: function)
    monkeypatch.setattr(
        dispatcher._Kernel, "launch", lambda k, *_: launched.append(k.argument_types)
    )
    kernel = cuda.jit(["void(int32)", "void(float32[::1])"], lto=False)(lambda n: None)
    configure(kernel, 128, 32)(3)
    assert launched == [(types.int32,)]


def test_the_checks_depend_on_no_function_s_name(monkeypatch):
    inner = compiler.compile_cuda.__wrapped__
    monkeypatch.setattr(inner, "__code__", inner.__code__.replace(co_name="renamed"))
    with pytest.raises(PtxError, match="is in global memory"):
        ptx_of("store(u, 1)", store=bind("st.shared.u32 [a], x;"))


def test_an_unknown_capability_is_an_error(monkeypatch):
    compile_extra = compiler.compile_extra

    def without_capability(*, flags, **rest):
        flags.compute_capability = ()
        return compile_extra(flags=flags, **rest)

    monkeypatch.setattr(compiler, "compile_extra", without_capability)
    with pytest.raises(PtxError, match="ptxasm needs the compute capability"):
        ptx_of("fence()", "sm_100a", fence=bind(wgmma.Fence()))


def test_a_lowering_that_passes_by_the_hook_is_an_error(monkeypatch):
    monkeypatch.setattr(lowering.CUDALower, "lower", lowering.BaseLower.lower)
    with pytest.raises(PtxError, match="ptxasm needs to see each function"):
        ptx_of("u[0] = increment(i)", increment=increment)


def run(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)


@pytest.mark.parametrize(
    "change", ["del nvvm.set_cuda_kernel", "compiler.kernel_fixup = lambda kernel, debug: None"]
)
def test_a_hook_that_has_moved_is_an_error(change):
    imports = "from numba.cuda import compiler; from numba.cuda.cudadrv import nvvm"
    error = run(f"{imports}; {change}; import ptxasm.hosts.numba").stderr.splitlines()[-1]
    assert "HookError: ptxasm needs" in error and "set_cuda_kernel" in error


def test_numpy_is_left_alone_where_numba_compiles_without_row_stack():
    done = run(
        "import numpy, numba.cuda.np.arrayobj; vars(numpy).pop('row_stack', None)\n"
        "import ptxasm.hosts.numba; print(hasattr(numpy, 'row_stack'))"
    )
    assert done.stdout == "False\n"


@pytest.mark.gpu
@pytest.mark.filterwarnings("ignore:.*(Grid size|Host array used)")
@pytest.mark.parametrize("cluster", [None, 2])
def test_configure_launches_an_explicit_signature(cluster):
    @cuda.jit("void(int32[::1], int32)")
    def fill(out, n):
        out[cuda.blockIdx.x] = n

    out = np.zeros(2, np.int32)
    configure(fill, 2, 1, cluster=cluster)(out, 3)
    assert list(out) == [3, 3]


def test_a_kernel_is_traced_once():
    with mock.patch.object(checks, "CallGraph", side_effect=checks.CallGraph) as traced:
        assert "st.shared" in ptx_of("put(s, i)", put=bind("st.shared.u32 [a], x;"))
    assert traced.call_count == 1


def test_only_a_kernel_s_arrays_are_taken_to_be_global():
    put = bind("st.shared.u32 [a], x;")

    def function(array):
        put(array, 1)

    signature, options = (types.uint32[::1],), {"cc": (9, 0, "a")}
    assert "st.shared" in cuda.compile_ptx(function, signature, device=True, **options)[0]
    with pytest.raises(PtxError, match="is in global memory"):
        cuda.compile_ptx(function, signature, **options)
