"""`tcgen05.mma`. Each quarter of a block's lanes works out its own part of D."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

import attrs
import numpy as np

from ptxasm.descriptors import (
    BlockScaleDescriptor,
    DescriptorError,
    InstructionDescriptor,
    SharedDescriptor,
)
from ptxasm.ops import tcgen05
from ptxasm.ops._fragments import BITS
from ptxasm.ops.tcgen05._idesc import SCALED, UNSCALED
from ptxasm.sim.clocks import Track
from ptxasm.sim.formats import split
from ptxasm.sim.run import Run
from ptxasm.sim.semantics import Array, NotModelledError, executes
from ptxasm.sim.shape import WARP
from ptxasm.sim.tensor.cells import LANES, TensorMemory, blocks_of, rectangles, split_address
from ptxasm.sim.tensor.products import kept, multiplied, numbers, rounded, scaled, unpadded
from ptxasm.sim.tensor.tiles import Tile, by_rows, decoded, read_tiles

_Sparse = tcgen05.MmaSparse | tcgen05.MmaSparseBlockScale | tcgen05.MmaWsSparse
_Stationary = tcgen05.MmaWs | tcgen05.MmaWsSparse
_QUARTERS = LANES // WARP
#: CUTLASS leaves the byte at which the scales start in the top bits of their address.
_SCALE_ADDRESS = (1 << 30) - 1


@lru_cache(maxsize=1024)
def _described(op: Any, idesc: int) -> Any:
    kind = (UNSCALED | SCALED)[op.kind]
    type = next(iter(kind.inputs))
    given = {"kind": op.kind, "cta_group": op.cta_group, "m": 128, "n": 64}
    given |= {"atype": type, "btype": type}
    blank: InstructionDescriptor | BlockScaleDescriptor
    if op.kind in SCALED:
        blank = BlockScaleDescriptor(**given, stype="ue8m0", target="sm_100a")
    else:
        blank = InstructionDescriptor(**given, dtype=kind.others[0], ws=isinstance(op, _Stationary))  # type: ignore[arg-type]
    fields = decoded(blank.layout(), idesc)
    is_newer = fields.pop("_has_second_sparsity", False) or fields.get("scale_a_lanes") == LANES
    if fields.pop("_dense_k") != blank._dense_k or is_newer or fields.get("stype") == "ue5m3":
        raise NotModelledError(f"the simulator lacks what idesc {idesc:#x} needs past sm_100a")
    if fields["sparse"] != isinstance(op, _Sparse):
        raise DescriptorError(
            f"it is that of a {'sparse' if fields['sparse'] else 'dense'} product"
        )
    return attrs.evolve(blank, **fields)


class _Issue:
    """A product with one `idesc`, in different blocks. Arrays go by block, quarter, row, column."""

    def __init__(self, run: Run, op: Any, threads: Array, operands: dict[str, Array]) -> None:
        self.run, self.op, self.memory = run, op, run.state(TensorMemory)
        try:
            self.idesc = idesc = _described(op, bits := int(operands["idesc"][0]))
        except DescriptorError as error:
            what = f"gives the idesc {bits:#x}, but {error.cause}"
            run.fail("operand", threads[0], what, "make it with ptxasm.descriptors")
        self.blocks = blocks_of(run, threads, op.cta_group)
        self.threads = threads.repeat(op.cta_group)
        self.operands = {name: value.repeat(op.cta_group, 0) for name, value in operands.items()}
        #: The rows of D in a block, and the room for an element of A or B.
        self.rows, self.bits = idesc.m // op.cta_group, 256 // idesc._dense_k
        # With too few rows for all lanes, either half of each quarter is idle, or the columns of D
        # are dealt out to the quarters.
        is_dealt = isinstance(op, _Stationary) or (op.cta_group == 2 and not idesc.sparse)
        self.height = WARP if is_dealt else self.rows // _QUARTERS
        parts, self.row_of = np.divmod(np.arange(_QUARTERS * self.height), self.rows)
        self.width = idesc.n // (parts[-1] + 1)
        self.column_of = parts[:: self.height, None] * self.width + np.arange(self.width)
        self.lanes = (np.arange(0, LANES, WARP)[:, None] + np.arange(self.height)).ravel()

    def execute(self) -> None:
        op, idesc, columns = self.op, self.idesc, None
        a, b = self._a(), self._b()
        if op.kind in SCALED:
            a = scaled(a, self._scales("scale_a", idesc.scale_a_id, self.row_of), idesc.stype)
            own = np.tile(np.arange(self.width), _QUARTERS)
            b = scaled(b, self._scales("scale_b", idesc.scale_b_id, own), idesc.stype)
        if idesc.sparse:
            columns = kept(self.run, self.threads, self._metadata(), self.bits)
        sums = multiplied(-a if idesc.negate_a != idesc.negate_b else a, b, columns)
        sums, dtype = sums.reshape(len(a), -1, self.width), getattr(idesc, "dtype", "f32")
        where, adds = self._where(self.operands["d"], self.width), self.operands["enable_input_d"]
        self.memory.use(
            self.run, Track.MMA, self.threads, *where, "adds to" if adds[0] else "writes"
        )
        at = rectangles(*where)
        old = self.memory.cells[at]
        if adds[0]:
            halvings = int(self.operands.get("scale_input_d", [0])[0])
            sums += numbers(old, dtype) / 2**halvings
        new = rounded(sums, dtype, getattr(idesc, "saturate", False))
        if (masks := self.operands.get("disable_output_lane")) is not None and masks.any():
            flags = split(masks, 1).reshape(len(masks), op.cta_group, LANES)
            is_off = flags[
                np.arange(len(masks))[:, None], self.blocks[:, None] % op.cta_group, where[1]
            ]
            new = np.where(is_off[..., None], old, new)
        self.memory.cells[at] = new

    def _where(self, addresses: Array, count: int) -> tuple[Array, Array, Array]:
        lane, column = split_address(addresses)
        return self.blocks, lane[:, None] + self.lanes, column[:, None] + np.arange(count)

    def _cells(self, addresses: Array, count: int, bits: int) -> Array:
        cells = self.memory.read(self.run, Track.MMA, self.threads, *self._where(addresses, count))
        return split(cells, bits).reshape(len(cells), _QUARTERS, self.height, -1)

    def _shared(self, name: str, type: str, rows: int, depth: int, is_transposed: bool) -> Array:
        tile = Tile(SharedDescriptor, rows, depth, self.bits, is_transposed)
        data = read_tiles(self.run, tile, self.operands[name], self.threads, self.blocks)
        return numbers(
            by_rows(tile, unpadded(data, BITS[type]) if BITS[type] < self.bits else data), type
        )

    def _a(self) -> Array:
        idesc = self.idesc
        if self.op.a_in_tmem:
            codes = self._cells(self.operands["a"], 8, self.bits)
            return numbers(codes, idesc.atype, in_bytes=self.bits == 8)
        a = self._shared("a", idesc.atype, self.rows, idesc._dense_k, idesc.transpose_a)
        return a[:, self.row_of.reshape(_QUARTERS, -1)]

    def _b(self) -> Array:
        """Each block of a pair holds half of the columns, and both use them all."""
        idesc, blocks = self.idesc, self.op.cta_group
        depth = idesc._dense_k * (1 + idesc.sparse)
        b = self._shared("b_desc", idesc.btype, idesc.n // blocks, depth, idesc.transpose_b)
        return b.reshape(-1, idesc.n, depth).repeat(blocks, 0)[:, self.column_of]

    def _scales(self, name: str, byte: int, indices: Array) -> Array:
        """Each quarter has those of row or column i in its lane i % 32, and its column i // 32."""
        is_fine = self.op.scale_vectorsize in ("block16", "scale_vec::4X")
        count = self.idesc._dense_k // (16 if is_fine else 32)
        if byte % count:
            what = f"takes {count} scales from byte {byte} of {name}"
            self.run.fail("operand", self.threads[0], what, f"give an id that {count} divides")
        column, lane = np.divmod(indices.reshape(_QUARTERS, -1, 1), WARP)
        cells = self._cells(self.operands[name] & _SCALE_ADDRESS, column.max() + 1, 8)
        return cells[
            :, np.arange(_QUARTERS)[:, None, None], lane, 4 * column + byte + np.arange(count)
        ]

    def _metadata(self) -> Array:
        if self.height < WARP:
            raise NotModelledError("the simulator lacks a sparse product of 64 rows to a block")
        addresses = self.operands["sp_meta"]
        if self.bits < 16:
            return self._cells(addresses, 2, 4)
        # Lanes i and i + 8 each hold half of the chunks of both their rows.
        chunks = self._cells(addresses + self.idesc.sparsity_selector, 1, 4)
        return chunks.reshape(-1, 2, 8, 2, 4).swapaxes(1, 3).reshape(chunks.shape)


@executes(
    tcgen05.Mma, tcgen05.MmaSparse, tcgen05.MmaBlockScale, tcgen05.MmaSparseBlockScale,
    tcgen05.MmaWs, tcgen05.MmaWsSparse,
)  # fmt: skip
def product(run: Run, op: Any, **given: Any) -> None:
    operands = {name: np.stack(v, 1) if isinstance(v, list) else v for name, v in given.items()}
    if op.kind == "ti16" or getattr(op, "ashift", False) or getattr(op, "decompress", False):
        raise NotModelledError("the simulator lacks .kind::ti16, .ashift and .decompress")
    if np.any(operands.get("zero_column_mask_desc", 0)):
        raise NotModelledError("the simulator lacks a mask of zero columns")
    # Each thread starts a product of its own, so those of one block go one after another.
    groups = run.machine.block_of[run.threads] // op.cta_group
    turns = np.arange(len(groups)) - np.searchsorted(groups, groups)
    keys = turns << 33 | operands["idesc"].astype(int) << 1 | operands["enable_input_d"]
    for key in np.unique(keys):
        own = {name: value[keys == key] for name, value in operands.items()}
        _Issue(run, op, run.threads[keys == key], own).execute()
