"""Fences. Their scopes are not told apart."""

from __future__ import annotations

from typing import Any

from ptxasm.ops import fence
from ptxasm.sim.clocks import Track
from ptxasm.sim.ops import tensormap
from ptxasm.sim.run import Run
from ptxasm.sim.semantics import Array, computes, executes


@executes(fence.Fence, fence.Membar, fence.MbarrierInit, fence.SyncRestrict)
def order(run: Run, op: Any) -> None:
    if getattr(op, "sem", None) == "acquire":  # A strong read has acquired already.
        return
    run.clocks.fence(run.threads, Track.GENERIC, Track.PUBLISHED)
    if isinstance(op, fence.Fence | fence.Membar):
        run.clocks.note(run.threads, Track.RELEASED, run.timeline.now)
        run.clocks.publish(run.threads)


@executes(
    fence.ProxyAsync, fence.MembarProxy, fence.ProxyAsyncSyncRestrict, fence.ProxyAsyncReleaseReads
)
def proxy(run: Run, op: Any) -> None:
    if getattr(op, "space", None) != "global" and getattr(op, "proxykind", "async") == "async":
        run.clocks.proxy_fence(run.threads)


@executes(fence.ProxyTensormapRelease)
def release_maps(run: Run, op: fence.ProxyTensormapRelease) -> None:
    tensormap.release(run)


@executes(fence.ProxyTensormapAcquire)
def acquire_map(run: Run, op: fence.ProxyTensormapAcquire, addr: Array, size: Array) -> None:
    tensormap.acquire(run, addr)


@computes(fence.ProxyAlias)
def alias(op: fence.ProxyAlias) -> None:
    """Here no location has two addresses."""
