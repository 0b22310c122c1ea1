"""The threads of a launch: how they are numbered, and their special registers."""

from collections.abc import Callable
from functools import cached_property
from math import prod
from typing import Any

import attrs

from ptxasm.sim.semantics import NotModelledError

WARP = 32
Sizes = tuple[int, int, int]
_FIXED = {"smid": 0, "nsmid": 1, "nwarpid": 64, "gridid": 1, "clock_hi": 0, "globaltimer_hi": 0}


@attrs.frozen(slots=False)
class Shape:
    """Threads are numbered cluster by cluster and block by block, and blocks have whole warps."""

    grid: Sizes
    block: Sizes
    cluster: Sizes = (1, 1, 1)

    @cached_property
    def width(self) -> int:
        """The threads of a block, with those that only fill up its last warp."""
        return -(-prod(self.block) // WARP) * WARP

    @cached_property
    def cluster_size(self) -> int:
        return prod(self.cluster)

    @cached_property
    def clusters(self) -> Sizes:
        x, y, z = (size // each for size, each in zip(self.grid, self.cluster, strict=True))
        return x, y, z

    @cached_property
    def threads(self) -> int:
        return prod(self.grid) * self.width

    def special(self, name: str, block: Any, thread: Any) -> Any:
        """A special register, for threads by their block and their number in it."""
        base, _, letter = name[1:].partition(".")
        axis, count = "xyz".find(letter), self.cluster_size

        def coordinate(index: Any, of: Sizes) -> Any:
            return index // prod(of[:axis]) % of[axis] if of[axis] > 1 else 0

        table: dict[str, Callable[[], Any]] = {
            "tid": lambda: coordinate(thread, self.block),
            "clusterid": lambda: coordinate(block // count, self.clusters),
            "cluster_ctaid": lambda: coordinate(block % count, self.cluster),
            "ctaid": lambda: table["clusterid"]() * self.cluster[axis] + table["cluster_ctaid"](),
            "cluster_ctarank": lambda: block % count,
            "warpid": lambda: thread // WARP,
            "laneid": lambda: thread % WARP,
            "lanemask_eq": lambda: 1 << thread % WARP,
            "lanemask_lt": lambda: (1 << thread % WARP) - 1,
            "lanemask_le": lambda: (2 << thread % WARP) - 1,
            "lanemask_ge": lambda: (1 << WARP) - (1 << thread % WARP),
            "lanemask_gt": lambda: (1 << WARP) - (2 << thread % WARP),
        }
        sizes = {"ntid": self.block, "nctaid": self.grid, "nclusterid": self.clusters}
        sizes["cluster_nctaid"] = self.cluster
        numbers = _FIXED | {"cluster_nctarank": count, "is_explicit_cluster": int(count > 1)}
        numbers |= {register: own[axis] for register, own in sizes.items()}
        if base not in table and base not in numbers:
            raise NotModelledError(f"the simulator lacks the special register {name}")
        return 0 if letter == "w" else numbers[base] if base in numbers else table[base]()

    def name(self, thread: int) -> str:
        """One of the launch's threads, for a message."""
        place = divmod(int(thread), self.width)

        def spelled(register: str, sizes: Sizes) -> str:
            parts = [self.special(f"%{register}.{a}", *place) for a in "xyz"]
            return str(parts[0]) if sizes[1:] == (1, 1) else str(tuple(parts))

        return f"thread {spelled('tid', self.block)} of block {spelled('ctaid', self.grid)}"
