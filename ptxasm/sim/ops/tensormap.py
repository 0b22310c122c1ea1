"""Editing a tensor map, and the fences that let tensor copies see one that the kernel wrote."""

from __future__ import annotations

from collections import defaultdict
from typing import TYPE_CHECKING

import numpy as np

from ptxasm.ops import tensormap
from ptxasm.sim.boxes import UNIT
from ptxasm.sim.clocks import Manner, Track
from ptxasm.sim.ops.bulk import units
from ptxasm.sim.run import Run
from ptxasm.sim.semantics import Array, executes
from ptxasm.sim.shape import WARP
from ptxasm.sim.spaces import check_alignment
from ptxasm.sim.tensor_maps import FIELDS

if TYPE_CHECKING:
    from ptxasm.sim.machine import Machine

_BYTES, _ALIGNMENT = FIELDS.itemsize, 64
_UNITS = _BYTES // UNIT


def _acquisitions(machine: Machine) -> defaultdict[tuple[int, int], dict[int, int]]:
    """For a map's address and the time of its last write: which threads acquired it, and when."""
    return defaultdict(dict)


def _last_write(run: Run, address: int, thread: int) -> tuple[int, int]:
    ((region, offsets, _),) = run.locate(None, np.array([address], np.uint64), UNIT, thread)
    return region.shadow.last_write(int(offsets[0]), _BYTES) if region.shadow else (0, 0)


def peek(run: Run, maps: Array) -> Array:
    """The bytes of each thread's map. `use` then makes the access."""
    check_alignment(run, maps, run.threads, _ALIGNMENT)
    encoded = np.empty(len(maps) * _UNITS, f"V{UNIT}")
    for region, offsets, at in run.locate(
        None, units(maps, _BYTES), UNIT, run.threads.repeat(_UNITS)
    ):
        if region.is_writable and not region.is_global:
            what, cure = (
                "names a tensor map in shared or local memory",
                "keep it in global memory, or in a __grid_constant__ parameter",
            )
            run.fail("out-of-bounds", run.threads[0], what, cure)
        encoded[slice(None) if at is None else at] = region.units(UNIT)[offsets // UNIT]
    return encoded.view(np.uint64).reshape(len(maps), -1)


def use(run: Run, maps: Array, threads: Array, manner: Manner) -> None:
    """A copy reads each map, in a proxy that sees the kernel's own writes only through fences."""
    for region, offsets, at in run.locate(None, units(maps, _BYTES), UNIT, threads.repeat(_UNITS)):
        if not region.shadow:
            continue
        own = threads.repeat(_UNITS)[slice(None) if at is None else at]
        region.shadow.read(run, run.touch(offsets, UNIT, manner._replace(in_proxy=False), own))
        starts = maps if at is None else maps[at[::_UNITS] // _UNITS]
        for address, thread in zip(starts.tolist(), own[::_UNITS], strict=True):
            if time := region.shadow.is_written and _last_write(run, address, thread)[0]:
                _check_acquired(run, address, thread, time)


def _check_acquired(run: Run, address: int, thread: int, time: int) -> None:
    acquired = run.state(_acquisitions)[address, time]
    if thread in acquired:
        return
    others, times = (np.array([*side], np.intp) for side in (acquired.keys(), acquired.values()))
    users, others = np.full(len(others), thread), others + run.clocks.first
    if not run.clocks.are_ordered(times, others, users, in_proxy=False, far=False).any():
        what = f"uses the tensor map at {address:#x}, whose last write it has not acquired"
        cure = (
            "release it with tensormap.cp_fenceproxy or fence.proxy.tensormap::generic.release, "
            "and then acquire it with fence.proxy.tensormap::generic.acquire"
        )
        run.report("proxy-fence", thread, what, cure, run.timeline.events[time][0])


def release(run: Run) -> None:
    run.clocks.fence(run.threads, Track.GENERIC, Track.MAP)


def acquire(run: Run, maps: Array) -> None:
    """It takes effect in the threads that know of the last write's release."""
    clocks, now = run.clocks, run.timeline.tick(run.operation)
    for address in np.unique(maps).tolist():
        threads = run.threads[maps == address]
        time, writer = _last_write(run, address, threads[0])
        writers = np.full(len(threads), writer - clocks.first)
        # Between clusters, only the order of the write and the use is checked.
        is_far = writers // clocks.size != threads // clocks.size
        knows = is_far | (
            clocks.known(threads, Track.MAP, np.where(is_far, threads, writers)) >= time
        )
        acquired = run.state(_acquisitions)[address, time]
        acquired.update(dict.fromkeys(threads[knows].tolist(), now) | acquired)


@executes(tensormap.Replace, tensormap.ReplaceDim, tensormap.ReplaceEnum)
def replace(
    run: Run,
    op: tensormap.Replace | tensormap.ReplaceDim | tensormap.ReplaceEnum,
    addr: Array,
    new_val: Array,
    ord: Array | None = None,
) -> None:
    check_alignment(run, addr, run.threads, _ALIGNMENT)
    addresses, threads = units(addr, _BYTES), run.threads.repeat(_UNITS)
    data = run.load(op.space, addresses, UNIT, threads=threads)
    field = data.reshape(-1).view(FIELDS)[op.field]
    field[... if ord is None else (..., ord[0])] = new_val
    run.store(op.space, addresses, data, threads=threads)


@executes(tensormap.CpFenceproxy)
def copy_and_release(
    run: Run, op: tensormap.CpFenceproxy, dst: Array, src: Array, size: Array
) -> None:
    """The warp meets, its first lane copies, and it meets again."""
    check_alignment(run, dst | src, run.threads, _ALIGNMENT)
    clocks, warps = run.clocks, np.arange(len(dst)) // WARP
    threads = run.threads[::WARP].repeat(_UNITS)
    clocks.adopt(run.threads, clocks.joined(run.threads, warps), warps)
    data = run.load("shared::cta", units(src[::WARP], _BYTES), UNIT, threads=threads)
    run.store("global", units(dst[::WARP], _BYTES), data, threads=threads)
    clocks.adopt(run.threads, clocks.joined(run.threads, warps), warps)
    release(run)
