"""Find faults in the inline asm of CUDA C++, Python and LLVM IR files.

Exits with 1 if there are errors, and with 2 if a file cannot be read. Advice does not fail the run.
"""

from __future__ import annotations

import argparse
import sys
from importlib import import_module
from pathlib import Path

from ptxasm.cli.check_output import FORMATS, Outcome, print_outcome
from ptxasm.errors import PtxError
from ptxasm.lint.files.checking import Criteria, FileReport, check_source
from ptxasm.lint.files.source import Source
from ptxasm.lint.files.walking import Walker, absolute
from ptxasm.lint.findings import check_kinds
from ptxasm.targets import require


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("paths", nargs="*", type=Path, metavar="FILE", help="a file or directory (default: .)")
    add("--target", help="report what this target lacks, such as sm_90a")
    add("--ptx", metavar="VERSION", help="report what this PTX version lacks, such as 8.6")
    add("--ignore", action="append", default=[], metavar="KIND", help="leave out a kind of finding")
    add("--advice", action="store_true", help="list the advice too")
    add("--show-skipped", action="store_true", help="list the asm and the paths that are skipped")
    change = parser.add_mutually_exclusive_group().add_argument
    change("--fix", action="store_true", help="apply the mechanical cures, of advice too")
    change("--diff", action="store_true", help="print what --fix would change, and change nothing")
    add("--output-format", choices=FORMATS, default="full", help="(default: full)")
    add(
        "--json",
        action="store_const",
        const="json",
        dest="output_format",
        help="the same as --output-format json",
    )
    add("--force-exclude", action="store_true", help="apply `exclude` to named files too")
    add("--no-respect-gitignore", action="store_true", help="read the files that git ignores")
    add("--isolated", action="store_true", help="read no settings")


def run(options: argparse.Namespace) -> int:
    require((), options.target, options.ptx)
    ignore = [kind for kinds in options.ignore for kind in kinds.split(",")]
    check_kinds(ignore)
    if options.diff and options.output_format not in ("full", "concise"):
        raise PtxError(f"--diff prints a patch, and not {options.output_format}", "give only one")
    walker = Walker(options.isolated, not options.no_respect_gitignore, options.force_exclude)
    outcome = Outcome(walker.excluded, walker.errors)
    # All settings are read first, so that a bad one stops the run before any file is changed.
    for path in walker.files(options.paths or [Path()]):
        whole = absolute(path)
        settings = walker.settings_of(whole.parent)
        criteria = Criteria(
            options.target or settings.target, options.ptx or settings.ptx,
            {*ignore, *settings.ignored_in(whole)},
        )  # fmt: skip
        try:
            report = check_source(Source.read(path), criteria)
        except PtxError as error:  # The other files are still worth checking.
            outcome.unreadable.append(str(error))
            continue
        if options.fix or options.diff:
            report = _fix(report, criteria, outcome, saves=options.fix)
        outcome.add(report, lists_advice=options.advice or settings.advice)
    print_outcome(outcome, options.output_format, options.show_skipped, is_diff=options.diff)
    return 2 if outcome.unreadable else int(outcome.count("error") > 0)


def _fix(report: FileReport, criteria: Criteria, outcome: Outcome, *, saves: bool) -> FileReport:
    """The report on the file as it is afterwards."""
    fixing = import_module("ptxasm.lint.files.fixing")  # Most runs do without it.
    after: FileReport = fixing.fixed(report, criteria)
    if after is report:
        return report
    if not saves:
        sys.stdout.flush()
        sys.stdout.buffer.write(fixing.difference(report.source, after.source))
    else:
        try:
            fixing.save(report.source, after.source)
            outcome.fixed += max(len(report.findings) - len(after.findings), 1)
            return after
        except PtxError as error:
            outcome.unreadable.append(str(error))
    return report
