"""Operand numbers: outputs, then inputs, then guards, then ties."""

from collections.abc import Sequence
from functools import cached_property
from typing import Literal, NamedTuple

from ptxasm.flow.block import Block, Variable
from ptxasm.types import Type, b128, imm

#: Stands before an operand's number. No PTX text can hold it.
MARK = "\0"

Half = Literal["lo", "hi"] | None
#: For each kind of `.reg` that a dialect cannot pass, the types in which it travels instead.
Carriers = dict[str, tuple[Type, ...]]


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


class Numbering:
    """The operands of a block in one dialect. It serves every block of that shape."""

    def __init__(self, block: Block, carriers: Carriers, ties: bool) -> None:
        self._results, self._sources, self._carriers = block.results, block.sources, carriers
        #: The marked number of each register that is passed as it is.
        self.marks: dict[int, str] = {}
        #: Each of the others, with the marked numbers of its carriers.
        self.bridged: list[tuple[Variable, int, list[str]]] = []
        #: The numbers of the outputs that have a tie.
        self._tied: list[int] = []
        early = _early_clobbers(block, carriers) if block.results and block.flow.hazards else 0
        modes = {"read": "", "write": "=", "read-write": "=" if ties else "+"}
        constraints, count = "", 0
        for variable in block.results + block.sources:
            type, first = variable.ref.type, count
            if type.register in carriers:
                type, *_ = types = carriers[type.register]
                for register in variable.registers:
                    marks = [f"{MARK}{count + half}" for half in range(len(types))]
                    self.bridged.append((variable, register, marks))
                    count += len(types)
            else:
                for register in variable.registers:
                    self.marks[register] = f"{MARK}{count}"
                    count += 1
            mode = modes[variable.direction]
            if early and early & variable.ref.mask:
                for register in variable.registers:
                    constraints += f"{mode}{'&' * (early >> register & 1)}{type.letter},"
            else:
                constraints += f"{mode}{type.letter}," * (count - first)
            if variable.direction == "read-write" and ties:
                self._tied += range(first, count)
        #: The constraints without clobbers, each with a comma after it.
        self.constraints = constraints + "%d," * len(self._tied) % tuple(self._tied)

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
            types = self._carriers.get(ref.type.register, (ref.type,))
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
        is_halved = self._carriers.get(variable.ref.type.register, ())[1:]
        return [name + half for name in whole for half in (".lo", ".hi")] if is_halved else whole


def _early_clobbers(block: Block, carriers: Carriers) -> int:
    # A bridged input is read before the first statement, and a bridged output written after the
    # last, so neither can meet the other in a register.
    direct = 0
    for variable in block.operands:
        if variable.ref.type.register not in carriers and variable.ref.type is not imm:
            direct |= variable.ref.mask
    return block.flow.early(direct) & direct
