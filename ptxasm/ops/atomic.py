"""Atomic operations. Each element of a vector or a packed pair is atomic by itself."""

from typing import Literal

from ptxasm.model import UPDATE, Effect, Given, Instruction, Op, Operand, Operands, Refusal, Result
from ptxasm.model import Results, Rules, address, constant_in, control, instruction, needs, read
from ptxasm.model import write
from ptxasm.ops._copies import RedOp
from ptxasm.ops._memory import CLUSTER_TYPES, GLOBAL, SINCE, Scope, Space, Vec
from ptxasm.ops._memory import _AsyncMmio, mbarrier_at, reduction_rules
from ptxasm.types import type_named, u64

_BITWISE = ("and", "or", "xor")
_HALVES = ("f16", "f16x2", "bf16", "bf16x2")
_SINCE = SINCE | {
    "f16x2": needs(ptx="6.2"),
    "f16 b16": needs(ptx="6.3"),
    "bf16 bf16x2": needs("sm_90+", "7.8"),
    "v2 v4 v8": needs("sm_90+", "8.1"),
    "b128": needs("sm_90+", "8.3"),
}
_TYPES = {
    "add": "u32 s32 u64 f32 f64 f16 f16x2 bf16 bf16x2",
    "min max": "u32 s32 u64 s64 f16 f16x2 bf16 bf16x2",
    "inc dec": "u32",
    "and or xor": "b32 b64",
}
_REDUCTION = "{sem}.{scope}.{space}.{op}.{noftz}.{cache_hint=L2::cache_hint}.v{vec}.{type}"

Sem = Literal["relaxed", "acquire", "release", "acq_rel"] | None


class _Atomic(Op):
    scope: Scope | None = None
    space: Space = "global"

    def space_rules(self, type: str, cache_hint: bool) -> Rules:
        if cache_hint and self.space not in GLOBAL:
            yield "a cache hint is for .global or generic addresses"
        if type == "b128" and self.scope == "sys":
            yield ".sys with .b128", needs(ptx="8.4")


class _Reduction(_Atomic):
    op: RedOp
    type: Literal[
        "b32", "b64", "u32", "u64", "s32", "s64", "f32", "f64", "f16", "f16x2", "bf16", "bf16x2"
    ]
    vec: Vec = None
    noftz: bool = False
    cache_hint: bool = False

    def rules(self) -> Rules:
        yield from reduction_rules(self.op, self.type, _TYPES)
        half = self.type in _HALVES
        if half and self.op != "add" and not self.vec:
            yield f".{self.op} of .{self.type} needs a vector, such as .v2"
        if self.type == "f32" and self.noftz:
            yield ".noftz with .f32", needs("sm_90+", "9.4")
        elif self.noftz != half:
            yield f".{self.type} {'needs' if half else 'takes no'} .noftz"
        if self.vec:
            if not (half or self.type == "f32") or type_named(self.type).bits * self.vec > 128:
                yield "a vector holds at most 128 bits of .f32 or of a half type"
            if self.space not in GLOBAL:
                yield "vectors are for .global or generic addresses"
        yield from self.space_rules(self.type, self.cache_hint)


@instruction("atom " + _REDUCTION, UPDATE | Effect.LOADS, since=_SINCE)
class Atom(_Reduction):
    """Combine `b` with the value at `a`, and give the old value in `d`.

    `inc` and `dec` step by one and wrap within 0 to `b`. Half types need `noftz`. Without it, an
    `f32` sum in global memory flushes subnormals to zero.
    """

    sem: Sem = None

    def __call__(
        self, d: Results, a: Operand, b: Operands, cache_policy: Operand | None = None
    ) -> Instruction:
        return self.operands(
            write(d, self.type, self.vec, sink=True, whole_sink=True),
            address(a, self.space, self.type, self.vec),
            read(b, self.type, self.vec, use="bitwise" if self.op in _BITWISE else "value"),
            self.cache_hint and control(cache_policy, u64),
        )


@instruction(
    "atom {sem}.{scope}.{space}.exch.{cache_hint=L2::cache_hint}.{type}",
    UPDATE | Effect.LOADS,
    since=_SINCE,
)
class Exch(_Atomic):
    """Store `b` at `a`, and give the old value in `d`."""

    type: Literal["b32", "b64", "b128"]
    sem: Sem = None
    cache_hint: bool = False

    def __call__(
        self, d: Result, a: Operand, b: Operand, cache_policy: Operand | None = None
    ) -> Instruction:
        return self.operands(
            write(d, self.type, sink=True),
            address(a, self.space, self.type),
            read(b, self.type),
            self.cache_hint and control(cache_policy, u64),
        )

    def rules(self) -> Rules:
        return self.space_rules(self.type, self.cache_hint)


@instruction("atom {sem}.{scope}.{space}.cas.{type}", UPDATE | Effect.LOADS, since=_SINCE)
class Cas(_Atomic):
    """If the value at `a` equals `b`, store `c` there. Either way, give the old value in `d`."""

    type: Literal["b16", "b32", "b64", "b128"]
    sem: Sem = None

    def __call__(self, d: Result, a: Operand, b: Operand, c: Operand) -> Instruction:
        return self.operands(
            write(d, self.type, sink=True),
            address(a, self.space, self.type),
            control(b, self.type),
            read(c, self.type),
        )

    def rules(self) -> Rules:
        return self.space_rules(self.type, cache_hint=False)

    def check(self, given: Given) -> Rules:
        if self.type == "b16" and constant_in(given, "a") is not None:
            yield Refusal(
                "ptxas crashes on this at a constant address", "pass the address in a register"
            )


@instruction("red " + _REDUCTION, UPDATE, since=_SINCE)
class Red(_Reduction):
    """Combine `b` with the value at `a`, as `atom` does, but give nothing back."""

    sem: Literal["relaxed", "release"] | None = None

    def __call__(self, a: Operand, b: Operands, cache_policy: Operand | None = None) -> Instruction:
        return self.operands(
            address(a, self.space, self.type, self.vec),
            read(b, self.type, self.vec),
            self.cache_hint and control(cache_policy, u64),
        )


@instruction(
    "red.async relaxed.cluster.{space}.mbarrier::complete_tx::bytes.{op}.{type}",
    UPDATE,
    needs("sm_90+", "8.1"),
)
class RedAsync(Op):
    """Start a reduction in another CTA's shared memory, and count its bytes on its `mbar`."""

    op: RedOp
    type: Literal["b32", "u32", "s32", "u64"]
    space: Literal["shared::cluster"] | None = "shared::cluster"

    def __call__(self, a: Operand, b: Operand, mbar: Operand) -> Instruction:
        return self.operands(
            address(a, self.space, self.type), read(b, self.type), mbarrier_at(mbar, self.space)
        )

    def rules(self) -> Rules:
        return reduction_rules(self.op, self.type, CLUSTER_TYPES)


@instruction("red.async {mmio}.release.{scope}.{space}.add.{type}", UPDATE, needs("sm_100+", "8.7"))
class RedAsyncRelease(_AsyncMmio):
    """Start an addition in global memory that releases this thread's earlier writes."""

    type: Literal["u32", "s32", "u64", "s64"]
