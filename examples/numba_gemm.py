"""C = A @ B.T in bf16 on Hopper, in Numba: TMA loads, an mbarrier pipeline, a producer and wgmma.

Each block stays resident and works through 128 x 256 tiles of C. One thread fills a ring of
stages in shared memory, and two warpgroups multiply 64 rows each. The two blocks of a cluster
take tiles one above the other, so each loads half of their B tile and multicasts it to both.
TMA reads zeros past an edge and drops stores there, so a partial tile is no special case.

Run it to check it against NumPy on an H100 or H200. With --simulate it needs no GPU, and with
--ptx it prints its PTX.
"""

import argparse

import numpy as np
from numba import cuda, int32, int64, uint8

from ptxasm import idioms
from ptxasm.descriptors import MatrixDescriptor
from ptxasm.hosts.numba import address_of, bind, configure, simulate, tensor_map, zeros
from ptxasm.ops import bulk, control, fence, mbarrier, tma, wgmma

BM, BN, BK = 128, 256, 64
STAGES, CLUSTER, THREADS, WARPS = 4, 2, 384, 8  # WARPS counts the consumers
A_BYTES, B_BYTES = 2 * BM * BK, 2 * BN * BK
STAGE_BYTES = A_BYTES + B_BYTES
OUT_BYTES = 2 * 16 * 64  # Each consumer warp stores C through two buffers of 16 x 64.
SHARED_BYTES = STAGES * STAGE_BYTES + 2 * WARPS * OUT_BYTES + 2 * STAGES * 8

# Setting up.
warp_index, elect_one = bind(idioms.warp_index()), bind(idioms.elect_one())
init_barrier, publish_barriers = bind(mbarrier.Init()), bind(fence.MbarrierInit())
cluster_barrier = bind(idioms.cluster_barrier(relaxed=True))
acquire_map = bind(fence.ProxyTensormapAcquire(scope="sys"))
give_registers, take_registers = bind(control.SetmaxnregDec()), bind(control.SetmaxnregInc())

# Producing.
wait_empty, expect_bytes = bind(idioms.wait_empty(STAGES)), bind(mbarrier.ArriveExpectTx())
load_tile, multicast_tile = bind(tma.Load(dim=2)), bind(tma.Load(dim=2, multicast=True))

# Consuming.
PRODUCT = wgmma.MmaAsync(n=BN, dtype="f32", atype="bf16", btype="bf16")
TILE = MatrixDescriptor(leading=16, stride=8 * 128, swizzle=128)
wait_full, arrive = bind(idioms.wait_full(STAGES)), bind(idioms.arrive_remote(relaxed=True))
multiply = bind(idioms.wgmma_group(PRODUCT, TILE, TILE, steps=BK // PRODUCT.k))
wait_previous, wait_all = bind(idioms.wgmma_wait(PRODUCT, 1)), bind(idioms.wgmma_wait(PRODUCT))

# Storing.
to_shared = bind(idioms.store_accumulators(64, "bf16", swizzle=128))
store_tile = bind(idioms.elected(tma.Store(dim=2)))
commit_stores, wait_stores = bind(bulk.CommitGroup()), bind(bulk.WaitGroup(read=True))


def gemm(a, b, c, tiles, k_steps):
    ring = address_of(cuda.shared.array(0, uint8, alignment=1024), "shared")
    out = ring + STAGES * STAGE_BYTES
    full = out + 2 * WARPS * OUT_BYTES  # A barrier for each stage: its tiles have landed.
    empty = full + 8 * STAGES  # And another: both blocks have finished reading them.
    warp, lane = warp_index() - 4, cuda.laneid  # The producer's warpgroup is -4 to -1.

    if warp == 0 and lane < STAGES:
        init_barrier(full + 8 * lane, 1)
        init_barrier(empty + 8 * lane, WARPS * CLUSTER)
        publish_barriers()
    cluster_barrier()

    def release(stage):  # Lane i tells block i of the cluster.
        if lane < CLUSTER:
            arrive(empty + 8 * stage, lane)

    def store(part, row, column, half):
        buffer = out + (2 * warp + half) * OUT_BYTES
        wait_stores(1)  # The store before the last has read this buffer.
        cuda.syncwarp()
        to_shared(buffer, part)
        store_tile(c, (column, row), buffer)
        commit_stores()

    count = 0  # Of stages so far. The waits work out the stage and its phase from it.
    if warp < 0:
        give_registers(56)
        if warp == -1 and elect_one():
            acquire_map(a)
            acquire_map(b)
            rank = cuda.blockIdx.x % CLUSTER
            for t in range(cuda.blockIdx.x, len(tiles), cuda.gridDim.x):
                row, column = tiles[t, 0], tiles[t, 1] + rank * BN // CLUSTER
                for k in range(k_steps):
                    stage = wait_empty(empty, count)
                    a_tile, landed = ring + stage * STAGE_BYTES, full + 8 * stage
                    b_half = a_tile + A_BYTES + rank * B_BYTES // CLUSTER
                    expect_bytes(landed, STAGE_BYTES)
                    load_tile(a_tile, a, (k * BK, row), landed)
                    multicast_tile(b_half, b, (k * BK, column), landed, 2**CLUSTER - 1)
                    count += 1
    else:
        take_registers(224)
        if elect_one():
            acquire_map(c)
        acc, previous = zeros(128), 0
        for t in range(cuda.blockIdx.x, len(tiles), cuda.gridDim.x):
            row, column = tiles[t, 0] + 16 * warp, tiles[t, 1]
            for k in range(k_steps):
                stage = wait_full(full, count)
                a_tile = ring + stage * STAGE_BYTES
                acc = multiply(acc, a_tile + warp // 4 * A_BYTES // 2, a_tile + A_BYTES, k > 0)
                acc = wait_previous(acc)  # This stage's products stay in flight.
                if k > 0:
                    release(previous)
                count, previous = count + 1, stage
            acc = wait_all(acc)
            release(previous)
            # Written out, since only constant slices keep the accumulators in place.
            store(acc[:32], row, column, 0)
            store(acc[32:64], row, column + 64, 1)
            store(acc[64:96], row, column + 128, 0)
            store(acc[96:], row, column + 192, 1)
        wait_stores(0)
    cluster_barrier()  # A block must outlive its neighbour's arrivals.


kernel = cuda.jit(launch_bounds=(THREADS, 1))(gemm)  # Without the bounds, no setmaxnreg.


def prepare(a, b, c):
    """A function that sets c (M, N) to a (M, K) @ b (N, K).T.

    Rows start at multiples of 16 bytes. N is a multiple of 8, as TMA stores whole such units.
    For NumPy's arrays it runs on the simulator.
    """
    (m, k), n = a.shape, b.shape[0]
    if b.shape[1] != k or tuple(c.shape) != (m, n):
        raise ValueError(f"a {a.shape} and the transpose of b {b.shape} do not make c {c.shape}")
    # Go down bands of 16 tile rows, so that the tiles in progress share their inputs in L2.
    rows = range(0, -(-m // (CLUSTER * BM)) * CLUSTER * BM, BM)
    corners = [(row, column) for column in range(0, n, BN) for row in rows]
    tiles = np.int32(sorted(corners, key=lambda corner: corner[0] // (16 * BM)))
    boxes = (a, (BM, BK), True), (b, (BN // CLUSTER, BK), True), (c, (16, 64), False)
    maps = [
        tensor_map(x, box, dtype="bf16", swizzle=128, loads_only=read) for x, box, read in boxes
    ]
    if isinstance(c, np.ndarray):
        launcher, processors = simulate(kernel), 2 * CLUSTER
    else:
        launcher, processors = kernel, cuda.get_current_device().MULTIPROCESSOR_COUNT
        tiles = cuda.to_device(tiles)
    blocks = min(len(corners), processors // CLUSTER * CLUSTER)
    launch = configure(launcher, blocks, THREADS, shared_bytes=SHARED_BYTES, cluster=CLUSTER)
    return launch.prepare(*maps, tiles, -(-k // BK))


def ptx():
    types = uint8[::1], uint8[::1], uint8[::1], int32[:, ::1], int64
    return cuda.compile_ptx(gemm, types, cc=(9, 0, "a"), launch_bounds=(THREADS, 1))[0]


def check(m, n, k, simulated=False):
    # NumPy has no bf16, which is the high half of a float32. Rows are padded to 8 elements.
    def random(rows, columns):
        values = np.random.default_rng().standard_normal((rows, -(-columns // 8) * 8), np.float32)
        return (values.view(np.uint32) >> 16).astype(np.uint16)

    def floats(bits):
        return (bits.astype(np.uint32) << 16).view(np.float32)

    a, b, before = random(m, k), random(n, k), random(m + 1, n + 1)
    place = np.copy if simulated else cuda.to_device
    c = place(before)
    prepare(place(a)[:, :k], place(b)[:, :k], c[:m, :n])()
    after, expected = c if simulated else c.copy_to_host(), floats(a[:, :k]) @ floats(b[:, :k]).T
    np.testing.assert_allclose(floats(after[:m, :n]), expected, rtol=2**-8, atol=1e-6 * k)
    assert (after[m:] == before[m:]).all() and (after[:, n:] == before[:, n:]).all()
    print(f"{m} x {n} x {k} agrees with NumPy's float32")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--ptx", action="store_true", help="print the PTX for sm_90a")
    parser.add_argument("--simulate", action="store_true", help="run a small case on the CPU")
    parser.add_argument("--shape", type=int, nargs=3, action="append", metavar=("M", "N", "K"))
    arguments = parser.parse_args()
    if arguments.ptx:
        print(ptx())
    else:
        default = (300, 520, 333) if arguments.simulate else (3001, 5000, 1003)
        for shape in arguments.shape or [default]:
            check(*shape, arguments.simulate)
