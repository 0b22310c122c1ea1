"""One value where two are meant: in a fragment of a matrix, or as two outputs."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeVar

from ptxasm.lint.constraints import names
from ptxasm.lint.findings import Finding, Position
from ptxasm.lint.imported import Imported
from ptxasm.lint.variables import variable_in
from ptxasm.model.effects import Effect
from ptxasm.text.syntax import Name

T = TypeVar("T")

#: What tells the elements of an array, a vector or a row of variables apart.
_INDEX = re.compile(r"\d\]?$|_[xyzw]$")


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
    for what, at, numbers in fragments(asm) if asm.unused else ():
        if twice := _repeated(numbers):
            name = asm.constraints.operands[twice[0]].name
            asm.template.note(
                "repeated-operand", at, f"{name} stands twice in {what}",
                f"one may be meant for {names(asm.unused)}", operands=twice,
            )  # fmt: skip


def check_values(
    matrices: Sequence[MatrixFragment], outputs: int, values: Sequence[str]
) -> Iterator[Finding]:
    """`values` has the source's expression for each operand."""
    written = [value if _is_variable(value) else n for n, value in enumerate(values[:outputs])]
    for value in _repeated(written)[:1]:
        number = written.index(value, written.index(value) + 1)
        cause = f"{_shown(value)} is the variable of two outputs, so one result is lost"
        # A scratch variable may well take several results that nobody wants.
        yield _finding(number, cause, is_slip=_is_slip(value, written))
    for what, _, numbers in matrices:
        numbers = [n for n in dict.fromkeys(numbers) if outputs <= n < len(values)]
        read = [values[n] if _is_variable(values[n]) else n for n in numbers]
        for value in _repeated(read)[:1]:
            if _is_element(value):  # Else it is one such as `zero`, and is meant.
                number = numbers[read.index(value, read.index(value) + 1)]
                cause = f"{_shown(value)} is passed twice in {what}"
                yield _finding(number, cause, is_slip=_is_slip(value, read))


def _is_variable(value: str) -> bool:
    return variable_in(value)[0] not in ("", "_") and not re.search(r"\+ ?\+|- ?-", value)


def _is_element(value: object) -> bool:
    return str(value).endswith("]") or bool(_INDEX.search("".join(variable_in(str(value)))))


def _repeated(items: Sequence[T]) -> list[T]:
    return [item for item, count in Counter(items).items() if count > 1]


def _is_slip(value: object, row: Sequence[object]) -> bool:
    """Whether it is the one break in a row such as `a[0], a[1], a[1], a[3]`, and no pattern."""
    return len(set(row)) == len(row) - 1 and (len(row) == 2 or _is_element(value))


def _shown(value: object) -> str:
    return re.sub(r"(?<!\w) | (?!\w)", "", str(value))[:60]


def _finding(number: int, cause: str, *, is_slip: bool) -> Finding:
    return Finding(
        "repeated-operand", Position(operand=number), cause, "is another element meant?",
        "error" if is_slip else "advice", (number,),
    )  # fmt: skip
