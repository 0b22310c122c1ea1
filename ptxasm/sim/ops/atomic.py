"""Atomics. Threads that name one address take their turns in order, or as the seed says."""

from collections.abc import Callable
from functools import partial
from typing import Any

import ml_dtypes
import numpy as np

from ptxasm.boundary.elements import lane_of
from ptxasm.model.effects import Effect
from ptxasm.ops import atomic
from ptxasm.sim.formats import bits_of, flushed
from ptxasm.sim.grouping import runs
from ptxasm.sim.ops.mbarrier import barriers_at, check_beside
from ptxasm.sim.run import Run, from_bytes, to_bytes
from ptxasm.sim.semantics import Array, dtype_of, executes
from ptxasm.sim.timeline import STRONG, Manner, Track
from ptxasm.types import type_named

#: From the first value, the index at which each address's turns start, and the operands in the
#: order of their turns: what each turn finds, and the last values.
Turns = Callable[..., tuple[Array, Array]]

_COMBINED: dict[str, Callable[[Array, Array], Array]] = {
    "add": np.add, "min": np.fmin, "max": np.fmax,
    "and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor,
    "inc": lambda old, b: np.where(old >= b, 0, old + 1),
    "dec": lambda old, b: np.where((old == 0) | (old > b), b, old - 1),
}  # fmt: skip


def _flushed(values: Array) -> Array:
    return flushed(values, "f32")


def _combining(combine: Any, values: Array, starts: Array, b: Array) -> tuple[Array, Array]:
    found, counts = np.empty_like(b), np.diff(starts, append=len(b))
    if isinstance(combine, np.ufunc) and counts.max() > len(starts):
        for index, (start, count) in enumerate(zip(starts, counts, strict=True)):
            own = np.concatenate([values[index : index + 1], b[start : start + count]])
            steps = combine.accumulate(own, dtype=b.dtype)
            found[start : start + count], values[index] = steps[:-1], steps[-1]
        return found, values
    for turn in range(counts.max()):
        at = np.flatnonzero(counts > turn)
        found[starts[at] + turn] = values[at]
        values[at] = combine(values[at], b[starts[at] + turn])
    return found, values


def _adding_flushed(values: Array, starts: Array, b: Array) -> tuple[Array, Array]:
    """Subnormal numbers are rare, so the quick way is tried first."""
    found, last = _combining(np.add, values.copy(), starts, b)
    if all(np.array_equal(bits_of(_flushed(own)), bits_of(own)) for own in (found, last, b)):
        return found, last
    return _combining(lambda old, b: _flushed(_flushed(old) + _flushed(b)), values, starts, b)


def _exchanging(values: Array, starts: Array, b: Array) -> tuple[Array, Array]:
    found = np.roll(b, 1)
    found[starts] = values
    return found, b[np.append(starts[1:], len(b)) - 1]


def _swapping(values: Array, starts: Array, b: Array, c: Array) -> tuple[Array, Array]:
    group = np.repeat(np.arange(len(starts)), np.diff(starts, append=len(b)))
    found, left = np.empty_like(b), np.arange(len(b))
    while True:  # Each round ends with the next turn that succeeds at each address.
        found[left] = values[group[left]]
        if not len(hits := left[found[left] == b[left]]):
            return found, values
        hits = hits[runs(group[hits])]
        values[group[hits]] = c[hits]
        last = np.full(len(starts), len(b))
        last[group[hits]] = hits
        left = left[left > last[group[left]]]


def _update(run: Run, space: Any, a: Array, turns: Turns, manner: Manner, *given: Array) -> Array:
    """Change an element at each address, and return the old ones."""
    found, random = np.empty_like(given[0]), run.machine.scheduler.random
    for access in run.locate(space, a, found.itemsize):
        order = random.permutation(len(access.run)) if random else np.arange(len(access.run))
        order = order[access.offsets[order].argsort(kind="stable")]
        own = access._replace(run=access.run[order], offsets=access.offsets[order])
        starts, order = runs(own.offsets), np.arange(len(a))[access.at][order]
        if own.region.shadow and turns is not _exchanging:
            own.region.shadow.read(own.run, own.touch(STRONG))
        first = own.units[own.offsets[starts] // own.size].view(found.dtype)
        keeps_subnormals = turns is _adding_flushed and own.region.space == "shared"
        own_turns = partial(_combining, np.add) if keeps_subnormals else turns
        found[order], last = own_turns(first, starts, *(operand[order] for operand in given))
        own.write(data := to_bytes(last).repeat(np.diff(starts, append=len(order)), 0), manner)
        is_relaxed = Effect.RELEASES not in run.operation.effects
        is_poll = (is_relaxed or run.is_heeded) and data.tobytes() == found[order].tobytes()
        if manner.track is Track.GENERIC and not is_poll:  # A poll has nothing to tell.
            own.release(relaxed=is_relaxed)
        if run.is_heeded:
            own.acquire()
    return found


def reduce(
    run: Run, op: Any, space: str | None, a: Array, data: Array, manner: Manner = STRONG
) -> Array:
    """Combine each row of bytes with memory, element by element, and return the old bytes."""
    name = (lane_of(type_named(op.type)) or type_named(op.type)).name
    values = data.view(ml_dtypes.bfloat16 if name == "bf16" else dtype_of(type_named(name)))
    run.over(a).check_alignment(a, data.shape[1])
    turns: Turns = partial(_combining, _COMBINED[getattr(op, "op", "add")])
    if name == "f32" and not op.noftz:
        turns = _adding_flushed
    each = (a[:, None] + np.arange(0, data.shape[1], values.itemsize, dtype=a.dtype)).ravel()
    old = _update(run, space, each, turns, manner, values.ravel())
    return old.view(np.uint8).reshape(data.shape)


@executes(atomic.Atom, atomic.Red, atomic.RedAsyncRelease)
def atom(run: Run, op: Any, a: Array, b: Any, **hints: Array) -> Any:
    old = reduce(run, op, op.space, a, to_bytes(b))
    return from_bytes(old, dtype_of(type_named(op.type)), getattr(op, "vec", None))


@executes(atomic.RedAsync)
def red_async(run: Run, op: atomic.RedAsync, a: Array, b: Array, mbar: Array) -> None:
    check_beside(run, a, mbar)
    for barrier, part, at in barriers_at(run, op.space, mbar):
        reduce(part, op, op.space, a[at], to_bytes(b[at]), barrier.manner._replace(is_strong=True))
        barrier.complete(part, b[at].nbytes)


def _whole(values: Array) -> Array:
    return values if values.ndim == 1 else to_bytes(values).view("V16")[:, 0]


@executes(atomic.Exch, atomic.Cas)
def swap(run: Run, op: Any, a: Array, b: Array, c: Array | None = None, **hints: Array) -> Array:
    # Compilers start a loop around `cas` with a plain load.
    manner = STRONG._replace(is_lenient=c is not None)
    given = [_whole(b)] if c is None else [_whole(b), _whole(c)]
    old = _update(run, op.space, a, _exchanging if c is None else _swapping, manner, *given)
    return old.view(b.dtype).reshape(b.shape)
