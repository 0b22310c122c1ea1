"""Show an instruction's qualifiers, operands, effects, targets and version, with an example.

With --fragment, draw which thread and register hold each element of a matrix operand.
"""

from __future__ import annotations

import argparse

from ptxasm.cli.describe import class_name, describe
from ptxasm.cli.drawing import as_svg, as_table
from ptxasm.errors import LimitError, OperandError, QualifierError, listed, shown
from ptxasm.fragments import fragments_of
from ptxasm.model import Op
from ptxasm.ops import FAMILIES, FAMILIES_OF, classes_in, classes_of
from ptxasm.text.opcodes import ops_for

_MOST_DRAWN_OFFSET = 1024  # More columns than any tensor memory has.


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "opcode", help="a whole opcode, its start (mbarrier.arrive), or a class (tma.Load)"
    )
    parser.add_argument("--fragment", metavar="OPERAND", help="draw it, for a whole opcode")
    parser.add_argument("--svg", action="store_true", help="print a picture, not a table")
    parser.add_argument(
        "--half-split-offset", type=int, metavar="COLUMNS", help="of tcgen05's shape 16x32bx2"
    )


def run(options: argparse.Namespace) -> int:
    opcode = options.opcode.strip().removesuffix(";")
    if options.fragment is not None:
        print(_drawn(opcode, options.fragment, options.half_split_offset, options.svg))
        return 0
    if options.svg or options.half_split_offset is not None:
        raise OperandError("--svg and --half-split-offset are for a drawing; give --fragment too")
    try:
        ops = {type(op): op for op in reversed(ops_for(opcode))}
        entries = [describe(cls, op) for cls, op in reversed(ops.items())]
    except QualifierError:
        if not (classes := _classes(opcode)):
            raise
        entries = [describe(cls) for cls in classes]
    print("\n\n\n".join(entries))
    return 0


def _drawn(opcode: str, name: str, half_split_offset: int | None, is_svg: bool) -> str:
    if (half_split_offset or 0) > _MOST_DRAWN_OFFSET:
        raise LimitError(f"--half-split-offset is at most {_MOST_DRAWN_OFFSET}")
    try:
        ops = ops_for(opcode)
    except QualifierError as error:
        if not _classes(opcode):
            raise
        cure = "`ptxasm explain` without --fragment shows one as its example"
        raise QualifierError(
            f"a drawing needs a whole opcode, not {shown(opcode)}", cure
        ) from error
    # One opcode can be several forms, such as those of wgmma with and without A in registers.
    forms = (fragments_of(op, half_split_offset) for op in ops)
    found = {operand: fragment for form in forms for operand, fragment in form.items()}
    if name not in found:
        raise OperandError(f"the fragment of {opcode} is {listed(found)}, not {shown(name)}")
    return as_svg(found[name], name, opcode) if is_svg else as_table(found[name], name)


def _classes(start: str) -> list[type[Op]]:
    """The class of this name, or those whose opcodes can start so."""
    root = start.partition(".")[0]
    if root in FAMILIES and (named := [c for c in classes_in(root) if class_name(c) == start]):
        return named
    classes = classes_of(root) if root in FAMILIES_OF else ()
    continued = [cls for cls in classes if _continues(cls, start)]
    return continued or [c for c in classes if c.declaration.head.startswith(start + ".")]


def _continues(cls: type[Op], start: str) -> bool:
    head = cls.declaration.head
    if not (start + ".").startswith(head + "."):
        return False
    _, strays = cls.declaration.pattern.read(start.split(".")[head.count(".") + 1 :])
    return not strays
