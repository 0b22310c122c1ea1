"""Loads. Caches and hints change no value."""

from typing import Any

import numpy as np

from ptxasm.ops import load
from ptxasm.sim.grouping import first
from ptxasm.sim.layout import STARTS
from ptxasm.sim.run import Run, from_bytes
from ptxasm.sim.semantics import Array, dtype_of, executes
from ptxasm.sim.spaces import UNWRITTEN
from ptxasm.sim.timeline import PLAIN, STRONG, Manner
from ptxasm.types import type_named

_READ_ONLY = Manner(is_stale=True)


@executes(load.Ld, load.LdGlobalNc, load.LdReadonly, load.Ldu)
def ld(run: Run, op: Any, a: Array, cache_policy: Array | None = None) -> Array | list[Array]:
    type, count = type_named(op.type), getattr(op, "vec", None)
    space = getattr(op, "space", "global")
    manner = _READ_ONLY
    if isinstance(op, load.Ld):
        manner = PLAIN if op.sem in (None, "weak") else STRONG
    # All threads read a kernel's parameter at one address, and then share the value.
    is_fixed = space and space.startswith(("param", "const")) and a[0] < STARTS["local"]
    if is_fixed and not first(a != a[0]):
        run, a = run[:1], a[:1]
    size = type.bits // 8 * (count or 1)
    if pieces := run.pieces("d", a, size):
        data = np.full((len(a), size), UNWRITTEN, np.uint8)
        for addresses, own in pieces:
            data[:, own] = run.load(space, addresses, own.stop - own.start, manner)
    else:
        data = run.load(space, a, size, manner)
    return from_bytes(data, dtype_of(type), count)
