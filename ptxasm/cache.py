"""A cache that is bounded by the size of what it holds."""

from collections.abc import Hashable
from typing import TypeVar

from ptxasm import limits

T = TypeVar("T")


class Cache(dict[Hashable, T]):
    """Values that never change. Read it as a dict, and add to it with `remember`.

    Threads need no lock: at worst, a value is worked out twice or left out of the count.
    """

    __slots__ = ("_held",)

    def __init__(self) -> None:
        self._held = 0

    def remember(self, key: Hashable, value: T, size: int) -> T:
        """Store `value`, which with its key takes about `size` bytes. A full cache starts anew."""
        if size <= limits.CACHE_BYTES:
            if self._held + size > limits.CACHE_BYTES:
                self.clear()
            self._held += size
            self[key] = value
        return value

    def clear(self) -> None:
        super().clear()
        self._held = 0
