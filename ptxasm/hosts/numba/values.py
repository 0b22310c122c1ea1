"""Numba's values as the arguments of a snippet, and back."""

from __future__ import annotations

from typing import Any

import numpy as np
from llvmlite import ir
from numba.cuda import types

from ptxasm.boundary.elements import F32, F64, Element, Held, Host, Piece, whole
from ptxasm.errors import OperandError, shown
from ptxasm.hosts._llvm.pointers import address_in
from ptxasm.types import Type, b64

HOST = Host("np.float32", widens=True, predicates=False)
NUMBA_TYPES = {
    "pred": types.boolean,
    "f16": types.float16, "bf16": types.bfloat16, "f32": types.float32, "f64": types.float64,
    "s8": types.int8, "s16": types.int16, "s32": types.int32, "s64": types.int64,
    "u8": types.uint8, "u16": types.uint16, "u32": types.uint32, "u64": types.uint64,
}  # fmt: skip
_ELEMENTS = {own: Element(name, getattr(own, "bitwidth", 1)) for name, own in NUMBA_TYPES.items()}


def numba_type(type: Type) -> Any:
    return NUMBA_TYPES[whole(type).name]


def element_of(dtype: Any) -> Element:
    """For one of Numba's scalar types or of NumPy's."""
    if isinstance(dtype, np.dtype) or (isinstance(dtype, type) and issubclass(dtype, np.generic)):
        dtype = getattr(types, np.dtype(dtype).name.replace("bool", "boolean"), dtype)
    if isinstance(dtype, types.Integer):  # Literals and addresses are subtypes.
        dtype = types.Integer.from_bitwidth(dtype.bitwidth, dtype.signed)
    if isinstance(dtype, types.Type) and (element := _ELEMENTS.get(types.unliteral(dtype))):
        return element
    raise OperandError(f"no PTX register holds {shown(dtype)}; use a boolean, integer or float")


def is_address(given: Any) -> bool:
    return isinstance(given, types.Array | types.CPointer | types.RawPointer | types.Record)


class Values:
    """Converts within one function. Without a `builder` it only tells types, for inference."""

    def __init__(self, context: Any = None, builder: ir.IRBuilder | None = None) -> None:
        self.context, self.builder = context, builder

    def pieces_of(self, given: tuple[Any, ir.Value | None], type: Type) -> list[Piece]:
        """`given` is an argument's type in Numba, and its value."""
        found, value = given
        if isinstance(found, types.BaseTuple):
            # A float64 in a half of 128 bits is itself, as it is in a b64.
            type = b64 if type.bits == 128 and len(found) == 2 else type
            return [
                piece
                for index, item in enumerate(found)
                for piece in self.pieces_of(
                    (item, self.builder and self.builder.extract_value(value, index)), type
                )
            ]
        if isinstance(found, types.IntegerLiteral | types.BooleanLiteral):
            return [found.literal_value]
        if is_address(found):
            pointee = _ELEMENTS.get(getattr(found, "dtype", None))
            return [Held(self.address(found, value, type), Element(type.name, type.bits, pointee))]
        # Numba types every float in the source as a float64, and has no literal type for one.
        if found == types.float64 and type is not b64 and whole(type) not in (F32, F64):
            if isinstance(constant := getattr(value, "constant", None), float):
                return [constant]
            if not self.builder:
                return [0.0]
        pointee = _ELEMENTS.get(getattr(found, "pointee", None))
        return [Held(value, element_of(found)._replace(pointee=pointee))]

    def address(self, found: Any, value: ir.Value | None, type: Type) -> ir.Value | None:
        """Where an array or a pointer starts, in the space of `type`."""
        if not type.space:
            raise OperandError(
                f"it takes {type}, not {found}; give an element, or the array's address from "
                "address_of(array, space)"
            )
        if not self.builder:
            return None
        if isinstance(found, types.Array):
            value = self.context.make_array(found)(self.context, self.builder, value).data
        return address_in(self.builder, value, type)
