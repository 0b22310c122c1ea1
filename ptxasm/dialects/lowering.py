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
        printer, constraints, count = Printer(), "", 0
        tied: list[int] = []
        for variable in block.results + block.sources:
            type, registers, first = variable.ref.type, variable.registers, count
            if type.register in dialect.carriers:
                type, *_ = carriers = dialect.carriers[type.register]
                printer.bridge(variable, len(carriers), first)
                count += len(carriers) * len(registers)
            else:
                for register in registers:
                    printer.names[register] = f"{MARK}{count}"
                    count += 1
            mode = "" if variable.direction == "read" else "="
            if variable.direction == "read-write" and dialect.ties:
                tied += range(first, count)
            elif variable.direction == "read-write":
                mode = "+"
            if early and early & variable.ref.mask:
                for register in registers:
                    constraints += f"{mode}{'&' * (early >> register & 1)}{type.letter},"
            else:
                constraints += f"{mode}{type.letter}," * (count - first)
        self.template = dialect.template(printer.text(block.steps), count > 0)
        constraints += "%d," * len(tied) % tuple(tied) + "~{memory}," * self.memory
        self.constraints = constraints[:-1] if dialect.has_constraints else ""

    @cached_property
    def outputs(self) -> list[Port]:
        return [port for variable in self._results for port in self._ports(variable)]

    @cached_property
    def inputs(self) -> list[Port]:
        ports = [port for variable in self._sources for port in self._ports(variable)]
        tied = enumerate(self.outputs if self.dialect.ties else ())
        return ports + [Port(*p[:-1], n) for n, p in tied if p.variable.direction == "read-write"]

    def _ports(self, variable: Variable) -> list[Port]:
        ref = variable.ref
        types = self.dialect.carriers.get(ref.type.register, (ref.type,))
        halves: tuple[Half, ...] = ("lo", "hi") if types[1:] else (None,)
        elements = [ref.length and register - ref.first for register in variable.registers]
        return [Port(variable, element, types[0], half) for element in elements for half in halves]

    def port_names(self, names: Sequence[str]) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """What users call each output and each input: `x`, `acc[0]` or `wide.lo`."""
        outputs: list[str] = []
        inputs: list[str] = []
        tied: list[str] = []
        for variable in self._results + self._sources:
            ref, name = variable.ref, names[variable.position]
            parts = [name]
            if ref.length or ref.type is b128:
                parts = self._part_names(name, variable)
            (inputs if variable.direction == "read" else outputs).extend(parts)
            if variable.direction == "read-write" and self.dialect.ties:
                tied += parts
        return tuple(outputs), tuple(inputs + tied)

    def _part_names(self, name: str, variable: Variable) -> list[str]:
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
