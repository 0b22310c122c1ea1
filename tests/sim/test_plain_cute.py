"""Kernels that CuTe DSL compiles with no ptxasm in them agree with NumPy, and are quiet."""

import numpy as np
import pytest

from ptxasm import sim
from tools.cute_kernels import compiled, launcher

SOFTMAX = """
    partial = cute.arch.alloc_smem(cutlass.Float32, 4)
    power = cutlass.Float32(0)
    if i < 100:
        power = cute.math.exp(a[i])
    total = power
    for step in cutlass.range_constexpr(5):
        total += cute.arch.shuffle_sync_bfly(total, 1 << step)
    if i % 32 == 0:
        partial[i // 32] = total
    cute.arch.sync_threads()
    b[i] = power / (partial[0] + partial[1] + partial[2] + partial[3])
"""
SCAN = """
    sums = cute.arch.alloc_smem(cutlass.Float32, 128)
    x = a[i]
    for step in range(7):
        sums[i] = x
        cute.arch.sync_threads()
        if i >= 1 << step:
            x += sums[i - (1 << step)]
        cute.arch.sync_threads()
    b[i] = x
"""


def softmax(a):
    return np.pad(np.exp(a[:100]) / np.exp(a[:100]).sum(), (0, 28))


@pytest.mark.parametrize("target", ["sm_80", "sm_90a", "sm_100a"])
@pytest.mark.parametrize(
    ("body", "expected"), [(SOFTMAX, softmax), (SCAN, np.cumsum)], ids=["softmax", "scan"]
)
def test_a_kernel_equals_numpy(body, expected, target):
    ptx = compiled(launcher(body), target=target).ptx
    a = np.random.default_rng(0).random(128, np.float32)
    for seed in range(3):
        sim.launch(ptx, 1, 128, a, b := np.zeros_like(a), seed=seed)
        np.testing.assert_allclose(b, expected(a), rtol=1e-5)
