"""LLVM IR, read by LLVM's own parser."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ptxasm.lint.files.source import (
    InlineAsm,
    IntrinsicCall,
    broken,
    parser_module,
    read_source,
)

# LLVM keeps no line numbers, and renames or expands old intrinsics as it reads them. So before it
# does, each asm's text gets its line in front, and each intrinsic becomes a numbered address.
_TO_TAG = re.compile(
    r"""^[ \t]*(?:declare|module\s+asm)\b[^\n"]*(?:"[^"]*")?|;[^\n]*|"[^"]*"
      |(?P<asm>(?<![-\w.$%@!])asm(?:\s+[a-z]+)*\s*")(?P<rest>[^"]*")
      |@"?(?P<intrinsic>llvm\.nvvm\.[\w.]+)"?(?=\s*\()""",
    re.MULTILINE | re.VERBOSE,
)
_TAGGED_ASM = re.compile(r'asm ([a-z ]*)"(?:(\d+):)?([^"]*)", "([^"]*)"')
_ADDRESS = "inttoptr (i64 {} to ptr)"
#: No real code is at such an address.
_FIRST_ADDRESS = 0x7A5A << 48
_TAGGED_INTRINSIC = re.compile(r"ptr inttoptr \(i64 (\d+) to ptr\)")


def read_llvm(path: Path) -> list[InlineAsm | IntrinsicCall]:
    """The inline asm calls and NVVM intrinsic calls, in the order of the file."""
    llvm = parser_module("llvmlite.binding")
    # Otherwise LLVM verifies a module that has debug information, and aborts if it is invalid.
    llvm.set_option("ptxasm", "-disable-auto-upgrade-debug-info")
    text, intrinsics = _tagged(read_source(path))
    try:
        module = llvm.parse_assembly(text, llvm.create_context())
    except RuntimeError as error:
        match = re.search(r":(\d+):\d+: error: (.*)", str(error))
        raise broken(path, *(match.groups() if match else (1, str(error)))) from None
    found: list[InlineAsm | IntrinsicCall] = []
    for call in _calls(module):
        *arguments, callee = call.operands
        kind = callee.value_kind.name
        if kind == "inline_asm":
            found.append(_inline_asm(call, callee, arguments))
        elif kind == "constant_expr" and (match := _TAGGED_INTRINSIC.match(str(callee))):  # noqa: SIM102
            if place := intrinsics.get(int(match[1])):
                types = [str(argument.type) for argument in arguments]
                found.append(IntrinsicCall(*place, _constants(arguments), types))
    return found


def _tagged(text: str) -> tuple[str, dict[int, tuple[int, str]]]:
    """The text to parse, and the line and name of the intrinsic call at each address."""
    intrinsics: dict[int, tuple[int, str]] = {}
    line, counted = 1, 0

    def tag(match: re.Match[str]) -> str:
        nonlocal line, counted
        if not match.lastgroup:
            return match[0]
        line += text.count("\n", counted, match.start())
        counted = match.start()
        if match["asm"]:
            return f"{match['asm']}{line}:{match['rest']}"
        address = _FIRST_ADDRESS + len(intrinsics)
        intrinsics[address] = line, match["intrinsic"]
        return _ADDRESS.format(address)

    return _TO_TAG.sub(tag, text), intrinsics


def _calls(module: Any) -> Iterator[Any]:
    blocks = (block for function in module.functions for block in function.blocks)
    return (item for block in blocks for item in block.instructions if item.opcode == "call")


def _inline_asm(call: Any, callee: Any, arguments: list[Any]) -> InlineAsm:
    match = _TAGGED_ASM.search(str(callee))
    assert match is not None
    flags, line, template, constraints = match.groups()
    kind = call.type.type_kind.name
    results = list(call.type.elements) if kind == "struct" else [call.type] * (kind != "void")
    letters = [item for item in constraints.split(",") if item[:1] not in ("=", "~", "")]
    constants = {
        f"op{len(results) + position}": number
        for position, number in _constants(arguments).items()
        if letters[position : position + 1] in (["n"], ["i"]) and number.bit_length() < 64
    }
    bits = [_bits(type) for type in (*results, *(argument.type for argument in arguments))]
    return InlineAsm(
        int(line or 1), "llvm", _unescaped(template), _unescaped(constraints),
        "sideeffect" in flags, constants, value_bits=bits,
    )  # fmt: skip


def _constants(arguments: list[Any]) -> dict[int, int]:
    words = {
        position: str(argument).split()[-1]
        for position, argument in enumerate(arguments)
        if argument.value_kind.name == "constant_int"
    }
    spelled = {"true": "1", "false": "0"}
    return {at: int(spelled.get(w, w)) for at, w in words.items() if w[-1] != ")" and len(w) < 42}


def _bits(type: Any) -> int:
    """A shared, constant or local address fits in 32 bits whatever its pointer's width."""
    if type.is_pointer:
        return 64 * (str(type) in ("ptr", "ptr addrspace(1)"))
    return int(type.type_width)


def _unescaped(text: str) -> str:
    return re.sub(r"\\([0-9A-F]{2}|\\)", lambda m: chr(int(m[1], 16)) if m[1][1:] else "\\", text)
