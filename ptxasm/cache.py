"""A bounded cache for results whose computation needs more than the key."""

from __future__ import annotations

from collections.abc import Hashable
from typing import TypeVar

T = TypeVar("T")

_CAPACITY = 4096


def remember(cache: dict[Hashable, T], key: Hashable, value: T) -> T:
    """Store `value`, emptying a full cache first. Each step is atomic, so threads need no lock."""
    if len(cache) >= _CAPACITY:
        cache.clear()
    cache[key] = value
    return value
