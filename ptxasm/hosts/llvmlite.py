"""Snippets as calls on a plain llvmlite `IRBuilder`."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from ptxasm.errors import OperandError, PtxError, shown
from ptxasm.hosts._boundary.common import Bindable, arguments_of, as_snippet, extra
from ptxasm.types import Type, f16, generic_ptr, imm, local_ptr

with extra("llvmlite"):
    from llvmlite import ir

    from ptxasm.hosts._llvm.call import (
        ADDRESS_SPACES,
        address_in,
        call_snippet,
        check_space,
        register_type,
    )

_POINTER_IN = {number: type for type, number in ADDRESS_SPACES.items()}
_FLOAT_BITS = {ir.HalfType: 16, ir.FloatType: 32, ir.DoubleType: 64}


def bind(
    what: Bindable, *, target: str | None = None, dialect: str = "llvm", intrinsics: bool = False
) -> Callable[..., Any]:
    """A function of an `IRBuilder` and `Asm.parameters` that emits an `Asm`, an op or text.

    An argument is an LLVM value or a Python number, and a vector is a sequence of those. It returns
    `Asm.results`: None, a value or a tuple. `dialect` is "libnvvm" for IR that goes to libNVVM.
    With `intrinsics` it calls the LLVM intrinsic where there is one, and inline asm otherwise.
    """
    snippet = as_snippet(what)
    if dialect not in ("llvm", "libnvvm"):
        raise PtxError(f"the dialect for llvmlite is llvm or libnvvm, not {shown(dialect)}")
    if intrinsics and dialect == "libnvvm":
        raise PtxError("libNVVM lacks many of LLVM's intrinsics; leave out intrinsics=True")
    snippet.require(target)

    def emit(builder: ir.IRBuilder, /, *positional: Any, **named: Any) -> Any:
        if not isinstance(builder, ir.IRBuilder):
            raise OperandError(f"the first argument is an IRBuilder, not {shown(builder)}")
        given = arguments_of(snippet, positional, named)
        arguments = {p.name: _plain(given[p], p.type) for p in snippet.parameters}
        convert = partial(_convert, builder)
        registers = call_snippet(
            builder, snippet, arguments, convert, dialect, target, intrinsics=intrinsics
        )
        results = []
        for result in snippet.results:
            values = registers[result]
            if result.type is f16:
                values = [builder.bitcast(value, ir.HalfType()) for value in values]
            results.append(tuple(values) if result.count else values[0])
        return tuple(results) if len(results) > 1 else next(iter(results), None)

    return emit


def _plain(argument: Any, type: Type) -> Any:
    if type is imm and isinstance(argument, ir.Constant) and isinstance(argument.constant, int):
        return argument.constant
    return list(argument) if isinstance(argument, tuple | list) else argument


def _convert(builder: ir.IRBuilder, value: Any, type: Type) -> ir.Value:
    """LLVM's integers have no sign, so no width is changed here."""
    if not isinstance(value, ir.Value):
        raise OperandError(f"it takes an LLVM value or a Python number, not {shown(value)}")
    wanted = register_type(type)
    if type.space and isinstance(value.type, ir.PointerType):
        if value.type.addrspace not in _POINTER_IN:
            raise OperandError(f"{value.type} is in an unknown space; give its address as {wanted}")
        check_space([_space_of(value)], type)
        return address_in(builder, value, type)
    takes_float = type.kind == "bits" or type is f16 or type.name == "tf32"
    if value.type == wanted or (takes_float and _FLOAT_BITS.get(value.type.__class__) == type.bits):
        return builder.bitcast(value, wanted)
    pointer = " or a pointer" if type.space else ""
    raise OperandError(f"it takes {type} ({wanted}{pointer}), not {value.type}")


def _space_of(pointer: ir.Value) -> Type:
    """Where a pointer leads, as far as the instructions that made it tell."""
    while pointer.type.addrspace == 0:
        if isinstance(pointer, ir.AllocaInstr):
            return local_ptr
        if getattr(pointer, "opname", None) not in ("addrspacecast", "bitcast", "getelementptr"):
            break
        pointer = pointer.operands[0]
    return _POINTER_IN.get(pointer.type.addrspace, generic_ptr)
