"""Matrix products of one warp, on fragments in registers."""

from typing import ClassVar, Literal

from ptxasm.errors import either, listed
from ptxasm.model import COLLECTIVE, Given, Instruction, Operand, Operands, Results, Rules, Slot
from ptxasm.model import constant_in, control, instruction, needs, sink_in
from ptxasm.ops._fragments import Layout, Rounding
from ptxasm.ops._mma import FP8, FP8_LATER, SM120, Narrow, Product, SparseType
from ptxasm.types import b32, u16


class _Unscaled(Product):
    kind: Literal["f8f6f4"] | None = None
    satfinite: bool = False

    def rules(self) -> Rules:
        yield from super().rules()
        if self.satfinite and self.atype[0] not in "su":
            yield ".satfinite is for integers"


@instruction(
    "mma sync.aligned.{shape}.{alayout}.{blayout}.kind::{kind}.{satfinite}"
    ".{dtype}.{atype}.{btype}.{ctype}.{bit_op}.{popc}.{rnd}",
    COLLECTIVE,
    since={"and": needs("sm_80+", "7.1")},
)
class Mma(_Unscaled):
    """`d = a * b + c`. Pass one vector as both `d` and `c` to accumulate in place.

    For `b1`, `bit_op` stands in for the multiplication, and the set bits are counted.
    """

    shape: Literal[
        "m8n8k4", "m8n8k16", "m8n8k32", "m8n8k128", "m16n8k4", "m16n8k8", "m16n8k16", "m16n8k32",
        "m16n8k64", "m16n8k128", "m16n8k256",
    ]  # fmt: skip
    alayout: Layout = "row"
    blayout: Layout = "col"
    dtype: Literal["f16", "f32", "f64", "s32"] = "f32"
    atype: Literal[SparseType, "f64", "b1"]
    btype: Literal[SparseType, "f64", "b1"]
    ctype: Literal["f16", "f32", "f64", "s32"] = "f32"
    bit_op: Literal["xor", "and"] | None = None
    rnd: Rounding | None = None

    @property
    def popc(self) -> bool:
        return self.atype == "b1"

    def __call__(self, d: Results, a: Operands, b: Operands, c: Operands) -> Instruction:
        return self.operands(*self._matrices(d, a, b, c))

    def rules(self) -> Rules:
        yield from super().rules()
        is_free = (self.shape, self.atype) == ("m8n8k4", "f16")
        if not is_free and (self.alayout, self.blayout) != ("row", "col"):
            yield "the layouts are .row.col, except for .m8n8k4 of .f16"
        if bool(self.bit_op) != self.popc:
            yield ".b1, and only .b1, needs .xor.popc or .and.popc"
        if self.rnd and self.atype != "f64":
            yield "a rounding mode is for .f64"
        if self.atype in ("e4m3", "e5m2") and self.dtype == "f16":
            yield "an .f16 accumulator for 8-bit floats", FP8_LATER

    @property
    def _takes_sinks(self) -> bool:
        return super()._takes_sinks or (self.atype in ("e4m3", "e5m2") and not self.kind)

    def check(self, given: Given) -> Rules:
        if self._bits == 8 and sink_in(given, "d"):
            yield "the sink _ in a product of 8-bit floats", needs("sm_89 sm_120+")


@instruction(
    "mma {variant}.sync.aligned.{shape}.row.col.kind::{kind}.{satfinite}"
    ".{dtype}.{atype}.{btype}.{ctype}",
    COLLECTIVE,
    needs("sm_80+", "7.1"),
    {"sp::ordered_metadata": needs(ptx="8.5"), "e4m3 e5m2": FP8},
)
class MmaSparse(_Unscaled):
    """As `Mma` with half of A zero. The metadata `e` places the rest, from the lanes `f` picks.

    `sp::ordered_metadata` is the faster variant, and needs the indices in `e` to rise.
    """

    variant: Literal["sp", "sp::ordered_metadata"] = "sp::ordered_metadata"
    shape: Literal["m16n8k8", "m16n8k16", "m16n8k32", "m16n8k64", "m16n8k128"]
    dtype: Literal["f16", "f32", "s32"] = "f32"
    atype: SparseType
    btype: SparseType
    ctype: Literal["f16", "f32", "s32"] = "f32"

    _is_sparse: ClassVar[bool] = True

    def __call__(
        self, d: Results, a: Operands, b: Operands, c: Operands, e: Operand, f: Operand
    ) -> Instruction:
        return self.operands(*self._matrices(d, a, b, c), *self._sparsity(e, f))

    def rules(self) -> Rules:
        yield from super().rules()
        if self.kind and self.variant == "sp":
            yield ".kind::f8f6f4 needs .sp::ordered_metadata"
        if not self.kind and self.atype in ("e4m3", "e5m2") and self.dtype == "f16":
            if self.variant == "sp":
                yield "an .f16 accumulator for 8-bit floats needs .sp::ordered_metadata"
            yield "an .f16 accumulator for sparse 8-bit floats", SM120


# For each kind, the values of `scale_vec` (None leaves it out), each with its types of scales.
_SCALES: dict[str, dict[str | None, tuple[str, ...]]] = {
    "mxf8f6f4": {"1X": ("ue8m0",), None: ("ue8m0",)},
    "mxf4": {"2X": ("ue8m0",), None: ("ue8m0",)},
    "mxf4nvf4": {"2X": ("ue8m0",), "4X": ("ue8m0", "ue4m3")},
}
_SCALED = (
    "sync.aligned.{shape}.row.col.kind::{kind}.block_scale.scale_vec::{scale_vec}"
    ".{dtype}.{atype}.{btype}.{ctype}.{stype}"
)


class _Scaled(Product):
    kind: Literal["mxf8f6f4", "mxf4", "mxf4nvf4"]
    scale_vec: Literal["1X", "2X", "4X"] | None = None
    dtype: Literal["f32"] = "f32"
    atype: Narrow
    btype: Narrow
    ctype: Literal["f32"] = "f32"
    stype: Literal["ue8m0", "ue4m3"] = "ue8m0"

    def rules(self) -> Rules:
        yield from super().rules()
        scales = _SCALES[self.kind]
        if self.scale_vec not in scales:
            yield f".kind::{self.kind} goes with {either(f'scale_vec::{n}' for n in scales if n)}"
        if self.stype not in scales[self.scale_vec]:
            yield ".ue4m3 scales need .kind::mxf4nvf4 and .scale_vec::4X"
        if (self.scale_vec, self.stype) == ("4X", "ue8m0"):
            yield ".scale_vec::4X of .ue8m0", needs(ptx="9.1")

    def check(self, given: Given) -> Rules:
        step = int(self.scale_vec[0]) if self.scale_vec else 2 if self.kind == "mxf4" else 1
        for name, threads in ("selector_a", 2), ("selector_b", 4):
            allowed = ("byte", range(0, 4, step)), ("thread", range(threads))
            for position, (what, values) in enumerate(allowed):
                if (value := constant_in(given, name, position)) not in (None, *values):
                    yield f"the {what} in {name} is {listed(values)}, not {value}"

    def _scales(self, *operands: Operands) -> tuple[Slot, ...]:
        a_data, selector_a, b_data, selector_b = operands
        return (
            control(a_data, b32, immediate=False, braced=True),
            control(selector_a, u16, 2),
            control(b_data, b32, immediate=False, braced=True),
            control(selector_b, u16, 2),
        )


@instruction(f"mma {_SCALED}", COLLECTIVE, SM120)
class MmaBlockScale(_Scaled):
    """`d = (a * scale_a) * (b * scale_b) + c`, with one scale for each block along K.

    A selector is `(byte, thread)`: where in its data, and in which of four lanes, the scales are.
    """

    shape: Literal["m16n8k32", "m16n8k64"]

    def __call__(
        self,
        d: Results,
        a: Operands,
        b: Operands,
        c: Operands,
        scale_a_data: Operand,
        selector_a: Operands,
        scale_b_data: Operand,
        selector_b: Operands,
    ) -> Instruction:
        scales = self._scales(scale_a_data, selector_a, scale_b_data, selector_b)
        return self.operands(*self._matrices(d, a, b, c), *scales)


@instruction(
    f"mma sp::ordered_metadata.{_SCALED}",
    COLLECTIVE,
    SM120,
    {"kind::mxf4 kind::mxf4nvf4": needs("sm_120a sm_121a")},
)
class MmaSparseBlockScale(_Scaled):
    """`MmaBlockScale` with a sparse A, whose `e` and `f` are those of `MmaSparse`."""

    shape: Literal["m16n8k64", "m16n8k128"]

    _is_sparse: ClassVar[bool] = True

    def __call__(
        self,
        d: Results,
        a: Operands,
        b: Operands,
        c: Operands,
        e: Operand,
        f: Operand,
        scale_a_data: Operand,
        selector_a: Operands,
        scale_b_data: Operand,
        selector_b: Operands,
    ) -> Instruction:
        return self.operands(
            *self._matrices(d, a, b, c),
            *self._sparsity(e, f, braced=True),
            *self._scales(scale_a_data, selector_a, scale_b_data, selector_b),
        )
