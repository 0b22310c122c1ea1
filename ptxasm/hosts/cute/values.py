"""CuTe DSL's values as the arguments of a snippet, and back."""

from __future__ import annotations

from numbers import Integral
from typing import Any

import cutlass
from cutlass import cute

from ptxasm.boundary.addresses import Address, conversion
from ptxasm.boundary.elements import Element, Held, Host, Piece
from ptxasm.errors import OperandError, shown
from ptxasm.hosts.cute.hooks import BINDINGS
from ptxasm.hosts.mlir.emitter import MlirEmitter
from ptxasm.types import Type, imm, local_ptr

HOST = Host("cutlass.Float32", typed_spaces=True)
EMITTER = MlirEmitter(BINDINGS)
NUMERICS = {
    "pred": cutlass.Boolean, "e4m3": cutlass.Float8E4M3FN, "e5m2": cutlass.Float8E5M2,
    "f16": cutlass.Float16, "bf16": cutlass.BFloat16, "f32": cutlass.Float32,
    "f64": cutlass.Float64,
    "s8": cutlass.Int8, "s16": cutlass.Int16, "s32": cutlass.Int32, "s64": cutlass.Int64,
    "u8": cutlass.Uint8, "u16": cutlass.Uint16, "u32": cutlass.Uint32, "u64": cutlass.Uint64,
}  # fmt: skip
_ELEMENTS = {numeric: Element(name, numeric.width) for name, numeric in NUMERICS.items()}


def element_of(numeric: Any) -> Element:
    if isinstance(numeric, type) and numeric in _ELEMENTS:
        return _ELEMENTS[numeric]
    raise OperandError(
        f"no PTX register holds {shown(numeric)}; use a boolean, an integer of 8 to 64 bits, "
        "or a float of 8 to 64 bits such as cutlass.Float16"
    )


def pieces_of(argument: Any, type: Type) -> list[Piece]:
    if isinstance(argument, cute.Tensor) and type.space:
        # A tensor knows that it is unsigned, and its pointer does not.
        if isinstance(pointer := argument.iterator, cute.Pointer):
            dtype = argument.element_type
            return [_address(pointer, pointer.dtype if dtype is cutlass.Boolean else dtype, type)]
        argument = pointer
    if isinstance(argument, (cute.Pointer, cutlass.Pointer)):
        return [_address(argument, argument.dtype, type)]
    if isinstance(argument, (cute.Tensor, cute.TensorSSA)):
        if not cute.is_static(argument.shape):
            raise OperandError("a tensor that stands for a vector needs a static shape")
        argument = [argument[index] for index in range(cute.size(argument.shape))]
    if isinstance(argument, (tuple, list)):
        return [piece for item in argument for piece in pieces_of(item, type)]
    if isinstance(argument, (Integral, float)):
        return [float(argument) if isinstance(argument, float) else int(argument)]
    if isinstance(argument, (cutlass.Int128, cutlass.Uint128)):
        return pieces_of([half.to(cutlass.Uint64) for half in (argument, argument >> 64)], type)
    if isinstance(argument, cutlass.Numeric):
        element = element_of(argument.dtype)
        # A constant becomes an immediate, unless its type is needed for a result or a lane.
        is_number = type.kind in ("int", "pred") and element.bits == type.bits
        if isinstance(argument.value, int) and (type is imm or is_number):
            return [int(argument.value)]
        return [Held(argument.ir_value(), element)]
    ir = BINDINGS.ir
    if isinstance(argument, ir.Value) and isinstance(argument.type, (ir.IntegerType, ir.FloatType)):
        return [Held(argument, element_of(cutlass.Numeric.from_mlir_type(argument.type)))]
    raise OperandError(f"it takes a number, a pointer or a tuple, not {shown(argument)}")


def _address(pointer: Any, pointee: Any, wanted: Type) -> Held:
    value = pointer.llvm_ptr
    # A tensor in registers has a generic pointer in LLVM.
    memory = local_ptr if pointer.memspace == cutlass.AddressSpace.rmem else None
    own = EMITTER.space_of(value)
    space = (conversion(Address(own, memory), wanted) if wanted.space else None) or own
    element = Element(space.name, space.bits, _ELEMENTS.get(pointee))
    return Held(EMITTER.address(value, space, memory), element)
