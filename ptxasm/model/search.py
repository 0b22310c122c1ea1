"""Enumerating the qualifier combinations of an op class.

Some classes have millions, so `rules()` runs on a partly filled op, and the search branches only
on the fields that the rules look at. One refusal then rules out a whole region.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from itertools import product

from ptxasm.errors import QualifierError
from ptxasm.model.op import Op, OpT, make


def regions(cls: type[Op]) -> Iterator[tuple[dict[str, object], str | None]]:
    """Disjoint partial choices of fields that cover all combinations, each with its refusal."""
    domains = cls.declaration.domains
    pending: list[dict[str, object]] = [{}]
    while pending:
        chosen = pending.pop()
        partial = object.__new__(cls)
        vars(partial).update(chosen)
        try:
            refusal = next((rule for rule in partial.rules() if isinstance(rule, str)), None)
        except AttributeError as error:
            if error.name not in domains or error.obj is not partial:
                raise
            values = cls.declaration.default_first(error.name)
            pending += [{**chosen, error.name: value} for value in reversed(values)]
        else:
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
