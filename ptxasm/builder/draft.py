"""`Draft`: the declarations and steps of a snippet that is still being written.

`Builder` is its public face. The readers of text and of existing asm use it directly.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache

from ptxasm import limits
from ptxasm.builder.inline import Inliner, constant_guard, takes_over_carry
from ptxasm.builder.snippet import Asm, Use
from ptxasm.cache import Cache
from ptxasm.errors import FlowError, LimitError, OperandError, shown
from ptxasm.flow.block import Block, register_name
from ptxasm.flow.steps import JUMP, LOSE_CARRY, PLACE, Step
from ptxasm.model.call import Instruction, call
from ptxasm.model.form import CARRY, FormKind
from ptxasm.model.operands import Ref, Role, Value, describe, to_atom
from ptxasm.model.statement import Statement
from ptxasm.targets import ANY, require
from ptxasm.types import Type, imm, label, pred, type_named

_BLOCKS: Cache[Block] = Cache()
#: A name must do for a variable in every dialect.
_is_name = re.compile(rf"(?a)(?!\d|__|(_|WARP_SZ)$)\w{{1,{limits.TOKEN_LENGTH}}}").fullmatch
_TAKE_A_GUARD = (FormKind.INSTRUCTION, FormKind.UNCHECKED, FormKind.JUMP)

Guard = Value | bool | None


@lru_cache(maxsize=4096, typed=True)
def _variable(first: int, count: int | None, type: Type | str, role: Role) -> Ref:
    type = type_named(type)
    if count is not None and (count.__class__ is not int or count < 1):
        raise OperandError(f"a count is a whole number from 1, not {shown(count)}")
    if count and count > limits.VECTOR_LENGTH:
        raise LimitError(
            f"a vector has at most {limits.VECTOR_LENGTH} registers, not {shown(count)}"
        )
    if first + (count or 1) > limits.REGISTERS:
        raise LimitError(f"a block has at most {limits.REGISTERS} registers and labels")
    if (type is imm and (role != "input" or count)) or (type is label) != (role == "label"):
        raise OperandError(f"this {role} cannot be of type {type}")
    return Ref(first, count, type, role)


def assembled(
    declared: tuple[Ref, ...],
    steps: tuple[Step, ...],
    names: tuple[str, ...],
    order: tuple[int, ...] = (),
) -> Asm:
    """A snippet. Those of one shape share their flow, operands and numbers."""
    block = _BLOCKS.get(key := (declared, order, *[(s.shape, guard) for s, guard in steps]))
    if block is None:
        if len(steps) > limits.STATEMENTS:
            raise LimitError(f"a block has at most {limits.STATEMENTS} statements")
        block = Block(declared, steps, names, order)
        _BLOCKS.remember(key, block, block.size)
    elif block.steps != steps:
        block = block.with_steps(steps, names)
    return Asm(block, names)


class Draft:
    """With a `target` or a `ptx` version, it refuses a statement that needs more."""

    def __init__(self, target: str | None = None, ptx: str | None = None) -> None:
        if (target is not None or ptx is not None) and not ANY.met_by(target, ptx):
            require((), target, ptx)
        self.target, self.ptx = target, ptx
        self.declared: list[Ref] = []
        #: The name of each of `declared`.
        self.names: list[str] = []
        #: The declarations that text can name.
        self.scope: dict[str, Ref] = {}
        self.steps: list[Step] = []
        #: The labels that have been placed, as a set of bits.
        self._placed = 0
        self._next = 1  # Register 0 is the carry.

    def declare(self, name: str, type: Type | str, count: int | None, role: Role) -> Value:
        if name.__class__ is not str and isinstance(name, str):
            name = str.__str__(name)  # The plain text: an enum would print its member's name.
        if not (name.__class__ is str and _is_name(name)):
            if name.__class__ is str and len(name) > limits.TOKEN_LENGTH:
                raise LimitError(f"a name has at most {limits.TOKEN_LENGTH} characters")
            raise OperandError(
                f"{shown(name)} cannot be a name: use ASCII letters, digits and _, with no digit "
                "or __ first; _ and WARP_SZ are taken"
            )
        if name in self.scope:
            raise OperandError(f"{name} is declared twice")
        ref = self.scope[name] = self.hidden(name, type, count, role)
        return Value(self, name, ref)

    def hidden(self, name: str, type: Type | str, count: int | None, role: Role) -> Ref:
        """Declare what text cannot name. `name` only serves messages."""
        try:
            ref = _variable(self._next, count, type, role)
        except TypeError:  # The cache cannot hash a bad type or count. Go round it for the message.
            ref = _variable.__wrapped__(self._next, count, type, role)
        self._next += count or 1
        self.declared.append(ref)
        self.names.append(name)
        return ref

    def emit(self, instruction: Instruction, guard: Guard = None) -> None:
        if type(guard) is bool:
            with self.transaction(), self.guard(guard):
                return self.emit(instruction)
        if instruction.owner is not self and instruction.owner is not None:
            raise OperandError("these operands are from another Builder")
        statement = instruction.statement
        if (self.target or self.ptx) and not statement.traits.needs.met_by(self.target, self.ptx):
            require(statement.traits.requirements, self.target, self.ptx)
        self.steps.append((statement, None if guard is None else self._condition(guard)))

    def inline(self, use: Use) -> None:
        """Copy in the steps of a snippet."""
        if use.owner is not self and use.owner is not None:
            raise OperandError("these operands are from another Builder")
        use.snippet.require(self.target, self.ptx)
        steps = Inliner(use, self.hidden, self.name_of).run()
        if use.snippet.block.written & CARRY and takes_over_carry(self.steps, steps):
            steps.append((Statement(LOSE_CARRY, {}), None))
        self.steps += steps

    def place(self, label: Value) -> None:
        instruction = call(PLACE, ("label",), (label,), {})
        if self._placed & (mask := self.own(label).mask):
            raise FlowError(f"the label {label} is placed twice")
        self._placed |= mask
        self.emit(instruction)

    @contextmanager
    def guard(self, condition: Guard) -> Iterator[None]:
        """Run the statements of a `with` block only where `condition` holds on entering it."""
        if condition is None or condition is True:
            yield
            return
        steps = self.steps
        ref = self._condition(condition)
        start, end = len(steps), self.hidden("end of guard", label, None, "label")
        skip = Statement(JUMP, {"label": end})
        steps.append((skip, ref._replace(negated=not ref.negated)))
        try:
            yield
        finally:  # No jump is needed if the block is empty, or one instruction that takes a guard.
            statement, inner = steps[-1]
            is_plain = inner is None and statement.form.kind in _TAKE_A_GUARD
            if len(steps) == start + 1:
                del steps[start:]
            elif len(steps) == start + 2 and is_plain:
                steps[start:] = [(statement, ref)]
            else:
                steps.append((Statement(PLACE, {"label": end}), None))

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Undo the statements of a `with` block that raises, so that none of them is half added."""
        start, placed = len(self.steps), self._placed
        try:
            yield
        except BaseException:
            del self.steps[start:]
            self._placed = placed
            raise

    def build(self) -> Asm:
        """Check the statements together, and work out each operand's direction."""
        snippet = assembled(tuple(self.declared), tuple(self.steps), tuple(self.names))
        if self.ptx and not self.target:
            snippet.require(None, self.ptx)
        return snippet

    def name_of(self, ref: Ref) -> str:
        return register_name(self.declared, self.names, ref)

    def own(self, value: object) -> Ref:
        if not isinstance(value, Value):
            raise OperandError(f"{shown(value)} is not a value that a Builder declared")
        if value.owner is not self:
            raise OperandError(f"{value} is from another Builder")
        return value.ref

    def _condition(self, guard: Value | bool) -> Ref:
        if guard is False:
            return constant_guard(to_atom(False), self.hidden, self.steps)  # type: ignore[arg-type,return-value]
        ref = self.own(guard)
        if ref.type is not pred or ref.length:
            raise OperandError(f"a guard is a pred, but {guard} is {describe(ref)}")
        return ref
