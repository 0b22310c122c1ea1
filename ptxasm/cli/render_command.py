"""Print PTX text as inline asm for a host compiler."""

from __future__ import annotations

import argparse
import json
import math
import re
import sys

from ptxasm import limits
from ptxasm.dialects import DIALECTS
from ptxasm.errors import PtxError, shown
from ptxasm.hosts.cuda import device_function
from ptxasm.text.expressions import parse_constant
from ptxasm.text.reader import read_text
from ptxasm.text.tokens import END, Tokens


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("text", help="PTX with names for operands, an opcode alone, or - for standard input")
    add("--dialect", choices=DIALECTS, help="llvm by default")
    add("--target", help="refuse what this target lacks, such as sm_90a")
    add("--ptx", metavar="VERSION", help="refuse what this PTX version lacks, such as 8.6")
    add("--guard", action="store_true", help="put all of it under a predicate called guard")
    add(
        "--type", action="append", default=[], metavar="NAME=TYPE", help="such as x=b32 or v=f32[4]"
    )
    add("--constant", action="append", default=[], metavar="NAME=NUMBER", help="such as size=0x80")
    add("--parameters", metavar="NAMES", help="all that a caller passes, in order, such as a,b")
    add("--undefined", default=(), metavar="NAMES", help="results that a guard may leave unwritten")
    add("--pure", action="store_true", help="let the host move a read-only load or a .keep")
    add("--returns", metavar="TYPE", help="the C++ type in which --function returns the result")
    output = parser.add_mutually_exclusive_group()
    output.add_argument("--json", action="store_true", help="print the fields of Rendered")
    output.add_argument("--function", metavar="NAME", help="print a CUDA C++ __device__ function")


def run(options: argparse.Namespace) -> int:
    text = options.text
    if text == "-":
        # A character takes at most four bytes, so this is enough to see that a text is too long.
        text = sys.stdin.buffer.read(4 * limits.TEXT_LENGTH + 4).decode("utf-8-sig", "replace")
    types = _assignments("--type", options.type)
    constants = {k: _number(k, v) for k, v in _assignments("--constant", options.constant).items()}
    snippet = read_text(
        text,
        types,
        constants,
        options.target,
        options.ptx,
        options.parameters,
        options.undefined,
        options.pure,
        guard=options.guard,
    )
    if options.function is not None:
        if options.dialect not in (None, "cuda"):
            raise PtxError(
                f"--function writes CUDA C++, so it takes no --dialect {options.dialect}"
            )
        print(device_function(snippet, options.function, returns=options.returns).rstrip())
    elif options.returns is not None:
        raise PtxError("--returns goes with --function")
    elif options.json:
        print(json.dumps(snippet.render(options.dialect or "llvm").as_dict(), indent=2))
    else:
        print(snippet.render(options.dialect or "llvm").code)
    return 0


def _assignments(option: str, items: list[str]) -> dict[str, str]:
    found: dict[str, str] = {}
    for item in items:
        name, equals, value = (part.strip() for part in item.partition("="))
        if not equals:
            raise PtxError(f"{option} takes NAME=VALUE, not {shown(item)}")
        if found.setdefault(name, value) != value:
            raise PtxError(f"{option} gives {name} both {found[name]} and {value}")
    return found


def _number(name: str, text: str) -> int | float:
    """As PTX text reads it. Only what that cannot spell is left to Python."""
    if re.fullmatch(r"[+-]?(inf|infinity|nan)", text, re.IGNORECASE):
        return float(text)
    if re.fullmatch(r"-?(0[xX][0-9a-fA-F]{17,32}|[1-9][0-9]{19,38})", text):  # For 128 bits.
        return int(text, 0)
    try:
        tokens = Tokens(text)
        constant = parse_constant(tokens, {}, set())
        if tokens.peek() is not END:
            raise tokens.unexpected("the end of the number")
    except PtxError as error:
        raise PtxError(f"the constant {name} must be a number: {error.message}") from None
    if math.isnan(constant.number):  # A Python float may not keep the bits of a NaN.
        raise PtxError(f"the constant {name} is a NaN; write nan, or put {text} in the text")
    return constant.number
