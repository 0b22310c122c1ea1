"""The types and shapes that go together in `mma`, and the size of each fragment."""

from collections.abc import Mapping
from typing import ClassVar, Literal, NamedTuple

from ptxasm.errors import either
from ptxasm.model import Op, Operand, Operands, Refusal, Results, Rules, Slot, constant, control
from ptxasm.model import needs, write
from ptxasm.ops._fragments import BITS, dimensions, fragment, source
from ptxasm.targets import Needs
from ptxasm.types import u32

_TURING, _AMPERE = needs("sm_75+", "6.5"), needs("sm_80+", "7.0")
_HOPPER, SM120 = needs("sm_90+", "7.8"), needs("sm_120f", "8.7")
FP8, FP8_LATER = needs("sm_89+", "8.4"), needs("sm_89+", "8.7")

Narrow = Literal["e4m3", "e5m2", "e3m2", "e2m3", "e2m1"]
SparseType = Literal["f16", "bf16", "tf32", "s8", "u8", "s4", "u4", Narrow]


class _Inputs(NamedTuple):
    """Types of A and B that go together, with their accumulators and shapes."""

    types: str
    accumulators: str
    dense: Mapping[str, Needs]
    sparse: str = ""


_PLAIN = (
    _Inputs(
        "f16",
        "f16 f32",
        {"m8n8k4": needs(ptx="6.4"), "m16n8k8": _TURING, "m16n8k16": _AMPERE},
        "m16n8k16 m16n8k32",
    ),
    _Inputs("bf16", "f32", {"m16n8k8": _AMPERE, "m16n8k16": _AMPERE}, "m16n8k16 m16n8k32"),
    _Inputs("tf32", "f32", {"m16n8k4": _AMPERE, "m16n8k8": _AMPERE}, "m16n8k8 m16n8k16"),
    _Inputs("e4m3 e5m2", "f16 f32", {"m16n8k16": FP8_LATER, "m16n8k32": FP8}, "m16n8k64"),
    _Inputs(
        "f64",
        "f64",
        {"m8n8k4": _AMPERE, "m16n8k4": _HOPPER, "m16n8k8": _HOPPER, "m16n8k16": _HOPPER},
    ),
    _Inputs(
        "s8 u8",
        "s32",
        {"m8n8k16": _TURING, "m16n8k16": _AMPERE, "m16n8k32": _AMPERE},
        "m16n8k32 m16n8k64",
    ),
    _Inputs(
        "s4 u4",
        "s32",
        {"m8n8k32": _TURING, "m16n8k32": _AMPERE, "m16n8k64": _AMPERE},
        "m16n8k64 m16n8k128",
    ),
    _Inputs(
        "b1",
        "s32",
        {"m8n8k128": needs("sm_75+", "7.0"), "m16n8k128": _AMPERE, "m16n8k256": _AMPERE},
    ),
)
_F8F6F4 = _Inputs("e4m3 e5m2 e3m2 e2m3 e2m1", "f16 f32", {"m16n8k32": FP8_LATER}, "m16n8k64")
_FP4 = _Inputs("e2m1", "f32", {"m16n8k64": SM120}, "m16n8k128")
_OF_KIND = {"f8f6f4": _F8F6F4, "mxf8f6f4": _F8F6F4, "mxf4": _FP4, "mxf4nvf4": _FP4}


class Product(Op):
    shape: str
    kind: str | None
    dtype: str
    atype: str
    btype: str
    ctype: str

    _is_sparse: ClassVar[bool] = False

    def rules(self) -> Rules:
        candidates = (_OF_KIND[self.kind],) if self.kind else _PLAIN
        inputs = next((c for c in candidates if self.atype in c.types.split()), None)
        if inputs is None:
            yield (
                f".kind::{self.kind} multiplies {either(candidates[0].types.split())}"
                if self.kind
                else f".{self.atype} needs .kind::f8f6f4"
            )
            return
        if self.btype not in inputs.types.split():
            yield f"A of .{self.atype} goes with B of {either(inputs.types.split())}"
        shapes = inputs.sparse.split() if self._is_sparse else inputs.dense
        if self.shape not in shapes:
            is_taken = (self.shape, self.kind, self._is_sparse) == ("m16n8k16", "f8f6f4", False)
            manual = "The one dense shape of .kind::f8f6f4 is .m16n8k32." * is_taken
            cause = f"this product of .{self.atype} has the shape {either(shapes)}"
            yield Refusal(cause, manual=manual)
        if not {self.dtype, self.ctype} <= set(accumulators := inputs.accumulators.split()):
            yield f"A of .{self.atype} accumulates in {either(accumulators)}"
        if self.dtype != self.ctype and (self.shape, self.dtype) != ("m8n8k4", "f32"):
            yield "D and C have one type, except that .m8n8k4 can add .f16 into .f32"
        if not self._is_sparse:
            yield f".{self.shape} of .{self.atype}", inputs.dense[self.shape]
        if self.kind == "f8f6f4":
            # The manual names only sm_120f, but CUTLASS uses the 8-bit forms on sm_100 too.
            is_fp8 = BITS[self.atype] == BITS[self.btype] == 8
            everywhere = is_fp8 and not (self._is_sparse and self.dtype == "f16")
            yield ".kind::f8f6f4", needs("sm_100f sm_110f sm_120f", "8.7") if everywhere else SM120

    @property
    def _bits(self) -> int:
        """The room for an element of A or B. The f8f6f4 kinds pad each to a byte."""
        return 8 if self.kind in ("f8f6f4", "mxf8f6f4") else BITS[self.atype]

    @property
    def _takes_sinks(self) -> bool:
        # ptxas emulates the other types on some targets, and then fails on a sink.
        return self._bits in (16, 32)

    def _matrices(self, d: Results, a: Operands, b: Operands, c: Operands) -> tuple[Slot, ...]:
        m, n, k = dimensions(self.shape)
        # .m8n8k4 of .f16 is four separate products, each in 8 lanes.
        lanes = 8 if (self.shape, self.atype) == ("m8n8k4", "f16") else 32
        stored = k // 2 if self._is_sparse else k
        return (
            write(d, *fragment(self.dtype, m * n // lanes), sink=self._takes_sinks),
            source(a, *fragment(self.atype, m * stored // lanes, self._bits)),
            source(b, *fragment(self.btype, k * n // lanes, self._bits)),
            source(c, *fragment(self.ctype, m * n // lanes), padded=self._bits >= 16),
        )

    def _sparsity(self, e: Operand, f: Operand, *, braced: bool = False) -> tuple[Slot, ...]:
        # `f` picks which of each four lanes give metadata. A longer K needs more of them at once.
        choices = (1024 if self._bits >= 16 else 512) // (dimensions(self.shape)[2] * self._bits)
        return control(e, u32, immediate=False, braced=braced), constant(f, u32, range(choices))
