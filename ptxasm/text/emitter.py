"""Parsed text into a builder."""

from __future__ import annotations

from collections.abc import Iterator

from ptxasm.builder.draft import Draft
from ptxasm.errors import OperandError, PtxError, suggestion
from ptxasm.model.call import call
from ptxasm.model.operands import Constant, Ref, Value
from ptxasm.text.inference import Inference
from ptxasm.text.matching import Pairs
from ptxasm.text.parser import Parser
from ptxasm.text.syntax import Entity, Leaf, Line, Name


def emit_text(builder: Draft, text: str) -> None:
    """Emit text whose operands are names that the builder has declared."""
    parser, scope = Parser(text, {}), builder.scope
    values = {}
    for entity in parser.entities:
        if entity.kind == "operand":
            if (ref := scope.get(entity.name)) is None:
                error = OperandError(
                    f"{entity.name} is not declared in this Builder{suggestion(entity.name, scope)}"
                )
                raise parser.tokens.locate(error, entity.at)
            entity.type, entity.count = ref.type, ref.length
            values[entity] = Value(builder, entity.name, ref)
    Emitter(builder, Inference(parser), values).run()


class Emitter:
    """`values` has the operands. Temporaries and labels are declared here."""

    def __init__(self, builder: Draft, inference: Inference, values: dict[Entity, Value]) -> None:
        self.builder, self.inference, self.values = builder, inference, values
        self.tokens = inference.parser.tokens
        #: For each step of the builder, the token where its statement starts.
        self.places = [0] * len(builder.steps)

    def run(self) -> None:
        for entity in self.inference.parser.entities:
            if entity.kind != "operand":
                assert entity.type is not None
                ref = self.builder.hidden(
                    entity.name, Ref(0, entity.count, entity.type, entity.kind)
                )
                self.values[entity] = Value(self.builder, entity.name, ref)
        self._emit_lines(iter(self.inference.parser.lines))

    def _emit_lines(self, lines: Iterator[Line]) -> None:
        for line in lines:
            if line.kind == "close":
                return
            try:
                self._emit(line, lines)
            except PtxError as error:
                raise self.tokens.locate(error, line.at) from None
            self._mark(line)

    def _mark(self, line: Line) -> None:
        count = len(self.builder.steps)
        self.places[count:] = [line.at] * (count - len(self.places))

    def _emit(self, line: Line, rest: Iterator[Line]) -> None:
        builder = self.builder
        guard = None if line.guard is None else self._guard(line.guard)
        if line.kind == "open":
            with builder.guard(guard):
                self._mark(line)
                self._emit_lines(rest)
        elif line.kind == "label":
            builder.place(self._operand(line.operands[0]))  # type: ignore[arg-type]
        else:
            form, pairs = self.inference.chosen[line]
            self._check_offsets(pairs)
            names = [slot.name for slot, _ in pairs]
            operands = [
                self._operand(leaves[0]) if len(leaves) == 1 else list(map(self._operand, leaves))
                for _, leaves in pairs
            ]
            instruction = call(form, (), (), dict(zip(names, operands, strict=True)))
            if line.kind == "keep":
                with builder.guard(guard):
                    builder.emit(instruction)
            else:
                builder.emit(instruction, guard)

    def _check_offsets(self, pairs: Pairs) -> None:
        for slot, leaves in pairs:
            for leaf in () if slot.address else leaves:
                if isinstance(leaf, Name) and leaf.offset:
                    error = OperandError(
                        f"{slot.name} takes no offset; only an address [a+16] does"
                    )
                    raise self.tokens.locate(error, leaf.at)

    def _guard(self, leaf: Leaf) -> Value | bool:
        if isinstance(leaf, Constant) and not leaf.literal and leaf.number in (0, 1):
            return bool(leaf.number)
        if not isinstance(value := self._operand(leaf), Value):
            raise OperandError("a guard is a predicate register")
        return value

    def _operand(self, leaf: Leaf) -> object:
        if not isinstance(leaf, Name):
            return leaf
        value = self.values[leaf.entity]
        try:
            if leaf.index is not None:
                value = value[leaf.index]
            elif leaf.spread:
                len(value)  # Refuses a scalar.
            elif value.ref.length:
                raise OperandError(f"{value} is a vector; write {{{value}...}} or {value}[0]")
            if offset := leaf.offset:
                value += self.values[offset.entity] if isinstance(offset, Name) else offset
            return ~value if leaf.negated else value
        except PtxError as error:
            raise self.tokens.locate(error, leaf.at) from None
