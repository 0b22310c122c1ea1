"""A snippet wrapped so that its operands are exactly the registers that a host passes.

Triton gives the asm `pack` elements of each tensor, and puts those under 32 bits side by side in
registers of up to 32 bits. CuTe DSL passes single values, as with a `pack` of 1.
"""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ptxasm.builder.builder import Builder
from ptxasm.builder.snippet import Asm, Parameter
from ptxasm.dialects.llvm import Llvm
from ptxasm.dialects.lowering import Lowering
from ptxasm.errors import OperandError
from ptxasm.flow.numbering import Port
from ptxasm.flow.steps import move_form
from ptxasm.hosts._boundary.common import naming
from ptxasm.hosts._boundary.elements import PREDICATE, Arguments, Element, Held, Leaf, unsigned
from ptxasm.model.call import call
from ptxasm.model.numbers import as_register
from ptxasm.model.operands import Constant, Value, to_atom
from ptxasm.ops import mov
from ptxasm.types import Type, bits_type, pred

# Triton would pack several predicates into one register, so then they travel as integers.
_SINGLE, _PACKED = Llvm(), Llvm(predicates=False)

#: The name under which a guarded plan asks for its guard. No operand can have it.
GUARD = "__guard"


class Passed(NamedTuple):
    """One of the values that pass between the host and the asm."""

    operand: str
    #: Its place among the operand's values.
    place: int
    element: Element
    #: The type to pass it in, where that must differ: a byte travels in 16 bits.
    carrier: Element


class Plan(NamedTuple):
    """All that a host needs for one call."""

    #: The wrapped snippet. Constants can have changed what it needs.
    snippet: Asm
    lowering: Lowering
    pack: int
    inputs: list[Passed]
    outputs: list[Passed]


class Packer:
    """Builds one plan."""

    def __init__(self, snippet: Asm, arguments: Arguments, pack: int, *, guarded: bool) -> None:
        self.snippet, self.arguments, self.pack, self.guarded = snippet, arguments, pack, guarded
        self.builder, self.serial = Builder(), itertools.count()
        self.passed: dict[str, Passed] = {}
        #: Results to move into the host's registers once the snippet has run.
        self.pending: list[tuple[list[Value], list[Value]]] = []

    def plan(self, results: Mapping[str, Element], *, needs_result: bool) -> Plan:
        builder, block = self.builder, self.snippet.block
        operands: dict[str, object] = {}
        for operand, variable in zip(self.snippet.operands, block.operands, strict=True):
            with naming(operand):
                if operand.direction == "read":
                    registers = self.read(operand)
                    for number, register in zip(variable.ref.numbers, registers, strict=True):
                        if not block.used >> number & 1:
                            self.discard(register)
                else:
                    registers = list(self.write(operand, results[operand]))
            operands[operand.name] = registers if operand.count else registers[0]
        guard = self.declare(GUARD, 0, PREDICATE, pred)[0] if self.guarded else None
        builder.emit(self.snippet(**operands), guard)  # type: ignore[arg-type]
        for targets, sources in self.pending:
            self.transfer(targets, sources)
        if needs_result and not results:
            self.move(self.declare("", 0, unsigned(32), bits_type(32), output=True)[0], 0)

        wrapped = builder.build()
        lowering = wrapped.lower(_SINGLE if self.pack == 1 else _PACKED)
        inputs, outputs = (self.values(wrapped, p) for p in (lowering.inputs, lowering.outputs))
        return Plan(wrapped, lowering, self.pack, inputs, outputs)

    def values(self, wrapped: Asm, ports: Sequence[Port]) -> list[Passed]:
        values = []
        for port in (port for port in ports if not port.element):
            passed = self.passed[wrapped.names[port.variable.position]]
            if port.type is not port.variable.ref.type:
                passed = passed._replace(carrier=unsigned(port.type.bits))
            values.append(passed)
        return values

    def read(self, operand: Parameter) -> list[Value | int | float]:
        """The operand's registers, made from the values that it is given."""
        leaves, count = self.arguments[operand], operand.count or 1
        if len(leaves) != count:
            return list(self.gather(operand, list(enumerate(leaves)), count))
        registers: list[Value | int | float] = []
        for place, leaf in enumerate(leaves):
            is_held = isinstance(leaf, Held)
            registers += self.gather(operand, [(place, leaf)], 1) if is_held else [leaf]  # type: ignore[list-item]
        return registers

    def gather(
        self, operand: Parameter, leaves: Sequence[tuple[int, Leaf]], count: int
    ) -> list[Value]:
        """`count` registers from values that fill them together."""
        type = operand.type
        held = [(place, leaf) for place, leaf in leaves if isinstance(leaf, Held)]
        elements = [_in_register(leaf.element, type) for _, leaf in held]
        given = sum(element.bits for element in elements) * self.pack
        # A scalar is the same in all of a pack, so some copies of it can be left over.
        spare = len(leaves) == len(held) == 1 and not held[0][1].varies and given % type.bits == 0
        fills = given == type.bits * count or (spare and given > type.bits * count)
        if not fills or len(held) < len(leaves) or len({e.bits for e in elements}) > 1:
            raise OperandError(self.misfit(operand))
        registers = [
            register
            for (place, _), element in zip(held, elements, strict=True)
            for register in self.declare(operand, place, element, type)
        ]
        if registers[0].type is not type:
            sources, registers = registers, self.temporaries(type, given // type.bits)
            self.transfer(registers, sources)
        for register in registers[count:]:
            self.discard(register)
        return registers[:count]

    def misfit(self, operand: Parameter) -> str:
        leaves, count, type = self.arguments[operand], operand.count or 1, operand.type
        first = next((leaf for leaf in leaves if isinstance(leaf, Held)), None)
        takes = f"{type}[{count}]" if operand.count else type.name
        if first and first.varies and self.pack > 1:
            return (
                f"the asm works on {self.pack} elements at once, and {takes} does not hold "
                f"{self.pack} of each {first.element} tensor given; give a scalar, or tensors "
                "that fill it"
            )
        if first and first.element.bits < type.bits:
            lanes = count * type.bits // first.element.bits
            return (
                f"it takes {takes}, not {len(leaves)} {first.element}; give {min(type.bits, 64)} "
                f"bits at a time, or a tuple of {lanes} such values (in Triton, or state `pack`)"
            )
        wanted = f"a tuple of {count}" if operand.count else "one value"
        return f"it takes {wanted} ({takes}), not {len(leaves)}"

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
        if outputs[0].type is not type:
            registers = self.temporaries(type, count)
            self.pending.append((outputs, registers))

        leaves = self.arguments.get(operand, ())
        same = [isinstance(leaf, Held) and leaf.element.bits == element.bits for leaf in leaves]
        if operand.direction == "write":
            for register in registers if self.guarded else ():
                self.move(register, 0)
        elif not (registers is outputs and same == [True] * tensors):  # Else it is tied.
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
        return list(self.builder.temp(f"t{next(self.serial)}", type, count))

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


def _in_register(element: Element, type: Type) -> Element:
    """An integer address is cut or extended to the width of its space."""
    return unsigned(type.bits) if type.space and element.bits != type.bits else element
