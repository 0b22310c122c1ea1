"""The matrix instructions of one warp, against NumPy."""

from fractions import Fraction

import numpy as np
import pytest

from ptxasm import sim
from ptxasm.fragments import fragments_of
from ptxasm.ops import matrix, mma
from tests.catalogue.second_source import include_options
from tests.sim.tensor_core_kernels import (
    draw,
    held,
    module,
    packed,
    registers,
    run,
    thinned,
    values_of,
    vector,
)
from tools.nvrtc import compile_cpp


def product(op, constants=None, **operands):
    """`d` by thread, for operands that are words by thread."""
    slots = {slot.name: slot for slot in op.slots}
    for name, words in operands.items():
        if slots[name].type.kind == "float":
            words = words.view(f"f{words.itemsize}")
        operands[name] = tuple(words.T) if slots[name].count else words[:, 0]
    return np.stack(sim.evaluate(op.asm(constants=constants), **operands), 1)


def check(op, random):
    layouts, operands, values, constants = fragments_of(op), {}, {}, {}
    for name, type in ("a", op.atype), ("b", op.btype), ("c", op.ctype):
        layout = layouts[name]
        values[name], codes = draw(random, (layout.rows, layout.columns), type)
        operands[name] = registers(layout, codes << 2 * ((type, layout.bits) == ("e2m1", 8)))
    a, b, c = values.values()
    quad = np.arange(32)[:, None] % 4
    if "e" in layouts:
        a, metadata = thinned(random, a, layouts["a"].bits)
        choices = len(op.slots[5].values)
        chosen = quad * choices // 4 == choices - 1
        operands["e"], constants["f"] = registers(layouts["e"], metadata) * chosen, choices - 1
    if "scale_a_data" in layouts:
        factors = []
        for name, thread, lanes in ("a", 1, quad >= 2), ("b", 3, quad == 3):
            layout = layouts[f"scale_{name}_data"]
            scales, codes = draw(random, (layout.rows, layout.columns), op.stype)
            byte = 4 - min(scales.shape)
            operands[f"scale_{name}_data"] = (registers(layout, codes) << 8 * byte) * lanes
            operands[f"selector_{name}"] = np.tile(np.uint16([byte, thread]), (32, 1))
            factors.append(scales)
        block = len(b) // len(factors[1])
        a, b = a * factors[0].repeat(block, 1), b * factors[1].repeat(block, 0)
    if len(a) == 32:
        expected = c + np.vstack([a[i : i + 8] @ b[:, i : i + 8] for i in range(0, 32, 8)])
    elif getattr(op, "bit_op", None) == "xor":
        expected = c + (a[:, :, None] ^ b).sum(1)
    else:
        expected = c + a @ b
    found = values_of(product(op, constants, **operands), op.dtype)
    np.testing.assert_array_equal(found, held(layouts["d"], expected), str(op))


@pytest.mark.parametrize(
    "cls", [mma.Mma, mma.MmaSparse, mma.MmaBlockScale, mma.MmaSparseBlockScale]
)
def test_every_form_of_a_product(cls):
    random = np.random.default_rng(0)
    for op in cls.forms():
        check(op, random)


@pytest.mark.parametrize(("satfinite", "expected"), [(False, 15 - 2**31), (True, 2**31 - 1)])
def test_a_sum_of_integers_wraps_or_saturates(satfinite, expected):
    op = mma.Mma(
        shape="m8n8k16", atype="s8", btype="s8", dtype="s32", ctype="s32", satfinite=satfinite
    )
    ones = np.full((32, 1), 0x01010101, np.uint32)
    assert (product(op, a=ones, b=ones, c=np.full((32, 2), 2**31 - 1, np.int32)) == expected).all()


def test_a_product_of_f64_rounds_as_it_is_told():
    thirds, found = np.full((32, 1), 1 / 3), {}
    for rnd in "rm", "rp":
        op = mma.Mma(shape="m8n8k4", atype="f64", btype="f64", dtype="f64", ctype="f64", rnd=rnd)
        found[rnd] = Fraction(product(op, a=thirds, b=thirds, c=np.zeros((32, 2)))[0, 0])
    assert found["rm"] < 4 * Fraction(1 / 3) ** 2 < found["rp"] < found["rm"] + Fraction(1, 2**50)


def test_metadata_out_of_order_is_refused_only_where_it_must_rise():
    zeros = {name: np.zeros((32, 2), np.uint32) for name in "abc"}
    fields = {"shape": "m16n8k16", "atype": "f16", "btype": "f16", "dtype": "f16", "ctype": "f16"}
    given = zeros | {"a": np.full((32, 2), 0x3C003C00, np.uint32)}
    falling = np.full((32, 1), 0x11111111, np.uint32)
    assert not product(mma.MmaSparse(**fields, variant="sp"), {"f": 0}, **given, e=falling).any()
    with pytest.raises(sim.Hazard, match=r"metadata 0b0001.*two rising places"):
        product(mma.MmaSparse(**fields), {"f": 0}, **given, e=falling)
    # Zeros may have any places.
    assert not product(mma.MmaSparse(**fields), {"f": 0}, **zeros, e=falling).any()


def test_movmatrix_transposes():
    values = np.arange(64, dtype=np.uint16).reshape(8, 8)
    moved = sim.evaluate(matrix.Movmatrix(), values.view(np.uint32).ravel())
    np.testing.assert_array_equal(moved.view(np.uint16).reshape(8, 8), values.T)


ROWS = "xor.b32 i, t, 5; mad.lo.u32 s, i, 16, s;"


@pytest.mark.parametrize(
    "op",
    [op for op in matrix.Ldmatrix.forms() if op.space == "shared" and op.src_fmt != "s4"],
    ids=str,
)
def test_ldmatrix(op):
    layout = fragments_of(op)["r"]
    bits = int(op.src_fmt[1]) if op.src_fmt else layout.bits
    _, codes = draw(np.random.default_rng(0), (128, layout.columns), f"u{bits}")
    image = np.pad(packed(codes, bits), [(0, 0), (0, 16)], constant_values=255)[:, :16].ravel()
    body = f"{ROWS} {op.opcode} {vector('d', layout.registers)}, [s];"
    found = run(module(body, "sm_100a"), image)[96:, : layout.registers]
    np.testing.assert_array_equal(found, registers(layout, codes[np.arange(96, 128) ^ 5]))


@pytest.mark.parametrize(
    "op", [op for op in matrix.Stmatrix.forms() if op.space == "shared"], ids=str
)
def test_stmatrix(op):
    layout = fragments_of(op)["r"]
    _, codes = draw(np.random.default_rng(0), (layout.rows, layout.columns), f"u{layout.bits}")
    body = f"{ROWS} {op.opcode} [s], {vector('x', op.num)}; bar.sync 0;"
    body += f"ld.shared.v4.b32 {vector('d', 4)}, [s];"
    found = run(module(body, "sm_100a"), inputs=np.tile(registers(layout, codes), (4, 1)))[96:, :4]
    np.testing.assert_array_equal(found[: layout.rows], packed(codes, layout.bits).view(np.uint32))
    assert not found[layout.rows :].any()


WMMA = """
#include <mma.h>
using namespace nvcuda::wmma;
using namespace nvcuda::wmma::experimental::precision;
extern "C" __global__ void kernel({stored}* a, {stored}* b, {total}* c, int lda, int ldb) {{
  __shared__ __align__(32) {total} staged[{m} * {n}];
  fragment<matrix_a, {m}, {n}, {k}, {factor}, {a}_major> x;
  fragment<matrix_b, {m}, {n}, {k}, {factor}, {b}_major> y;
  fragment<accumulator, {m}, {n}, {k}, {total}> sums;
  load_matrix_sync(x, a, lda);
  load_matrix_sync(y, b, ldb);
  load_matrix_sync(sums, c, {n}, mem_row_major);
  {call}(sums, x, y, sums);
  for (int i = 0; i < sums.num_elements; i++) sums.x[i] = sums.x[i] + sums.x[i];
  store_matrix_sync(staged, sums, {m}, mem_col_major);
  __syncwarp();
  for (int i = threadIdx.x; i < {m} * {n}; i += 32) c[i] = staged[i];
}}
"""
_CPP = {
    "f16": "half", "bf16": "__nv_bfloat16", "f32": "float", "f64": "double", "s32": "int",
    "s8": "signed char", "u8": "unsigned char",
}  # fmt: skip


@pytest.mark.parametrize(
    ("shape", "type", "total", "a_major", "b_major"),
    [
        ((16, 16, 16), "f16", "f32", "row", "row"),
        ((32, 8, 16), "f16", "f16", "col", "col"),
        ((8, 32, 16), "bf16", "f32", "col", "row"),
        ((16, 16, 8), "tf32", "f32", "row", "col"),
        ((8, 8, 4), "f64", "f64", "col", "row"),
        ((32, 8, 16), "s8", "s32", "col", "row"),
        ((8, 8, 32), "s4", "s32", "row", "col"),
        ((8, 8, 128), "b1", "s32", "row", "col"),
    ],
)
def test_wmma_from_cuda_cpp(shape, type, total, a_major, b_major):
    (m, n, k), random = shape, np.random.default_rng(0)
    bits, total_bits = (int(name.lstrip("bfst")) for name in (type, total))
    (a, x), (b, y) = draw(random, (m, k), type), draw(random, (k, n), type)
    c, z = draw(random, (m, n), "u8" if total == "s32" else total)
    tiles = [
        np.pad(packed(codes if major == "row" else codes.T, bits), [(0, 0), (0, 64)])
        for codes, major in ((x, a_major), (y, b_major))
    ]
    source = WMMA.format(
        m=m, n=n, k=k, a=a_major, b=b_major, total=_CPP[total],
        factor=_CPP.get(type, "precision::tf32" if type == "tf32" else type),
        stored=_CPP.get(type, "float" if type == "tf32" else "void"),
        call="bmma_sync" if type == "b1" else "mma_sync",
    )  # fmt: skip
    ptx, _ = compile_cpp(source, "compute_80", "-w", *include_options())
    out = packed(z, total_bits)
    sim.launch(ptx, 1, 32, *tiles, out, *(tile.shape[1] * 8 // bits for tile in tiles))
    expected = c + ((a[:, :, None] ^ b).sum(1) if type == "b1" else a @ b)
    np.testing.assert_array_equal(values_of(out, total).reshape(n, m), 2 * expected.T)
