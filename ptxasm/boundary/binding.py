"""A snippet with the user's choices: from a call's arguments to a checked plan."""

from __future__ import annotations

import struct
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import cached_property
from typing import Any

from ptxasm.boundary.admission import admitted, admitted_lane, described
from ptxasm.boundary.arguments import Invocation, implied_pack
from ptxasm.boundary.common import naming
from ptxasm.boundary.elements import Arguments, Element, Held, Host, Piece
from ptxasm.boundary.origins import Provenance
from ptxasm.boundary.packing import Packer, Plan
from ptxasm.boundary.placement import Placement
from ptxasm.boundary.results import pointees, result_element
from ptxasm.builder.builder import Builder
from ptxasm.builder.snippet import Asm, Parameter
from ptxasm.builder.wrapping import as_declared, declare_like, ordered_like
from ptxasm.cache import Cache
from ptxasm.errors import OperandError, listed, shown
from ptxasm.model.arguments import check_names, match_arguments
from ptxasm.model.effects import Effect
from ptxasm.types import Type, bits_type

_PACKS = (1, 2, 4, 8, 16, 32, 64, 128)
# Shared, so that code which binds where it calls, or for each kernel, plans a call only once.
_CALLS: Cache[tuple[Invocation, dict[str, Element]]] = Cache()
_PLANS: Cache[Plan] = Cache()


class Binding:
    """`dtypes` is from `stated_elements`. `pack` is None where it follows from the arguments."""

    def __init__(
        self, snippet: Asm, host: Host, dtypes: Mapping[str, Element], pack: int | None = None
    ) -> None:
        if pack is not None and (type(pack) is not int or pack not in _PACKS):
            raise OperandError(f"pack is a power of two up to {_PACKS[-1]}, not {shown(pack)}")
        self.snippet, self.host, self.dtypes, self.pack = snippet, host, dtypes, pack
        self.parameters, self.results = snippet.parameters, snippet.results
        self._names = [parameter.name for parameter in self.parameters]
        self._identity = snippet.block, snippet.names, host, tuple(dtypes.items()), pack

    @cached_property
    def provenance(self) -> Provenance:
        return Provenance(self.snippet.block)

    def matched(self, positional: Sequence[Any], named: Mapping[str, Any]) -> dict[str, Any]:
        """A call's arguments under the names of the parameters, in their order."""
        return match_arguments("the asm", self._names, positional, named)

    def arguments(
        self, given: Mapping[str, Any], pieces_of: Callable[[Any, Type], list[Piece]]
    ) -> Arguments:
        """`matched` arguments as the host describes them."""
        arguments = {}
        for name, parameter in zip(self._names, self.parameters, strict=True):
            with naming(name):
                arguments[name] = pieces_of(given[name], parameter.type)
        return arguments

    def result_elements(self, arguments: Arguments) -> dict[str, Element]:
        """The type of each result's values."""
        return self._typed(arguments, _key(arguments))[1]

    def moved_addresses(self, arguments: Arguments) -> dict[str, Element]:
        """The results that are an argument's address in another place, with what lies there."""
        call, elements = self._typed(arguments, _key(arguments))
        return {
            result.name: elements[result]._replace(pointee=found.pop())
            for result in self.results
            if result.type.space and len(found := pointees(call, result, "value")) == 1
        }

    def plan(
        self, arguments: Arguments, *, guarded: bool = False, needs_result: bool = False
    ) -> Plan:
        """With `needs_result`, a snippet that has no result gets one that means nothing."""
        shapes = _key(arguments)
        if plan := _PLANS.get(key := (self._identity, shapes, guarded, needs_result)):
            return plan
        call, results = self._typed(arguments, shapes)
        packer = Packer(call, Placement(call, results, self.dtypes), guarded=guarded)
        plan = packer.plan(results, needs_result=needs_result)
        return _PLANS.remember(key, plan, plan.snippet.block.size)

    def returned(
        self, values: Mapping[str, Sequence[Any]], tuple_of: Callable[[list[Any]], Any]
    ) -> Any:
        """Each result's values as the caller gets them: nothing, a value or a tuple."""
        results = []
        for result in self.results:
            own = list(values[result])
            results.append(own[0] if len(own) == 1 and result.count != 1 else tuple_of(own))
        return tuple_of(results) if len(results) > 1 else next(iter(results), None)

    def for_call(self, positional: Sequence[Any], named: Mapping[str, Any]) -> Binding:
        """One tensor, by position, can stand for the two lanes of a conversion."""
        is_one_short = len(positional) + len(named) == len(self.parameters) - 1
        if is_one_short and self._halves and named.keys().isdisjoint(self._halves):
            return self._paired
        return self

    def _typed(
        self, arguments: Arguments, shapes: Hashable
    ) -> tuple[Invocation, dict[str, Element]]:
        if known := _CALLS.get(key := (self._identity, shapes)):
            return known
        # The host's values stay out of the cache.
        arguments = {
            name: [p._replace(value=None) if isinstance(p, Held) else p for p in pieces]
            for name, pieces in arguments.items()
        }
        pack = self.pack or (implied_pack(self.parameters, arguments) if self.host.packs else 1)
        call = Invocation(self.snippet, self.provenance, self.host, arguments, pack)
        if pack > 1 and self.snippet.effects & (Effect.SIDE | Effect.LOADS):
            does = "has side effects" if Effect.SIDE in self.snippet.effects else "reads memory"
            raise OperandError(
                f"the asm {does}, so it cannot take {pack} elements at once: they need "
                "not be neighbours, and some may be padding; give each register as an integer "
                "that holds it, or as a tuple of its elements, the lowest first"
            )
        results = {}
        for result in self.results:
            with naming(result):
                results[result.name] = self.dtypes.get(result) or result_element(call, result)
        return _CALLS.remember(key, (call, results), self.snippet.block.size)

    @cached_property
    def _halves(self) -> tuple[str, ...]:
        """The inputs that a conversion puts into its high and its low lane."""
        inputs: dict[object, str] = {
            p.ref: p.name for p in self.parameters if p.direction == "read"
        }
        for statement, _ in self.snippet.block.steps if self.pack in (None, 2) else ():
            given = {s.lanes: statement.arguments.get(s.name) for s in statement.form.slots}
            high, low = inputs.get(given.get((1,))), inputs.get(given.get((0,)))
            if high and low and high != low:
                return high, low
        return ()

    @cached_property
    def _paired(self) -> Binding:
        high, low = self._halves
        builder = Builder()
        operands = {
            operand.name: declare_like(builder, operand, 2 if operand == high else None)
            for operand in as_declared(self.snippet)
            if operand != low
        }
        operands[low], operands[high] = operands[high]
        builder.emit(self.snippet(**operands))
        return Binding(ordered_like(self.snippet, builder.build()), self.host, self.dtypes, 2)


def _key(arguments: Arguments) -> Hashable:
    """All that a plan depends on. A float counts by its bits, as NaNs and zeros differ."""
    key: list[Hashable] = []
    for pieces in arguments.values():
        key.append(len(pieces))
        for p in pieces:
            key.append(
                p[1:] if isinstance(p, Held) else struct.pack("d", p) if isinstance(p, float) else p
            )
    return tuple(key)


def stated_dtypes(snippet: Asm, dtypes: object) -> dict[Parameter, Any]:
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
    return {result: by_name[result] for result in results if result in by_name}


def stated_elements(
    snippet: Asm, host: Host, dtypes: object, element_of: Callable[[Any], Element]
) -> dict[str, Element]:
    """`stated_dtypes` in PTX's terms, checked."""
    given, stated = stated_dtypes(snippet, dtypes), {}
    integers = [result for result in given if result.type.kind == "int"]
    open_integers = set(filter(Provenance(snippet.block).is_open, integers)) if integers else ()
    for result, dtype in given.items():
        with naming(result):
            stated[result.name] = element = element_of(dtype)
            type = bits_type(result.type.bits) if result in open_integers else result.type
            _check_stated(element, type, host._replace(widens=False))
    return stated


def _check_stated(element: Element, type: Type, host: Host) -> None:
    """A result is never converted, so its type is the register's or that of its lanes."""
    if element.is_pointer or (type.space and element.bits != type.bits):
        raise OperandError(f"an address comes back as u{type.bits}, not {element}")
    if element.bits < type.bits:
        admitted_lane(element, type, element.bits, host)
    elif admitted(element, type, host) != element:
        raise OperandError(f"it is {type}, not {element}; state {described(type, host)}")
