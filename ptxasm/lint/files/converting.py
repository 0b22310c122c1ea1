"""Existing asm as ptxasm's own text, with names in place of numbers."""

from __future__ import annotations

import json
import re
import textwrap
from typing import Any

from ptxasm.builder.snippet import Asm
from ptxasm.errors import PtxError
from ptxasm.lint.constraints import HostOperand
from ptxasm.lint.files.sites import InlineAsm
from ptxasm.lint.imported import Imported
from ptxasm.lint.inline_asm import examine
from ptxasm.lint.variables import operand_names
from ptxasm.model.operands import Symbol
from ptxasm.text.reader import asm as read_asm
from ptxasm.types import Type, imm

#: Stands where the asm has a register with no value, whose bits do not matter.
_ZERO = "any_bits"


def convert(asm: InlineAsm) -> tuple[Asm, dict[str, Any]]:
    """The snippet as `lift` gives it, and the `text`, `options`, `code` and `results` of a call.

    That call has been read back by `ptxasm.asm`. This raises where the meaning is in doubt.
    """
    for fault in asm.faults:
        raise PtxError(fault.cause, fault.correction)
    report, imported = examine(
        asm.template.text, asm.constraints.text, asm.dialect, asm.setting, asm.constants,
        infer_types=True,
    )  # fmt: skip
    # An input that the text never uses is left out.
    uncured = {(f.kind, f.severity) for f in report.findings if not f.cure}
    if report.refusal and (uncured != {("unused-operand", "advice")} or not imported):
        raise report.refusal
    assert imported is not None
    operands = imported.constraints.operands
    carried = [o for o in operands if o.is_output and o.is_read and o not in imported.named]
    names = operand_names(operands, asm.values, {_ZERO, *imported.template.tokens.items})
    names = {o: name for o, name in names.items() if o in imported.named or o in carried}
    kept = [f".keep {{{names[operand]}}};" for operand in carried]
    text, types = "\n".join([_renamed(imported, names), *kept]).strip(), _types(imported, names)
    for stem, (_, count) in types.items():
        if count and count > 1:
            elements = r"\s*,\s*".join(rf"{stem}\[{index}\]" for index in range(count))
            text = re.sub(rf"\{{\s*{elements}\s*\}}", f"{{{stem}...}}", text)
            each_kept = "\n".join(f".keep {{{stem}[{index}]}};" for index in range(count))
            text = text.replace(each_kept, f".keep {{{stem}...}};")
    # In C++ a guard leaves a variable's old value. Elsewhere there is none to pass.
    unwritten = imported.write_only & imported.written & ~imported.flow.written
    undefined = imported.operands(unwritten) if asm.dialect != "cuda" else []
    options: dict[str, Any] = {
        "constants": {_ZERO: 0} if imported.zeroed else {},
        "undefined": " ".join(_stems(undefined, names)),
    }
    snippet, stated = _read_back(text, types, options)
    # A tie passes its output's first value, in its own place.
    ties = {operand.tie for operand in operands}
    order = _stems([o.tie or o for o in operands if o not in ties], names)
    parameters = " ".join(name for name in order if name in snippet.parameters)
    options = {"parameters": parameters, "types": stated, **options}
    options = {key: value for key, value in options.items() if value}
    call = {"text": text, "options": options, "code": _code(text, options)}
    return imported.build(asm.setting.side_effects), call | {"results": [*snippet.results]}


def _code(text: str, options: dict[str, Any]) -> str:
    text = text.replace("\\", "\\\\").replace('"', '\\"')
    keywords = [f"{key}={json.dumps(value)}" for key, value in options.items()]
    if "\n" not in text:
        return "ptxasm.asm(" + ", ".join([f'"{text}"', *keywords]) + ")"
    lines = [f'"""\n{text}\n""",', *(f"{keyword}," for keyword in keywords)]
    return "ptxasm.asm(\n" + textwrap.indent("\n".join(lines), "    ") + "\n)"


def _stems(operands: list[HostOperand], names: dict[HostOperand, str]) -> list[str]:
    return [*dict.fromkeys(names[o].partition("[")[0] for o in operands if o in names)]


def _renamed(imported: Imported, names: dict[HostOperand, str]) -> str:
    tokens, reader = imported.template.tokens, imported.reader
    leaves = (leaf for line in reader.parser.lines for _, row in line.pairs for leaf in row)
    symbols = {leaf.name for leaf in leaves if isinstance(leaf, Symbol)}
    parts: list[str] = []
    done = 0
    for at, word in enumerate(tokens.items[:-2]):
        register, dot, selector = word.partition(".")
        operand, start = reader.operands.get(register), tokens.offset(at)
        new = names[operand.tie or operand] + dot + selector if operand else word
        new = _ZERO if at in imported.zeroed else new
        parts += tokens.text[done:start], "&" * (word in symbols) + new
        done = start + len(word)
    lines = (" ".join(line.split()) for line in "".join(parts).replace("\r", "\n").split("\n"))
    text = "\n".join(filter(None, lines))
    if len(text) > 80 and "//" not in text:
        text = re.sub(r";[ ]*(?=[^\n])", ";\n", text)
    # The text is a scope of its own.
    is_wrapped = text[:1] == "{" and text[-1] == "}" and not re.search(r";\s*\}", text[:-1])
    return text[1:-1].strip() if is_wrapped else text


def _types(imported: Imported, names: dict[HostOperand, str]) -> dict[str, tuple[Type, int | None]]:
    types: dict[str, tuple[Type, int | None]] = {}
    for operand, name in names.items():
        stem, _, index = name.removesuffix("]").partition("[")
        type = imported.refs[operand].type
        type = type if types.get(stem, (type,))[0] is type else operand.type
        types[stem] = type, int(index) + 1 if index else None  # The highest index comes last.
    return types


def _read_back(
    text: str, types: dict[str, tuple[Type, int | None]], options: dict[str, Any]
) -> tuple[Asm, dict[str, str]]:
    """The snippet, and those of the `types` that the text does not tell by itself."""
    spelled = {name: t.name + f"[{count}]" * bool(count) for name, (t, count) in types.items()}
    stated = {name: spelled[name] for name, (type, _) in types.items() if type is imm}
    try:
        for operand in read_asm(text, types=stated, **options).operands:
            type, count = types[operand]
            if (operand.type.bits, operand.count) != (type.bits, count):
                stated[operand.name] = spelled[operand]
        return read_asm(text, types=stated, **options), stated
    except PtxError:
        return read_asm(text, types=spelled, **options), spelled
