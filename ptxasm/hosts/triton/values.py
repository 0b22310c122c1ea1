"""Triton's values as the arguments of a snippet, and back."""

from __future__ import annotations

from numbers import Integral
from typing import Any

import triton.language as tl

from ptxasm.boundary.elements import Arguments, Element, Held, Host, Piece, integer
from ptxasm.errors import OperandError, shown
from ptxasm.types import Type

HOST = Host("tl.float32", typed_spaces=True, packs=True)
DTYPES = {
    "pred": tl.int1, "e4m3": tl.float8e4nv, "e5m2": tl.float8e5,
    "f16": tl.float16, "bf16": tl.bfloat16, "f32": tl.float32, "f64": tl.float64,
    "s8": tl.int8, "s16": tl.int16, "s32": tl.int32, "s64": tl.int64,
    "u8": tl.uint8, "u16": tl.uint16, "u32": tl.uint32, "u64": tl.uint64,
}  # fmt: skip
_ELEMENTS = {dtype.name: Element(name, dtype.primitive_bitwidth) for name, dtype in DTYPES.items()}
# By name: holding the second class makes Triton 3.9 report leaks when Python exits.
_DESCRIPTORS = {
    "shared_memory_descriptor": Element("shared_ptr", 32),
    "tensor_memory_descriptor": Element("tmem_ptr", 32),
}


def element_of(dtype: Any) -> Element:
    if not isinstance(dtype, tl.dtype):
        raise OperandError(f"{shown(dtype)} is not a dtype such as tl.float16")
    if dtype.is_ptr():
        return Element("global_ptr", 64, _ELEMENTS.get(dtype.element_ty.name))
    if dtype.name not in _ELEMENTS:
        raise OperandError(f"PTX has no {dtype}; bitcast it to an integer")
    return _ELEMENTS[dtype.name]


def pieces_of(semantic: Any, argument: Any, type: Type) -> list[Piece]:
    if isinstance(argument, tl.constexpr):
        argument = argument.value
    if isinstance(argument, tl.tensor):
        return [Held(argument, element_of(argument.dtype), argument.type.is_block())]
    if isinstance(argument, (tl.tuple, tuple, list)):
        return [piece for item in argument for piece in pieces_of(semantic, item, type)]
    if isinstance(argument, (Integral, float)):
        return [float(argument) if isinstance(argument, float) else int(argument)]
    if element := _DESCRIPTORS.get(argument.__class__.__name__):
        if not hasattr(semantic, "to_inline_asm_operand"):
            raise OperandError(
                "this Triton cannot pass a memory descriptor to inline asm; Triton 3.9 can"
            )
        return [Held(argument, element._replace(pointee=_ELEMENTS.get(argument.dtype.name)))]
    raise OperandError(f"it takes a tensor, a scalar or a number, not {shown(argument)}")


def converted(semantic: Any, value: Any, source: Element, target: Element) -> Any:
    """As `packing.Convert` says."""
    if source.name == target.name:
        return value
    if source.bits != target.bits:
        if source.bits > 1 and not source.is_integer:
            value = semantic.bitcast(value, DTYPES[integer(source.bits).name])
        value = semantic.cast(value, DTYPES[f"u{target.bits}" if target.bits > 1 else "pred"])
    return semantic.bitcast(value, DTYPES[target.name])


def check_size(size: int, pack: int) -> None:
    if size < pack:
        raise OperandError(
            f"the asm works on {pack} elements at once, but the tensor has {size}; "
            "give scalars or a larger tensor"
        )


def shape_of(tensor: Any) -> list[int]:
    return [int(size) for size in tensor.shape] if tensor is not None else []


def in_one_shape(semantic: Any, arguments: Arguments) -> tuple[Arguments, Any]:
    """The arguments after broadcasting, and a tensor of their shape, unless all are scalars."""
    whole = None
    for name, pieces in arguments.items():
        for value in (piece.value for piece in pieces if isinstance(piece, Held) and piece.varies):
            try:
                whole = value if whole is None else semantic.broadcast_impl_value(whole, value)[0]
            except ValueError as error:
                raise OperandError(
                    f"operand {name} does not broadcast with those before it: {error}"
                ) from None

    def spread(piece: Piece) -> Piece:
        if whole is None or not (isinstance(piece, Held) and isinstance(piece.value, tl.tensor)):
            return piece
        return piece._replace(value=semantic.broadcast_impl_value(piece.value, whole)[0])

    return {name: list(map(spread, pieces)) for name, pieces in arguments.items()}, whole
