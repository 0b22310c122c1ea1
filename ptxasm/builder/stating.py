"""What a user can state of a finished snippet: `parameters`, `undefined` and `pure`."""

from __future__ import annotations

from collections.abc import Sequence

from ptxasm.builder.draft import assembled
from ptxasm.builder.snippet import Asm
from ptxasm.errors import FlowError, OperandError, did_you_mean, listed, shown
from ptxasm.flow.purity import pure_steps
from ptxasm.flow.steps import Step, keep_form
from ptxasm.model.arguments import check_names
from ptxasm.model.effects import PURE
from ptxasm.model.statement import Statement

#: Names in one string, with spaces or commas between them, or in a list or tuple.
Names = str | Sequence[str]


def split_names(option: str, names: Names) -> tuple[str, ...]:
    items = names.replace(",", " ").split() if isinstance(names, str) else names
    if not isinstance(items, list | tuple) or not all(isinstance(name, str) for name in items):
        raise OperandError(f"{option} takes names, as in {option}='a b', not {shown(names)}")
    seen: set[str] = set()
    for name in items:
        if name in seen:
            raise OperandError(f"{option} names {shown(name)} twice")
        seen.add(name)
    return tuple(items)


def stated(snippet: Asm, parameters: Names | None, undefined: Names, pure: bool) -> Asm:
    """The snippet with these options of `asm`."""
    if type(pure) is not bool:
        raise OperandError(f"pure is True or False, not {shown(pure)}")
    block = snippet.block
    steps = pure_steps(block) if pure else block.steps
    if undefined != ():
        steps += _undefining(snippet, split_names("undefined", undefined))
    if steps is not block.steps:
        snippet = assembled(block.declared, steps, snippet.names, block.order)
    if parameters is None:
        return snippet
    names = split_names("parameters", parameters)
    _check_parameters(snippet, names)
    return in_order(snippet, names)


def in_order(snippet: Asm, names: Sequence[str]) -> Asm:
    """The snippet with its parameters in the order that they have among `names`."""
    block = snippet.block
    positions = {snippet.names[v.position]: v.position for v in block.operands}
    parameters = set(snippet.parameters)
    order = tuple(positions[name] for name in names if name in parameters)
    return assembled(block.declared, block.steps, snippet.names, order)


def _check_parameters(snippet: Asm, names: Sequence[str]) -> None:
    given, known = set(names), set(snippet.operands)
    unknown = [name for name in names if name not in known]
    for operand in snippet.operands:
        if operand.direction == "write" and operand in given:
            raise OperandError(f"{operand} is only written, so it is a result and no parameter")
        if operand.direction != "write" and operand not in given:
            is_read = operand.direction == "read"
            why = "is read" if is_read else "is read before it is written, or can stay unwritten"
            has = listed(names[:12], "and") if names else "no name"
            raise OperandError(
                f"{operand} {why}, but parameters has {has}",
                did_you_mean(operand, unknown) or "add it there, or correct its name",
            )
    check_names("the snippet", unknown, snippet.operands)


def _undefining(snippet: Asm, names: Sequence[str]) -> tuple[Step, ...]:
    """Last steps, after which these results count as written."""
    check_names("the snippet's list of results", names, snippet.results)
    block, steps = snippet.block, []
    for result in snippet.results:
        name, ref = result.name, result.ref
        if name not in names or result.direction == "write":
            continue
        for index, exposed in enumerate(block.flow.exposed):
            if exposed & ref.mask:
                raise FlowError(
                    f"{name} cannot be undefined: {block.steps[index][0].form.opcode} can read it "
                    "before it is written",
                    "put that under the same guard",
                    index,
                )
        if ref.mask & ~block.written:
            raise FlowError(f"{name} cannot be undefined: some of its registers are never written")
        form = keep_form(len(ref.numbers), "write", PURE)
        steps.append((Statement(form, {"registers": ref}), None))
    return tuple(steps)
