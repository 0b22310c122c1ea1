"""Enumerating the qualifier combinations of an op class.

Some classes have millions, so the search branches only on the fields that `rules()` reads. One
refusal then rules out every value of the other fields at once.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from itertools import product
from typing import TYPE_CHECKING

from ptxasm.errors import QualifierError
from ptxasm.model.declaration import make
from ptxasm.model.form import Refusal, until_refused

if TYPE_CHECKING:
    from ptxasm.model.op import Op, OpT


class _OpenField:
    """A field that is not chosen yet. Reading it chooses `value`, and records that in the op."""

    def __init__(self, name: str, value: object) -> None:
        self.name, self.value = name, value

    def __get__(self, op: object, cls: type) -> object:
        return vars(op).setdefault(self.name, self.value)


@cache
def _stand_in_class(cls: type[Op]) -> type[Op]:
    """As `cls`, but `vars` of an instance has only the fields that were set or read, in order."""
    declaration = cls.declaration
    fields = {f: _OpenField(f, declaration.default_first(f)[0]) for f in declaration.domains}
    plain = {field: modifier.default for field, modifier in declaration.modifiers.items()}
    return type(cls.__name__, (cls,), {**fields, **plain})


def regions(cls: type[Op]) -> Iterator[tuple[dict[str, object], Refusal | None]]:
    """Disjoint choices of some fields that cover all combinations, each with its refusal."""
    values = {field: cls.declaration.default_first(field) for field in cls.declaration.domains}
    pending: list[dict[str, object]] = [{}]
    while pending:
        chosen = pending.pop()
        stand_in = object.__new__(_stand_in_class(cls))
        vars(stand_in).update(chosen)
        refusal = until_refused(stand_in.rules(), [])
        for field in [name for name in vars(stand_in) if name in values and name not in chosen]:
            first, *others = values[field]
            pending += [{**chosen, field: value} for value in reversed(others)]
            chosen[field] = first
        yield chosen, refusal


def legal_forms(cls: type[OpT]) -> Iterator[OpT]:
    domains = cls.declaration.domains
    for chosen, refusal in regions(cls):
        if refusal is None:
            free = [field for field in domains if field not in chosen]
            for values in product(*(domains[field] for field in free)):
                # Qualifiers whose targets exclude one another show only on a whole op.
                with suppress(QualifierError):
                    yield make(cls, {**chosen, **dict(zip(free, values, strict=True))})


def representatives(cls: type[OpT]) -> Iterator[OpT]:
    """A few legal forms of each region: the plainest one, and it with each free field varied."""
    domains, defaults = cls.declaration.domains, cls.declaration.defaults
    plainest = {field: defaults.get(field, values[0]) for field, values in domains.items()}
    for chosen, refusal in regions(cls):
        free = [field for field in domains if field not in chosen]
        for varied in () if refusal else [{}, *({f: v} for f in free for v in domains[f])]:
            with suppress(QualifierError):
                yield make(cls, {**plainest, **chosen, **varied})
