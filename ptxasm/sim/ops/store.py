"""Stores."""

from typing import Any

import numpy as np

from ptxasm.ops import store
from ptxasm.sim.grouping import ALL
from ptxasm.sim.ops.mbarrier import barriers_at, check_beside
from ptxasm.sim.run import Run, to_bytes
from ptxasm.sim.semantics import Array, executes
from ptxasm.sim.spaces import shared_space
from ptxasm.sim.timeline import PLAIN, STRONG


@executes(store.St, store.StAsyncRelease)
def st(run: Run, op: Any, a: Array, b: Any, cache_policy: Array | None = None) -> None:
    sem = (op.sem or "weak") if isinstance(op, store.St) else "release"
    whole = to_bytes(b)
    for addresses, own in run.pieces("b", a, whole.shape[1]) or [(a, ALL)]:
        data = whole[:, own]
        for access in run.locate(op.space, addresses, data.shape[1]):
            access.write(data[access.at], PLAIN if sem == "weak" else STRONG)
            if sem != "weak":
                access.release(relaxed=sem != "release")


@executes(store.StAsync)
def st_async(run: Run, op: store.StAsync, a: Array, b: Array | list[Array], mbar: Array) -> None:
    check_beside(run, a, mbar)
    data = to_bytes(b)
    for barrier, part, at in barriers_at(run, op.space, mbar):
        part.store(op.space, a[at], data[at], barrier.manner)
        barrier.complete(part, data[at].size)


@executes(store.StBulk)
def st_bulk(run: Run, op: store.StBulk, a: Array, size: Array, initval: Array) -> None:
    space = shared_space(op.space, a)
    for at in np.flatnonzero(size).tolist():
        run[at].locate(space, a[[at]] + size[[at]] - 8, 8)  # The end, before any work is done.
        addresses = a[at] + np.arange(0, size[at], 8, dtype=np.uint64)
        run[at].store(space, addresses, np.zeros((len(addresses), 8), np.uint8))
