"""A snippet as a call on an llvmlite `IRBuilder`: what the Numba and llvmlite adapters share."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from llvmlite import ir

from ptxasm.builder.snippet import Asm, Parameter
from ptxasm.dialects.llvm import escaped
from ptxasm.dialects.lowering import Lowering
from ptxasm.errors import OperandError
from ptxasm.flow.numbering import Port
from ptxasm.hosts._boundary.common import naming
from ptxasm.model.numbers import content
from ptxasm.model.operands import Constant
from ptxasm.types import (
    Type,
    cluster_ptr,
    const_ptr,
    fits,
    generic_ptr,
    global_ptr,
    imm,
    local_ptr,
    shared_ptr,
    tmem_ptr,
)

#: NVVM's number for each space.
ADDRESS_SPACES = {generic_ptr: 0, global_ptr: 1, shared_ptr: 3, const_ptr: 4, local_ptr: 5}

#: Makes one of the host's values into an LLVM value of `register_type(type)`.
Convert = Callable[[Any, Type], ir.Value]

_I64 = ir.IntType(64)


def register_type(type: Type) -> ir.Type:
    """How LLVM holds a value of `type`. Half-precision floats are integers."""
    if type.kind == "float":
        return ir.FloatType() if type.bits == 32 else ir.DoubleType()
    return ir.IntType(type.bits)


def call_snippet(
    builder: ir.IRBuilder,
    snippet: Asm,
    arguments: Mapping[str, Any],
    convert: Convert,
    dialect: str,
    target: str | None,
    *,
    intrinsics: bool = False,
) -> dict[str, list[ir.Value]]:
    """Emit the call, and return each result's registers.

    An argument is a Python number or a value for `convert`, and a vector is a list of those.
    """
    constants: dict[str, int | float] = {}
    registers: dict[str, list[ir.Value]] = {}
    for parameter in snippet.parameters:
        given = arguments[parameter]
        if isinstance(given, int | float) and parameter.direction == "read" and not parameter.count:
            constants[parameter.name] = given
        else:
            with naming(parameter):
                registers[parameter] = _registers(parameter, given, convert)
    if constants:
        snippet = snippet.specialize(constants)
    if target:
        snippet.require(target)
    if intrinsics:
        from ptxasm.hosts._llvm.intrinsic import call_intrinsic, usable_intrinsic

        if intrinsic := usable_intrinsic(snippet, target):
            return call_intrinsic(builder, intrinsic, registers)

    lowering, names = snippet.lower(dialect), snippet.names
    inputs = [
        _into_port(builder, registers[names[port.variable.position]][port.element or 0], port)
        for port in lowering.inputs
    ]
    results: dict[str, list[ir.Value]] = {}
    for port, value in zip(lowering.outputs, _call(builder, lowering, inputs), strict=True):
        values = results.setdefault(names[port.variable.position], [])
        value = _out_of_port(builder, value, port)
        if port.half == "hi":
            value = builder.or_(values.pop(), builder.shl(value, value.type(64)))
        values.append(value)
    return results


def _registers(parameter: Parameter, given: Any, convert: Convert) -> list[ir.Value]:
    type, count = parameter.type, parameter.count
    if type is imm:
        raise OperandError(
            "it must be an integer that is known when the kernel is compiled; give a literal or a "
            "constant's name, and do any arithmetic on it outside the kernel"
        )
    if count and not (isinstance(given, list) and len(given) == count):
        found = f"of {len(given)}" if isinstance(given, list) else "one value"
        raise OperandError(f"it takes a tuple of {count} {type}, not {found}")
    if not count and isinstance(given, list):
        raise OperandError(f"it takes one {type}, not a tuple")
    return [
        _constant(item, type) if isinstance(item, int | float) else convert(item, type)
        for item in (given if count else [given])
    ]


def _constant(number: int | float, type: Type) -> ir.Value:
    bits = ir.IntType(type.bits)(int(content(Constant(number, repr(number)), type)))
    return bits.bitcast(register_type(type))


def _into_port(builder: ir.IRBuilder, value: ir.Value, port: Port) -> ir.Value:
    if port.half == "hi":
        value = builder.lshr(value, value.type(64))
    return value if port.type.kind == "float" else resized(builder, value, port.type.bits)


def _out_of_port(builder: ir.IRBuilder, value: ir.Value, port: Port) -> ir.Value:
    type = port.variable.ref.type
    if type is port.type:
        return value
    if type.kind == "pred":
        return builder.icmp_unsigned("!=", value, value.type(0))
    return resized(builder, value, type.bits)


def _call(builder: ir.IRBuilder, lowering: Lowering, inputs: list[ir.Value]) -> list[ir.Value]:
    outputs = [register_type(port.type) for port in lowering.outputs]
    several = len(outputs) > 1
    returned = ir.LiteralStructType(outputs) if several else next(iter(outputs), ir.VoidType())
    signature = ir.FunctionType(returned, [value.type for value in inputs])
    template = escaped(lowering.template)
    asm = ir.InlineAsm(signature, template, lowering.constraints, lowering.side_effects)
    attributes = ["nounwind"]
    if not lowering.side_effects and not lowering.memory:
        attributes.append("readnone")  # Or LLVM neither merges nor hoists it.
    if lowering.convergent:
        attributes.append("convergent")
        # Or a call of this function could be copied into the arms of a branch.
        builder.function.attributes.add("convergent")
    result = builder.call(asm, inputs, attrs=attributes)
    if several:
        return [builder.extract_value(result, index) for index in range(len(outputs))]
    return [result] * len(outputs)


def resized(builder: ir.IRBuilder, value: ir.Value, bits: int, *, signed: bool = False) -> ir.Value:
    """An integer at another width."""
    if value.type.width > bits:
        return builder.trunc(value, ir.IntType(bits))
    return (builder.sext if signed else builder.zext)(value, ir.IntType(bits))


def check_space(origins: Sequence[Type], wanted: Type) -> None:
    """Refuse a pointer if none of the spaces into which it may lead will do. Generic is unknown."""
    if not any(generic_ptr in (origin, wanted) or fits(origin, wanted) for origin in origins):
        raise OperandError(
            f"it takes a {wanted.space} address, but this one is in {origins[0].space} memory; "
            "use the instruction's form for that space"
        )


def address_in(builder: ir.IRBuilder, pointer: ir.Value, type: Type) -> ir.Value:
    """A pointer as an integer address in the space of `type`."""
    # An address in the shared window is also the cluster's address of that place.
    space = ADDRESS_SPACES.get(shared_ptr if type is cluster_ptr else type)
    if space is None:
        source = "that tcgen05.alloc stored" if type is tmem_ptr else "in that space"
        raise OperandError(f"no pointer leads to {type.space} memory; give an integer {source}")
    if pointer.type.addrspace != space:
        is_typed = hasattr(pointer.type, "pointee")
        cast = pointer.type.pointee.as_pointer(space) if is_typed else ir.PointerType(None, space)
        pointer = builder.addrspacecast(pointer, cast)
    return resized(builder, builder.ptrtoint(pointer, _I64), type.bits)
