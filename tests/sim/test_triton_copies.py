"""Tensor copies as Triton makes them, with maps that its kernels build."""

import numpy as np
import pytest
import triton
import triton.language as tl
from numpy.testing import assert_array_equal

from ptxasm.hosts.triton import simulate
from tools.triton_kernels import VERSION

RANDOM = np.random.default_rng(0)


@triton.jit
def sum_of_matrices(x, total, count, rows):
    """Each turn of the loop makes a new map, in memory that an earlier one had."""
    for i in tl.range(count, num_stages=3):
        tiles = tl.make_tensor_descriptor(x + i * rows * 40, [rows, 40], [40, 1], [16, 32])
        sums = tl.make_tensor_descriptor(total, [rows, 40], [40, 1], [16, 32])
        at = [16 * tl.program_id(0), 32 * tl.program_id(1)]
        sums.atomic_add(at, tiles.load(at))


@pytest.mark.skipif(VERSION < (3, 9), reason="Triton cannot compile it")
@pytest.mark.parametrize("target", ["sm_90a", "sm_100a"])
def test_maps_in_a_loop_and_reductions(target):
    x = RANDOM.integers(0, 9, (7, 25, 40)).astype("f2")
    for seed in range(3):
        simulate(sum_of_matrices, target, seed=seed)[(2, 2)](x, total := 0 * x[0], 7, 25)
        assert_array_equal(total, x.sum(0))


@triton.jit
def move_rows(x, y, sources, targets):
    at = tl.arange(0, 32)
    rows = tl.make_tensor_descriptor(x, [50, 64], [64, 1], [1, 64])
    moved = tl.make_tensor_descriptor(y, [32, 64], [64, 1], [1, 64])
    moved.scatter(rows.gather(tl.load(sources + at), 0) + 1, tl.load(targets + at), 0)


def test_gather_and_scatter():
    x = RANDOM.integers(0, 999, (50, 64), "i4")
    sources, targets = RANDOM.integers(0, 50, 32, "i4"), RANDOM.permutation(32).astype("i4")
    for seed in range(3):
        simulate(move_rows, "sm_100a", seed=seed)[(1,)](x, y := 0 * x[:32], sources, targets)
        assert_array_equal(y[targets], x[sources] + 1)


@triton.jit
def shift(x, y):
    tiles = tl.make_tensor_descriptor(
        x, [3, 4, 5, 24], [480, 120, 24, 1], [2, 4, 8, 32], padding_option="nan"
    )
    shifted = tl.make_tensor_descriptor(y, [3, 4, 5, 24], [480, 120, 24, 1], [2, 4, 8, 32])
    at = 2 * tl.program_id(0)
    shifted.store([at, 0, 0, 0], tiles.load([at, -1, 2, 4]))


def test_four_dimensions_with_nan_outside():
    x = RANDOM.standard_normal((3, 4, 5, 24), "f4")
    expected = np.pad(x[:, :3, 2:, 4:], [(0, 0), (1, 0), (0, 2), (0, 4)], constant_values=np.nan)
    for seed in range(3):
        simulate(shift, "sm_90a", seed=seed)[(2,)](x, y := 0 * x)
        assert_array_equal(y, expected)
