"""Walking a tile in shared memory along K, one product at a time."""

from collections.abc import Iterator
from itertools import pairwise

import attrs

from ptxasm.builder.builder import Builder
from ptxasm.descriptors import MatrixDescriptor, SharedDescriptor
from ptxasm.errors import OperandError
from ptxasm.model.operands import Value
from ptxasm.ops import integer
from ptxasm.types import b64, shared_ptr

STEPS = range(1, 65)
#: How much of each row a dense product reads, whatever its type.
STEP_BYTES = 32
#: What the manual assumes in the descriptor of a swizzled K-major tile.
_UNUSED_LEADING = 16


def descriptors(
    b: Builder,
    name: str,
    tile: MatrixDescriptor | SharedDescriptor,
    steps: int,
    transposed_k: int,
    rows: int = 16,
) -> Iterator[Value]:
    """Declare the tile's address as `name`. Each `next` emits the descriptor of one more step.

    `transposed_k` is the product's K if the tile is M- or N-major, and 0 if it is K-major. The
    product reads at least so many `rows`.
    """
    offsets = [_step_bytes(tile, transposed_k) * step for step in range(steps)]
    if not transposed_k and isinstance(width := tile.swizzle, int) and 0 < width <= offsets[-1]:
        _require_boxes(name, tile, width, steps, rows)
        offsets = [offset // width * tile.leading + offset % width for offset in offsets]
        tile = attrs.evolve(tile, leading=_UNUSED_LEADING)
    distances = [tile.advance(after - before) for before, after in pairwise(offsets)]
    descriptor = b.temp(f"{name}_descriptor", b64)
    b.emit(tile.asm()(b.input(name, shared_ptr), descriptor))

    def advancing() -> Iterator[Value]:
        yield descriptor
        for distance in distances:
            b.emit(integer.Add(type="u64")(descriptor, descriptor, distance))
            yield descriptor

    return advancing()


def _step_bytes(tile: MatrixDescriptor | SharedDescriptor, transposed_k: int) -> int:
    if tile.swizzle == "128_atom32":
        return transposed_k // 4 * tile.stride
    if transposed_k:
        return transposed_k // 8 * (tile.stride if tile.swizzle else tile.leading)
    return STEP_BYTES if tile.swizzle else STEP_BYTES // 16 * tile.leading


def _require_boxes(
    name: str, tile: MatrixDescriptor | SharedDescriptor, width: int, steps: int, rows: int
) -> None:
    """Past a swizzled row, K goes on `leading` bytes further, in a box that overlaps no other."""
    atom, boxes = 8 * width, range(-(-steps * STEP_BYTES // width))
    starts = sorted(
        box * tile.leading + at * tile.stride for box in boxes for at in range(rows // 8)
    )
    if tile.leading % atom or any(after - before < atom for before, after in pairwise(starts)):
        raise OperandError(
            f"{steps} steps read {steps * STEP_BYTES} bytes of each row of {name}, but a swizzled "
            f"row has {width}, and leading={tile.leading} does not lead to a further box; set it "
            f"to the bytes from one box to the next (its rows times {width}), or give "
            f"steps={width // STEP_BYTES}"
        )
