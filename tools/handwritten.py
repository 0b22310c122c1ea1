"""Inline asm in Numba as people write it without ptxasm: the baseline of tests and benchmarks."""

from inspect import Parameter, Signature

from llvmlite import ir
from numba.cuda import types
from numba.cuda.extending import intrinsic

_TYPES = {"h": types.uint16, "r": types.uint32, "l": types.uint64, "f": types.float32}


def numba_asm(template, constraints, *, side_effects=True, convergent=False):
    """A function of the inputs, in order. Under `r` an array is a shared address."""
    listed = [c for c in constraints.split(",") if c and not c.startswith("~")]
    outputs = [c[-1] for c in listed if c.startswith("=")]
    inputs = [outputs[int(c)] if c.isdigit() else c for c in listed[len(outputs) :]]
    results = [_TYPES[letter] for letter in outputs]
    returned = types.Tuple(results) if len(results) > 1 else (*results, types.void)[0]

    def operand(context, builder, value, given, letter):
        if not isinstance(given, types.Array):
            return context.cast(builder, value, given, _TYPES[letter])
        pointer = context.make_array(given)(context, builder, value).data
        if letter == "r":
            pointer = builder.addrspacecast(pointer, pointer.type.pointee.as_pointer(3))
        return builder.ptrtoint(pointer, context.get_value_type(_TYPES[letter]))

    def emit(context, builder, signature, values):
        arguments = [
            operand(context, builder, value, given, letter)
            for value, given, letter in zip(values, signature.args, inputs, strict=True)
        ]
        fields = [context.get_value_type(result) for result in results]
        type = ir.LiteralStructType(fields) if len(fields) > 1 else (*fields, ir.VoidType())[0]
        type = ir.FunctionType(type, [argument.type for argument in arguments])
        asm = ir.InlineAsm(type, template, constraints, side_effects)
        attributes = ["convergent"] * convergent + ["readnone"] * (not side_effects)
        value = builder.call(asm, arguments, attrs=attributes)
        if len(fields) > 1:
            parts = [builder.extract_value(value, i) for i in range(len(fields))]
            return context.make_tuple(builder, returned, parts)
        return value if fields else context.get_dummy_value()

    def typing(context, *arguments):
        return returned(*arguments), emit

    # With `*arguments`, Numba would pack them into a tuple, which slows the baseline.
    names = ["context", *(f"input{index}" for index in range(len(inputs)))]
    typing.__signature__ = Signature([Parameter(n, Parameter.POSITIONAL_ONLY) for n in names])
    return intrinsic(typing)
