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
    did_you_mean,
    listed,
    shown,
)
from ptxasm.intrinsics.families import ROOTS, entries_by_name, family_of, why_removed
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
    entry = entries_by_name(family).get(bare) if family else None
    if entry is None or not name.startswith(PREFIX):
        raise UnknownInstructionError(f"unknown intrinsic {shown(name)}", _hint(bare, family))
    if not suffix:
        return entry
    spaces = {str(SPACES[space]): space for space in entry.scheme.spaces}
    if suffix[1] not in spaces:
        takes = [f".p{n} ({space or 'generic'})" for n, space in spaces.items()] or ["no suffix"]
        raise QualifierError(f"{PREFIX}{bare} takes {listed(takes)}, not {suffix[0]}")
    return entry._replace(fields={**entry.fields, "space": spaces[suffix[1]]})


@lru_cache(maxsize=256)
def _hint(bare: str, family: str | None) -> str:
    families = {family} if family else _likely_families(bare)
    near = [name for each in sorted(families) for name in islice(_nearest(bare, each), 20)]
    return did_you_mean(bare, near, PREFIX) or "write its instruction with ptxasm.asm instead"


def _likely_families(bare: str) -> set[str]:
    """Those whose names start with the word that is closest to the first of `bare`."""
    starts = {root: root.partition(".")[0] for root in ROOTS}
    close = get_close_matches(bare.partition(".")[0], starts.values(), n=1, cutoff=0.7)
    return {ROOTS[root] for root, start in starts.items() if start in close}


def _nearest(bare: str, family: str) -> Iterator[str]:
    """Names with a legal instruction, first those with the most letter pairs of `bare`."""
    pairs, entries = set(pairwise(bare)), entries_by_name(family)
    for name in nsmallest(200, entries, key=lambda name: len(pairs ^ set(pairwise(name)))):
        try:
            entries[name].scheme.cls(**entries[name].fields_with({}))
        except QualifierError:
            continue
        yield name
