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
    name, offset = options.fragment, options.half_split_offset
    if name is None and (options.svg or offset is not None):
        raise OperandError("--svg and --half-split-offset are for a drawing; give --fragment too")
    if (offset or 0) > _MOST_DRAWN_OFFSET:
        raise LimitError(f"--half-split-offset is at most {_MOST_DRAWN_OFFSET}")
    try:
        ops = ops_for(opcode)
    except QualifierError as error:
        if not (classes := _classes(opcode)):
            raise
        if name is not None:
            cause = f"a drawing needs a whole opcode, not {shown(opcode)}"
            cure = "`ptxasm explain` without --fragment shows one as its example"
            raise QualifierError(cause, cure) from error
        print("\n\n\n".join(map(describe, classes)))
        return 0
    if name is None:
        firsts = {type(op): op for op in reversed(ops)}
        print("\n\n\n".join(describe(cls, op) for cls, op in reversed(firsts.items())))
        return 0
    # One opcode can be several forms, such as those of wgmma with and without A in registers.
    found = {operand: own for op in ops for operand, own in fragments_of(op, offset).items()}
    if name not in found:
        raise OperandError(f"the fragment of {opcode} is {listed(found)}, not {shown(name)}")
    print(as_svg(found[name], name, opcode) if options.svg else as_table(found[name], name))
    return 0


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
