"""List the NVVM intrinsic calls and inline asm calls of an LLVM IR file as ops."""

from __future__ import annotations

import argparse
import json
from pathlib import Path
from typing import Any

from ptxasm.errors import PtxError
from ptxasm.intrinsics import from_call
from ptxasm.lint.files.llvm_ir import read_llvm
from ptxasm.lint.files.source import InlineAsm, IntrinsicCall
from ptxasm.lint.inline_asm import lift


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", type=Path, metavar="FILE.ll", help="LLVM IR as text")
    parser.add_argument("--json", action="store_true", help="print the calls as JSON")


def run(options: argparse.Namespace) -> int:
    calls = [_described(call) for call in read_llvm(options.path)]
    if options.json:
        print(json.dumps(calls, indent=2))
        return 0
    for call in calls:
        what = "; ".join(call["ops"]) or "no instruction"
        outcome = f"not known: {call['error']}" if call["error"] else what
        print(f"{options.path}:{call['line']}: {call['callee']}: {outcome}")
        if call["ptx"] and call["callee"] != "asm":  # Its constants are no part of the op.
            print("   ", " ".join(call["ptx"].split()))
    unknown = sum(call["error"] is not None for call in calls)
    print(f"{len(calls)} call(s), {unknown} not known")
    return 0


def _described(call: InlineAsm | IntrinsicCall) -> dict[str, Any]:
    callee = call.name if isinstance(call, IntrinsicCall) else "asm"
    found = {"line": call.line, "callee": callee, "ops": [], "ptx": None, "error": None}
    try:
        if isinstance(call, IntrinsicCall):
            snippet = from_call(call.name, call.types, call.constants)
        else:
            snippet = lift(
                call.template, call.constraints, side_effects=call.side_effects,
                constants=call.constants,
            )  # fmt: skip
    except PtxError as error:
        return {**found, "error": error.message}
    ops = [repr(step.form.op) for step, _ in snippet.block.steps if step.form.op]
    return {**found, "ops": ops, "ptx": snippet.render("ptx").code}
