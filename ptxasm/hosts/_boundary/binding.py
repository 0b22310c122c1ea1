"""What the Triton and CuTe DSL adapters share: from a call's arguments to a checked plan."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

from ptxasm.builder.builder import Builder
from ptxasm.builder.snippet import Asm, Parameter
from ptxasm.cache import Cache
from ptxasm.errors import OperandError, listed
from ptxasm.hosts._boundary.common import Bindable, arguments_of, as_snippet, naming
from ptxasm.hosts._boundary.elements import (
    Arguments,
    Element,
    Held,
    Leaf,
    check_element,
    lane_of,
    result_element,
)
from ptxasm.hosts._boundary.packing import Packer, Plan
from ptxasm.model.arguments import check_names
from ptxasm.model.effects import Effect
from ptxasm.model.operands import Ref
from ptxasm.model.statement import elements
from ptxasm.types import Type


class Binding:
    """A snippet with the user's choices. `pack` is None where it follows from the arguments."""

    def __init__(self, what: Bindable, dtypes: Mapping[str, Element], pack: int | None) -> None:
        self.snippet, self.dtypes, self.pack = as_snippet(what), dtypes, pack
        self.parameters, self.results = self.snippet.parameters, self.snippet.results
        self._plans: Cache[Plan] = Cache()

    def arguments(
        self,
        positional: Sequence[Any],
        named: Mapping[str, Any],
        leaves_of: Callable[[Any, Type], list[Leaf]],
    ) -> Arguments:
        given = arguments_of(self.snippet, positional, named)
        arguments = {}
        for parameter in self.parameters:
            with naming(parameter):
                arguments[parameter.name] = leaves_of(given[parameter], parameter.type)
        return arguments

    def plan(self, arguments: Arguments, *, guarded: bool = False, needs_result: bool) -> Plan:
        """With `needs_result`, a snippet that has no result gets one that means nothing."""
        shapes = [
            tuple([leaf[1:] if isinstance(leaf, Held) else repr(leaf) for leaf in leaves])
            for leaves in arguments.values()
        ]
        key = (*shapes, guarded, needs_result)
        if plan := self._plans.get(key):
            return plan
        pack = self._checked_pack(arguments)
        results = {
            result.name: self.dtypes.get(result)
            or result_element(self.snippet, result, arguments, pack)
            for result in self.results
        }
        snippet = self.snippet
        for name in self._highest_first if pack > 1 else ():
            if len(arguments[name]) == 1:
                snippet = _with_vector(snippet, name)
        packer = Packer(snippet, arguments, pack, guarded=guarded)
        plan = packer.plan(results, needs_result=needs_result)
        return self._plans.remember(key, plan, pack * snippet.block.size)

    def returned(self, plan: Plan, values: Sequence[Any], tuple_of: Callable[[Any], Any]) -> Any:
        """The values of `plan.outputs` as the caller gets them: nothing, a value or a tuple."""
        parts: dict[str, list[Any]] = {}
        for passed, value in zip(plan.outputs, values, strict=True):
            parts.setdefault(passed.operand, []).append(value)
        results = []
        for result in self.results:
            own = parts[result]
            results.append(own[0] if len(own) == 1 and result.count != 1 else tuple_of(own))
        return tuple_of(results) if len(results) > 1 else next(iter(results), None)

    def for_call(self, positional: Sequence[Any], named: Mapping[str, Any]) -> Binding:
        """In Triton one tensor, by position, can stand for the `hi` and `lo` of a conversion."""
        is_one_short = len(positional) + len(named) == len(self.parameters) - 1
        if is_one_short and self._halves and named.keys().isdisjoint(self._halves):
            return self._paired
        return self

    @cached_property
    def _halves(self) -> tuple[str, ...]:
        inputs = _inputs_by_ref(self.snippet)
        for statement, _ in self.snippet.block.steps:
            high, low = (inputs.get(statement.arguments.get(slot)) for slot in ("hi", "lo"))
            if high and low and high != low and self.pack in (None, 2):
                return high.name, low.name
        return ()

    @cached_property
    def _paired(self) -> Binding:
        return Binding(_with_vector(self.snippet, *self._halves), self.dtypes, 2)

    @cached_property
    def _highest_first(self) -> list[str]:
        """The vectors that a conversion packs from the top, against the order of a tensor."""
        found = []
        for statement, _ in self.snippet.block.steps:
            refs = elements(statement.arguments.get("hi_to_lo", ()))
            order = [number for ref in refs if isinstance(ref, Ref) for number in ref.numbers]
            inputs = _inputs_by_ref(self.snippet).items()
            found += [name for ref, name in inputs if list(ref.numbers) == order]
        return list(dict.fromkeys(found))

    def _checked_pack(self, arguments: Arguments) -> int:
        """How many elements the asm takes at once. On the way, each element is checked."""
        implied = 1
        for parameter in self.parameters:
            leaves, type = arguments[parameter], parameter.type
            one_each = len(leaves) == (parameter.count or 1)
            for leaf in (leaf for leaf in leaves if isinstance(leaf, Held)):
                with naming(parameter):
                    check_element(leaf.element, type, lanes=(self.pack or 1) > 1 or not one_each)
                if one_each and lane_of(type):
                    implied = max(implied, type.bits // leaf.element.bits)
        pack = self.pack or implied
        if pack > 1 and Effect.SIDE in self.snippet.effects:
            raise OperandError(
                f"the asm has side effects, so it cannot take {pack} elements at once: they need "
                "not be neighbours, and some may be padding; give each register as an integer "
                "that holds it, or as a tuple of its elements, the lowest first"
            )
        return pack


def stated_elements(
    snippet: Asm, dtypes: object, element_of: Callable[[Any], Element]
) -> dict[str, Element]:
    """`dtypes` as `bind` takes it: one for all results, one for each, or some by name."""
    results = snippet.results
    if dtypes is None:
        return {}
    if not results:
        raise OperandError("dtypes are for results, and the asm has none")
    if isinstance(dtypes, (list, tuple)):
        if len(dtypes) != len(results):
            raise OperandError(
                f"dtypes has {len(dtypes)} entries, but the asm gives {listed(results, 'and')}"
            )
        dtypes = dict(zip(results, dtypes, strict=True))
    by_name = dtypes if isinstance(dtypes, Mapping) else dict.fromkeys(results, dtypes)
    check_names("the asm's list of results", by_name, results)
    stated = {}
    for result in (result for result in results if result in by_name):
        with naming(result):
            stated[result.name] = element = element_of(by_name[result])
            check_element(element, result.type, lanes=True)
            if element.is_pointer or (result.type.space and element.bits != result.type.bits):
                raise OperandError(f"an address comes back as u{result.type.bits}, not {element}")
    return stated


def _inputs_by_ref(snippet: Asm) -> dict[Any, Parameter]:
    pairs = zip(snippet.block.operands, snippet.operands, strict=True)
    return {variable.ref: operand for variable, operand in pairs if operand.direction == "read"}


def _with_vector(snippet: Asm, name: str, low: str | None = None) -> Asm:
    """`name` as a vector with its lowest lane first: joined with `low`, or else reversed."""
    builder = Builder()
    operands: dict[str, Any] = {}
    for operand in (operand for operand in snippet.operands if operand != low):
        declare = builder.input if operand.direction == "read" else builder.output
        count = 2 if low and operand == name else operand.count
        operands[operand.name] = declare(operand.name, operand.type, count)
    if low:
        operands[low], operands[name] = operands[name]
    else:
        operands[name] = list(operands[name])[::-1]
    builder.emit(snippet(**operands))
    return builder.build()
