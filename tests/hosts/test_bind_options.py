"""The options of `asm` in `bind`, and what a bound function tells of itself."""

import inspect

import numpy as np
import pytest
import triton.language as tl

from ptxasm import PtxError, asm, sim
from ptxasm.hosts import llvmlite, numba, triton
from ptxasm.hosts.cuda import device_function
from ptxasm.ops import integer
from tools import sass
from tools.generated import module_from
from tools.nvrtc import CompileError, compile_cpp
from tools.triton_kernels import compiled, kernel

HOSTS = pytest.mark.parametrize("bind", [llvmlite.bind, numba.bind, triton.bind])
LOAD = "@p ld.global.nc.f32 x, [a];"
OPTIONS = {"parameters": "p a", "undefined": "x", "pure": True}
X = np.arange(32, dtype=np.float32)


@HOSTS
def test_options_with_text_an_op_and_a_snippet(bind):
    assert bind(LOAD, **OPTIONS).snippet == asm(LOAD, **OPTIONS)
    assert bind(asm(LOAD), **OPTIONS).snippet == asm(LOAD, **OPTIONS)
    op = integer.Sub(type="s32")
    for what in "sub.s32 d, a, b;", op, op.asm():
        assert bind(what, constants={"b": 3}).snippet == asm("sub.s32 d, a, 3;")
    wait = "wgmma.wait_group.sync.aligned n;"
    assert bind(wait, parameters="n").snippet.parameters[0].type.name == "imm"
    for what, options, message in [
        (wait, {"target": "sm_80"}, "not available on sm_80"),
        (bind(wait).snippet, {"ptx": "7.0"}, "8.0"),
        (op.asm(), {"types": {"a": "u32"}}, "has its types already"),
        (op, {"paramters": "a b"}, "did you mean parameters"),
    ]:
        with pytest.raises(PtxError, match=message):
            bind(what, **options)


@HOSTS
def test_signatures(bind):
    text = "mov.b64 $t, {v...}; add.u64 $t, $t, in; add.u64 d, $t, builder;"
    bound = bind(text, types={"v": "b32[2]"})
    first = "builder_, " * (bind is llvmlite.bind)
    assert str(inspect.signature(bound)) == f"({first}v: 'b32[2]', in: 'u64', /, builder: 'u64')"


def test_a_guarded_load_needs_no_dummy_in_triton_and_equal_pure_ones_merge():
    body = "x, y = load(i < 31, a + i + 1), load(i < 31, a + i + 1)\ntl.store(b + i, x + y, i < 31)"
    for pure, loads in (False, 2), (True, 1):
        load, out = triton.bind(LOAD, **OPTIONS | {"pure": pure}), np.zeros_like(X)
        ptx = triton.simulate(kernel(body, size=32, load=load))[(1,)](X, out).asm["ptx"]
        assert list(out) == [*(2 * X[1:]), 0]
        assert ptx.count("ld.global.nc") == loads


def test_a_guarded_load_needs_no_dummy_in_numba():
    source = (
        "from numba import cuda\n@cuda.jit\ndef kernel(a, b):\n    i = cuda.threadIdx.x\n"
        "    x = opaque(load(i < 31, a[i + 1 :]))\n    if i < 31:\n        b[i] = x\n"
    )
    opaque = numba.bind(".keep x;", types={"x": "f32"}, pure=True)
    module = module_from(source, load=numba.bind(LOAD, **OPTIONS), opaque=opaque)
    numba.simulate(module.kernel)[1, 32](X, out := np.zeros_like(X))
    assert list(out) == [*X[1:], 0]


def test_stated_parameters_hold_where_one_tensor_stands_for_two_lanes():
    text = "cvt.rn.f16x2.f32 $t, hi, lo; mul.f16x2 d, $t, scale;"
    cast = triton.bind(text, parameters="scale lo hi")
    x, out = np.arange(512, dtype=np.float32), np.zeros(512, np.float16)
    triton.simulate(kernel("tl.store(b + i, cast(2.0, tl.load(a + i)))", cast=cast))[(1,)](x, out)
    assert list(out) == list(2 * x)


def test_a_pure_load_is_not_packed_as_padding_would_be_an_address():
    text = "ld.global.nc.b32 $t, [p]; xor.b32 d, x, $t;"
    f = triton.bind(text, pure=True, pack=2, dtypes=tl.int16)
    with pytest.raises(Exception, match="reads memory, so it cannot take 2 elements"):
        compiled(kernel("tl.store(b + i, f(a, tl.load(b + i)))", f=f), "i32 i16")


def cuda_kernel(function, call, type="float"):
    head = f'extern "C" __global__ void k(float* x, {type}* y) {{ int i = threadIdx.x;'
    return compile_cpp(f"{function}{head} y[i] = {call}; }}")


@pytest.mark.parametrize(
    ("text", "returns", "call", "expected"),
    [
        ("shfl.sync.bfly.b32 d, a, 1, 31, -1;", "float", "f(x[i])", X[np.arange(32) ^ 1]),
        ("mov.b32 d, a;", "int", "f(x[i]) >> 23", X.view(np.int32) >> 23),
        ("@p ld.global.f32 d, [a];", "float", "f(-1.0f, x + i, i < 5)", np.where(X < 5, X, -1)),
        ("setp.lt.f32 p, a, 9.0;", "bool", "f(x[i])", X < 9),
        ("mov.s32 d, -3;", "int", "f()", -3 + 0 * X),
        ("cvt.rni.s8.f32 d, a;", "signed char", "f(-x[i])", -X),
    ],
)
def test_a_device_function_returns_its_result(text, returns, call, expected):
    types = {"d": "s8"} if "s8" in text else None
    ptx, _ = cuda_kernel(device_function(text, "f", returns=returns, types=types), call)
    sim.launch(ptx, 1, 32, X, out := np.zeros_like(X))
    assert list(out) == list(expected)


def test_returning_costs_nothing_and_converts_nothing():
    text = "ex2.approx.f32 d, a;"
    by_hand = (
        "__device__ float f(float a) "
        '{ float d; asm("ex2.approx.f32 %0, %1;" : "=f"(d) : "f"(a)); return d; }'
    )
    own, other = (
        sass.instructions(cuda_kernel(function, "f(x[i])")[1])
        for function in (device_function(text, "f", returns="float"), by_hand)
    )
    assert len(own) <= len(other)
    for returns in "int", "double":
        with pytest.raises(CompileError, match="d is f32"):
            cuda_kernel(device_function(text, "f", returns=returns), "f(x[i])")


@pytest.mark.parametrize(
    ("text", "returns", "message"),
    [
        ("st.global.f32 [p], x;", "float", "has none"),
        ("neg.f32 x, a; abs.f32 y, a;", "float", r"x \(f32\) and y \(f32\)"),
        ("ld.global.v2.f32 {v...}, [p];", "float2", r"v \(f32\[2\]\)"),
        ("neg.f32 x, a;", True, "name of a C\\+\\+ type"),
        ("neg.f32 x, a;", "float; int", "name of a C\\+\\+ type"),
    ],
)
def test_what_cannot_be_returned(text, returns, message):
    with pytest.raises(PtxError, match=message):
        device_function(text, "f", returns=returns)
