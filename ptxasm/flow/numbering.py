"""Operand numbers: outputs, then inputs, then guards, then ties."""

from __future__ import annotations

from collections.abc import Callable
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
    half: Half = None
    early: bool = False
    #: For a tie, the number of its output.
    tie: int | None = None

    @property
    def element(self) -> int | None:
        """The index within the variable, if that is a vector."""
        ref = self.variable.ref
        return None if ref.length is None else self.register - ref.first


def number(block: Block, carriers: Carriers, *, ties: bool) -> tuple[list[Port], list[Port]]:
    """The outputs and the inputs. An operand's number is its place in the two together."""
    # A bridged input is read before the first statement, and a bridged output written after the
    # last, so neither can meet the other in a register.
    direct = 0
    for variable in block.operands:
        if not carriers(variable.ref.type) and variable.ref.type.kind != "imm":
            direct |= variable.ref.mask
    early = block.flow.early(direct) & direct

    outputs: list[Port] = []
    inputs: list[Port] = []
    for variable in block.operands:
        ref = variable.ref
        types = carriers(ref.type) or (ref.type,)
        halves: tuple[Half, ...] = ("lo", "hi") if len(types) == 2 else (None,)
        is_input = variable.direction == "read"
        (inputs if is_input else outputs).extend(
            [
                Port(variable, register, types[0], half, early >> register & 1 == 1)
                for register in ref.numbers
                if not is_input or block.used >> register & 1
                for half in halves
            ]
        )
    if ties:
        inputs += [
            Port(port.variable, port.register, port.type, port.half, False, index)
            for index, port in enumerate(outputs)
            if port.variable.direction == "read-write"
        ]
    return outputs, inputs
