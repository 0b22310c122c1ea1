"""One 128 x 128 tile of C = A @ B.T on Blackwell, in Numba, with the sums in tensor memory.

For each 64 of K, one thread loads both fp16 tiles with TMA, starts four products and waits for
them. Then each thread reads one row of the result. A real kernel would overlap these steps, as
numba_gemm.py does.

Run it to check it against NumPy on an sm_100a GPU. With --simulate it needs no GPU, and with
--ptx it prints its PTX.
"""

import argparse

import numpy as np
from numba import cuda
from numba.cuda.types import float16, float32, int64, uint8, uint32, uint64

from ptxasm import idioms
from ptxasm.descriptors import InstructionDescriptor, SharedDescriptor
from ptxasm.hosts.numba import bind, simulate, tensor_map
from ptxasm.ops import fence, mbarrier, tcgen05, tma

M, N, BK = 128, 128, 64
SHAPE = InstructionDescriptor(kind="f16", cta_group=1, m=M, n=N, atype="f16", btype="f16")
TILE = SharedDescriptor(leading=16, stride=8 * 128, swizzle=128)

warp_index, elect_one = bind(idioms.warp_index()), bind(idioms.elect_one())
init_barrier, expect_bytes = bind(mbarrier.Init()), bind(mbarrier.ArriveExpectTx())
acquire_map = bind(fence.ProxyTensormapAcquire(scope="sys"))
fence_async = bind(fence.ProxyAsync(space="shared::cta"))
load_tile, wait_full = bind(tma.Load(dim=2)), bind(idioms.wait_full(1))

allocate, free = bind(tcgen05.Alloc(cta_group=1)), bind(tcgen05.Dealloc(cta_group=1))
stop_allocating = bind(tcgen05.RelinquishAllocPermit(cta_group=1))
before_sync, after_sync = (
    bind(tcgen05.FenceBeforeThreadSync()),
    bind(tcgen05.FenceAfterThreadSync()),
)
multiply = bind(idioms.tcgen05_product(SHAPE, TILE, TILE, steps=BK // 16))
commit, load_sums = bind(tcgen05.Commit(cta_group=1)), bind(idioms.tcgen05_load(32))


def product(a, b, c, k_steps):
    a_tile = cuda.shared.array((M, BK), float16, alignment=1024)
    b_tile = cuda.shared.array((N, BK), float16, alignment=1024)
    landed = cuda.shared.array(1, uint64, alignment=8)
    multiplied = cuda.shared.array(1, uint64, alignment=8)
    allocation = cuda.shared.array(1, uint32)
    warp = warp_index()

    def meet():  # An ordinary barrier does not order tcgen05 work without these fences.
        before_sync()
        cuda.syncthreads()
        after_sync()

    if warp == 0:  # A whole warp allocates: a column of 128 rows for each column of C.
        allocate(allocation, N)
        stop_allocating()
    meet()
    sums = allocation[0]

    if warp == 0 and elect_one():
        acquire_map(a)
        acquire_map(b)
        init_barrier(landed, 1)
        init_barrier(multiplied, 1)
        fence_async()
        for k in range(k_steps):
            expect_bytes(landed, 2 * (M + N) * BK)
            load_tile(a_tile, a, (k * BK, 0), landed)
            load_tile(b_tile, b, (k * BK, 0), landed)
            wait_full(landed, k)  # A ring of one stage, whose phase flips with each k.
            after_sync()
            multiply(sums, a_tile, b_tile, k > 0)
            commit(multiplied)
            wait_full(multiplied, k)  # Only now may the tiles be overwritten.
            after_sync()
    cuda.syncwarp()
    meet()

    for column in range(0, N, 32):  # An address has the row in its high half.
        for i, value in enumerate(load_sums(sums + (32 * warp << 16) + column)):
            c[cuda.threadIdx.x, column + i] = value
    meet()
    if warp == 0:
        free(sums, N)


kernel = cuda.jit(product)


def ptx():
    types = uint8[::1], uint8[::1], float32[:, ::1], int64
    return cuda.compile_ptx(product, types, cc=(10, 0, "a"))[0]


def check(k, simulated=False):
    a, b = (np.random.default_rng().standard_normal((n, k)).astype(np.float16) for n in (M, N))
    maps = [
        tensor_map(x if simulated else cuda.to_device(x), (len(x), BK), swizzle=128) for x in (a, b)
    ]
    c = np.full((M, N), np.nan, np.float32)
    (simulate(kernel, "sm_100a") if simulated else kernel)[1, M](*maps, c, -(-k // BK))
    np.testing.assert_allclose(c, np.float32(a) @ np.float32(b).T, atol=1e-5 * k)
    print(f"{M} x {N} x {k} agrees with NumPy's float32")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--ptx", action="store_true", help="print the PTX for sm_100a")
    parser.add_argument("--simulate", action="store_true", help="run it on the CPU")
    arguments = parser.parse_args()
    if arguments.ptx:
        print(ptx())
    else:
        for depth in 64, 200, 1024:
            check(depth, arguments.simulate)
