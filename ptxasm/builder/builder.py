"""`Builder`: several instructions that share operands, temporaries, labels and guards."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from types import MappingProxyType

from ptxasm import limits
from ptxasm.builder.snippet import Asm, Use
from ptxasm.cache import remember
from ptxasm.errors import FlowError, LimitError, OperandError, shown
from ptxasm.flow.block import Block, register_name
from ptxasm.flow.steps import JUMP, PLACE, Step, keep_form
from ptxasm.model.call import Instruction, call
from ptxasm.model.op import Op
from ptxasm.model.operands import Ref, Role, Value, describe, to_atom
from ptxasm.model.statement import Statement
from ptxasm.targets import ANY, require
from ptxasm.types import Type, imm, label, pred, type_named

_BLOCKS: dict[Hashable, Block] = {}
# A longer block is seldom built twice, and would hold much memory.
_LONGEST_CACHED = 64

Guard = Value | bool | None


def is_name(word: str) -> bool:
    """Whether `word` can name a declaration, and so a variable in every dialect."""
    return (
        word.isidentifier()
        and word.isascii()
        and word[:2] != "__"
        and word not in ("_", "WARP_SZ")
        and len(word) <= limits.TOKEN_LENGTH
    )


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


class Builder:
    """Collects statements, and works out the rest when it builds them into an `Asm`.

    With a `target` or a `ptx` version, `emit` refuses what that lacks.
    """

    __slots__ = ("_declared", "_names", "_next", "_placed", "_scope", "_steps", "ptx", "target")

    def __init__(self, target: str | None = None, ptx: str | None = None) -> None:
        if (target is not None or ptx is not None) and not ANY.met_by(target, ptx):
            require((), target, ptx)
        self.target, self.ptx = target, ptx
        self._declared: list[Ref] = []
        self._names: list[str] = []
        self._scope: dict[str, Ref] = {}
        self._steps: list[Step] = []
        self._placed = 0
        self._next = 1  # Register 0 is the carry.

    def input(self, name: str, type: Type | str, count: int | None = None) -> Value:
        """Declare an operand that is only read. With a `count` it is a vector."""
        return self._declare(name, type, count, "input")

    def output(self, name: str, type: Type | str, count: int | None = None) -> Value:
        """Declare an operand that is written. It becomes read-write if its first value matters."""
        return self._declare(name, type, count, "output")

    def temp(self, name: str, type: Type | str, count: int | None = None) -> Value:
        """Declare a register that lives only within the snippet."""
        return self._declare(name, type, count, "temp")

    def label(self, name: str) -> Value:
        """Declare a label, for `place` and `branch`."""
        return self._declare(name, label, None, "label")

    def emit(self, what: Instruction | Use | str, guard: Guard = None) -> None:
        """Add an op or a snippet with its operands, or text with this builder's names in scope."""
        if type(what) is not Instruction or type(guard) is bool:
            return self._emit_several(what, guard)
        if what.owner is not self and what.owner is not None:
            raise OperandError("these operands are from another Builder")
        statement = what.statement
        if self.target or self.ptx:
            self._require(statement)
        self._steps.append((statement, None if guard is None else self._condition(guard)))

    def keep(self, *values: Value) -> None:
        """Mark registers as read and written here, with no instruction, as a wgmma wait needs."""
        for value in values:
            count = len(self._own(value).numbers)
            self.emit(call(keep_form(count), ("registers",), (value,), {}))

    def place(self, label: Value) -> None:
        """Put a label before the next statement."""
        instruction = call(PLACE, ("label",), (label,), {})
        if self._placed & (mask := self._own(label).mask):
            raise FlowError(f"the label {label} is placed twice")
        self._placed |= mask
        self.emit(instruction)

    def branch(self, label: Value, guard: Guard = None) -> None:
        """Go to a label."""
        self.emit(call(JUMP, ("label",), (label,), {}), guard)

    @contextmanager
    def guard(self, condition: Guard) -> Iterator[None]:
        """Run the statements of a `with` block only where `condition` holds on entering it."""
        if condition is None or condition is True:
            yield
            return
        steps = self._steps
        ref = self._condition(condition)
        start, end = len(steps), self.hidden("end of guard", Ref(0, None, label, "label"))
        skip = Statement(JUMP, {"label": end})
        steps.append((skip, ref._replace(negated=not ref.negated)))
        try:
            yield
        finally:
            statement, inner = steps[-1]
            is_plain = inner is None and statement.form.opcode[:1].isalpha()
            if len(steps) == start + 1:
                del steps[start:]
            elif len(steps) == start + 2 and is_plain:
                steps[start:] = [(statement, ref)]
            else:
                steps.append((Statement(PLACE, {"label": end}), None))

    def build(self) -> Asm:
        """Check the statements together, and work out each operand's direction."""
        key = declared, steps = tuple(self._declared), tuple(self._steps)
        block = _BLOCKS.get(key)
        if block is None:
            if len(steps) > limits.STATEMENTS:
                raise LimitError(f"a block has at most {limits.STATEMENTS} statements")
            block = Block(declared, steps, self._names)
            if len(steps) <= _LONGEST_CACHED:
                remember(_BLOCKS, key, block)
        snippet = Asm(block, tuple(self._names))
        if self.ptx and not self.target:
            snippet.require(None, self.ptx)
        return snippet

    @property
    def scope(self) -> Mapping[str, Ref]:
        """The declarations that text can name."""
        return MappingProxyType(self._scope)

    @property
    def step_count(self) -> int:
        return len(self._steps)

    def hidden(self, name: str, like: Ref) -> Ref:
        """Declare a temporary or label that text cannot name. `name` only serves messages."""
        ref = _variable(self._next, like.length, like.type, like.role)
        self._next += like.length or 1
        self._declared.append(ref)
        self._names.append(name)
        return ref

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Undo the statements of a `with` block that raises, so that none of them is half added."""
        start, placed = len(self._steps), self._placed
        try:
            yield
        except BaseException:
            del self._steps[start:]
            self._placed = placed
            raise

    def _declare(self, name: str, type: Type | str, count: int | None, role: Role) -> Value:
        if not (name.__class__ is str and is_name(name)) or name in self._scope:
            name = self._checked_name(name)
        try:
            ref = _variable(self._next, count, type, role)
        except TypeError:  # Unhashable, so neither a type nor a count.
            ref = _variable.__wrapped__(self._next, count, type, role)
        self._next += count or 1
        self._declared.append(ref)
        self._names.append(name)
        self._scope[name] = ref
        return Value(self, name, ref)

    def _checked_name(self, name: object) -> str:
        if isinstance(name, str) and len(name) > limits.TOKEN_LENGTH:
            raise LimitError(f"a name has at most {limits.TOKEN_LENGTH} characters")
        if not (isinstance(name, str) and is_name(name)):
            raise OperandError(
                f"{shown(name)} cannot be a name: use ASCII letters, digits and _, with no digit "
                "or __ first; _ and WARP_SZ are taken"
            )
        if name in self._scope:
            raise OperandError(f"{name} is declared twice")
        return str(name)

    def _own(self, value: object) -> Ref:
        if not isinstance(value, Value):
            raise OperandError(f"{shown(value)} is not a value that a Builder declared")
        if value.owner is not self:
            raise OperandError(f"{value} is from another Builder")
        return value.ref

    def _condition(self, guard: Value | bool) -> Ref:
        if guard is False:
            from ptxasm.builder.inline import constant_guard

            return constant_guard(to_atom(False), self.hidden, self._steps)  # type: ignore[arg-type,return-value]
        ref = self._own(guard)
        if ref.type is not pred or ref.length:
            raise OperandError(f"a guard is a pred, but {guard} is {describe(ref)}")
        return ref

    def _require(self, statement: Statement) -> None:
        if not statement.traits.needs.met_by(self.target, self.ptx):
            require(statement.traits.requirements, self.target, self.ptx)

    def _name_of(self, ref: Ref) -> str:
        return register_name(self._declared, self._names, ref)

    def _emit_several(self, what: object, guard: Guard) -> None:
        with self.transaction(), self.guard(guard):
            if isinstance(what, Instruction):
                self.emit(what)
            elif isinstance(what, str):
                from ptxasm.text.emitter import emit_text

                emit_text(self, what)
            elif isinstance(what, Use):
                self._emit_snippet(what)
            elif isinstance(what, (Op, Asm)):
                raise OperandError(f"call {what!r} with its operands first, even if it has none")
            else:
                raise OperandError(f"cannot emit {shown(what)}: give text, or an op with operands")

    def _emit_snippet(self, use: Use) -> None:
        from ptxasm.builder.inline import inline

        if use.owner is not self and use.owner is not None:
            raise OperandError("these operands are from another Builder")
        use.snippet.require(self.target, self.ptx)
        self._steps += inline(use, self.hidden, self._name_of)
