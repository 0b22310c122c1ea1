"""Tensor copies through a tensor map. Coordinates come innermost first."""

from typing import Annotated, Literal

from ptxasm.model import (
    ISSUE,
    Instruction,
    Op,
    Operand,
    Operands,
    Rules,
    address,
    bracket,
    instruction,
    needs,
    read,
)
from ptxasm.types import b16, generic_ptr, s32, u16, u64

_BLACKWELL = needs("sm_100f sm_110f", "8.6")


@instruction(
    "cp.async.bulk.tensor {dim}d.{space}.global.{load_mode}.mbarrier::complete_tx::bytes"
    ".{multicast=multicast::cluster}.cta_group::{cta_group}.{cache_hint=L2::cache_hint}",
    ISSUE,
    needs("sm_90+", "8.0"),
    {"shared::cta": needs(ptx="8.6"), "cta_group::1 cta_group::2 im2col::w::128": _BLACKWELL},
)
class Load(Op):
    """Copy a box of a tensor to shared memory, and count its bytes on the barrier `mbar`."""

    dim: Annotated[int, range(1, 6)]
    space: Literal["shared::cluster", "shared::cta"] = "shared::cluster"
    load_mode: Literal["tile", "tile::gather4", "im2col", "im2col::w", "im2col::w::128"] | None = (
        None
    )
    multicast: bool = False
    cta_group: Annotated[int, (1, 2)] | None = None
    cache_hint: bool = False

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
    ) -> Instruction:
        mode = self.load_mode or "tile"
        return self.operands(
            address(dst, self.space),
            bracket(
                read(tensor_map, generic_ptr, symbol=True),
                read(coords, s32, 5 if mode == "tile::gather4" else self.dim),
            ),
            address(mbar, self.space),
            mode.startswith("im2col")
            and read(im2col_info, u16, self.dim - 2 if mode == "im2col" else 2),
            self.multicast and read(cta_mask, b16),
            self.cache_hint and read(cache_policy, u64),
        )

    def rules(self) -> Rules:
        if self.multicast and self.space != "shared::cluster":
            yield "multicast needs the .shared::cluster space"
        if self.load_mode == "tile::gather4" and self.dim != 2:
            yield ".tile::gather4 is for 2 dimensions"
        if self.load_mode and self.load_mode.startswith("im2col") and self.dim < 3:
            yield f".{self.load_mode} needs 3 dimensions or more"
        if self.load_mode in ("tile::gather4", "im2col::w"):
            yield _BLACKWELL if self.space == "shared::cluster" else needs("sm_100+", "8.6")


@instruction(
    "cp.async.bulk.tensor {dim}d.global.shared::cta.{load_mode}.bulk_group.{cache_hint=L2::cache_hint}",
    ISSUE,
    needs("sm_90+", "8.0"),
)
class Store(Op):
    """Copy shared memory to a box of a tensor, as part of the next bulk group."""

    dim: Annotated[int, range(1, 6)]
    load_mode: Literal["tile"] | None = None
    cache_hint: bool = False

    def __call__(
        self,
        tensor_map: Operand,
        coords: Operands,
        src: Operand,
        *,
        cache_policy: Operand | None = None,
    ) -> Instruction:
        return self.operands(
            bracket(read(tensor_map, generic_ptr, symbol=True), read(coords, s32, self.dim)),
            address(src, "shared::cta"),
            self.cache_hint and read(cache_policy, u64),
        )
