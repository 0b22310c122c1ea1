"""Random kernels whose lanes part and meet again give what masked NumPy gives.

A statement is its C++, and a function that does the same to `x` in the lanes that are `on`. In the
C++, `m` is always the mask of the lanes that run it.
"""

import random

import numpy as np
import pytest

from ptxasm.sim import launch
from tools.nvrtc import compile_cpp

THREADS = 96
EACH = np.arange(THREADS)
CONDITIONS = {
    "x & 64": lambda x: x & 64 > 0,
    "x % 5": lambda x: x % 5 > 0,
    "threadIdx.x % 32 < 11": lambda x: EACH % 32 < 11,
    "threadIdx.x & 32": lambda x: EACH & 32 > 0,
}
#: From the values of the lanes that take part, and their bits in the mask.
COLLECTIVES = {
    "__shfl_sync(m, x, __ffs(m) - 1)": lambda x, bits: x[0],
    "__shfl_sync(m, x, 31 - __clz(m))": lambda x, bits: x[-1],
    "__reduce_add_sync(m, x)": lambda x, bits: x.sum(),
    "__ballot_sync(m, x & 4)": lambda x, bits: (x & 4 > 0) @ bits,
    "__match_any_sync(m, x & 3)": lambda x, bits: (x[:, None] & 3 == x & 3) @ bits,
    "through_memory(m, x)": lambda x, bits: x[0],
}
HEAD = """
__shared__ unsigned s[96];
__device__ __noinline__ unsigned through_memory(unsigned m, unsigned x) {
    s[threadIdx.x] = x; __syncwarp(m);
    x = s[threadIdx.x / 32 * 32 + __ffs(m) - 1]; __syncwarp(m);
    return x;
}
extern "C" __global__ void k(unsigned* a) { unsigned m = ~0u, x = a[threadIdx.x];
"""


def collective(rng, depth):
    text = rng.choice([*COLLECTIVES])

    def run(x, on):
        for warp in np.unique(EACH[on] // 32):
            own = EACH[on & (warp == EACH // 32)]
            x[own] = (x[own] * 3 + COLLECTIVES[text](x[own], 1 << own % 32) + own) % 2**32

    return f"x = x * 3 + {text} + threadIdx.x;", run


def block(rng, depth):
    kinds = [collective, branch, loop] if depth else [collective]
    statements = [rng.choice(kinds)(rng, depth - 1) for _ in range(rng.randint(1, 2))]

    def run(x, on):
        for _, statement in statements:
            statement(x, on)

    return "\n".join(text for text, _ in statements), run


def branch(rng, depth):
    """Each side has collectives of its own, and then meets the other before the branch ends."""
    condition = rng.choice([*CONDITIONS])
    (yes, run_yes), (no, run_no) = block(rng, depth), block(rng, depth)
    both, run_both = collective(rng, depth)

    def run(x, on):
        holds = CONDITIONS[condition](x)
        run_yes(x, on & holds)
        run_no(x, on & ~holds)
        run_both(x, on)

    text = f"""{{ bool holds = {condition}; unsigned all = m, ayes = __ballot_sync(m, holds);
        if (holds) {{ {{ unsigned m = ayes; {yes} }} {both} }}
        else {{ {{ unsigned m = all & ~ayes; {no} }} {both} }} }}"""
    return text, run


def loop(rng, depth):
    body, run_body = block(rng, depth)

    def run(x, on):
        turns = x % 3
        for turn in range(2):
            run_body(x, on & (turns > turn))

    text = f"""for (unsigned left = m, n = x % 3; left = __ballot_sync(left, n), n; --n)
        {{ unsigned m = left; {body} }}"""
    return text, run


@pytest.mark.parametrize("seed", range(24))
def test_each_lane_gets_its_own_value(seed):
    text, run = branch(random.Random(seed), 2)
    source = f"{HEAD}{text}\na[threadIdx.x] = x; }}"
    ptx = compile_cpp(source, "compute_90", *["-G"] * (seed % 2))[0]
    expected = np.random.default_rng(seed).integers(2**32, size=THREADS)
    a = expected.astype(np.uint32)
    launch(ptx, 1, THREADS, a, seed=seed % 3)
    run(expected, np.ones(THREADS, bool))
    np.testing.assert_array_equal(a, expected)
