"""A snippet as an intrinsic, where it has one."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping
from functools import cache
from itertools import product
from typing import NamedTuple

from ptxasm.builder.snippet import Asm
from ptxasm.dialects.intrinsic import CallValue, Intrinsic, Register, bits_of
from ptxasm.intrinsics.families import FAMILIES, entries_in
from ptxasm.intrinsics.scheme import SPACES, Entry, Fields
from ptxasm.intrinsics.signature import PREFIX, CallSlot, arguments_of, results_of
from ptxasm.model import Effect, Op
from ptxasm.model.numbers import content
from ptxasm.model.operands import Constant, Ref, Special, Symbol, scalars_of, sink, to_atom
from ptxasm.model.statement import Statement
from ptxasm.types import imm

#: Spellings of a qualifier that mean the same in every family, each with the one that counts.
_SYNONYMS: dict[tuple[str, object], object] = {
    ("space", "shared::cta"): "shared",
    ("load_mode", "tile"): None,
    ("cta", True): False,
    ("multicast", "multicast::cluster::16b"): True,
}

#: What stands in each slot, by the slot's name and the element's index.
_Filled = dict[tuple[str, int | None], Register | Constant | Special]


class Candidate(NamedTuple):
    """An intrinsic, with the flags and the suffix (`.p3`) under which it is a given op."""

    entry: Entry
    flags: Mapping[str, int]
    suffix: str


def intrinsic_of(snippet: Asm) -> Intrinsic | None:
    (statement, guard), *others = snippet.block.steps
    op = statement.form.op
    if others or guard is not None or not isinstance(op, Op):
        return None
    family = op.declaration.family
    candidates = _index(family).get(_key(type(op), vars(op))) if family in FAMILIES else None
    if not candidates or (operands := _plain_operands(snippet, statement)) is None:
        return None
    calls = filter(None, (_call(candidate, snippet, op, operands) for candidate in candidates))
    return min(calls, key=_mismatches, default=None)


def _mismatches(call: Intrinsic) -> int:
    """Of several intrinsics, the best has the fewest casts and unwanted results."""
    return sum(p.value is None or p.cast == "bitcast" for p in (*call.arguments, *call.results))


def _key(cls: type[Op], fields: Fields) -> Hashable:
    values = {**cls.declaration.defaults, **fields}
    return cls, *[_SYNONYMS.get((f, values[f]), values[f]) for f in cls.declaration.domains]


@cache
def _index(family: str) -> dict[Hashable, list[Candidate]]:
    index: dict[Hashable, list[Candidate]] = {}
    for entry in entries_in(family):
        for fields, candidate in _variants(entry) if entry.scheme.exported else ():
            index.setdefault(_key(entry.scheme.cls, fields), []).append(candidate)
    return index


def _variants(entry: Entry) -> Iterator[tuple[Fields, Candidate]]:
    """The op's fields for each choice of the flags and of the pointer's space."""
    flags = entry.scheme.flags
    spaces = {f".p{SPACES[space]}": {"space": space} for space in entry.scheme.spaces}
    for values in product(*(range(len(flag.choices)) for flag in flags.values())):
        chosen = dict(zip(flags, values, strict=True))
        for suffix, space in (spaces or {"": {}}).items():
            yield {**entry.fields_with(chosen), **space}, Candidate(entry, chosen, suffix)


def _plain_operands(snippet: Asm, statement: Statement) -> _Filled | None:
    """None where a call cannot say it: a symbol, negation, offset, or a register used twice."""
    registers = {
        number: Register(operand.name, index if operand.count else None, operand.type)
        for operand in snippet.operands
        for index, number in enumerate(operand.ref.numbers)
    }
    operands: _Filled = {}
    for slot in statement.form.slots:
        given = statement.arguments.get(slot.name)
        if given is None and slot.default is not None:
            given = to_atom(slot.default)
        for index, atom in enumerate(() if given is None else scalars_of(given)):
            place = slot.name, index if slot.count else None
            if isinstance(atom, Ref):
                if atom.negated or atom.offset or atom.first not in registers:
                    return None
                operands[place] = registers.pop(atom.first)
            elif isinstance(atom, Symbol):
                return None
            elif atom is not sink:
                operands[place] = atom
    return operands


def _call(candidate: Candidate, snippet: Asm, op: Op, operands: _Filled) -> Intrinsic | None:
    """None unless the intrinsic has a place for each operand, and each argument has a value."""
    scheme, left = candidate.entry.scheme, dict(operands)
    for name, fixed in scheme.fixed.items():
        given = left.pop((name, None), None)
        if (given.number if isinstance(given, Constant) else given) != fixed:
            return None
    numbers = {**scheme.implied, **candidate.flags}
    arguments = []
    for place in arguments_of(scheme, op):
        unused = numbers.get(place.operand, None if place.slot else 0)
        given = left.pop((place.operand, place.element), None)
        value = unused if given is None else _passed(given, place)
        if value is None:
            return None
        arguments.append(CallValue(place.type, value))
    results = []
    for place in results_of(scheme, op):
        given = left.pop((place.operand, place.element), None)
        value = None if given is None else _passed(given, place)
        if given is not None and not isinstance(value, Register):
            return None
        results.append(CallValue(place.type, value))
    if left:
        return None
    name = PREFIX + candidate.entry.name + candidate.suffix
    needs, convergent = scheme.needs & snippet.needs, Effect.CONVERGENT in snippet.effects
    return Intrinsic(name, tuple(arguments), tuple(results), needs, convergent)


def _passed(given: Register | Constant | Special, place: CallSlot) -> Register | int | None:
    """The register, or the bits of the constant. None if the call cannot take it there."""
    assert place.slot and place.slot.type
    is_pointer = place.type.startswith("ptr")
    if isinstance(given, Constant) and not is_pointer:
        number = content(given, place.slot.type)
        return int(number != 0) if place.type == "i1" else number % (1 << bits_of(place.type))
    if not isinstance(given, Register):
        return None
    if given.type is imm:
        return given if place.type[0] == "i" else None
    return given if is_pointer or given.type.bits == bits_of(place.type) else None
