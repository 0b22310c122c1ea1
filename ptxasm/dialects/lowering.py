"""What a dialect makes of a block, before the operands have names."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from itertools import repeat

from ptxasm.dialects.template import marked_template
from ptxasm.flow.block import Block
from ptxasm.flow.numbering import Half, Port, Run, number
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

    def template(self, marked: str, has_operands: bool) -> str:
        raise NotImplementedError

    def named_template(self, lowering: Lowering, names: Sequence[str]) -> str:
        return lowering.template

    def constraints(self, outputs: Sequence[Run], inputs: Sequence[Run], memory: bool) -> str:
        parts: list[str] = []
        for run in outputs:
            plus = not self.ties and run.variable.direction == "read-write"
            mode, letter = "+" if plus else "=", run.type.letter
            if run.early:
                parts += [mode + "&" * (run.early >> n & 1) + letter for n in run.registers]
            else:
                parts += [mode + letter] * len(run.numbers)
        for run in inputs:
            parts += map(str, run.ties) if run.ties else [run.type.letter] * len(run.numbers)
        return ",".join([*parts, "~{memory}"] if memory else parts)

    def code(self, lowering: Lowering, names: Sequence[str]) -> str:
        raise NotImplementedError


class Lowering:
    """A block in one dialect. Host adapters pass a value for each of its ports."""

    def __init__(self, block: Block, dialect: Dialect) -> None:
        effects = block.traits.effects
        self.dialect = dialect
        self.side_effects = Effect.SIDE in effects
        self.memory = Effect.CLOBBER in effects
        self.convergent = Effect.CONVERGENT in effects
        self._runs = outputs, inputs = number(block, dialect.carriers, ties=dialect.ties)
        runs = outputs + inputs
        self.template = dialect.template(marked_template(block, runs), bool(runs))
        self.constraints = dialect.constraints(outputs, inputs, self.memory)
        #: For each port, the position of its variable's name and what follows that name.
        self.output_names, self.input_names = _names(outputs), _names(inputs)

    @cached_property
    def outputs(self) -> list[Port]:
        return [port for run in self._runs[0] for port in run.ports()]

    @cached_property
    def inputs(self) -> list[Port]:
        return [port for run in self._runs[1] for port in run.ports()]


def _names(runs: Sequence[Run]) -> list[tuple[int, str]]:
    names: list[tuple[int, str]] = []
    for run in runs:
        ref = run.variable.ref
        ends = [_half(half) for half in run.halves]
        if ref.length:
            ends = [f"[{n - ref.first}]{end}" for n in run.registers for end in ends]
        names += zip(repeat(run.variable.position), ends)
    return names


def _half(half: Half) -> str:
    return f".{half}" if half else ""


def port_name(port: Port, names: Sequence[str]) -> str:
    index = "" if port.element is None else f"[{port.element}]"
    return names[port.variable.position] + index + _half(port.half)


def lower(block: Block, dialect: Dialect) -> Lowering:
    lowering: Lowering | None = block.lowerings.get(dialect)
    return lowering or block.lowerings.setdefault(dialect, Lowering(block, dialect))
