"""Tensor copies through a tensor map. Coordinates come innermost first, and count elements.

`tile::gather4` and `tile::scatter4` take a column and four rows. `im2col` takes offsets, W first,
and the `im2col::w` modes take a halo and then an offset.

`override_address` puts `global_address` in place of the map's own. `override_attribute` also gives
8-bit sizes, and strides in units of 16 bytes: 32 bits of each in `lower_stride`, and 4 more of each
packed into `upper_stride`. The coordinates are then zero.
"""

from typing import Annotated, Literal

from ptxasm.model import BARRIER, COPY, HINT, Given, Instruction, Op, Operand, Operands, Refusal
from ptxasm.model import Rules, bracket, control, instruction, needs, read
from ptxasm.model.operands import Constant, atoms_of
from ptxasm.model.slots import LayoutEntry
from ptxasm.ops._copies import BULK, LOAD_SINCE, SM107, Multicast, Prefetching, RedOp, Report
from ptxasm.ops._copies import box_at, mask_of
from ptxasm.ops._memory import TENSOR_MAP_ALIGNMENT, mbarrier_at
from ptxasm.types import b8, b16, b32, generic_ptr, global_ptr, s32, u16, u64

_BLACKWELL = needs("sm_100f sm_110f", "8.6")
_OVERRIDES = "{override_address=override::global_address}.override::{override_attribute}"
_SINCE = {
    "cta_group::1 cta_group::2 im2col::w::128 tile::scatter4": _BLACKWELL,
    "override::global_address im2col_no_offs::w L2::evict_last": SM107,
}

ReadMode = Literal["tile", "tile::gather4", "im2col", "im2col::w", "im2col::w::128"]
WriteMode = Literal["tile", "tile::scatter4", "im2col_no_offs", "im2col_no_offs::w"]


class _Tensor(Op):
    dim: Annotated[int, range(1, 6)]
    load_mode: ReadMode | WriteMode | None = None
    override_address: bool = False
    override_attribute: Literal["global_dim", "global_dim_stride"] | None = None

    def rules(self) -> Rules:
        mode = self.load_mode or "tile"
        if mode.startswith("tile::") and self.dim != 2:
            manual = "A gather takes four rows of a matrix." * isinstance(self, ApplyPriority)
            yield Refusal(f".{mode} is for 2 dimensions", manual=manual)
        if mode.startswith("im2col") and self.dim < 3:
            yield f".{mode} needs 3 dimensions or more"
        if self.override_attribute:
            if not self.override_address:
                yield f".override::{self.override_attribute} needs .override::global_address too"
            if mode != "tile":
                yield f".override::{self.override_attribute} is for the .tile mode"
            if (self.override_attribute == "global_dim") != (self.dim == 1):
                yield "1 dimension takes .override::global_dim, and more take ::global_dim_stride"

    def _box(
        self,
        tensor_map: Operand,
        coords: Operands,
        global_address: Operand | None,
        tensor_size: Operands | None,
        lower_stride: Operands | None,
        upper_stride: Operand | None,
        starts: range | None = None,
    ) -> LayoutEntry:
        """The bracket that places a box in a tensor. `starts` has the coordinates' range."""
        sized, strided = (
            bool(self.override_attribute),
            self.override_attribute == "global_dim_stride",
        )
        count = 5 if self.load_mode in ("tile::gather4", "tile::scatter4") else self.dim
        return bracket(
            read(tensor_map, generic_ptr, symbol=True, alignment=TENSOR_MAP_ALIGNMENT),
            self.override_address and read(global_address, global_ptr, alignment=16),
            sized and control(tensor_size, b16, self.dim, values=range(256), also=(b8,)),
            strided and control(lower_stride, b32, self.dim - 1, immediate=False),
            strided
            and control(upper_stride, b16, immediate=False, values=range(16 ** (self.dim - 1))),
            control(coords, s32, count, values=(0,) if sized else starts),
        )


class _Read(_Tensor):
    load_mode: ReadMode | None = None

    def _offsets(self, im2col_info: Operands | None) -> LayoutEntry:
        if self.load_mode == "im2col":
            return control(im2col_info, u16, self.dim - 2)
        limit = {"im2col::w": 512, "im2col::w::128": 32}.get(self.load_mode or "")
        return control(im2col_info, u16, 2, values=range(limit)) if limit else None

    def check(self, given: Given) -> Rules:
        if self.load_mode == "im2col::w":
            offset = atoms_of(given["im2col_info"])[-1]
            if isinstance(offset, Constant) and offset.number > 31:
                yield f"the offset in im2col_info is 0 to 31, not {offset.text}"


@instruction(
    "cp.async.bulk.tensor {dim}d.{space}.global.{load_mode}.mbarrier::complete_tx::bytes"
    ".mbarrier::report::{report}.{multicast=multicast::cluster}.cta_group::{cta_group}"
    ".{cache_hint=L2::cache_hint}." + _OVERRIDES,
    COPY,
    BULK,
    _SINCE | LOAD_SINCE,
)
class Load(_Read):
    """Copy a box of a tensor to shared memory, and count its bytes on the barrier `mbar`.

    A multicast reaches the same offsets in each CTA of `cta_mask`. With `cta_group` 2, `mbar` may
    be in the other CTA of the pair; this need not agree with the kernel's tcgen05 instructions.
    """

    space: Literal["shared::cluster", "shared::cta"] = "shared::cluster"
    multicast: Multicast = False
    cta_group: Annotated[int, (1, 2)] | None = None
    cache_hint: bool = False
    report: Report | None = None

    def __call__(
        self,
        dst: Operand,
        tensor_map: Operand,
        coords: Operands,
        mbar: Operand,
        cta_mask: Operand | None = None,
        *,
        im2col_info: Operands | None = None,
        cache_policy: Operand | None = None,
        global_address: Operand | None = None,
        tensor_size: Operands | None = None,
        lower_stride: Operands | None = None,
        upper_stride: Operand | None = None,
    ) -> Instruction:
        return self.operands(
            box_at(dst, self.space),
            self._box(tensor_map, coords, global_address, tensor_size, lower_stride, upper_stride),
            mbarrier_at(mbar, self.space),
            self._offsets(im2col_info),
            mask_of(cta_mask, self.multicast),
            self.cache_hint and control(cache_policy, u64),
        )

    def rules(self) -> Rules:
        if self.multicast and self.space != "shared::cluster":
            yield "multicast needs the .shared::cluster space"
        yield from super().rules()
        if self.override_attribute and self.multicast not in (False, "multicast::cluster::32b"):
            yield f".override::{self.override_attribute} multicasts with .multicast::cluster::32b"
        if self.load_mode in ("tile::gather4", "im2col::w"):
            need = _BLACKWELL if self.space == "shared::cluster" else needs("sm_100+", "8.6")
            yield f".{self.load_mode} to .{self.space}", need


@instruction(
    "cp.async.bulk.tensor {dim}d.global.shared::cta.{load_mode}.bulk_group"
    ".{cache_hint=L2::cache_hint}." + _OVERRIDES,
    COPY,
    BULK,
    _SINCE,
)
class Store(_Tensor):
    """Copy shared memory to a box of a tensor, as part of the next bulk group.

    Ordinary writes to `src` need a `fence.proxy.async` first. No coordinate may be negative.
    At the end of a row it writes on to the next multiple of 16 bytes.
    """

    load_mode: WriteMode | None = None
    cache_hint: bool = False

    def __call__(
        self,
        tensor_map: Operand,
        coords: Operands,
        src: Operand,
        *,
        cache_policy: Operand | None = None,
        global_address: Operand | None = None,
        tensor_size: Operands | None = None,
        lower_stride: Operands | None = None,
        upper_stride: Operand | None = None,
    ) -> Instruction:
        # sm_107 lets the rows of a scatter be negative.
        starts = None if self.load_mode == "tile::scatter4" else range(1 << 31)
        return self.operands(
            self._box(
                tensor_map, coords, global_address, tensor_size, lower_stride, upper_stride, starts
            ),
            box_at(src, "shared::cta"),
            self.cache_hint and control(cache_policy, u64),
        )


@instruction(
    "cp.reduce.async.bulk.tensor {dim}d.global.shared::cta.{op}.{load_mode}.bulk_group"
    ".{cache_hint=L2::cache_hint}." + _OVERRIDES,
    COPY,
    BULK,
    _SINCE,
)
class Reduce(Store):
    """As `Store`, but each element is combined with the tensor's. The tensor map has the type."""

    op: RedOp
    load_mode: Literal["tile", "im2col_no_offs", "im2col_no_offs::w"] | None = None


@instruction(
    "cp.async.bulk.prefetch.tensor {dim}d.L2.global.{load_mode}.{cache_hint=L2::cache_hint}"
    ".L2::{eviction_priority}." + _OVERRIDES,
    BARRIER | HINT,
    BULK,
    {**_SINCE, "tile::gather4 im2col::w": _BLACKWELL},
)
class Prefetch(Prefetching, _Read):
    """Ask for a box of a tensor to be brought into L2."""

    def __call__(
        self,
        tensor_map: Operand,
        coords: Operands,
        *,
        im2col_info: Operands | None = None,
        cache_policy: Operand | None = None,
        global_address: Operand | None = None,
        tensor_size: Operands | None = None,
        lower_stride: Operands | None = None,
        upper_stride: Operand | None = None,
    ) -> Instruction:
        return self.operands(
            self._box(tensor_map, coords, global_address, tensor_size, lower_stride, upper_stride),
            self._offsets(im2col_info),
            self.cache_hint and control(cache_policy, u64),
        )


@instruction(
    "applypriority.async.bulk.tensor {dim}d.{space}.bulk_group.{load_mode}.L2::evict_normal."
    + _OVERRIDES,
    BARRIER | HINT,
    SM107,
)
class ApplyPriority(_Read):
    """Give a box of a tensor the normal eviction priority in L2, as part of the next bulk group."""

    space: Literal["global"] | None = "global"

    def __call__(
        self,
        tensor_map: Operand,
        coords: Operands,
        *,
        im2col_info: Operands | None = None,
        global_address: Operand | None = None,
        tensor_size: Operands | None = None,
        lower_stride: Operands | None = None,
        upper_stride: Operand | None = None,
    ) -> Instruction:
        return self.operands(
            self._box(tensor_map, coords, global_address, tensor_size, lower_stride, upper_stride),
            self._offsets(im2col_info),
        )
