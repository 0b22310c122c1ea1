"""Print the inline asm of a CUDA C++, Python or LLVM IR file as calls of ptxasm.asm.

The NVVM intrinsic calls of LLVM IR are listed as ops.
"""

from __future__ import annotations

import argparse
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ptxasm.cli import printable
from ptxasm.errors import PtxError
from ptxasm.intrinsics import from_call
from ptxasm.lint.files.converting import convert
from ptxasm.lint.files.reading import read_sites
from ptxasm.lint.files.sites import InlineAsm, IntrinsicCall, Skip
from ptxasm.lint.files.source import Source

_NOTHING = {"ops": (), "results": (), **dict.fromkeys(("ptx", "error", "text", "options", "code"))}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", type=Path, metavar="FILE", help="CUDA C++, Python or LLVM IR")
    parser.add_argument("--json", action="store_true", help="print the calls as JSON")


def run(options: argparse.Namespace) -> int:
    calls = list(_calls(Source.read(options.path)))
    print(json.dumps(calls, indent=2) if options.json else "\n".join(_lines(options.path, calls)))
    return 0


def _lines(path: Path, calls: list[dict[str, Any]]) -> Iterator[str]:
    for call in calls:
        what = "; ".join(dict.fromkeys(call["ops"])) or "no instruction"
        outcome = f"not known: {call['error']}" if call["error"] else what
        yield printable(f"{path}:{call['line']}: {call['callee']}: {outcome}")
        if call["results"][1:]:
            yield f"# It returns {', '.join(call['results'])}."
        if call["code"]:
            yield call["code"] + "\n"
        elif call["ptx"]:  # An intrinsic's constants are no part of the op.
            yield f"    {' '.join(call['ptx'].split())}"
    yield f"{len(calls)} call(s), {sum(call['error'] is not None for call in calls)} not known"


def _calls(source: Source) -> Iterator[dict[str, Any]]:
    for item in read_sites(source):
        forms = [item] if isinstance(item, IntrinsicCall) else [asm for _, asm in item.variants]
        place = {"line": source.line_of(item.start), "callee": getattr(item, "name", "asm")}
        calls = [place | _NOTHING | _described(form) for form in forms]
        yield from (call for index, call in enumerate(calls) if call not in calls[:index])


def _described(call: InlineAsm | Skip | IntrinsicCall) -> dict[str, Any]:
    if isinstance(call, Skip):
        return {"error": f"it is {call.value}"}
    found: dict[str, Any] = {}
    try:
        if isinstance(call, IntrinsicCall):
            snippet = from_call(call.name, call.types, call.constants)
        else:
            snippet, found = convert(call)
    except PtxError as error:
        return {"error": error.message}
    ops = [repr(step.form.op) for step, _ in snippet.block.steps if step.form.op]
    return {"ops": ops, "ptx": snippet.render("ptx").code, **found}
