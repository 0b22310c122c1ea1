"""Collectives of a warp. Bit `i` of `membermask` is lane `i`, and each lane must name itself."""

from typing import Literal

from ptxasm.model import COLLECTIVE, VOLATILE, Effect, Given, Instruction, Op, Operand, Refusal
from ptxasm.model import Result, Rules, constant_in, control, instruction, members, needs, pair
from ptxasm.model import read, type_in, write
from ptxasm.types import b32, f32, pred, u32


@instruction("shfl sync.{mode}.b32", COLLECTIVE)
class Shfl(Op):
    """Read `a` of another lane, which `b` gives as a distance, an xor mask or an index.

    Bits 0 to 4 of `c` are the lane at which to stop, and bits 8 to 12 split the warp. For a whole
    warp `c` is 0 with `up` and 31 otherwise. `p` tells whether the lane was in range.
    """

    mode: Literal["up", "down", "bfly", "idx"]

    def __call__(
        self,
        d: Result,
        a: Operand,
        b: Operand,
        c: Operand,
        membermask: Operand,
        *,
        p: Result | None = None,
    ) -> Instruction:
        return self.operands(
            pair(write(d, b32), write(p, pred, optional=True, sink=True)),
            read(a, b32),
            control(b, b32),
            control(c, b32),
            members(membermask),
        )


@instruction("vote sync.{mode}.{type}", COLLECTIVE)
class Vote(Op):
    """Whether `a` holds in all lanes, in any, or in all or none (`uni`). A ballot is its mask."""

    mode: Literal["all", "any", "uni", "ballot"]

    @property
    def type(self) -> Literal["pred", "b32"]:
        return "b32" if self.mode == "ballot" else "pred"

    def __call__(self, d: Result, a: Operand, membermask: Operand) -> Instruction:
        return self.operands(write(d, self.type), control(a, pred), members(membermask))


@instruction("match any.sync.{type}", COLLECTIVE)
class MatchAny(Op):
    """The mask of the lanes whose `a` equals this lane's."""

    type: Literal["b32", "b64"] = "b32"

    def __call__(self, d: Result, a: Operand, membermask: Operand) -> Instruction:
        return self.operands(write(d, u32), control(a, self.type), members(membermask))


@instruction("match all.sync.{type}", COLLECTIVE)
class MatchAll(Op):
    """`membermask` if all of its lanes have the same `a`, else 0. `p` tells which."""

    type: Literal["b32", "b64"] = "b32"

    def __call__(
        self, d: Result, a: Operand, membermask: Operand, *, p: Result | None = None
    ) -> Instruction:
        return self.operands(
            pair(write(d, u32, sink=True), write(p, pred, optional=True, sink=True)),
            control(a, self.type),
            members(membermask),
        )

    def check(self, given: Given) -> Rules:
        if "d" not in given and "p" not in given:
            yield "only one of d and p can be the sink _"


@instruction("activemask b32", VOLATILE | Effect.CONVERGENT | Effect.FINDS_ACTIVE, needs(ptx="6.2"))
class Activemask(Op):
    """The mask of the lanes that run this instruction together. It makes none of them wait."""

    def __call__(self, d: Result) -> Instruction:
        return self.operands(write(d, b32))


_REDUCIBLE = {
    "add": ("u32", "s32"),
    **dict.fromkeys(("min", "max"), ("u32", "s32", "f32")),
    **dict.fromkeys(("and", "or", "xor"), ("b32",)),
}


@instruction(
    "redux sync.{op}.{abs}.{nan=NaN}.{type}",
    COLLECTIVE,
    needs("sm_80+", "7.0"),
    {"f32": needs("sm_100f", "8.6")},
)
class Redux(Op):
    """Reduce `src` over the lanes. For floats, NaNs are passed over unless `nan` is set."""

    op: Literal["add", "min", "max", "and", "or", "xor"]
    type: Literal["u32", "s32", "b32", "f32"]
    abs: bool = False
    nan: bool = False

    def __call__(self, dst: Result, src: Operand, membermask: Operand) -> Instruction:
        data = read(src, self.type, use="bitwise" if self.type == "b32" else "value")
        return self.operands(write(dst, self.type), data, members(membermask))

    def rules(self) -> Rules:
        if self.type not in _REDUCIBLE[self.op]:
            yield f".{self.op} takes .{' or .'.join(_REDUCIBLE[self.op])}"
        if (self.abs or self.nan) and self.type != "f32":
            yield ".abs and .NaN are for .f32"

    def check(self, given: Given) -> Rules:
        has_float = f32 in (type_in(given, "dst"), type_in(given, "src"))
        if self.type == "b32" and (has_float or isinstance(constant_in(given, "src"), float)):
            yield Refusal("here ptxas takes no float for .b32", "move it into a b32 register")


@instruction("elect sync", COLLECTIVE | Effect.ELECTS, needs("sm_90+", "8.0"))
class Elect(Op):
    """Set `p` in one lane, always the same for one `membermask`. `d` gets that lane's number."""

    def __call__(self, p: Result, membermask: Operand, *, d: Result | None = None) -> Instruction:
        return self.operands(pair(write(d, u32, sink=True), write(p, pred)), members(membermask))
