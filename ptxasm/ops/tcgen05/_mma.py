"""Products that one thread starts."""

from typing import Annotated, ClassVar, Literal

from ptxasm.model import COPY, Effect, Given, Instruction, Operand, Operands, Rules, Slot
from ptxasm.model import address, constant, constant_in, control, instruction, needs
from ptxasm.ops._copies import SM107
from ptxasm.ops.tcgen05._common import EXACT_TARGETS, TCGEN05, Grouped
from ptxasm.ops.tcgen05._idesc import idesc_rules
from ptxasm.types import pred, u32, u64

Kind = Literal["f16", "tf32", "f8f6f4", "i8", "ti16"]
Usage = Literal["fill", "use", "lastuse", "discard"]

_PRODUCT = COPY | Effect.CROSSABLE
_SINCE = {
    "kind::i8": needs("sm_100a sm_110a"),
    "kind::mxf4nvf4": needs(ptx="8.7"),
    "block16 block32": needs(ptx="8.8"),
    # The manual names only sm_100a, but CUTLASS uses these on the other `a` targets too.
    "scale_vec::1X scale_vec::2X scale_vec::4X": EXACT_TARGETS,
    "kind::ti16 decompress::lut::b collector::b::fill collector::b::use collector::b::lastuse "
    "collector::b::discard": SM107,
}
_COLLECTORS = "collector::a::{collector_a}.collector::b::{collector_b}"
_SCALE_VECTORS = {
    "mxf8f6f4": ("block32", "scale_vec::1X", None),
    "mxf4": ("block32", "scale_vec::2X", None),
    "mxf4nvf4": ("block16", "block32", "scale_vec::2X", "scale_vec::4X"),
}


class _Product(Grouped):
    #: A is an address in tensor memory, not a descriptor.
    a_in_tmem: bool = False
    _is_sparse: ClassVar[bool] = False

    def _idesc_rules(self, given: Given, kind: str, block: int | None = None) -> Rules:
        if isinstance(idesc := constant_in(given, "idesc"), int):
            yield from idesc_rules(idesc, kind, self.cta_group, self._is_sparse, block)

    def _matrices(
        self, d: Operand, a: Operand, b_desc: Operand, metadata: Operand | None, idesc: Operand
    ) -> tuple[Slot | None, ...]:
        return (
            address(d, "tmem"),
            address(a, "tmem") if self.a_in_tmem else control(a, u64),
            control(b_desc, u64),
            None if metadata is None else address(metadata, "tmem"),
            control(idesc, u32),
        )


def _enable(enable_input_d: Operand) -> Slot:
    return control(enable_input_d, pred, values=(0, 1))


class _Collecting(_Product):
    #: Whether A or B is kept for, or taken from, the products before and after.
    collector_a: Usage | None = None
    collector_b: Usage | None = None


class _Unscaled(_Collecting):
    kind: Kind
    #: Move the rows of A down by one.
    ashift: bool = False

    def rules(self) -> Rules:
        if self.ashift and not self.a_in_tmem:
            yield ".ashift needs A in tensor memory"
        if self.ashift and self.collector_a in ("fill", "use"):
            yield f".ashift cannot go with .collector::a::{self.collector_a}"
        if self.kind == "i8" and self.collector_b:
            yield ".kind::i8 has no collector for B"
        yield from super().rules()

    def check(self, given: Given) -> Rules:
        yield from self._idesc_rules(given, self.kind)
        if "scale_input_d" in given:
            yield "scale_input_d", needs("sm_100f")

    def _controls(
        self, lanes: Operands | None, enable_input_d: Operand, scale_input_d: Operand | None
    ) -> tuple[Slot | Literal[False], ...]:
        return (
            control(lanes, u32, 4 * self.cta_group, immediate=False, optional=True, padded=True),
            _enable(enable_input_d),
            self.kind in ("f16", "tf32") and constant(scale_input_d, u32, range(16), optional=True),
        )


@instruction(
    "tcgen05.mma cta_group::{cta_group}.kind::{kind}.{decompress=decompress::lut::b}.{ashift}."
    + _COLLECTORS,
    _PRODUCT,
    TCGEN05,
    _SINCE,
)
class Mma(_Unscaled):
    """One thread starts `d = a * b + d`, or `d = a * b` where `enable_input_d` is false.

    `idesc` gives the shape and the types, and `Commit` reports the end. A set bit in
    `disable_output_lane` leaves its lane alone. `scale_input_d` halves the old `d` so many times.
    """

    #: B holds indices into the table at `b_decompress_metadata`.
    decompress: bool = False

    def __call__(
        self,
        d: Operand,
        a: Operand,
        b_desc: Operand,
        idesc: Operand,
        enable_input_d: Operand,
        *,
        disable_output_lane: Operands | None = None,
        scale_input_d: Operand | None = None,
        b_decompress_metadata: Operand | None = None,
    ) -> Instruction:
        return self.operands(
            *self._matrices(
                d, a, b_desc, b_decompress_metadata if self.decompress else None, idesc
            ),
            *self._controls(disable_output_lane, enable_input_d, scale_input_d),
        )

    def rules(self) -> Rules:
        if self.decompress and (self.kind != "f8f6f4" or self.ashift):
            yield ".decompress::lut::b is for .kind::f8f6f4 without .ashift"
        yield from super().rules()


@instruction(
    "tcgen05.mma sp.cta_group::{cta_group}.kind::{kind}.{ashift}." + _COLLECTORS,
    _PRODUCT,
    TCGEN05,
    _SINCE,
)
class MmaSparse(_Unscaled):
    """As `Mma` with half of A zero. The metadata at `sp_meta` places the rest."""

    _is_sparse = True

    def __call__(
        self,
        d: Operand,
        a: Operand,
        b_desc: Operand,
        sp_meta: Operand,
        idesc: Operand,
        enable_input_d: Operand,
        *,
        disable_output_lane: Operands | None = None,
        scale_input_d: Operand | None = None,
    ) -> Instruction:
        return self.operands(
            *self._matrices(d, a, b_desc, sp_meta, idesc),
            *self._controls(disable_output_lane, enable_input_d, scale_input_d),
        )


class _Scaled(_Collecting):
    kind: Literal["mxf8f6f4", "mxf4", "mxf4nvf4"]
    #: The elements for each scale (`block`), or the scales for each row (`scale_vec`).
    scale_vectorsize: (
        Literal["block16", "block32", "scale_vec::1X", "scale_vec::2X", "scale_vec::4X"] | None
    ) = None

    def rules(self) -> Rules:
        if self.scale_vectorsize not in (sizes := _SCALE_VECTORS[self.kind]):
            yield f".kind::{self.kind} goes with .{' or .'.join(filter(None, sizes))}"
        yield from super().rules()

    def check(self, given: Given) -> Rules:
        is_fine = self.scale_vectorsize in ("block16", "scale_vec::4X")
        return self._idesc_rules(given, self.kind, 16 if is_fine else 32)

    def _controls(
        self, scale_a: Operand, scale_b: Operand, enable_input_d: Operand
    ) -> tuple[Slot, ...]:
        return address(scale_a, "tmem"), address(scale_b, "tmem"), _enable(enable_input_d)


@instruction(
    "tcgen05.mma cta_group::{cta_group}.kind::{kind}.block_scale.{decompress=decompress::lut::b}"
    ".{scale_vectorsize}." + _COLLECTORS,
    _PRODUCT,
    TCGEN05,
    _SINCE,
)
class MmaBlockScale(_Scaled):
    """As `Mma`, with each block of A and B scaled by `scale_a` and `scale_b` in tensor memory."""

    #: B holds indices into the table at `b_decompress_metadata`.
    decompress: bool = False

    def __call__(
        self,
        d: Operand,
        a: Operand,
        b_desc: Operand,
        idesc: Operand,
        scale_a: Operand,
        scale_b: Operand,
        enable_input_d: Operand,
        *,
        b_decompress_metadata: Operand | None = None,
    ) -> Instruction:
        return self.operands(
            *self._matrices(
                d, a, b_desc, b_decompress_metadata if self.decompress else None, idesc
            ),
            *self._controls(scale_a, scale_b, enable_input_d),
        )

    def rules(self) -> Rules:
        yield from super().rules()
        if self.decompress and self.kind != "mxf8f6f4":
            yield ".decompress::lut::b is for .kind::mxf8f6f4"


@instruction(
    "tcgen05.mma sp.cta_group::{cta_group}.kind::{kind}.block_scale.{scale_vectorsize}."
    + _COLLECTORS,
    _PRODUCT,
    TCGEN05,
    _SINCE,
)
class MmaSparseBlockScale(_Scaled):
    """`MmaBlockScale` with the sparse A of `MmaSparse`."""

    _is_sparse = True

    def __call__(
        self,
        d: Operand,
        a: Operand,
        b_desc: Operand,
        sp_meta: Operand,
        idesc: Operand,
        scale_a: Operand,
        scale_b: Operand,
        enable_input_d: Operand,
    ) -> Instruction:
        return self.operands(
            *self._matrices(d, a, b_desc, sp_meta, idesc),
            *self._controls(scale_a, scale_b, enable_input_d),
        )

    def rules(self) -> Rules:
        yield from super().rules()
        if self.kind != "mxf8f6f4":
            yield f"a sparse .kind::{self.kind}", EXACT_TARGETS


class _Stationary(_Product):
    cta_group: Annotated[int, (1,)]
    kind: Kind
    #: One of four buffers for B, and its use.
    collector: Literal[
        "b0::fill", "b0::use", "b0::lastuse", "b0::discard",
        "b1::fill", "b1::use", "b1::lastuse", "b1::discard",
        "b2::fill", "b2::use", "b2::lastuse", "b2::discard",
        "b3::fill", "b3::use", "b3::lastuse", "b3::discard",
    ] | None = None  # fmt: skip

    def check(self, given: Given) -> Rules:
        return self._idesc_rules(given, self.kind)

    def _controls(self, enable_input_d: Operand, mask: Operand | None) -> tuple[Slot, ...]:
        return _enable(enable_input_d), control(mask, u64, optional=True)


_STATIONARY = "cta_group::{cta_group}.kind::{kind}.collector::{collector}"


@instruction(f"tcgen05.mma.ws {_STATIONARY}", _PRODUCT, TCGEN05, _SINCE)
class MmaWs(_Stationary):
    """As `Mma`, for convolutions whose weights B stay in a buffer. The mask zeroes columns of B."""

    def __call__(
        self,
        d: Operand,
        a: Operand,
        b_desc: Operand,
        idesc: Operand,
        enable_input_d: Operand,
        zero_column_mask_desc: Operand | None = None,
    ) -> Instruction:
        return self.operands(
            *self._matrices(d, a, b_desc, None, idesc),
            *self._controls(enable_input_d, zero_column_mask_desc),
        )


@instruction(f"tcgen05.mma.ws sp.{_STATIONARY}", _PRODUCT, TCGEN05, _SINCE)
class MmaWsSparse(_Stationary):
    """`MmaWs` with the sparse A of `MmaSparse`."""

    _is_sparse = True

    def __call__(
        self,
        d: Operand,
        a: Operand,
        b_desc: Operand,
        sp_meta: Operand,
        idesc: Operand,
        enable_input_d: Operand,
        zero_column_mask_desc: Operand | None = None,
    ) -> Instruction:
        return self.operands(
            *self._matrices(d, a, b_desc, sp_meta, idesc),
            *self._controls(enable_input_d, zero_column_mask_desc),
        )
