"""What a dialect makes of a block, before the operands have names."""

from __future__ import annotations

from collections.abc import Sequence

from ptxasm.dialects.template import Printer
from ptxasm.flow.block import Block
from ptxasm.flow.numbering import Carriers, Numbering, Port
from ptxasm.types import b16, b32, b64


class Dialect:
    """How one kind of compiler takes inline asm."""

    #: Whether a read-write operand is an output and a tie, rather than one `+` operand.
    ties = True
    has_constraints = True

    def __init__(self, *, predicates: bool = True, wide: bool = True) -> None:
        """The options say whether predicates, and 128-bit values, can be passed as they are."""
        self.carriers: Carriers = {"b8": (b16,)}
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
    """A block in one dialect. Host adapters pass a value for each of its ports."""

    def __init__(self, block: Block, dialect: Dialect) -> None:
        traits = block.traits
        self.dialect, self.steps = dialect, block.steps
        self.side_effects, self.memory = traits.side_effects, traits.memory
        self.convergent = traits.convergent
        if dialect not in block.numberings:
            block.numberings[dialect] = Numbering(block, dialect.carriers, dialect.ties)
        self.numbering: Numbering = block.numberings[dialect]
        marked = Printer(self.numbering).text(block.steps)
        self.template = dialect.template(marked, bool(block.operands))
        constraints = self.numbering.constraints + "~{memory}," * self.memory
        self.constraints = constraints[:-1] if dialect.has_constraints else ""

    @property
    def outputs(self) -> list[Port]:
        return self.numbering.outputs

    @property
    def inputs(self) -> list[Port]:
        return self.numbering.inputs
