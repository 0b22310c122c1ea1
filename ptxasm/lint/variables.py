"""Names for operands, from the source's expressions for them."""

import re
from collections import defaultdict
from collections.abc import Container, Sequence
from keyword import iskeyword

from ptxasm.lint.constraints import HostOperand

#: What surrounds a variable: template arguments, keyword arguments, casts, and the names of calls.
_WRAPPING = re.compile(
    r"<[\w\s:*&,]*>|\w+=[\w.]+|\([\w ]+[*&]*\)(?=[\w(&*])"
    r"|\b(?:cutlass|cute|tl|gl|std|self|this)\b(?:\.|::|->)(?=\w)"
)
_CALLED = re.compile(r"(?:\.|->|::)?\w+(?=\()|\w+::|\.(?:llvm_ptr|iterator|value)\b")
_VARIABLE = re.compile(
    r"(?<![\w.])([A-Za-z_]\w*(?:(?:\.|->)[A-Za-z_]\w*)*)\)*((?:\[\d+\])*)", re.ASCII
)


def operand_names(
    operands: Sequence[HostOperand], values: Sequence[str], taken: Container[str]
) -> dict[HostOperand, str]:
    """A name such as `x` or `acc[3]` for each operand but the ties. Only whole rows are vectors."""
    spelled = {o: variable_in(values[o.number]) for o in operands if o.number < len(values)}
    spelled |= {o.tie: spelled[o] for o in spelled if o.tie and spelled[o][0]}
    rows: dict[tuple[str, bool], list[tuple[HostOperand, str]]] = defaultdict(list)
    # An input has the first right to its name, as it is what a caller passes.
    for operand in sorted((o for o in operands if not o.tie), key=lambda o: not o.is_read):
        stem, index = spelled.get(operand, ("", ""))
        unnamed = "result" if operand.is_output else "value"
        rows[stem or unnamed, operand.is_output].append((operand, index))
    names: dict[HostOperand, str] = {}
    used: set[str] = set()

    def fresh(name: str, is_output: bool) -> str:
        name = name.strip("_") or "op"
        name = f"op{name}" if name[0].isdigit() else name
        name += "_out" * (is_output and name in used)
        while name in used or name in taken or iskeyword(name):
            name += "_"
        used.add(name)
        return name

    for (stem, is_output), row in rows.items():
        first = row[0][0]
        is_whole = [(o.number, o.letter, o.is_read, index) for o, index in row] == [
            (first.number + n, first.letter, first.is_read, f"[{n}]") for n in range(len(row))
        ]
        if is_whole and row[1:]:
            vector = fresh(stem, is_output)
            names |= {operand: vector + index for operand, index in row}
            continue
        for n, (operand, index) in enumerate(row):
            suffix = "_".join(re.findall(r"\d+", index)) or str(n) * (len(row) > 1)
            names[operand] = fresh(stem + suffix, is_output)
    return names


def compact(expression: str) -> str:
    return re.sub(r"(?<!\w) | (?!\w)", "", expression[:300])


def variable_in(expression: str) -> tuple[str, str]:
    """The first variable in an expression, and its constant indices."""
    match = _VARIABLE.search(_CALLED.sub("", _WRAPPING.sub("", compact(expression))))
    return (re.sub(r"\.|->", "_", match[1]), match[2]) if match else ("", "")
