"""Operand numbers: outputs, then inputs, then guards, then ties."""

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

from ptxasm.flow.block import Block, Variable
from ptxasm.types import Type

Half = Literal["lo", "hi"] | None
#: For a type that a dialect cannot pass, the types that it travels in instead.
Carriers = Callable[[Type], tuple[Type, ...]]


class Port(NamedTuple):
    """One register that passes between the host and the asm."""

    variable: Variable
    #: The register's number within the block.
    register: int
    #: The type that the host passes. It differs from the variable's where the value is bridged.
    type: Type
    #: Which half of a 128-bit value this is, where that travels in two registers.
    half: Half
    early: bool
    #: For a tie, the number of its output.
    tie: int | None

    @property
    def element(self) -> int | None:
        """The index within the variable, if that is a vector."""
        ref = self.variable.ref
        return None if ref.length is None else self.register - ref.first


class Run:
    """The ports of one variable, as one object, since a vector can have hundreds."""

    __slots__ = ("early", "halves", "numbers", "registers", "ties", "type", "variable")

    def __init__(
        self, variable: Variable, registers: Sequence[int], types: tuple[Type, ...], first: int
    ) -> None:
        self.variable, self.registers, self.type = variable, registers, types[0]
        self.halves: tuple[Half, ...] = ("lo", "hi") if len(types) == 2 else (None,)
        #: The operand number of each port.
        self.numbers = range(first, first + len(registers) * len(types))
        #: The registers that are clobbered early, as bits.
        self.early = 0
        #: If these ports are ties, the numbers of their outputs.
        self.ties: range | None = None

    def ports(self) -> list[Port]:
        places = [(register, half) for register in self.registers for half in self.halves]
        ties = self.ties or [None] * len(places)
        return [
            Port(self.variable, register, self.type, half, self.early >> register & 1 == 1, tie)
            for (register, half), tie in zip(places, ties, strict=True)
        ]


def number(block: Block, carriers: Carriers, *, ties: bool) -> tuple[list[Run], list[Run]]:
    """The outputs and the inputs."""
    runs: list[Run] = []

    def add(variable: Variable, registers: Sequence[int]) -> Run:
        types = carriers(variable.ref.type) or (variable.ref.type,)
        runs.append(run := Run(variable, registers, types, runs[-1].numbers.stop if runs else 0))
        return run

    outputs = [add(v, v.ref.numbers) for v in block.operands if v.direction != "read"]
    for variable in block.operands:
        if variable.direction == "read":
            ref = variable.ref
            used = [n for n in ref.numbers if block.used >> n & 1] if ref.length else ref.numbers
            add(variable, used)
    if outputs:
        _mark_early(block, runs)
    for output in outputs:
        if ties and output.variable.direction == "read-write":
            add(output.variable, output.registers).ties = output.numbers
    return outputs, runs[len(outputs) :]


def _mark_early(block: Block, runs: Sequence[Run]) -> None:
    # A bridged input is read before the first statement, and a bridged output written after the
    # last, so neither can meet the other in a register.
    direct = [run for run in runs if run.type is run.variable.ref.type and run.type.kind != "imm"]
    early = block.flow.early(sum(run.variable.ref.mask for run in direct))
    for run in direct:
        run.early = early & run.variable.ref.mask
