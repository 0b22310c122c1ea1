"""Matrix products of one warp, on fragments whose arrangement only the target knows."""

from typing import Literal

from ptxasm.errors import either
from ptxasm.model import BARRIER, COLLECTIVE, LOAD, STORE, Instruction, Op, Operand, Operands
from ptxasm.model import Results, Rules, Slot, address, control, instruction, needs, read, write
from ptxasm.ops._fragments import BITS, Layout, Rounding, dimensions, fragment, source
from ptxasm.types import Type, u32

Accumulator = Literal["f16", "f32", "f64", "s32"]
Factor = Literal["bf16", "tf32", "f64", "s8", "u8", "s4", "u4", "b1"]

_WIDE = ("m16n16k16", "m8n32k16", "m32n8k16")
# For each type of A and B: the shapes, and the types of C and D.
_KINDS = {
    "f16": (_WIDE, ("f16", "f32")),
    "bf16": (_WIDE, ("f32",)),
    "tf32": (("m16n16k8",), ("f32",)),
    "f64": (("m8n8k4",), ("f64",)),
    "s8": (_WIDE, ("s32",)),
    "u8": (_WIDE, ("s32",)),
    "s4": (("m8n8k32",), ("s32",)),
    "u4": (("m8n8k32",), ("s32",)),
    "b1": (("m8n8k128",), ("s32",)),
}
# The versions before 6.3 have no `.aligned`.
_FIRST = needs(ptx="6.3")
_SINCE = {
    "s8 u8 s32": needs("sm_72+"),
    "m8n8k32 m8n8k128": needs("sm_75+"),
    "bf16 m16n16k8 m8n8k4": needs("sm_80+", "7.0"),
    "and": needs("sm_80+", "7.1"),
    "shared::cta": needs(ptx="7.8"),
}


class _Shaped(Op):
    shape: Literal[
        "m16n16k16", "m8n32k16", "m32n8k16", "m16n16k8", "m8n8k4", "m8n8k32", "m8n8k128"
    ] = "m16n16k16"

    def _fragment(self, matrix: str, type: str) -> tuple[Type, int]:
        m, n, k = dimensions(self.shape)
        if matrix in "cd":
            return fragment(type, m * n // 32)
        # A lane has 16 f16 elements in every shape, as some are held by several lanes.
        return fragment(type, 16 if type == "f16" else (m if matrix == "a" else n) * k // 32)

    def _type_rules(self, matrix: str, type: str) -> Rules:
        kinds = {factor: sums for factor, (shapes, sums) in _KINDS.items() if self.shape in shapes}
        types = kinds if matrix in "ab" else {t: () for sums in kinds.values() for t in sums}
        if type not in types:
            yield f"{matrix.upper()} of .{self.shape} is {either(types)}"


class _Transfer(_Shaped):
    layout: Layout
    space: Literal["global", "shared", "shared::cta"] | None = None

    def _start(self, p: Operand, matrix: str, type: str) -> Slot:
        register, count = self._fragment(matrix, type)
        holds = type if BITS[type] >= 8 else None
        return address(p, self.space, holds, alignment=register.bits // 8 * count)


@instruction(
    "wmma.load {matrix} sync.aligned.{layout}.{shape}.{space}.{type}",
    BARRIER | LOAD,
    _FIRST,
    _SINCE,
)
class Load(_Transfer):
    """Load a fragment of A, B or C. All lanes give the same `p`. `stride` counts elements."""

    matrix: Literal["a", "b", "c"]
    type: Literal[Accumulator, Factor]

    def __call__(self, r: Results, p: Operand, stride: Operand | None = None) -> Instruction:
        return self.operands(
            write(r, *self._fragment(self.matrix, self.type)),
            self._start(p, self.matrix, self.type),
            control(stride, u32, optional=True),
        )

    def rules(self) -> Rules:
        yield from self._type_rules(self.matrix, self.type)
        if BITS[self.type] < 8 and self.layout != (only := "row" if self.matrix == "a" else "col"):
            yield f"{self.matrix.upper()} of .{self.type} is .{only}"


@instruction(
    "wmma.store.d sync.aligned.{layout}.{shape}.{space}.{type}", BARRIER | STORE, _FIRST, _SINCE
)
class Store(_Transfer):
    """Store a fragment of D. All lanes give the same `p`. `stride` counts elements."""

    type: Accumulator

    def __call__(self, p: Operand, r: Operands, stride: Operand | None = None) -> Instruction:
        return self.operands(
            self._start(p, "d", self.type),
            read(r, *self._fragment("d", self.type), immediate=False),
            control(stride, u32, optional=True),
        )

    def rules(self) -> Rules:
        return self._type_rules("d", self.type)


@instruction(
    "wmma.mma {bit_op}.{popc}.sync.aligned.{alayout}.{blayout}.{shape}.{rnd}"
    ".{dtype}.{atype}.{btype}.{ctype}.{satfinite}",
    COLLECTIVE,
    _FIRST,
    _SINCE,
)
class Mma(_Shaped):
    """`d = a * b + c`. The shape and the layouts are those that loaded `a` and `b`.

    For f16 inputs, leave out `atype` and `btype`.
    """

    alayout: Layout
    blayout: Layout
    dtype: Accumulator = "f32"
    atype: Factor | None = None
    btype: Factor | None = None
    ctype: Accumulator = "f32"
    bit_op: Literal["xor", "and"] | None = None
    rnd: Rounding | None = None
    satfinite: bool = False

    @property
    def popc(self) -> bool:
        return self.atype == "b1"

    def __call__(self, d: Results, a: Operands, b: Operands, c: Operands) -> Instruction:
        return self.operands(
            write(d, *self._fragment("d", self.dtype)),
            source(a, *self._fragment("a", self.atype or "f16"), padded=False),
            source(b, *self._fragment("b", self.btype or "f16"), padded=False),
            source(c, *self._fragment("c", self.ctype), padded=False),
        )

    def rules(self) -> Rules:
        if self.atype != self.btype:
            yield "A and B have one type"
        factor = self.atype or "f16"
        yield from self._type_rules("a", factor)
        if not {self.dtype, self.ctype} <= set(sums := _KINDS[factor][1]):
            yield f"A of .{factor} accumulates in {either(sums)}"
        if BITS[factor] < 8 and (self.alayout, self.blayout) != ("row", "col"):
            yield f"the layouts for .{factor} are .row.col"
        if bool(self.bit_op) != self.popc:
            yield ".b1, and only .b1, needs .xor.popc or .and.popc"
        if self.rnd and factor != "f64":
            yield "a rounding mode is for .f64"
        if self.satfinite and factor[0] not in "su":
            yield ".satfinite is for integers"
