"""Hints for caches, which change no value."""

from __future__ import annotations

import numpy as np

from ptxasm.model.op import Op
from ptxasm.ops import cache
from ptxasm.sim.semantics import Array, computes


@computes(
    cache.Prefetch, cache.PrefetchTensormap, cache.Prefetchu, cache.ApplyPriority,
    cache.ApplyPriorityBulk, cache.Discard,
)  # fmt: skip
def hint(op: Op, **operands: Array) -> None:
    """What `discard` leaves undefined may as well be the old value."""


@computes(cache.CreatePolicyFractional, cache.CreatePolicyRange, cache.CreatePolicyCvt)
def policy(op: Op, **operands: Array) -> Array:
    return np.zeros(1, np.uint64)
