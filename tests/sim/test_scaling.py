"""At ten times the size the simulator does nowhere near a hundred times the work."""

import cProfile
import pstats
import tracemalloc

import numpy as np
import pytest

from ptxasm.sim import evaluate, launch
from tests.sim.test_launch import kernel


def calls_of(*args):
    profile = cProfile.Profile()
    profile.runcall(launch, *args)
    return pstats.Stats(profile).total_calls


def loop(body):
    forget = 'asm volatile("" ::: "memory");'
    return f"\n#pragma unroll 1\nfor (int j = 0; j < n; ++j) {{ {body}; {forget} }}"


#: Each body, and the first element that it leaves in an array of ones.
LOOPS = {
    "two passes in place": (
        f"int s = 0; {loop('s += a[32 * j + i]')} {loop('a[32 * j + i] += s')}",
        lambda n: n + 1,
    ),
    "a load before each atomic": (loop("atomicAdd(a + i, a[i] > 0)"), lambda n: n + 1),
    "all threads store one value": (
        f"int s = 0; {loop('a[32 + j] = 7')} {loop('s += a[32 + j]')} a[i] = s;",
        lambda n: 7 * n,
    ),
}


@pytest.mark.parametrize("name", LOOPS)
def test_a_long_loop(name):
    body, expected = LOOPS[name]
    ptx, calls = kernel("int* a, int n", body), {}
    for n in (1, 30, 300):
        calls[n] = calls_of(ptx, 1, 32, a := np.ones(32 * n + 64, np.int32), n)
        assert a[0] == expected(n)
    assert calls[300] < 15 * calls[30]


def test_a_barrier_of_many_blocks():
    body = "if (!i) { atomicAdd(a, 1); while (atomicAdd(a, 0) < gridDim.x); }"
    ptx, calls = kernel("int* a", body), {}
    for blocks in (1, 128, 1280):
        calls[blocks] = calls_of(ptx, blocks, 1024, a := np.zeros(1, np.int32))
        assert a[0] == blocks
    assert calls[1280] < 25 * calls[128]


def test_a_warp_s_barrier_on_long_arrays():
    a = np.arange(1 << 15, dtype=np.int32)
    tracemalloc.start()
    d = evaluate("bar.warp.sync -1; add.s32 d, a, 1;", a)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    np.testing.assert_array_equal(d, a + 1)
    assert peak < 1000 * len(a)
