"""Find faults in the inline asm of LLVM IR and CUDA C++ files.

Exits with 1 if there are findings, and with 2 if a file cannot be read.
"""

from __future__ import annotations

import argparse
import json
import sys
from pathlib import Path
from typing import Any, get_args

from ptxasm.errors import PtxError, listed, shown
from ptxasm.lint.files.checking import check_file
from ptxasm.lint.files.source import source_files
from ptxasm.lint.findings import Kind
from ptxasm.targets import require


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("paths", nargs="+", type=Path, metavar="FILE", help="a file, or a directory of them")
    add("--target", help="report what this target lacks, such as sm_90a")
    add("--ptx", metavar="VERSION", help="report what this PTX version lacks, such as 8.6")
    add("--ignore", action="append", default=[], metavar="KIND", help="leave out a kind of finding")
    add("--json", action="store_true", help="print the findings and counts as JSON")


def run(options: argparse.Namespace) -> int:
    require((), options.target, options.ptx)
    for kind in options.ignore:
        if kind not in get_args(Kind):
            raise PtxError(f"{shown(kind)} is no kind of finding; use {listed(get_args(Kind))}")
    findings: list[dict[str, Any]] = []
    skipped: list[dict[str, Any]] = []
    errors: list[str] = []
    files = statements = 0
    for path in dict.fromkeys(source_files(options.paths)):
        try:
            report = check_file(path, options.target, options.ptx)
        except PtxError as error:  # The other files are still worth checking.
            print(f"ptxasm: {error}", file=sys.stderr)
            errors.append(str(error))
            continue
        files += 1
        statements += report.statements
        skipped += [{"file": str(path), "line": line} for line in report.skipped]
        for line, finding in report.findings:
            if finding.kind in options.ignore:
                continue
            what = {"kind": finding.kind, "cause": finding.cause, "correction": finding.correction}
            findings.append({"file": str(path), "line": line, **what})
            if not options.json:
                print(f"{path}:{line}: {finding.message} [{finding.kind}]")
    if options.json:
        found = {"findings": findings, "files": files, "statements": statements}
        print(json.dumps({**found, "skipped": skipped, "errors": errors}, indent=2))
    elif files:
        print(
            f"{len(findings)} finding(s) in {statements} asm statement(s) of {files} file(s); "
            f"{len(skipped)} skipped, as their text is not literal PTX"
        )
    return 2 if errors else int(bool(findings))
