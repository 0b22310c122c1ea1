"""Inline asm in one dialect."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ptxasm.dialects.lowering import Lowering

_FIELDS = ("template", "constraints", "outputs", "inputs", "side_effects", "convergent", "code")


class Rendered:
    """What a host compiler needs to know of a snippet. It never changes."""

    __slots__ = ("_inputs", "_lowering", "_names", "_outputs")

    def __init__(self, lowering: Lowering, names: Sequence[str]) -> None:
        self._lowering = lowering
        self._names = names
        self._outputs = tuple([names[at] + suffix for at, suffix in lowering.output_names])
        self._inputs = tuple([names[at] + suffix for at, suffix in lowering.input_names])

    @property
    def template(self) -> str:
        """The PTX, with the dialect's references to operands."""
        return self._lowering.dialect.named_template(self._lowering, self._names)

    @property
    def constraints(self) -> str:
        """The constraints, separated by commas, with `~{memory}` last where that is needed."""
        return self._lowering.constraints

    @property
    def outputs(self) -> tuple[str, ...]:
        """A name for each output register, in the order of `constraints`."""
        return self._outputs

    @property
    def inputs(self) -> tuple[str, ...]:
        """A name for each input register and tie, in the order of `constraints`."""
        return self._inputs

    @property
    def side_effects(self) -> bool:
        return self._lowering.side_effects

    @property
    def convergent(self) -> bool:
        return self._lowering.convergent

    @property
    def code(self) -> str:
        """A statement to paste, with the operands' names as its variables."""
        return self._lowering.dialect.code(self._lowering, self._names)

    def as_dict(self) -> dict[str, Any]:
        return {field: getattr(self, field) for field in _FIELDS}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Rendered) and self.as_dict() == other.as_dict()

    def __hash__(self) -> int:
        return hash((self.template, self.constraints, self._outputs, self._inputs))

    def __repr__(self) -> str:
        fields = (f"{field}={getattr(self, field)!r}" for field in _FIELDS[:-1])
        return f"Rendered({', '.join(fields)})"
