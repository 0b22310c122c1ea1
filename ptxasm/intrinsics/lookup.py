"""From an intrinsic's name to its entry."""

from __future__ import annotations

import re
from collections.abc import Iterator
from difflib import get_close_matches
from functools import lru_cache
from heapq import nsmallest
from itertools import islice, pairwise

from ptxasm import limits
from ptxasm.errors import (
    LimitError,
    QualifierError,
    UnknownInstructionError,
    listed,
    shown,
    suggestion,
)
from ptxasm.intrinsics.families import ROOTS, family_of, names_in, why_removed
from ptxasm.intrinsics.scheme import SPACES, Entry
from ptxasm.intrinsics.signature import PREFIX

#: `.p3`, or with a typed pointer `.p3i8`.
OVERLOAD = re.compile(r"\.p([0-9]+)(?:[a-z][a-z0-9]*)?\Z")


def entry_named(name: object) -> Entry:
    """The entry, with the space that the name's suffix chooses among its fields."""
    if not isinstance(name, str):
        raise QualifierError(
            f"an intrinsic's name is text such as '{PREFIX}barrier0', not {shown(name)}"
        )
    if len(name) > limits.TOKEN_LENGTH:
        raise LimitError(f"an intrinsic's name has at most {limits.TOKEN_LENGTH} characters")
    suffix = OVERLOAD.search(name)
    bare = OVERLOAD.sub("", name).lstrip("@").removeprefix("llvm.").removeprefix("nvvm.")
    family = family_of(bare)
    if family and (reason := why_removed(family, bare)):
        raise QualifierError(f"{name} has no legal instruction any more: {reason}")
    entry = names_in(family).get(bare) if family else None
    if entry is None or not name.startswith(PREFIX):
        raise UnknownInstructionError(f"unknown intrinsic {shown(name)}{_hint(bare, family)}")
    if not suffix:
        return entry
    spaces = {str(SPACES[space]): space for space in entry.scheme.spaces}
    if suffix[1] not in spaces:
        takes = (
            listed(f".p{n} ({space or 'generic'})" for n, space in spaces.items()) if spaces else ""
        )
        raise QualifierError(f"{PREFIX}{bare} takes {takes or 'no suffix'}, not {suffix[0]}")
    return entry._replace(fields={**entry.fields, "space": spaces[suffix[1]]})


@lru_cache(maxsize=256)
def _hint(bare: str, family: str | None) -> str:
    if family is None:
        # Without its family, a name is only compared with others that start much the same.
        starts = {root.partition(".")[0] for root in ROOTS}
        first = bare.partition(".")[0]
        close = get_close_matches(first, sorted(starts), n=1, cutoff=0.7)
        families = {f for root, f in ROOTS.items() if [root.partition(".")[0]] == close}
    else:
        families = {family}
    near = [name for each in sorted(families) for name in islice(_nearest(bare, each), 20)]
    return suggestion(bare, near, PREFIX) or "; write its instruction with ptxasm.asm instead"


def _nearest(bare: str, family: str) -> Iterator[str]:
    """Names with a legal instruction, first those with the most letter pairs of `bare`."""
    pairs, entries = set(pairwise(bare)), names_in(family)
    for name in nsmallest(200, entries, key=lambda name: len(pairs ^ set(pairwise(name)))):
        scheme, fields = entries[name].scheme, dict(entries[name].fields)
        for flag in scheme.flags.values():
            fields.update(flag.choices[0])
        try:
            scheme.cls(**fields)
        except QualifierError:
            continue
        yield name
