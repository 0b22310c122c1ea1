"""LLVM IR, read by LLVM's own parser."""

from __future__ import annotations

import re
from typing import Any

from ptxasm.lint.constraints import Setting
from ptxasm.lint.files.foreign import without_foreign
from ptxasm.lint.files.sites import AsmSite, InlineAsm, IntrinsicCall, Skip, operand_items
from ptxasm.lint.files.source import Source, from_extra
from ptxasm.lint.traced import Edit, Stretch, Traced

# LLVM keeps no places, and renames or expands old intrinsics as it reads them. So before it does,
# each asm's text gets its offset in front, and each intrinsic becomes a numbered address.
_TO_TAG = re.compile(
    r"""^[ \t]*(?:declare|module\s+asm)\b[^\n"]*(?:"[^"]*")?|;[^\n]*|"[^"]*"
      |(?P<asm>(?<![-\w.$%@!])asm(?:\s+[a-z]+)*\s*")(?P<rest>[^"]*")
      |@"?(?P<intrinsic>llvm\.nvvm\.[\w.]+)"?(?=\s*\()""",
    re.MULTILINE | re.VERBOSE,
)
_TAG = re.compile(r'asm [a-z ]*"(\d+):')
_GAP = r"(?:\s|;[^\n]*\n)*"
_ASM = re.compile(
    rf'asm(?P<flags>[\sa-z]*)"(?P<template>[^"]*)"{_GAP},{_GAP}"(?P<constraints>[^"]*)"'
)
_PARENTHESIS = re.compile(r'"[^"]*"|;[^\n]*|[()]')
#: No real code is at such an address.
_FIRST_ADDRESS = 0x7A5A << 48
_TAGGED_INTRINSIC = re.compile(r"ptr inttoptr \(i64 (\d+) to ptr\)")


def read_llvm(source: Source) -> list[AsmSite | IntrinsicCall]:
    """The inline asm calls and NVVM intrinsic calls, in the order of the file."""
    llvm = from_extra("llvmlite.binding")
    # Otherwise LLVM verifies a module that has debug information, and aborts if it is invalid.
    llvm.set_option("ptxasm", "-disable-auto-upgrade-debug-info")
    text, intrinsics = _tagged(source.text)
    try:
        module = llvm.parse_assembly(text.encode(errors="replace").decode(), llvm.create_context())
    except RuntimeError as error:
        match = re.search(r":(\d+):\d+: error: (.*)", str(error))
        line, cause = (int(match[1]), match[2]) if match else (1, str(error))
        raise source.broken(source.line_starts[:line][-1], cause) from None
    machine = (module.triple or "unknown").partition("-")[0]
    found: list[AsmSite | IntrinsicCall] = []
    blocks = (block for function in module.functions for block in function.blocks)
    for call in (item for block in blocks for item in block.instructions if item.opcode == "call"):
        *arguments, callee = call.operands
        kind = callee.value_kind.name
        if kind == "inline_asm" and (tag := _TAG.search(str(callee))):
            site = _site(source.text, int(tag[1]), call, arguments)
            if machine == "unknown":
                site = without_foreign(site)
            elif not machine.startswith("nvptx"):
                site = AsmSite.of(site.start, site.end, Skip.FOREIGN)
            found.append(site)
        elif kind == "constant_expr" and (match := _TAGGED_INTRINSIC.match(str(callee))):  # noqa: SIM102
            if place := intrinsics.get(int(match[1])):
                types = [str(argument.type) for argument in arguments]
                found.append(IntrinsicCall(*place, _constants(arguments), types))
    return found


def _tagged(text: str) -> tuple[str, dict[int, tuple[int, str]]]:
    """The text to parse, and the offset and name of the intrinsic call at each address."""
    intrinsics: dict[int, tuple[int, str]] = {}

    def tag(match: re.Match[str]) -> str:
        if not match.lastgroup:
            return match[0]
        if match["asm"]:
            return f"{match['asm']}{match.start()}:{match['rest']}"
        address = _FIRST_ADDRESS + len(intrinsics)
        intrinsics[address] = match.start(), match["intrinsic"]
        return f"inttoptr (i64 {address} to ptr)"

    return _TO_TAG.sub(tag, text), intrinsics


def _site(text: str, start: int, call: Any, arguments: list[Any]) -> AsmSite:
    match = _ASM.match(text, start)
    assert match is not None
    template, constraints = (_unescaped(match, group) for group in ("template", "constraints"))
    kind = call.type.type_kind.name
    results = list(call.type.elements) if kind == "struct" else [call.type] * (kind != "void")
    letters = [item[1] for item in operand_items(constraints.text) if item[1][0] != "="]
    constants = {
        f"op{len(results) + position}": number
        for position, number in _constants(arguments).items()
        if letters[position : position + 1] in (["n"], ["i"]) and number.bit_length() < 64
    }
    is_convergent = any(b"convergent" in attribute.split() for attribute in call.attributes)
    names = [f"{call.name}[{n}]" for n in range(len(results))] if results[1:] else [call.name]
    end, flags = _end_of_arguments(text, match.end()), start + len("asm")
    asm = InlineAsm(
        "llvm", template, constraints,
        Setting("sideeffect" in match["flags"], clobber_keeps=True, convergent=is_convergent),
        constants, [*names[: len(results)], *(argument.name for argument in arguments)],
        [_bits(type) for type in (*results, *(argument.type for argument in arguments))],
        {
            "side-effects": Edit(flags, flags, " sideeffect"),
            "convergent": Edit(end, end, " convergent"),
        },
    )  # fmt: skip
    return AsmSite.of(start, end, asm)


def _end_of_arguments(text: str, start: int) -> int:
    depth = 0
    for match in _PARENTHESIS.finditer(text, start):
        depth += (match[0] == "(") - (match[0] == ")")
        if match[0] == ")" and not depth:
            break
    return match.end()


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


def _unescaped(match: re.Match[str], group: str) -> Traced:
    spelled = Traced([Stretch(match[group], match.start(group))])
    return spelled.replaced(
        r"\\([0-9A-Fa-f]{2}|\\)", lambda m: chr(int(m[1], 16)) if m[1][1:] else "\\"
    )
