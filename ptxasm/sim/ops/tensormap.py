"""Editing a tensor map, and the fences that let tensor copies see one that the kernel wrote."""

from typing import Any

import numpy as np

from ptxasm.ops import tensormap
from ptxasm.sim.boxes import UNIT
from ptxasm.sim.grouping import each
from ptxasm.sim.ops.bulk import units
from ptxasm.sim.run import Run
from ptxasm.sim.semantics import Array, executes
from ptxasm.sim.shape import WARP
from ptxasm.sim.tensor_maps import MAP_BYTES, USED_BYTES, bytes_of, fields_of
from ptxasm.sim.timeline import Manner, Track

_ALIGNMENT = 64
_ACQUIRE = "in each block, first run fence.proxy.tensormap::generic.acquire.sys on the map"
_RELEASE_AND_ACQUIRE = (
    "release it with tensormap.cp_fenceproxy or fence.proxy.tensormap::generic.release, "
    "and then acquire it with fence.proxy.tensormap::generic.acquire"
)


def _acquirers(run: Run, address: int, time: int) -> dict[int, int]:
    """The threads that acquired a map as it was written at `time`, and when each did."""
    return {}


def _last_write(run: Run, address: int) -> tuple[int, int]:
    (access,) = run[0].locate(None, np.array([address], np.uint64), UNIT)
    shadow = access.region.shadow
    return shadow.last_write(int(access.offsets[0]), USED_BYTES) if shadow else (0, 0)


def peek(run: Run, maps: Array) -> Array:
    """The bytes of each thread's map. `use` then makes the access."""
    run.check_alignment(maps, _ALIGNMENT)
    encoded = np.empty(len(maps) * USED_BYTES // UNIT, f"V{UNIT}")
    for access in run.locate(None, units(maps, USED_BYTES), UNIT):
        if access.region.space in ("shared", "local"):
            cure = "keep it in global memory, or in a __grid_constant__ parameter"
            run.fail("out-of-bounds", "names a tensor map in shared or local memory", cure)
        encoded[access.at] = access.units[access.offsets // UNIT]
    return encoded.view(f"V{USED_BYTES}")


def use(run: Run, maps: Array, manner: Manner) -> None:
    """A copy reads each map, in a proxy that sees the kernel's own writes only through fences."""
    for access in run.locate(None, units(maps, USED_BYTES), UNIT):
        if not (shadow := access.region.shadow):
            continue
        shadow.read(access.run, access.touch(manner._replace(in_proxy=False)))
        starts = range(0, len(access.run), USED_BYTES // UNIT)
        for at in starts if shadow.is_written or run.is_strict else ():
            time, _ = shadow.last_write(offset := int(access.offsets[at]), USED_BYTES)
            if time or run.is_strict:
                _check_acquired(access.run[at], access.region.address + offset, time)


def _check_acquired(run: Run, address: int, time: int) -> None:
    """`time` is that of the map's last write, or 0 if that was the host's."""
    if run.threads[0] in (acquirers := run.state(_acquirers, address, time)):
        return
    others, times = np.array([*acquirers.items()], np.intp).reshape(-1, 2).T
    if run.clocks.are_ordered(times, others + run.clocks.first, run.over(others).threads).any():
        return
    what = f"uses the tensor map at {address:#x}, whose last write it has not acquired"
    if time:
        run.report("proxy-fence", what, _RELEASE_AND_ACQUIRE, time)
    else:
        run.report("proxy-fence", f"{what} from the host", _ACQUIRE)


def release(run: Run) -> None:
    run.clocks.fence(run.threads, Track.GENERIC, Track.MAP)


def acquire(run: Run, maps: Array) -> None:
    """It takes effect in the threads that know of the last write's release."""
    clocks, now = run.clocks, run.tick()
    for address, at in each(maps):
        if not address:  # CUTLASS also acquires the map of a tensor that it has not been given.
            continue
        threads = run.threads[at]
        time, writer = _last_write(run[at], address)
        # Between clusters, only the order of the write and the use is checked.
        is_far = (writer - clocks.first) // clocks.size != threads // clocks.size
        known = clocks.known(threads, Track.MAP, np.where(is_far, threads, writer - clocks.first))
        acquirers = run.state(_acquirers, address, time)
        for thread in threads[is_far | (known >= time)].tolist():
            acquirers.setdefault(thread, now)


@executes(tensormap.Replace, tensormap.ReplaceDim, tensormap.ReplaceEnum)
def replace(run: Run, op: Any, addr: Array, new_val: Array, ord: Array | None = None) -> None:
    run.check_alignment(addr, _ALIGNMENT)
    data = run.load(op.space, units(addr, USED_BYTES), UNIT)
    for row, value in zip(data.reshape(len(run), -1), new_val.tolist(), strict=True):
        fields = fields_of(row.tobytes())
        fields[op.field][0 if ord is None else ord[0]] = value
        row[:] = np.frombuffer(bytes_of(fields), np.uint8)
    run.store(op.space, units(addr, USED_BYTES), data)


@executes(tensormap.CpFenceproxy, together=WARP)
def copy_and_release(run: Run, op: Any, dst: Array, src: Array, size: Array) -> None:
    """The warp meets, its first lane copies, and it meets again."""
    run.check_alignment(dst | src, _ALIGNMENT)
    with run.as_warps() as leaders:
        data = leaders.load("shared::cta", units(src[::WARP], USED_BYTES), UNIT)
        whole = np.pad(data.reshape(len(leaders), -1), [(0, 0), (0, MAP_BYTES - USED_BYTES)])
        leaders.store("global", units(dst[::WARP], MAP_BYTES), whole.reshape(-1, UNIT))
    release(run)
