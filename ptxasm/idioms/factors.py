"""The sums of one product as the A operand of the next."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

import attrs

from ptxasm.builder.builder import Builder
from ptxasm.builder.snippet import Asm
from ptxasm.errors import OperandError
from ptxasm.fragments import Fragment, fragments_of
from ptxasm.fragments.layouts import Steps, across
from ptxasm.idioms._checks import require_choice, require_instance
from ptxasm.idioms._elements import require_fragment
from ptxasm.idioms.registers import pack_floats
from ptxasm.model.operands import Value
from ptxasm.ops import cvt, mma, tcgen05, wgmma
from ptxasm.ops._fragments import BITS
from ptxasm.types import bf16x2, f16x2, f32, u32

Factor = Literal["f16", "bf16", "tf32", "e4m3", "e5m2"]
_REGISTERS = {"f16": f16x2, "bf16": bf16x2, "tf32": u32, "e4m3": u32, "e5m2": u32}


def as_factor(
    fragment: Fragment, op: mma.Mma | wgmma.MmaAsync | tcgen05.St, dtype: Factor | None = None
) -> Asm:
    """`(acc) -> a`: round f32 sums to the A of the product `op`, one step along K after another.

    For an A in tensor memory, give the `tcgen05.St` that puts it there, and the `dtype`. Layouts
    between which elements would have to change threads are refused.
    """
    require_fragment(fragment)
    require_instance("op", op, mma.Mma, wgmma.MmaAsync, tcgen05.St)
    name, factor = _in_cells(op, dtype) if isinstance(op, tcgen05.St) else _in_registers(op, dtype)
    if fragment.bits != 32:
        raise OperandError(f"it takes sums of f32, but these have {fragment.bits} bits")
    if (fragment.rows, fragment.thread_steps) != (factor.rows, factor.thread_steps):
        raise OperandError(
            f"{op.opcode} needs the elements of its {factor.rows} rows in other threads than "
            f"those that hold these {fragment.rows}; go through shared memory. An A of f16 or bf16 "
            "follows a product of the same kind without that"
        )
    held = {fragment.place(0, element): element for element in range(fragment.elements)}
    step = [factor.place(0, element) for element in range(factor.elements)]
    wanted = [(r, c + k) for k in range(0, fragment.columns, factor.columns) for r, c in step]
    if set(wanted) != set(held):
        raise OperandError(
            f"{op.opcode} takes {factor.columns} columns at a time, which does not divide these "
            f"{fragment.columns}"
        )
    b, share = Builder(), factor.per_register
    acc = b.input("acc", f32, fragment.elements)
    for index, word in enumerate(b.output("a", _REGISTERS[name], len(wanted) // share)):
        places = wanted[share * index : share * (index + 1)]
        _round(b, name, word, [acc[held[place]] for place in places])
    return b.build()


def _in_registers(op: mma.Mma | wgmma.MmaAsync, dtype: Factor | None) -> tuple[str, Fragment]:
    require_choice("the product's atype", op.atype, tuple(_REGISTERS))
    if dtype not in (None, op.atype):
        raise OperandError(f"the product's A is {op.atype}; leave dtype out")
    if (factor := fragments_of(op).get("a")) is None:
        raise OperandError("this product reads A from shared memory; give a_in_registers=True")
    return op.atype, factor


def _in_cells(op: tcgen05.St, dtype: Factor | None) -> tuple[str, Fragment]:
    """Neighbours along K share a cell of tensor memory."""
    require_choice("dtype", dtype, tuple(_REGISTERS))
    if op.unpack or op.shape == "16x32bx2":
        raise OperandError("store A with a shape such as 32x32b, and without unpack")
    assert dtype is not None
    cells, share = fragments_of(op)["r"], 32 // BITS[dtype]

    def widened(steps: Steps) -> Steps:
        return tuple((row, share * column) for row, column in steps)

    return dtype, attrs.evolve(
        cells,
        columns=share * cells.columns,
        bits=BITS[dtype],
        elements=share * cells.elements,
        thread_steps=widened(cells.thread_steps),
        element_steps=across(1, share) + widened(cells.element_steps),
    )


def _round(b: Builder, name: str, word: Value, values: Sequence[Value]) -> None:
    if name == "tf32":
        b.emit(cvt.Cvt(dtype="tf32", atype="f32", rnd="rna")(word, values[0]))
    elif len(values) == 4:
        b.emit(pack_floats("e4m3" if name == "e4m3" else "e5m2")(values, word))
    else:
        convert = cvt.Pair(dtype="bf16x2" if name == "bf16" else "f16x2")
        b.emit(convert(word, hi=values[1], lo=values[0]))
