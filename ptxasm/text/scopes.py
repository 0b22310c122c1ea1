"""The registers and labels that a text declares, each within its `{ }`."""

from __future__ import annotations

import re

from ptxasm import limits
from ptxasm.errors import LimitError
from ptxasm.text.syntax import Entity
from ptxasm.text.tokens import Tokens
from ptxasm.types import Type, label

#: Matches a word that PTX takes as the name of a register, label or variable.
is_identifier = re.compile(r"(?!WARP_SZ$)([A-Za-z][\w$]*|[_$%][\w$]+)", re.ASCII).fullmatch
#: The names of a vector's components, by their place.
COMPONENTS = {name: place for names in ("xyzw", "rgba") for place, name in enumerate(names)}


class Scope:
    def __init__(self, names: dict[str, Entity]) -> None:
        self.names = names
        #: `.reg .b32 t<8>` as `t` with the type, 8 and the length of each vector, or 0.
        #: A register exists once it is named.
        self.ranges: dict[str, tuple[Type, int, int]] = {}


class Scopes:
    """`open` has the scopes around the parser's place, the innermost first."""

    def __init__(self, tokens: Tokens) -> None:
        self._tokens = tokens
        #: All that has been named so far, in order of first appearance.
        self.entities: list[Entity] = []
        #: The entities that the text names without declaring them.
        self._outside: dict[str, Entity] = {}
        self.has_vectors = False
        self._labels = self._find_labels() if ":" in tokens.items else {}
        self.open = [Scope(self._labels.get(-1, {}))]

    def enter(self, brace: int) -> None:
        if len(self.open) > limits.NESTING:
            error = LimitError(f"braces nest at most {limits.NESTING} deep")
            raise self._tokens.locate(error, brace)
        self.open.insert(0, Scope(self._labels.get(brace, {})))

    def leave(self) -> None:
        del self.open[0]

    def declare(self, name: str, at: int, type: Type, count: int | None, length: int = 0) -> None:
        """Add a register to the innermost scope, or with a `count` a range of them.

        With a `length`, each is a vector of that many.
        """
        scope = self.open[0]
        self.has_vectors |= bool(length)
        if name in (scope.names if count is None else scope.ranges):
            raise self._tokens.error(at, f"{name} is declared twice")
        if count is None:
            self._register(scope, name, at, type, length)
        else:
            scope.ranges[name] = type, count, length

    def _register(self, scope: Scope, name: str, at: int, type: Type, length: int) -> Entity:
        entity = Entity(name, "temp", at, type)
        if not length:
            return self.add(name, entity, scope.names)
        parts = [Entity(f"{name}.{axis}", "temp", at, type) for axis in "xyzw"[:length]]
        entity.components = [self.add(part.name, part, {}) for part in parts]
        scope.names[name] = entity
        return entity

    def find(self, name: str, at: int) -> Entity | None:
        """The single register, label or operand that is called so, such as `t` or `v.x`."""
        if entity := self.named(name, at):
            return None if entity.components else entity
        whole, _, component = name.partition(".")
        parts = vector.components if (vector := self.named(whole, at)) else ()
        return parts[place] if (place := COMPONENTS.get(component, 4)) < len(parts) else None

    def named(self, name: str, at: int) -> Entity | None:
        """What is declared under this name, be that a whole vector."""
        for scope in self.open:
            if name in scope.names:
                return scope.names[name]
            if scope.ranges and (prefix := name.rstrip("0123456789")) != name:
                type, count, length = scope.ranges.get(prefix, (label, 0, 0))
                if (index := int(name[len(prefix) :])) < count:
                    exact = f"{prefix}{index}"  # To ptxas, t01 is t1.
                    known = scope.names.get(exact)
                    return known or self._register(scope, exact, at, type, length)
        return self._outside.get(name)

    def add(self, name: str, entity: Entity, names: dict[str, Entity] | None = None) -> Entity:
        """Enter `entity` among the `names` of a scope, or else outside all scopes."""
        if len(self.entities) >= limits.REGISTERS:
            error = LimitError(f"a block has at most {limits.REGISTERS} registers and labels")
            raise self._tokens.locate(error, entity.at)
        self.entities.append(entity)
        (self._outside if names is None else names)[name] = entity
        return entity

    def _find_labels(self) -> dict[int, dict[str, Entity]]:
        """The labels of each scope, by its opening token, since a branch may come before them."""
        items, opened = self._tokens.items, [-1]
        labels: dict[int, dict[str, Entity]] = {}
        for at, token in enumerate(items):
            if token == "{":
                opened.append(at)
            elif token == "}" and len(opened) > 1:
                opened.pop()
            elif token == ":" and is_identifier(name := items[at - 1]):
                if at > 1 and items[at - 2] not in ";{}:":
                    continue  # The colon of `a ? b : c`.
                if name in (names := labels.setdefault(opened[-1], {})):
                    raise self._tokens.error(at - 1, f"the label {name} is placed twice")
                self.add(name, Entity(name, "label", at - 1, label), names)
        return labels
