"""The products of one warp."""

from typing import Any

import numpy as np

from ptxasm.fragments import Fragment
from ptxasm.ops import mma
from ptxasm.sim.grouping import first
from ptxasm.sim.run import Run
from ptxasm.sim.semantics import Array, executes
from ptxasm.sim.shape import WARP
from ptxasm.sim.tensor.products import accumulated, kept, numbers, scaled
from ptxasm.sim.tensor.registers import gathered, layouts_of, scattered


def _scales(run: Run, layout: Fragment, data: Array, selector: list[Array]) -> Array:
    """A row of scales for each row of A or column of B."""
    byte, thread = (run.agreed("selector", part).astype(int) for part in selector)
    count, lanes = layout.columns, WARP // layout.rows
    for at in first((byte % count > 0) | (byte > 3) | (thread >= lanes)):
        cure = f"give a byte below 4 that {count} divides, and a thread below {lanes}"
        run[at * WARP].fail("operand", f"selects {byte[at]}, {thread[at]}", cure)
    return gathered(layout, [data], (4 * thread + byte) // count)


@executes(mma.Mma, mma.MmaSparse, mma.MmaBlockScale, mma.MmaSparseBlockScale, together=WARP)
def product(run: Run, op: Any, a: Any, b: Any, c: Any, **more: Any) -> list[Array]:
    layouts, columns = layouts_of(op), None
    bits = layouts["a"].bits
    x = numbers(gathered(layouts["a"], a), op.atype, in_bytes=bits == 8)
    y = numbers(gathered(layouts["b"], b), op.btype, in_bytes=bits == 8).swapaxes(1, 2)
    sums = numbers(gathered(layouts["c"], c), op.ctype)
    if isinstance(op, mma.MmaBlockScale | mma.MmaSparseBlockScale):
        of_a, of_b = layouts["scale_a_data"], layouts["scale_b_data"].transposed()
        x = scaled(x, _scales(run, of_a, more["scale_a_data"], more["selector_a"]), op.stype)
        y = scaled(y, _scales(run, of_b, more["scale_b_data"], more["selector_b"]), op.stype)
    if isinstance(op, mma.MmaSparse | mma.MmaSparseBlockScale):
        metadata = gathered(layouts["e"], [more["e"]], more["f"][::WARP])
        is_rising = getattr(op, "variant", None) != "sp"
        columns = kept(run[::WARP], x, metadata, bits, rising=is_rising)
    if x.shape[1] > 16:  # Four products of 8 rows.
        x, y, sums = (np.reshape(part, (-1, 8, part.shape[2])) for part in (x, y, sums))
    d = accumulated(op, x, y, sums, columns)
    return scattered(layouts["d"], d.reshape(len(run) // WARP, -1))
