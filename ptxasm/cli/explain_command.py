"""Show an instruction's qualifiers, operands, effects, targets and version, with an example."""

from __future__ import annotations

import argparse

from ptxasm.cli.describe import class_name, describe
from ptxasm.errors import QualifierError
from ptxasm.model import Op
from ptxasm.ops import FAMILIES, FAMILIES_OF, classes_in, classes_of
from ptxasm.text.opcodes import ops_for


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "opcode", help="a whole opcode, its start (mbarrier.arrive), or a class (tma.Load)"
    )


def run(options: argparse.Namespace) -> int:
    opcode = options.opcode.strip().removesuffix(";")
    try:
        ops = {type(op): op for op in reversed(ops_for(opcode))}
        entries = [describe(cls, op) for cls, op in reversed(ops.items())]
    except QualifierError:
        if not (classes := _classes(opcode)):
            raise
        entries = [describe(cls) for cls in classes]
    print("\n\n\n".join(entries))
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
