"""Snippets as calls on a plain llvmlite `IRBuilder`."""

from __future__ import annotations

from functools import partial
from typing import Any, Literal

from typing_extensions import Unpack

from ptxasm.boundary.addresses import POINTER_IN
from ptxasm.boundary.binding import Binding, stated_elements
from ptxasm.boundary.common import (
    AsmOptions,
    Bindable,
    BoundFunction,
    as_snippet,
    bound_function,
    extra,
)
from ptxasm.boundary.elements import F32, F64, PREDICATE, Element, Held, Host, Piece, integer
from ptxasm.boundary.updates import refusing_drops
from ptxasm.errors import OperandError, PtxError, shown
from ptxasm.types import Type, imm, local_ptr

with extra("llvmlite"):
    from llvmlite import ir

    from ptxasm.hosts._llvm.call import call_plan, resized
    from ptxasm.hosts._llvm.pointers import address_in

HOST = Host("ir.FloatType()", signless=True, lacks_halves=True)
_F16 = Element("f16", 16)
_FLOATS = {ir.HalfType: _F16, ir.FloatType: F32, ir.DoubleType: F64}


def bind(
    what: Bindable,
    *,
    dtypes: Any = None,
    dialect: Literal["llvm", "libnvvm"] = "llvm",
    intrinsics: bool = False,
    **options: Unpack[AsmOptions],
) -> BoundFunction:
    """A function of an `IRBuilder` and `Asm.parameters` that emits an `Asm`, an op or text.

    An argument is an LLVM value or a Python number, and a vector is a sequence of those. It returns
    `Asm.results`: None, a value or a tuple. `dialect` is "libnvvm" for IR that goes to libNVVM.
    With `intrinsics` it calls the LLVM intrinsic where there is one, and inline asm otherwise.
    The other options are those of `asm`.
    """
    snippet, target = as_snippet(what, **options), options.get("target")
    if not isinstance(dialect, str) or dialect not in ("llvm", "libnvvm"):
        raise PtxError(f"the dialect for llvmlite is llvm or libnvvm, not {shown(dialect)}")
    if intrinsics and dialect == "libnvvm":
        raise PtxError("libNVVM lacks many of LLVM's intrinsics; leave out intrinsics=True")
    host = HOST._replace(predicates=dialect == "llvm")
    binding = Binding(snippet, host, stated_elements(snippet, host, dtypes, _element_of))

    def emit(builder: ir.IRBuilder, /, *positional: Any, **named: Any) -> Any:
        if not isinstance(builder, ir.IRBuilder):
            raise OperandError(f"the first argument is an IRBuilder, not {shown(builder)}")
        given = binding.matched(positional, named)
        arguments = binding.arguments(given, partial(_pieces_of, builder))
        values = call_plan(
            builder, binding.plan(arguments), arguments, target, intrinsics=intrinsics
        )
        elements = binding.result_elements(arguments)
        for result in binding.results:
            own = values[result]
            if result.type.bits == 128 and result not in binding.dtypes:
                values[result] = _joined(builder, own, elements[result].bits)
            elif elements[result] == _F16:
                values[result] = [builder.bitcast(value, ir.HalfType()) for value in own]
        return binding.returned(values, tuple)

    return bound_function(refusing_drops(emit, snippet), snippet, first="builder")


def _element_of(type: Any) -> Element:
    if isinstance(type, ir.IntType) and type.width in (1, 8, 16, 32, 64):
        return PREDICATE if type.width == 1 else integer(type.width)
    if element := _FLOATS.get(type.__class__):
        return element
    raise OperandError(f"no PTX register holds {type}; use an integer, half, float or double")


def _pieces_of(builder: ir.IRBuilder, argument: Any, type: Type) -> list[Piece]:
    if isinstance(argument, tuple | list):
        return [piece for item in argument for piece in _pieces_of(builder, item, type)]
    if isinstance(argument, int | float):
        return [argument]
    if not isinstance(argument, ir.Value):
        raise OperandError(f"it takes an LLVM value or a Python number, not {shown(argument)}")
    if type is imm and isinstance(argument, ir.Constant) and isinstance(argument.constant, int):
        return [argument.constant]
    if isinstance(argument.type, ir.PointerType):
        return [_address(builder, argument, type)]
    if argument.type == ir.IntType(128):
        halves = argument, builder.lshr(argument, argument.type(64))
        return [Held(resized(builder, half, 64), integer(64)) for half in halves]
    return [Held(argument, _element_of(argument.type))]


def _address(builder: ir.IRBuilder, pointer: ir.Value, type: Type) -> Held:
    if not type.space or pointer.type.addrspace not in POINTER_IN:
        raise OperandError(f"it takes {type}, not {pointer.type}; give the address as an integer")
    # A pointer's element type is left out, since LLVM itself gives it no meaning.
    address = address_in(builder, pointer, type, _memory_of(pointer))
    return Held(address, Element(type.name, type.bits))


def _memory_of(pointer: ir.Value) -> Type | None:
    """Where a pointer leads, as far as the instructions that made it tell."""
    while pointer.type.addrspace == 0:
        if isinstance(pointer, ir.AllocaInstr):
            return local_ptr
        if getattr(pointer, "opname", None) not in ("addrspacecast", "bitcast", "getelementptr"):
            return None
        pointer = pointer.operands[0]
    return POINTER_IN.get(pointer.type.addrspace)


def _joined(builder: ir.IRBuilder, parts: list[ir.Value], bits: int) -> list[ir.Value]:
    """Values of 128 bits from their parts, the lowest first."""
    wide = ir.IntType(128)
    joined: list[ir.Value] = []
    for index, part in enumerate(parts):
        shift = index * bits % 128
        value = builder.zext(builder.bitcast(part, ir.IntType(bits)), wide)
        joined.append(
            builder.or_(joined.pop(), builder.shl(value, wide(shift))) if shift else value
        )
    return joined
