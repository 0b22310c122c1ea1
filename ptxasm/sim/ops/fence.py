"""Fences."""

from typing import Any

from ptxasm.ops import fence
from ptxasm.sim.ops import mbarrier, tensormap
from ptxasm.sim.run import Run
from ptxasm.sim.semantics import executes
from ptxasm.sim.timeline import FENCED, Track

executes(fence.ProxyTensormapRelease)(lambda run, op: tensormap.release(run))
executes(fence.ProxyTensormapAcquire)(lambda run, op, addr, size: tensormap.acquire(run, addr))
executes(fence.MbarrierInit)(lambda run, op: mbarrier.release_setups(run))


@executes(fence.Fence, fence.Membar, fence.SyncRestrict)
def order(run: Run, op: Any) -> None:
    if getattr(op, "sem", None) == "acquire":  # A strong read has acquired already.
        return
    run.clocks.fence(run.threads, Track.GENERIC, Track.PUBLISHED)
    run.clocks.note(run.threads, Track.RELEASED, now := run.tick())
    if getattr(op, "scope", None) in ("gpu", "sys"):
        run.clocks.note(run.threads, Track.RELEASED_FAR, now)


# Here no location has two addresses, so only its `sem` counts.
executes(fence.ProxyAlias)(lambda run, op: op.sem and order(run, op))


@executes(fence.ProxyAsync, fence.MembarProxy)
@executes(fence.ProxyAsyncSyncRestrict, fence.ProxyAsyncReleaseReads)
def proxy(run: Run, op: Any) -> None:
    if getattr(op, "space", None) != "global" and getattr(op, "proxykind", "async") == "async":
        for source, target in FENCED.items():
            run.clocks.fence(run.threads, source, target)
