"""What every host adapter needs."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from ptxasm.builder.snippet import Asm
from ptxasm.errors import OperandError, shown
from ptxasm.model.op import Op
from ptxasm.text.reader import read_text

Bindable = Asm | Op | str


@contextmanager
def extra(name: str) -> Iterator[None]:
    """Around the imports of an optional package, to say how to install it."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"{error.name} is not installed; in ptxasm's checkout, run: pip install '.[{name}]'",
            name=error.name,
        ) from error


@contextmanager
def naming(operand: str) -> Iterator[None]:
    try:
        yield
    except OperandError as error:
        raise OperandError(f"operand {operand}: {error.message}") from None


def as_snippet(what: Bindable) -> Asm:
    """What `bind` was given, as a snippet. Operands that must be constants stay open, as `imm`."""
    if isinstance(what, Asm):
        return what
    if isinstance(what, Op):
        return what.asm()
    if isinstance(what, str):
        return read_text(what, open_constants=True)
    raise OperandError(f"bind takes an Asm, an op or text, not {shown(what)}")
