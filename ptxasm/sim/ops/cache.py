"""Hints for caches. What `discard` leaves undefined may as well be the old value."""

import numpy as np

from ptxasm.ops import cache
from ptxasm.sim.semantics import computes, ignores

ignores(cache.Prefetch, cache.PrefetchTensormap, cache.Prefetchu)
ignores(cache.ApplyPriority, cache.ApplyPriorityBulk, cache.Discard)
_POLICIES = cache.CreatePolicyFractional, cache.CreatePolicyRange, cache.CreatePolicyCvt
computes(*_POLICIES)(lambda op, **operands: np.zeros(1, np.uint64))
