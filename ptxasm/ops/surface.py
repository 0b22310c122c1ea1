"""Reading and writing surfaces. `a` is a surface object, and `clamp` says what happens outside it.

The coordinates `b` are padded to two or four, and the padding is ignored. Those of an array come
after its `layer`, which text writes first in the same braces.
"""

from typing import Literal

from ptxasm.model import LOAD, PURE, STORE, UPDATE, Effect, Instruction, Operand, Operands, Result
from ptxasm.model import Results, Rules, bracket, instruction, needs, read, write
from ptxasm.model.slots import Group
from ptxasm.ops._images import _Image, coordinates, handle
from ptxasm.ops._memory import reduction_rules
from ptxasm.types import Type, b32, type_named

Geometry = Literal["1d", "2d", "3d", "a1d", "a2d"]
Bits = Literal["b8", "b16", "b32", "b64"]

# No pointer of the host leads into a surface.
_OPAQUE = Effect.CROSSABLE
_TYPES = {
    "b": {"add": "u32 s32 u64", "min max": "u32 s32 u64 s64", "and or": "b32"},
    "p": {"add and or": "b32", "min max": "b32 b64"},
}


def _place(
    a: Operand, layer: Operand | None, b: Operands, geom: str, holds: Type | None = None
) -> Group:
    return bracket(handle(a)._replace(holds=holds), *coordinates(layer, b, "s32", geom))


class _Clamping(_Image):
    clamp: Literal["trap", "clamp", "zero"] = "trap"


class _Transfer(_Clamping):
    geom: Geometry
    type: Bits = "b32"
    vec: Literal[2, 4] | None = None

    def rules(self) -> Rules:
        if self.vec == 4 and self.type == "b64":
            yield "a vector has at most 128 bits"


@instruction("suld.b {geom}.{cop}.v{vec}.{type}.{clamp}", LOAD | _OPAQUE)
class Suld(_Transfer):
    """Load bits as they are. The first of the coordinates counts bytes."""

    cop: Literal["ca", "cg", "cs", "cv"] | None = None

    def __call__(
        self, d: Results, a: Operand, b: Operands, *, layer: Operand | None = None
    ) -> Instruction:
        data = write(d, self.type, self.vec, sink=bool(self.vec), wider=True, braced=True)
        return self.operands(data, _place(a, layer, b, self.geom, type_named(self.type)))


@instruction("sust {addressing} {geom}.{cop}.v{vec}.{type}.{clamp}", STORE | _OPAQUE)
class Sust(_Transfer):
    """Store `c`. With the addressing `b`, its bits stay as they are and `b[0]` counts bytes.

    With `p`, its components are converted to the surface's format, and `b[0]` counts samples.
    """

    addressing: Literal["b", "p"] = "b"
    cop: Literal["wb", "cg", "cs", "wt"] | None = None

    def __call__(
        self, a: Operand, b: Operands, c: Operands, *, layer: Operand | None = None
    ) -> Instruction:
        data = read(c, self.type, self.vec, wider=self.addressing == "b", braced=True)
        return self.operands(_place(a, layer, b, self.geom), data)

    def rules(self) -> Rules:
        if self.addressing == "p" and self.type != "b32":
            yield "a formatted store takes .b32"
        if self.addressing == "p" and self.cop:
            yield "a formatted store has no cache operator"
        yield from super().rules()


@instruction("sured {addressing} {op}.{geom}.{type}.{clamp}", UPDATE | _OPAQUE)
class Sured(_Clamping):
    """Combine `c` with what lies at `b`. `b[0]` counts bytes, or with the addressing `p` samples.

    With `p`, the surface's format says whether the numbers have a sign.
    """

    op: Literal["add", "min", "max", "and", "or"]
    geom: Literal["1d", "2d", "3d"]
    type: Literal["u32", "s32", "u64", "s64", "b32", "b64"]
    addressing: Literal["b", "p"] = "b"

    def __call__(self, a: Operand, b: Operands, c: Operand) -> Instruction:
        return self.operands(_place(a, None, b, self.geom), read(c, self.type))

    def rules(self) -> Rules:
        yield from reduction_rules(self.op, self.type, _TYPES[self.addressing])
        if self.op != "add" and self.type.endswith("64"):
            yield f"sured.{self.op} of 64 bits", needs(ptx="8.1")


@instruction("suq {query}.b32", PURE)
class Suq(_Image):
    """An attribute of a surface."""

    query: Literal[
        "width", "height", "depth", "channel_data_type", "channel_order", "array_size",
        "memory_layout",
    ]  # fmt: skip

    def __call__(self, d: Result, a: Operand) -> Instruction:
        return self.operands(write(d, b32), bracket(handle(a)))
