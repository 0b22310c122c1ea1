"""The threads of a launch: how they are numbered, and their special registers."""

from __future__ import annotations

from math import prod
from typing import NamedTuple

import numpy as np

from ptxasm.sim.semantics import Array

WARP = 32
Sizes = tuple[int, int, int]


class Shape(NamedTuple):
    """Threads are numbered cluster by cluster and block by block, and blocks have whole warps."""

    grid: Sizes
    block: Sizes
    cluster: Sizes = (1, 1, 1)

    @property
    def width(self) -> int:
        """The threads of a block, with those that only fill up its last warp."""
        return -(-prod(self.block) // WARP) * WARP

    @property
    def cluster_size(self) -> int:
        return prod(self.cluster)

    @property
    def clusters(self) -> Sizes:
        x, y, z = (size // each for size, each in zip(self.grid, self.cluster, strict=True))
        return x, y, z

    def special(self, name: str, threads: Array) -> Array | int | None:
        """A register that tells where each thread is, or None for any other."""
        base, _, letter = name[1:].partition(".")
        block, thread = np.divmod(threads, self.width)
        sizes = {
            "ntid": self.block, "nctaid": self.grid, "nclusterid": self.clusters,
            "cluster_nctaid": self.cluster,
        }  # fmt: skip
        if letter == "w":
            return 0
        axis = "xyz".find(letter)
        if base in sizes:
            return sizes[base][axis]

        def coordinate(index: Array, of: Sizes) -> Array | int:
            return index // prod(of[:axis]) % of[axis] if of[axis] > 1 else 0

        count = self.cluster_size
        match base:
            case "tid":
                return coordinate(thread, self.block)
            case "clusterid":
                return coordinate(block // count, self.clusters)
            case "cluster_ctaid":
                return coordinate(block % count, self.cluster)
            case "ctaid":
                first = coordinate(block // count, self.clusters) * self.cluster[axis]
                return first + coordinate(block % count, self.cluster)
            case "cluster_ctarank":
                return block % count
            case "cluster_nctarank":
                return count
            case "is_explicit_cluster":
                return int(count > 1)
            case "warpid":
                return thread // WARP
            case "laneid":
                return thread % WARP
        own = 1 << thread % WARP
        masks = {"eq": own, "lt": own - 1, "le": 2 * own - 1, "ge": -own, "gt": -2 * own}
        return masks[base[9:]] & 0xFFFFFFFF if base.startswith("lanemask_") else None

    def name(self, thread: int) -> str:
        """One of the launch's threads, for a message."""

        def spelled(register: str, sizes: Sizes) -> str:
            threads = np.array([thread])
            parts = [int(np.max(self.special(f"%{register}.{a}", threads) or 0)) for a in "xyz"]
            return str(parts[0]) if sizes[1:] == (1, 1) else str(tuple(parts))

        return f"thread {spelled('tid', self.block)} of block {spelled('ctaid', self.grid)}"
