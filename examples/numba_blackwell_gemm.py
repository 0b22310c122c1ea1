"""C = A @ B.T on Blackwell, in Numba, from bf16 or from NVFP4, with the sums in tensor memory.

Each block stays resident and works through tiles of C, in a pipeline of three parts. One thread
fills a ring of stages in shared memory with TMA. Another starts the products of each stage. Four
warps turn the finished sums into bf16 and store them, while the next tile's sums grow beside them.
TMA reads zeros past an edge and drops stores there, so a partial tile is no special case.

Run it to check it against NumPy on an sm_100a GPU. With --simulate it needs no GPU, and with
--ptx it prints its PTX.
"""

import argparse
from functools import cache

import ml_dtypes
import numpy as np
from numba import cuda, int32, int64, uint8, uint32

from ptxasm import idioms
from ptxasm.descriptors import BlockScaleDescriptor, InstructionDescriptor, SharedDescriptor
from ptxasm.hosts.numba import address_of, bind, configure, simulate, tensor_map
from ptxasm.ops import bulk, fence, mbarrier, tcgen05, tma

BM, ROW_BYTES, STEPS = 128, 128, 4  # A stage has 128 bytes of each row, which make 4 products.
SHAPES = {
    "bf16": InstructionDescriptor(kind="f16", cta_group=1, m=BM, n=256, atype="bf16", btype="bf16"),
    # Narrower, so that the scales fit into tensor memory beside two tiles of sums.
    "nvfp4": BlockScaleDescriptor(
        kind="mxf4nvf4", cta_group=1, m=BM, n=128, atype="e2m1", btype="e2m1", stype="ue4m3"
    ),
}
TILE = SharedDescriptor(leading=16, stride=8 * ROW_BYTES, swizzle=128)
SCALES_BOX = 1, 8, 256  # The 2,048 bytes of scales of a stage's 128 rows.
STORERS, LOADER, MULTIPLIER, THREADS = 4, 4, 5, 192  # The warps.
COLUMNS, RING_BYTES = 512, 200 * 1024
OUT_BYTES = 2 * 16 * 64  # Each storing warp sends C through two buffers of 16 x 64.
SHARED_BYTES = RING_BYTES + 2 * STORERS * OUT_BYTES + 256

# Setting up.
warp_index, elect_one = bind(idioms.warp_index()), bind(idioms.elect_one())
init_barrier, fence_async = bind(mbarrier.Init()), bind(fence.ProxyAsync(space="shared::cta"))
acquire_map = bind(fence.ProxyTensormapAcquire(scope="sys"))
allocate, free = bind(tcgen05.Alloc(cta_group=1)), bind(tcgen05.Dealloc(cta_group=1))
stop_allocating = bind(tcgen05.RelinquishAllocPermit(cta_group=1))
# Without these, no barrier orders the work on tensor memory.
before_sync = bind(tcgen05.FenceBeforeThreadSync())
after_sync = bind(tcgen05.FenceAfterThreadSync())

# Loading and multiplying.
expect_bytes, commit = bind(mbarrier.ArriveExpectTx()), bind(tcgen05.Commit(cta_group=1))
load_tile, load_scales = bind(tma.Load(dim=2)), bind(tma.Load(dim=3))

# Storing. The two tiles of sums are a ring too.
wait_summed, wait_stored = bind(idioms.wait_full(2)), bind(idioms.wait_empty(2))
load_sums, arrive = bind(idioms.tcgen05_load(64, rows=16)), bind(mbarrier.Arrive())
to_shared = bind(idioms.store_accumulators(64, "bf16", swizzle=128))
store_tile = bind(idioms.elected(tma.Store(dim=2)))
commit_stores, wait_stores = bind(bulk.CommitGroup()), bind(bulk.WaitGroup(read=True))


@cache
def gemm_for(format):
    shape, is_scaled = SHAPES[format], format == "nvfp4"
    bn, scales_bytes = shape.n, 2048 * is_scaled
    stage_bytes = (BM + bn) * ROW_BYTES + 2 * scales_bytes
    stages = RING_BYTES // stage_bytes
    multiply = bind(idioms.tcgen05_product(shape, TILE, TILE, steps=STEPS))
    wait_full, wait_empty = bind(idioms.wait_full(stages)), bind(idioms.wait_empty(stages))

    def gemm(a, b, c, a_scales, b_scales, tiles, k_steps):
        ring = address_of(cuda.shared.array(0, uint8, alignment=1024), "shared")
        out = ring + RING_BYTES
        full = out + 2 * STORERS * OUT_BYTES  # A barrier for each stage: its tiles have landed.
        empty = full + 8 * stages  # And another: the products have read them.
        summed = empty + 8 * stages  # Likewise for each tile of sums.
        stored = summed + 8 * 2
        allocation, warp, lane = cuda.shared.array(1, uint32), warp_index(), cuda.laneid
        own_tiles = range(cuda.blockIdx.x, len(tiles), cuda.gridDim.x)

        def parts_of(stage):
            a_tile = ring + stage * stage_bytes
            scales = a_tile + (BM + bn) * ROW_BYTES
            return a_tile, a_tile + BM * ROW_BYTES, scales, scales + scales_bytes

        def meet():
            before_sync()
            cuda.syncthreads()
            after_sync()

        if warp == MULTIPLIER:
            allocate(allocation, COLUMNS)
            stop_allocating()
        if warp == LOADER:
            if lane < stages:
                init_barrier(full + 8 * lane, 1)
                init_barrier(empty + 8 * lane, 1)
            if lane < 2:
                init_barrier(summed + 8 * lane, 1)
                init_barrier(stored + 8 * lane, 32 * STORERS)
            fence_async()
        meet()
        memory, count = allocation[0], 0  # The waits work out a stage and its phase from a count.

        if warp == LOADER and elect_one():
            for described in (a, b, a_scales, b_scales):
                acquire_map(described)
            for t in own_tiles:
                row, column = tiles[t, 0], tiles[t, 1]
                for k in range(k_steps):
                    stage = wait_empty(empty, count)
                    (a_tile, b_tile, a_part, b_part), landed = parts_of(stage), full + 8 * stage
                    expect_bytes(landed, stage_bytes)
                    load_tile(a_tile, a, (k * ROW_BYTES, row), landed)
                    load_tile(b_tile, b, (k * ROW_BYTES, column), landed)
                    if is_scaled:
                        load_scales(a_part, a_scales, (0, k * SCALES_BOX[1], row // 128), landed)
                        load_scales(b_part, b_scales, (0, k * SCALES_BOX[1], column // 128), landed)
                    count += 1
        elif warp == MULTIPLIER and elect_one():
            for number in range(len(own_tiles)):
                half = wait_stored(stored, number)
                sums = memory + half * bn
                for k in range(k_steps):
                    stage = wait_full(full, count)
                    a_tile, b_tile, a_part, b_part = parts_of(stage)
                    after_sync()
                    if is_scaled:
                        multiply(sums, a_tile, b_tile, a_part, b_part, memory + 2 * bn, k > 0)
                    else:
                        multiply(sums, a_tile, b_tile, k > 0)
                    commit(empty + 8 * stage)
                    count += 1
                commit(summed + 8 * half)
        elif warp < STORERS:
            if elect_one():
                acquire_map(c)
            for t in own_tiles:
                half = wait_summed(summed, count)
                after_sync()
                for part in range(2 * bn // 64):
                    row, column = 32 * warp + part % 2 * 16, part // 2 * 64
                    values = load_sums(memory + (row << 16) + half * bn + column)
                    buffer = out + (2 * warp + part % 2) * OUT_BYTES
                    wait_stores(1)  # The store before the last has read this buffer.
                    cuda.syncwarp()
                    to_shared(buffer, values)
                    store_tile(c, (tiles[t, 1] + column, tiles[t, 0] + row), buffer)
                    commit_stores()
                before_sync()
                arrive(stored + 8 * half)
                count += 1
            wait_stores(0)
        cuda.syncwarp()
        meet()
        if warp == MULTIPLIER:
            free(memory, COLUMNS)

    return cuda.jit(launch_bounds=(THREADS, 1))(gemm)


def prepare(format, a, b, c, scales=(), seed=0):
    """A function that sets c (M, N) to a (M, K) @ b (N, K).T, in bf16.

    `a` and `b` are given as their bytes, and for NVFP4 each has `blocked` scales. Rows start at
    multiples of 16 bytes, and N is a multiple of 8. For NumPy's arrays it runs on the simulator,
    under the schedule `seed`.
    """
    (m, row_bytes), n, bn = a.shape, b.shape[0], SHAPES[format].n
    if b.shape[1] != row_bytes or tuple(c.shape) != (m, n):
        raise ValueError(f"a {a.shape} and the transpose of b {b.shape} do not make c {c.shape}")
    if len(scales) != 2 * (format == "nvfp4"):
        raise ValueError("NVFP4, and no other format, takes the scales of a and of b")
    # Go down bands of 16 tile rows, so that the tiles in progress share their inputs in L2.
    corners = [(row, column) for column in range(0, n, bn) for row in range(0, m, BM)]
    tiles = np.int32(sorted(corners, key=lambda corner: corner[0] // (16 * BM)))
    inputs = [
        tensor_map(x, (rows, ROW_BYTES), swizzle=128, loads_only=True)
        for x, rows in ((a, BM), (b, bn))
    ]
    output = tensor_map(c, (16, 64), dtype="bf16", swizzle=128)
    scale_maps = [tensor_map(x, SCALES_BOX) for x in scales] or inputs  # bf16 reads none.
    if isinstance(c, np.ndarray):
        launcher, processors = simulate(gemm_for(format), "sm_100a", seed=seed), 2
    else:
        launcher, processors = gemm_for(format), cuda.get_current_device().MULTIPROCESSOR_COUNT
        tiles = cuda.to_device(tiles)
    launch = configure(launcher, min(len(corners), processors), THREADS, shared_bytes=SHARED_BYTES)
    return launch.prepare(*inputs, output, *scale_maps, tiles, -(-row_bytes // ROW_BYTES))


def blocked(scales):
    """The bytes of scales (rows, K / 16) in the order that tensor cores read, as cuBLAS has it."""
    padded = np.pad(
        scales, [(0, -size % unit) for size, unit in zip(scales.shape, (128, 4), strict=True)]
    )
    atoms = padded.reshape(len(padded) // 128, 4, 32, -1, 4).transpose(0, 3, 2, 1, 4)
    return atoms.reshape(len(atoms), -1, 256)


def ptx(format):
    types = *[uint8[::1]] * 5, int32[:, ::1], int64
    function = gemm_for(format).py_func
    return cuda.compile_ptx(function, types, cc=(10, 0, "a"), launch_bounds=(THREADS, 1))[0]


def random_matrix(format, rows, k):
    """Its values, its bytes with rows padded to 16, and for NVFP4 its scales."""
    values = np.random.default_rng().standard_normal((rows, -(-k // 32) * 32))
    if format == "bf16":
        values = values.astype(ml_dtypes.bfloat16)
        return np.float32(values[:, :k]), values.view(np.uint8), None
    codes = (2 * values).astype(ml_dtypes.float4_e2m1fn)
    scales = np.abs(values[:, ::16]).astype(ml_dtypes.float8_e4m3fn)
    nibbles, values = codes.view(np.uint8), np.float32(codes) * np.float32(scales).repeat(16, 1)
    return values[:, :k], nibbles[:, ::2] | nibbles[:, 1::2] << 4, blocked(scales.view(np.uint8))


def check(format, m, n, k, simulated=False, seed=0):
    """For NVFP4, K is even."""
    place = np.copy if simulated else cuda.to_device
    row_bytes = 2 * k if format == "bf16" else k // 2
    (a, a_bytes, a_scales), (b, b_bytes, b_scales) = (random_matrix(format, x, k) for x in (m, n))
    before = np.full((m + 1, n + 8), 0x1234, np.uint16)
    c, scales = place(before), [place(x) for x in (a_scales, b_scales) if x is not None]
    inputs = [place(x)[:, :row_bytes] for x in (a_bytes, b_bytes)]
    prepare(format, *inputs, c[:m, :n], scales, seed)()
    after = c if simulated else c.copy_to_host()
    found = np.float32(after[:m, :n].view(ml_dtypes.bfloat16))
    np.testing.assert_allclose(found, a @ b.T, rtol=2**-8, atol=1e-5 * k)
    assert (after[m:] == before[m:]).all() and (after[:, n:] == before[:, n:]).all()
    print(f"{format} {m} x {n} x {k} agrees with NumPy's float32")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--ptx", action="store_true", help="print the PTX for sm_100a")
    parser.add_argument("--simulate", action="store_true", help="run a small case on the CPU")
    parser.add_argument("--format", choices=SHAPES, help="by default both, and for --ptx bf16")
    parser.add_argument("--shape", type=int, nargs=3, action="append", metavar=("M", "N", "K"))
    arguments = parser.parse_args()
    if arguments.ptx:
        print(ptx(arguments.format or "bf16"))
    else:
        default = (300, 520, 650) if arguments.simulate else (3001, 5000, 1002)
        for format in [arguments.format] if arguments.format else SHAPES:
            for shape in arguments.shape or [default]:
                check(format, *shape, arguments.simulate)
