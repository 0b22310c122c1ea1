"""The simulator, with all its checks on, beside Numba's simulator and Triton's interpreter.

`python -m benchmarks.simulator [numba] [triton] [gemm] [growth]`. Times are those of the processor,
the best of several launches after one that compiles. Each result is checked against NumPy first.
"""

import json
import os
import subprocess
import sys
import time
import tracemalloc

import ml_dtypes
import numpy as np
import triton
import triton.language as tl
from numba import cuda
from triton.runtime.interpreter import InterpretedFunction

from tools.interpreted import InterpretedTensor


def numba_add(x, y, out):
    i = cuda.grid(1)
    if i < len(out):
        out[i] = x[i] + y[i]


def numba_sums(x, out):
    shared, i = cuda.shared.array(128, np.float32), cuda.threadIdx.x
    shared[i] = x[cuda.blockIdx.x, i]
    half = 64
    while half:
        cuda.syncthreads()
        if i < half:
            shared[i] += shared[i + half]
        half //= 2
    if i == 0:
        out[cuda.blockIdx.x] = shared[0]


def numba_product(a, b, out):
    a_tile = cuda.shared.array((16, 16), np.float32)
    b_tile = cuda.shared.array((16, 16), np.float32)
    (column, row), x, y = cuda.grid(2), cuda.threadIdx.x, cuda.threadIdx.y
    total = np.float32(0)
    for start in range(0, len(b), 16):
        a_tile[y, x], b_tile[y, x] = a[row, start + x], b[start + y, column]
        cuda.syncthreads()
        for k in range(16):
            total += a_tile[y, k] * b_tile[k, x]
        cuda.syncthreads()
    out[row, column] = total


@triton.jit
def triton_add(x, y, out, size):
    at = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    total = tl.load(x + at, mask=at < size) + tl.load(y + at, mask=at < size)
    tl.store(out + at, total, mask=at < size)


@triton.jit
def triton_softmax(x, out):
    at = tl.program_id(0) * 512 + tl.arange(0, 512)
    values = tl.load(x + at)
    powers = tl.exp(values - tl.max(values, 0))
    tl.store(out + at, powers / tl.sum(powers, 0))


@triton.jit
def triton_product(a, b, out, size):
    rows = tl.program_id(0) * 64 + tl.arange(0, 64)[:, None]
    columns, k = tl.program_id(1) * 64 + tl.arange(0, 64)[None, :], tl.arange(0, 32)
    total = tl.zeros([64, 64], tl.float32)
    for start in range(0, size, 32):
        left = tl.load(a + rows * size + start + k[None, :])
        total = tl.dot(left, tl.load(b + (start + k[:, None]) * size + columns), total)
    tl.store(out + rows * size + columns, total)


def random(*shape, dtype=np.float32):
    return np.random.default_rng(0).random(shape).astype(dtype)


def case(name, n):
    """A kernel's launch shape, its inputs, the scalars after its output, and what that must be."""
    if name.endswith("add"):
        x, y = random(2, n)
        is_numba = name == "numba_add"
        return (
            (n // 256, 256) if is_numba else (n // 1024,),
            (x, y),
            () if is_numba else (n,),
            x + y,
        )
    if name == "numba_sums":
        return (n, 128), (x := random(n, 128),), (), x.sum(1)
    if name == "triton_softmax":
        return (n,), (x := random(n, 512),), (), np.exp(x) / np.exp(x).sum(1, keepdims=True)
    if name == "numba_product":
        a, b = random(2, n, n)
        return ((n // 16, n // 16), (16, 16)), (a, b), (), a @ b
    a, b = random(2, n, n, dtype=np.float16)
    return (n // 64, n // 64), (a, b), (n,), np.float32(a) @ np.float32(b)


SIZES = {
    "numba": {"numba_add": (1024, 16384), "numba_sums": (4, 64), "numba_product": (32, 64)},
    "triton": {
        "triton_add": (4096, 2**20), "triton_softmax": (4, 1024), "triton_product": (128, 512),
    },
}  # fmt: skip
GROWTH = {"numba_add": 2**17, "numba_sums": 512, "triton_add": 2**19, "triton_softmax": 512}


def checked(launcher, name, size, wrap=lambda array: array):
    """A function that launches the case, which has run once."""
    shape, inputs, scalars, expected = case(name, size)
    out = np.zeros_like(expected)
    arguments = [*map(wrap, (*inputs, out)), *scalars]
    launcher[shape](*arguments)
    np.testing.assert_allclose(out, expected, rtol=1e-4)
    return lambda: launcher[shape](*arguments)


def seconds(work, budget=1.0):
    times = []
    while sum(times) < budget and len(times) < 20:
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def ours(name, size):
    # Numba's own simulator runs this module too, and has no use for the hosts.
    from ptxasm.hosts import numba, triton

    host = numba if name.startswith("numba") else triton
    return checked(host.simulate(globals()[name]), name, size)


def rival_seconds(host):
    """Each is chosen by a variable of the environment, so it has a process of its own."""
    variable = "NUMBA_ENABLE_CUDASIM" if host == "numba" else "TRITON_INTERPRET"
    command = [sys.executable, "-m", "benchmarks.simulator", "--rival", host]
    return json.loads(subprocess.check_output(command, env=os.environ | {variable: "1"}))


def time_rival(host):
    def rival(name, size):
        kernel = globals()[name]
        if isinstance(kernel, InterpretedFunction):
            return checked(kernel, name, size, InterpretedTensor)
        return checked(cuda.jit(kernel), name, size)

    cases = [(name, size) for name, sizes in SIZES[host].items() for size in sizes]
    print(json.dumps([(name, size, seconds(rival(name, size))) for name, size in cases]))


def compare(host):
    rival = "Numba's simulator" if host == "numba" else "Triton's interpreter"
    print(f"| Kernel | Size | ptxasm, ms | {rival}, ms | Ratio |\n|---|--:|--:|--:|--:|")
    for name, size, theirs in rival_seconds(host):
        own = seconds(ours(name, size))
        print(f"| {name} | {size} | {own * 1e3:.1f} | {theirs * 1e3:.1f} | {theirs / own:.2f} |")


def gemm():
    from examples import numba_gemm

    a, b, c = random(3, 256, 256, dtype=ml_dtypes.bfloat16)
    (launch := numba_gemm.prepare(a, b, c))()
    np.testing.assert_allclose(np.float32(c), np.float32(a) @ np.float32(b).T, rtol=2**-7)
    print(f"The GEMM example at 256³ takes {seconds(launch) * 1e3:.0f} ms.")


def peak_bytes(work):
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def growth():
    print("| Kernel | Size | ms | MB | Time at 10x | Memory at 10x |\n|---|--:|--:|--:|--:|--:|")
    for name, size in GROWTH.items():
        works = ours(name, size), ours(name, 10 * size)
        (short, long), (small, large) = map(seconds, works), map(peak_bytes, works)
        print(
            f"| {name} | {size} | {short * 1e3:.0f} | {small / 1e6:.1f} "
            f"| {long / short:.1f}x | {large / small:.1f}x |"
        )


if __name__ == "__main__":
    if sys.argv[1:2] == ["--rival"]:
        time_rival(sys.argv[2])
    else:
        for part in sys.argv[1:] or ("numba", "triton", "gemm", "growth"):
            compare(part) if part in SIZES else {"gemm": gemm, "growth": growth}[part]()
            print(flush=True)
