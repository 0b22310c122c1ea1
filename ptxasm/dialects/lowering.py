"""What a dialect makes of a block, before the operands have names."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

from ptxasm.dialects.template import marked_template
from ptxasm.flow.block import Block
from ptxasm.flow.numbering import Carriers, Port, PortRun, number
from ptxasm.types import b16, b32, b64


class Dialect:
    """How one kind of compiler takes inline asm."""

    #: Whether a read-write operand is an output and a tie, rather than one `+` operand.
    ties = True

    def __init__(self, *, predicates: bool = True, wide: bool = True) -> None:
        """The options say whether predicates, and 128-bit values, can be passed as they are."""
        self.carriers: Carriers = {"b8": (b16,)}
        if not predicates:
            self.carriers["pred"] = (b32,)
        if not wide:
            self.carriers["b128"] = (b64, b64)

    def template(self, marked: str, has_operands: bool) -> str:
        raise NotImplementedError

    def named_template(self, lowering: Lowering, names: Sequence[str]) -> str:
        return lowering.template

    def constraints(
        self, outputs: Sequence[PortRun], inputs: Sequence[PortRun], memory: bool
    ) -> str:
        text = ""
        for run in outputs:
            plus = not self.ties and run.variable.direction == "read-write"
            mode, letter = "+" if plus else "=", run.type.letter
            if run.early:
                for register in run.registers:
                    text += f"{mode}{'&' * (run.early >> register & 1)}{letter},"
            else:
                text += f"{mode}{letter}," * run.count
        for run in inputs:
            if run.ties:
                text += "%d," * len(run.ties) % tuple(run.ties)
            else:
                text += f"{run.type.letter}," * run.count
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
        self._runs = runs = outputs + inputs
        self._output_count = outputs[-1].numbers.stop if outputs else 0
        self.template = dialect.template(marked_template(block, runs), bool(runs))
        self.constraints = dialect.constraints(outputs, inputs, self.memory)

    @cached_property
    def outputs(self) -> list[Port]:
        return [p for run in self._runs if run.first < self._output_count for p in run.ports()]

    @cached_property
    def inputs(self) -> list[Port]:
        return [p for run in self._runs if run.first >= self._output_count for p in run.ports()]

    def port_names(self, names: Sequence[str]) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """What users call each output and each input: `x`, `acc[0]` or `wide.lo`."""
        ports: list[str] = []
        for run in self._runs:
            name, ref = names[run.variable.position], run.variable.ref
            if run.ties:
                ports += ports[run.ties.start : run.ties.stop]
            elif ref.length or run.halved:
                ports += _parts_of(name, run)
            else:
                ports.append(name)
        return tuple(ports[: self._output_count]), tuple(ports[self._output_count :])


def _parts_of(name: str, run: PortRun) -> list[str]:
    first, is_vector = run.variable.ref.first, run.variable.ref.length
    whole = [f"{name}[{n - first}]" for n in run.registers] if is_vector else [name]
    return [name + half for name in whole for half in (".lo", ".hi")] if run.halved else whole


def lower(block: Block, dialect: Dialect) -> Lowering:
    lowering: Lowering | None = block.lowerings.get(dialect)
    return lowering or block.lowerings.setdefault(dialect, Lowering(block, dialect))
