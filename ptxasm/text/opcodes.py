"""An opcode's text to the ops that it can stand for."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterator
from copy import copy
from functools import cache, lru_cache, partial

from ptxasm.errors import QualifierError, UnknownInstructionError, did_you_mean, listed
from ptxasm.model.declaration import make
from ptxasm.model.op import Op
from ptxasm.model.pattern import Piece
from ptxasm.ops import FAMILIES_OF, classes_of

# ptxas takes qualifiers in any order, but within each of these kinds the order carries meaning.
_ORDERED = {
    "state spaces": r"(global|shared|local|const|param)(::\w+)?",
    "layouts": r"row|col",
    "operations": r"and|xor|popc",
    "types": r"([bsuf]|bf|tf)\d+(x\d+(_p\d+)?)?|pred|u?e\dm\d\w*|s2f6x2",
}

#: How far a class is from fitting, and what makes the error: only the nearest one needs it.
#: Nearest is a legal op in another spelling, then a refused op, then stray or missing qualifiers.
_Miss = tuple[tuple[int, ...], Callable[[], QualifierError]]


@lru_cache(maxsize=4096)
def ops_for(opcode: str) -> tuple[Op, ...]:
    """Every op that is spelled so. There are several where only the operands tell them apart."""
    root = opcode.partition(".")[0]
    if root not in FAMILIES_OF:
        raise _unknown(opcode, did_you_mean(root, FAMILIES_OF, closeness=0.75))
    found: list[Op] = []
    misses: list[_Miss] = []
    words, by_head = opcode.split("."), _classes_by_head(root)
    for length in range(len(words), 0, -1):  # As in ptxas, the longest name counts.
        for cls in by_head.get(".".join(words[:length]), ()):
            for attempt in _attempts(cls, words[length:]):
                if isinstance(attempt, Op):
                    found.append(attempt)
                else:
                    misses.append(attempt)
        if found:
            return tuple(found)
    if misses:
        raise min(misses, key=lambda miss: miss[0])[1]()
    start = ".".join(words[: max(2, min(head.count(".") for head in by_head) + 1)])
    raise _unknown(opcode, did_you_mean(start, by_head))


@cache
def _classes_by_head(root: str) -> dict[str, list[type[Op]]]:
    found: dict[str, list[type[Op]]] = {}
    for cls in classes_of(root):
        found.setdefault(cls.declaration.head, []).append(cls)
    return found


def _unknown(opcode: str, hint: str) -> UnknownInstructionError:
    correction = hint or "for one that the catalogue lacks, write .unchecked before it"
    error = UnknownInstructionError(f"unknown instruction {opcode}", correction)
    error.is_misspelt = bool(hint)
    return error


def _attempts(cls: type[Op], qualifiers: list[str]) -> Iterator[Op | _Miss]:
    declaration = cls.declaration
    pattern, head = declaration.pattern, declaration.head
    values, strays = pattern.read(qualifiers)
    lacking = [
        piece
        for piece in declaration.required
        if (piece.fields[0] not in values if piece.fields else piece.source not in qualifiers)
    ]
    if strays or lacking:
        distance = (2, len(strays) + len(lacking), -len(head), len(strays))
        if strays:
            yield distance, partial(_stray_error, cls, strays[0], qualifiers)
        else:
            yield distance, partial(_missing_error, head, lacking[0])
        return
    fields = {field: values.get(field, domain[0]) for field, domain in declaration.domains.items()}
    for choice in declaration.unspelled:
        try:
            op = make(cls, fields | choice)
        except QualifierError as error:
            yield (1, 0, -len(head)), partial(copy, error)
        else:
            why = _difference(qualifiers, op)
            yield op if why is None else ((0, 0, -len(head)), partial(QualifierError, why))


def _difference(qualifiers: list[str], op: Op) -> str | None:
    """Why `qualifiers` is not a spelling of `op`, if it is not."""
    head = op.declaration.head
    own = op.opcode.split(".")[head.count(".") + 1 :]
    if own == qualifiers:
        return None
    missing, extra = Counter(own) - Counter(qualifiers), Counter(qualifiers) - Counter(own)
    if missing or extra:
        takes = f"needs .{next(iter(missing))}" if missing else "does not take"
        instead = f"{', not' if missing else ''} .{next(iter(extra))}" if extra else ""
        return f"this form of {head} {takes}{instead}"
    leading = [q for q in own if any(q in p.spellings for p in op.declaration.pattern.leading)]
    if qualifiers[: len(leading)] != leading:
        return f"this instruction starts with {'.'.join([head, *leading])}"
    for kind, pattern in _ORDERED.items():
        given, wanted = ([q for q in qs if re.fullmatch(pattern, q)] for qs in (qualifiers, own))
        if given != wanted:
            return f"{head} takes these {kind} in the order .{'.'.join(wanted)}"
    return None


def _missing_error(head: str, piece: Piece) -> QualifierError:
    choices = listed(f".{spelling}" for spelling in piece.spellings or [piece.source])
    field = f"its {piece.fields[0]}: " if piece.fields else ""
    error = QualifierError(f"{head} needs {field}{choices}")
    error.missing = None if piece.fields else piece.source
    return error


def _stray_error(cls: type[Op], stray: str, qualifiers: list[str]) -> QualifierError:
    head = cls.declaration.head
    for piece in cls.declaration.pattern.pieces:
        if piece.read(stray) is not None:
            others = [q for q in qualifiers if q != stray and piece.read(q) is not None]
            if others:
                return QualifierError(f"{head} cannot have .{stray} as well as .{others[0]}")
            return QualifierError(f"{head} has .{stray} too often")
    related = [other.declaration for other in classes_of(head.partition(".")[0])]
    known = {q for d in related if d.head == head for p in d.pattern.pieces for q in p.spellings}
    if stray in known:
        return QualifierError(f"{head} does not take .{stray} with these other qualifiers")
    known.update(word for other in related for word in other.head.split("."))
    hint = did_you_mean(stray, known - {stray}, ".")
    error = QualifierError(f"{head} has no qualifier .{stray} here", hint)
    error.unknown, error.is_misspelt = stray, bool(hint)
    return error
