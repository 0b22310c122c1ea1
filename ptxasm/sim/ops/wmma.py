"""`wmma`. The manual leaves its layouts open, so they are those of `mma`, made larger."""

from __future__ import annotations

import numpy as np

from ptxasm.fragments import Fragment
from ptxasm.fragments.layouts import accumulator, factor
from ptxasm.ops import wmma
from ptxasm.ops._fragments import BITS, dimensions
from ptxasm.sim.formats import split
from ptxasm.sim.run import Run
from ptxasm.sim.semantics import Array, executes
from ptxasm.sim.shape import WARP
from ptxasm.sim.tensor.products import fused, multiplied, numbers, rounded
from ptxasm.sim.tensor.registers import agreed, gathered, scattered


def _layout(shape: str, matrix: str, type: str) -> Fragment:
    m, n, k = dimensions(shape)
    if matrix == "b":
        return factor(n, k, BITS[type]).transposed()
    return factor(m, k, BITS[type]) if matrix == "a" else accumulator(m, n, BITS[type])


def _meet(run: Run) -> None:
    """No lane owns an element, so the access is the whole warp's."""
    warps = np.arange(len(run.threads)) // WARP
    run.clocks.adopt(run.threads, run.clocks.joined(run.threads, warps), warps)


def _pieces(run: Run, stored: Fragment, p: Array, stride: Array | None) -> tuple[Array, int, Array]:
    """The address of each piece of each row, the size of a piece, and the thread for each."""
    width = stored.columns * stored.bits // 8
    size, starts = min(width, 16), agreed(run, "p", p, WARP).astype(int)
    elements = stored.columns if stride is None else agreed(run, "stride", stride, WARP).astype(int)
    rows = starts[:, None] + np.outer(elements, np.arange(stored.rows)) * stored.bits // 8
    addresses = rows[..., None] + np.arange(0, width, size)
    return addresses.ravel(), size, run.threads[::WARP].repeat(addresses[0].size)


@executes(wmma.Load, together=WARP)
def load(run: Run, op: wmma.Load, p: Array, stride: Array | None = None) -> list[Array]:
    layout = _layout(op.shape, op.matrix, op.type)
    stored = layout if op.layout == "row" else layout.transposed()
    addresses, size, threads = _pieces(run, stored, p, stride)
    _meet(run)
    data = run.load(op.space, addresses, size, threads=threads)
    _meet(run)
    codes = split(data.view(np.uint64), stored.bits).reshape(len(p) // WARP, -1)
    # Several lanes hold each element of an f16 factor. Here a lane holds it several times.
    return scattered(stored, codes) * (len(run.operation.atoms["r"]) // stored.registers)


@executes(wmma.Store, together=WARP)
def store(run: Run, op: wmma.Store, p: Array, r: list[Array], stride: Array | None = None) -> None:
    layout = _layout(op.shape, "d", op.type)
    stored = layout if op.layout == "row" else layout.transposed()
    addresses, size, threads = _pieces(run, stored, p, stride)
    _meet(run)
    run.store(
        op.space, addresses, gathered(stored, r).view("u1").reshape(-1, size), threads=threads
    )
    _meet(run)


@executes(wmma.Mma, together=WARP)
def product(run: Run, op: wmma.Mma, a: list[Array], b: list[Array], c: list[Array]) -> list[Array]:
    def matrix(name: str, registers: list[Array], type: str) -> Array:
        layout = _layout(op.shape, name, type)
        return numbers(gathered(layout, registers[: layout.registers]), type)

    type = op.atype or "f16"
    x, y, sums = matrix("a", a, type), matrix("b", b, type).swapaxes(1, 2), matrix("c", c, op.ctype)
    sums = fused(x, y, sums, op.rnd) if type == "f64" else sums + multiplied(x, y, None, op.bit_op)
    return scattered(_layout(op.shape, "d", op.dtype), rounded(sums, op.dtype, op.satfinite))
