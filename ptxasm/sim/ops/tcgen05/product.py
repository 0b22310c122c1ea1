"""`tcgen05.mma`. Each quarter of a block's lanes works out its own part of D."""

from functools import lru_cache
from typing import Any, get_args

import attrs
import numpy as np

from ptxasm import descriptors
from ptxasm.ops import tcgen05
from ptxasm.ops._fragments import BITS
from ptxasm.ops.tcgen05._idesc import SCALED, UNSCALED
from ptxasm.sim.formats import split
from ptxasm.sim.grouping import each
from ptxasm.sim.run import Run
from ptxasm.sim.semantics import Array, executes, refuse
from ptxasm.sim.shape import WARP
from ptxasm.sim.tensor.cells import LANES, TensorMemory, area, blocks_of
from ptxasm.sim.tensor.products import kept, multiplied, numbers, rounded, scaled, unpadded
from ptxasm.sim.tensor.tiles import Tile, by_rows, decoded, read_tiles
from ptxasm.sim.timeline import Track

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
    blank: Any
    if op.kind in SCALED:
        blank = descriptors.BlockScaleDescriptor(**given, stype="ue8m0", target="sm_100a")
    else:
        given |= {"dtype": kind.others[0], "ws": isinstance(op, _Stationary)}
        blank = descriptors.InstructionDescriptor(**given)
    fields = decoded(blank.layout(), idesc)
    is_newer = fields.pop("_has_second_sparsity", False) or fields.get("scale_a_lanes") == LANES
    is_newer |= fields.pop("_dense_k") != blank._dense_k or fields.get("stype") == "ue5m3"
    refuse(f"what idesc {idesc:#x} needs past sm_100a", is_newer)
    if (is_sparse := fields["sparse"]) != isinstance(op, _Sparse):
        raise descriptors.DescriptorError(f"its product is {'sparse' if is_sparse else 'dense'}")
    return attrs.evolve(blank, **fields)


class _Issue:
    """A product with one `idesc`, in different blocks. Arrays go by block, quarter, row, column."""

    def __init__(self, run: Run, op: Any, operands: dict[str, Array]) -> None:
        self.op, self.memory = op, run.state(TensorMemory)
        try:
            self.idesc = idesc = _described(op, bits := int(operands["idesc"][0]))
        except descriptors.DescriptorError as error:
            what = f"gives the idesc {bits:#x}, but {error.cause}"
            run.fail("operand", what, "make it with ptxasm.descriptors")
        self.blocks = blocks_of(run, op.cta_group)
        self.run = run.over(self.blocks)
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
            columns = kept(self.run, a, self._metadata(), self.bits)
        sums = multiplied(-a if idesc.negate_a != idesc.negate_b else a, b, columns)
        sums, dtype = sums.reshape(len(a), -1, self.width), getattr(idesc, "dtype", "f32")
        at = area(self.blocks, self.operands["d"], self.lanes, np.arange(self.width))
        adds = self.operands["enable_input_d"]
        self.memory.use(self.run, Track.MMA, at, "adds to" if adds[0] else "writes")
        old = self.memory.cells[at]
        if adds[0]:
            halvings = int(self.operands.get("scale_input_d", [0])[0])
            sums += numbers(old, dtype) / 2**halvings
        new = rounded(sums, dtype, getattr(idesc, "saturate", False))
        if (masks := self.operands.get("disable_output_lane")) is not None and masks.any():
            flags = split(masks, 1).reshape(len(masks), op.cta_group, LANES)
            is_off = flags[np.arange(len(masks))[:, None, None], at.blocks % op.cta_group, at.lanes]
            new = np.where(is_off, old, new)
        self.memory.cells[at] = new

    def _cells(self, addresses: Array, count: int, bits: int) -> Array:
        at = area(self.blocks, addresses, self.lanes, np.arange(count))
        self.memory.use(self.run, Track.MMA, at, "reads")
        return split(self.memory.cells[at], bits).reshape(len(self.run), _QUARTERS, self.height, -1)

    def _shared(self, name: str, type: str, rows: int, depth: int, is_transposed: bool) -> Array:
        refuse("a transposed tile of part of 16 bytes", is_transposed and rows * self.bits % 128)
        tile = Tile(descriptors.SharedDescriptor, rows, depth, self.bits, is_transposed)
        data = read_tiles(self.run, tile, self.operands[name], self.blocks)
        data = unpadded(data, BITS[type]) if BITS[type] < self.bits else data
        return numbers(by_rows(tile, data), type)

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
            self.run.fail("operand", what, f"give an id that {count} divides")
        column, lane = np.divmod(indices.reshape(_QUARTERS, -1, 1), WARP)
        cells = self._cells(self.operands[name] & _SCALE_ADDRESS, column.max() + 1, 8)
        quarters = np.arange(_QUARTERS)[:, None, None]
        return cells[:, quarters, lane, 4 * column + byte + np.arange(count)]

    def _metadata(self) -> Array:
        refuse("a sparse product of 64 rows to a block", self.height < WARP)
        addresses = self.operands["sp_meta"]
        if self.bits < 16:
            return self._cells(addresses, 2, 4)
        # Lanes i and i + 8 each hold half of the chunks of both their rows.
        chunks = self._cells(addresses + self.idesc.sparsity_selector, 1, 4)
        return chunks.reshape(-1, 2, 8, 2, 4).swapaxes(1, 3).reshape(chunks.shape)


@executes(tcgen05.Mma, tcgen05.MmaBlockScale, tcgen05.MmaWs, *get_args(_Sparse))
def product(run: Run, op: Any, **given: Any) -> None:
    operands = {name: np.stack(v, 1) if isinstance(v, list) else v for name, v in given.items()}
    is_newer = op.kind == "ti16" or getattr(op, "ashift", False) or getattr(op, "decompress", False)
    refuse(".kind::ti16, .ashift and .decompress", is_newer)
    refuse("a mask of zero columns", np.any(operands.get("zero_column_mask_desc", 0)))
    # Each thread starts a product of its own, so those of one block go one after another.
    groups = run.blocks // op.cta_group
    turns = np.arange(len(groups)) - np.searchsorted(groups, groups)
    keys = turns << 33 | operands["idesc"].astype(int) << 1 | operands["enable_input_d"]
    for _, at in each(keys):
        _Issue(run[at], op, {name: value[at] for name, value in operands.items()}).execute()
