"""Video instructions, which work on numbers too wide to overflow."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ptxasm.model import Op
from ptxasm.ops import video
from ptxasm.sim.formats import clamped, integer_lanes, join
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
_SECOND: dict[str, Function] = {"add": np.add, "min": np.minimum, "max": np.maximum}


def _lanes(word: Array, type: str, width: int = 32) -> Array:
    return integer_lanes(word, type if width == 32 else f"{type[0]}{width}x{32 // width}")


def _combined(op2: str | None, d: Array, c: Array, dtype: str) -> Array:
    return join(_SECOND[op2](d, _lanes(c, dtype)) if op2 else d, 32)


_UNUSED = np.zeros(1, np.uint32)


@computes(*_CLASSES)
def lanewise(op: Any, a: Array, b: Array, c: Array = _UNUSED) -> Array:
    function, width = _CLASSES[type(op)]
    a, b = _lanes(a, op.atype, width), _lanes(b, op.btype, width)
    d = function(a, b) if function else COMPARISONS[op.cmp](a, b).astype(np.int64)
    if function and op.sat:
        d = clamped(d, f"{op.dtype[0]}{width}")
    if width == 32:
        return _combined(op.op2, d, c, op.dtype if function else "u32")
    return (d.sum(-1) + c).astype(np.uint32) if op.add else join(d, width)


@computes(video.Shl, video.Shr)
def shift(op: video.Shl | video.Shr, a: Array, b: Array, c: Array = _UNUSED) -> Array:
    is_left, a, count = isinstance(op, video.Shl), _lanes(a, op.atype), limited(b, op.mode)[:, None]
    if is_left and (op.sat or op.op2 in ("min", "max")):
        raise NotModelledError(
            f"{op.opcode} is not simulated: the manual leaves open how many bits its shift keeps"
        )
    d = a << count if is_left else a >> count
    return _combined(op.op2, clamped(d, op.dtype) if op.sat else d, c, op.dtype)


@computes(video.Mad)
def multiply_add(op: video.Mad, a: Array, b: Array, c: Array) -> Array:
    """The sources alone decide whether the result has a sign."""
    final = "s32" if "s32" in (op.atype, op.btype) else "u32"
    d = _lanes(a, op.atype) * _lanes(b, op.btype) + _lanes(c, final) + op.po
    d = (d if final == "s32" else d.view(np.uint64)) >> {None: 0, "shr7": 7, "shr15": 15}[op.scale]
    return join(clamped(d, final) if op.sat else d, 32)
