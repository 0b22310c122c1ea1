"""Following arrays and integers through a function, and into the functions that it calls.

Numba's types tell neither the space of an array nor that an integer is an address.
"""

from __future__ import annotations

import operator
from collections.abc import Hashable, Iterator, Sequence
from functools import reduce
from typing import Any

from ptxasm.hosts.numba.bound import Bound
from ptxasm.hosts.numba.functions import FunctionType
from ptxasm.hosts.numba.helpers import address_of
from ptxasm.hosts.numba.known import (
    UNKNOWN,
    Known,
    Root,
    Value,
    computed,
    constant,
    joined,
    unknown,
)
from ptxasm.hosts.numba.packages import in_cuda, ir, types
from ptxasm.hosts.numba.private import Function
from ptxasm.hosts.numba.sources import (
    allocated,
    captured,
    items_of,
    slice_of,
    sliced,
    start_of,
    typed,
)
from ptxasm.hosts.numba.values import is_address
from ptxasm.types import cluster_ptr, local_ptr, shared_ptr

_ALLOCATORS = dict.fromkeys(in_cuda("shared.array"), shared_ptr)
_ALLOCATORS |= dict.fromkeys(in_cuda("local.array"), local_ptr)
_COUNTERS = (*in_cuda("grid"), *in_cuda("gridsize"), len)
_FOLLOWED = types.Integer | types.BaseTuple | types.SliceType | types.IterableType | types.Pair
# Nested calls with constants could need exponentially many. Further ones keep only the roots.
_EXACT_TRACES = 64
_VIEWS = ("T", "ravel", "real", "reshape", "transpose", "view")


class CallGraph:
    """A function and all that it calls, each traced once for each set of arguments."""

    def __init__(self, function: Function, arguments: Sequence[Value]) -> None:
        #: The roots of the numbers that are stored in each allocation.
        self.stored: dict[Hashable, frozenset[Root]] = {}
        #: The allocations whose elements are read.
        self.read: set[Hashable] = set()
        self.stale = True
        while self.stale:
            self.stale = False
            self.traces: dict[Function, dict[Hashable, Trace]] = {}
            self.root = self.trace(function, arguments)

    def trace(self, function: Function, arguments: Sequence[Value]) -> Trace:
        traces = self.traces.setdefault(function, {})
        key = _frozen(list(arguments))
        if key not in traces and len(traces) >= _EXACT_TRACES:
            arguments = list(map(_without_offsets, arguments))
            key = _frozen(arguments)
        if key not in traces:
            traces[key] = Trace(self, function, arguments)
        return traces[key]

    def store(self, array: Known, number: Known) -> None:
        for root in array.addresses:
            before = self.stored.get(root.allocation, frozenset())
            if not number.roots <= before:
                self.stored[root.allocation] = before | number.roots
                self.stale |= root.allocation in self.read

    def element(self, array: Known) -> Known:
        roots = {Root(memory=root.memory, is_element=True) for root in array.roots}
        for root in array.addresses:
            self.read.add(root.allocation)
            roots |= self.stored.get(root.allocation, frozenset())
        return Known(frozenset(roots))


class Trace:
    """What each variable of one function can hold, whichever way the branches go."""

    def __init__(self, graph: CallGraph, function: Function, arguments: Sequence[Value]) -> None:
        self.graph, self.function, self.arguments = graph, function, arguments
        self.values: dict[str, Value] = {}
        self.result: Value = None
        self.callees: dict[Any, Trace] = {}
        self.used: list[str] = []
        statements = function.statements
        pending = [s for s in statements if isinstance(s, ir.assign_types)]
        readers: dict[str, dict[int, Any]] = {}
        pending.reverse()
        while pending:
            statement = pending.pop()
            name = statement.target.name
            if not _is_followed(function.types[name]):
                continue
            self.used = []
            value = typed(self.evaluate(statement.value, name), function.types[name])
            for used in self.used:
                readers.setdefault(used, {})[id(statement)] = statement
            if (value := joined(self.values.get(name), value)) != self.values.get(name):
                self.values[name] = value
                pending += readers.get(name, {}).values()
        for statement in statements:
            if isinstance(statement, ir.return_types):
                self.result = joined(self.result, self[statement.value])
            elif isinstance(statement, ir.setitem_types + ir.staticsetitem_types):
                array, number = self[statement.target], self[statement.value]
                if isinstance(array, Known) and isinstance(number, Known):
                    graph.store(array, number)
        for call in function.callees:
            self.call(call, "")

    def __getitem__(self, variable: Any) -> Value:
        if not _is_followed(self.function.types[variable.name]):
            return unknown()
        self.used.append(variable.name)
        return self.values.get(variable.name)

    def reached(self, seen: set[Trace]) -> Iterator[Trace]:
        """This trace and those of the calls that it leads to."""
        if self not in seen:
            seen.add(self)
            yield self
            for callee in self.callees.values():
                yield from callee.reached(seen)

    def given(self, call: Any) -> list[tuple[Any, Value]]:
        """The type and the value of each argument, with keywords last."""
        given = [(self.function.types[v.name], self[v]) for v in call.args]
        if call.vararg:
            spread, items = self.function.types[call.vararg.name], self[call.vararg]
            given += zip(spread, items_of(items, len(spread)), strict=True)
        return given + [(self.function.types[v.name], self[v]) for v in dict(call.kws).values()]

    def evaluate(self, source: Any, name: str) -> Value:
        if isinstance(source, ir.var_types):
            return self[source]
        if isinstance(source, ir.arg_types):
            return self.arguments[int(source.index)]
        if isinstance(source, ir.const_types + ir.global_types + ir.freevar_types):
            return captured(source.value)
        match getattr(source, "op", None):
            case "call":
                return self.call(source, name)
            case "binop" | "inplace_binop":
                function = source.fn if source.op == "binop" else source.immutable_fn
                return _binary(function, self[source.lhs], self[source.rhs])
            case "unary" if source.fn in (operator.neg, operator.invert):
                minuend = constant(-(source.fn is operator.invert))
                return _binary(operator.sub, minuend, self[source.value])
            case "build_tuple":
                return [self[item] for item in source.items]
            case "getitem":
                return self.item(source.value, self[source.index], name)
            case "static_getitem":
                whole = self[source.value]
                if isinstance(whole, list) and isinstance(source.index, int | slice):
                    return whole[source.index]
                # What Numba takes for a constant index may hold the property `threadIdx.x`.
                index = self[source.index_var] if source.index_var else UNKNOWN
                return self.item(source.value, index, name)
            case "getattr":
                return self.attribute(source, name)
            case "cast" | "exhaust_iter" | "getiter" | "iternext":
                return self[source.value]
            case "pair_first":
                walked = self.function.types[source.value.name].first_type
                return self.any_item(self[source.value], walked)
            case "null":
                return None
        return UNKNOWN

    def any_item(self, whole: Value, type: Any) -> Value:
        if not isinstance(whole, Known):
            return reduce(joined, whole or (), None)
        if not whole.addresses:
            return whole
        if is_address(type):
            return whole._replace(stride=1, steps=())
        return self.graph.element(whole) if isinstance(type, types.Integer) else UNKNOWN

    def item(self, variable: Any, index: Value, name: str) -> Value:
        whole, type = self[variable], self.function.types[name]
        if whole is None or index is None:
            return None
        source = self.function.types[variable.name]
        if isinstance(whole, Known) and isinstance(source, types.Array) and type != source.dtype:
            return (
                sliced(whole, source, index, type.ndim)
                if isinstance(type, types.Array)
                else UNKNOWN
            )
        return self.any_item(whole, type)

    def attribute(self, source: Any, name: str) -> Value:
        whole, owner = self[source.value], self.function.types[source.value.name]
        if isinstance(whole, list) and source.attr in getattr(owner, "fields", ()):
            return whole[owner.fields.index(source.attr)]  # type: ignore[no-any-return]
        if not isinstance(whole, Known):
            return whole and UNKNOWN
        if isinstance(owner, types.Array) and source.attr in _VIEWS:
            return whole._replace(steps=())
        type = self.function.types[name]
        is_part = isinstance(owner, types.Record) or is_address(type)
        if is_part and is_address(owner):
            return self.any_item(whole, type)
        # A thread's index or an array's shape.
        return Known() if isinstance(owner, types.Array | types.Dim3 | types.Module) else UNKNOWN

    def call(self, call: Any, name: str) -> Value:
        callee, given = self.function.types[call.func.name], self.given(call)
        values = [value for _, value in given]
        if any(value is None for value in values):
            return None
        key = getattr(callee, "typing_key", None)
        if function := self.function.callees.get(call):
            arguments = _by_position(function, values, call)
            self.callees[call] = self.graph.trace(function, arguments)
            return self.callees[call].result
        if isinstance(callee, FunctionType):
            return _result_of(self.function.signatures[call].recvr, given)
        if isinstance(callee, types.BoundFunction):
            return self[call.func]
        if isinstance(callee, types.NumberClass) or key is int:
            return values[0] if len(values) == 1 else UNKNOWN
        if isinstance(callee, types.NamedTupleClass) and not call.kws:
            return values
        if key is slice:
            return slice_of(given)
        if key is range:
            return _range(values)
        if key in in_cuda("const.array_like"):
            return values[0]
        if key in _ALLOCATORS:
            named = _by_name(("shape", "dtype", "alignment"), values, call)
            type, least = self.function.types[name], self.function.package.alignment
            return allocated(_ALLOCATORS[key], call, type, named, least)
        return Known() if key in _COUNTERS else unknown(*values)


def _is_followed(type: Any) -> bool:
    if isinstance(type, types.BoundFunction):
        return isinstance(type.this, types.Array)
    return isinstance(type, _FOLLOWED) or is_address(type)


def _without_offsets(value: Value) -> Value:
    if isinstance(value, list):
        return list(map(_without_offsets, value))
    return value and value._replace(offset=0, stride=1, narrow=False)


def _frozen(value: Value) -> Hashable:
    return tuple(map(_frozen, value)) if isinstance(value, list) else value


def _range(values: Sequence[Value]) -> Value:
    """As a tuple whose one item stands for all of its numbers."""
    start, step = values[0] if values[1:] else constant(0), (*values[2:], constant(1))[0]
    return [_binary(operator.add, start, _binary(operator.mul, Known(), step))]


def _binary(function: Any, one: Value, other: Value) -> Value:
    if isinstance(one, Known) and isinstance(other, Known):
        return computed(function, one, other)
    if isinstance(one, list) and isinstance(other, list) and function is operator.add:
        return one + other
    return None if one is None or other is None else UNKNOWN


def _by_name(parameters: Sequence[str], values: list[Value], call: Any) -> dict[str, Value]:
    """`values` has the keywords last. Numba has checked that they match the parameters."""
    split = len(values) - len(call.kws)
    named = dict(zip(parameters, values[:split], strict=False))
    return named | dict(zip(dict(call.kws), values[split:], strict=True))


def _by_position(function: Function, values: list[Value], call: Any) -> list[Value]:
    named = _by_name(function.parameters, values, call)
    if function.has_star:
        positional = values[: len(values) - len(call.kws)]
        named[function.parameters[-1]] = positional[len(function.parameters) - 1 :]
    return [named.get(name, UNKNOWN) for name in function.parameters]


def _result_of(callee: FunctionType, given: Sequence[tuple[Any, Value]]) -> Value:
    function = callee.function
    if function is address_of:
        named = callee.by_name(given)
        array, space = named["array"][1], address_of.pointer_type(named["space"][0])
        if not isinstance(array, Known):
            return UNKNOWN
        space = shared_ptr if space is cluster_ptr else space  # It is this block's own.
        roots = [o._replace(space=space) if o.space else Root(space) for o in array.roots]
        return array._replace(roots=frozenset(roots), steps=())
    if not isinstance(function, Bound):
        return UNKNOWN
    results: list[Value] = []
    number = unknown(*(value for _, value in given))
    for result in function.snippet.results:
        address = start_of(Root(result.type))
        results.append(address if result.type.space and not result.count else number)
    return results[0] if len(results) == 1 else results
