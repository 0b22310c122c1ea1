"""`bind`: a snippet as a function that CuTe DSL's kernels call."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ptxasm.boundary.binding import Binding, stated_elements
from ptxasm.boundary.common import Bindable, as_snippet
from ptxasm.boundary.elements import Element, Held
from ptxasm.boundary.packing import Plan
from ptxasm.builder.snippet import Asm
from ptxasm.errors import PtxError
from ptxasm.hosts.cute.hooks import PTX_VERSION, current_target, ir, llvm
from ptxasm.hosts.cute.values import (
    HOST,
    NUMERICS,
    bitcast,
    converted,
    element_of,
    pieces_of,
    register_type,
)
from ptxasm.targets import TARGETS


def bind(what: Bindable, *, dtypes: Any = None) -> Callable[..., Any]:
    """An `Asm`, an op or text as a function for `@cute.kernel`, and for `@cute.jit` within one.

    It takes `Asm.parameters`, in order or by name, and returns `Asm.results`: nothing, a value or
    a tuple. A vector is one tuple. `dtypes` gives the types of results that the PTX leaves open.
    """
    snippet = as_snippet(what)
    binding = Binding(snippet, HOST, stated_elements(snippet, HOST, dtypes, element_of))

    def bound(*positional: Any, **named: Any) -> Any:
        _require_kernel()
        arguments = binding.arguments(binding.matched(positional, named), pieces_of)
        plan = binding.plan(arguments)
        _require_target(plan.snippet)
        values = []
        for passed in plan.inputs:
            held = arguments[passed.operand][passed.place]
            assert isinstance(held, Held)
            values.append(passed.carried(held, converted))
        return binding.returned(plan.results(_emit(plan, values), _numeric), tuple)

    return bound


def _numeric(value: Any, carrier: Element, element: Element) -> Any:
    numeric = NUMERICS[element.name]
    return numeric(bitcast(converted(value, carrier, element), numeric.mlir_type))


def _require_kernel() -> None:
    """In the host's code, PTX would make LLVM abort."""
    try:
        operation = ir.InsertionPoint.current.block.owner.operation
    except ValueError:  # Nothing is being compiled.
        operation = None
    while operation is not None and operation.name != "gpu.module":
        operation = operation.parent
    if operation is None:
        raise PtxError(
            "a bound snippet is called in a @cute.kernel, or in a @cute.jit function that a "
            "kernel calls, not in code for the host"
        )


def _require_target(snippet: Asm) -> None:
    target = current_target()
    if target.startswith("sm_110"):
        # Before PTX 9.0 CuTe DSL writes this target under its old name, sm_101.
        snippet.require(target)
        snippet.require(None, PTX_VERSION)
    else:
        snippet.require(target if target in TARGETS else None, PTX_VERSION)


def _emit(plan: Plan, values: list[Any]) -> list[Any]:
    lowering = plan.lowering
    types = [register_type(passed.carrier) for passed in plan.outputs]
    returned = llvm.StructType.get_literal(types) if len(types) > 1 else next(iter(types), None)
    whole = llvm.inline_asm(
        returned,
        values,
        lowering.template,
        lowering.constraints,
        has_side_effects=lowering.side_effects,
    )
    if len(types) < 2:
        return [whole] * len(types)
    return [llvm.extractvalue(type, whole, [index]) for index, type in enumerate(types)]
