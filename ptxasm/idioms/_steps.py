"""Walking a tile in shared memory along K, one product at a time."""

from collections.abc import Iterator

from ptxasm.builder.builder import Builder
from ptxasm.descriptors import MatrixDescriptor, SharedDescriptor
from ptxasm.errors import OperandError
from ptxasm.model.operands import Value
from ptxasm.ops import integer
from ptxasm.types import b64, shared_ptr

STEPS = range(1, 65)
#: How much of each row a dense product reads, whatever its type.
STEP_BYTES = 32


def descriptors(
    b: Builder, name: str, tile: MatrixDescriptor | SharedDescriptor, steps: int, transposed_k: int
) -> Iterator[Value]:
    """Declare the tile's address as `name`. Each `next` emits the descriptor of one more step.

    `transposed_k` is the product's K if the tile is M- or N-major, and 0 if it is K-major.
    """
    distance = tile.advance(_step_bytes(name, tile, steps, transposed_k))
    descriptor = b.temp(f"{name}_descriptor", b64)
    b.emit(tile.asm()(b.input(name, shared_ptr), descriptor))

    def advancing() -> Iterator[Value]:
        while True:
            yield descriptor
            b.emit(integer.Add(type="u64")(descriptor, descriptor, distance))

    return advancing()


def _step_bytes(
    name: str, tile: MatrixDescriptor | SharedDescriptor, steps: int, transposed_k: int
) -> int:
    if tile.swizzle == "128_atom32":
        return transposed_k // 4 * tile.stride
    if transposed_k:
        return transposed_k // 8 * (tile.stride if tile.swizzle else tile.leading)
    if not tile.swizzle:
        return STEP_BYTES // 16 * tile.leading
    if steps * STEP_BYTES > tile.swizzle:
        raise OperandError(
            f"{steps} steps read {steps * STEP_BYTES} bytes of each row of {name}, but a swizzled "
            f"row has {tile.swizzle}; give steps={tile.swizzle // STEP_BYTES}, and call it again"
        )
    return STEP_BYTES
