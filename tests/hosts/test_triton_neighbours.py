"""One tensor for all the lanes of a conversion to FP4, or of a stochastic one."""

import ml_dtypes
import numpy as np
import pytest
from triton.compiler import CompilationError

from ptxasm.hosts.triton import bind
from tests.hosts.triton_cases import empty_cache  # noqa: F401
from tools.triton_kernels import compiled, kernel

FP4 = "cvt.rn.satfinite.e2m1x2.f32 d, hi, lo;"
ROWS = "at = tl.arange(0, 8)[:, None] * {0} + tl.arange(0, {0})[None, :]"


def nibbles(x):
    codes = x.astype(ml_dtypes.float4_e2m1fn).view(np.uint8)
    return codes[::2] | codes[1::2] << 4


def exact(size):
    """FP4 and every wider format hold these, so no noise changes them."""
    return np.random.default_rng(0).choice(np.float32([-6, -1.5, -0.5, 1, 2, 3, 4]), size)


@pytest.mark.parametrize("size", [2, 64, 1024])
def test_fp4_of_one_tensor_has_the_first_neighbour_in_the_low_nibble(device, size):
    device.require("sm_100a sm_120a")
    a, b = (
        np.random.default_rng(0).normal(0, 3, size).astype(np.float32),
        np.zeros(size // 2, np.uint8),
    )
    body = f"tl.store(b + tl.arange(0, {size // 2}), f(tl.load(a + i)))"
    device.triton(kernel(body, size=size, f=bind(FP4)), a, b)
    np.testing.assert_array_equal(b, nibbles(a))


@pytest.mark.parametrize(
    "noise", ["tl.randint(7, at)", "tl.randint(7, tl.arange(0, 16))[None, :]", "77"]
)
def test_stochastic_fp4_of_rows(device, noise):
    device.require("sm_100a")
    a, b = exact(512), np.zeros(256, np.uint8)
    lines = ROWS.format(64), f"y = f(tl.load(a + at), {noise})", ROWS.format(32)
    body = "\n".join([*lines, "tl.store(b + at, y)"])
    device.triton(kernel(body, f=bind("cvt.rs.satfinite.e2m1x4.f32 d, {x...}, noise;")), a, b)
    np.testing.assert_array_equal(b, nibbles(a))


@pytest.mark.parametrize(
    ("text", "step"),
    [
        ("cvt.rs.satfinite.e4m3x4.f32 d, {x...}, noise;", 2**-3),
        ("cvt.rs.satfinite.e5m2x4.f32 d, {x[0], x[1], x[2], x[3]}, noise;", 2**-2),
        ("cvt.rs.bf16x2.f32 d, hi, lo, noise;", 2**-7),
        ("cvt.rs.f16x2.f32 d, hi, lo, noise;", 2**-10),
    ],
)
def test_a_stochastic_conversion_keeps_each_place_and_rounds_both_ways(device, text, step):
    device.require("sm_100a")
    body = "tl.store(b + i, f(tl.load(a + i), tl.randint(7, i)).to(tl.float32))"
    function, b = kernel(body, size=2048, f=bind(text)), np.zeros(2048, np.float32)
    device.triton(function, a := exact(2048), b)
    np.testing.assert_array_equal(b, a)
    device.triton(function, np.full(2048, 1 + step / 4, np.float32), b)
    assert set(b) == {1, 1 + step} and 0.2 < (b > 1).mean() < 0.3


def test_a_last_axis_that_is_too_short_is_refused():
    with pytest.raises(CompilationError, match="operand hi: its last axis has 1 elements, not 2"):
        compiled(kernel("f(tl.load(a + i)[:, None])", f=bind(FP4)), capability=100)
