"""Numba's values as the registers of a snippet, and back."""

from __future__ import annotations

from typing import Any, NamedTuple

from llvmlite import ir
from numba.cuda import types

from ptxasm.errors import OperandError
from ptxasm.hosts._llvm.call import address_in, register_type, resized
from ptxasm.types import Type, bf16, f16, f32, f64, pred

_FLOATS = {f16: types.float16, bf16: types.bfloat16, f32: types.float32, f64: types.float64}
_FLOAT_NAMES = {f16: "float16", bf16: "bfloat16", f32: "float32", f64: "float64"}
_HALVES = types.UniTuple(types.uint64, 2)


class Typed(NamedTuple):
    """One of the kernel's values."""

    type: Any
    value: ir.Value


def numba_type(type: Type) -> Any:
    """The type of a result. Numba has none of 128 bits, so that is a pair: low half, high half."""
    if type is pred:
        return types.boolean
    if type.bits == 128:
        return _HALVES
    signed = type.kind == "int" and type.name.startswith("s")
    return _FLOATS.get(type) or types.Integer.from_bitwidth(type.bits, signed)


def is_float(given: Any) -> bool:
    return given in _FLOATS.values()


def is_address(given: Any) -> bool:
    return isinstance(given, types.Array | types.CPointer | types.RawPointer | types.Record)


class Values:
    """Converts within one function that is being lowered."""

    def __init__(self, context: Any, builder: ir.IRBuilder) -> None:
        self.context, self.builder = context, builder

    def argument(self, given: Typed, type: Type, count: int | None) -> Any:
        """As `call_snippet` takes it: a literal as its number, and a tuple as a list."""
        if isinstance(given.type, types.BaseTuple) and (count or type.bits != 128):
            return [self.argument(element, type, None) for element in self.elements(given)]
        # Where a literal integer is no number of the slot's kind, `register` decides.
        is_literal = isinstance(given.type, types.IntegerLiteral | types.BooleanLiteral)
        if is_literal and type.kind not in ("float", "half"):
            return given.type.literal_value
        return given

    def elements(self, given: Typed) -> list[Typed]:
        return [
            Typed(type, self.builder.extract_value(given.value, index))
            for index, type in enumerate(given.type)
        ]

    def register(self, given: Typed, type: Type) -> ir.Value:
        builder, found, value = self.builder, types.unliteral(given.type), given.value
        if isinstance(found, types.Integer | types.Boolean) and type not in _FLOATS:
            if type is pred:
                return builder.icmp_unsigned("!=", value, value.type(0))
            return resized(builder, value, type.bits, signed=getattr(found, "signed", False))
        if is_address(found) and type.space:
            if isinstance(found, types.Array):
                value = self.context.make_array(found)(self.context, builder, value).data
            return address_in(builder, value, type)
        if found in (types.float32, types.float64) and type in (f32, f64):
            return self.context.cast(builder, value, found, _FLOATS[type])
        if found == _FLOATS.get(type):
            return value
        if is_float(found) and found.bitwidth == type.bits and _holds_floats(type):
            return builder.bitcast(value, register_type(type))
        if type.bits == 128 and _is_pair_of_integers(found):
            low, high = (self.half(element) for element in self.elements(given))
            return builder.or_(low, builder.shl(high, high.type(64)))
        raise OperandError(f"it takes {type}, not {found}; {_advice(found, type)}")

    def half(self, given: Typed) -> ir.Value:
        signed = types.unliteral(given.type).signed
        return resized(self.builder, resized(self.builder, given.value, 64, signed=signed), 128)

    def result(self, registers: list[ir.Value], type: Type, count: int | None) -> ir.Value:
        values = [self.halves(value) if type.bits == 128 else value for value in registers]
        if not count:
            return values[0]
        return self.context.make_tuple(
            self.builder, types.UniTuple(numba_type(type), count), values
        )

    def halves(self, value: ir.Value) -> ir.Value:
        builder = self.builder
        both = [resized(builder, v, 64) for v in (value, builder.lshr(value, value.type(64)))]
        return self.context.make_tuple(builder, _HALVES, both)


def _holds_floats(type: Type) -> bool:
    return type.kind == "bits" or type.name == "tf32"


def _is_pair_of_integers(given: Any) -> bool:
    is_pair = isinstance(given, types.BaseTuple) and len(given) == 2
    return is_pair and all(isinstance(element, types.Integer) for element in given)


def _advice(found: Any, type: Type) -> str:
    if type.space:
        return "give an array, a pointer or an integer address"
    if isinstance(found, types.Array) and type.bits < 128:
        return "give an element, or the array's address from address_of(array, space)"
    if type in _FLOATS:
        return f"give a {_FLOAT_NAMES[type]}"
    if type.bits == 128:
        return "give a tuple of two uint64, the low half first"
    if type is pred:
        return "give a boolean"
    if _holds_floats(type) and type.bits > 8:
        return f"give an integer or a float{type.bits}"
    return "give an integer" + " that holds the bits" * (type.kind != "int")
