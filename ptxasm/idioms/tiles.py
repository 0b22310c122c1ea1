"""Storing the accumulators of `wgmma` and `mma`."""

from typing import Literal

from ptxasm.builder.builder import Builder
from ptxasm.builder.snippet import Asm
from ptxasm.descriptors.layout import require_aligned
from ptxasm.errors import OperandError
from ptxasm.idioms._checks import require_choice
from ptxasm.idioms.lanes import ALL_LANES
from ptxasm.model.operands import Value
from ptxasm.ops import barrier, bits, cvt, fence, integer, logic, matrix, mov, sreg, store
from ptxasm.types import b32, f32, shared_ptr, u32

_ROWS = 16
_STRIP = 32  # The bytes of each row that one round of stores covers.


def store_accumulators(
    columns: int,
    dtype: Literal["bf16", "f16", "f32"],
    *,
    swizzle: Literal[0, 32, 64, 128] = 0,
) -> Asm:
    """`(tile, acc)`: a warp stores its 16 rows of f32 accumulators in shared memory, as `dtype`.

    Afterwards any lane may read the tile or start a tensor store of it. Without a swizzle the tile
    is row-major and starts at a multiple of 16 bytes. With one, it starts at a multiple of
    `8 * swizzle` and is a run of boxes, each 16 rows of `swizzle` bytes.
    """
    require_choice("dtype", dtype, ("bf16", "f16", "f32"))
    require_choice("swizzle", swizzle, (0, 32, 64, 128))
    size = 4 if dtype == "f32" else 2
    require_choice("columns", columns, range(_STRIP // size, 257, _STRIP // size))
    pitch = swizzle or columns * size
    if columns * size % pitch:
        raise OperandError(
            f"{columns} columns of {dtype} do not fill rows of {swizzle} bytes; "
            f"give a multiple of {swizzle // size}, or a narrower swizzle"
        )

    b = Builder()
    tile, acc = b.input("tile", shared_ptr), b.input("acc", f32, columns // 2)
    require_aligned(b, tile, 8 * swizzle or 16)
    start, moved = _lane_start(b, tile, pitch, swizzle, size), b.temp("moved", shared_ptr)
    pairs = b.temp("pairs", b32, 4) if size == 2 else None
    share = _STRIP // size // 2  # A lane's registers in each strip.
    for strip in range(len(acc) // share):
        box, column = divmod(strip * _STRIP, pitch)
        if swizzle:
            b.emit(logic.Xor(type="b32")(moved, start, column))
        at = moved + box * _ROWS * pitch if swizzle else start + column
        values = acc[strip * share : (strip + 1) * share]
        if pairs is None:
            b.emit(store.St(type="f32", vec=2, space="shared")(at, values[:2]))
            b.emit(store.St(type="f32", vec=2, space="shared")(at + 8 * pitch, values[2:]))
            continue
        convert = cvt.Pair(dtype="bf16x2" if dtype == "bf16" else "f16x2")
        for index, pair in enumerate(pairs):
            b.emit(convert(pair, hi=values[2 * index + 1], lo=values[2 * index]))
        b.emit(matrix.Stmatrix(num=4)(at, pairs))
    b.emit(fence.ProxyAsync(space="shared::cta")())
    b.emit(barrier.WarpSync()(ALL_LANES))
    return b.build()


def _lane_start(b: Builder, tile: Value, pitch: int, swizzle: int, size: int) -> Value:
    """Where this lane points in the first strip."""
    lane, row, part = (b.temp(name, u32) for name in ("lane", "row", "part"))
    start, field, mad = b.temp("start", shared_ptr), bits.Bfe(type="u32"), integer.Mad(type="u32")
    b.emit(mov.Mov(type="u32")(lane, sreg.laneid))
    if size == 2:  # stmatrix takes a row's 16 bytes from each lane: down the left, then the right.
        row_bits, part_bits, part_bytes = (0, 4), (4, 1), 16
    else:  # Each lane stores its own pair, and four lanes share a row.
        row_bits, part_bits, part_bytes = (2, 3), (0, 2), 8
    b.emit(field(row, lane, *row_bits))
    b.emit(field(part, lane, *part_bits))
    b.emit(mad(start, row, pitch, tile))
    b.emit(mad(start, part, part_bytes, start))
    if swizzle:  # A swizzle xors the address's bits from 7 up into those from 4 up.
        b.emit(logic.Shr(type="u32")(part, start, 3))
        b.emit(logic.And(type="b32")(part, part, swizzle - 16))
        b.emit(logic.Xor(type="b32")(start, start, part))
    return start
