"""An intrinsic as a snippet."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any, cast

from ptxasm.builder.builder import Builder
from ptxasm.builder.snippet import Asm
from ptxasm.dialects.intrinsic import Intrinsic
from ptxasm.errors import OperandError, QualifierError, did_you_mean, listed, shown
from ptxasm.intrinsics.lookup import OVERLOAD, entry_named
from ptxasm.intrinsics.scheme import Entry
from ptxasm.intrinsics.signature import CallSlot, arguments_of, results_of
from ptxasm.model import Op
from ptxasm.model.numbers import as_register
from ptxasm.model.operands import Constant, to_atom
from ptxasm.text.opcodes import ops_for
from ptxasm.types import Type, b32, f16x2, f32, pred, u32

Constants = Mapping[Any, int | float]


def from_intrinsic(name: str, constants: Constants | None = None) -> Asm:
    """The `llvm.nvvm.*` intrinsic as a snippet, with parameters and results in its order.

    `constants` maps an argument's position or name to its value. An argument that must be constant
    and is not given takes its only legal value, or else 0. One that the instruction does not use,
    such as a cache policy whose flag is 0, is no parameter.
    """
    entry = entry_named(name)
    if constants is None and isinstance(name, Intrinsic):
        constants = name.constants
    if constants is not None and not isinstance(constants, Mapping):
        raise OperandError(
            f"constants is a dict from the positions or names of arguments, not {shown(constants)}"
        )
    # No flag moves an argument, so any choice of them gives the positions.
    names = [place.name for place in arguments_of(entry.scheme, _op(name, entry, {}))]
    known = _by_argument(name, names, constants or {})
    return _build(entry, _op(name, entry, known), known)


def from_call(name: str, types: Sequence[str], constants: Mapping[int, int]) -> Asm:
    """A call in LLVM IR, with its arguments' `types`. What must be constant has to be given."""
    entry = entry_named(name)
    places = arguments_of(entry.scheme, _op(name, entry, {}))
    flags = entry.scheme.flags
    # Older versions of LLVM have fewer flags at the end.
    if types[len(places) :] or any(place.operand not in flags for place in places[len(types) :]):
        raise OperandError(f"{name} takes {len(places)} arguments, not {len(types)}")
    for at, place in enumerate(places[: len(types)]):
        if at not in constants and (
            place.operand in flags or (place.slot and not place.slot.register)
        ):
            raise OperandError(f"{name}: argument {at} ({place.name}) must be a constant")
    if entry.scheme.spaces:  # As in LLVM, the pointer's type counts, whatever the suffix says.
        space = re.search(r"addrspace\((\d+)\)", types[0])
        name = f"{OVERLOAD.sub('', name)}.p{space[1] if space else 0}"
    return from_intrinsic(name, constants)


def _by_argument(name: str, names: Sequence[str], constants: Constants) -> dict[str, Constant]:
    """The constants under the names of their arguments."""
    known: dict[str, Constant] = {}
    for key, value in constants.items():
        argument = names[key] if type(key) is int and 0 <= key < len(names) else key
        if not isinstance(argument, str) or argument not in names:
            has = listed([f"{at} {each}" for at, each in enumerate(names)] or ["none"], "and")
            hint = did_you_mean(key, names) if isinstance(key, str) else ""
            raise OperandError(f"{name} has no argument {shown(key)} (it has {has})", hint)
        if argument in known:
            raise OperandError(f"{name}: argument {argument} is given by position and by name")
        if not isinstance(value, float) and not hasattr(type(value), "__index__"):
            raise OperandError(f"{name}: argument {argument} is a number, not {shown(value)}")
        known[argument] = cast(Constant, to_atom(value))
    return known


def _op(name: str, entry: Entry, known: Mapping[str, Constant]) -> Op:
    flags = {}
    for argument, flag in entry.scheme.flags.items():
        value, allowed = known[argument].number if argument in known else 0, len(flag.choices)
        if not isinstance(value, int) or value not in range(allowed):
            raise OperandError(
                f"{name}: argument {argument} is {listed(range(allowed))}, not {shown(value)}"
            )
        flags[argument] = value
    try:
        return entry.scheme.cls(**entry.fields_with(flags))
    except QualifierError as error:
        raise QualifierError(f"{name} has no legal instruction: {error.message}") from None


def _build(entry: Entry, op: Op, known: Mapping[str, Constant]) -> Asm:
    builder = Builder()
    operands: dict[str, Any] = dict(entry.scheme.fixed)
    results, arguments = _by_operand(results_of(entry.scheme, op)), arguments_of(entry.scheme, op)
    for name, places in results.items():
        operands[name] = builder.output(name, _type(places[0]), _count(places))
    for name, places in _by_operand(arguments).items():
        operands[name] = _source(builder, places, known)
    if any(map(_is_truth_as_integer, arguments)):
        _emit_on_integers(builder, op, operands)
    else:
        builder.emit(op(**operands))
    return builder.build()


def _by_operand(places: Sequence[CallSlot]) -> dict[str, list[CallSlot]]:
    used = (place for place in places if place.slot)
    return {name: list(group) for name, group in groupby(used, lambda place: place.operand)}


def _count(places: Sequence[CallSlot]) -> int | None:
    return None if places[0].element is None else len(places)


def _type(place: CallSlot) -> Type:
    assert place.slot and place.slot.type
    if _is_truth_as_integer(place):
        return u32
    return f32 if place.type == "float" else place.slot.type


def _source(builder: Builder, places: Sequence[CallSlot], known: Mapping[str, Constant]) -> object:
    first, type = places[0], _type(places[0])
    assert first.slot
    if not first.slot.register:
        values = first.slot.values or ()
        return known.get(first.name, values[0] if len(values) == 1 else 0)
    if not any(place.name in known for place in places):
        return builder.input(first.operand, type, _count(places))
    # Where some elements of a vector are constants, each of the others is a parameter.
    elements = [
        _constant(known[place.name], place)
        if place.name in known
        else builder.input(f"{place.operand}_{place.element}", type)
        for place in places
    ]
    return elements if _count(places) else elements[0]


def _constant(constant: Constant, place: CallSlot) -> Constant:
    """Under `shfl.f32` the number 1 is 1.0, and under `shfl.i32` 1.5 is an error."""
    if isinstance(constant.number, float) and place.type[0] == "i":
        raise OperandError(f"argument {place.name} is an {place.type}, not {constant.text}")
    if place.type == "i32" and _type(place) is f16x2:
        return as_register(constant, b32)
    return as_register(constant, f32) if place.type == "float" else constant


def _is_truth_as_integer(place: CallSlot) -> bool:
    return place.slot is not None and place.slot.type is pred and place.type != "i1"


def _emit_on_integers(builder: Builder, op: Op, operands: dict[str, Any]) -> None:
    """The reductions of `barrier0` pass truth as an integer, where PTX has predicates."""
    truth, result = builder.temp("truth", pred), operands["d"]
    outcome = builder.temp("outcome", pred) if op.slots[0].type is pred else result
    builder.emit(ops_for("setp.ne.u32")[0](truth, operands["c"], 0))
    builder.emit(op(**{**operands, "c": truth, "d": outcome}))
    if outcome is not result:
        builder.emit(ops_for("selp.u32")[0](result, 1, 0, outcome))
