"""Kernels that Triton and Gluon compile with no ptxasm in them agree with NumPy, and are quiet."""

import ml_dtypes
import numpy as np
import pytest
import triton
import triton.language as tl
from numpy.testing import assert_allclose, assert_array_equal
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.language.extra import libdevice

from ptxasm import LimitError
from ptxasm.hosts.triton import simulate


@pytest.fixture(params=[(t, s) for t in ("sm_80", "sm_90a", "sm_100a") for s in range(3)], ids=str)
def run(request):
    target, seed = request.param
    return lambda kernel: simulate(kernel, target, seed=seed)


def normal(*shape, dtype=np.float32):
    return np.random.default_rng(0).normal(size=shape).astype(dtype)


@triton.jit
def softmax_in_place(x, columns, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    row = x + tl.program_id(0) * columns + at
    values = tl.load(row, mask=at < columns, other=-float("inf"))
    powers = tl.exp(values - tl.max(values))
    tl.store(row, powers / tl.sum(powers), mask=at < columns)


def test_softmax_of_ragged_rows_in_place(run):
    x = normal(5, 333)
    expected = np.exp(x) / np.exp(x).sum(1, keepdims=True)
    run(softmax_in_place)[(5,)](x, 333, 512)
    assert_allclose(x, expected, rtol=1e-5)


@triton.jit
def layer_norm(x, weights, y, columns, BLOCK: tl.constexpr):
    start = tl.program_id(0) * columns
    sums, squares = tl.zeros([BLOCK], tl.float32), tl.zeros([BLOCK], tl.float32)
    for first in range(0, columns, BLOCK):
        at = first + tl.arange(0, BLOCK)
        values = tl.load(x + start + at, mask=at < columns, other=0).to(tl.float32)
        sums, squares = sums + values, squares + values * values
    mean = tl.sum(sums) / columns
    scale = tl.rsqrt(tl.sum(squares) / columns - mean * mean)
    for first in range(0, columns, BLOCK):
        at = first + tl.arange(0, BLOCK)
        values = tl.load(x + start + at, mask=at < columns).to(tl.float32)
        scaled = (values - mean) * scale * tl.load(weights + at, mask=at < columns)
        tl.store(y + start + at, scaled, mask=at < columns)


def test_layer_norm_of_bfloat16(run):
    x, weights = normal(3, 720, dtype=ml_dtypes.bfloat16), normal(720, dtype=np.float16)
    run(layer_norm)[(3,)](x, weights, y := np.zeros_like(x), 720, 256)
    x = np.float64(x)
    expected = (x - x.mean(1, keepdims=True)) / x.std(1, keepdims=True) * weights
    assert_allclose(np.float64(y), expected, rtol=2**-8, atol=1e-5)


@triton.jit
def scan_and_sort(x, sums, ordered, largest):
    at = tl.arange(0, 4)[:, None] * 128 + tl.arange(0, 128)[None, :]
    values = tl.load(x + at)
    tl.store(sums + at, tl.cumsum(values, 1, reverse=True) + tl.cumsum(values, 0))
    tl.store(ordered + at, tl.sort(values))
    tl.store(largest + tl.arange(0, 4), tl.argmax(values, 1))


def test_scans_a_sort_and_an_argmax(run):
    x = np.int32(normal(4, 128) * 50)
    sums, ordered, largest = np.zeros_like(x), np.zeros_like(x), np.zeros(4, np.int64)
    run(scan_and_sort)[(1,)](x, sums, ordered, largest)
    assert_array_equal(sums, x[:, ::-1].cumsum(1)[:, ::-1] + x.cumsum(0))
    assert_array_equal(ordered, np.sort(x))
    assert_array_equal(largest, x.argmax(1))


@triton.jit
def transpose(x, y, rows, columns):
    i = tl.program_id(0) * 64 + tl.arange(0, 64)
    j = tl.program_id(1) * 64 + tl.arange(0, 64)
    inside = (i[:, None] < rows) & (j[None, :] < columns)
    tile = tl.load(x + i[:, None] * columns + j[None, :], mask=inside)
    tl.store(y + j[:, None] * rows + i[None, :], tile.T, mask=inside.T)


def test_a_transpose_of_halves(run):
    x, y = normal(80, 144, dtype=np.float16), np.zeros((144, 80), np.float16)
    run(transpose)[(2, 3)](x, y, 80, 144)
    assert_array_equal(y, x.T)


@triton.jit
def histogram(x, counts, largest):
    values = tl.load(x + tl.program_id(0) * 256 + tl.arange(0, 256))
    tl.atomic_add(counts + tl.arange(0, 32), tl.histogram(values, 32))
    tl.atomic_max(largest + values % 2, -values.to(tl.float32) - 1)


def test_a_histogram_and_atomics(run):
    x = np.random.default_rng(0).integers(0, 32, 1024, np.int32)
    counts, largest = np.zeros(32, np.int32), np.full(2, -np.inf, np.float32)
    run(histogram)[(4,)](x, counts, largest)
    assert_array_equal(counts, np.bincount(x))
    assert_array_equal(largest, [-x[x % 2 == odd].min() - 1 for odd in (0, 1)])


@triton.jit
def add_under_a_lock(x, total, lock):
    at = tl.arange(0, 128)
    values = tl.load(x + tl.program_id(0) * 128 + at)
    while tl.atomic_cas(lock, 0, 1) == 1:
        pass
    tl.store(total + at, tl.load(total + at) + values)
    tl.debug_barrier()
    tl.atomic_xchg(lock, 0)


def test_a_lock(run):
    x, total, lock = np.int32(normal(6, 128) * 99), np.zeros(128, np.int32), np.zeros(1, np.int32)
    run(add_under_a_lock)[(6,)](x, total, lock)
    assert_array_equal(total, x.sum(0))
    assert lock[0] == 0


@triton.jit
def random_bits(out, seed):
    at = tl.program_id(0) * 128 + tl.arange(0, 128)
    tl.store(out + at, tl.randint(seed, at))


def philox(seed, counters):
    """The first word of Philox4x32-10."""
    low = 2**32 - 1
    a, b, c, d = np.uint64(counters), *np.zeros((3, len(counters)), np.uint64)
    for turn in range(10):
        keys = (seed + turn * 0x9E3779B9) & low, ((seed >> 32) + turn * 0xBB67AE85) & low
        x, y = a * np.uint64(0xD2511F53), c * np.uint64(0xCD9E8D57)
        a, b, c, d = y >> 32 ^ b ^ keys[0], y & low, x >> 32 ^ d ^ keys[1], x & low
    return a


def test_random_numbers(run):
    run(random_bits)[(2,)](out := np.zeros(256, np.uint32), 2**40 + 7)
    assert_array_equal(out, philox(2**40 + 7, np.arange(256)))


@triton.jit
def functions(x, y):
    at = tl.arange(0, 128)
    values = tl.load(x + at)
    tl.store(y + at, libdevice.sin(values * 1e6))  # Large angles take a table in memory.
    tl.store(y + 128 + at, libdevice.pow(tl.abs(values), values))
    tl.store(y + 256 + at, libdevice.atan2(values, libdevice.log1p(tl.abs(values))))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_libdevice(run, dtype):
    x, y = normal(128, dtype=dtype), np.zeros((3, 128), dtype)
    run(functions)[(1,)](x, y)
    expected = [np.sin(x * dtype(1e6)), abs(x) ** x, np.arctan2(x, np.log1p(abs(x)))]
    assert_allclose(y, expected, rtol=16 * np.finfo(dtype).eps)


@gluon.jit
def sums_through_shared_memory(x, y):
    by_rows: gl.constexpr = gl.BlockedLayout([1, 4], [4, 8], [4, 1], [1, 0])
    by_columns: gl.constexpr = gl.BlockedLayout([2, 1], [16, 2], [1, 4], [0, 1])
    i, j = (
        gl.arange(0, 32, gl.SliceLayout(1, by_rows)),
        gl.arange(0, 32, gl.SliceLayout(0, by_rows)),
    )
    layout: gl.constexpr = gl.SwizzledSharedLayout(4, 1, 8, [1, 0])
    tile = gl.allocate_shared_memory(gl.float32, [32, 32], layout)
    total = gl.zeros([32], gl.float32, gl.SliceLayout(1, by_columns))
    for turn in range(3):
        tile.store(gl.load(x + turn * 1024 + i[:, None] * 32 + j[None, :]))
        total += gl.sum(tile.load(by_columns), 1)
    gl.store(y + gl.arange(0, 32, gl.SliceLayout(1, by_columns)), total)


def test_gluon_reuses_a_tile_of_shared_memory(run):
    x, y = normal(3, 32, 32), np.zeros(32, np.float32)
    run(sums_through_shared_memory)[(1,)](x, y)
    assert_allclose(y, x.sum((0, 2)), atol=1e-4)


@triton.jit
def show(x):
    tl.device_print("x", tl.load(x + tl.arange(0, 32)))


def test_device_print(capsys):
    simulate(show)[(1,)](np.arange(32, dtype=np.int8) - 3, num_warps=1)
    lines = [f"pid (0, 0, 0) idx ({i:2}) x: {i - 3}" for i in range(32)]
    assert capsys.readouterr().out.splitlines() == lines


@triton.jit
def dot_products(x, y, out, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + tl.program_id(0), tl.sum(tl.load(x + at) * tl.load(y + at)))


@pytest.mark.parametrize("size", [64, 128])
def test_a_sum_that_each_lane_rounds_differently(run, size):
    """The first step of the reduction is an `fma` of each lane's own product."""
    (x, y), out = normal(2, 8, size), np.zeros(8, np.float32)
    run(dot_products)[(8,)](x, y, out, size, enable_fp_fusion=True)
    assert_allclose(out, (x * y).sum(1), atol=1e-4)


@gluon.jit
def many_tiles(x):
    layout: gl.constexpr = gl.BlockedLayout([1], [32], [4], [0])
    tiles = gl.allocate_shared_memory(gl.float32, [512, 128], gl.SwizzledSharedLayout(1, 1, 1, [0]))
    tiles.index(511).store(gl.load(x + gl.arange(0, 128, layout)))


def test_more_shared_memory_than_a_gpu_has_is_refused():
    with pytest.raises(LimitError, match=r"needs 262144 bytes of shared memory.*fewer stages"):
        simulate(many_tiles)[(1,)](normal(128))
