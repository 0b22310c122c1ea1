"""A whole text as an `Asm`."""

from __future__ import annotations

from collections.abc import Mapping, Set
from contextlib import nullcontext

from ptxasm.builder.draft import Draft
from ptxasm.builder.single import single_instruction
from ptxasm.builder.snippet import Asm
from ptxasm.builder.stating import Names, split_names, stated
from ptxasm.cache import Cache
from ptxasm.dialects.names import unused_name
from ptxasm.errors import FlowError, OperandError, PtxError, shown
from ptxasm.model.arguments import check_names, checked_mapping
from ptxasm.model.op import Op
from ptxasm.model.operands import Constant, Role, to_atom
from ptxasm.text.emitter import Emitter
from ptxasm.text.inference import Inference
from ptxasm.text.opcodes import ops_for
from ptxasm.text.parser import Parser
from ptxasm.text.tokens import Tokens
from ptxasm.types import Type, TypeSpec, label, pred, type_named

_SNIPPETS: Cache[Asm] = Cache()


def asm(
    text: str,
    *,
    parameters: Names | None = None,
    types: Mapping[str, TypeSpec] | None = None,
    constants: Mapping[str, int | float] | None = None,
    undefined: Names = (),
    pure: bool = False,
    target: str | None = None,
    ptx: str | None = None,
) -> Asm:
    """PTX text, with names for operands, as a checked snippet.

    `parameters`, such as `"a b"`, states all that a caller passes, in order. Without it they follow
    their first appearance in the text.
    `types` gives a name a type other than the one inferred, such as `"b32"` or `"f32[4]"`.
    `constants` gives a name a number.
    `undefined` names results that may hold anything where a guard keeps them from being written.
    `pure` lets the host drop, merge and move a read-only load or a `.keep`.
    With a `target` or `ptx` version, what that lacks is refused.
    """
    return read_text(text, types, constants, target, ptx, parameters, undefined, pure)


def read_text(
    text: str,
    types: Mapping[str, TypeSpec] | None = None,
    constants: Mapping[str, int | float] | None = None,
    target: str | None = None,
    ptx: str | None = None,
    parameters: Names | None = None,
    undefined: Names = (),
    pure: bool = False,
    *,
    guard: bool = False,
    open_constants: bool = False,
) -> Asm:
    """As `asm`, with the options of the command line and of `bind`.

    `guard` puts the whole text under a predicate called `guard`. With `open_constants`, a name in a
    slot that takes only constants becomes an `imm` operand.
    """
    types = {} if types is None else checked_mapping("types", types)
    numbers = {} if constants is None else _numbers(constants)
    parameters = None if parameters is None else split_names("parameters", parameters)
    undefined = () if undefined == () else split_names("undefined", undefined)
    # `pure=1` is refused, so it must not find the snippet of `pure=True`.
    options = target, ptx, parameters, undefined, pure, type(pure) is bool, guard, open_constants
    key = text, tuple(types.items()), tuple(numbers.items()), options
    try:
        return _SNIPPETS[key]
    except (KeyError, TypeError):  # An unhashable argument is refused by name below.
        pass
    draft, parser = Draft(target, ptx), Parser(Tokens(text), numbers).parse()
    if op := _opcode_alone(parser):
        snippet = single_instruction(op, guard, (), types, constants, target, ptx)
        snippet = stated(snippet, parameters, undefined, pure)
    else:
        if types or numbers:
            _apply_options(parser, types, numbers.keys())
        places = _emit(draft, parser, guard, open_constants)
        try:
            snippet = stated(draft.build(), parameters, undefined, pure)
        except FlowError as error:
            if error.statement is None:
                raise
            raise parser.tokens.locate(error, places[error.statement]) from None
    return _SNIPPETS.remember(key, snippet, len(text) + snippet.block.size)


def _apply_options(parser: Parser, types: Mapping[str, TypeSpec], constants: Set[str]) -> None:
    named = {e.name: e for e in parser.scopes.entities if e.type is None}
    check_names("the text", types, named)
    check_names("the text", constants, [*named, *constants & parser.used_constants])
    for name, spec in types.items():
        named[name].type, named[name].count = _parse_type(spec)


def _emit(draft: Draft, parser: Parser, guard: bool, open_constants: bool) -> list[int]:
    """Fill the draft, and return the token at which each of its steps starts."""
    inference, values = Inference(parser, open_constants=open_constants), {}
    for entity in parser.scopes.entities:
        if entity.kind == "operand":
            assert entity.type is not None
            role: Role = "output" if entity in inference.last_writer else "input"
            try:
                values[entity] = draft.declare(entity.name, entity.type, entity.count, role)
            except PtxError as error:
                raise parser.tokens.locate(error, entity.at) from None
    name = unused_name("guard", draft.scope) if guard else None
    with draft.guard(draft.declare(name, pred, None, "input")) if name else nullcontext():
        emitter = Emitter(draft, parser, values)
        emitter.emit_all(iter(parser.lines))
    return emitter.places


def _opcode_alone(parser: Parser) -> Op | None:
    """The op, if the text is only the opcode of one that takes operands."""
    if len(parser.lines) != 1 or parser.scopes.entities:
        return None
    (line,) = parser.lines
    if line.kind != "instruction" or line.operands or line.guard:
        return None
    try:
        ops = ops_for(line.opcode)
    except PtxError as error:
        raise parser.tokens.locate(error, line.at) from None
    slots = ops[0].form.slots
    return ops[0] if slots and slots[0].type is not label else None


def _numbers(constants: Mapping[str, object]) -> dict[str, Constant]:
    numbers = {}
    for name, number in checked_mapping("constants", constants).items():
        if isinstance(number, (str, tuple)) or not isinstance(atom := to_atom(number), Constant):
            raise OperandError(f"the constant {shown(name)} must be a number, not {shown(number)}")
        numbers[name] = atom
    return numbers


def _parse_type(spec: TypeSpec) -> tuple[Type, int | None]:
    if isinstance(spec, str) and spec.endswith("]"):
        name, _, count = spec[:-1].partition("[")
        if count.isascii() and count.isdigit() and len(count) < 10 and int(count):
            return type_named(name), int(count)
    return type_named(spec), None
