"""Reusing the work done for a text that differs from a new one only in its operands' names."""

from __future__ import annotations

from collections.abc import Hashable, Mapping

from ptxasm.builder.draft import is_name
from ptxasm.builder.snippet import Asm
from ptxasm.cache import remember
from ptxasm.text.tokens import Tokens

#: The snippet, the words of its text, and for each name of an operand its place among those words.
_Known = tuple[Asm, list[str], dict[str, int]]

_SHAPES: dict[Hashable, _Known] = {}


class Shape:
    """A text with a number for each distinct word, and the options under which it is read."""

    def __init__(self, tokens: Tokens, types: Mapping[str, object], options: Hashable) -> None:
        places: dict[str, int] = {}
        items = [places.setdefault(t, len(places)) if t.isidentifier() else t for t in tokens.items]
        self.tokens, self.places = tokens, places
        typed = [(places.get(name, name), type) for name, type in types.items()]
        self.key = tuple(items), tuple(typed), options

    def recall(self) -> Asm | None:
        if (known := _SHAPES.get(self.key)) is None:
            return None
        snippet, old_words, operands = known
        words = list(self.places)
        for old, new in zip(old_words, words, strict=True):
            if old != new and not (old in operands and is_name(new)):
                return None
        names = [words[operands[name]] if name in operands else name for name in snippet.names]
        return Asm(snippet.block, tuple(names))

    def keep(self, snippet: Asm) -> None:
        """Remember `snippet`, unless a name's spelling could matter in this text."""
        # A word after `&` is the module's, and one can fall into the range of a `.reg t<4>`.
        if "&" in self.tokens.items or "<" in self.tokens.items:
            return
        names = {snippet.names[variable.position] for variable in snippet.block.operands}
        opcodes = {statement.form.opcode.partition(".")[0] for statement, _ in snippet.block.steps}
        # An opcode alone has names that its text lacks, and `exit` can be a name and an opcode.
        if names <= self.places.keys() and names.isdisjoint(opcodes):
            operands = {name: self.places[name] for name in names}
            remember(_SHAPES, self.key, (snippet, list(self.places), operands))
