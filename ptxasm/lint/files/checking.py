"""`check` over a file."""

from __future__ import annotations

import re
from pathlib import Path
from typing import NamedTuple

from ptxasm.errors import PtxError
from ptxasm.lint.constraints import LETTER_TYPES
from ptxasm.lint.files.cuda_cpp import read_cuda
from ptxasm.lint.files.llvm_ir import read_llvm
from ptxasm.lint.files.source import CPP_SUFFIXES, InlineAsm, IntrinsicCall
from ptxasm.lint.findings import Finding, Position
from ptxasm.lint.inline_asm import check

#: A qualifier or a directive, one of the few opcodes that have none, or no instruction at all.
_PTX = re.compile(r"\.[a-z]|\b(bra|brkpt|call|exit|pmevent|ret|trap)\b|\A[^A-Za-z]*\Z")


class FileReport(NamedTuple):
    #: Each finding with its line in the file.
    findings: list[tuple[int, Finding]]
    statements: int
    #: The lines of the statements that are not literal PTX.
    skipped: list[int]


def check_file(path: Path, target: str | None = None, ptx: str | None = None) -> FileReport:
    suffix = path.suffix.lower()
    if suffix not in (".ll", "", *CPP_SUFFIXES):
        raise PtxError(f"{path}: give LLVM IR as .ll, or CUDA C++ as .cu, .cuh, .h, .hpp or .cpp")
    found = read_llvm(path) if suffix == ".ll" else read_cuda(path)
    statements, skipped = [], []
    for item in found:
        if isinstance(item, InlineAsm) and _is_ptx(item):
            statements.append(item)
        elif not isinstance(item, IntrinsicCall):
            skipped.append(item.line)
    # Unrolled and inlined code has the same asm many times.
    known: dict[object, list[Finding]] = {}
    findings = []
    for asm, opener in zip(statements, _openers(statements), strict=True):
        if opener:
            cause = f"not checked: this asm is within the {{ that line {opener.line} opens"
            fragment = Finding(
                "not-checked", Position(1, 1, 0), cause, "put the whole { } in one asm"
            )
            findings.append((asm.line, fragment))
            continue
        key = asm.template, asm.constraints, asm.side_effects, *asm.constants.items()
        if key not in known:
            known[key] = check(
                asm.template, asm.constraints, dialect=asm.dialect, side_effects=asm.side_effects,
                constants=asm.constants, target=target, ptx=ptx,
            )  # fmt: skip
        findings += [(asm.line_of(f.place), f) for f in known[key] + _truncations(asm)]
    return FileReport(findings, len(statements), skipped)


def _is_ptx(asm: InlineAsm) -> bool:
    """Headers have asm for the CPU too, such as `pause`, and asm that gives a function its name."""
    if asm.dialect != "cuda":
        return True
    return _PTX.search(asm.template) is not None and not asm.template.startswith("llvm.")


def _openers(statements: list[InlineAsm]) -> list[InlineAsm | None]:
    """For each statement within a `{ }` that spans several, the one that opens it."""
    openers: list[InlineAsm | None] = [None] * len(statements)
    opened: list[int] = []
    for index, asm in enumerate(statements):
        balance = asm.template.count("{") - asm.template.count("}")
        opened += [index] * balance
        if balance < 0 and opened:
            start = opened[max(balance, -len(opened))]
            del opened[balance:]
            openers[start + 1 : index + 1] = [statements[start]] * (index - start)
    return openers


def _truncations(asm: InlineAsm) -> list[Finding]:
    """LLVM cuts a value down to its constraint's width without a word."""
    letters = [item.lstrip("=&") for item in asm.constraints.split(",") if item[:1] != "~"]
    return [
        Finding(
            "width",
            Position(operand=number),
            f'${number} is a value of {bits} bits, but "{letter}" holds only {type.bits}',
            "convert the value first, or use the letter for its width",
        )
        for number, (letter, bits) in enumerate(zip(letters, asm.value_bits, strict=False))
        if (type := LETTER_TYPES.get(letter)) and bits > type.bits
    ]
