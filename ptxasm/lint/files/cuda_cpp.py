"""The asm statements of CUDA C++, in a file of its own or within a string."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import partial

from ptxasm import limits
from ptxasm.lint.files.choices import Choices, Unknown, each_way
from ptxasm.lint.files.cpp_macros import Preprocessor, Token
from ptxasm.lint.files.cpp_outline import MENTION, SETTLED, Outline
from ptxasm.lint.files.cpp_statement import read_statement
from ptxasm.lint.files.sites import AsmSite, InlineAsm, Skip
from ptxasm.lint.files.source import Unparsable
from ptxasm.lint.traced import HOLE, Traced

#: What `format`, `%`, `Template`, Jinja or `replace` would fill in later.
_PLACEHOLDER = re.compile(
    rf"{HOLE}|\{{[{{%]\s|\{{\{{|\{{\w*\}}|\$\{{|\$[a-z]|%[sd]\b|%\(|%%\d|[.$][A-Z_]{{3}}|@\w+@"
)
_GAP = re.compile(rf"{HOLE}|[$%]|(?<!~)\{{")
_KEYWORD = re.compile(r"asm(?<![A-Za-z]asm)(?![A-Za-z])")
_DEVICE_CODE = re.compile(r"__(global|device)__")
#: The statement's own parenthesis, and that of an operand's value.
_VALUE_DEPTH = 2


def read_cuda(code: Traced, *, is_template: bool = False) -> list[AsmSite]:
    """With `is_template`, the text may be a fragment, or have gaps that a program fills in."""
    if not _KEYWORD.search(code.text):
        return []
    try:
        return list(_Reader(code, is_template).sites())
    except Unparsable:
        if not is_template:
            raise
        return _mentions(code, 0, len(code.text))


def _mentions(code: Traced, start: int, end: int) -> list[AsmSite]:
    places = (code.offset(match.start()) for match in MENTION.finditer(code.text, start, end))
    return [AsmSite.of(at, at, Skip.STRING) for at in places]


class _Reader:
    def __init__(self, code: Traced, is_template: bool) -> None:
        self._code, self._is_template = code, is_template
        self._outline = Outline(code.text)
        #: The furthest offset that the present statement reaches.
        self._end = 0

    def sites(self) -> Iterator[AsmSite]:
        for start in self._outline.keywords:
            plain = self._site((start,))
            is_open = any(asm is Skip.MACRO for _, asm in plain.variants)
            uses = [*map(self._site, self._chains((start,)))] if is_open else []
            yield from [site for site in uses if site.variants] or [plain]
        for start, end in self._outline.strings:
            text = self._code.text
            if text[start] == "R" and _DEVICE_CODE.search(text, start, end):  # It is for NVRTC.
                inner = self._code.cut(text.index("(", start) + 1, text.rindex(")", start, end))
                yield from read_cuda(Traced(inner), is_template=True)
            else:
                yield from _mentions(self._code, start, end)

    def _chains(self, chain: tuple[int, ...]) -> Iterator[tuple[int, ...]]:
        """Each way from a statement in a macro, through the calls of macros, to plain code."""
        macro = self._outline.macro_around(chain[-1])
        if macro is None or not macro.names:
            yield from [chain] * (len(chain) > 1)
        elif len(chain) < 8:
            for use in self._outline.uses_of(macro)[: limits.VARIANTS if chain[1:] else None]:
                if use not in chain:
                    yield from self._chains((*chain, use))

    def _site(self, chain: tuple[int, ...]) -> AsmSite:
        """`chain` has the offset of the keyword, and then of each call of the macro around it."""
        code, known = self._code, dict(SETTLED)
        self._end = start = chain[0]
        use = code.offset(chain[-1] - 1) if chain[1:] else None
        for at in chain:
            for test, holds in self._outline.conditions_at(at):
                # A test that seems to contradict another may be of a macro that has changed.
                if known.setdefault(test, holds) != holds and (test in SETTLED or at != start):
                    disabled = AsmSite.of(code.offset(start), code.offset(start), Skip.DISABLED)
                    return disabled._replace(variants=[]) if at != start else disabled
        variants = list(each_way(partial(self._read, chain), known))
        return AsmSite(code.offset(start), code.offset(self._end), variants, use)

    def _read(self, chain: tuple[int, ...], choices: Choices) -> InlineAsm | Skip:
        preprocessor = Preprocessor(self._outline, choices, chain[-1])
        try:
            spelled = preprocessor.through_parenthesis(chain[0])
            self._end = max(self._end, spelled[-1].at)
            asm = read_statement(self._code, self._expanded(preprocessor, spelled, chain))
        except Unknown:
            return Skip.STRING if HOLE in self._code.text[chain[0] : self._end] else Skip.MACRO
        except Unparsable:
            if self._is_template:
                return Skip.STRING
            if choices.made or self._outline.macro_around(chain[0]):
                return Skip.MACRO
            raise
        if self._is_template and isinstance(asm, InlineAsm):
            has_gaps = _PLACEHOLDER.search(asm.template.text) or _GAP.search(asm.constraints.text)
            return Skip.STRING if has_gaps else asm
        return asm

    def _expanded(
        self, preprocessor: Preprocessor, tokens: list[Token], chain: tuple[int, ...]
    ) -> list[Token]:
        parts = [tokens, *map(preprocessor.through_parenthesis, chain[1:])]
        tokens = parts.pop()
        for start, part in reversed([*zip(chain, parts, strict=False)]):
            macro = self._outline.macro_around(start)
            assert macro is not None
            tokens = preprocessor.substituted(part, macro, tokens)
        outermost = self._outline.macro_around(chain[-1])
        unknown = outermost.names if outermost else []
        return preprocessor.expanded(tokens, tuple(unknown[: limits.NESTING // 2]), _VALUE_DEPTH)
