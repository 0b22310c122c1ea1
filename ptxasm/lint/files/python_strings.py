"""Where in a Python file its nodes, and the characters of its strings, stand."""

from __future__ import annotations

import ast
import re
import warnings
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from ptxasm.lint.files.source import Source
from ptxasm.lint.files.traced import Stretch, Traced

_LITERAL = re.compile(
    r"""\#[^\n]*|(?P<prefix>[A-Za-z]{0,2})(?P<quote>\"\"\"|'''|"|')
        (?P<body>(?:[^\\]|\\.)*?)(?P=quote)""",
    re.DOTALL | re.VERBOSE,
)
_FIELD = r"\{\{|\}\}|\{(?:[^{}]|\{[^{}]*\})*\}"
_NOT_UTF8 = re.compile("[\udc80-\udcff]")


class PythonFile:
    """A parsed file. Nothing in it is ever run."""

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
        self._literals: dict[ast.AST, Traced] = {}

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
    return body if "r" in prefix else Traced(body.unescaped(0, len(body.text)))
