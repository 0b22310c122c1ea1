"""Inline asm in one dialect."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import attrs

from ptxasm.dialects.lowering import Lowering
from ptxasm.flow.numbering import Half, Port
from ptxasm.types import Type


@attrs.frozen
class RenderedRegister:
    """What one constraint passes."""

    #: The name of the operand that it belongs to.
    operand: str
    #: Its place in that operand, if that is a vector.
    index: int | None
    #: The operand's type.
    type: Type
    #: The type to pass. It is another where the dialect cannot pass `type`.
    carrier: Type
    #: Which half of a 128-bit value it is, where that travels in two registers.
    half: Half
    #: For the first value of a read-write operand, the number of the output that it is tied to.
    tie: int | None


def _code(source: tuple[Lowering, Sequence[str]]) -> str:
    return source[0].dialect.code(*source)


@attrs.frozen(slots=False)
class Rendered:
    """What a host compiler needs to know of a snippet."""

    #: The PTX, with the dialect's references to operands.
    template: str
    #: Separated by commas, with `~{memory}` last where that is needed.
    constraints: str
    #: A name for each output register, in the order of `constraints`.
    outputs: tuple[str, ...]
    #: A name for each input register and tie, in the order of `constraints`.
    inputs: tuple[str, ...]
    side_effects: bool
    convergent: bool
    # The rest takes longer to work out than all of the above, so it waits until it is read.
    _source: tuple[Lowering, Sequence[str]] = attrs.field(repr=False, eq=_code)

    @property
    def code(self) -> str:
        """A statement to paste, with the operands' names as its variables."""
        return _code(self._source)

    @cached_property
    def output_registers(self) -> tuple[RenderedRegister, ...]:
        """What each of `outputs` is."""
        return tuple(map(self._register, self._source[0].outputs))

    @cached_property
    def input_registers(self) -> tuple[RenderedRegister, ...]:
        """What each of `inputs` is."""
        return tuple(map(self._register, self._source[0].inputs))

    def as_dict(self) -> dict[str, Any]:
        """The fields as JSON can hold them."""
        fields = attrs.asdict(self, filter=lambda field, _: field.name != "_source")
        for name in ("output_registers", "input_registers"):
            fields[name] = [
                attrs.asdict(r, recurse=False) | {"type": r.type.name, "carrier": r.carrier.name}
                for r in getattr(self, name)
            ]
        return {**fields, "code": self.code}

    def _register(self, port: Port) -> RenderedRegister:
        name, type = self._source[1][port.variable.position], port.variable.ref.type
        return RenderedRegister(name, port.element, type, port.type, port.half, port.tie)
