"""A snippet's intrinsic as a call on an llvmlite `IRBuilder`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from llvmlite import ir

from ptxasm.builder.snippet import Asm
from ptxasm.dialects.intrinsic import CallValue, Intrinsic, Register, bits_of
from ptxasm.dialects.llvm import register_type

_FLOATS = {
    "float": ir.FloatType(),
    "double": ir.DoubleType(),
    "<2 x half>": ir.VectorType(ir.HalfType(), 2),
}


def usable_intrinsic(snippet: Asm, target: str | None) -> Intrinsic | None:
    """LLVM aborts on an intrinsic that it cannot lower, so it must need no more than the asm."""
    intrinsic = snippet.intrinsic
    if intrinsic is None or intrinsic.needs == snippet.needs:
        return intrinsic
    is_same = target and intrinsic.needs.ptx_for(target) == snippet.needs.ptx_for(target)
    return intrinsic if is_same else None


def call_intrinsic(
    builder: ir.IRBuilder, intrinsic: Intrinsic, registers: Mapping[str, Sequence[ir.Value]]
) -> dict[str, list[ir.Value]]:
    """Emit the call on the parameters' registers, and return each result's registers."""
    arguments = [_argument(builder, argument, registers) for argument in intrinsic.arguments]
    types = [_type(result.type) for result in intrinsic.results]
    returned = ir.LiteralStructType(types) if types[1:] else next(iter(types), ir.VoidType())
    signature = ir.FunctionType(returned, [argument.type for argument in arguments])
    module, name = builder.module, intrinsic.name
    callee = module.globals.get(name) or ir.Function(module, signature, name)
    if intrinsic.convergent:
        builder.function.attributes.add("convergent")
    whole = builder.call(callee, arguments, attrs=["convergent"] * intrinsic.convergent)
    results: dict[str, dict[int, ir.Value]] = {}
    for index, (_, register) in enumerate(intrinsic.results):
        if isinstance(register, Register):
            value = builder.extract_value(whole, index) if types[1:] else whole
            value = builder.bitcast(value, _type(register_type(register.type)))
            results.setdefault(register.operand, {})[register.element or 0] = value
    return {name: [values[at] for at in sorted(values)] for name, values in results.items()}


def _argument(
    builder: ir.IRBuilder, argument: CallValue, registers: Mapping[str, Sequence[ir.Value]]
) -> ir.Value:
    type, source = _type(argument.type), argument.value
    if not isinstance(source, Register):
        return ir.IntType(bits_of(argument.type))(source).bitcast(type)
    value = registers[source.operand][source.element or 0]
    return getattr(builder, argument.cast)(value, type) if argument.cast else value


def _type(spelled: str) -> ir.Type:
    if spelled.startswith("ptr"):
        return ir.PointerType(None, int(spelled.partition("(")[2].rstrip(")") or 0))
    return _FLOATS.get(spelled) or ir.IntType(bits_of(spelled))
