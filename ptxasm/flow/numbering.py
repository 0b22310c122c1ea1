"""Operand numbers: outputs, then inputs, then guards, then ties."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from ptxasm.flow.block import Block, Variable
from ptxasm.types import Type, imm

Half = Literal["lo", "hi"] | None
#: For each kind of `.reg` that a dialect cannot pass, the types that it travels in instead.
Carriers = dict[str, tuple[Type, ...]]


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


class PortRun:
    """The ports of one variable, as one object, since a vector can have hundreds."""

    #: Whether each register travels in two ports.
    halved = False
    #: The registers that are clobbered early, as bits.
    early = 0
    #: If these ports are ties, the numbers of their outputs.
    ties: range | None = None

    def __init__(self, variable: Variable, used: int, carriers: Carriers, first: int) -> None:
        ref = variable.ref
        self.variable = variable
        #: The type that the host passes.
        self.type = ref.type
        self.registers: Sequence[int] = (ref.first,)
        #: The ports have `count` operand numbers from `first` on.
        self.first, self.count = first, 1
        if ref.length:
            self.registers = ref.numbers
            if variable.direction == "read" and ref.mask & ~used:
                self.registers = [register for register in ref.numbers if used >> register & 1]
            self.count = len(self.registers)
        if ref.type.register in carriers:
            types = carriers[ref.type.register]
            self.type, self.halved, self.count = types[0], len(types) == 2, self.count * len(types)

    @property
    def numbers(self) -> range:
        return range(self.first, self.first + self.count)

    def ports(self) -> list[Port]:
        halves: tuple[Half, ...] = ("lo", "hi") if self.halved else (None,)
        places = [(register, half) for register in self.registers for half in halves]
        ties = self.ties or [None] * len(places)
        return [
            Port(self.variable, register, self.type, half, self.early >> register & 1 == 1, tie)
            for (register, half), tie in zip(places, ties, strict=True)
        ]


def number(block: Block, carriers: Carriers, *, ties: bool) -> tuple[list[PortRun], list[PortRun]]:
    """The outputs and the inputs."""
    outputs: list[PortRun] = []
    inputs: list[PortRun] = []
    count = 0
    for variable in block.results:
        outputs.append(run := PortRun(variable, block.used, carriers, count))
        count += run.count
    for variable in block.operands:
        if variable.direction == "read":
            inputs.append(run := PortRun(variable, block.used, carriers, count))
            count += run.count
    if outputs and block.flow.hazards:
        _mark_early(block, outputs + inputs)
    for output in outputs:
        if ties and output.variable.direction == "read-write":
            inputs.append(run := PortRun(output.variable, block.used, carriers, count))
            run.ties = output.numbers
            count += run.count
    return outputs, inputs


def _mark_early(block: Block, runs: Sequence[PortRun]) -> None:
    # A bridged input is read before the first statement, and a bridged output written after the
    # last, so neither can meet the other in a register.
    direct = [run for run in runs if run.type is run.variable.ref.type and run.type is not imm]
    early = block.flow.early(sum(run.variable.ref.mask for run in direct))
    for run in direct:
        run.early = early & run.variable.ref.mask
