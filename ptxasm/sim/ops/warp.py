"""Collectives of a warp. Lanes of the mask that have exited take no part."""

import numpy as np

from ptxasm.ops import warp
from ptxasm.sim.formats import FORMATS
from ptxasm.sim.grouping import first
from ptxasm.sim.meetings import lane_bits
from ptxasm.sim.ops.logic import BOOLEAN
from ptxasm.sim.run import Run
from ptxasm.sim.semantics import Array, executes
from ptxasm.sim.shape import WARP

_REDUCTIONS: dict[str, np.ufunc] = {"add": np.add, "min": np.minimum, "max": np.maximum, **BOOLEAN}


def _ballot(run: Run, holds: Array | bool = True) -> Array:
    """For each thread, the lanes of its warp that run this and for which `holds`."""
    flags = np.zeros(run.machine.count, bool)
    flags[run.threads] = holds
    return lane_bits(flags)[run.threads // WARP]


def _by_thread(run: Run, values: Array) -> Array:
    if len(values) == run.machine.count:
        return values
    spread = np.zeros(run.machine.count, values.dtype)
    spread[run.threads] = values
    return spread


def _leader(run: Run, membermask: Array) -> Array:
    """The lowest lane that takes part."""
    peers: Array = _ballot(run) & membermask
    return np.frexp(peers & -peers)[1] - 1  # The exponent of the lowest bit that is set.


@executes(warp.Shfl)
def shuffle(
    run: Run, op: warp.Shfl, a: Array, b: Array, c: Array, membermask: Array
) -> tuple[Array, Array]:
    lanes = run.lanes.astype(np.int32)
    b, c = b.view(np.int32) & 31, c.view(np.int32)
    segment = c >> 8 & 31
    last = lanes & segment | c & 31 & ~segment
    if op.mode == "idx":
        source = lanes & segment | b & ~segment
    else:
        source = {"up": np.subtract, "down": np.add, "bfly": np.bitwise_xor}[op.mode](lanes, b)
    p = source >= last if op.mode == "up" else source <= last
    source = np.where(p, source, lanes)
    takes_part = (_ballot(run) & membermask).view(np.int32) >> source & 1
    sources = run.threads + (source - lanes)
    # In cooperative groups one lane acquires a flag, and tells the others with a shuffle alone.
    run.clocks.pass_on(sources, run.threads)
    for at in first(takes_part == 0):
        what = f"shuffles from lane {source[at]}, which takes no part"
        run[at].suspect(what, "let that lane run it too, or drop what comes from it")
    garbage = np.uint32(run.machine.launch.garbage * 0x01010101)
    return np.where(takes_part, _by_thread(run, a)[sources], garbage), p


@executes(warp.Vote)
def vote(run: Run, op: warp.Vote, a: Array, membermask: Array) -> Array:
    ayes = _ballot(run, a) & membermask
    if op.mode in ("ballot", "any"):
        return ayes if op.mode == "ballot" else ayes != 0
    are_all = _ballot(run, ~a) & membermask == 0
    return are_all if op.mode == "all" else are_all | (ayes == 0)


@executes(warp.MatchAny)
def match_any(run: Run, op: warp.MatchAny | warp.MatchAll, a: Array, membermask: Array) -> Array:
    warps = _by_thread(run, a).reshape(-1, WARP)
    return lane_bits(warps[run.threads // WARP] == a[:, None]) & _ballot(run) & membermask


@executes(warp.MatchAll)
def match_all(run: Run, op: warp.MatchAll, a: Array, membermask: Array) -> tuple[Array, Array]:
    alike = match_any(run, op, a, membermask)
    p = alike == _ballot(run) & membermask
    return np.where(p, alike, 0), p


executes(warp.Activemask)(lambda run, op: _ballot(run))


@executes(warp.Elect)
def elect(run: Run, op: warp.Elect, membermask: Array) -> tuple[Array, Array]:
    leader = _leader(run, membermask)
    return leader.astype(np.uint32), leader == run.lanes


def _in_order(bits: Array) -> Array:
    """Between the int32 bits of floats and integers in the same order, in both directions."""
    return bits ^ bits >> 31 & 0x7FFFFFFF


@executes(warp.Redux)
def reduce(run: Run, op: warp.Redux, src: Array, membermask: Array) -> Array:
    values = src
    if op.type == "f32":
        # A NaN is ordered so that it wins with `.NaN`, and else loses.
        nan = np.iinfo(np.int32).max if op.nan == (op.op == "max") else np.iinfo(np.int32).min
        ordered = _in_order((np.abs(src) if op.abs else src).view(np.int32))
        values = np.where(np.isnan(src), np.int32(nan), ordered)
    leaders = run.threads - run.lanes + _leader(run, membermask)
    totals, is_led = _by_thread(run, values).copy(), leaders != run.threads
    _REDUCTIONS[op.op].at(totals, leaders[is_led], values[is_led])
    if op.type != "f32":
        return totals[leaders]
    bits = _in_order(totals[leaders])
    bits[np.isnan(bits.view(np.float32))] = FORMATS["f32"].all_ones
    return bits.view(np.float32)
