"""The inline asm of a Python file: calls that take it, and CUDA C++ within strings."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from functools import partial

from ptxasm.lint.files import python_calls as calls
from ptxasm.lint.files.choices import Choices, Unknown, each_way
from ptxasm.lint.files.cpp_outline import MENTION
from ptxasm.lint.files.cuda_cpp import read_cuda
from ptxasm.lint.files.python_file import PythonFile
from ptxasm.lint.files.python_inline_ptx import read_inline_ptx
from ptxasm.lint.files.python_values import Evaluator
from ptxasm.lint.files.sites import AsmSite, InlineAsm, Skip, Variant
from ptxasm.lint.files.source import Source
from ptxasm.lint.traced import Traced

_WORTH_PARSING = re.compile(rf"inline_asm|inline_ptx|InlineAsm|{MENTION.pattern}")
_TAKES_ASM = re.compile(r"(?:^|[._])inline_(?:asm|ptx)(?:_elementwise)?$|\bInlineAsm(?:Op)?$")


def read_python(source: Source) -> list[AsmSite]:
    # The plain words are found much faster than the pattern.
    has_word = any(word in source.text for word in ("asm", "Asm", "inline_ptx"))
    if not (has_word and _WORTH_PARSING.search(source.text)):
        return []
    return list(_Reader(PythonFile(source)).sites())


def _may_take_asm(name: str, call: ast.Call) -> bool:
    last = name.rpartition(".")[2]
    # ptxasm's own `asm` has one positional argument.
    return bool(call.args[1:] if last == "asm" else _TAKES_ASM.search(name) and last[:4] != "test")


class _Reader:
    def __init__(self, file: PythonFile) -> None:
        self._file = file
        #: The full name that a name stands for, by an import or an assignment.
        self._aliases: dict[str, str] = {}
        for node in file.nodes[ast.Import] + file.nodes[ast.ImportFrom] + file.nodes[ast.Assign]:
            match node:
                case ast.Import(names):
                    self._aliases |= {alias.asname: alias.name for alias in names if alias.asname}
                case ast.ImportFrom(module, names):
                    self._aliases |= {a.asname or a.name: f"{module}.{a.name}" for a in names}
                case ast.Assign([ast.Name(name)], value) if _TAKES_ASM.search(self._name(value)):
                    self._aliases[name] = self._name(value)

    def sites(self) -> Iterator[AsmSite]:
        file = self._file
        for call in file.nodes[ast.Call]:
            if variants := self._variants(call):
                yield AsmSite(file.start(call), file.end(call), variants)
        texts = (node for node in file.nodes[ast.Constant] if isinstance(node.value, str))
        strings = [node for node in texts if "asm" in node.value and MENTION.search(node.value)]
        seen: set[int] = set()
        for node in dict.fromkeys(map(self._whole_string, strings)):
            found = [site for site in self._cpp(node) if site.start not in seen]
            # A name may bring in another string, which is read by itself too.
            seen.update(site.start for site in found)
            yield from found

    def _name(self, node: ast.expr) -> str:
        if isinstance(node, ast.Attribute):
            return f"{self._name(node.value)}.{node.attr}"
        return self._aliases.get(node.id, node.id) if isinstance(node, ast.Name) else "?"

    def _variants(self, node: ast.Call) -> list[Variant]:
        name = self._name(node.func)
        if name.endswith("partial") and node.args and _TAKES_ASM.search(self._name(node.args[0])):
            return [({}, Skip.COMPUTED)]
        if api := calls.api_of(name, node):
            return list(each_way(partial(self._read, node, api), {})) or [({}, Skip.COMPUTED)]
        return [({}, Skip.UNKNOWN_CALL)] if _may_take_asm(name, node) else []

    def _read(self, node: ast.Call, api: calls.Api, choices: Choices) -> InlineAsm | Skip:
        evaluator = Evaluator(self._file, choices)
        try:
            evaluator.reach(node)
            call = calls.AsmCall(node, api, evaluator)
            return read_inline_ptx(call) if api in (calls.CUTE, calls.NVVM) else call.read()
        except Unknown:
            return Skip.COMPUTED

    def _whole_string(self, node: ast.expr) -> ast.expr:
        """The largest expression around a string that still gives a known string."""
        whole = node
        while isinstance(parent := self._file.parent[node], ast.expr):
            if isinstance(Evaluator(self._file).known(parent), Traced):
                whole = parent
            elif not isinstance(parent, ast.Attribute):
                break
            node = parent
        return whole

    def _cpp(self, node: ast.expr) -> list[AsmSite]:
        is_docstring = isinstance(self._file.parent[node], ast.Expr)
        code = None if is_docstring else Evaluator(self._file).known(node)
        return read_cuda(code, is_template=True) if isinstance(code, Traced) else []
