"""One tensor for all the lanes of a conversion to FP4, or of a stochastic one.

A pack will not do for these: Triton chooses its elements, but two FP4 values share a byte for good,
and the lanes of a stochastic conversion share its random bits. So the tensor is split into the
neighbours along its last axis.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import triton.language as tl

from ptxasm.boundary.binding import Binding
from ptxasm.boundary.elements import Element, integer, lane_of
from ptxasm.boundary.tracing import operands
from ptxasm.builder.snippet import Asm
from ptxasm.errors import OperandError
from ptxasm.hosts.triton.values import shape_of
from ptxasm.model.arguments import match_arguments
from ptxasm.model.operands import Ref


class _Conversion(NamedTuple):
    #: The parameter for each lane, from the lowest, with the index if it is a vector.
    lanes: list[tuple[str, int | None]]
    #: The parameters that only steer it, such as its random bits.
    controls: list[str]


class Grouping(NamedTuple):
    """A call with a tensor for each lane, and how to make one tensor of what it returns."""

    semantic: Any
    arguments: dict[str, Any]
    dtypes: dict[str, Element]

    def joined(self, result: Any) -> Any:
        return _joined(self.semantic, list(result)) if isinstance(result, tl.tuple) else result


def grouped_call(
    binding: Binding, semantic: Any, positional: Sequence[Any], named: Mapping[str, Any]
) -> Grouping | None:
    """None for any other call."""
    if binding.pack or not (conversion := _conversion_of(binding.snippet)):
        return None
    (result,), sources = binding.results, dict.fromkeys(name for name, _ in conversion.lanes)
    # Where each lane has a parameter of its own, the first stands for both.
    first, *others = (name for name in binding.parameters if name in sources)
    names = [parameter.name for parameter in binding.parameters if parameter not in others]
    if len(positional) + len(named) != len(names) or (others and named.keys() & sources.keys()):
        return None
    given = match_arguments("the asm", names, positional, named)
    whole, count, lane = given[first], len(conversion.lanes), lane_of(result.type)
    has_noise = any(_is_tensor(given[name]) for name in conversion.controls)
    if not _is_tensor(whole) or (lane and count == 2 and not has_noise):
        return None
    if (shape := shape_of(whole))[-1] % count:
        raise OperandError(f"operand {first}: its last axis has {shape[-1]} elements, not {count}")
    for name in conversion.controls:
        if _is_tensor(given[name]) and shape_of(given[name])[-1] == shape[-1]:
            given[name] = _split(semantic, given[name], count)[0]
    parts = sorted(zip(conversion.lanes, _split(semantic, whole, count), strict=True), key=_index)
    for name in sources:
        own = [part for (source, _), part in parts if source == name]
        given[name] = own if len(own) > 1 else own[0]
    return Grouping(semantic, given, dict(binding.dtypes) or {result.name: lane or integer(8)})


def _conversion_of(snippet: Asm) -> _Conversion | None:
    """For a snippet that is one conversion of distinct parameters into lanes."""
    block, (statement, guard) = snippet.block, snippet.block.steps[0]
    if len(block.steps) > 1 or guard or len(snippet.results) != 1:
        return None
    places = {
        number: (operand.name, index if operand.count else None)
        for operand in snippet.operands
        for index, number in enumerate(operand.ref.numbers)
        if operand.direction == "read"
    }
    lanes: dict[int, tuple[str, int | None]] = {}
    controls = []
    for slot, atoms in operands(statement):
        found = [places.get(atom.first) for atom in atoms if isinstance(atom, Ref)]
        if slot.lanes and slot.type and slot.type.kind == "float":
            lanes.update(zip(slot.lanes, filter(None, found), strict=False))
        elif slot.use == "control":
            controls += [place[0] for place in found if place]
    distinct = [*dict.fromkeys(lanes[lane] for lane in sorted(lanes))]
    is_whole = len(distinct) == len(lanes) == len(places) - len(controls) and len(lanes) in (2, 4)
    return _Conversion(distinct, controls) if is_whole else None


def _index(part: tuple[tuple[str, int | None], Any]) -> int:
    return part[0][1] or 0


def _is_tensor(argument: Any) -> bool:
    return isinstance(argument, tl.tensor) and argument.type.is_block()


def _split(semantic: Any, tensor: Any, count: int) -> list[Any]:
    """Part `i` has the elements `i`, `i + count`, ... of the last axis."""
    if count == 1:
        return [tensor]
    *outer, last = shape_of(tensor)
    halves = semantic.split(semantic.reshape(tensor, [*outer, last // 2, 2], False))
    even, odd = (_split(semantic, half, count // 2) for half in halves)
    return [part for pair in zip(even, odd, strict=True) for part in pair]


def _joined(semantic: Any, parts: Sequence[Any]) -> Any:
    """The reverse of `_split`."""
    if len(parts) == 1:
        return parts[0]
    even, odd = _joined(semantic, parts[::2]), _joined(semantic, parts[1::2])
    *outer, last = shape_of(even)
    return semantic.reshape(semantic.join(even, odd), [*outer, 2 * last], False)
