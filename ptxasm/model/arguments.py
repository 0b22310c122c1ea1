"""Matching what a caller gives to the names of operands."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import TypeVar

from ptxasm.errors import OperandError, did_you_mean, listed, shown

T = TypeVar("T")


def match_arguments(
    subject: str,
    names: Sequence[str],
    positional: Sequence[T],
    named: Mapping[str, T],
    *,
    optional: Collection[str] = (),
    by_position: Sequence[str] | None = None,
) -> dict[str, T]:
    """A call's arguments under `names`, in that order. One given as None counts as left out.

    `by_position` names the positional arguments, where they do not simply follow `names`.
    """
    order = names if by_position is None else by_position
    if len(positional) > len(order):
        takes = f"only {listed(order, 'and')}" if order else "no operands"
        raise OperandError(f"{subject} takes {takes} by position, but {len(positional)} are given")
    given = dict(zip(order, positional, strict=False))
    for name, argument in named.items():
        if name in given:
            raise OperandError(f"{subject}: operand {name} is given twice")
        given[name] = argument
    matched, missing = {}, None
    for name in names:
        if (found := given.pop(name, None)) is not None:
            matched[name] = found
        elif missing is None and name not in optional:
            missing = name
    if given:
        check_names(subject, [name for name in given if given[name] is not None], names)
    if missing:
        raise OperandError(f"{subject} takes {listed(names, 'and')}, but {missing} is missing")
    return matched


def check_names(subject: str, given: Iterable[object], known: Collection[str]) -> None:
    """Refuse any of `given` that is not the name of an operand."""
    for name in given:
        if not isinstance(name, str) or name not in known:
            has = listed(list(known)[:12], "and") if known else "none"
            hint = did_you_mean(name, known) if isinstance(name, str) else ""
            raise OperandError(f"{subject} has no operand {shown(name)} (it has {has})", hint)


def checked_mapping(what: str, mapping: Mapping[str, T] | None) -> Mapping[str, T]:
    if mapping is not None and not isinstance(mapping, Mapping):
        raise OperandError(f"{what} is a dict from operand names, not {shown(mapping)}")
    return mapping or {}
