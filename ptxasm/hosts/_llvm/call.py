"""A plan as a call on an llvmlite `IRBuilder`."""

from __future__ import annotations

from functools import partial

from llvmlite import ir

from ptxasm.boundary.elements import F32, F64, PREDICATE, Arguments, Element, whole
from ptxasm.boundary.packing import Plan
from ptxasm.dialects.llvm import escaped
from ptxasm.dialects.lowering import Lowering
from ptxasm.hosts._llvm.intrinsic import call_intrinsic, usable_intrinsic
from ptxasm.types import Type


def value_type(element: Element) -> ir.Type:
    """How LLVM holds a value. Floats of under 32 bits are integers."""
    return {F32: ir.FloatType(), F64: ir.DoubleType()}.get(element) or ir.IntType(element.bits)


def converted(builder: ir.IRBuilder, value: ir.Value, source: Element, target: Element) -> ir.Value:
    """As `packing.Convert` says."""
    if source.bits != target.bits:
        if source.is_float and target.is_float:
            return (builder.fpext if target == F64 else builder.fptrunc)(value, value_type(target))
        if target == PREDICATE:
            return builder.icmp_unsigned("!=", value, value.type(0))
        bits = builder.bitcast(value, ir.IntType(source.bits))
        value = resized(builder, bits, target.bits, signed=source.is_signed)
    return builder.bitcast(value, value_type(target))


def resized(builder: ir.IRBuilder, value: ir.Value, bits: int, *, signed: bool = False) -> ir.Value:
    """An integer at another width."""
    if value.type.width > bits:
        return builder.trunc(value, ir.IntType(bits))
    return (builder.sext if signed else builder.zext)(value, ir.IntType(bits))


def call_plan(
    builder: ir.IRBuilder,
    plan: Plan,
    arguments: Arguments,
    target: str | None,
    *,
    intrinsics: bool = False,
) -> dict[str, list[ir.Value]]:
    """Emit the call, and return each result's values."""
    plan.snippet.require(target)
    convert, lowering, names = partial(converted, builder), plan.lowering, plan.snippet.names
    ports = zip(lowering.inputs, plan.carried(arguments, convert), strict=True)
    inputs = [builder.bitcast(value, register_type(port.type)) for port, value in ports]
    if intrinsics and (intrinsic := usable_intrinsic(plan.snippet, target)):
        cast = zip(lowering.inputs, inputs, strict=True)
        given = {names[port.variable.position]: [value] for port, value in cast}
        results = call_intrinsic(builder, intrinsic, given)
        outputs = [results[names[port.variable.position]][0] for port in lowering.outputs]
    else:
        outputs = _call_asm(builder, lowering, inputs)
    return plan.results(outputs, convert)


def register_type(type: Type) -> ir.Type:
    return value_type(whole(type)) if type.kind == "float" else ir.IntType(type.bits)


def _call_asm(builder: ir.IRBuilder, lowering: Lowering, inputs: list[ir.Value]) -> list[ir.Value]:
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
