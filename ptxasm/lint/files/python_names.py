"""The statement that gave a Python name the value that it has at some place."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

from ptxasm.lint.files.choices import Impossible
from ptxasm.lint.files.python_strings import PythonFile

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
#: The methods that change a list or a dict.
_CHANGES = {*dir(list), *dir(dict)} - {*dir(tuple), "copy", "get", "items", "keys", "values"}


class Unknown(Exception):
    """Only running the program would tell."""


class NameFinder:
    def __init__(self, file: PythonFile) -> None:
        self._file = file
        self._bound: dict[ast.AST, frozenset[str]] = {}

    def find(self, name: str, place: ast.AST, holds: Callable[[ast.expr], bool]) -> ast.AST:
        """A simple statement, a `for` around `place`, or the function that has it as a parameter.

        `holds` tells which way each `if` on the way goes.
        """
        if name in self._shared:
            raise Unknown
        node, has_left_function = place, False
        while parent := self._file.parent.get(node):
            if isinstance(parent, (ast.Lambda, *_COMPREHENSIONS)) and name in _own_names(parent):
                raise Unknown
            block = _block_of(node, parent)
            is_hidden = has_left_function and isinstance(parent, ast.ClassDef)
            if block and not is_hidden:
                before = block[: block.index(node)]  # type: ignore[arg-type]
                if has_left_function and self._any_binds(block[len(before) + 1 :], name):
                    if self._any_binds(before, name):  # It depends on when the function is called.
                        raise Unknown
                    before = block
                if found := self.last_in(before, name, holds):
                    return found
                if isinstance(parent, FUNCTIONS) and name in _own_names(parent):
                    return parent
                if name in self._names_of_block(parent, node):
                    if isinstance(parent, ast.For) and not self._any_binds(parent.body, name):
                        return parent
                    raise Unknown
                has_left_function |= isinstance(parent, FUNCTIONS)
            node = parent
        raise Unknown

    def last_in(
        self, block: Sequence[ast.stmt], name: str, holds: Callable[[ast.expr], bool]
    ) -> ast.stmt | None:
        for statement in reversed(block):
            if _leaves(statement):
                raise Impossible
            if name not in self._names(statement):
                continue
            if isinstance(statement, ast.If):
                inner = statement.body if holds(statement.test) else statement.orelse
            elif isinstance(statement, ast.With) and self._any_binds(statement.body, name):
                inner = statement.body
            else:
                return statement
            if found := self.last_in(inner, name, holds):
                return found
        return None

    def tests_around(self, node: ast.AST) -> Iterator[tuple[ast.expr, bool]]:
        """The test of each `if` that holds `node`, and whether it is true there."""
        while parent := self._file.parent.get(node):
            if isinstance(parent, ast.If) and node is not parent.test:
                yield parent.test, node in parent.body
            node = parent

    def calls_of(self, function: ast.FunctionDef | ast.AsyncFunctionDef) -> list[ast.Call]:
        """The calls in this file, if the name can mean nothing else."""
        is_method = isinstance(self._file.parent[function], ast.ClassDef)
        is_unique = self._definitions[function.name] == 1 and not is_method
        return self._calls[function.name] if is_unique else []

    def is_set_from_outside(self, attribute: str) -> bool:
        return attribute in self._stored_attributes

    def _any_binds(self, block: Sequence[ast.stmt], name: str) -> bool:
        return any(name in self._names(statement) for statement in block)

    def _names_of_block(self, parent: ast.AST, node: ast.AST) -> frozenset[str]:
        """The names that may get a value in `parent` before `node`, other than just above it."""
        if isinstance(parent, FUNCTIONS):
            return frozenset().union(*map(self._names, parent.body))
        if isinstance(parent, ast.With):
            return frozenset().union(*map(self._names, parent.items))
        is_straight = isinstance(parent, (ast.If, ast.ClassDef, ast.Module))
        is_tried = isinstance(parent, ast.Try) and node in parent.body
        return frozenset() if is_straight or is_tried else self._names(parent)

    def _names(self, node: ast.AST) -> frozenset[str]:
        """The names that a statement binds, or whose list or dict it changes."""
        if node not in self._bound:
            if isinstance(node, (*FUNCTIONS, ast.ClassDef)):
                self._bound[node] = frozenset([node.name])
            else:
                self._bound[node] = frozenset(filter(None, map(_name_set_by, ast.walk(node))))
        return self._bound[node]

    @cached_property
    def _shared(self) -> set[str]:
        nodes = (n for n in self._file.nodes if isinstance(n, (ast.Global, ast.Nonlocal)))
        return {name for node in nodes for name in node.names}

    @cached_property
    def _stored_attributes(self) -> set[str]:
        nodes = (n for n in self._file.nodes if isinstance(n, ast.Attribute))
        return {node.attr for node in nodes if isinstance(node.ctx, ast.Store)}

    @cached_property
    def _definitions(self) -> dict[str, int]:
        counts: dict[str, int] = defaultdict(int)
        for node in self._file.nodes:
            if isinstance(node, FUNCTIONS):
                counts[node.name] += 1
        return counts

    @cached_property
    def _calls(self) -> dict[str, list[ast.Call]]:
        calls = defaultdict(list)
        for node in self._file.nodes:
            if isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
                calls[node.func.id].append(node)
        return calls


def _leaves(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.Assert):
        return isinstance(statement.test, ast.Constant) and not statement.test.value
    return isinstance(statement, (ast.Raise, ast.Return, ast.Continue, ast.Break))


def _block_of(node: ast.AST, parent: ast.AST) -> list[ast.stmt]:
    fields = ("body", "orelse", "finalbody") if isinstance(node, ast.stmt) else ()
    return next((block for f in fields if node in (block := getattr(parent, f, ()))), [])  # type: ignore[misc]


def _own_names(scope: ast.AST) -> set[str | None]:
    if isinstance(scope, _COMPREHENSIONS):
        return {_name_set_by(node) for loop in scope.generators for node in ast.walk(loop.target)}
    assert isinstance(scope, (ast.Lambda, *FUNCTIONS))
    return {node.arg for node in ast.iter_child_nodes(scope.args) if isinstance(node, ast.arg)}


def _name_set_by(node: ast.AST) -> str | None:
    match node:
        case (
            ast.Name(name, ast.Store() | ast.Del())
            | ast.Subscript(ast.Name(name), _, ast.Store() | ast.Del())
            | ast.ExceptHandler(name=name)
            | ast.MatchAs(name=name)
        ):
            return name
        case ast.Attribute(ast.Name(name), method) if method in _CHANGES:
            return name
        case ast.alias(name, other):
            return other or name.partition(".")[0]
    return None
