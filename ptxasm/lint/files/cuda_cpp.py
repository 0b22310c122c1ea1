"""The asm statements of CUDA C++, read by tree-sitter.

Macros often keep a whole file from parsing, and the body of a `#define` is not parsed at all. So
each statement is parsed by itself, from its keyword to its closing parenthesis.
"""

from __future__ import annotations

import codecs
import re
import warnings
from functools import cache
from pathlib import Path
from typing import Any

from ptxasm.lint.files.source import InlineAsm, Skipped, broken, parser_module, read_source

# What can hide a keyword or a parenthesis: comments, raw strings, strings and characters.
_COMMENT = r"//(?:\\\n|[^\n])*|/\*.*?(?:\*/|(?P<open_comment>\Z))"
_OPAQUE = rf"""{_COMMENT}|R"(?P<mark>[^\s()\\]{{0,16}})\(.*?(?:\)(?P=mark)"|\Z)
    |"(?:[^"\\\n]|\\.)*(?:"|(?P<open_string>))|'(?<!\w')(?:[^'\\\n]|\\.){{1,8}}'"""
_GAP = r"(?:\s|\\\n|/\*[^*]*\*/|//[^\n]*\n)*"
_OPENING = rf"(?:asm|__asm(?:__)?)\b(?:{_GAP}\w+\b){{0,3}}{_GAP}\("
_KEYWORD = re.compile(rf"{_OPAQUE}|(?P<asm>\b{_OPENING})", re.DOTALL | re.VERBOSE)
_PARENTHESIS = re.compile(rf"{_OPAQUE}|(?P<open>\()|(?P<close>\))", re.DOTALL | re.VERBOSE)
_UNCLOSED = {"open_comment": "comment", "open_string": "string"}
_VOLATILE = frozenset(("volatile", "__volatile", "__volatile__"))
_PREFIX = "void f() {"
_STRINGS = ("string_literal", "raw_string_literal")
_LISTS = ("output_operands", "input_operands", "clobbers")


def read_cuda(path: Path) -> list[InlineAsm | Skipped]:
    text = read_source(path)
    found: list[InlineAsm | Skipped] = []
    line, counted, end = 1, 0, 0
    for match in _KEYWORD.finditer(text) if "asm" in text else ():
        if match.lastgroup in ("asm", "open_comment") and match.start() >= end:
            line += text.count("\n", counted, match.start())
            counted = match.start()
            if match.lastgroup == "open_comment":
                raise broken(path, line, "this comment is never closed")
            statement = _Statement(path, line, text, match)
            found.append(statement.read())
            end = statement.end
    return found


@cache
def _parser() -> Any:
    tree_sitter, grammar = parser_module("tree_sitter"), parser_module("tree_sitter_cuda")
    return tree_sitter.Parser(tree_sitter.Language(grammar.language()))


class _Statement:
    def __init__(self, path: Path, line: int, text: str, opening: re.Match[str]) -> None:
        self.path, self.line = path, line
        self.opening = opening[0]
        depth, outer, after = 1, [], opening.end()
        source: list[str] = []
        follows_operand = False
        for match in _PARENTHESIS.finditer(text, after):
            between = text[after : match.start()]
            if depth == 1:
                outer.append(between)
            # nvcc takes operands with no comma between them, and CUTLASS has such.
            follows_operand &= not between.strip()
            source += between, "," * (follows_operand and match[0][0] == '"'), match[0]
            follows_operand = depth == 2 and match.lastgroup == "close"
            after = match.end()
            if what := _UNCLOSED.get(match.lastgroup or ""):
                at = line + text.count("\n", opening.start(), match.start())
                raise broken(path, at, f"this {what} is never closed")
            depth += (match.lastgroup == "open") - (match.lastgroup == "close")
            if depth == 0:
                break
        #: What is neither a string, a comment nor an operand's value.
        self.outer = re.sub(r"\[\s*\w+\s*\]", "", "".join(outer))
        if depth or (";" in self.outer and "#" not in self.outer):
            raise broken(path, line, "this asm statement has no closing parenthesis")
        # The grammar wants each constraint in one literal.
        self.arguments = re.sub(r'("[=+&]+)"[ \t]*"(?=\w+"\s*\()', r"\1", "".join(source))
        self.end = after

    def read(self) -> InlineAsm | Skipped:
        qualifiers = set(re.findall(r"\w+", re.sub(_COMMENT, "", self.opening, flags=re.S))[1:])
        has_macro = qualifiers - _VOLATILE or re.search(r"#|\b(?!(u8)?R\b)\w", self.outer)
        if has_macro or '"' not in self.arguments or self.arguments.lstrip()[0] == "(":
            return Skipped(self.line)
        lines = "\n" * self.opening.count("\n")
        code = f"{_PREFIX}asm({lines}{self.arguments};}}"
        node = self._asm_node(_parser().parse(code.encode()).root_node)
        outputs, inputs, clobbers = (self._children(node.child_by_field_name(f)) for f in _LISTS)
        operands = outputs + inputs
        constraints = [_word(o.child_by_field_name("constraint")) for o in operands]
        constants = {
            f"op{number}": value
            for number, operand in enumerate(operands)
            if constraints[number] == "n" and (value := _integer(operand)) is not None
        }
        constraints += [f"~{{{_word(clobber)}}}" for clobber in clobbers]
        template, template_lines = "", []
        for row, piece in self._pieces(node.child_by_field_name("assembly_code")):
            template_lines.append((len(template), self.line + row))
            template += _numbered(piece, operands)
        return InlineAsm(
            self.line, "cuda", template, ",".join(constraints), bool(qualifiers), constants,
            template_lines, [self.line + operand.start_point[0] for operand in operands],
        )  # fmt: skip

    def _asm_node(self, root: Any) -> Any:
        start = len(_PREFIX)
        node = root.descendant_for_byte_range(start, start + len("asm")).parent
        if node.type != "gnu_asm_expression" or node.end_byte != root.end_byte - len(";}"):
            raise self._malformed(root)
        if node.has_error and (wrong := _first_error(node)):
            raise self._malformed(wrong)
        return node

    def _malformed(self, node: Any) -> Exception:
        cause = 'this is not of the form asm("text" : outputs : inputs : clobbers)'
        return broken(self.path, self.line + node.start_point[0], cause)

    def _children(self, node: Any) -> list[Any]:
        return [child for child in node.named_children if child.type != "comment"] if node else []

    def _pieces(self, node: Any) -> list[tuple[int, str]]:
        """The value of adjacent string literals, in a piece for each row of the source."""
        pieces = []
        for literal in [node] if node.type in _STRINGS else self._children(node):
            content: str = literal.text.decode().partition('"')[2][:-1]
            is_raw = literal.type == "raw_string_literal"
            if is_raw:
                content = content[content.index("(") + 1 : content.rindex(")")]
            for row, piece in enumerate(re.findall(r".*\n|.+", content), literal.start_point[0]):
                pieces.append((row, piece if is_raw or "\\" not in piece else _unescaped(piece)))
        return pieces


def _word(literal: Any) -> str:
    """A constraint or a clobber, which has no escapes."""
    return str(literal.text[1:-1], "utf-8")


def _first_error(node: Any) -> Any:
    """Where the statement is wrong. An operand's value does not matter."""
    if node.is_error or node.is_missing:
        return node
    value = node.child_by_field_name("value")
    wrong = (_first_error(child) for child in node.children if child.has_error and child != value)
    return next(filter(None, wrong), None)


def _unescaped(text: str) -> str:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Of escapes that Python lacks, which stay as they are.
        return codecs.decode(text.encode(), "unicode_escape", "replace")


def _integer(operand: Any) -> int | None:
    spelled = operand.child_by_field_name("value").text.decode()
    match = re.fullmatch(r"(-?(?:0[xX][0-9a-fA-F]{1,15}|[1-9][0-9]{0,17}|0))[uUlL]*", spelled)
    return int(match[1], 0) if match else None


def _numbered(template: str, operands: list[Any]) -> str:
    """With `%2` in place of `%[name]`."""
    for number, operand in enumerate(operands) if "%[" in template else ():
        if name := operand.child_by_field_name("symbol"):
            template = template.replace(f"%[{name.text.decode()}]", f"%{number}")
    return template
