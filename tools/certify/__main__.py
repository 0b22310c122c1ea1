"""Certify the catalogue against ptxas: `python -m tools.certify [FAMILY[.Class] ...]`."""

from __future__ import annotations

import argparse
import re
import sys
import time
from collections import Counter

from ptxasm.ops import FAMILIES, classes_in
from tools.certify.cases import cases_of
from tools.certify.verdicts import Disagreement, certify


def show(title: str, found: list[Disagreement], most: int) -> None:
    """One example of each kind, the commonest first."""
    kinds: dict[str, list[Disagreement]] = {}
    for one in found:
        why = one.objection or one.case.refusal or f"{one.case.needs} {one.case.text.split('.')[0]}"
        kinds.setdefault(re.sub(r"\b[pchrlqfd]\d+\b|(?<= of )\S+:", "", why), []).append(one)
    if found:
        print(f"  {title}: {len(found)}, of {len(kinds)} kinds")
    for same in sorted(kinds.values(), key=len, reverse=True)[:most]:
        targets = " ".join(sorted({one.target[3:] for one in same}))
        print(f"    {len(same)} x {min(same, key=lambda one: len(one.case.text))}  [{targets}]")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help="families or classes; all by default")
    parser.add_argument("--limit", type=int, help="sample this many forms of each class")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--show", type=int, default=15, help="kinds of disagreement to print")
    parser.add_argument(
        "--near", action="store_true", help="print near misses that only ptxas takes"
    )
    options = parser.parse_args()
    totals: Counter[str] = Counter()
    start = time.perf_counter()
    for name in options.only or FAMILIES:
        family, _, only = name.partition(".")
        classes = [cls for cls in classes_in(family) if only in ("", cls.__name__)]
        groups = [cases_of(cls, options.limit, options.seed) for cls in classes]
        to_cubin = 6 if options.limit else 200
        report = certify(groups, options.seed, to_cubin=to_cubin, near=options.near)
        report.counts.update({"classes": len(classes), "false accepts": len(report.false_accepts)})
        report.counts["unexplained"] = len(report.unexplained)
        totals.update(report.counts)
        print(f"{name}: {dict(sorted(report.counts.items()))}", flush=True)
        show("FALSE ACCEPTS", report.false_accepts, options.show)
        show("STRICTER THAN PTXAS, with no reason", report.unexplained, options.show)
        show("near misses that only ptxas takes", report.near_misses * options.near, options.show)
    print(f"total: {dict(sorted(totals.items()))} in {time.perf_counter() - start:.0f} s")
    return int(totals["false accepts"] + totals["unexplained"] > 0)


if __name__ == "__main__":
    sys.exit(main())
