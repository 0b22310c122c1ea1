"""The GEMM of examples/numba_gemm.py beside cuBLAS and a tiled kernel in plain Numba.

`python -m benchmarks.gemm` needs an H100 or H200, and torch. All three compute A @ B.T from the
same random bf16 matrices, take turns, and are checked against float32 first. Launches are queued
back to back from Python, so the host's share counts if it cannot keep ahead.
"""

import argparse
import statistics

from numba import cuda, float32, int32
from numba.cuda.libdevice import int_as_float

from examples import numba_gemm

TILE, DEPTH, SIDE = 64, 16, 16  # A block's square of C, its step along K, and its threads per side.
EACH = TILE // SIDE
# M, N and K: two large squares, a small one, and a skinny product.
SHAPES = [(4096,) * 3, (8192,) * 3, (1024,) * 3, (128, 8192, 8192)]


def tiled(a, b, c):
    """Tiles in shared memory, and 4 x 4 sums in each thread's registers. `a` and `b` are bits."""
    a_tile = cuda.shared.array((DEPTH, 65), float32)  # The odd length spreads the banks.
    b_tile = cuda.shared.array((DEPTH, 65), float32)
    sums = cuda.local.array((EACH, EACH), float32)
    x, y = cuda.threadIdx.x, cuda.threadIdx.y
    row, column = cuda.blockIdx.y * TILE + y, cuda.blockIdx.x * TILE
    for i in range(EACH):
        for j in range(EACH):
            sums[i, j] = 0
    for start in range(0, a.shape[1], DEPTH):
        for i in range(EACH):
            at = SIDE * i
            a_tile[x, y + at] = int_as_float(int32(a[row + at, start + x] << 16))
            b_tile[x, y + at] = int_as_float(int32(b[column + y + at, start + x] << 16))
        cuda.syncthreads()
        for k in range(DEPTH):
            for i in range(EACH):
                for j in range(EACH):
                    sums[i, j] += a_tile[k, y + SIDE * i] * b_tile[k, x + SIDE * j]
        cuda.syncthreads()
    for i in range(EACH):
        for j in range(EACH):
            c[row + SIDE * i, column + x + SIDE * j] = sums[i, j]


def rivals(m, n, k):
    """For each rival, a function that launches it, after one launch has been checked."""
    import torch

    a, b = (torch.randn(rows, k, device="cuda", dtype=torch.bfloat16) for rows in (m, n))
    c, wide = a.new_empty(m, n), a.new_empty(m, n, dtype=torch.float32)
    plain = cuda.jit(tiled)[(n // TILE, m // TILE), (SIDE, SIDE)]
    arrays = [cuda.as_cuda_array(x) for x in (a.view(torch.int16), b.view(torch.int16), wide)]
    launches = {
        "cuBLAS": (lambda: torch.matmul(a, b.T, out=c), c),
        "ptxasm": (numba_gemm.prepare(a, b, c), c),
        "plain Numba": (lambda: plain(*arrays), wide),
    }
    expected = a.float() @ b.float().T
    for launch, result in launches.values():
        result.fill_(float("nan"))
        launch()
        torch.testing.assert_close(result.float(), expected, rtol=2**-7, atol=1e-5 * k)
    return {name: launch for name, (launch, _) in launches.items()}


def milliseconds(launch, repeats):
    start, end = cuda.event(), cuda.event()
    launch()  # Keeps the GPU busy while the first timed launch is queued.
    start.record()
    for _ in range(repeats):
        launch()
    end.record()
    end.synchronize()
    return start.elapsed_time(end) / repeats


def measure(launches, rounds, span=50):
    """The time of a launch in each round. Turns last about `span` ms, in alternating order."""
    repeats = {name: max(1, round(span / milliseconds(run, 2))) for name, run in launches.items()}
    times = {name: [] for name in launches}
    for turn in range(rounds):
        for name in list(launches)[:: -1 if turn % 2 else 1]:
            times[name].append(milliseconds(launches[name], repeats[name]))
    return times


def report(label, operations, times):
    """Print each rival's TFLOP/s from its times in ms, and give the medians."""
    rates = {}
    for name, own in times.items():
        each = sorted(operations / time / 1e9 for time in own)
        rates[name] = statistics.median(each)
        print(f"{label} {name:12} {rates[name]:6.1f} TFLOP/s ({each[0]:.1f} to {each[-1]:.1f})")
    return rates


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sizes", type=int, nargs="*", help="of square products")
    parser.add_argument(
        "--shape", type=int, nargs=3, action="append", default=[], metavar=("M", "N", "K")
    )
    parser.add_argument("--rounds", type=int, default=20)
    arguments = parser.parse_args()
    shapes = [(size,) * 3 for size in arguments.sizes] + arguments.shape or SHAPES
    if any(size < 1 or size % TILE for shape in shapes for size in shape):
        parser.error(f"the plain kernel needs sizes that are multiples of {TILE}")
    import torch

    print(f"{torch.cuda.get_device_name()}, median of {arguments.rounds} rounds (worst to best)")
    for m, n, k in shapes:
        launches, label = rivals(m, n, k), f"{m} x {n} x {k}"
        # The plain kernel lets the GPU cool, which would favour whichever ran after it.
        plain = {"plain Numba": launches.pop("plain Numba")}
        times = measure(launches, arguments.rounds) | measure(plain, 5)
        rates = report(label, 2 * m * n * k, times)
        print(
            f"{label} ptxasm is {rates['ptxasm'] / rates['cuBLAS']:.1%} of cuBLAS "
            f"and {rates['ptxasm'] / rates['plain Numba']:.1f} times plain Numba"
        )


if __name__ == "__main__":
    main()
