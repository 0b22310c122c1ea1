"""Where a tensor copy finds its box in global memory, and how it lays it out in shared memory."""

from functools import lru_cache
from math import prod

import numpy as np

from ptxasm.descriptors.tensor_layout import PACKED_BITS
from ptxasm.sim.semantics import Array, refuse
from ptxasm.sim.tensor_maps import ELEMENT_TYPES, SWIZZLE_ATOMS, SWIZZLES, fields_of
from ptxasm.types import type_named

#: Bulk and tensor copies move this many bytes at a time.
UNIT = 16
_PIXELS = 1024


class BadMapError(Exception):
    """What is wrong with a tensor map, for which a GPU would stop the kernel."""


class Box:
    """A decoded tensor map, for an instruction of `rank` dimensions. Axes are innermost first."""

    def __init__(self, encoded: bytes, rank: int, mode: str) -> None:
        lists = fields_of(encoded)
        fields = {name: values[0] for name, values in lists.items()}
        self.mode, self.is_im2col = mode, mode.startswith("im2col")
        try:
            self.type = ELEMENT_TYPES[fields["elemtype"]]
            self.swizzle = SWIZZLES[fields["swizzle_mode"]]
            atom = SWIZZLE_ATOMS[fields["swizzle_atomicity"]]
        except IndexError:
            raise BadMapError("its bytes are no tensor map") from None
        self.bits = PACKED_BITS.get(self.type) or type_named(self.type.removesuffix(".ftz")).bits
        self.address, self.fills_nan = fields["global_address"], fields["fill_mode"]
        self.shape = np.array([size or 2**32 for size in lists["global_dim"][:rank]])
        self.strides = np.array(lists["global_stride"][: rank - 1], int)
        self.steps = np.array(lists["element_stride"][1:rank], int)
        bits = 16 // max(rank - 2, 1)
        corners = np.array(lists["corners"])[:, None] >> np.arange(rank - 2) * bits
        self.corners = corners << 64 - bits >> 64 - bits  # The low bits, with their sign.
        width, *sizes = lists["box_dim"][: 2 if self.is_im2col else rank]
        #: The bytes of a row in global and in shared memory.
        self.row = width * self.bits // 8
        self.shared_row = width if "_p" in self.type else self.row
        largest = _PIXELS if self.is_im2col else 256
        for is_wrong, fault in (
            (not any(encoded), "it is all zeros"),
            (fields["rank"] + 1 != rank, f"its rank is {fields['rank'] + 1}, not {rank}"),
            (fields["is_im2col"] != self.is_im2col, f"it is not for the .{mode} mode"),
            (not all(0 < n <= largest for n in (width, *sizes)), "its box is empty or too large"),
            (not all(0 < n <= 8 for n in self.steps), "an element stride is outside 1 to 8"),
            (self.row % UNIT, f"a row of its box has {self.row} bytes, no multiple of 16"),
            (0 < self.swizzle < self.shared_row, "a row of its box is longer than the swizzle"),
            (self.address % UNIT, "its address is no multiple of 16"),
            (any(self.strides % UNIT), "a stride is no multiple of 16"),
            (mode.startswith("tile::") and sizes != [1], f".{mode} needs a box of one row"),
            (prod(sizes) * self.row > 1 << 24, "its box is larger than shared memory"),
        ):  # fmt: skip
            if is_wrong:
                raise BadMapError(fault)
        refuse("interleaved layouts", fields["interleave_layout"])
        refuse("the 96-byte swizzle and the 8-byte flip", self.swizzle == 96 or atom is None)
        refuse("the im2col::w modes", "::w" in mode)
        # The manual does not give their layout.
        refuse("boxes whose rows are shorter than the swizzle", self.swizzle > self.shared_row)
        self.atom = atom or 0
        #: Each row's distance from the box's start: in pixels, or else along each outer axis.
        self._rows = np.arange(sizes[0]) if self.is_im2col else _grid(sizes, self.steps)

    def locate(self, coords: Array, offsets: Array | None) -> tuple[Array, Array]:
        """The address of each unit of each copy's box, and how many of its bytes are in the tensor.

        Both have a row for each copy, as `coords` has.
        """
        if self.is_im2col:
            rows = self._pixels(coords[:, 1:], offsets)
        elif self.mode == "tile":
            rows = coords[:, None, 1:] + self._rows
        else:
            rows = coords[:, 1:, None]
        columns = coords[:, :1, None] * self.bits // 8 + np.arange(0, self.row, UNIT)
        starts = rows @ self.strides + np.uint64(self.address).view(np.int64)
        is_inside = (rows.view(np.uint64) < self.shape[1:].view(np.uint64)).all(2, keepdims=True)
        counts = np.minimum(self.shape[0] * self.bits // 8 - columns, UNIT).clip(0)
        counts = np.where(is_inside & (columns >= 0), counts, 0)
        shape = len(coords), -1
        return (starts[..., None] + columns).reshape(shape), counts.reshape(shape)

    def _pixels(self, starts: Array, offsets: Array | None) -> Array:
        """Step through the window between the corners as digits count, and on to the next image."""
        carry, pixels = self._rows, []
        lower, upper = self.corners
        for axis, step in enumerate(self.steps[:-1]):
            start, end = starts[:, axis, None], self.shape[axis + 1] + upper[axis]
            if (start < lower[axis]).any() or (start >= end).any():
                raise BadMapError(f"coordinate {axis + 1} lies outside its corners")
            # After the end of a line, the steps start again at the lower corner.
            left, whole = -((start - end) // step), -((lower[axis] - end) // step)
            wraps, at = np.divmod(carry - left, whole)
            pixel = np.where(carry < left, start + carry * step, lower[axis] + at * step)
            pixels.append(pixel if offsets is None else pixel + offsets[:, axis, None])
            carry = np.where(carry < left, 0, wraps + 1)
        return np.stack([*pixels, starts[:, -1:] + carry * self.steps[-1]], 2)


def _grid(sizes: list[int], steps: Array) -> Array:
    """All points of a box, in the order of shared memory."""
    counts = [-(-size // step) for size, step in zip(sizes, steps, strict=True)]
    points = np.indices(counts[::-1]).reshape(len(counts), prod(counts))
    return points[::-1].T * steps


decoded = lru_cache(256)(Box)
