"""softmax(Q @ K.T / sqrt(d)) @ V in bf16 on Hopper, in Numba, in the style of FlashAttention-3.

Each block stays resident and works through tiles of queries. One thread streams queries, keys and
values through rings in shared memory, and each of the other warpgroups takes 64 queries.
Softmax overlaps the products in two ways. A warpgroup works out the weights of one step while
the last step's are multiplied by V. And the warpgroups take turns to start their products.

Run it to check it against NumPy on an H100 or H200. With --simulate it needs no GPU, and with
--ptx it prints its PTX.
"""

import argparse
import functools
import heapq
import math

import numpy as np
from numba import cuda, int32, uint8

from ptxasm import idioms
from ptxasm.descriptors import MatrixDescriptor
from ptxasm.fragments import fragments_of
from ptxasm.hosts.numba import address_of, bind, configure, simulate, tensor_map
from ptxasm.ops import bulk, control, fence, mbarrier, tma, wgmma

GROUP_ROWS, WARP_ROWS = 64, 16
BOX, BOX_BYTES = 64, 128  # Tiles are stored as boxes of 64 columns, the widest swizzle.
L2_BYTES = 32 << 20  # How much of the cache the keys and values in use may fill.

warp_index, elect_one = bind(idioms.warp_index()), bind(idioms.elect_one())
init_barrier, publish_barriers = bind(mbarrier.Init()), bind(fence.MbarrierInit())
acquire_map = bind(fence.ProxyTensormapAcquire(scope="sys"))
give_registers, take_registers = bind(control.SetmaxnregDec()), bind(control.SetmaxnregInc())
expect_bytes, arrive = bind(mbarrier.ArriveExpectTx()), bind(idioms.elected(mbarrier.Arrive()))
load_box, store_box = bind(tma.Load(dim=3)), bind(idioms.elected(tma.Store(dim=3)))
commit_stores, wait_stores = bind(bulk.CommitGroup()), bind(bulk.WaitGroup(read=True))
# Two warpgroups meet: one that gives the turn away, and one that waits for it.
take_turn, give_turn = bind("bar.sync turn, 256;"), bind("bar.arrive turn, 256;")


def tiling(d, causal):
    """The queries of a tile and the keys of a step: what the registers have room for."""
    return (192, 128) if d == 64 else (128, 128 if causal else 160)


@functools.cache
def build(d, causal):
    """The kernel for this head dimension, its threads, and its bytes of shared memory."""
    queries, keys = tiling(d, causal)
    groups, warps = queries // GROUP_ROWS, queries // WARP_ROWS  # These count the consumers.
    threads, registers = 128 * (groups + 1), {2: 240, 3: 160}[groups]
    row_bytes = 2 * d
    q_bytes, kv_bytes = queries * row_bytes, keys * row_bytes
    stages = 4 if d == 64 else 2  # As many as fit.
    barriers = 8 * stages  # The bytes of one mbarrier for each stage.
    wait_full, wait_empty = bind(idioms.wait_full(stages)), bind(idioms.wait_empty(stages))
    scale = math.log2(math.e) / math.sqrt(d)  # The exponential is to base 2.

    # S = Q @ K.T, and O += P @ V with the weights P in registers.
    types = {"dtype": "f32", "atype": "bf16", "btype": "bf16"}
    qk, pv = wgmma.MmaAsync(n=keys, **types), wgmma.MmaAsync(n=d, a_in_registers=True, **types)
    scores, outputs, pv_steps = fragments_of(qk)["d"], fragments_of(pv)["d"], keys // pv.k
    q_tile, kv_tile = (
        MatrixDescriptor(leading=rows * BOX_BYTES, stride=8 * BOX_BYTES, swizzle=BOX_BYTES)
        for rows in (GROUP_ROWS, keys)
    )
    no_scores, no_outputs = (bind(idioms.opaque_zeros(f.registers)) for f in (scores, outputs))
    start_qk = bind(idioms.wgmma_group(qk, q_tile, kv_tile, steps=d // qk.k))
    start_pv = bind(idioms.wgmma_group(pv, None, kv_tile, steps=pv_steps, transpose_b=True))
    wait_qk, wait_qk_only = bind(idioms.wgmma_wait(qk)), bind(idioms.wgmma_wait(qk, pending=1))
    wait_pv = bind(idioms.wgmma_wait(pv, a_steps=pv_steps, after=scores))

    def each_row(text, **options):
        return bind(idioms.map_rows(scores, text, **options))

    # Softmax. `top` is a row's highest score so far, and `total` the sum of its weights. When the
    # top rises, the earlier weights shrink by `fade`.
    mask = bind(idioms.mask_elements(scores, -math.inf, "diagonal" if causal else "columns"))
    row_max = bind(idioms.reduce_rows(scores, "max.f32 d, a, b;"))
    own_sum = bind(idioms.reduce_rows(scores, "add.f32 d, a, b;", over="registers"))
    row_sum = bind(idioms.reduce_rows(scores, "add.f32 d, a, b;", over="lanes"))
    raise_top = each_row(
        """max.f32 top, top, old; sub.f32 fade, old, top; mul.f32 fade, fade, scale;
           ex2.approx.ftz.f32 fade, fade;""",
        scalars="scale",
    )
    times = each_row("mul.f32 d, a, by;", scalars="by")
    multiply_add, invert = each_row("fma.rn.f32 a, a, b, c;"), each_row("rcp.approx.ftz.f32 x, x;")
    exponential = "fma.rn.f32 s, s, scale, shift; ex2.approx.ftz.f32 s, s;"
    weigh = bind(idioms.map_elements(scores, exponential, per_row="shift", scalars="scale"))
    rescale = bind(idioms.map_elements(outputs, "mul.f32 o, o, by;", per_row="by"))
    as_weights = bind(idioms.as_factor(scores, pv))
    to_shared = bind(idioms.store_accumulators(d, "bf16", swizzle=BOX_BYTES))

    def attention(q, k, v, out, tiles, starts):
        q_ring = address_of(cuda.shared.array(0, uint8, alignment=1024), "shared")
        k_ring = q_ring + stages * q_bytes
        v_ring = k_ring + stages * kv_bytes
        full = v_ring + stages * kv_bytes  # A barrier for each stage of each ring: it has landed.
        empty = full + 3 * barriers  # And another: all consumers have finished with it.
        q_full, k_full, v_full = full, full + barriers, full + 2 * barriers
        q_empty, k_empty, v_empty = empty, empty + barriers, empty + 2 * barriers
        warp, lane = warp_index() - 4, cuda.laneid  # The producer's warpgroup is -4 to -1.
        first_tile, end_tile = starts[cuda.blockIdx.x], starts[cuda.blockIdx.x + 1]

        if warp == 0 and lane < 3 * stages:
            init_barrier(full + 8 * lane, 1)
            init_barrier(empty + 8 * lane, warps)
            publish_barriers()
        cuda.syncthreads()

        def load(ring, fulls, empties, count, tensor, head, row, rows, parts):
            stage = wait_empty(empties, count)
            at, landed = ring + stage * parts * rows * row_bytes, fulls + 8 * stage
            expect_bytes(landed, parts * rows * row_bytes)
            for part in range(parts):
                for column in range(0, d, BOX):
                    load_box(at, tensor, (column, row + part * rows, head), landed)
                    at += rows * BOX_BYTES

        def masked(s, row, key, end):
            """Only a tile's last steps reach the diagonal, or the last key."""
            if causal:
                return mask(s, row - key) if key + keys > row else s
            return mask(s, end - key) if key + keys > end else s

        count = 0  # Of steps so far. The waits work out the stage and its phase from it.
        if warp < 0:
            give_registers(24)
            if warp == -1 and elect_one():
                acquire_map(q)
                acquire_map(k)
                acquire_map(v)
                for t in range(first_tile, end_tile):
                    head, row, end = tiles[t, 0], tiles[t, 1], tiles[t, 2]
                    load(q_ring, q_full, q_empty, t - first_tile, q, head, row, GROUP_ROWS, groups)
                    load(k_ring, k_full, k_empty, count, k, head, 0, keys, 1)
                    for key in range(0, end, keys):  # Keys run one step ahead of values.
                        if key + keys < end:
                            load(k_ring, k_full, k_empty, count + 1, k, head, key + keys, keys, 1)
                        load(v_ring, v_full, v_empty, count, v, head, key, keys, 1)
                        count += 1
            return

        take_registers(registers)
        if elect_one():
            acquire_map(out)
        group = warp >> 2
        own_turn, next_turn = 1 + group, 1 + (group + 1) % groups
        if group == groups - 1:
            give_turn(next_turn)
        s, last_q_stage = no_scores(), 0
        for t in range(first_tile, end_tile):
            head, row, end = tiles[t, 0], tiles[t, 1], tiles[t, 2]
            q_stage, own_row = wait_full(q_full, t - first_tile), row + group * GROUP_ROWS
            own_q = q_ring + q_stage * q_bytes + group * GROUP_ROWS * row_bytes

            # The first step has no weights to multiply yet. Each query sees one of its keys.
            k_stage = wait_full(k_full, count)
            take_turn(own_turn)
            s = start_qk(s, own_q, k_ring + k_stage * kv_bytes, False)
            give_turn(next_turn)
            if t > first_tile:
                wait_stores(0)
                arrive(q_empty + 8 * last_q_stage)
            s = wait_qk(s)
            arrive(k_empty + 8 * k_stage)
            s = masked(s, own_row, 0, end)
            top = row_max(s)
            s = weigh(s, scale, times(top, -scale))
            total, p, o, key = own_sum(s), as_weights(s), no_outputs(), keys

            while key < end:
                k_stage = wait_full(k_full, count + 1)
                take_turn(own_turn)
                s = start_qk(s, own_q, k_ring + k_stage * kv_bytes, False)
                v_stage = wait_full(v_full, count)
                o = start_pv(o, p, v_ring + v_stage * kv_bytes, True)
                give_turn(next_turn)
                s = wait_qk_only(s)
                arrive(k_empty + 8 * k_stage)
                s = masked(s, own_row, key, end)
                top, fade = raise_top(top=row_max(s), old=top, scale=scale)
                s = weigh(s, scale, times(top, -scale))
                total = multiply_add(total, fade, own_sum(s))
                o, p = wait_pv(o, p, after=total)
                arrive(v_empty + 8 * v_stage)
                p, o = as_weights(s), rescale(o, fade)
                count, key = count + 1, key + keys

            v_stage = wait_full(v_full, count)
            take_turn(own_turn)
            o = start_pv(o, p, v_ring + v_stage * kv_bytes, True)
            give_turn(next_turn)
            share = invert(row_sum(total))
            o, p = wait_pv(o, p, after=share)
            arrive(v_empty + 8 * v_stage)

            # The result leaves through the queries' stage, which the next tile hands back.
            # All four warps have read their queries, as they have met for this turn.
            at = q_ring + q_stage * q_bytes + warp * WARP_ROWS * row_bytes
            to_shared(at, rescale(o, share))
            for column in range(0, d, BOX):
                store_box(out, (column, row + warp * WARP_ROWS, head), at)
                at += WARP_ROWS * BOX_BYTES
            commit_stores()
            count, last_q_stage = count + 1, q_stage
        wait_stores(0)
        if group == 0:
            take_turn(own_turn)  # Leave no arrival behind.

    shared_bytes = stages * (q_bytes + 2 * kv_bytes) + 6 * barriers
    return cuda.jit(launch_bounds=(threads, 1))(attention), threads, shared_bytes


def schedule(heads, length, d, causal, processors):
    """Tiles as (head, first query, end of its keys), block by block, and each block's first."""
    queries, keys = tiling(d, causal)
    tiles = [
        (head, row, min(row + queries, length) if causal else length)
        for head in range(heads)
        for row in range(0, length, queries)
    ]
    # Among heads that fit in L2 together, the longest tile goes to the block that is free first.
    together = max(L2_BYTES // (4 * length * d), 1)
    tiles.sort(key=lambda tile: (tile[0] // together, -tile[2]))
    blocks = [(0, block, []) for block in range(min(processors, len(tiles)))]
    for tile in tiles:
        time, block, own = blocks[0]
        own.append(tile)
        heapq.heapreplace(blocks, (time + math.ceil(tile[2] / keys) + 1, block, own))
    starts = np.cumsum([0, *(len(own) for *_, own in blocks)], dtype=np.int32)
    return np.int32([tile for *_, own in blocks for tile in own]), starts


def prepare(q, k, v, out, causal=False, seed=0):
    """A function that sets `out`. All four are bf16, of (heads, length, 64 or 128).

    For NumPy's arrays it runs on the simulator, under the schedule `seed`.
    """
    shapes = [tuple(x.shape) for x in (q, k, v, out)]
    if len(set(shapes)) != 1 or shapes[0][2:] not in ((64,), (128,)) or 0 in shapes[0]:
        raise ValueError(f"q, k, v and out share a shape (heads, length, 64 or 128), not {shapes}")
    heads, length, d = shapes[0]
    (kernel, threads, shared_bytes), (_, keys) = build(d, causal), tiling(d, causal)
    maps = [
        tensor_map(x, (1, rows, BOX), dtype="bf16", swizzle=BOX_BYTES)
        for x, rows in ((q, GROUP_ROWS), (k, keys), (v, keys), (out, WARP_ROWS))
    ]
    if isinstance(out, np.ndarray):
        kernel, place, processors = simulate(kernel, seed=seed), np.asarray, 2
    else:
        place, processors = cuda.to_device, cuda.get_current_device().MULTIPROCESSOR_COUNT
    tiles, starts = schedule(heads, length, d, causal, processors)
    launch = configure(kernel, len(starts) - 1, threads, shared_bytes=shared_bytes)
    return launch.prepare(*maps, place(tiles), place(starts))


def ptx(d, causal):
    kernel, threads, _ = build(d, causal)
    types = *[uint8[::1]] * 4, int32[:, ::1], int32[::1]
    return cuda.compile_ptx(kernel.py_func, types, cc=(9, 0, "a"), launch_bounds=(threads, 1))[0]


def check(heads, length, d, causal, simulated=False, seed=0):
    def floats(bits):  # NumPy has no bf16, which is the high half of a float32.
        return (bits.astype(np.uint32) << 16).view(np.float32)

    # A wide spread of scores makes the highest change often. The extra row must stay as it is.
    values = 2 * np.random.default_rng(seed).standard_normal((4, heads, length + 1, d), np.float32)
    bits = (values.view(np.uint32) >> 16).astype(np.uint16)
    arrays = bits.copy() if simulated else cuda.to_device(bits)
    prepare(*(arrays[i, :, :length] for i in range(4)), causal, seed)()
    after = (arrays if simulated else arrays.copy_to_host())[3]
    for head in range(heads):
        q, k, v = floats(bits[:3, head, :length])
        scores = np.where(np.tri(length, dtype=bool) | (not causal), q @ k.T / d**0.5, -np.inf)
        weights = np.exp(scores - scores.max(1, keepdims=True))
        weights /= weights.sum(1, keepdims=True)
        # Each weight is rounded to bf16, and so is the result.
        error = abs(floats(after[head, :length]) - weights @ v)
        np.testing.assert_array_less(error, 2**-7 * (weights @ abs(v)) + 1e-6)
    assert (after[:, length:] == bits[3, :, length:]).all()
    print(f"{heads} x {length} x {d}{', causal,' * causal} agrees with NumPy's float32")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--ptx", action="store_true", help="print the PTX for sm_90a")
    parser.add_argument("--simulate", action="store_true", help="run a small case on the CPU")
    parser.add_argument("--causal", action="store_true", help="a query sees no later key")
    parser.add_argument("--dim", type=int, choices=(64, 128), default=128, help="of a head")
    parser.add_argument("--shape", type=int, nargs=2, action="append", metavar=("HEADS", "LENGTH"))
    parser.add_argument("--seed", type=int, default=0, help="of the inputs and the simulator")
    given = parser.parse_args()
    if given.ptx:
        print(ptx(given.dim, given.causal))
    else:
        for shape in given.shape or [(2, 333) if given.simulate else (24, 3001)]:
            check(*shape, given.dim, given.causal, given.simulate, given.seed)
