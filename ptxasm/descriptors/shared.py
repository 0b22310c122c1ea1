"""Descriptors of a matrix in shared memory. Addresses and offsets are in bytes."""

from __future__ import annotations

from collections.abc import Mapping
from typing import ClassVar, Literal

import attrs

from ptxasm.builder.snippet import Asm
from ptxasm.descriptors.layout import Descriptor, DescriptorError, Field, number, whole_number
from ptxasm.errors import shown
from ptxasm.types import shared_ptr

_WGMMA = {
    "address": Field(0, 14, unit=16, type=shared_ptr),
    "leading": number(16, 14, unit=16),
    "stride": number(32, 14, unit=16),
    "base_offset": number(49, 3),
    "swizzle": Field(62, 2, codes={0: 0, 32: 3, 64: 2, 128: 1}),
}
# Only sm_107 has the 15th bit of `address` and `leading`. Elsewhere no address is that large.
_TCGEN05 = {
    "address": Field(0, 15, unit=16, type=shared_ptr),
    "leading": number(16, 15, unit=16),
    "stride": number(32, 14, unit=16),
    "_version": Field(46, 3),
    "base_offset": number(49, 3),
    "leading_mode": Field(52, codes={"offset": 0, "address": 1}),
    "lut_offset": Field(53, codes={0: 0, 24: 1}),
    "swizzle": Field(61, 3, codes={0: 0, 32: 6, 64: 4, 128: 2, "128_atom32": 1}),
}
# The bytes after which each swizzle repeats.
_PATTERNS: dict[int | str, int] = {0: 0, 32: 256, 64: 512, 128: 1024, "128_atom32": 512}


@attrs.frozen(kw_only=True)
class _Tile(Descriptor):
    size: ClassVar[int] = 64

    #: The leading dimension byte offset. A swizzled K-major tile does not use it; give 16.
    leading: int
    #: The stride dimension byte offset. In a K-major tile, from one 8 rows to the next 8.
    stride: int
    #: The width of the swizzle in bytes, as in the tensor map. 0 is no swizzle.
    swizzle: int | str
    #: `start >> 7 & 7`, if the swizzle's pattern starts off a multiple of 8 * `swizzle` bytes.
    base_offset: int = 0

    def __attrs_post_init__(self) -> None:
        self.encode(0)
        if self.base_offset and not self.swizzle:
            raise DescriptorError("base_offset is for a swizzled tile; leave it out")

    def encode(self, address: int) -> int:
        """The descriptor of the tile at `address` in this block's shared memory."""
        return self._pack(address=address)

    def asm(self, *variable: str) -> Asm:
        """Code that makes the descriptor from a `shared_ptr` called `address`.

        The fields that `variable` names are further parameters, and replace this record's values.
        """
        is_offset = self.base_offset or "base_offset" in variable
        return self._asm(("address", *variable), 0 if is_offset else _PATTERNS[self.swizzle])

    def advance(self, offset: int) -> int:
        """What to add to a descriptor to move its tile by `offset` bytes, which may be negative."""
        offset = whole_number("offset", offset)
        address = self.layout()["address"]
        if offset < 0:
            return -address.bits(f"the size of the offset {shown(offset)}", -offset)
        return address.bits("offset", offset)


@attrs.frozen(kw_only=True)
class MatrixDescriptor(_Tile):
    """The `a` or `b_desc` of `wgmma.mma_async`."""

    swizzle: Literal[0, 32, 64, 128]

    def layout(self) -> Mapping[str, Field]:
        return _WGMMA


@attrs.frozen(kw_only=True)
class SharedDescriptor(_Tile):
    """The `a`, `b_desc` or `s_desc` of `tcgen05.mma` and `tcgen05.cp`."""

    #: "128_atom32" is the 128-byte swizzle that moves 32 bytes as one, for transposed tf32.
    swizzle: Literal[0, 32, 64, 128, "128_atom32"]
    #: With "address" (sm_103a), `leading` is where the second part of a 48-byte row starts.
    leading_mode: Literal["offset", "address"] = "offset"
    #: Which 24 of 48 bytes of B a product with `decompress::lut::b` uses.
    lut_offset: Literal[0, 24] = 0

    _version: ClassVar[int] = 1

    def layout(self) -> Mapping[str, Field]:
        return _TCGEN05

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        if self.leading_mode == "address" and (self.swizzle != 128 or self.base_offset):
            raise DescriptorError('leading_mode="address" needs swizzle=128 and no base_offset')
