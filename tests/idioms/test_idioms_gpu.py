"""The values that the idioms give on Hopper, against NumPy and the manual's layouts."""

import ml_dtypes
import numpy as np
import pytest
from numba import cuda, uint8, uint32, uint64

import ptxasm
from ptxasm import idioms
from ptxasm.descriptors import MatrixDescriptor
from ptxasm.hosts.numba import address_of, bind, configure
from ptxasm.ops import fence, load, mbarrier, wgmma
from tests.idioms.layouts import in_boxes, places

pytestmark = pytest.mark.filterwarnings("ignore:.*(Grid size|Host array used)")

init, arrive = bind(mbarrier.Init()), bind(mbarrier.Arrive())
fence_async = bind(fence.ProxyAsync())
random = np.random.default_rng(0)


@pytest.fixture
def run(device):
    device.require("sm_90a")

    def launch(kernel, threads, *arguments, blocks=1, **options):
        configure(device.numba(kernel), blocks, threads, **options)(*arguments)

    return launch


@pytest.mark.parametrize("stages", [1, 3, 4, 7])
def test_ring_position(run, stages):
    position = bind(idioms.ring_position(stages))

    def kernel(counts, out):
        i = cuda.threadIdx.x
        out[0, i], out[1, i] = position(counts[i])

    counts = np.uint32([*range(64), *range(2**32 - 64, 2**32), *random.integers(0, 2**32, 128)])
    run(kernel, len(counts), counts, out := np.zeros((2, len(counts)), np.uint32))
    np.testing.assert_array_equal(out, [counts % stages, counts // stages % 2])


@pytest.mark.parametrize(("stages", "suspend"), [(1, True), (3, False), (4, True)])
def test_a_ring_hands_over_each_item_once(run, stages, suspend):
    wait_full = bind(idioms.wait_full(stages, suspend=suspend))
    wait_empty = bind(idioms.wait_empty(stages, suspend=suspend))

    def kernel(items, out):
        full, empty = cuda.shared.array(4, uint64), cuda.shared.array(4, uint64)
        ring, i = cuda.shared.array(4, uint32), cuda.threadIdx.x
        if i < stages:
            init(full[i:], 1)
            init(empty[i:], 1)
        cuda.syncthreads()
        for count in range(len(items)):
            if i == 0:
                stage = wait_empty(empty, count)
                ring[stage] = items[count]
                arrive(full[stage:])
            if i == 32:
                stage = wait_full(full, count)
                cuda.nanosleep(count % 5 * 200)  # So that a producer that did not wait would pass.
                out[count] = ring[stage]
                arrive(empty[stage:])

    items = random.integers(1, 2**32, 500, np.uint32)
    run(kernel, 64, items, out := np.zeros_like(items))
    np.testing.assert_array_equal(out, items)


def test_a_poll_sees_the_phase_end(run):
    poll = bind(idioms.poll_phase())

    def kernel(out):
        barrier = cuda.shared.array(1, uint64)
        init(barrier, 2)
        for arrivals in range(len(out)):
            out[arrivals] = poll(barrier, 0)
            arrive(barrier)

    run(kernel, 1, out := np.full(6, 9))
    assert out.tolist() == [0, 0, 1, 1, 0, 0]


@pytest.mark.parametrize("relaxed", [False, True])
def test_blocks_signal_each_other(run, relaxed):
    meet, publish = bind(idioms.cluster_barrier(relaxed=relaxed)), bind(fence.MbarrierInit())
    signal = bind(idioms.arrive_remote(relaxed=relaxed))
    wait, poll = bind(idioms.wait_phase(scope="cluster")), bind(idioms.poll_phase())

    def kernel(out):
        barriers, rank = cuda.shared.array(4, uint64), cuda.blockIdx.x
        for i in range(4):
            init(barriers[i:], 1)
        publish()
        meet()
        signal(barriers[rank:], (rank + 1) % 4)
        wait(barriers[(rank + 3) % 4 :], 0)
        meet()
        for i in range(4):
            out[rank, i] = poll(barriers[i:], 0)

    run(kernel, 1, out := np.full((4, 4), 9), blocks=4, cluster=4)
    np.testing.assert_array_equal(out, np.roll(np.eye(4), 1, axis=0))


def test_warps_and_their_leaders(run):
    warp_index, elect_one = bind(idioms.warp_index()), bind(idioms.elect_one())
    ticket = bind(idioms.elected(ptxasm.asm("atom.global.add.u32 old, [counter], 1;")))

    def kernel(counter, out):
        z, y, x = cuda.threadIdx.z, cuda.threadIdx.y, cuda.threadIdx.x
        out[0, z, y, x], out[1, z, y, x] = warp_index(), elect_one()
        out[2, z, y, x] = ticket(99, counter)

    run(kernel, (12, 8, 2), np.zeros(1, np.uint32), out := np.zeros((3, 2, 8, 12), np.int32))
    warps, leaders, tickets = out.reshape(3, 6, 32)
    assert (np.arange(6) == warps.T).all() and (leaders.sum(axis=1) == 1).all()
    assert sorted(tickets[leaders == 1]) == list(range(6)) and (tickets[leaders == 0] == 99).all()


@pytest.mark.parametrize(("type", "dtype"), [("f32", np.float32), ("s8", np.int8)])
def test_a_guarded_load_touches_nothing_where_it_is_off(run, type, dtype):
    load_or = bind(idioms.guarded_load(load.Ld(type=type, vec=2)))

    def kernel(values, fallback, out):
        i = cuda.threadIdx.x
        address = np.int64(address_of(values[2 * i :], "global")) if i % 3 else 0
        out[i, 0], out[i, 1] = load_or(address, fallback, i % 3)

    values = random.integers(-99, 99, 64).astype(dtype)
    run(kernel, 32, values, dtype(-111), out := np.zeros((32, 2), dtype))
    expected = values.reshape(32, 2).copy()
    expected[::3] = -111
    np.testing.assert_array_equal(out, expected)


@pytest.mark.parametrize(
    ("format", "dtype"), [("e4m3", ml_dtypes.float8_e4m3fn), ("e5m2", ml_dtypes.float8_e5m2)]
)
def test_packing_rounds_saturates_and_keeps_the_order(run, format, dtype):
    pack, unpack = bind(idioms.pack_floats(format)), bind(idioms.unpack_floats(format))

    def kernel(values, words, back):
        i = cuda.threadIdx.x
        words[i] = pack((values[i, 0], values[i, 1], values[i, 2], values[i, 3]))
        back[i, 0], back[i, 1], back[i, 2], back[i, 3] = unpack(words[i])

    values = np.float32(random.normal(size=(256, 4)) * 10 ** random.uniform(-4, 6, (256, 4)))
    run(kernel, 256, values, words := np.zeros(256, np.uint32), back := np.zeros_like(values))
    limit = float(ml_dtypes.finfo(dtype).max)
    expected = values.clip(-limit, limit).astype(dtype)
    np.testing.assert_array_equal(words, expected.view(np.uint32).ravel())
    np.testing.assert_array_equal(back, expected.astype(np.float32))


def tuple_loader(count, type):
    """A snippet that reads a thread's row of an array as a tuple."""
    b = ptxasm.Builder()
    row = b.input("row", ptxasm.global_ptr)
    for index, register in enumerate(b.output("registers", type, count)):
        b.emit(load.Ld(type=type)(register, row + 4 * index))
    return bind(b.build())


@pytest.mark.parametrize(
    ("dtype", "columns", "swizzle"),
    [
        ("bf16", 48, 0), ("f16", 32, 32), ("bf16", 64, 64), ("bf16", 128, 128),
        ("f32", 24, 0), ("f32", 16, 32), ("f32", 64, 128),
    ],
)  # fmt: skip
def test_stored_accumulators_have_the_layout_of_tma(run, dtype, columns, swizzle):
    store = bind(idioms.store_accumulators(columns, dtype, swizzle=swizzle))
    fetch = tuple_loader(columns // 2, "f32")

    def kernel(fragments, out):
        tile = cuda.shared.array(4096, uint8, alignment=1024)
        store(tile, fetch(fragments[cuda.threadIdx.x]))
        for i in range(cuda.threadIdx.x, len(out), 32):
            out[i] = tile[i]

    matrix = random.standard_normal((16, columns), np.float32)
    rounded = matrix.astype({"bf16": ml_dtypes.bfloat16, "f16": np.float16}.get(dtype, np.float32))
    run(kernel, 32, matrix[places(16, columns)], out := np.zeros(rounded.nbytes, np.uint8))
    np.testing.assert_array_equal(out, in_boxes(rounded, swizzle or rounded[0].nbytes, swizzle))


def shared_tile(matrix, swizzle, transposed):
    """The bytes of a matrix whose second axis is K, and their layout."""
    stored, width = matrix.T if transposed else matrix, swizzle or 16
    to_next_box, to_next_eight = len(stored) * width, 8 * width
    if transposed and not swizzle:
        layout = MatrixDescriptor(leading=to_next_eight, stride=to_next_box, swizzle=0)
    else:
        layout = MatrixDescriptor(leading=to_next_box, stride=to_next_eight, swizzle=swizzle)
    return in_boxes(stored, width, swizzle), layout


@pytest.mark.parametrize(
    ("type", "steps", "swizzle", "mode"),
    [
        ("f16", 4, 128, ""), ("f16", 2, 64, ""), ("f16", 1, 32, ""), ("f16", 3, 0, ""),
        ("f16", 4, 128, "transposed"), ("f16", 3, 32, "transposed"), ("f16", 2, 0, "transposed"),
        ("f16", 4, 128, "registers"), ("tf32", 4, 128, ""), ("s8", 2, 0, ""),
    ],
)  # fmt: skip
def test_a_wgmma_group_multiplies(run, type, steps, swizzle, mode):
    in_registers, transposed = mode == "registers", mode == "transposed"
    sums = "s32" if type == "s8" else "f32"
    product = wgmma.MmaAsync(n=64, dtype=sums, atype=type, btype=type, a_in_registers=in_registers)
    element = {"f16": np.float16, "tf32": np.float32, "s8": np.int8}[type]
    a, b = random.integers(-8, 9, (2, 64, steps * product.k)).astype(element)  # Sums are exact.
    (a_bytes, layout), (b_bytes, _) = (shared_tile(x, swizzle, transposed) for x in (a, b))
    group = idioms.wgmma_group(
        product, None if in_registers else layout, layout, steps=steps,
        transpose_a=transposed, transpose_b=transposed,
    )  # fmt: skip
    multiply, wait = bind(group), bind(idioms.wgmma_wait(product))
    zeros, fetch = bind(idioms.opaque_zeros(32, sums)), tuple_loader(4 * steps, "b32")

    def kernel(a, b, fragments, out):
        tiles, i = cuda.shared.array((2, 8192), uint8, alignment=1024), cuda.threadIdx.x
        for at in range(i, len(a), 128):
            tiles[0, at], tiles[1, at] = a[at], b[at]
        fence_async()
        cuda.syncthreads()
        left = fetch(fragments[i]) if in_registers else address_of(tiles[0], "shared")
        acc = zeros()
        for turn in range(len(out)):
            acc = wait(multiply(acc, left, tiles[1], turn != 2))
            for register, value in enumerate(acc):
                out[turn, i, register] = value

    fragments = a[places(64, a.shape[1])].view(np.uint32)
    run(kernel, 128, a_bytes, b_bytes, fragments, out := np.zeros((3, 128, 32)))
    once = (np.float64(a) @ np.float64(b).T)[places(64, 64)]
    np.testing.assert_array_equal(out, [once, 2 * once, once])
