"""Tensor copies. `boxes` has their geometry, and they complete as bulk copies do."""

from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np

from ptxasm.errors import PtxError
from ptxasm.ops import bulk, tma
from ptxasm.sim.boxes import UNIT, BadMapError, Box, decoded
from ptxasm.sim.formats import OOB_NAN, encode
from ptxasm.sim.grouping import Index, each, first
from ptxasm.sim.ops.bulk import READING, WRITING, deliveries, put, send, units
from ptxasm.sim.ops.cp_async import load_starts
from ptxasm.sim.ops.tensormap import peek, use
from ptxasm.sim.run import Run
from ptxasm.sim.semantics import Array, NotModelledError, executes, ignores, refuse
from ptxasm.sim.shape import WARP
from ptxasm.sim.swizzle import swizzled
from ptxasm.sim.timeline import Track

_NANS = np.full(UNIT // 2, OOB_NAN, np.uint16).view(np.uint8)

ignores(tma.Prefetch, tma.ApplyPriority)


def _boxes(
    run: Run, op: Any, shared: Array, maps: Array, coords: list[Array], offsets: Any = None
) -> Iterator[tuple[Index, Box, Array, Array]]:
    """For the threads that have equal maps: which they are, the box, and what it locates."""
    refuse("the overrides of a tensor map", op.override_address)
    run.check_alignment(shared, 128)
    starts = np.array(coords, np.int64).T
    for encoded, at in each(peek(run, maps)):
        try:
            box = decoded(encoded, op.dim, op.load_mode or "tile")
            located = box.locate(starts[at], np.array(offsets).T[at] if offsets else None)
        except BadMapError as fault:
            what = f"cannot use the tensor map at {maps[at][0]:#x}: {fault}"
            run[at].fail("trap", what, "check how the map is made and passed")
        multiple = 128 if box.shared_row > box.row else 8 * UNIT // box.bits
        for wrong in first(starts[at, 0] % multiple > 0):
            what = f"starts a box of {box.type} at the innermost coordinate {starts[at][wrong, 0]}"
            run[at][wrong].fail("misaligned", what, f"make that a multiple of {multiple}")
        yield at, box, *located


@executes(tma.Load)
def load(run: Run, op: tma.Load, dst: Array, tensor_map: Array, mbar: Array, **given: Any) -> None:
    places = given["coords"], given.get("im2col_info")
    for at, box, addresses, counts in _boxes(run, op, dst, tensor_map, *places):
        masks = given["cta_mask"][at] if "cta_mask" in given else None
        count = addresses.shape[1] * UNIT
        for own, targets, manner in deliveries(run[at], op, dst[at], mbar[at], masks, count):
            part, inside = run[at][own], counts[own].ravel()
            use(part, tensor_map[at][own], manner._replace(also_by=Track.BULK_READ))
            data = load_starts(part, addresses[own].ravel(), UNIT, inside, manner)
            data = _as_loaded(box, data, inside)
            targets = swizzled(units(targets, data.size // len(part)), box.swizzle, box.atom)
            part.store(op.space, targets, data, manner)


def _as_loaded(box: Box, data: Array, counts: Array) -> Array:
    if box.type.endswith(".ftz") and first((data.view(np.uint32) << 1) - 1 < 0xFFFFFF):
        raise NotModelledError(f"the manual does not say how a subnormal {box.type} is loaded")
    if box.type.startswith("tf32"):
        values = data.view(np.float32)
        rounded = encode(values.astype(np.float64), "tf32")
        data = np.where(np.isnan(values), data.view(np.uint32), rounded).view(np.uint8)
    if box.fills_nan:
        data = np.where(np.arange(UNIT) < counts[:, None], data, _NANS)
    if box.shared_row > box.row:
        # The padding that follows each 16 elements holds no zeros, which could look right.
        packed = data.reshape(-1, 2 * box.bits)
        data = np.pad(packed, [(0, 0), (0, UNIT - 2 * box.bits)], constant_values=0xFF)
    return data


@executes(tma.Store, tma.Reduce)
def store(run: Run, op: Any, tensor_map: Array, coords: Any, src: Array, **hints: Array) -> None:
    """A unit that starts in the tensor is written whole, as on an H100."""
    if not isinstance(op, tma.Reduce):
        # CuTe DSL lets a whole warp run one store, of which ptxas makes a single copy.
        operands = np.array([run.threads // WARP, tensor_map, src, *coords], np.int64)
        new = np.append(True, np.diff(operands).any(0))
        run, tensor_map, src, coords = run[new], tensor_map[new], src[new], [c[new] for c in coords]
    lowest = np.min(coords[:1] if op.load_mode == "tile::scatter4" else coords, 0)
    for wrong in first(lowest < 0):
        what = f"stores a box at the coordinate {lowest[wrong]}"
        run[wrong].fail("out-of-bounds", what, "only a load may start below 0")
    for at, box, addresses, counts in _boxes(run, op, src, tensor_map, coords):
        use(run[at], tensor_map[at], READING)
        if box.type == "b4x16_p64":
            run[at].fail("trap", "stores b4x16_p64", "that type is only for loads")
        sources = units(src[at], addresses.shape[1] * UNIT * box.shared_row // box.row)
        data, kept = send(run[at], swizzled(sources, box.swizzle, box.atom)), counts.ravel() > 0
        if box.shared_row > box.row:  # Each byte has 6 bits of data.
            bits = np.unpackbits(data.reshape(-1, 1), 1, box.bits, "little")
            data = np.packbits(bits, bitorder="little").reshape(-1, UNIT)
        combining = _reduction(op.op, box.type) if isinstance(op, tma.Reduce) else None
        part = run[at].over(data)[kept]
        put(part, combining, "global", addresses.ravel()[kept], data[kept], WRITING)


@cache
def _reduction(op: Any, type: str) -> bulk.Reduce:
    """The bulk reduction that combines elements in the same way."""
    name: Any = f"b{type[1:]}" if op in ("and", "or", "xor") and type[0] in "us" else type
    noftz = op == "add" and name in ("f16", "bf16", "f32")
    try:
        return bulk.Reduce(op=op, type=name.removesuffix(".ftz"), noftz=noftz)
    except PtxError:
        raise NotModelledError(f"the manual has no .{op} for a tensor of {type}") from None
