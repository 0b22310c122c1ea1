"""Video instructions, which work on numbers too wide to overflow."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ptxasm.model import Op
from ptxasm.ops import video
from ptxasm.sim.formats import clamped, integer_lanes, join, packing_of
from ptxasm.sim.ops.compare import COMPARISONS
from ptxasm.sim.ops.logic import limited
from ptxasm.sim.semantics import Array, NotModelledError, computes

Function = Callable[[Array, Array], Array]
#: Each function, or None for a comparison, with its classes for one, two and four lanes.
_ROWS: list[tuple[Function | None, tuple[type[Op] | None, ...]]] = [
    (np.add, (video.Add, video.Add2, video.Add4)),
    (np.subtract, (video.Sub, video.Sub2, video.Sub4)),
    (lambda a, b: np.abs(a - b), (video.Absdiff, video.Absdiff2, video.Absdiff4)),
    (np.minimum, (video.Min, video.Min2, video.Min4)),
    (np.maximum, (video.Max, video.Max2, video.Max4)),
    (lambda a, b: a + b + (a + b >= 0) >> 1, (None, video.Avrg2, video.Avrg4)),
    (None, (video.Set, video.Set2, video.Set4)),
]
_CLASSES = {cls: (f, 32 >> n) for f, row in _ROWS for n, cls in enumerate(row) if cls}
_WIDTHS = {"b": 8, "h": 16}
_SECOND: dict[str, Function] = {"add": np.add, "min": np.minimum, "max": np.maximum}


def _lanes(word: Array, type: str, width: int = 32) -> Array:
    return integer_lanes(word, type if width == 32 else f"{type[0]}{width}x{32 // width}")


def _part(word: Array, type: str, selector: str | None) -> Array:
    """The byte or half that a scalar instruction selects, as its one lane."""
    if selector is None:
        return _lanes(word, type)
    return _lanes(word, type, _WIDTHS[selector[0]])[:, [int(selector[1])]]


def _selected(a: Array, b: Array, type: str, selector: str) -> Array:
    """The lanes that a SIMD instruction selects from both of its sources."""
    both = [_lanes(word, type, _WIDTHS[selector[0]]) for word in np.broadcast_arrays(a, b)]
    return np.concatenate(both, -1)[:, [int(digit) for digit in selector[:0:-1]]]


def _is_in(mask: str) -> Array:
    return np.isin(np.arange(32 // _WIDTHS[mask[0]]), [int(digit) for digit in mask[1:]])


def _merged(d: Array, c: Array, mask: str) -> Array:
    width = _WIDTHS[mask[0]]
    return join(np.where(_is_in(mask), d, _lanes(c, "u32", width)), width)


def _finished(op: Any, d: Array, c: Array, dtype: str, sat: bool) -> Array:
    """A scalar instruction's result: clamped, and then merged into `c` or combined with it."""
    if sat:
        d = clamped(d, f"{dtype[0]}{_WIDTHS[op.dsel[0]]}" if op.dsel else dtype)
    if op.dsel:
        return _merged(d, c, op.dsel)
    return join(_SECOND[op.op2](d, _lanes(c, dtype)) if op.op2 else d, 32)


_UNUSED = np.zeros(1, np.uint32)


@computes(*_CLASSES)
def lanewise(op: Any, a: Array, b: Array, c: Array = _UNUSED) -> Array:
    function, width = _CLASSES[type(op)]
    if width == 32:
        a, b = _part(a, op.atype, op.asel), _part(b, op.btype, op.bsel)
    else:
        a, b = _selected(a, b, op.atype, op.asel), _selected(a, b, op.btype, op.bsel)
    d = function(a, b) if function else COMPARISONS[op.cmp](a, b).astype(np.int64)
    dtype, sat = (op.dtype, op.sat) if function else ("u32", False)
    if width == 32:
        word = _finished(op, d, c, dtype, sat)
    elif op.add:
        word = d[:, _is_in(op.mask)].sum(-1) + c
    else:
        word = _merged(clamped(d, f"{dtype[0]}{width}") if sat else d, c, op.mask)
    return word.astype(packing_of(dtype).dtype)


@computes(video.Shl, video.Shr)
def shift(op: video.Shl | video.Shr, a: Array, b: Array, c: Array = _UNUSED) -> Array:
    is_left, a = isinstance(op, video.Shl), _part(a, op.atype, op.asel)
    count = limited(join(_part(b, "u32", op.bsel), 32), op.mode)[:, None]
    if is_left and (op.sat or op.op2 in ("min", "max")):
        raise NotModelledError(
            f"{op.opcode} is not simulated: the manual leaves open how many bits its shift keeps"
        )
    d = a << count if is_left else a >> count
    return _finished(op, d, c, op.dtype, op.sat).astype(packing_of(op.dtype).dtype)


@computes(video.Mad)
def multiply_add(op: video.Mad, a: Array, b: Array, c: Array) -> Array:
    """The sources alone decide whether the result has a sign."""
    final = "s32" if "s32" in (op.atype, op.btype) else "u32"
    product, c = _part(a, op.atype, op.asel) * _part(b, op.btype, op.bsel), _lanes(c, final)
    negates_product = op.negate_a != op.negate_b
    if (negates_product or op.negate_c) and (op.sat or op.scale):
        raise NotModelledError(
            f"{op.opcode} is not simulated with a negation: the manual's table and its code "
            "extend `c` in different ways"
        )
    d = (-product if negates_product else product) + (-c if op.negate_c else c) + op.po
    d = (d if final == "s32" else d.view(np.uint64)) >> {None: 0, "shr7": 7, "shr15": 15}[op.scale]
    return join(clamped(d, final) if op.sat else d, 32).astype(packing_of(op.dtype).dtype)
