"""What a dialect makes of a block, before the operands have names."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Literal, NamedTuple

from ptxasm.dialects.template import MARK, Printer
from ptxasm.flow.block import Block, Variable
from ptxasm.types import Type, b16, b32, b64, b128, imm

Half = Literal["lo", "hi"] | None


class Port(NamedTuple):
    """One register that passes between the host and the asm."""

    variable: Variable
    #: The index within the variable, if that is a vector.
    element: int | None
    #: The type that the host passes. It differs from the variable's where the value is bridged.
    type: Type
    #: Which half of a 128-bit value this is, where that travels in two registers.
    half: Half
    #: For a tie, the number of its output.
    tie: int | None = None


class Dialect:
    """How one kind of compiler takes inline asm."""

    #: Whether a read-write operand is an output and a tie, rather than one `+` operand.
    ties = True
    has_constraints = True

    def __init__(self, *, predicates: bool = True, wide: bool = True) -> None:
        """The options say whether predicates, and 128-bit values, can be passed as they are."""
        #: For each kind of `.reg` that it cannot pass, the types in which that travels instead.
        self.carriers: dict[str, tuple[Type, ...]] = {"b8": (b16,)}
        if not predicates:
            self.carriers["pred"] = (b32,)
        if not wide:
            self.carriers["b128"] = (b64, b64)

    def template(self, marked: str, has_operands: bool) -> str:
        return marked

    def named_template(self, lowering: Lowering, names: Sequence[str]) -> str:
        return lowering.template

    def code(self, lowering: Lowering, names: Sequence[str]) -> str:
        raise NotImplementedError


class Lowering:
    """A block in one dialect. Host adapters pass a value for each of its ports.

    The numbers go to the outputs, then the inputs, then the guards, then the ties.
    """

    def __init__(self, block: Block, dialect: Dialect) -> None:
        traits = block.traits
        self.dialect, self.steps = dialect, block.steps
        self.side_effects, self.memory = traits.side_effects, traits.memory
        self.convergent = traits.convergent
        self._results, self._sources = block.results, block.sources
        early = _early_clobbers(block, dialect) if block.results and block.flow.hazards else 0
        #: The numbers of the outputs that have a tie.
        self._tied: list[int] = []
        modes = {"read": "", "write": "=", "read-write": "=" if dialect.ties else "+"}
        printer, constraints, count = Printer(), "", 0
        for variable in block.results + block.sources:
            type, first = variable.ref.type, count
            if type.register in dialect.carriers:
                type, *_ = carriers = dialect.carriers[type.register]
                printer.bridge(variable, len(carriers), first)
                count += len(carriers) * len(variable.registers)
            else:
                for register in variable.registers:
                    printer.names[register] = f"{MARK}{count}"
                    count += 1
            mode = modes[variable.direction]
            if early and early & variable.ref.mask:
                for register in variable.registers:
                    constraints += f"{mode}{'&' * (early >> register & 1)}{type.letter},"
            else:
                constraints += f"{mode}{type.letter}," * (count - first)
            if variable.direction == "read-write" and dialect.ties:
                self._tied += range(first, count)
        self.template = dialect.template(printer.text(block.steps), count > 0)
        constraints += "%d," * len(self._tied) % tuple(self._tied) + "~{memory}," * self.memory
        self.constraints = constraints[:-1] if dialect.has_constraints else ""

    @cached_property
    def outputs(self) -> list[Port]:
        return self._ports(self._results)

    @cached_property
    def inputs(self) -> list[Port]:
        return self._ports(self._sources) + [self.outputs[n]._replace(tie=n) for n in self._tied]

    def _ports(self, variables: list[Variable]) -> list[Port]:
        ports = []
        for variable in variables:
            ref = variable.ref
            types = self.dialect.carriers.get(ref.type.register, (ref.type,))
            halves: tuple[Half, ...] = ("lo", "hi") if types[1:] else (None,)
            elements = [ref.length and register - ref.first for register in variable.registers]
            ports += [Port(variable, at, types[0], half) for at in elements for half in halves]
        return ports

    def port_names(self, names: Sequence[str]) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """What users call each output and each input: `x`, `acc[0]` or `wide.lo`."""
        outputs, inputs = self._names(self._results, names), self._names(self._sources, names)
        return tuple(outputs), (*inputs, *map(outputs.__getitem__, self._tied))

    def _names(self, variables: list[Variable], names: Sequence[str]) -> list[str]:
        ports: list[str] = []
        for variable in variables:
            ref, name = variable.ref, names[variable.position]
            if ref.length or ref.type is b128:
                ports += self._parts(name, variable)
            else:
                ports.append(name)
        return ports

    def _parts(self, name: str, variable: Variable) -> list[str]:
        first, is_vector = variable.ref.first, variable.ref.length
        whole = [f"{name}[{n - first}]" for n in variable.registers] if is_vector else [name]
        is_halved = self.dialect.carriers.get(variable.ref.type.register, ())[1:]
        return [name + half for name in whole for half in (".lo", ".hi")] if is_halved else whole


def _early_clobbers(block: Block, dialect: Dialect) -> int:
    # A bridged input is read before the first statement, and a bridged output written after the
    # last, so neither can meet the other in a register.
    direct = 0
    for variable in block.operands:
        if variable.ref.type.register not in dialect.carriers and variable.ref.type is not imm:
            direct |= variable.ref.mask
    return block.flow.early(direct) & direct
