"""One value where two are meant: in a fragment of a matrix, or as two outputs."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ptxasm.lint.constraints import names
from ptxasm.lint.findings import Finding, Position
from ptxasm.lint.imported import Imported
from ptxasm.lint.variables import compact, variable_in
from ptxasm.model.effects import Effect
from ptxasm.text.syntax import Name

#: What tells the elements of an array, a vector or a row of variables apart.
_INDEX = re.compile(r"\d\]?$|_[xyzw]$")
_ONE_VARIABLE = "the variable of two outputs, so one result is lost"


class MatrixFragment(NamedTuple):
    """The registers of one matrix, of which each holds other elements."""

    what: str
    #: The token at which its statement starts.
    at: int
    operands: list[int]


def fragments(asm: Imported) -> list[MatrixFragment]:
    found, operand_of = [], asm.reader.operand_of
    for line in asm.reader.parser.lines:
        effects = line.form.traits.effects if line.form else Effect.NONE
        if Effect.ALIGNED not in effects or Effect.STORES in effects:
            continue
        for slot, leaves in line.pairs:
            if slot.direction == "read" and slot.use == "value" and len(leaves) > 1:
                entities = [leaf.entity for leaf in leaves if isinstance(leaf, Name)]
                numbers = [operand_of[e].number for e in entities if e in operand_of]
                what = f"the fragment {slot.name} of {line.opcode.partition('.')[0]}"
                found.append(MatrixFragment(what, line.at, numbers))
    return found


def check_numbers(asm: Imported) -> None:
    """Report a fragment that names one operand twice, while another is left over."""
    for what, token, numbers in fragments(asm) if asm.unused else ():
        if twice := [number for number, count in Counter(numbers).items() if count > 1]:
            cause = f"{asm.constraints.operands[twice[0]].name} stands twice in {what}"
            at, correction = asm.template.offset(token), f"one may be meant for {names(asm.unused)}"
            asm.report.add("repeated-operand", at, cause, correction, operands=twice, lifts=True)


def check_values(
    matrices: Sequence[MatrixFragment], outputs: int, values: Sequence[str]
) -> Iterator[Finding]:
    """`values` has the source's expression for each operand."""
    rows = [("", [*range(len(values))[:outputs]])]
    rows += [(what, [n for n in row if outputs <= n < len(values)]) for what, _, row in matrices]
    for what, numbers in rows:
        row = {n: values[n] if _is_variable(values[n]) else n for n in numbers}
        counts = Counter(row.values())
        value = next((str(value) for value, count in counts.items() if count > 1), "")
        # In a fragment, a plain variable is one such as `zero`, and is meant.
        if not value or (what and not _is_element(value)):
            continue
        second = [number for number in row if row[number] == value][1]
        fault = f"passed twice in {what}" if what else _ONE_VARIABLE
        # One break in a row such as `a[0], a[1], a[1], a[3]` is a slip. A pattern may be meant,
        # and a scratch variable may well take several results that nobody wants.
        is_slip = len(counts) == len(row) - 1 and (len(row) == 2 or _is_element(value))
        yield Finding(
            "repeated-operand", Position(operand=second), f"{compact(value)[:60]} is {fault}",
            "is another element meant?", "error" if is_slip else "advice", (second,),
        )  # fmt: skip


def _is_variable(value: str) -> bool:
    return variable_in(value)[0] not in ("", "_") and not re.search(r"\+ ?\+|- ?-", value)


def _is_element(value: str) -> bool:
    return value.endswith("]") or bool(_INDEX.search("".join(variable_in(value))))
