"""The forms of `wgmma` and `tcgen05` that no compiler at hand emits, against NumPy."""

import numpy as np
import pytest

from ptxasm import sim
from ptxasm.descriptors import (
    BlockScaleDescriptor,
    InstructionDescriptor,
    MatrixDescriptor,
    SharedDescriptor,
)
from ptxasm.fragments import fragments_of
from ptxasm.ops import wgmma
from ptxasm.ops._fragments import BITS
from tests.idioms.layouts import in_boxes
from tests.sim.tensor_core_kernels import (
    ALLOCATE,
    FINISH,
    FREE,
    draw,
    held,
    module,
    packed,
    registers,
    run,
    thinned,
    unswizzled,
    values_of,
    vector,
)


@pytest.fixture
def random():
    return np.random.default_rng(0)


def staged(cls, a, b):
    """Two tiles without a swizzle, and code that makes their descriptors."""
    code = ""
    for name, rows, start in ("a", a, 0), ("b", b, a.size):
        layout = cls(leading=128, stride=8 * rows.shape[1], swizzle=0)
        code += f"add.u64 {name}, at, {layout.encode(start)};"
    return np.concatenate([unswizzled(a), unswizzled(b)]), code


def in_group(product):
    steps = ["wgmma.fence.sync.aligned", product, "wgmma.commit_group.sync.aligned"]
    return "; ".join([*steps, "wgmma.wait_group.sync.aligned 0;"])


@pytest.mark.parametrize("in_registers", [False, True])
@pytest.mark.parametrize(
    ("cls", "atype", "btype", "dtype"),
    [
        (wgmma.MmaAsync, "f16", "f16", "f16"),
        (wgmma.MmaAsync, "e4m3", "e5m2", "f32"),
        (wgmma.MmaAsync, "u8", "s8", "s32"),
        (wgmma.MmaAsync, "b1", "b1", "s32"),
        (wgmma.MmaAsyncSparse, "bf16", "bf16", "f32"),
        (wgmma.MmaAsyncSparse, "tf32", "tf32", "f32"),
        (wgmma.MmaAsyncSparse, "s8", "s8", "s32"),
    ],
)
def test_wgmma(cls, atype, btype, dtype, in_registers, random):
    op = cls(n=24, atype=atype, btype=btype, dtype=dtype, a_in_registers=in_registers)
    layouts, bits, inputs = fragments_of(op), BITS[atype], np.zeros((128, 32), np.uint32)
    (a, x), (b, y) = draw(random, (64, 256 // bits), atype), draw(random, (24, op.k), btype)
    c, z = draw(random, (64, 24), dtype)
    count = layouts["d"].registers
    inputs[:, :count] = registers(layouts["d"], z)
    operands = [vector("d", count), vector("x", 4, 16) if in_registers else "a", "b"]
    if in_registers:
        inputs[:, 16:20] = registers(layouts["a"], x)
    if "sp_meta" in layouts:
        (a, metadata), selector = thinned(random, a, bits), int(bits > 8)
        chosen = np.arange(128)[:, None] % 4 >= 2 * selector
        inputs[:, 20:21] = registers(layouts["sp_meta"], metadata) * chosen
        operands += ["x20", selector]
    operands += [1] + [1, -1] * (dtype != "s32") + [0] * (bits == 16) * (2 - in_registers)
    image, code = staged(MatrixDescriptor, packed(x, bits), packed(y, bits))
    body = code + in_group(f"{op.opcode} {', '.join(map(str, operands))}")
    found = values_of(run(module(body, "sm_90a"), image, inputs)[:, :count], dtype)
    expected = c + a @ b.T * (1 if dtype == "s32" else -1)
    np.testing.assert_array_equal(found, held(layouts["d"], expected))


def test_a_swizzle_that_starts_off_its_boundary_and_a_transpose_without_one(random):
    op = wgmma.MmaAsync(n=16, atype="f16", btype="f16", dtype="f32")
    (a, x), (b, y) = draw(random, (64, 32), "f16"), draw(random, (16, 16), "f16")
    image = np.zeros(6144, np.uint8)
    image[384:][:4096] = in_boxes(packed(x, 16), 64, swizzled=True)
    image[5120:][:512] = unswizzled(packed(y, 16))
    first = MatrixDescriptor(leading=16, stride=512, swizzle=64, base_offset=3).encode(384 + 32)
    second = MatrixDescriptor(leading=256, stride=128, swizzle=0).encode(5120)
    body = f"add.u64 a, at, {first}; add.u64 b, at, {second};"
    body += in_group(f"{op.opcode} {vector('d', 8)}, a, b, 0, 1, 1, 0, 1")
    # The second block's warpgroup does not start at a multiple of 128 threads.
    found = run(module(body, "sm_90a", 6144), image, grid=2, block=160)[128:, :8]
    expected = held(fragments_of(op)["d"], a[:, 16:] @ b)
    np.testing.assert_array_equal(values_of(found, "f32"), expected)


def fifth(instruction, image=(), inputs=()):
    """Columns 0 to 31 of tensor memory after it. They start as the inputs, and so do 32 to 63."""
    stores = [
        f"tcgen05.st.sync.aligned.32x32b.x32.b32 [own+{at}], {vector('x', 32)};" for at in (0, 32)
    ]
    body = f"""{ALLOCATE} {" ".join(stores)}
        tcgen05.wait::st.sync.aligned; bar.sync 1, 128;
        {instruction};
        {FINISH} tcgen05.ld.sync.aligned.32x32b.x32.b32 {vector("d", 32)}, [own]; {FREE}
    """
    return run(module(body, "sm_100a", 12288), image, inputs)


def padded(codes, type, bits):
    """The bytes of each row, where `bits` may leave room to spare after each 16 elements."""
    if bits == BITS[type]:
        return packed(codes, bits)
    pieces = packed(codes.reshape(-1, 16), BITS[type])
    return np.pad(pieces, [(0, 0), (0, 8)], constant_values=255)[:, :16].reshape(len(codes), -1)


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("in_tmem", [False, True])
@pytest.mark.parametrize(
    ("kind", "atype", "btype"),
    [
        ("f16", "bf16", "bf16"),
        ("tf32", "tf32", "tf32"),
        ("i8", "s8", "u8"),
        ("f8f6f4", "e2m1", "e3m2"),
        ("mxf8f6f4", "e2m3", "e2m1"),
        ("mxf4", "e2m1", "e2m1"),
    ],
)
def test_tcgen05_mma(kind, atype, btype, in_tmem, sparse, random):
    bits, dtype = 8 if "f6" in kind else BITS[atype], "s32" if kind == "i8" else "f32"
    a, x = draw(random, (128, 256 // bits), atype)
    b, y = draw(random, (16, 256 // bits << sparse), btype)
    (c, z), inputs = draw(random, (128, 16), dtype), np.zeros((128, 32), np.uint32)
    inputs[:, :16] = z
    inputs[:, 16:24] = packed(x << 2 * ((atype, bits) == ("e2m1", 8)), bits).view(np.uint32)
    fields = {"kind": kind, "cta_group": 1, "m": 128, "n": 16, "atype": atype, "btype": btype}
    fields |= {"sparse": sparse, "negate_a": kind != "i8"}
    operands = ["[base]", "[base+48]" if in_tmem else "a", "b", *["[base+56]"] * sparse]
    if sparse:
        a, metadata = thinned(random, a, bits)
        if bits < 16:
            inputs[:, 24:26] = packed(metadata, 4).view(np.uint32)
        else:  # CUTLASS's `tmem_e_frg`.
            fields["sparsity_selector"] = 1
            for (row, chunk), code in np.ndenumerate(metadata):
                lane = row % 8 + row // 16 * 16 + chunk // 4 * 8
                inputs[lane, 25] |= int(code) << 4 * (chunk % 4) + 16 * (row // 8 % 2)
    if kind.startswith("mx"):
        count = 2 if kind == "mxf4" else 1
        (p, u), (q, v) = draw(random, (128, count), "ue8m0"), draw(random, (32, count), "ue8m0")
        a, b = a * p.repeat(32 << sparse, 1), b * q[:16].repeat(32 << sparse, 1)
        cells = inputs.view(np.uint8).reshape(4, 32, 32, 4)
        cells[:, :, 28:, 2 : 2 + count] = u.reshape(4, 32, count).swapaxes(0, 1)
        cells[:, :, 26, :count] = v
        idesc = BlockScaleDescriptor(**fields, stype="ue8m0", scale_a_id=2, target="sm_100a")
        operands += [idesc.encode(), "[base+60]", "[base+58]", 1]
        kind += ".block_scale"
    else:
        operands += [InstructionDescriptor(**fields, dtype=dtype).encode(), 1]
    image, code = staged(SharedDescriptor, padded(x, atype, bits), padded(y, btype, bits))
    opcode = f"tcgen05.mma{'.sp' * sparse}.cta_group::1.kind::{kind}"
    found = fifth(f"{code} @first {opcode} {', '.join(map(str, operands))}", image, inputs)
    expected = c + a @ b.T * (1 if kind == "i8" else -1)
    np.testing.assert_array_equal(values_of(found[:, :16], dtype), expected)


def halves(random, m, n, **fields):
    (a, x), (b, y) = draw(random, (m, 16), "f16"), draw(random, (n, 16), "f16")
    types = {"kind": "f16", "atype": "f16", "btype": "f16", "cta_group": 1}
    idesc = InstructionDescriptor(m=m, n=n, **types, **fields).encode()
    return a @ b.T, idesc, *staged(SharedDescriptor, packed(x, 16), packed(y, 16))


def test_lanes_that_are_disabled_and_sums_that_are_halved(random):
    product, idesc, image, code = halves(random, 128, 32)
    c, z = draw(random, (128, 32), "f32")
    code += "mov.b32 i, 6; mov.b32 lanes, 0; @first tcgen05.mma.cta_group::1.kind::f16 "
    found = fifth(f"{code} [base], a, b, {idesc}, {{lanes, lanes, i, lanes}}, 1, 2", image, z)
    expected = np.where(np.isin(np.arange(128), [65, 66])[:, None], c, c / 4 + product)
    np.testing.assert_array_equal(values_of(found, "f32"), expected)


def test_each_thread_starts_a_product_of_its_own(random):
    product, idesc, image, code = halves(random, 128, 32)
    issue = f"tcgen05.mma.cta_group::1.kind::f16 [base], a, b, {idesc}, 1"
    code += f"@leads {issue}; @first {issue}"
    np.testing.assert_array_equal(values_of(fifth(code, image), "f32"), 33 * product)


@pytest.mark.parametrize("m", [32, 64])
def test_a_stationary_product_deals_its_columns_out(m, random):
    product, idesc, image, code = halves(random, m, 64, ws=True)
    found = fifth(
        f"{code} @first tcgen05.mma.ws.cta_group::1.kind::f16 [base], a, b, {idesc}, 0", image
    )
    expected = np.vstack(np.hsplit(product, 128 // m))
    np.testing.assert_array_equal(values_of(found[:, : m // 2], "f32"), expected)


@pytest.mark.parametrize(
    ("shape", "quarters", "type"),
    [
        ("32x128b.warpx4", [0, 0, 0, 0], "e4m3"),
        ("64x128b.warpx2::02_13", [0, 1, 0, 1], "e4m3"),
        ("64x128b.warpx2::01_23", [0, 0, 1, 1], "e4m3"),
        ("128x128b.b8x16.b6x16_p32", [0, 1, 2, 3], "e3m2"),
        ("128x128b.b8x16.b4x16_p64", [0, 1, 2, 3], "e2m1"),
    ],
)
def test_tcgen05_cp(shape, quarters, type, random):
    _, codes = draw(random, (128, 16), f"u{BITS[type]}")
    image, code = staged(SharedDescriptor, *[padded(codes, type, 8)] * 2)
    found = fifth(f"{code} @first tcgen05.cp.cta_group::1.{shape} [base+4], a", image)
    expected = codes.reshape(4, 32, 16)[quarters].reshape(128, 16) << 2 * (type == "e2m1")
    np.testing.assert_array_equal(found.view(np.uint8)[:, 16:32], expected)


@pytest.mark.parametrize(
    ("reduction", "values", "expected"),
    [
        ("max.f32", [-3, np.nan, 2, 1], 2),
        ("max.abs.f32", [-3, np.nan, 2, 1], 3),
        ("min.NaN.f32", [-3, np.nan, 2, 1], np.nan),
        ("min.f32", [0, -0.0, 0, 1], -0.0),
        ("max.f32", [-0.0, 0, -0.0, -1], 0.0),
        ("min.s32", [-3, 7, 2, 1], -3),
        ("max.u32", [-3, 7, 2, 1], -3),
    ],
)
def test_a_load_that_reduces(reduction, values, expected):
    dtype = np.float32 if reduction.endswith("f32") else np.int32
    body = f"""{ALLOCATE} tcgen05.st.sync.aligned.32x32b.x4.b32 [own], {vector("x", 4)};
        tcgen05.wait::st.sync.aligned;
        tcgen05.ld.red.sync.aligned.32x32b.x4.{reduction} {vector("d", 4, 4)}, d8, [own]; {FREE}"""
    found = run(module(body, "sm_103a"), inputs=dtype(values).view(np.uint32)).view(dtype)[127]
    assert str(found[4:9].tolist()) == str(dtype([*values, expected]).tolist())


@pytest.mark.parametrize(
    "instruction",
    [
        "tcgen05.shift.cta_group::1.down [base]",
        "tcgen05.cp.cta_group::1.4x256b [base], at",
        "tcgen05.mma.cta_group::1.kind::f16.ashift [base], [base+32], at, 0x8040010, 0",
    ],
)
def test_what_is_not_modelled_says_so(instruction):
    with pytest.raises(sim.NotModelledError, match=instruction.split()[0]):
        fifth(f"@first {instruction}")
