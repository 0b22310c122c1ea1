"""Inline asm in one dialect."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import attrs

from ptxasm.dialects.lowering import Lowering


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
    # Most callers never ask for the code, which takes longer to write than all the rest.
    _write_code: Callable[[], str] = attrs.field(repr=False, eq=lambda write: write())

    @property
    def code(self) -> str:
        """A statement to paste, with the operands' names as its variables."""
        return self._write_code()

    def as_dict(self) -> dict[str, Any]:
        fields = {name: value for name, value in vars(self).items() if name != "_write_code"}
        return {**fields, "code": self.code}


def with_names(lowering: Lowering, names: Sequence[str]) -> Rendered:
    dialect = lowering.dialect
    return Rendered(
        dialect.named_template(lowering, names),
        lowering.constraints,
        *lowering.port_names(names),
        lowering.side_effects,
        lowering.convergent,
        partial(dialect.code, lowering, names),
    )
