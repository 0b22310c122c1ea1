"""Pure snippets as elementwise functions of torch's tensors, eager or under `torch.compile`.

Eager `inline_asm_elementwise` gives one result, ties nothing, and keeps bits only if all of its
tensors have one dtype. So each value travels in an integer of one width, with a call for each
result. Inductor fuses those conversions away.
"""

from __future__ import annotations

import sys
from types import FrameType
from typing import Any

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
from ptxasm.boundary.updates import drops_result, lost_result, updated_result
from ptxasm.builder.builder import Builder
from ptxasm.builder.snippet import Asm
from ptxasm.cache import Cache
from ptxasm.errors import OperandError, shown
from ptxasm.hosts._dtypes import NUMPY_NAMES
from ptxasm.model.effects import Effect
from ptxasm.types import Type, bits_type, pred

with extra("torch"):
    import torch
    from torch._dynamo.symbolic_convert import InstructionTranslator
    from torch._dynamo.utils import get_current_node
    from torch._higher_order_ops import inline_asm_elementwise
    from torch.fx.experimental.symbolic_shapes import guard_scalar

HOST = Host("torch.float32")
_DTYPES = {element.name: getattr(torch, name) for element, name in NUMPY_NAMES.items()}
_ELEMENTS = {_DTYPES[element.name]: element for element in NUMPY_NAMES}
_INTEGERS = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}

_TEMPLATES: Cache[tuple[str, str]] = Cache()


def bind(what: Bindable, *, dtypes: Any = None, **options: Unpack[AsmOptions]) -> BoundFunction:
    """A pure `Asm`, op or text as an elementwise function of CUDA tensors and Python numbers.

    It takes `Asm.parameters`, in order or by name, and returns `Asm.results`: a tensor or a tuple.
    A vector is one tuple. `dtypes` gives the types of results that the PTX leaves open. The other
    options are those of `asm`.
    """
    snippet = as_snippet(what, **options)
    _check_elementwise(snippet)
    binding = Binding(snippet, HOST, stated_elements(snippet, HOST, dtypes, _element_of))
    # Dynamo would take longer to trace a call than torch takes to compile it.
    return bound_function(torch.compiler.allow_in_graph(_Elementwise(binding)), snippet)


class _Elementwise:
    """Not a closure: Dynamo tells those apart only by their code, and would run another's asm."""

    def __init__(self, binding: Binding) -> None:
        self.binding, self.__name__ = binding, "bound_asm"
        self.updated = updated_result(binding.snippet)

    def __deepcopy__(self, memo: object) -> _Elementwise:
        return self  # A copy would not be allowed in the graph.

    # Where Dynamo gives up on the caller, it would go on to trace this.
    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def __call__(self, /, *positional: Any, **named: Any) -> Any:
        binding = self.binding
        arguments = binding.arguments(binding.matched(positional, named), _pieces_of)
        plan = binding.plan(arguments)
        if not (held := plan.held(arguments)):
            raise OperandError("at least one argument must be a tensor")
        if self.updated and self._is_dropped(sys._getframe(2)):  # `disable` adds a frame.
            raise lost_result(self.updated)
        widths = [passed.element.bits for passed in (*plan.inputs, *plan.outputs)]
        bits = max(16, *widths, *(piece.element.bits for piece in held))
        carrier = _INTEGERS[bits // 8]
        inputs, outputs = [_cast(piece.value, carrier) for piece in held], []
        for index in range(len(plan.outputs)):
            text, letters = _template(plan, bits, index)
            outputs.append(
                inline_asm_elementwise(*inputs, asm_str=text, constraints=letters, dtype=carrier)
            )
        results = plan.results(outputs, lambda out, _, own: _cast(out, _DTYPES[own.name]))
        return binding.returned(results, tuple)

    def _is_dropped(self, caller: FrameType) -> bool:
        """While Dynamo tries out the call, it interprets the user's code, which has no frame."""
        if (node := get_current_node()) is None or node.target is not self:
            return drops_result(caller)
        interpreter = InstructionTranslator.current_tx().output.current_tx
        return bool(interpreter.next_instruction.opname == "POP_TOP")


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


def _pieces_of(argument: Any, type: Type) -> list[Piece]:
    if isinstance(argument, tuple | list):
        return [piece for item in argument for piece in _pieces_of(item, type)]
    if isinstance(argument, torch.Tensor):
        if argument.requires_grad and torch.is_grad_enabled():
            raise OperandError(
                "it requires grad, and asm has no derivative; detach it, or call the asm in a "
                "torch.autograd.Function"
            )
        return [Held(argument, _element_of(argument.dtype))]
    # Dynamo makes a number that changes into a symbol, but here it is part of the asm.
    if isinstance(argument, int | float | torch.SymInt | torch.SymFloat | torch.SymBool):
        return [guard_scalar(argument)]
    raise OperandError(f"it takes a tensor or a Python number, not {shown(argument)}")


def _template(plan: Plan, bits: int, wanted: int) -> tuple[str, str]:
    """The text and constraints of `_in_integers`. Inductor needs the text on one line."""
    if known := _TEMPLATES.get(key := (plan.lowering, bits, wanted)):
        return known
    rendered = _in_integers(plan, bits, wanted).render("llvm")
    text = rendered.template.replace("\n", " ")
    return _TEMPLATES.remember(key, (text, rendered.constraints), plan.snippet.block.size)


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


def _cast(tensor: Any, target: Any) -> Any:
    """To or from an integer: a float keeps its bits, and an integer is extended by its sign."""
    for step in _integer_for(tensor.dtype), _integer_for(target), target:
        if step != (source := tensor.dtype):
            keeps_bits = step.itemsize == source.itemsize and torch.bool not in (step, source)
            tensor = tensor.view(step) if keeps_bits else tensor.to(step)
    return tensor


def _integer_for(dtype: Any) -> Any:
    return _INTEGERS[dtype.itemsize] if dtype.is_floating_point else dtype
