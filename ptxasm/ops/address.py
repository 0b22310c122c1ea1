"""Converting and examining addresses."""

from typing import Literal

from ptxasm.model import PURE, Given, Instruction, Op, Operand, Refusal, Result, Rules, Slot
from ptxasm.model import control, instruction, needs, read, type_in, write
from ptxasm.ops._memory import SINCE
from ptxasm.types import Type, generic_ptr, pointer_to, pred, type_named, u32, u64

_SINCE = SINCE | {"param": needs(ptx="7.7")}
_CLUSTERS = needs("sm_90+", "7.8")


class _Addressing(Op):
    def check(self, given: Given) -> Rules:
        # A 64-bit shared address is a plain u64 here, which a global pointer would fit too.
        for slot in self.slots:
            if slot.type is u64 and (type := type_in(given, slot.name)) and type.space:
                yield f"{slot.name} is a shared address in a u64, not a {type.space} one ({type})"


class _Window(_Addressing):
    space: Literal[
        "global", "shared", "shared::cta", "shared::cluster", "local", "const",
        "param", "param::entry",
    ]  # fmt: skip


def _pointer(space: str | None, size: str) -> Type:
    """The space's pointer type, or an integer if the instruction has another width."""
    pointer, integer = pointer_to(space), type_named(size)
    return pointer if pointer.bits == integer.bits else integer


@instruction("cvta {space}.u64", PURE, since=_SINCE)
class Cvta(_Window):
    """Give the generic address of `a`, an address or a variable in `space`.

    Both have 64 bits, so a `shared_ptr` goes through `cvt.u64.u32` first.
    """

    def __call__(self, p: Result, a: Operand) -> Instruction:
        return self.operands(
            write(p, generic_ptr), read(a, _pointer(self.space, "u64"), symbol=True)
        )


@instruction("cvta.to {space}.u64", PURE, since=_SINCE)
class CvtaTo(_Window):
    """Give the address in `space` of the generic address `a`, which must point there.

    Both have 64 bits; `cvt.u32.u64` of the result gives a `shared_ptr`.
    """

    def __call__(self, p: Result, a: Operand) -> Instruction:
        return self.operands(write(p, _pointer(self.space, "u64")), read(a, generic_ptr))


@instruction("isspacep {space}", PURE, since=_SINCE)
class Isspacep(_Window):
    """Tell whether the generic address `a` points into `space`."""

    def __call__(self, p: Result, a: Operand) -> Instruction:
        return self.operands(write(p, pred), read(a, generic_ptr))


class _InCluster(_Addressing):
    space: Literal["shared::cluster"] | None = "shared::cluster"
    type: Literal["u32", "u64"] = "u32"

    @property
    def pointer(self) -> Type:
        return _pointer(self.space, self.type)

    def source(self, a: Operand) -> Slot:
        return read(a, self.pointer, immediate=bool(self.space), symbol=bool(self.space))

    def rules(self) -> Rules:
        if not self.space and self.type == "u32":
            manual = "A generic address has the 64 bits of the address size."
            correction = "use .u64, or name .shared::cluster"
            yield Refusal("a generic address has 64 bits", correction, manual)


@instruction("mapa {space}.{type}", PURE, _CLUSTERS)
class Mapa(_InCluster):
    """Give the address that matches `a` in the shared memory of the CTA of rank `b`.

    The result is a `cluster_ptr`, which only `.shared::cluster` instructions take.
    """

    def __call__(self, d: Result, a: Operand, b: Operand) -> Instruction:
        return self.operands(write(d, self.pointer), self.source(a), control(b, u32))


@instruction("getctarank {space}.{type}", PURE, _CLUSTERS)
class Getctarank(_InCluster):
    """Give the rank of the CTA whose shared memory holds the address `a`."""

    def __call__(self, d: Result, a: Operand) -> Instruction:
        return self.operands(write(d, u32), self.source(a))
