"""An opcode's pattern: how qualifiers are printed, and how they are read back.

In `mbarrier.arrive {sem}.{scope}.{space}.b64`, the head before the blank is the instruction's name
and must stand first. Each piece after it is one qualifier, which is left out when its field is None
or False. A true flag prints its own name, or the text after `=` in `{cache_hint=L2::cache_hint}`.
A placeholder may name a property instead of a field. A name with an optional word has a second
blank, as in `barrier {cta}.arrive {aligned}`: the pieces between the blanks keep their place too.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from types import UnionType
from typing import Annotated, Literal, Union, get_args, get_origin

#: The values that a field can have.
Domain = Sequence[object]


def domain_of(annotation: object) -> Domain:
    """The values of `bool`, `Literal[...]`, `Annotated[int, values]` and their unions with None."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Literal:
        return arguments
    if origin is Annotated:
        return arguments[1]  # type: ignore[no-any-return]
    if origin in (Union, UnionType):
        values = [value for argument in arguments for value in domain_of(argument)]
        # `typing` reuses the first equal union that it met, so the order as written is lost.
        return tuple(sorted(set(values), key=lambda v: (v is not None, type(v) is str, v)))
    if annotation is bool:
        return (False, True)
    if annotation is type(None):
        return (None,)
    raise TypeError(f"a qualifier cannot be of type {annotation}")


class Piece:
    """One qualifier of a pattern."""

    def __init__(self, source: str, domain: Callable[[str], Domain]) -> None:
        self.source = source
        parts = re.split(r"{(\w+)[^}]*}", source)
        #: The placeholders, and the fixed text before, between and after them.
        self.fields, self.texts = parts[1::2], parts[::2]
        #: What a true flag prints.
        self.flag = source.strip("{}").rpartition("=")[2]
        self.domains = [domain(field) for field in self.fields]
        self.numeric = any(type(values[-1]) is int for values in self.domains)
        #: Each spelling with the field value that it stands for. Empty if `numeric`.
        self.spellings: dict[str, dict[str, object]] = {}
        if not self.fields:
            self.spellings[source] = {}
        elif not self.numeric:
            ((field, values),) = zip(self.fields, self.domains, strict=True)
            self.spellings = {t: {field: v} for v in values if (t := self.spell([v]))}

    def spell(self, values: Sequence[object]) -> str | None:
        text = self.texts[0]
        for value, following in zip(values, self.texts[1:], strict=True):
            if value is None or value is False:
                return None
            text += (self.flag if value is True else str(value)) + following
        return text

    def read(self, qualifier: str) -> dict[str, object] | None:
        """The field values that `qualifier` stands for, or None if it is not this piece."""
        if not self.numeric:
            return self.spellings.get(qualifier)
        if not qualifier.startswith(self.texts[0]):
            return None
        match = re.fullmatch(r"(\d{1,9})".join(self.texts), qualifier)
        return match and dict(zip(self.fields, map(int, match.groups()), strict=True))


class Pattern:
    def __init__(self, source: str, domain: Callable[[str], Domain]) -> None:
        qualifiers = source.partition(" ")[2]
        self.pieces = [Piece(p, domain) for p in qualifiers.replace(" ", ".").split(".") if p]
        before, blank, _ = qualifiers.partition(" ")
        #: The pieces between two blanks, which are part of the name and so keep their place.
        self.leading = self.pieces[: before.count(".") + 1] if blank else []

    def qualifiers(self, op: object) -> list[str]:
        spelled = [
            p.spell([getattr(op, field) for field in p.fields]) if p.fields else p.source
            for p in self.pieces
        ]
        return [text for text in spelled if text]

    def read(self, qualifiers: Sequence[str]) -> tuple[dict[str, object], list[str]]:
        """The values that `qualifiers` stand for, and those qualifiers that have no place."""
        values: dict[str, object] = {}
        free, strays = list(self.pieces), []
        for qualifier in qualifiers:
            for piece in free:
                if (found := piece.read(qualifier)) is not None:
                    values = found | values
                    free.remove(piece)
                    break
            else:
                strays.append(qualifier)
        return values, strays
