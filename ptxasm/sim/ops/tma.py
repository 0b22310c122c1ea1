"""Tensor copies. `boxes` has their geometry, and they complete as bulk copies do."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache, partial

import numpy as np

from ptxasm.errors import PtxError
from ptxasm.ops import bulk, tma
from ptxasm.sim import formats
from ptxasm.sim.boxes import UNIT, BadMapError, Box, decoded
from ptxasm.sim.clocks import Manner, Track
from ptxasm.sim.ops.bulk import READING, WRITING, alike, put, send, to_shared, units
from ptxasm.sim.ops.cp_async import load_starts
from ptxasm.sim.ops.tensormap import peek, use
from ptxasm.sim.run import Run
from ptxasm.sim.semantics import Array, NotModelledError, computes, executes
from ptxasm.sim.spaces import check_alignment
from ptxasm.sim.swizzle import swizzled

_ALIGNMENT = 128
#: A NaN in each float format.
_NANS = np.full(UNIT // 2, 0x7FF7, np.uint16).view(np.uint8)


def _boxes(
    run: Run,
    op: tma.Load | tma.Store,
    shared: Array,
    maps: Array,
    coords: list[Array],
    offsets: list[Array] | None = None,
) -> Iterator[tuple[Array, Box, Array, Array | None]]:
    """For the threads that have equal maps: which they are, the box, and what it locates."""
    if op.override_address:
        raise NotModelledError("the simulator lacks the overrides of a tensor map")
    check_alignment(run, shared, run.threads, _ALIGNMENT)
    encoded, starts = peek(run, maps), np.stack(coords, 1).astype(np.int64)
    for at in alike(encoded):
        try:
            box = decoded(encoded[at[0]].tobytes(), op.dim, op.load_mode or "tile")
            located = box.locate(starts[at], np.stack(offsets, 1)[at] if offsets else None)
        except BadMapError as fault:
            what = f"cannot use the tensor map at {maps[at[0]]:#x}: {fault}"
            run.fail("trap", run.threads[at[0]], what, "check how the map is made and passed")
        multiple = 128 if box.shared_row > box.row else 8 * UNIT // box.bits
        for wrong in at[starts[at, 0] % multiple > 0][:1]:
            what = f"starts a box of {box.type} at the innermost coordinate {starts[wrong, 0]}"
            run.fail("misaligned", run.threads[wrong], what, f"make that a multiple of {multiple}")
        yield at, box, *located


@executes(tma.Load)
def load(
    run: Run,
    op: tma.Load,
    dst: Array,
    tensor_map: Array,
    coords: list[Array],
    mbar: Array,
    im2col_info: list[Array] | None = None,
    cta_mask: Array | None = None,
    **unused: Array,
) -> None:
    for at, box, addresses, counts in _boxes(run, op, dst, tensor_map, coords, im2col_info):
        part = Run(run.machine, run.operation, run.threads[at])
        fetch = partial(_fetch, part, tensor_map[at], box, addresses, counts)
        masks, count = None if cta_mask is None else cta_mask[at], addresses.size // len(at) * UNIT
        place = partial(swizzled, span=box.swizzle, atom=box.atom)
        to_shared(part, op, dst[at], mbar[at], masks, fetch, count, place)


def _fetch(
    run: Run,
    maps: Array,
    box: Box,
    addresses: Array,
    counts: Array | None,
    at: Array,
    manner: Manner,
) -> Array:
    use(run, maps[at], run.threads[at], manner._replace(also_by=Track.BULK_READ))
    addresses = addresses.reshape(len(maps), -1)[at].ravel()
    counts = None if counts is None else counts.reshape(len(maps), -1)[at].ravel()
    threads = run.threads[at].repeat(len(addresses) // len(at))
    data = load_starts(run, addresses, UNIT, counts, manner, threads)
    if box.type.endswith(".ftz") and ((data.view(np.uint32) << 1) - 1 < 0xFFFFFF).any():
        raise NotModelledError(f"the manual does not say how a subnormal {box.type} is loaded")
    if box.type.startswith("tf32"):
        values = data.view(np.float32)
        rounded = formats.encode(values.astype(np.float64), "tf32")
        data = np.where(np.isnan(values), data.view(np.uint32), rounded).view(np.uint8)
    if box.fills_nan and counts is not None:
        data = np.where(np.arange(UNIT) < counts[:, None], data, _NANS)
    if box.shared_row > box.row:
        # The padding that follows each 16 elements holds no zeros, which could look right.
        packed = data.reshape(-1, 2 * box.bits)
        data = np.pad(packed, [(0, 0), (0, UNIT - 2 * box.bits)], constant_values=0xFF)
    return data


@executes(tma.Store, tma.Reduce)
def store(
    run: Run, op: tma.Store, tensor_map: Array, coords: list[Array], src: Array, **unused: Array
) -> None:
    """A unit that starts in the tensor is written whole, as on an H100."""
    lowest = np.min(coords[:1] if op.load_mode == "tile::scatter4" else coords, 0)
    if lowest.min() < 0:
        what, cure = (
            f"stores a box at the coordinate {lowest.min()}",
            "only a load may start below 0",
        )
        run.fail("out-of-bounds", run.threads[lowest.argmin()], what, cure)
    for at, box, addresses, counts in _boxes(run, op, src, tensor_map, coords):
        use(run, tensor_map[at], run.threads[at], READING)
        if box.type == "b4x16_p64":
            run.fail("trap", run.threads[at[0]], "stores b4x16_p64", "that type is only for loads")
        size = len(addresses) // len(at) * UNIT * box.shared_row // box.row
        sources = swizzled(units(src[at], size), box.swizzle, box.atom)
        data = send(run, sources, run.threads[at].repeat(size // UNIT))
        if box.shared_row > box.row:  # Each byte has 6 bits of data.
            bits = np.unpackbits(data.reshape(-1, 1), 1, box.bits, "little")
            data = np.packbits(bits, bitorder="little").reshape(-1, UNIT)
        threads = run.threads[at].repeat(len(addresses) // len(at))
        kept = slice(None) if counts is None else counts > 0
        combining = _reduction(op.op, box.type) if isinstance(op, tma.Reduce) else None
        put(run, "global", addresses[kept], data[kept], WRITING, threads[kept], combining)


@cache
def _reduction(op: str, type: str) -> bulk.Reduce:
    """The bulk reduction that combines elements in the same way."""
    name = f"b{type[1:]}" if op in ("and", "or", "xor") and type[0] in "us" else type
    noftz = op == "add" and name in ("f16", "bf16", "f32")
    try:
        return bulk.Reduce(op=op, type=name.removesuffix(".ftz"), noftz=noftz)  # type: ignore[arg-type]
    except PtxError:
        raise NotModelledError(f"the manual has no .{op} for a tensor of {type}") from None


@computes(tma.Prefetch, tma.ApplyPriority)
def prefetch(op: tma.Prefetch | tma.ApplyPriority, **operands: Array) -> None:
    """There are no caches."""
