"""What a dialect makes of a block, before the operands have names."""

from __future__ import annotations

from collections.abc import Sequence

from ptxasm.dialects.template import marked_template
from ptxasm.flow.block import Block
from ptxasm.flow.numbering import Port, number
from ptxasm.model.effects import Effect
from ptxasm.types import Type, b16, b32, b64, pred


class Dialect:
    """How one kind of compiler takes inline asm."""

    #: Whether a read-write operand is an output and a tie, rather than one `+` operand.
    ties = True

    def __init__(self, *, predicates: bool = True, wide: bool = True) -> None:
        #: Whether predicates, and 128-bit values, can be passed as they are.
        self.predicates, self.wide = predicates, wide

    def carriers(self, type: Type) -> tuple[Type, ...]:
        """The types in which a value travels if it cannot be passed as it is."""
        if type is pred and not self.predicates:
            return (b32,)
        if type.bits == 128 and not self.wide:
            return (b64, b64)
        return (b16,) if type.bits == 8 else ()

    def template(self, marked: str, ports: Sequence[Port]) -> str:
        raise NotImplementedError

    def named_template(self, lowering: Lowering, names: Sequence[str]) -> str:
        return lowering.template

    def constraints(self, outputs: Sequence[Port], inputs: Sequence[Port], memory: bool) -> str:
        letters = [self.output_constraint(port) for port in outputs]
        letters += [port.type.letter if port.tie is None else str(port.tie) for port in inputs]
        return ",".join([*letters, "~{memory}"] if memory else letters)

    def output_constraint(self, port: Port) -> str:
        plus = not self.ties and port.variable.direction == "read-write"
        return ("+" if plus else "=") + "&" * port.early + port.type.letter

    def code(self, lowering: Lowering, names: Sequence[str]) -> str:
        raise NotImplementedError


class Lowering:
    """A block in one dialect. Host adapters pass a value for each of its ports."""

    __slots__ = (
        "constraints",
        "convergent",
        "dialect",
        "input_names",
        "inputs",
        "memory",
        "output_names",
        "outputs",
        "side_effects",
        "template",
    )  # fmt: skip

    def __init__(self, block: Block, dialect: Dialect) -> None:
        effects = block.traits.effects
        self.dialect = dialect
        self.side_effects = Effect.SIDE in effects
        self.memory = Effect.CLOBBER in effects
        self.convergent = Effect.CONVERGENT in effects
        self.outputs, self.inputs = number(block, dialect.carriers, ties=dialect.ties)
        ports = self.outputs + self.inputs
        self.template = dialect.template(marked_template(block, ports), ports)
        self.constraints = dialect.constraints(self.outputs, self.inputs, self.memory)
        #: For each port, the position of its variable's name and what follows that name.
        self.output_names = [(port.variable.position, _suffix(port)) for port in self.outputs]
        self.input_names = [(port.variable.position, _suffix(port)) for port in self.inputs]


def _suffix(port: Port) -> str:
    element = port.element
    return ("" if element is None else f"[{element}]") + (f".{port.half}" if port.half else "")


def port_name(port: Port, names: Sequence[str]) -> str:
    return names[port.variable.position] + _suffix(port)


def lower(block: Block, dialect: Dialect) -> Lowering:
    lowering: Lowering | None = block.lowerings.get(dialect)
    return lowering or block.lowerings.setdefault(dialect, Lowering(block, dialect))
