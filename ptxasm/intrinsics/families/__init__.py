"""The intrinsics of each family of the catalogue, in a module of the same name.

A module has `entries()`, and may have `REMOVED`: patterns of names whose instruction PTX no longer
has, each with the reason.
"""

from __future__ import annotations

import re
from functools import cache
from importlib import import_module

from ptxasm.intrinsics.scheme import Entry

#: Each family with the first words of its names. The longest match counts.
FAMILIES = {
    "barrier": "bar barrier barrier0",
    "bulk": "cp.async.bulk",
    "cache": "applypriority discard prefetch prefetchu",
    "cp_async": "cp.async",
    "fence": "fence membar",
    "functions": "rcp",
    "matrix": "ldmatrix movmatrix stmatrix",
    "mbarrier": "mbarrier",
    "mma": "mma",
    "mov": "is_explicit_cluster read.ptx.sreg",
    "tma": "cp.async.bulk.tensor",
    "warp": "activemask elect match redux shfl vote",
    "wgmma": "wgmma",
    "wmma": "hmma wmma",
}
ROOTS = {root: family for family, roots in FAMILIES.items() for root in roots.split()}


def family_of(name: str) -> str | None:
    roots = [root for root in ROOTS if f"{name}.".startswith(f"{root}.")]
    return ROOTS[max(roots, key=len)] if roots else None


@cache
def entries_in(family: str) -> tuple[Entry, ...]:
    return tuple(import_module(f"{__name__}.{family}").entries())


@cache
def entries_by_name(family: str) -> dict[str, Entry]:
    return {entry.name: entry for entry in reversed(entries_in(family))}


def why_removed(family: str, name: str) -> str | None:
    removed: dict[str, str] = getattr(import_module(f"{__name__}.{family}"), "REMOVED", {})
    return next((why for pattern, why in removed.items() if re.fullmatch(pattern, name)), None)
