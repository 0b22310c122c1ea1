"""Lines whose readings are chosen, as the steps of a draft."""

from __future__ import annotations

from collections.abc import Iterator

from ptxasm.builder.draft import Draft, Guard
from ptxasm.errors import OperandError, PtxError, did_you_mean
from ptxasm.flow.block import register_name
from ptxasm.model.call import Instruction
from ptxasm.model.operands import Argument, Constant, Ref, Value
from ptxasm.model.slots import Slot
from ptxasm.model.statement import Statement
from ptxasm.text.inference import Inference
from ptxasm.text.parser import Parser
from ptxasm.text.syntax import Entity, Leaf, Line, Name
from ptxasm.text.tokens import Tokens


def emit_text(draft: Draft, text: str) -> None:
    """Emit text whose operands are names that the draft has declared."""
    parser, values = Parser(Tokens(text), {}).parse(), {}
    for entity in parser.scopes.entities:
        if entity.kind == "operand":
            if (ref := draft.scope.get(entity.name)) is None:
                cause = f"{entity.name} is not declared in this Builder"
                error = OperandError(cause, did_you_mean(entity.name, draft.scope))
                raise parser.tokens.locate(error, entity.at)
            entity.type, entity.count = ref.type, ref.length
            values[entity] = Value(draft, entity.name, ref)
    Inference(parser)
    Emitter(draft, parser, values).emit_all(iter(parser.lines))


class Emitter:
    """`values` has the operands. Temporaries and labels are declared here."""

    def __init__(self, draft: Draft, parser: Parser, values: dict[Entity, Value]) -> None:
        self._draft, self._tokens, self._values = draft, parser.tokens, values
        #: For each step of the draft, the token where its statement starts.
        self.places = [0] * len(draft.steps)
        for entity in parser.scopes.entities:
            if entity.kind != "operand":
                assert entity.type is not None
                ref = draft.hidden(entity.name, entity.type, entity.count, entity.kind)
                values[entity] = Value(draft, entity.name, ref)

    def emit_all(self, lines: Iterator[Line]) -> None:
        """Emit lines up to the end of the text, or of the guarded `{ }` that they are in."""
        for line in lines:
            if line.kind == "close":
                return
            try:
                if line.kind == "open":
                    with self._draft.guard(self._guard(line.guard)):
                        self._mark(line)
                        self.emit_all(lines)
                    self._mark(line)
                else:
                    self.emit(line)
            except PtxError as error:
                raise self._tokens.locate(error, line.at) from None

    def emit(self, line: Line) -> None:
        """Emit one label or instruction."""
        draft, guard = self._draft, self._guard(line.guard)
        if line.form is None:
            (label,) = line.operands
            assert isinstance(label, Name)
            draft.place(self._values[label.entity])
        elif line.kind == "keep":  # It prints nothing that could take the guard itself.
            with draft.guard(guard):
                draft.emit(self._instruction(line))
        else:
            draft.emit(self._instruction(line), guard)
        self._mark(line)

    def _mark(self, line: Line) -> None:
        count = len(self._draft.steps)
        self.places[count:] = [line.at] * (count - len(self.places))

    def _instruction(self, line: Line) -> Instruction:
        assert line.form is not None
        arguments: dict[str, Argument] = {}
        for slot, leaves in line.pairs:
            atoms = [self._value(x, slot).ref if isinstance(x, Name) else x for x in leaves]
            arguments[slot.name] = atoms[0] if len(atoms) == 1 else tuple(atoms)
        return Instruction(Statement(line.form, arguments, self._name_of), self._draft)

    def _name_of(self, ref: Ref) -> str:
        """As the text spells it, which for existing asm is not the draft's name."""
        values = self._values.values()
        return register_name([v.ref for v in values], [v.name for v in values], ref)

    def _guard(self, leaf: Leaf | None) -> Guard:
        if leaf is None or isinstance(leaf, Name):
            return None if leaf is None else self._value(leaf)
        if isinstance(leaf, Constant) and not leaf.literal and leaf.number in (0, 1):
            return bool(leaf.number)
        raise OperandError("a guard is a predicate register")

    def _value(self, name: Name, slot: Slot | None = None) -> Value:
        value = self._values[name.entity]
        try:
            if name.offset and slot and not slot.address:
                raise OperandError(f"{slot.name} takes no offset", "only an address [a+16] does")
            if name.index is not None:
                value = value[name.index]
            elif name.spread:
                len(value)  # Refuses a scalar.
            elif value.ref.length:
                raise OperandError(f"{value} is a vector", f"write {{{value}...}} or {value}[0]")
            if offset := name.offset:
                value += self._values[offset] if isinstance(offset, Entity) else offset
            return ~value if name.negated else value
        except PtxError as error:
            raise self._tokens.locate(error, name.at) from None
