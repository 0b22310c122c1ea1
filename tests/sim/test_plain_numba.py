"""Kernels that Numba compiles with no ptxasm in them agree with NumPy, and are quiet."""

import enum
import math

import numpy as np
import pytest
from numba import cuda
from numba.cuda.random import xoroshiro128p_dtype, xoroshiro128p_next
from numpy.testing import assert_allclose, assert_array_equal

from ptxasm.hosts.numba import simulate


@pytest.fixture(params=[(t, s) for t in ("sm_80", "sm_90a", "sm_100a") for s in range(3)], ids=str)
def run(request):
    target, seed = request.param
    return lambda kernel: simulate(kernel, target, seed=seed)


def integers(*shape, below=1000):
    return np.random.default_rng(0).integers(0, below, shape, np.int32)


@cuda.jit
def reduce_in_the_last_block(x, partial, arrived, total):
    shared, i = cuda.shared.array(128, np.int64), cuda.threadIdx.x
    value = 0
    for at in range(cuda.grid(1), len(x), cuda.gridsize(1)):
        value += x[at]
    shared[i] = value
    for half in (64, 32):
        cuda.syncthreads()
        if i < half:
            shared[i] += shared[i + half]
    if i < 32:
        value = shared[i]
        for distance in (16, 8, 4, 2, 1):
            value += cuda.shfl_down_sync(0xFFFFFFFF, value, distance)
    if i == 0:
        partial[cuda.blockIdx.x] = value
        cuda.threadfence()
        if cuda.atomic.add(arrived, 0, 1) == len(partial) - 1:
            cuda.threadfence()
            for each in partial:
                total[0] += each


def test_a_reduction_that_the_last_block_finishes(run):
    x, total = integers(1001), np.zeros(1, np.int64)
    run(reduce_in_the_last_block)[3, 128](x, np.zeros(3, np.int64), np.zeros(1, np.int32), total)
    assert total[0] == x.sum()


@cuda.jit
def bitonic_sort(x):
    shared, i = cuda.shared.array(0, np.int32), cuda.threadIdx.x
    shared[i] = x[cuda.blockIdx.x, i]
    size = 2
    while size <= cuda.blockDim.x:
        distance = size // 2
        while distance:
            cuda.syncthreads()
            j = i ^ distance
            if j > i and (shared[i] > shared[j]) == (i & size == 0):
                shared[i], shared[j] = shared[j], shared[i]
            distance //= 2
        size *= 2
    cuda.syncthreads()
    x[cuda.blockIdx.x, i] = shared[i]


def test_a_sort_of_strided_rows_in_place(run):
    x = integers(128, 4)
    expected = x.copy()
    expected[:, ::2] = np.sort(x[:, ::2], 0)[::-1]
    run(bitonic_sort)[2, 128, 0, 512](x[::-1, ::2].T)
    assert_array_equal(x, expected)


@cuda.jit
def histogram_under_a_lock(x, counts, lock):
    own, i = cuda.shared.array(16, np.int32), cuda.threadIdx.x
    if i < 16:
        own[i] = 0
    cuda.syncthreads()
    if cuda.grid(1) < len(x):
        cuda.atomic.add(own, x[cuda.grid(1)], 1)
    cuda.syncthreads()
    if i < 16:
        while cuda.atomic.cas(lock, i % 2, 0, 1):
            pass
        cuda.threadfence()
        counts[i] += own[i]
        counts[16 + i % 2] += own[i]
        cuda.threadfence()
        cuda.atomic.exch(lock, i % 2, 0)


def test_a_histogram_and_a_lock_that_lanes_compete_for(run):
    x, counts = integers(150, below=16), np.zeros(18, np.int32)
    run(histogram_under_a_lock)[3, 64](x, counts, np.zeros(2, np.int32))
    assert_array_equal(counts, [*np.bincount(x), *np.bincount(x % 2)])


@cuda.jit
def random_functions(states, out):
    i = cuda.threadIdx.x
    xoroshiro128p_next(states, i)
    x = (xoroshiro128p_next(states, i) >> np.uint64(11)) / 2.0**50
    out[0, i], out[1, i], out[2, i] = x, math.tan(x) + math.log(x), x % 0.3 + x**x


def test_random_numbers_and_functions(run):
    def rotated(x, by):
        return x << by | x >> 64 - by

    words = np.random.default_rng(0).integers(0, 2**64, (40, 2), np.uint64)
    a, b = words[:, 0], words[:, 0] ^ words[:, 1]
    x = ((rotated(a, 55) ^ b ^ b << 14) + rotated(b, 36) >> 11) / 2.0**50
    run(random_functions)[1, 40](words.view(xoroshiro128p_dtype)[:, 0], out := np.zeros((3, 40)))
    assert_allclose(out, [x, np.tan(x) + np.log(x), x % 0.3 + x**x], rtol=1e-12)


def test_print(capsys):
    def report(x):
        i = cuda.grid(1)
        print("at", i, x[i], x[i] > 1)

    simulate(report)[2, 1](np.float32([0.5, 2]))
    assert capsys.readouterr().out == "at 0 0.500000 False\nat 1 2.000000 True\n"


def test_an_enum_whose_values_are_tuples():
    Size = enum.Enum("Size", {"SMALL": (1, 2), "LARGE": (3, 4)})

    def is_large(size, out):
        out[0] = size == Size.LARGE

    simulate(is_large)[1, 1](Size.LARGE, out := np.zeros(1, bool))
    assert out[0]
