"""A parsed Python file: where its nodes and strings stand, and where its names get values."""

from __future__ import annotations

import ast
import re
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any

from ptxasm.lint.files.choices import Impossible, Unknown
from ptxasm.lint.files.source import Source
from ptxasm.lint.traced import Stretch, Traced

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
#: The methods that change a list or a dict.
_CHANGES = {*dir(list), *dir(dict)} - {*dir(tuple), "copy", "get", "items", "keys", "values"}
_LITERAL = re.compile(
    r"""\#[^\n]*|(?P<prefix>[A-Za-z]{0,2})(?P<quote>\"\"\"|'''|"|')
        (?P<body>(?:[^\\]|\\.)*?)(?P=quote)""",
    re.DOTALL | re.VERBOSE,
)
_FIELD = r"\{\{|\}\}|\{(?:[^{}]|\{[^{}]*\})*\}"
_NOT_UTF8 = re.compile("[\udc80-\udcff]")


class PythonFile:
    """Nothing in it is ever run."""

    def __init__(self, source: Source) -> None:
        self.source = source
        # One character for each, so that all places hold. It can stand in a name too.
        self._text = _NOT_UTF8.sub("_", source.text)
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                tree: ast.AST = ast.parse(self._text)
        except SyntaxError as error:
            raise source.broken(source.line_starts[: error.lineno or 1][-1], error.msg) from None
        except (RecursionError, MemoryError):
            raise source.broken(0, "this nests too deeply for Python's parser") from None
        self.parent: dict[ast.AST, ast.AST] = {}
        #: The nodes of each class, the outer ones first.
        self.nodes: dict[type, list[Any]] = defaultdict(list)
        for node in (queue := [tree]):
            self.nodes[type(node)].append(node)
            for child in ast.iter_child_nodes(node):
                self.parent[child] = node
                queue.append(child)
        shared = self.nodes[ast.Global] + self.nodes[ast.Nonlocal]
        self._shared = {name for statement in shared for name in statement.names}
        self._names = cache(_names_set_in)
        self._literals: dict[ast.AST, Traced] = {}
        self._calls: dict[str, list[ast.Call]] = defaultdict(list)
        for call in self.nodes[ast.Call]:
            self._calls[getattr(call.func, "id", "")].append(call)

    def upwards(self, node: ast.AST) -> Iterator[tuple[ast.AST, ast.AST]]:
        """The node with its parent, then that with its own, and so on."""
        while parent := self.parent.get(node):
            yield node, parent
            node = parent

    def start(self, node: ast.expr | ast.keyword) -> int:
        return self._offset(node.lineno, node.col_offset)

    def end(self, node: ast.expr | ast.keyword) -> int:
        return self._offset(node.end_lineno or node.lineno, node.end_col_offset or 0)

    def literal(self, node: ast.expr, value: str) -> Traced:
        """`value` is that of a string, or what an f-string has outside its fields."""
        if node not in self._literals:
            matches = _LITERAL.finditer(self._text, self.start(node), self.end(node))
            found = Traced.joined(_inside(match) for match in matches if match["quote"])
            is_found = found.stretches and found.text == value
            self._literals[node] = found if is_found else Traced.computed(value, self.start(node))
        return self._literals[node]

    def find(self, name: str, place: ast.AST, holds: Callable[[ast.expr], bool]) -> ast.AST:
        """A simple statement, a `for` around `place`, or the function that has it as a parameter.

        `holds` tells which way each `if` on the way goes.
        """
        if name in self._shared:
            raise Unknown
        has_left_function = False
        for node, parent in self.upwards(place):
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
                if self._any_binds(_run_before(node, parent), name):
                    if isinstance(parent, ast.For) and not self._any_binds(parent.body, name):
                        return parent
                    raise Unknown
                has_left_function |= isinstance(parent, FUNCTIONS)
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

    def calls_of(self, function: ast.FunctionDef | ast.AsyncFunctionDef) -> list[ast.Call]:
        """The calls in this file, if the name can mean nothing else."""
        namesakes = sum(f.name == function.name for kind in FUNCTIONS for f in self.nodes[kind])
        is_method = isinstance(self.parent[function], ast.ClassDef)
        return [] if is_method or namesakes > 1 else self._calls[function.name]

    def is_set_from_outside(self, attribute: str) -> bool:
        nodes = self.nodes[ast.Attribute]
        return any(node.attr == attribute and isinstance(node.ctx, ast.Store) for node in nodes)

    def _any_binds(self, block: Sequence[ast.AST], name: str) -> bool:
        return any(name in self._names(statement) for statement in block)

    def _offset(self, line: int, column_in_bytes: int) -> int:
        start = self.source.line_starts[line - 1]
        before = self._text[start : start + column_in_bytes].encode()[:column_in_bytes]
        return start + len(before.decode(errors="ignore"))


def _inside(match: re.Match[str]) -> Traced:
    prefix = match["prefix"].lower()
    special = '"' * (match["quote"] == '"') + "{}" * ("f" in prefix)
    body = Traced([Stretch(match["body"], match.start("body"), True, special)])
    if "f" in prefix:
        body = body.replaced(_FIELD, lambda m: m[0][0] if m[0] in ("{{", "}}") else "")
    return body if "r" in prefix else body.unescaped()


def _run_before(node: ast.AST, parent: ast.AST) -> Sequence[ast.AST]:
    """What in `parent` may give a name its value at `node`, besides the statements just above."""
    if isinstance(parent, FUNCTIONS):
        return parent.body
    if isinstance(parent, ast.With):
        return parent.items
    is_straight = isinstance(parent, (ast.If, ast.ClassDef, ast.Module))
    is_tried = isinstance(parent, ast.Try) and node in parent.body
    return [] if is_straight or is_tried else [parent]


def _names_set_in(node: ast.AST) -> set[str | None]:
    """The names that a statement binds, or whose list or dict it changes."""
    if isinstance(node, (*FUNCTIONS, ast.ClassDef)):
        return {node.name}
    return set(map(_name_set_by, ast.walk(node)))


def _leaves(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.Assert):
        return isinstance(statement.test, ast.Constant) and not statement.test.value
    return isinstance(statement, (ast.Raise, ast.Return, ast.Continue, ast.Break))


def _block_of(node: ast.AST, parent: ast.AST) -> list[ast.stmt]:
    fields = ("body", "orelse", "finalbody") if isinstance(node, ast.stmt) else ()
    return next((block for f in fields if node in (block := getattr(parent, f, ()))), [])  # type: ignore[misc]


def _own_names(scope: ast.AST) -> set[str | None]:
    if isinstance(scope, _COMPREHENSIONS):
        return {name for loop in scope.generators for name in _names_set_in(loop.target)}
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
