"""Loads from memory to registers."""

from typing import Annotated, Literal

from ptxasm.model import LOAD, Effect, Instruction, Op, Operand, Result, Results, Rules, Slot
from ptxasm.model import address, control, instruction, needs, write
from ptxasm.ops._memory import GLOBAL, SINCE, DataType, ScalarType, Space, _Cached, _Ordered
from ptxasm.types import type_named, u64

_HINTS = (
    "L1::{l1_eviction}.L2::{l2_eviction}.{cache_hint=L2::cache_hint}.L2::{prefetch_size}B"
    ".v{vec}.{type}"
)
PrefetchSize = Annotated[int, (64, 128, 256)] | None


def _loaded(d: Results, type: str, vec: int | None) -> Slot:
    skips = type_named(type).bits * (vec or 1) == 256
    # ptxas crashes now and then on eight registers that are wider than their type.
    return write(d, type, vec, sink=skips, wider=vec != 8, braced=True)


@instruction("ld {mmio}.{sem}.{scope}.{space}.{cop}." + _HINTS, LOAD, since=SINCE)
class Ld(_Ordered):
    """Load a value, or `vec` of them, from `a`, which is aligned to their total size.

    A wider register gets the value extended: with its sign for an `s` type, else with zeros.
    """

    space: Space | Literal["local", "const", "param", "param::entry"] = "global"
    sem: Literal["weak", "volatile", "relaxed", "acquire"] | None = None
    cop: Literal["ca", "cg", "cs", "lu", "cv"] | None = None
    prefetch_size: PrefetchSize = None
    unified: bool = False

    def __call__(self, d: Results, a: Operand, cache_policy: Operand | None = None) -> Instruction:
        return self.operands(
            _loaded(d, self.type, self.vec),
            address(a, self.space, self.type, self.vec, suffix=".unified" * self.unified),
            self.cache_hint and control(cache_policy, u64),
        )

    def rules(self) -> Rules:
        if self.unified:
            if self.space not in GLOBAL or self.sem not in (None, "weak"):
                yield ".unified is for a weak load from a .global or generic address"
            yield ".unified", needs("sm_90+", "8.0")
        if (self.space not in GLOBAL or self.mmio) and self.prefetch_size:
            yield "a prefetch size is for .global or generic addresses, without .mmio"
        if self.space in ("const", "param", "param::entry"):
            yield Effect.MOVABLE
        if self.sem not in (None, "weak") or self.cop == "cv":
            yield Effect.FRESH
        yield from self.order_rules(self.sem, self.space, self.cop)


@instruction("ld global.{cop}.nc." + _HINTS, LOAD | Effect.MOVABLE, since=SINCE)
class LdGlobalNc(_Cached):
    """Load through the non-coherent cache. Nothing may write the data while the kernel runs."""

    cop: Literal["ca", "cg", "cs"] | None = None
    prefetch_size: PrefetchSize = None

    def __call__(self, d: Results, a: Operand, cache_policy: Operand | None = None) -> Instruction:
        return self.operands(
            _loaded(d, self.type, self.vec),
            address(a, "global", self.type, self.vec),
            self.cache_hint and control(cache_policy, u64),
        )

    def rules(self) -> Rules:
        return self.cache_rules("global", self.cop)


@instruction("ld proxy::readonly.{space}.{type}", LOAD, needs("sm_90+", "9.4"))
class LdReadonly(Op):
    """Load through the read-only proxy. Nothing may write the data while the kernel runs."""

    type: ScalarType
    space: Literal["global"] | None = "global"

    def __call__(self, d: Result, a: Operand) -> Instruction:
        return self.operands(_loaded(d, self.type, None), address(a, self.space, self.type))


@instruction("ldu {space}.v{vec}.{type}", LOAD | Effect.MOVABLE, since=SINCE)
class Ldu(Op):
    """Load read-only data from an address that is the same in all threads of the warp."""

    type: DataType
    vec: Annotated[int, (2, 4)] | None = None
    space: Literal["global"] | None = "global"

    def __call__(self, d: Results, a: Operand) -> Instruction:
        return self.operands(
            _loaded(d, self.type, self.vec), address(a, self.space, self.type, self.vec)
        )

    def rules(self) -> Rules:
        if type_named(self.type).bits * (self.vec or 1) > 128:
            yield "it loads at most 128 bits"
