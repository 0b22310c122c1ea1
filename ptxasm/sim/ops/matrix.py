"""`ldmatrix`, `stmatrix` and `movmatrix`."""

from ptxasm.fragments import Fragment
from ptxasm.ops import matrix
from ptxasm.sim.formats import unsigned
from ptxasm.sim.run import Run
from ptxasm.sim.semantics import Array, executes, refuse
from ptxasm.sim.shape import WARP
from ptxasm.sim.tensor.products import SOURCE_BITS, unpadded
from ptxasm.sim.tensor.registers import gathered, layouts_of, scattered

_ROW_BYTES = 16


def _of_rows(fragment: Fragment, values: Array) -> Array:
    """Of the lanes that point at a row."""
    return values.reshape(-1, WARP)[:, : fragment.rows].ravel()


@executes(matrix.Ldmatrix, together=WARP)
def ldmatrix(run: Run, op: matrix.Ldmatrix, p: Array) -> list[Array]:
    refuse("the source format .s4", op.src_fmt == "s4")
    r = layouts_of(op)["r"]
    rows = run.by(_of_rows(r, run.threads)).load(op.space, _of_rows(r, p), _ROW_BYTES)
    if op.src_fmt:
        rows = unpadded(rows, SOURCE_BITS[op.src_fmt])
    return scattered(r, rows.view(unsigned(r.bits)).reshape(-1, r.rows, r.columns))


@executes(matrix.Stmatrix, together=WARP)
def stmatrix(run: Run, op: matrix.Stmatrix, p: Array, r: list[Array]) -> None:
    layout = layouts_of(op)["r"]
    rows = gathered(layout, r).view("u1").reshape(-1, _ROW_BYTES)
    run.by(_of_rows(layout, run.threads)).store(op.space, _of_rows(layout, p), rows)


@executes(matrix.Movmatrix, together=WARP)
def movmatrix(run: Run, op: matrix.Movmatrix, a: Array) -> Array:
    layouts = layouts_of(op)
    return scattered(layouts["d"], gathered(layouts["a"], [a]))[0]
