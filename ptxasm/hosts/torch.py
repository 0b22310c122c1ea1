"""Pure snippets as elementwise functions of torch's tensors, eager or under `torch.compile`.

Eager `inline_asm_elementwise` gives one result, ties nothing, and keeps bits only if all of its
tensors have one dtype. So each value travels in an integer of one width, with a call for each
result. Inductor fuses those conversions away.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any
from weakref import WeakValueDictionary

from typing_extensions import Unpack

from ptxasm.boundary.binding import Binding, stated_elements
from ptxasm.boundary.common import (
    AsmOptions,
    Bindable,
    BoundFunction,
    as_snippet,
    bound_function,
    extra,
)
from ptxasm.boundary.elements import Element, Held, Host, Piece
from ptxasm.boundary.packing import Plan
from ptxasm.builder.builder import Builder
from ptxasm.builder.snippet import Asm
from ptxasm.cache import Cache
from ptxasm.errors import OperandError, shown
from ptxasm.model.effects import Effect
from ptxasm.types import Type, bits_type, pred

with extra("torch"):
    import torch
    from torch._higher_order_ops import inline_asm_elementwise
    from torch.fx.experimental.symbolic_shapes import guard_scalar

HOST = Host("torch.float32")
_DTYPES = {
    "pred": torch.bool, "e4m3": torch.float8_e4m3fn, "e5m2": torch.float8_e5m2,
    "f16": torch.float16, "bf16": torch.bfloat16, "f32": torch.float32, "f64": torch.float64,
    "s8": torch.int8, "s16": torch.int16, "s32": torch.int32, "s64": torch.int64,
    "u8": torch.uint8, "u16": torch.uint16, "u32": torch.uint32, "u64": torch.uint64,
}  # fmt: skip
_ELEMENTS = {
    dtype: Element(name, 1 if name == "pred" else 8 * dtype.itemsize)
    for name, dtype in _DTYPES.items()
}
_INTEGERS = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}

#: Each dtype on the way, and whether the tensor is viewed as that or converted.
Casts = tuple[tuple[bool, Any], ...]

# Dynamo guards on a string's value, so it never takes one bound function's asm for another's.
_BINDINGS: WeakValueDictionary[str, Binding] = WeakValueDictionary()
_SERIALS = itertools.count()
_WRAPPED: Cache[Asm] = Cache()


def bind(what: Bindable, *, dtypes: Any = None, **options: Unpack[AsmOptions]) -> BoundFunction:
    """A pure `Asm`, op or text as an elementwise function of CUDA tensors and Python numbers.

    It takes `Asm.parameters`, in order or by name, and returns `Asm.results`: a tensor or a tuple.
    A vector is one tuple. `dtypes` gives the types of results that the PTX leaves open. The other
    options are those of `asm`.
    """
    snippet = as_snippet(what, **options)
    _check_elementwise(snippet)
    binding = Binding(snippet, HOST, stated_elements(snippet, HOST, dtypes, _element_of))
    _BINDINGS[serial := str(next(_SERIALS))] = binding

    # Dynamo interprets this for each call, and slowly, so the rest is left to `_planned`.
    def bound(*positional: Any, **named: Any) -> Any:
        tensors: list[Any] = []
        described = _described((*positional, *named.values()), tensors)
        carrier, sources, calls, layout = _planned(serial, described, tuple(named))
        inputs, results = [], []
        for source, casts in sources:
            inputs.append(_cast(tensors[source], casts) if casts else tensors[source])
        for text, letters, casts in calls:
            out = inline_asm_elementwise(*inputs, asm_str=text, constraints=letters, dtype=carrier)
            results.append(_cast(out, casts) if casts else out)
        return results[0] if layout == 0 else _filled(layout, results)

    vars(bound)["binding"] = binding  # It lives as long as the function.
    return bound_function(bound, snippet)


def _check_elementwise(snippet: Asm) -> None:
    if snippet.effects & (Effect.SIDE | Effect.LOADS):
        cause = "touches memory or has side effects"
    elif "%" in snippet.render("llvm").template:
        cause = "reads a special register"
    elif not snippet.results:
        cause = "has no result"
    else:
        return
    raise OperandError(
        f"torch runs asm only as a function of elements, and this {cause}",
        "bind it with ptxasm.hosts.triton, and call it in a Triton kernel",
    )


def _element_of(dtype: Any) -> Element:
    if not isinstance(dtype, torch.dtype):
        raise OperandError(f"{shown(dtype)} is not a dtype such as torch.float16")
    if dtype not in _ELEMENTS:
        raise OperandError(f"PTX has no {dtype}; view it as an integer")
    return _ELEMENTS[dtype]


def _described(values: Sequence[Any], tensors: list[Any]) -> tuple[Any, ...]:
    """Arguments as constants. Each tensor joins `tensors`, and leaves what a plan must know."""
    described: list[Any] = []
    for value in values:
        if isinstance(value, torch.Tensor):
            needs_gradient = value.requires_grad and torch.is_grad_enabled()
            described.append(("tensor", len(tensors), value.dtype, needs_gradient))
            tensors.append(value)
        elif isinstance(value, (tuple, list)):
            described.append(("vector", _described(value, tensors)))
        else:
            # Dynamo makes a number that changes into a variable, but here it is part of the asm.
            is_number = isinstance(value, (int, float))
            described.append(("other", guard_scalar(value) if is_number else value))
    return tuple(described)


def _pieces_of(described: Any, type: Type) -> list[Piece]:
    kind, *parts = described
    if kind == "vector":
        return [piece for part in parts[0] for piece in _pieces_of(part, type)]
    if kind == "tensor":
        index, dtype, needs_gradient = parts
        if needs_gradient:
            raise OperandError(
                "it requires grad, and asm has no derivative; detach it, or call the asm in a "
                "torch.autograd.Function"
            )
        return [Held(index, _element_of(dtype))]
    if isinstance(parts[0], int | float):
        return [parts[0]]
    raise OperandError(f"it takes a tensor or a Python number, not {shown(parts[0])}")


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _planned(serial: str, values: Any, names: Sequence[str]) -> tuple[Any, ...]:
    """The carrier, each input's place and casts, each result's asm and casts, and their nesting."""
    binding = _BINDINGS[serial]
    split = len(values) - len(names)
    given = binding.matched(values[:split], dict(zip(names, values[split:], strict=True)))
    arguments = binding.arguments(given, _pieces_of)
    plan = binding.plan(arguments)
    pieces = (arguments[passed.operand][passed.place] for passed in plan.inputs)
    held = [piece for piece in pieces if isinstance(piece, Held)]
    if not held:
        raise OperandError("at least one argument must be a tensor")
    widths = [passed.element.bits for passed in (*plan.inputs, *plan.outputs)]
    bits = max(16, *widths, *(piece.element.bits for piece in held))
    carrier = _INTEGERS[bits // 8]
    calls = []
    for index, passed in enumerate(plan.outputs):
        if not (wrapped := _WRAPPED.get(key := (plan.lowering, bits, index))):
            wrapped = _in_integers(plan, bits, index)
            _WRAPPED.remember(key, wrapped, wrapped.block.size)
        rendered = wrapped.render("llvm")
        # Inductor puts the text into a string of one line.
        text = rendered.template.replace("\n", " ")
        calls.append((text, rendered.constraints, _casts(carrier, _DTYPES[passed.element.name])))
    places = plan.results(range(len(calls)), lambda place, *_: place)
    sources = tuple((p.value, _casts(_DTYPES[p.element.name], carrier)) for p in held)
    return carrier, sources, tuple(calls), binding.returned(places, tuple)


def _in_integers(plan: Plan, bits: int, wanted: int) -> Asm:
    """One output of the plan, as a snippet whose operands all have `bits` bits."""
    builder, snippet = Builder(), plan.snippet
    builder.output("result", bits_type(bits))
    own = {
        operand.name: builder.temp(
            operand, pred if operand.type is pred else bits_type(operand.type.bits)
        )
        for operand in snippet.operands
    }
    for index, port in enumerate(plan.lowering.inputs):
        builder.input(f"given{index}", bits_type(bits))
        name = snippet.names[port.variable.position]
        builder.emit(_resized(name, own[name].type.bits, f"given{index}", bits))
    builder.emit(snippet(**own))
    name = snippet.names[plan.lowering.outputs[wanted].variable.position]
    builder.emit(_resized("result", bits, name, own[name].type.bits))
    return builder.build()


def _resized(target: str, target_bits: int, source: str, source_bits: int) -> str:
    if target_bits == 1:
        return f"setp.ne.b{source_bits} {target}, {source}, 0;"
    if source_bits == 1:
        return f"selp.b{target_bits} {target}, 1, 0, {source};"
    if target_bits == source_bits:
        return f"mov.b{target_bits} {target}, {source};"
    if target_bits == 2 * source_bits > 16:  # The high half is cut off again, and this is free.
        return f"mov.b{target_bits} {target}, {{{source}, {source}}};"
    return f"cvt.u{target_bits}.u{source_bits} {target}, {source};"


def _casts(source: Any, target: Any) -> Casts:
    """To or from an integer: a float keeps its bits, and an integer is extended by its sign."""
    casts = []
    for step in _integer_for(source), _integer_for(target), target:
        if step != source:
            keeps_bits = step.itemsize == source.itemsize and torch.bool not in (step, source)
            casts.append((keeps_bits, source := step))
    return tuple(casts)


def _integer_for(dtype: Any) -> Any:
    return _INTEGERS[dtype.itemsize] if dtype.is_floating_point else dtype


def _cast(tensor: Any, casts: Casts) -> Any:
    for keeps_bits, dtype in casts:
        tensor = tensor.view(dtype) if keeps_bits else tensor.to(dtype)
    return tensor


def _filled(layout: Any, results: Sequence[Any]) -> Any:
    if isinstance(layout, tuple):
        return tuple([_filled(part, results) for part in layout])
    return results[layout]
