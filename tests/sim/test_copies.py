"""What asynchronous copies move, against NumPy."""

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from ptxasm.sim import Hazard, NotModelledError, launch, tensor_map
from tests.sim.copy_kernels import compiled


def numbers(shape, dtype="i4"):
    return np.random.default_rng(0).integers(1, 120, shape).astype(dtype)


def braced(values):
    return "{" + ", ".join(map(str, values)) + "}"


def loaded(mapped, coords, *, mode="", offsets=(), copies=1, size=None, skew=0):
    """Shared memory after a load. `coords` are innermost first."""
    count, rank = copies * mapped.box_bytes, mapped.array.ndim
    out = np.zeros(size or count, "u1")
    body = f"""INIT(1) SYNC if (i == 0) {{ EXPECT({count})
      ASM("cp.async.bulk.tensor.{rank}d.shared::cta.global{mode}" COUNTED
          " [%0], [%1, {braced(coords)}], [%2]{f", {braced(offsets)}" if offsets else ""};"
          :: SHARED(s + {skew // 4}), "l"(map), SHARED(&full) : "memory"); }}
      WAIT(0) for (; i < {len(out) // 4}; i += 32) b[i] = s[i + {skew // 4}];"""
    launch(compiled(body), 1, 32, None, out, mapped)
    return out.view(mapped.array.dtype)


def store(mapped, coords, tile, *, mode="", reduction=None):
    opcode = f"cp{'.reduce' * bool(reduction)}.async.bulk.tensor.{mapped.array.ndim}d"
    body = f"""for (int j = i; j < {tile.nbytes // 4}; j += 32) s[j] = a[j];
      PROXY SYNC if (i == 0) {{
      ASM("{opcode}.global.shared::cta{reduction or ""}{mode}.bulk_group"
          " [%0, {braced(coords)}], [%1];" :: "l"(map), SHARED(s) : "memory"); COMMIT READ }}"""
    launch(compiled(body), 1, 32, tile, None, mapped)


def box_of(array, corner, box, steps=None, fill=0):
    padded = np.pad(array, 16 if array.ndim < 4 else 8, constant_values=fill)
    margin = (len(padded) - len(array)) // 2
    spans = zip(corner, box, steps or [1] * len(box), strict=True)
    return padded[tuple(slice(margin + at, margin + at + n, step) for at, n, step in spans)]


@pytest.mark.parametrize(
    ("shape", "box", "corner", "dtype", "steps"),
    [
        ((100,), (16,), (90,), "f8", None),
        ((9, 32), (4, 16), (2, 16), "i1", None),
        ((9, 16), (8, 16), (-3, -8), "f2", None),
        ((9, 16), (7, 8), (4, 4), "i4", (2, 1)),
        ((5, 6, 8), (2, 3, 8), (4, -1, 4), "i4", None),
        ((3, 4, 5, 4), (2, 4, 5, 4), (1, 0, 1, 0), "f4", (1, 3, 2, 1)),
        ((2, 3, 2, 3, 4), (2, 2, 3, 2, 2), (0, 1, 0, 2, 2), "u8", None),
    ],
)
def test_boxes(shape, box, corner, dtype, steps):
    array = numbers(shape, dtype)
    mapped = tensor_map(array, box, element_strides=steps)
    expected = box_of(array, corner, box, steps)
    assert_array_equal(loaded(mapped, corner[::-1]), expected.ravel())
    if min(corner) >= 0:
        places = box_of(np.arange(array.size).reshape(shape), corner, box, steps, fill=-1)
        after = array.copy()
        after.flat[places[places >= 0]] += 1
        store(mapped, corner[::-1], expected + 1)
        assert_array_equal(array, after)


@pytest.mark.parametrize("dtype", ["f2", ml_dtypes.bfloat16, "f4", "f8"])
def test_a_row_that_ends_within_a_unit_is_filled(dtype):
    array = numbers((3, 16), dtype)[:, :5]
    tile = loaded(tensor_map(array, (4, 8), fill="nan", loads_only=True), (0, 0))
    assert_array_equal(
        tile.astype("f8"), box_of(array.astype("f8"), (0, 0), (4, 8), fill=np.nan).ravel()
    )


def test_a_store_writes_whole_units():
    array = np.zeros((2, 8), "i4")
    with pytest.raises(Hazard, match="out-of-bounds"):
        store(tensor_map(array[:, :5], (2, 8), loads_only=True), (0, 0), numbers(16))
    body = """s[i] = 7; PROXY SYNC if (i == 0) { STORE_BOX(map, 0, s) COMMIT READ }"""
    launch(
        compiled(body), 1, 32, array, None, tensor_map(array.ravel()[:5], (16,), loads_only=True)
    )
    assert array.tolist() == [[7] * 8, [0] * 8]


@pytest.mark.parametrize("skew", [0, 384])
@pytest.mark.parametrize(("span", "atom"), [(32, 16), (64, 16), (128, 16), (128, 32), (128, 64)])
def test_swizzles(span, atom, skew):
    array = numbers((1024 // span, span), "u1")
    mapped = tensor_map(array, array.shape, swizzle=span, swizzle_atom=atom)
    lines = array.reshape(8, -1, span // atom, atom)
    order = np.arange(span // atom)
    expected = np.array(
        [line[:, order ^ n % len(order)] for n, line in enumerate(lines, skew // 128)]
    )
    assert_array_equal(loaded(mapped, (0, 0), skew=skew), expected.ravel())
    if not skew:
        after = array + 1
        store(mapped, (0, 0), expected + 1)
        assert_array_equal(array, after)


def test_a_load_rounds_to_tf32():
    bits = [0x3F801000, 0x3F803000, 0xBF801001, 0x3FFFFFFF, 0x7F800001, 0x7F800000, 0x1000, 0]
    rounded = [0x3F800000, 0x3F804000, 0xBF802000, 0x40000000, 0x7F800001, 0x7F800000, 0, 0]
    assert loaded(tensor_map(np.array(bits, "u4"), (8,), dtype="tf32"), (0,)).tolist() == rounded


@pytest.mark.parametrize(("dtype", "piece"), [("b4x16", 16), ("b4x16_p64", 8), ("b6x16_p32", 12)])
def test_packed_types(dtype, piece):
    row = 96 if piece == 12 else 64
    array = numbers((2, 2 * row), "u1")
    tile = loaded(tensor_map(array, (2, row), dtype=dtype), (128, 0), size=2 * row * 16 // piece)
    assert_array_equal(tile.reshape(2, -1, 16)[..., :piece].reshape(2, -1), array[:, row:])


def test_a_store_packs_six_bits():
    array, tile = np.zeros(96, "u1"), numbers(128, "u1")
    store(tensor_map(array, (96,), dtype="b6x16_p32"), (0,), tile)
    packed = sum(int(byte) % 64 << 6 * at for at, byte in enumerate(tile))
    assert array.tobytes() == packed.to_bytes(96, "little")


def test_gather_and_scatter():
    array = numbers((8, 16))
    mapped, before = tensor_map(array, (1, 8)), array.copy()
    tile = loaded(mapped, (4, 5, 9, 0, 5), mode=".tile::gather4", copies=4).reshape(4, 8)
    assert_array_equal(tile, np.pad(array, (0, 2))[[5, 9, 0, 5], 4:12])
    store(mapped, (8, 7, 1, 2, 8), tile, mode=".tile::scatter4")
    before[[7, 1, 2], 8:] = tile[:3]
    assert_array_equal(array, before)


@pytest.mark.parametrize("step", [1, 2])
@pytest.mark.parametrize("tap", [(0, 0), (2, 1)])
def test_im2col_gives_a_convolution_its_column(step, tap):
    images = numbers((2, 5, 6, 8))
    corners, steps = ((-1, -1), (-1, -1)), (1, step, step, 1)
    mapped = tensor_map(images, (40, 4), corners=corners, element_strides=steps)
    padded = np.pad(images, [(0, 4), (1, 1), (1, 1), (0, 0)])
    taps = padded[:, tap[0] : tap[0] + 5 : step, tap[1] : tap[1] + 6 : step, 4:]
    tile = loaded(mapped, (4, 2 * step - 1, step - 1, 0), mode=".im2col", offsets=tap[::-1])
    assert_array_equal(tile, taps.reshape(-1, 4)[6 // step + 2 :][:40].ravel())


def test_im2col_store():
    images, tile = np.zeros((2, 3, 4), "i4"), numbers((5, 4))
    store(tensor_map(images, (5, 4), corners=((0,), (0,))), (0, 2, 0), tile, mode=".im2col_no_offs")
    assert_array_equal(images.reshape(6, 4), [[0] * 4, [0] * 4, *tile[:4]])


REDUCTIONS = [
    ("add", "f32", "f4", np.add),
    ("add", "noftz.f16", "f2", np.add),
    ("add", "noftz.bf16", ml_dtypes.bfloat16, np.add),
    ("min", "s64", "i8", np.minimum),
    ("max", "u32", "u4", np.maximum),
    ("xor", "b32", "i4", np.bitwise_xor),
    ("inc", "u32", "u4", lambda old, new: (old + 1) * (old < new)),
]


@pytest.mark.parametrize(("op", "type", "dtype", "combine"), REDUCTIONS)
def test_reductions(op, type, dtype, combine):
    old, tile = numbers((2, 32), dtype)
    array = old.copy()
    store(tensor_map(array, (32,)), (0,), tile, reduction=f".{op}")
    assert array.tolist() == combine(old, tile).tolist()
    array = old.copy()
    body = f"""s[i] = a[i]; PROXY SYNC if (i == 0) {{
      ASM("cp.reduce.async.bulk.global.shared::cta.bulk_group.{op}.{type}"
          " [%0], [%1], {tile.nbytes};" :: "l"(b), SHARED(s)); COMMIT READ }}"""
    launch(compiled(body), 2, tile.nbytes // 4, tile, array, None)
    assert array.tolist() == combine(combine(old, tile), tile).tolist()


def test_cp_async_reads_only_what_it_is_told_to():
    a, b = numbers(77, "u1"), np.ones(128, "u1")
    body = """ASM("cp.async.cg.shared.global [%0], [%1], 16, %2;"
          :: SHARED(s + 4 * i), "l"(a + 4 * i), "r"(max(0, min(16, 77 - 16 * i))));
      DO("cp.async.wait_all") ((int4*)b)[i] = ((int4*)s)[i];"""
    launch(compiled(body), 1, 8, a, b, None)
    assert_array_equal(b, np.pad(a, (0, 51)))
    body = """ASM("{ .reg .pred p; setp.gt.s32 p, %2, 2;"
          "cp.async.ca.shared.global [%0], [%1], 4, p; }"
          :: SHARED(s + i), "l"(i > 2 ? nullptr : a + i), "r"(i));
      DO("cp.async.wait_all") b[i] = s[i];"""
    launch(compiled(body), 1, 32, a, b, None)
    assert_array_equal(b, np.pad(a[:12], (0, 116)))


def test_bulk_copies_of_each_thread_s_own_size_and_a_byte_mask():
    a, b = numbers((3, 16)), np.zeros((3, 16), "i4")
    body = """INIT(3) SYNC EXPECT(16 + 16 * i) LOAD(s + 16 * i, a + 16 * i, 16 + 16 * i) WAIT(0)
      ASM("cp.async.bulk.prefetch.L2.global [%0], 16;" :: "l"(a));
      ASM("cp.async.bulk.global.shared::cta.bulk_group.cp_mask [%0], [%1], %2, 0xF0FF;"
          :: "l"(b + 16 * i), SHARED(s + 16 * i), "r"(16 + 16 * i)); COMMIT READ"""
    launch(compiled(body), 1, 3, a, b, None)
    assert_array_equal(b, a * (np.arange(16) < [[4], [8], [12]]) * (np.arange(16) % 4 != 2))


@pytest.mark.parametrize("reduces", [False, True])
def test_copies_between_blocks(reduces):
    a, b = numbers((2, 2, 32)), np.zeros((2, 2, 32), "i4")
    body = f"""INIT(1) s[i] = s[32 + i] = a[32 * k + i]; PROXY CLUSTER if (i == 0) {{ EXPECT(128)
      ASM("cp{".reduce" * reduces}.async.bulk.shared::cluster.shared::cta" COUNTED
          "{".add.s32" * reduces} [%0], [%1], 128, [%2];"
          :: "r"(peer(s + 32, ~k & 1)), SHARED(s), "r"(peer(&full, ~k & 1))); }}
      WAIT(0) b[32 * k + i] = s[32 + i]; CLUSTER"""
    launch(compiled(body), 4, 32, a, b, None, cluster=2)
    assert_array_equal(b, a[:, ::-1] + reduces * a)


def test_a_pair_counts_its_multicasts_on_its_leader():
    a, b = numbers(64), np.zeros(128, "i4")
    body = """INIT(1) CLUSTER if (i == 0 && k < 2)
      ASM("cp.async.bulk.tensor.1d.shared::cluster.global" COUNTED ".multicast::cluster"
          ".cta_group::2 [%0], [%1, {%2}], [%3], %4;"
          :: SHARED(s), "l"(map), "r"(32 * k), "r"(AT(&full) & ~(1 << 24)), "h"((short)(5 << k)));
      if (k % 2 == 0) { if (i == 0) EXPECT(256) WAIT(0) }
      CLUSTER b[32 * k + i] = s[i];"""
    launch(compiled(body), 4, 32, None, b, tensor_map(a, (32,)), cluster=4)
    assert_array_equal(b, [*a, *a])


def test_a_map_that_is_built_field_by_field():
    a, b = numbers((8, 12), "i2"), np.zeros((4, 8), "i2")
    fields = [
        ("rank", 1), ("elemtype", 1), ("fill_mode", 0), ("global_dim", "0, 12"),
        ("global_dim", "1, 3"), ("box_dim", "0, 8"), ("box_dim", "1, 4"),
        ("element_stride", "0, 1"), ("element_stride", "1, 1"), ("global_stride", "0, 48"),
    ]  # fmt: skip
    edits = "".join(
        f"tensormap.replace.tile.{field}.shared::cta.b1024"
        f".b{64 if field == 'global_stride' else 32} [%0], {value};"
        for field, value in fields
    )
    body = f"""s[i] = 0; INIT(1) SYNC
      if (i == 0) {{ ASM("{edits}" :: SHARED(s)); RETARGET(".shared::cta", SHARED(s), a) }}
      ASM("tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu.sync.aligned"
          " [%0], [%1], 128;" :: "l"(map), SHARED(s));
      if (i == 0) {{ ACQUIRE(map) EXPECT(64)
      ASM("cp.async.bulk.tensor.2d.shared::cta.global" COUNTED " [%0], [%1, {{8, 1}}], [%2];"
          :: SHARED(s + 32), "l"(map), SHARED(&full)); }}
      WAIT(0) if (i < 16) b[i] = s[32 + i];"""
    launch(compiled(body), 1, 32, a, b, np.zeros(128, "u1"))
    assert_array_equal(b, box_of(a[:6:2], (1, 8), (4, 8)))


def test_what_the_manual_leaves_open_is_refused():
    with pytest.raises(NotModelledError, match="shorter than the swizzle"):
        loaded(tensor_map(numbers((8, 8)), (8, 8), swizzle=128), (0, 0))
    with pytest.raises(NotModelledError, match=r"no \.add for a tensor of u8"):
        store(tensor_map(numbers(16, "u1"), (16,)), (0,), numbers(16, "u1"), reduction=".add")


@pytest.mark.parametrize(
    ("mapped", "fault"),
    [
        (np.zeros(128, "u1"), "all zeros"),
        (np.full(128, 255, "u1"), "no tensor map"),
        (tensor_map(numbers((4, 4)), (4, 4)), "rank is 2, not 1"),
        (None, "out-of-bounds"),
    ],
)
def test_bad_maps(mapped, fault):
    with pytest.raises(Hazard, match=fault):
        launch(compiled("INIT(1) LOAD_BOX(s, map, 0)"), 1, 1, None, None, mapped)


def test_a_copy_that_ignores_its_ends_after_a_relaxed_barrier():
    """As CUB's scan has it on sm_100."""
    body = """INIT(1) DO("barrier.cluster.arrive.relaxed; barrier.cluster.wait")
      if (i == 0) { EXPECT(48)
      ASM("cp.async.bulk.shared::cta.global" COUNTED ".ignore_oob [%0], [%1], 48, 4, 12, [%2];"
          :: SHARED(s), "l"(a - 1), SHARED(&full) : "memory"); }
      WAIT(0) if (i < 12) b[i] = s[i];"""
    a, b = numbers(12), np.zeros(12, "i4")
    launch(compiled(body), 1, 64, a[1:9], b, None)
    assert b.tolist() == [-1, *a[1:9], -1, -1, -1]
    with pytest.raises(Hazard, match="out-of-bounds"):
        launch(compiled(body), 1, 64, a[1:8], b, None)
