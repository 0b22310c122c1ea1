"""Stores."""

from __future__ import annotations

import numpy as np

from ptxasm.model.operands import sink
from ptxasm.ops import store
from ptxasm.sim.clocks import PLAIN, STRONG
from ptxasm.sim.ops.mbarrier import Mbarriers
from ptxasm.sim.run import Run, to_bytes
from ptxasm.sim.semantics import Array, executes


@executes(store.St, store.StAsyncRelease)
def st(
    run: Run,
    op: store.St | store.StAsyncRelease,
    a: Array,
    b: Array | list[Array],
    cache_policy: Array | None = None,
) -> None:
    sem = op.sem if isinstance(op, store.St) else "release"
    parts = [(a, to_bytes(b))]
    if sink in (atoms := run.operation.atoms["b"]):
        parts = [
            (a + at * b[0].itemsize, to_bytes(b[at])) for at, x in enumerate(atoms) if x is not sink
        ]
    for addresses, data in parts:
        run.store(op.space, addresses, data, PLAIN if sem in (None, "weak") else STRONG)
    if sem not in (None, "weak"):
        for region, offsets, at in run.locate(op.space, a, 1):
            threads = run.threads if at is None else run.threads[at]
            run.release(region, offsets, threads, now=sem == "release")


@executes(store.StAsync)
def st_async(run: Run, op: store.StAsync, a: Array, b: Array | list[Array], mbar: Array) -> None:
    data = to_bytes(b)
    for barrier, at in run.state(Mbarriers).each(run, op.space, mbar):
        run.store(op.space, a[at], data[at], barrier.manner(in_proxy=False), run.threads[at])
        barrier.complete(run, run.threads[at], data[at].size)


@executes(store.StBulk)
def st_bulk(run: Run, op: store.StBulk, a: Array, size: Array, initval: Array) -> None:
    for thread, start, count in zip(run.threads, a, size, strict=True):
        run.locate(op.space, np.array([start + count - 8] * bool(count), np.uint64), 8, thread)
        addresses = start + np.arange(0, count, 8, dtype=np.uint64)
        run.store(op.space, addresses, np.zeros((len(addresses), 8), np.uint8), PLAIN, thread)
