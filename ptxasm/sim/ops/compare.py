"""Comparison and selection."""

from collections.abc import Callable

import numpy as np

from ptxasm.ops import compare
from ptxasm.sim.formats import FORMATS, flushed, integer_lanes, join, pack, packing_of, unpack
from ptxasm.sim.ops.logic import BOOLEAN
from ptxasm.sim.semantics import Array, computes

COMPARISONS: dict[str, Callable[[Array, Array], Array]] = {
    "eq": np.equal,
    "ne": lambda a, b: (a < b) | (a > b) if a.dtype.kind == "f" else a != b,
    **dict.fromkeys(("lt", "lo"), np.less),
    **dict.fromkeys(("le", "ls"), np.less_equal),
    **dict.fromkeys(("gt", "hi"), np.greater),
    **dict.fromkeys(("ge", "hs"), np.greater_equal),
    "equ": lambda a, b: ~((a < b) | (a > b)),
    "neu": np.not_equal,
    "ltu": lambda a, b: ~(a >= b),
    "leu": lambda a, b: ~(a > b),
    "gtu": lambda a, b: ~(a <= b),
    "geu": lambda a, b: ~(a < b),
    "num": lambda a, b: ~(np.isnan(a) | np.isnan(b)),
    "nan": lambda a, b: np.isnan(a) | np.isnan(b),
}


def _holds(op: compare.Setp | compare.Set, type: str, a: Array, b: Array) -> list[Array]:
    """For each lane."""
    a, b = flushed(a, type, op.ftz), flushed(b, type, op.ftz)
    if a.dtype.kind == "u" and packing_of(type).lane in FORMATS:
        return list(COMPARISONS[op.cmp_op](unpack(a, type), unpack(b, type)).T)
    return [COMPARISONS[op.cmp_op](a, b)]


@computes(compare.Setp)
def set_predicates(
    op: compare.Setp, a: Array, b: Array, c: Array | None = None
) -> Array | tuple[Array, ...]:
    truths = _holds(op, op.type, a, b)
    if len(truths) == 1 and op.type not in ("f16", "bf16"):
        truths.append(~truths[0])
    if op.bool_op:
        truths = [BOOLEAN[op.bool_op](truth, c) for truth in truths]
    return tuple(truths) if len(truths) > 1 else truths[0]


@computes(compare.Set)
def set_number(op: compare.Set, a: Array, b: Array, c: Array | None = None) -> Array:
    truths = _holds(op, op.stype, a, b)
    lanes = np.stack([BOOLEAN[op.bool_op](t, c) for t in truths] if op.bool_op else truths, -1)
    lane, _, width, dtype = packing_of(op.dtype)
    if lane in FORMATS:
        return pack(lanes.astype(np.float64), op.dtype)
    return join(lanes * -1, width // len(truths)).view(dtype)


@computes(compare.SetPacked)
def set_lanes(op: compare.SetPacked, a: Array, b: Array) -> Array:
    lanes = COMPARISONS[op.cmp_op](integer_lanes(a, op.type), integer_lanes(b, op.type))
    return join(lanes * -1, packing_of(op.type).width)


computes(compare.Selp)(lambda op, a, b, c: np.where(c, a, b))
computes(compare.Slct)(lambda op, a, b, c: np.where(flushed(c, op.ctype, op.ftz) >= 0, a, b))
