"""Putting cases to ptxas, for each target and on both sides of the version boundary."""

from __future__ import annotations

import os
import random
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from ptxasm.targets import ANY, TARGETS, VERSIONS
from tools.certify.cases import Case
from tools.certify.stricter import reason_for
from tools.ptxas import objections, ptxas_for

# Between them, these have every instruction.
_RICHEST = ("sm_90a", "sm_100a", "sm_107a", "sm_120a")
# This many cases with the same needs are tried on every target, and any further ones on two.
_ON_EVERY_TARGET = 400
_BATCH = 4000


class Disagreement(NamedTuple):
    case: Case
    target: str
    version: str
    #: ptxas's objection to what the catalogue accepts. None where the catalogue is the stricter.
    objection: str | None

    @property
    def reason(self) -> str:
        return reason_for(self.case, self.target, self.version)

    def __str__(self) -> str:
        why = self.objection or self.case.refusal or f"needs {self.case.needs}"
        text = re.sub(r"(\w+, ){5,}(?=[^{}]+})", r"..., ", self.case.text)
        return f"{text} @ {self.target} {self.version} -- {why}"


class Report(NamedTuple):
    counts: Counter[str]
    false_accepts: list[Disagreement]
    #: What ptxas takes and the catalogue refuses, with no reason on record.
    unexplained: list[Disagreement]
    near_misses: list[Disagreement]


def _questions(case: Case, targets: Sequence[str]) -> Iterator[tuple[str, str, bool]]:
    """Each target and version to ask about, with what the catalogue says of it."""
    for target in targets:
        newest = ptxas_for(target)[1]
        first = case.needs.ptx_for(target) if case.needs else None
        if first is None or float(first) > float(newest):
            yield target, newest, False
            continue
        yield target, first, True
        if first != newest:
            yield target, newest, True
        if first != ANY.ptx_for(target):
            yield target, VERSIONS[VERSIONS.index(first) - 1], False


def certify(
    groups: Sequence[Sequence[Case]], seed: int, *, to_cubin: int = 6, near: bool = False
) -> Report:
    """Each group has the cases of one class.

    Of the cases with the same needs, `to_cubin` also go through code generation. Near misses that
    the catalogue refuses are only asked about with `near`, since they cannot be faults.
    """
    rng = random.Random(seed)
    asked: dict[tuple[str, str, bool], list[tuple[Case, bool]]] = defaultdict(list)
    report = Report(Counter(), [], [], [])
    for cases in groups:
        seen: Counter[object] = Counter()
        for case in rng.sample(cases, len(cases)):
            if case.near_miss and not (case.needs or near):
                continue
            kind = "near misses" if case.near_miss else "legal" if case.needs else "illegal"
            report.counts[kind] += 1
            seen[case.needs, case.near_miss] += 1
            rank = seen[case.needs, case.near_miss]
            targets: Sequence[str] = _RICHEST
            if case.needs:
                own = [t for t in case.needs.targets if t in TARGETS[2:]]
                everywhere = rank <= (20 if case.near_miss else _ON_EVERY_TARGET)
                targets = TARGETS if everywhere else (own[0], rng.choice(TARGETS))
                if rank <= to_cubin:
                    # ptxas expands some instructions on some targets, and can fail only there.
                    richest = next((t for t in _RICHEST if t in own), own[0])
                    for target in dict.fromkeys((richest, rng.choice(own))):
                        asked[target, ptxas_for(target)[1], True].append((case, True))
            for target, version, accepted in _questions(case, targets):
                asked[target, version, False].append((case, accepted))

    def ask(batch: tuple[tuple[str, str, bool], list[tuple[Case, bool]]]) -> list[Disagreement]:
        (target, version, whole), items = batch
        found = objections([case.text for case, _ in items], target, version, to_cubin=whole)
        return [
            Disagreement(case, target, version, objection)
            for (case, accepted), objection in zip(items, found, strict=True)
            if accepted != (objection is None)
        ]

    batches = [(k, v[i : i + _BATCH]) for k, v in asked.items() for i in range(0, len(v), _BATCH)]
    report.counts["to a cubin"] = sum(len(items) for key, items in batches if key[2])
    report.counts["questions"] = sum(len(items) for _, items in batches)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        found = [disagreement for some in pool.map(ask, batches) for disagreement in some]
    # The front end passes a few statements that a later phase refuses.
    for key, some in _by_target([d for d in found if d.objection is None and _is_open(d)]).items():
        late = objections([d.case.text for d in some], *key, to_cubin=True)
        report.unexplained.extend(d for d, o in zip(some, late, strict=True) if o is None)
    for disagreement in found:
        if disagreement.objection is not None:
            report.false_accepts.append(disagreement)
        elif disagreement.reason:
            report.counts["stricter, with a reason"] += 1
        elif disagreement.case.near_miss:
            report.near_misses.append(disagreement)
    return report


def _is_open(disagreement: Disagreement) -> bool:
    return not disagreement.case.near_miss and not disagreement.reason


def _by_target(found: list[Disagreement]) -> dict[tuple[str, str], list[Disagreement]]:
    """A few for each target and version are enough to show that some remain."""
    groups: dict[tuple[str, str], list[Disagreement]] = defaultdict(list)
    for disagreement in random.Random(0).sample(found, min(len(found), 300)):
        groups[disagreement.target, disagreement.version].append(disagreement)
    return groups
