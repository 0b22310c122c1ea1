"""Operations on a multimem address, which stands for one location on each of several GPUs."""

from typing import Literal

from ptxasm.model import COPY, LOAD, STORE, UPDATE, Instruction, Op, Operand, Operands, Results
from ptxasm.model import Effect, Rules, address, instruction, needs, read, write
from ptxasm.ops import bulk
from ptxasm.ops._memory import FP8_REDUCTIONS, Operation, ScalarType, Scope, Vec, WordType
from ptxasm.ops._memory import _AsyncRelease, reduction_rules, scope_rules
from ptxasm.types import Type, b8, type_named

_MULTIMEM, _BULK, _ASYNC = needs("sm_90+", "8.1"), needs("sm_90+", "9.1"), needs("sm_100+", "9.3")
_HALVES = "f16 f16x2 bf16 bf16x2"
_FP8 = "e5m2 e5m2x2 e5m2x4 e4m3 e4m3x2 e4m3x4"
_SINCE = {"acc::f32": needs(ptx="8.2"), _FP8: FP8_REDUCTIONS}
_TYPES = {
    "add": f"u32 s32 u64 f32 f64 {_HALVES} {_FP8}",
    "min max": f"u32 s32 u64 s64 {_HALVES} {_FP8}",
    "and or xor": "b32 b64",
}
_RED_TYPES = _TYPES | {"add": f"u32 s32 u64 f32 f64 {_HALVES}", "min max": "u32 s32 u64 s64"}

RedType = Literal[WordType, "f16", "f16x2", "bf16", "bf16x2"]


class _Access(Op):
    sem: Literal["weak", "relaxed", "acquire", "release"] | None = None
    type: Literal[RedType, "e5m2", "e5m2x2", "e5m2x4", "e4m3", "e4m3x2", "e4m3x4"]
    vec: Vec = None
    scope: Scope | None = None
    space: Literal["global"] | None = "global"

    @property
    def _is_float(self) -> bool:
        return self.type not in ("b32", "b64", "u32", "u64", "s32", "s64")

    @property
    def element(self) -> Type:
        return b8 if self.type in ("e5m2", "e4m3") else type_named(self.type)

    def rules(self) -> Rules:
        if self.vec and self.type not in f"f32 {_HALVES} {_FP8}".split():
            yield f".{self.type} comes in no vectors"
        if (bits := self.element.bits * (self.vec or 1)) not in (32, 64, 128):
            yield f"the type and its vector make 32, 64 or 128 bits, not {bits}"
        yield from scope_rules(self.sem, self.scope)


@instruction(
    "multimem.ld_reduce {sem}.{scope}.{space}.{op}.acc::{acc}.v{vec}.{type}",
    LOAD,
    _MULTIMEM,
    _SINCE,
)
class LdReduce(_Access):
    """Load from every GPU, and combine the values. A sum is made in `acc`, or else in `type`."""

    op: Operation
    acc: Literal["f32", "f16"] | None = None
    sem: Literal["weak", "relaxed", "acquire"] | None = None

    def __call__(self, d: Results, a: Operand) -> Instruction:
        result = write(d, self.element, self.vec, braced=self._is_float)
        return self.operands(result, address(a, self.space, self.element, self.vec))

    def rules(self) -> Rules:
        yield from reduction_rules(self.op, self.type, _TYPES)
        yield from super().rules()
        if self.sem not in (None, "weak"):
            yield Effect.FRESH
        if self.acc and self.op != "add":
            yield f".acc::{self.acc} is for .add"
        if self.acc and self.type not in (_HALVES if self.acc == "f32" else _FP8).split():
            yield ".acc::f32 is for 16-bit floats, and .acc::f16 for 8-bit ones"


@instruction("multimem.st {sem}.{scope}.{space}.v{vec}.{type}", STORE, _MULTIMEM, _SINCE)
class St(_Access):
    """Store `b` on every GPU."""

    sem: Literal["weak", "relaxed", "release"] | None = None

    def __call__(self, a: Operand, b: Operands) -> Instruction:
        value = read(b, self.element, self.vec, braced=self._is_float)
        return self.operands(address(a, self.space, self.element, self.vec), value)


@instruction("multimem.red {sem}.{scope}.{space}.{op}.v{vec}.{type}", UPDATE, _MULTIMEM)
class Red(_Access):
    """Combine `b` with the value on every GPU. The default ordering is `.relaxed.sys`."""

    op: Operation
    type: RedType
    sem: Literal["relaxed", "release"] | None = None

    def __call__(self, a: Operand, b: Operands) -> Instruction:
        return self.operands(
            address(a, self.space, self.element, self.vec), read(b, self.element, self.vec)
        )

    def rules(self) -> Rules:
        yield from reduction_rules(self.op, self.type, _RED_TYPES)
        yield from super().rules()


@instruction("multimem.st.async release.{scope}.{space}.{type}", UPDATE, _ASYNC)
class StAsync(_AsyncRelease):
    """Start a store on every GPU that releases this thread's earlier writes."""

    type: ScalarType

    def __call__(self, a: Operand, b: Operand) -> Instruction:
        # ptxas fails on a float immediate here, so a constant goes through a register.
        immediate = self.type[0] != "f"
        return self.operands(
            address(a, self.space, self.type), read(b, self.type, immediate=immediate)
        )


@instruction("multimem.red.async release.{scope}.{space}.add.{type}", UPDATE, _ASYNC)
class RedAsync(StAsync):
    """Start an addition on every GPU that releases this thread's earlier writes."""

    type: Literal["u32", "s32", "u64"]


@instruction(
    "multimem.cp.async.bulk {sem}.{scope}.global.shared::cta.bulk_group.{cp_mask}.{b128}",
    COPY,
    _BULK,
    bulk.Store.declaration.since,
)
class CpAsyncBulk(bulk.Store):
    """Copy `size` bytes from shared memory to every GPU, as part of the next bulk group.

    With `cp_mask`, bit `i` of `byte_mask` says whether byte `i` of every 16 is copied.
    """

    cache_hint: Literal[False] = False


@instruction(
    "multimem.cp.reduce.async.bulk {sem}.{scope}.global.shared::cta.bulk_group.{op}.{noftz}.{type}",
    COPY,
    _BULK,
    bulk.Reduce.declaration.since,
)
class CpReduceAsyncBulk(bulk.Reduce):
    """Combine `size` bytes of shared memory into every GPU, as part of the next bulk group."""

    cache_hint: Literal[False] = False
