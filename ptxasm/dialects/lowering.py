"""What a dialect makes of a block, before the operands have names."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

from ptxasm.dialects.template import marked_template
from ptxasm.flow.block import Block
from ptxasm.flow.numbering import Port, Run, number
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
        text = ""
        for run in outputs:
            plus = not self.ties and run.variable.direction == "read-write"
            mode, letter = "+" if plus else "=", run.type.letter
            if run.early:
                text += "".join(
                    [f"{mode}{'&' * (run.early >> n & 1)}{letter}," for n in run.registers]
                )
            else:
                text += f"{mode}{letter}," * run.count
        for run in inputs:
            text += (
                ",".join(map(str, run.ties)) + ","
                if run.ties
                else f"{run.type.letter}," * run.count
            )
        return text + "~{memory}" if memory else text[:-1]

    def code(self, lowering: Lowering, names: Sequence[str]) -> str:
        raise NotImplementedError


class Lowering:
    """A block in one dialect. Host adapters pass a value for each of its ports."""

    def __init__(self, block: Block, dialect: Dialect) -> None:
        traits = block.traits
        self.dialect, self.steps = dialect, block.steps
        self.side_effects, self.memory = traits.side_effects, traits.memory
        self.convergent = traits.convergent
        outputs, inputs = number(block, dialect.carriers, ties=dialect.ties)
        self._output_runs, self._input_runs, runs = outputs, inputs, outputs + inputs
        self.template = dialect.template(marked_template(block, runs), bool(runs))
        self.constraints = dialect.constraints(outputs, inputs, self.memory)

    @cached_property
    def outputs(self) -> list[Port]:
        return [port for run in self._output_runs for port in run.ports()]

    @cached_property
    def inputs(self) -> list[Port]:
        return [port for run in self._input_runs for port in run.ports()]

    def port_names(self, names: Sequence[str]) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """What users call each output and each input: `x`, `acc[0]` or `wide.lo`."""
        outputs: list[str] = []
        inputs: list[str] = []
        for run in self._output_runs:
            outputs += _names_in(run, names)
        for run in self._input_runs:
            inputs += outputs[run.ties.start : run.ties.stop] if run.ties else _names_in(run, names)
        return tuple(outputs), tuple(inputs)


def _names_in(run: Run, names: Sequence[str]) -> list[str]:
    name, ref = names[run.variable.position], run.variable.ref
    whole = [f"{name}[{n - ref.first}]" for n in run.registers] if ref.length else [name]
    return [name + half for name in whole for half in (".lo", ".hi")] if run.halved else whole


def lower(block: Block, dialect: Dialect) -> Lowering:
    lowering: Lowering | None = block.lowerings.get(dialect)
    return lowering or block.lowerings.setdefault(dialect, Lowering(block, dialect))
