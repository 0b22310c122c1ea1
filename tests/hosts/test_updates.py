"""Where a kernel runs as Python, a call that drops an updated operand is refused too."""

import numpy as np
import pytest
from llvmlite import ir

from ptxasm import PtxError, sim
from ptxasm.hosts import cute, llvmlite, mlir
from tools.cute_kernels import compiled, launcher
from tools.mlir_kernels import kernel, ptx_of

ADD_SQUARE = "fma.rn.f32 acc, x, x, acc;"
ADD_TO_BOTH = "add.f32 acc[0], acc[0], x; add.f32 acc[1], acc[1], x;"
REGISTERS = "r = cute.make_rmem_tensor(2, cutlass.Float32)\nr.fill(1.0)\n"


def run_cute(text, body):
    a, b = np.arange(128, dtype=np.float32), np.zeros(128, np.float32)
    sim.launch(compiled(launcher(body, f=cute.bind(text))).ptx, 1, 128, a, b)
    return a, b


@pytest.mark.parametrize(
    ("text", "body"),
    [
        (ADD_SQUARE, "v = a[i]\nf(v, v)\nb[i] = v"),
        (ADD_SQUARE, "v = a[i]\nfor k in range(i):\n    f(acc=v, x=v)\nb[i] = v"),
        (ADD_TO_BOTH, REGISTERS + "f(r, a[i])\nb[i] = r[0]"),
    ],
)
def test_cute_refuses_a_dropped_update(text, body):
    with pytest.raises(PtxError, match="returns a new acc"):
        run_cute(text, body)


def test_cute_takes_an_update_that_is_kept_or_dropped_on_purpose():
    a, b = run_cute(ADD_SQUARE, "v = a[i]\n_ = f(v, v)\nv = f(v, v)\nb[i] = v")
    np.testing.assert_array_equal(b, a * a + a)


def test_the_old_value_of_an_atomic_may_be_dropped():
    a, b = run_cute("@q atom.global.add.f32 old, [p], x;", "f(old=0.0, q=i < 9, p=b + i, x=a[i])")
    np.testing.assert_array_equal(b, np.where(a < 9, a, 0))


def run_mlir(lines):
    def body(k):
        exec(lines, scope := {"f": mlir.bind(ADD_SQUARE), "v": k.x})
        return scope["v"]

    a, b = np.arange(128, dtype=np.float32), np.zeros(128, np.float32)
    sim.launch(ptx_of(kernel(body, "f32 f32")), 1, 128, a, b)
    return a, b


@pytest.mark.parametrize(
    "lines", ["f(v, v)", "f(acc=v, x=v, loc=None)", "f(*[v, v])", "for _ in 'ab': f(v, 2.0)"]
)
def test_mlir_refuses_a_dropped_update(lines):
    with pytest.raises(PtxError, match="returns a new acc"):
        run_mlir(lines)


def test_mlir_takes_an_update_that_is_kept_or_dropped_on_purpose():
    a, b = run_mlir("_ = f(v, v)\nv = f(v, v)")
    np.testing.assert_array_equal(b, a * a + a)


def test_llvmlite_refuses_a_dropped_update():
    function = ir.Function(ir.Module(), ir.FunctionType(ir.VoidType(), [ir.FloatType()]), "f")
    builder, (x,) = ir.IRBuilder(function.append_basic_block()), function.args
    with pytest.raises(PtxError, match="returns a new acc"):
        llvmlite.bind(ADD_SQUARE)(builder, x, x)
