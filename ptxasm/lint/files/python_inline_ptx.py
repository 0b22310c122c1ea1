"""CuTe DSL's `inline_ptx`, which numbers its operands and picks their letters by itself."""

from __future__ import annotations

import re
from contextlib import suppress

from ptxasm.errors import PtxError
from ptxasm.lint.constraints import Setting
from ptxasm.lint.files.choices import Unknown
from ptxasm.lint.files.python_calls import AsmCall, spelled
from ptxasm.lint.files.sites import InlineAsm
from ptxasm.lint.findings import Finding, Position
from ptxasm.lint.traced import Traced
from ptxasm.text.inference import Inference
from ptxasm.text.parser import Parser
from ptxasm.text.tokens import Tokens

#: In the order of their numbers: each group's prefix, its parameters, and its constraints' mark.
_GROUPS = {
    "rw": (("read_write_args",), "="),
    "w": (("write_only_types", "write_only_args"), "="),
    "r": (("read_only_args",), ""),
}
_NAMED = r"\{\$(rw|w|r)(\d{1,4})\}"
_TYPED = re.compile(r"(?:cutlass\.|cute\.)?(\w+)(?:\([^()]*(?:\([^()]*\)[^()]*)*\))?")
_LETTERS = {
    "Boolean": "b", "Int16": "h", "Uint16": "h", "Int32": "r", "Uint32": "r", "Int64": "l",
    "Uint64": "l", "Float32": "f", "Float64": "d",
}  # fmt: skip
_FIRST = Position(operand=0)
_COPY = (
    "inline_ptx cannot say so; work in a .reg and write the results last, or use llvm.inline_asm"
)


def read_inline_ptx(call: AsmCall) -> InlineAsm:
    """As the `llvm.inline_asm` that it becomes."""
    groups = {prefix: _group(call, prefix) for prefix in _GROUPS}
    named = [(prefix, index) for prefix, group in groups.items() for index in range(len(group))]
    values = [value for group in groups.values() for value in group]
    faults: list[Finding] = []

    def numbered(match: re.Match[str]) -> str:
        if match[1] is None:
            return "$" if call.side_effects else "%"
        return f"${named.index((match[1], int(match[2])))}"

    template = call.template
    at = template.offset(0)
    for match in re.finditer(_NAMED, template.text):
        if (match[1], int(match[2])) not in named:
            cause = f"there is no operand {match[0]}, as {len(groups[match[1]])} such are given"
            faults.append(Finding("index", _FIRST, cause, "count from 0, or add the operand"))
            at = template.offset(match.start())
            break
    if call.side_effects and (special := re.search(r"%[A-Za-z_][\w.]*", template.text)):
        cause = f"inline_ptx turns the % of {special[0]} into $, which does not compile"
        faults.append(Finding("syntax", _FIRST, cause, "use llvm.inline_asm"))
        at = template.offset(special.start())
    if faults:
        nothing = Traced.computed("", at)
        return InlineAsm("llvm", nothing, nothing, Setting(), faults=faults)
    template = template.replaced(rf"{_NAMED}|%(?=\d)", numbered)
    letters = [match and _LETTERS.get(match[1]) for match in map(_TYPED.fullmatch, values)]
    inferred = _inferred_letters(template.text)
    guessed = frozenset(number for number, letter in enumerate(letters) if not letter)
    constraints = []
    for number, (prefix, _) in enumerate(named):
        # A value that is known while compiling is passed as a constant.
        wanted = inferred.get(f"operand_{number}", "r")
        letter = "n" if wanted == "n" and prefix == "r" else letters[number] or wanted
        constraints.append(_GROUPS[prefix][1] + letter)
    predicate = call.given.get("predicate")
    if predicate and call.evaluator.known(predicate, "unknown") is not None:
        if template.text.rstrip().rstrip(";").count(";"):
            cause = "the predicate of inline_ptx guards only the first instruction"
            faults.append(Finding("syntax", _FIRST, cause, "guard each one in the text"))
        template = Traced.joined([Traced.computed(f"@${len(named)} ", at), template])
        constraints.append("b")
        values += spelled([predicate])
    ties = range(len(groups["rw"]))
    results = call.targets if len(call.targets) == len(groups["w"]) else [""] * len(groups["w"])
    values[len(ties) : len(ties) + len(results)] = results
    return InlineAsm(
        "llvm", template, Traced.computed(",".join([*constraints, *map(str, ties)]), at),
        Setting(call.side_effects, discarded=call.discarded and not ties),
        values=values + groups["rw"], additions={"side-effects": call.with_side_effects()},
        faults=faults, guessed=guessed,
        corrections=call.corrections() | {
            "memory-clobber": None, "early-clobber": _COPY, "read-output": _COPY,
            "guarded-output": "give it a value first, with no guard",
        },
    )  # fmt: skip


def _group(call: AsmCall, prefix: str) -> list[str]:
    """The expression of each operand. Where the list is computed, the text tells its length."""
    node = next(filter(None, map(call.given.get, _GROUPS[prefix][0])), None)
    if node is None or call.evaluator.known(node, "unknown") is None:
        return []
    if (elements := call.evaluator.elements(node)) is not None:
        return spelled(elements)
    if re.search(r"[$%]\d", call.template.text):
        raise Unknown
    used = [int(index) for name, index in re.findall(_NAMED, call.template.text) if name == prefix]
    return [""] * (max(used, default=-1) + 1)


def _inferred_letters(template: str) -> dict[str, str]:
    """The letters that the instructions ask for, as far as the text can be read."""
    with suppress(PtxError):
        parser = Parser(Tokens(re.sub(r"\$(\d{1,4})\b", r"operand_\1", template)), {}).parse()
        Inference(parser, open_constants=True)
        typed = ((e.name, e.type.letter) for e in parser.scopes.entities if e.type)
        return {name: letter for name, letter in typed if letter}
    return {}
