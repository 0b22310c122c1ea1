"""Atomics. Threads that name one address take their turns in order, or as the seed says."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import ml_dtypes
import numpy as np

from ptxasm.boundary.elements import lane_of
from ptxasm.ops import atomic
from ptxasm.sim.clocks import STRONG, Manner
from ptxasm.sim.grouping import runs
from ptxasm.sim.ops.mbarrier import Mbarriers
from ptxasm.sim.run import Run, from_bytes, to_bytes
from ptxasm.sim.semantics import Array, dtype_of, executes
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
    return np.where(np.abs(values) < np.finfo(np.float32).tiny, np.copysign(0, values), values)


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


def update(
    run: Run,
    space: str | None,
    addresses: Array,
    turns: Turns,
    *operands: Array,
    manner: Manner = STRONG,
    threads: Array | int | None = None,
    sem: str | None = None,
) -> Array:
    """Change an element at each address, and return the old ones. `sem` is None for a copy."""
    dtype, found = operands[0].dtype, np.empty_like(operands[0])
    everyone = run.each(threads, addresses)
    for region, offsets, at in run.locate(space, addresses, dtype.itemsize, everyone):
        random = run.machine.scheduler.random
        order = random.permutation(len(offsets)) if random else np.arange(len(offsets))
        order = order[np.argsort(offsets[order], kind="stable")]
        offsets, order = offsets[order], order if at is None else at[order]
        starts, own = runs(offsets), everyone[order]
        if region.shadow and turns is not _exchanging:
            region.shadow.read(run, run.touch(offsets, dtype.itemsize, STRONG, own))
        first = region.data.view(dtype)[offsets[starts] // dtype.itemsize]
        found[order], last = turns(first, starts, *(operand[order] for operand in operands))
        data = to_bytes(last).repeat(np.diff(starts, append=len(offsets)), 0)
        run.write(region, offsets, data, manner, own)
        if sem:
            run.release(region, offsets, own, now=sem in ("release", "acq_rel"))
        if sem and run.operation.statement.writes:
            run.acquire(region, offsets, own)
    return found


def reduce(
    run: Run, space: str | None, a: Array, op: str, type: str, data: Array, **options: Any
) -> Array:
    """Combine each row of bytes with memory, element by element, and return the old bytes.

    `flush=True` flushes subnormal `f32`. The other options are those of `update`.
    """
    lane = lane_of(type_named(type))
    name = lane.name if lane else type
    values = data.view(ml_dtypes.bfloat16 if name == "bf16" else dtype_of(type_named(name)))
    threads = run.each(options.pop("threads", None), a)
    run.locate(space, a, data.shape[1], threads)  # The whole is aligned.
    count, combine = values.shape[1], _COMBINED[op]
    if options.pop("flush", False) and (_flushed(values) != values).any():
        combine = lambda old, b: _flushed(_flushed(old) + _flushed(b))  # noqa: E731
    each = (a[:, None] + np.arange(count, dtype=a.dtype) * values.itemsize).ravel()
    turns = partial(_combining, combine)
    old = update(run, space, each, turns, values.ravel(), threads=threads.repeat(count), **options)
    return old.view(np.uint8).reshape(data.shape)


@executes(atomic.Atom, atomic.Red)
def atom(
    run: Run,
    op: atomic.Atom | atomic.Red,
    a: Array,
    b: Array | list[Array],
    cache_policy: Array | None = None,
) -> Array | list[Array] | None:
    flush = op.type == "f32" and not op.noftz and not (op.space or "").startswith("shared")
    old = reduce(
        run, op.space, a, op.op, op.type, to_bytes(b), flush=flush, sem=op.sem or "relaxed"
    )
    return (
        from_bytes(old, dtype_of(type_named(op.type)), op.vec)
        if isinstance(op, atomic.Atom)
        else None
    )


@executes(atomic.RedAsyncRelease)
def red_release(run: Run, op: atomic.RedAsyncRelease, a: Array, b: Array) -> None:
    reduce(run, op.space, a, "add", op.type, to_bytes(b), sem="release")


@executes(atomic.RedAsync)
def red_async(run: Run, op: atomic.RedAsync, a: Array, b: Array, mbar: Array) -> None:
    for barrier, at in run.state(Mbarriers).each(run, op.space, mbar):
        manner, threads = barrier.manner(in_proxy=False)._replace(is_strong=True), run.threads[at]
        reduce(
            run, op.space, a[at], op.op, op.type, to_bytes(b[at]), manner=manner, threads=threads
        )
        barrier.complete(run, threads, b[at].nbytes)


def _whole(values: Array) -> Array:
    return values if values.ndim == 1 else np.ascontiguousarray(values).view("V16")[:, 0]


@executes(atomic.Exch)
def exch(run: Run, op: atomic.Exch, a: Array, b: Array, cache_policy: Array | None = None) -> Array:
    old = update(run, op.space, a, _exchanging, _whole(b), sem=op.sem or "relaxed")
    return old.view(b.dtype).reshape(b.shape)


@executes(atomic.Cas)
def cas(run: Run, op: atomic.Cas, a: Array, b: Array, c: Array) -> Array:
    # Compilers start a loop around `cas` with a plain load.
    manner, sem = STRONG._replace(is_lenient=True), op.sem or "relaxed"
    old = update(run, op.space, a, _swapping, _whole(b), _whole(c), manner=manner, sem=sem)
    return old.view(b.dtype).reshape(b.shape)
