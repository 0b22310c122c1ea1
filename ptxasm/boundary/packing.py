"""A snippet wrapped so that its operands are exactly the registers that a host passes.

Triton gives the asm `pack` elements of each tensor, and puts those under 32 bits side by side in
registers of up to 32 bits. The other hosts pass single values, as with a `pack` of 1.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, cast

from ptxasm.boundary.arguments import Invocation, is_number
from ptxasm.boundary.common import naming
from ptxasm.boundary.elements import PREDICATE, Arguments, Element, Held, Piece, integer, lane_of
from ptxasm.boundary.placement import Order, Placement
from ptxasm.builder.builder import Builder
from ptxasm.builder.snippet import Asm, Parameter
from ptxasm.dialects.llvm import Llvm
from ptxasm.dialects.lowering import Lowering
from ptxasm.errors import OperandError
from ptxasm.flow.numbering import Port
from ptxasm.flow.steps import move_form
from ptxasm.model.call import call
from ptxasm.model.numbers import as_register
from ptxasm.model.operands import Constant, Value, to_atom
from ptxasm.ops import logic, mov
from ptxasm.types import Type, b64, bits_type, pred

_WITH_PREDICATES, _WITHOUT = Llvm(), Llvm(predicates=False)

#: The name under which a guarded plan asks for its guard. No operand can have it.
GUARD = "__guard"

#: Gives a host's value another type. Between floats of two widths it keeps the number, and to a
#: predicate it tests for nonzero. Otherwise it keeps the bits, cut off or extended by their sign.
Convert = Callable[[Any, Element, Element], Any]


class Passed(NamedTuple):
    """One of the values that pass between the host and the asm."""

    operand: str
    #: Its place among the operand's values.
    place: int
    element: Element
    #: The type to pass it in, where that must differ: a byte travels in 16 bits.
    carrier: Element

    def carried(self, held: Held, convert: Convert) -> Any:
        """An argument as the asm takes it."""
        return convert(convert(held.value, held.element, self.element), self.element, self.carrier)


class Plan(NamedTuple):
    """All that a host needs for one call."""

    #: The wrapped snippet. Constants can have changed what it needs.
    snippet: Asm
    lowering: Lowering
    pack: int
    inputs: list[Passed]
    outputs: list[Passed]

    def held(self, arguments: Arguments) -> list[Held]:
        """The argument for each of `inputs`. A guarded plan finds its guard under `GUARD`."""
        return cast(list[Held], [arguments[p.operand][p.place] for p in self.inputs])

    def carried(self, arguments: Arguments, convert: Convert) -> list[Any]:
        """The value for each of `inputs`, converted to the type in which it is passed."""
        pairs = zip(self.inputs, self.held(arguments), strict=True)
        return [passed.carried(held, convert) for passed, held in pairs]

    def results(self, values: Sequence[Any], convert: Convert) -> dict[str, list[Any]]:
        """What the asm gave for `outputs`, as each result's values."""
        results: dict[str, list[Any]] = {}
        for passed, value in zip(self.outputs, values, strict=True):
            own = results.setdefault(passed.operand, [])
            own.append(convert(value, passed.carrier, passed.element))
        return results


class Packer:
    """Builds one plan."""

    def __init__(self, call: Invocation, placement: Placement, *, guarded: bool) -> None:
        self.call, self.placement, self.guarded = call, placement, guarded
        self.pack, self.pieces = call.pack, placement.pieces
        self.builder = Builder()
        self.passed: dict[str, Passed] = {}
        self.serials = itertools.count()
        #: Results to move into the host's registers once the snippet has run.
        self.pending: list[tuple[list[Value], list[Value]]] = []

    def plan(self, results: Mapping[str, Element], *, needs_result: bool) -> Plan:
        builder, snippet = self.builder, self.call.snippet
        operands: list[Any] = []
        for operand in snippet.operands:
            with naming(operand):
                if operand.direction == "read":
                    registers = self.read(operand)
                    for number, register in zip(operand.ref.numbers, registers, strict=True):
                        if not snippet.block.used >> number & 1:
                            self.discard(register)
                else:
                    registers = list(self.write(operand, results[operand]))
            operands.append(registers if operand.count else registers[0])
        guard = self.declare(GUARD, 0, PREDICATE, pred)[0] if self.guarded else None
        builder.emit(snippet(*operands), guard)
        for targets, sources in self.pending:
            self.transfer(targets, sources)
        if needs_result and not results:
            self.move(self.declare("", 0, integer(32), bits_type(32), output=True)[0], 0)

        wrapped = builder.build()
        # Triton would pack several predicates into one register, so then they travel as integers.
        has_predicates = self.call.host.predicates and self.pack == 1
        lowering = wrapped.lower(_WITH_PREDICATES if has_predicates else _WITHOUT)
        inputs = [self.as_argument(passed) for passed in self.values(wrapped, lowering.inputs)]
        return Plan(wrapped, lowering, self.pack, inputs, self.values(wrapped, lowering.outputs))

    def values(self, wrapped: Asm, ports: Sequence[Port]) -> list[Passed]:
        values = []
        for port in (port for port in ports if not port.element):
            passed = self.passed[wrapped.names[port.variable.position]]
            if port.type is not port.variable.ref.type:
                passed = passed._replace(carrier=integer(port.type.bits))
            values.append(passed)
        return values

    def as_argument(self, passed: Passed) -> Passed:
        """A tied argument travels in its result's type, but has its own."""
        piece = None if passed.operand == GUARD else self.pieces[passed.operand][passed.place]
        return passed._replace(element=piece.element) if isinstance(piece, Held) else passed

    def read(self, operand: Parameter) -> list[Value | int | float]:
        """The operand's registers, made from the values that it is given."""
        type, pieces, count = operand.type, self.pieces[operand], operand.count or 1
        lane = lane_of(type)
        registers: list[Value | int | float] = []
        if len(pieces) != count:
            registers += self.gather(operand, list(enumerate(pieces)), count)
        for place, piece in enumerate(pieces if len(pieces) == count else ()):
            if isinstance(piece, Held):
                registers += self.gather(operand, [(place, piece)], 1)
            elif lane and lane.is_float and _is_pattern(piece, type):
                registers += (bits := self.temporaries(bits_type(type.bits), 1))
                self.move(bits[0], piece)
            else:
                registers.append(piece)
        is_tensor = any(isinstance(piece, Held) and piece.varies for piece in pieces)
        if is_tensor and (order := self.placement.input_order):
            return [registers[at] for at in _positions(order, count)]
        return registers

    def gather(
        self, operand: Parameter, pieces: Sequence[tuple[int, Piece]], count: int
    ) -> list[Value]:
        """`count` registers from values that fill them together."""
        type, (place, first) = operand.type, pieces[0] if pieces else (0, 0)
        if type.bits == 128 and len(pieces) == count == self.pack == 1 and isinstance(first, Held):
            return self.extended(
                self.declare(operand, place, first.element, type)[0], first.element
            )
        widths = {piece.element.bits for _, piece in pieces if isinstance(piece, Held)}
        bits = max(widths, default=0) if self.pack > 1 else type.bits * count // len(pieces)
        given = bits * len(pieces) * self.pack
        # A scalar is the same in all of a pack, so some copies of it can be left over.
        spare = len(pieces) == 1 and isinstance(first, Held) and not first.varies
        fills = given == type.bits * count or (spare and given > type.bits * count)
        are_held = all(isinstance(piece, Held) for _, piece in pieces)
        if self.pack > 1 and not (fills and len(widths) == 1 and are_held):
            takes = f"{type}[{operand.count}]" if operand.count else type.name
            raise OperandError(
                f"the asm works on {self.pack} elements at once, and {takes} does not hold "
                f"{self.pack} of each value given; give a scalar, or tensors that fill it"
            )
        registers = []
        for place, piece in pieces:
            if isinstance(piece, Held):
                own = self.declare(operand, place, piece.element, type)
                registers += own if piece.varies else self.repeated(own)
            else:
                registers += self.temporaries(bits_type(bits), 1)
                self.move(registers[-1], piece)
        if registers[0].type is not type:
            sources, registers = registers, self.temporaries(type, given // type.bits)
            self.transfer(registers, sources)
        for register in registers[count:]:
            self.discard(register)
        return registers[:count]

    def repeated(self, copies: list[Value]) -> list[Value]:
        """A scalar in all of a pack, from its first copy: the others may be padding."""
        first, lanes = copies[0], self.pack // len(copies)
        for copy in copies[1:]:
            self.discard(copy)
        if lanes > 1:
            parts = self.temporaries(bits_type(first.type.bits // lanes), lanes)
            self.transfer(parts, [first])
            (first,) = self.temporaries(first.type, 1)
            self.transfer([first], parts[:1] * lanes)
        return [first] * len(copies)

    def extended(self, low: Value, element: Element) -> list[Value]:
        """An integer in 128 bits."""
        high, wide = self.temporaries(b64, 1), self.temporaries(bits_type(128), 1)
        if element.is_signed:
            self.builder.emit(logic.Shr(type="s64")(high[0], low, 63))
        else:
            self.move(high[0], 0)
        self.transfer(wide, [low, *high])
        return wide

    def write(self, operand: Parameter, element: Element) -> list[Value]:
        """The registers for a result, holding its first value if that matters."""
        type, count = operand.type, operand.count or 1
        tensors, rest = divmod(type.bits * count, element.bits * self.pack)
        if rest:
            narrower = "state narrower `dtypes`, or " * (element.bits > 8)
            raise OperandError(
                f"the asm works on {self.pack} elements at once, but this result holds "
                f"{type.bits * count // element.bits} {element}; {narrower}give a value for each "
                "register of the inputs, so that nothing is packed"
            )
        outputs = [
            register
            for place in range(tensors)
            for register in self.declare(operand, place, element, type, output=True)
        ]
        registers = outputs
        if order := self.placement.result_orders.get(operand):
            registers = self.temporaries(type, count)
            lane = type if element.bits == type.bits else bits_type(element.bits)
            lanes = self.temporaries(lane, tensors * self.pack)
            ordered = [lanes[at] for at in _positions(order, len(lanes))]
            self.pending += [(lanes, registers), (outputs, ordered)]
        elif outputs[0].type is not type:
            registers = self.temporaries(type, count)
            self.pending.append((outputs, registers))

        pieces = self.pieces.get(operand, ())
        same = [
            isinstance(p, Held) and p.element.bits == element.bits and (p.varies or self.pack == 1)
            for p in pieces
        ]
        is_tied = registers is outputs and same == [True] * tensors
        if operand.direction == "write":
            for register in registers if self.guarded else ():
                self.move(register, 0)
        elif not is_tied or self.placement.input_order:
            for register, first in zip(registers, self.read(operand), strict=True):
                self.move(register, first)
        return registers

    def declare(
        self, operand: str, place: int, element: Element, type: Type, *, output: bool = False
    ) -> list[Value]:
        """The registers in which the host passes one value. They are of `type` if that fits."""
        together = 1 if element == PREDICATE else min(self.pack, max(32 // element.bits, 1))
        bits = element.bits * together
        name = f"{'result' if output else 'argument'}{len(self.passed)}"
        self.passed[name] = Passed(str(operand), place, element, element)
        declare = self.builder.output if output else self.builder.input
        return list(
            declare(name, type if bits == type.bits else bits_type(bits), self.pack // together)
        )

    def temporaries(self, type: Type, count: int) -> list[Value]:
        return list(self.builder.temp(f"t{next(self.serials)}", type, count))

    def discard(self, register: Value | int | float) -> None:
        """The host passes every register of a value, so each needs a use to get a constraint."""
        if isinstance(register, Value):
            self.move(self.temporaries(register.type, 1)[0], register)

    def move(self, target: Value, source: Value | int | float) -> None:
        type, atom = target.type, to_atom(source)
        operand = as_register(atom, type) if isinstance(atom, Constant) else source
        if type.bits == 8:
            self.builder.emit(call(move_form(type), ("d", "a"), (target, operand), {}))
        else:
            self.builder.emit(mov.Mov(type=type.register)(target, operand))  # type: ignore[arg-type]

    def transfer(self, targets: list[Value], sources: list[Value]) -> None:
        """Move bits between registers of two widths. The first of the narrow ones is the lowest."""
        if len(targets) == len(sources):
            for target, source in zip(targets, sources, strict=True):
                self.move(target, source)
            return None
        joining = len(targets) < len(sources)
        wide, narrow = (targets, sources) if joining else (sources, targets)
        count = len(narrow) // len(wide)
        if count > 4:
            between = self.temporaries(bits_type(4 * narrow[0].type.bits), len(narrow) // 4)
            self.transfer(between, sources)
            return self.transfer(targets, between)
        name = f"b{wide[0].type.bits}"
        for index, whole in enumerate(wide):
            parts = narrow[index * count : (index + 1) * count]
            if joining:
                self.builder.emit(mov.Pack(type=name, count=count)(whole, parts))  # type: ignore[arg-type]
            else:
                self.builder.emit(mov.Unpack(type=name, count=count)(parts, whole))  # type: ignore[arg-type]


def _is_pattern(constant: int | float, type: Type) -> bool:
    """An integer that holds all lanes, such as 0x64006400. A small one may be meant as a number."""
    return isinstance(constant, int) and constant != 0 and not is_number(constant, type.bits)


def _positions(order: Order, count: int) -> list[int]:
    """`order` for each of the packs that `count` elements make."""
    return [start + at for start in range(0, count, len(order)) for at in order]
