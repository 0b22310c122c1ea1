"""Print the inline asm of a CUDA C++, Python or LLVM IR file as calls of ptxasm.asm.

The NVVM intrinsic calls of LLVM IR are listed as ops.
"""

from __future__ import annotations

import argparse
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ptxasm.builder.snippet import Asm
from ptxasm.errors import PtxError
from ptxasm.intrinsics import from_call
from ptxasm.lint.files.converting import convert
from ptxasm.lint.files.reading import read_sites
from ptxasm.lint.files.sites import InlineAsm, IntrinsicCall, Skip
from ptxasm.lint.files.source import Source


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", type=Path, metavar="FILE", help="CUDA C++, Python or LLVM IR")
    parser.add_argument("--json", action="store_true", help="print the calls as JSON")


def run(options: argparse.Namespace) -> int:
    calls = list(_calls(Source.read(options.path)))
    if options.json:
        print(json.dumps(calls, indent=2))
        return 0
    for call in calls:
        what = "; ".join(dict.fromkeys(call["ops"])) or "no instruction"
        outcome = f"not known: {call['error']}" if call["error"] else what
        _say(f"{options.path}:{call['line']}: {call['callee']}: {outcome}")
        if call["code"]:
            if call["results"][1:]:
                _say(f"# It returns {', '.join(call['results'])}.")
            print(call["code"], end="\n\n")
        elif call["ptx"]:  # An intrinsic's constants are no part of the op.
            _say(f"    {' '.join(call['ptx'].split())}")
    unknown = sum(call["error"] is not None for call in calls)
    _say(f"{len(calls)} call(s), {unknown} not known")
    return 0


def _say(text: str) -> None:
    print("".join(c if c.isprintable() else "?" for c in text))


def _calls(source: Source) -> Iterator[dict[str, Any]]:
    for item in read_sites(source):
        line = source.line_of(item.start)
        if isinstance(item, IntrinsicCall):
            yield {"line": line, "callee": item.name, **_described(item)}
            continue
        variants = [_described(asm) for _, asm in item.variants]
        for index, variant in enumerate(variants):
            if variant not in variants[:index]:
                yield {"line": line, "callee": "asm", **variant}


def _described(call: InlineAsm | Skip | IntrinsicCall) -> dict[str, Any]:
    found: dict[str, Any] = {"ops": [], "results": []}
    found |= dict.fromkeys(("ptx", "error", "text", "options", "code"))
    if isinstance(call, Skip):
        return {**found, "error": f"it is {call.value}"}
    try:
        if isinstance(call, IntrinsicCall):
            return found | _ops(from_call(call.name, call.types, call.constants))
        converted = convert(call)
    except PtxError as error:
        return {**found, "error": error.message}
    text = {"text": converted.text, "options": converted.options, "code": converted.code}
    return {**found, **_ops(converted.lifted), **text, "results": converted.results}


def _ops(snippet: Asm) -> dict[str, Any]:
    ops = [repr(step.form.op) for step, _ in snippet.block.steps if step.form.op]
    return {"ops": ops, "ptx": snippet.render("ptx").code}
