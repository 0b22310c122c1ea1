"""`bind`: a snippet as a function of plain MLIR values."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

from typing_extensions import Unpack

from ptxasm.boundary.binding import Binding, stated_dtypes, stated_elements
from ptxasm.boundary.common import AsmOptions, Bindable, BoundFunction, as_snippet, bound_function
from ptxasm.boundary.elements import Arguments, Element, Held, Host, Piece, integer
from ptxasm.boundary.updates import refusing_drops
from ptxasm.builder.snippet import Parameter
from ptxasm.errors import OperandError, shown
from ptxasm.hosts.mlir.bindings import (
    Bindings,
    found_bindings,
    package_of,
    placing,
    stated_bindings,
)
from ptxasm.hosts.mlir.emitter import ELEMENTS, MlirEmitter, element_of
from ptxasm.types import Type, generic_ptr, imm, local_ptr

HOST = Host("'f32'", signless=True)
_POINTER_STEPS = ("llvm.addrspacecast", "llvm.bitcast", "llvm.getelementptr")


def bind(
    what: Bindable, *, dtypes: Any = None, bindings: Any = None, **options: Unpack[AsmOptions]
) -> BoundFunction:
    """A function of `Asm.parameters` that emits an `Asm`, an op or text at an insertion point.

    An argument is an MLIR value or a Python number, or for a vector a sequence of those. It returns
    `Asm.results`: None, a value or a tuple. `dtypes` has MLIR's types or their text. `bindings`
    names the package, where a call cannot tell. The other options are those of `asm`.
    """
    snippet = as_snippet(what, **options)
    stated = None if bindings is None else stated_bindings(bindings)
    elements = stated_elements(snippet, HOST, dtypes, lambda type: _shape_of(type)[0])
    vectors = _stated_vectors(stated_dtypes(snippet, dtypes))
    parameters, target, ptx = snippet.parameters, options.get("target"), options.get("ptx")

    @cache
    def prepared(found: Bindings) -> tuple[_Plain, Binding]:
        host = HOST._replace(predicates=not found.for_libnvvm)
        return _Plain(found), Binding(snippet, host, elements)

    def emit(*positional: Any, **named: Any) -> Any:
        loc, ip = placing(named, parameters)
        found = stated or found_bindings([ip, *positional, *named.values(), loc])
        emitter, binding = prepared(found)
        given = binding.matched(positional, named)
        with found.at(loc, ip):
            arguments = binding.arguments(given, emitter.pieces_of)
            types = binding.result_elements(arguments)
            # Lanes that are joined outside the asm cost nothing where a vector has them so already.
            joined = emitter.in_registers(parameters, arguments)
            carriers = {
                result.name: integer(result.type.bits)
                for result in snippet.results
                if types[result].bits < result.type.bits <= 64
            }
            if joined or carriers:
                binding = Binding(snippet, binding.host, types | carriers)
                arguments = {**arguments, **joined}
            plan = binding.plan(arguments)
            if target or ptx:
                plan.snippet.require(target, ptx)
            values = emitter.call_plan(plan, arguments)
            for result in snippet.results:
                element, is_open = types[result], result not in elements
                if result in carriers:
                    values[result] = emitter.in_lanes(values[result], carriers[result], element)
                own = values[result]
                if result in vectors or (is_open and _is_vector(given.get(result), len(own))):
                    values[result] = [emitter.vector(own, element)]
                elif is_open and result.type.bits == 128:
                    values[result] = emitter.wide(own, element)
        return binding.returned(values, _as_tuple)

    return bound_function(refusing_drops(emit, snippet), snippet, keywords=("loc", "ip"))


def _is_vector(argument: Any, length: int) -> bool:
    if argument is None or isinstance(argument, tuple | list | int | float):
        return False
    type = getattr(getattr(argument, "result", argument), "type", None)
    return str(type).startswith(f"vector<{length}x")


def _as_tuple(values: list[Any]) -> Any:
    """An operand of one element is a tuple too, unless it has become a vector."""
    is_vector = len(values) == 1 and str(values[0].type).startswith("vector<")
    return values[0] if is_vector else tuple(values)


def _shape_of(type: object) -> tuple[Element, int | None]:
    """A type's element, and its length if it is a vector."""
    if match := re.fullmatch(r"vector<(\d+)x([a-z]\w*)>", str(type)):
        return element_of(match[2]), int(match[1])
    if str(type).startswith("vector<"):
        raise OperandError(
            f"a vector has one fixed dimension, unlike {type}; use vector.shape_cast"
        )
    return element_of(type), None


def _stated_vectors(dtypes: Mapping[Parameter, object]) -> set[str]:
    """The results that are stated to be vectors."""
    vectors = set()
    for result, type in dtypes.items():
        element, length = _shape_of(type)
        count = result.type.bits * (result.count or 1) // element.bits
        if length not in (None, count):
            raise OperandError(
                f"operand {result}: it holds {count} of those in {type}, not {length}"
            )
        if length:
            vectors.add(result.name)
    return vectors


class _Plain(MlirEmitter):
    """Takes and gives values as MLIR itself has them."""

    def pieces_of(self, value: Any, type: Type) -> list[Piece]:
        if not isinstance(value, self.ir.Value):
            return self._unwrapped(value, type)
        name = str(value.type)
        if type is imm and isinstance(number := self.number_in(value), int):
            return [number]
        if element := ELEMENTS.get(name):
            return [Held(value, element)]
        if name.startswith("!llvm.ptr"):
            if not type.space:
                raise OperandError(f"it takes {type}, not {name}; give the address as an integer")
            address = self.address(value, type, self._memory_of(value))
            return [Held(address, Element(type.name, type.bits))]
        if name == "i128":
            return [Held(half, integer(64)) for half in self.split(value, 64, 2)]
        element, _ = _shape_of(name)
        return [Held(item, element) for item in self.items(value, element)]

    def in_registers(self, parameters: Sequence[Parameter], arguments: Arguments) -> Arguments:
        """Those checked arguments that are given lane by lane, with each register's joined."""
        joined: dict[str, list[Piece]] = {}
        for parameter in parameters:
            pieces: Any = arguments[parameter]
            bits, step = parameter.type.bits, len(pieces) // (parameter.count or 1)
            if step == 1 or bits > 64:
                continue
            # What a number means can depend on the lanes beside it.
            alike = (arguments[p] for p in parameters if p.type is parameter.type)
            if all(isinstance(piece, Held) for own in alike for piece in own):
                lanes = [piece.value for piece in pieces]
                joined[parameter] = [
                    Held(self.joined(lanes[at : at + step], bits // step), integer(bits))
                    for at in range(0, len(lanes), step)
                ]
        return joined

    def in_lanes(self, values: list[Any], carrier: Element, lane: Element) -> list[Any]:
        count, type = carrier.bits // lane.bits, self.own_type(lane)
        parts = (part for value in values for part in self.split(value, lane.bits, count))
        return [self.bitcast(part, type) for part in parts]

    def wide(self, parts: list[Any], element: Element) -> list[Any]:
        """Values of 128 bits from their parts, the lowest first."""
        step = 128 // element.bits
        starts = range(0, len(parts), step)
        return [self.joined(parts[start : start + step], element.bits) for start in starts]

    def _unwrapped(self, argument: Any, type: Type) -> list[Piece]:
        ir = self.ir
        if isinstance(argument, int | float):
            return [argument]
        if isinstance(argument, tuple | list | ir.OpResultList | ir.BlockArgumentList):
            return [piece for item in argument for piece in self.pieces_of(item, type)]
        if isinstance(argument, ir.OpView | ir.Operation) and len(argument.results) == 1:
            return self.pieces_of(argument.result, type)
        own = self.bindings.package
        if (package := package_of(argument.__class__)) not in (None, own):
            raise OperandError(f"it is from {package}, but the call is made with {own}")
        raise OperandError(f"it takes an MLIR value or a Python number, not {shown(argument)}")

    def _memory_of(self, pointer: Any) -> Type | None:
        """Where a pointer leads, as far as the ops that made it tell."""
        while (space := self.space_of(pointer)) is generic_ptr:
            if self.maker_of(pointer, "llvm.alloca") is not None:
                return local_ptr
            if (maker := self.maker_of(pointer, *_POINTER_STEPS)) is None:
                return None
            pointer = maker.operands[0]
        return space
