"""Matrices in shared memory, as their descriptors lay them out."""

from collections.abc import Mapping
from functools import lru_cache, reduce
from operator import or_
from typing import Any

import attrs
import numpy as np

from ptxasm.descriptors import DescriptorError, MatrixDescriptor, SharedDescriptor
from ptxasm.descriptors.layout import Field
from ptxasm.sim.formats import split
from ptxasm.sim.layout import RANK_SHIFT
from ptxasm.sim.run import Run
from ptxasm.sim.semantics import Array, refuse
from ptxasm.sim.shape import WARP
from ptxasm.sim.swizzle import swizzled
from ptxasm.sim.timeline import Manner, Track

_PIECE = 16
_READING = Manner(Track.MMA, in_proxy=True)


@attrs.frozen(cache_hash=True)
class Tile:
    """An operand of `rows` along M or N, each of `depth` elements that take up `bits`."""

    descriptor: type[MatrixDescriptor | SharedDescriptor]
    rows: int
    depth: int
    bits: int
    #: M or N is the inner axis, not K.
    is_transposed: bool = False

    @property
    def shape(self) -> tuple[int, int]:
        """As it is stored."""
        return (self.depth, self.rows) if self.is_transposed else (self.rows, self.depth)


def decoded(layout: Mapping[str, Field], bits: int) -> dict[str, Any]:
    """The value in each field of a descriptor."""
    values = {}
    for name, field in layout.items():
        codes = {code: value for value, code in (field.codes or {}).items()}
        code = bits >> field.start & reduce(or_, codes, (1 << field.width) - 1)
        if codes and code not in codes:
            raise DescriptorError(f"no {name.lstrip('_')} has the code {code}")
        values[name] = codes[code] if codes else code * field.unit
    return values


@lru_cache(maxsize=4096)
def _addresses(tile: Tile, descriptor: int) -> Array:
    """Of each 16 bytes, by outer and inner axis."""
    blank = tile.descriptor(leading=0, stride=0, swizzle=0)
    fields = decoded(blank.layout(), descriptor)
    if isinstance(blank, SharedDescriptor) and fields["_version"] != blank._version:
        raise DescriptorError("it lacks the bits that mark one of tcgen05")
    is_coarse = fields["swizzle"] == "128_atom32"
    if is_coarse != (tile.is_transposed and tile.bits == 32):
        raise DescriptorError('a transposed tf32, and nothing else, has the swizzle "128_atom32"')
    span, atom, lines = (128, 32, 4) if is_coarse else (fields["swizzle"] or _PIECE, _PIECE, 8)
    outer, inner = np.ogrid[: tile.shape[0], : tile.shape[1] * tile.bits // 8 : _PIECE]
    is_cut = not tile.is_transposed and _PIECE < span <= inner.max()
    is_cut |= fields.get("leading_mode") == "address"
    refuse("a tile whose K lies in two swizzle atoms", is_cut)
    across, down = fields["leading"], fields["stride"]
    if tile.is_transposed and span == _PIECE:
        across, down = down, across
    offsets = outer // lines * down + outer % lines * span + inner // span * across + inner % span
    origin = 128 * fields["base_offset"]
    return np.asarray(swizzled(fields["address"] + offsets - origin, span, atom) + origin)


@lru_cache(maxsize=4096)
def _shares(shape: tuple[int, ...], axis: int, warps: int) -> Array:
    return (np.indices(shape)[int(axis)] * warps // shape[axis] * WARP).ravel()


def read_tiles(run: Run, tile: Tile, descriptors: Array, blocks: Array, warps: int = 1) -> Array:
    """The bytes that each thread's descriptor names in a block, as they are stored.

    Each of `warps`, from the thread's on, reads an equal share of the rows.
    """
    found = []
    for at, descriptor in enumerate(descriptors.tolist()):
        try:
            found.append(_addresses(tile, descriptor))
        except DescriptorError as error:
            what = f"gives the descriptor {descriptor:#018x}, but {error.cause}"
            run[at].fail("operand", what, f"make it with {tile.descriptor.__name__}")
    ranks = blocks % run.machine.shape.cluster_size << RANK_SHIFT
    addresses = (np.array(found) + ranks[:, None, None]).ravel()
    readers = run.by(run.threads[:, None] + _shares(found[0].shape, tile.is_transposed, warps))
    data = readers.load("shared::cluster", addresses, _PIECE, _READING)
    return data.reshape(len(found), tile.shape[0], -1)


def by_rows(tile: Tile, data: Array) -> Array:
    """The elements in the bytes of tiles, with K as the last axis."""
    codes = data.view(f"u{tile.bits // 8}") if tile.bits >= 8 else split(data, tile.bits)
    codes = codes.reshape(-1, *tile.shape)
    return codes.swapaxes(1, 2) if tile.is_transposed else codes
