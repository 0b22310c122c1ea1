"""`wmma`. The manual leaves its layouts open, so they are those of `mma`, made larger."""

from typing import Any

import numpy as np

from ptxasm.fragments import Fragment
from ptxasm.fragments.layouts import accumulator, factor
from ptxasm.ops import wmma
from ptxasm.ops._fragments import BITS, dimensions
from ptxasm.sim.formats import split
from ptxasm.sim.run import Run
from ptxasm.sim.semantics import Array, executes
from ptxasm.sim.shape import WARP
from ptxasm.sim.tensor.products import accumulated, numbers
from ptxasm.sim.tensor.registers import gathered, scattered


def _layout(shape: str, matrix: str, type: str) -> Fragment:
    m, n, k = dimensions(shape)
    if matrix == "b":
        return factor(n, k, BITS[type]).transposed()
    return factor(m, k, BITS[type]) if matrix == "a" else accumulator(m, n, BITS[type])


def _pieces(run: Run, op: Any, matrix: str, p: Array, stride: Any) -> tuple[Fragment, Array, int]:
    """The layout as it is stored, the address of each piece of each row, and a piece's size."""
    layout = _layout(op.shape, matrix, op.type)
    stored = layout if op.layout == "row" else layout.transposed()
    width = stored.columns * stored.bits // 8
    size, starts = min(width, 16), run.agreed("p", p).astype(int)
    elements = stored.columns if stride is None else run.agreed("stride", stride).astype(int)
    rows = starts[:, None] + np.outer(elements, np.arange(stored.rows)) * stored.bits // 8
    return stored, (rows[..., None] + np.arange(0, width, size)).ravel(), size


@executes(wmma.Load, together=WARP)
def load(run: Run, op: wmma.Load, p: Array, stride: Array | None = None) -> list[Array]:
    stored, addresses, size = _pieces(run, op, op.matrix, p, stride)
    with run.as_warps() as leaders:  # No lane owns an element.
        data = leaders.load(op.space, addresses, size)
    codes = split(data.view(np.uint64), stored.bits).reshape(len(leaders), -1)
    # Several lanes hold each element of an f16 factor. Here a lane holds it several times.
    return scattered(stored, codes) * (len(run.operation.atoms["r"]) // stored.registers)


@executes(wmma.Store, together=WARP)
def store(run: Run, op: wmma.Store, p: Array, r: list[Array], stride: Array | None = None) -> None:
    stored, addresses, size = _pieces(run, op, "d", p, stride)
    with run.as_warps() as leaders:
        leaders.store(op.space, addresses, gathered(stored, r).view("u1").reshape(-1, size))


@executes(wmma.Mma, together=WARP)
def product(run: Run, op: wmma.Mma, a: list[Array], b: list[Array], c: list[Array]) -> list[Array]:
    def matrix(name: str, registers: list[Array], type: str) -> Array:
        layout = _layout(op.shape, name, type)
        return numbers(gathered(layout, registers[: layout.registers]), type)

    type = op.atype or "f16"
    x, y, sums = matrix("a", a, type), matrix("b", b, type).swapaxes(1, 2), matrix("c", c, op.ctype)
    return scattered(_layout(op.shape, "d", op.dtype), accumulated(op, x, y, sums))
