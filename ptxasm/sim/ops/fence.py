"""Fences."""

from typing import Any

from ptxasm.ops import fence
from ptxasm.sim.ops import mbarrier, tensormap
from ptxasm.sim.run import Run
from ptxasm.sim.semantics import executes, ignores
from ptxasm.sim.timeline import FENCED, Track

ignores(fence.ProxyAlias)  # Here no location has two addresses.
executes(fence.ProxyTensormapRelease)(lambda run, op: tensormap.release(run))
executes(fence.ProxyTensormapAcquire)(lambda run, op, addr, size: tensormap.acquire(run, addr))
executes(fence.MbarrierInit)(lambda run, op: mbarrier.release_setups(run))


@executes(fence.Fence, fence.Membar, fence.SyncRestrict)
def order(run: Run, op: Any) -> None:
    if getattr(op, "sem", None) == "acquire":  # A strong read has acquired already.
        return
    run.clocks.fence(run.threads, Track.GENERIC, Track.PUBLISHED)
    if isinstance(op, fence.Fence | fence.Membar):
        run.clocks.note(run.threads, Track.RELEASED, now := run.tick())
        if op.scope in ("gpu", "sys"):
            run.clocks.note(run.threads, Track.RELEASED_FAR, now)


@executes(fence.ProxyAsync, fence.MembarProxy)
@executes(fence.ProxyAsyncSyncRestrict, fence.ProxyAsyncReleaseReads)
def proxy(run: Run, op: Any) -> None:
    if getattr(op, "space", None) != "global" and getattr(op, "proxykind", "async") == "async":
        for source, target in FENCED.items():
            run.clocks.fence(run.threads, source, target)
