"""`Builder`: several instructions that share operands, temporaries, labels and guards."""

from __future__ import annotations

from contextlib import AbstractContextManager

from ptxasm.builder.draft import Draft, Guard
from ptxasm.builder.snippet import Asm, Use
from ptxasm.builder.stating import Names, stated
from ptxasm.errors import OperandError, shown
from ptxasm.flow.steps import JUMP, keep_form
from ptxasm.model.call import Instruction, call
from ptxasm.model.op import Op
from ptxasm.model.operands import Value, describe
from ptxasm.types import TypeSpec, label


class Builder:
    """Collects statements, and works out the rest when it builds them into an `Asm`.

    With a `target` or a `ptx` version, `emit` refuses what that lacks.
    """

    __slots__ = ("_draft", "_undefined")

    def __init__(self, target: str | None = None, ptx: str | None = None) -> None:
        self._draft = Draft(target, ptx)
        self._undefined: tuple[str, ...] = ()

    @property
    def target(self) -> str | None:
        return self._draft.target

    @property
    def ptx(self) -> str | None:
        return self._draft.ptx

    def input(self, name: str, type: TypeSpec, count: int | None = None) -> Value:
        """Declare an operand that is only read. With a `count` it is a vector."""
        return self._draft.declare(name, type, count, "input")

    def output(
        self, name: str, type: TypeSpec, count: int | None = None, *, undefined: bool = False
    ) -> Value:
        """Declare an operand that is written. It becomes read-write if its first value matters.

        With `undefined`, it may hold anything where a guard keeps it from being written.
        """
        if undefined is not False and undefined is not True:
            raise OperandError(f"undefined is True or False, not {shown(undefined)}")
        value = self._draft.declare(name, type, count, "output")
        if undefined:
            self._undefined += (value.name,)
        return value

    def temp(self, name: str, type: TypeSpec, count: int | None = None) -> Value:
        """Declare a register that lives only within the snippet."""
        return self._draft.declare(name, type, count, "temp")

    def label(self, name: str) -> Value:
        """Declare a label, for `place` and `branch`."""
        return self._draft.declare(name, label, None, "label")

    def emit(self, what: Instruction | Use | str, guard: Guard = None) -> None:
        """Add an op or a snippet with its operands, or text with this builder's names in scope."""
        draft = self._draft
        if type(what) is Instruction:
            return draft.emit(what, guard)
        with draft.transaction(), draft.guard(guard):
            if isinstance(what, str):
                from ptxasm.text.emitter import emit_text

                emit_text(draft, what)
            elif isinstance(what, Use):
                draft.inline(what)
            elif isinstance(what, (Op, Asm)):
                raise OperandError(f"call {what!r} with its operands first, even if it has none")
            else:
                raise OperandError(f"cannot emit {shown(what)}: give text, or an op with operands")

    def keep(self, *values: Value) -> None:
        """Mark registers as read and written here, with no instruction, as a wgmma wait needs."""
        for value in values:
            count = len(self._draft.own(value).numbers)
            self.emit(call(keep_form(count), ("registers",), (value,), {}))

    def place(self, label: Value) -> None:
        """Put a label before the next statement."""
        self._draft.place(label)

    def branch(self, label: Value, guard: Guard = None) -> None:
        """Go to a label."""
        self.emit(call(JUMP, ("label",), (label,), {}), guard)

    def guard(self, condition: Guard) -> AbstractContextManager[None]:
        """Run the statements of a `with` block only where `condition` holds on entering it."""
        return self._draft.guard(condition)

    def build(self, *, parameters: Names | None = None, pure: bool = False) -> Asm:
        """Check the statements together, and work out each operand's direction.

        The options are those of `asm`.
        """
        return stated(self._draft.build(), parameters, self._undefined, pure)

    def __repr__(self) -> str:
        draft = self._draft
        target = f" for {draft.target}" if draft.target else ""
        names = ", ".join(f"{name}: {describe(ref)}" for name, ref in draft.scope.items())
        return f"<Builder{target} ({names}) with {len(draft.steps)} statement(s)>"
