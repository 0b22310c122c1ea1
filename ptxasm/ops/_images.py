"""What textures and surfaces share: the handle, and the coordinates of each geometry."""

from ptxasm.model import Given, Op, Operand, Operands, Rules, Slot, control, leading, symbol_in
from ptxasm.types import u32, u64

#: The length of the vector of coordinates, with the layer and the padding that is ignored.
VECTOR_LENGTHS = {
    "1d": 1, "2d": 2, "3d": 4, "a1d": 2, "a2d": 4, "cube": 4, "acube": 4, "2dms": 4, "a2dms": 4,
}  # fmt: skip


def handle(operand: Operand) -> Slot:
    """A texture or surface object, or a variable of the module that is one."""
    return control(operand, u64, immediate=False, symbol=True)


def coordinates(
    layer: Operand | None,
    position: Operands,
    type: str,
    geom: str,
    length: int | None = None,
    *,
    bare: bool = True,
) -> list[Slot]:
    """The vector of coordinates. In an array, its first element is the layer."""
    length = length or VECTOR_LENGTHS[geom]
    if geom.startswith("a"):
        return [leading(control(layer, u32)), control(position, type, length - 1)]
    return [control(position, type, length, bare=bare and length == 1)]


class _Image(Op):
    def check(self, given: Given) -> Rules:
        for name in given:
            if (variable := symbol_in(given, name)) and variable.offset:
                yield f"{variable.name} is a handle, so it takes no offset"
