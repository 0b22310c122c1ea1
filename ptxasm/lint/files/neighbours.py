"""Asm statements that share a `{ }` or registers on purpose, and cannot be judged one by one."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property

import attrs

from ptxasm.lint.files.sites import AsmSite, InlineAsm
from ptxasm.lint.files.source import Source
from ptxasm.lint.findings import Finding, Position

_NAME = re.compile(r"[\w$]+")
_DECLARATION = re.compile(r"\.(?:reg|shared|local|param)\b([^;]*);")
_INNERMOST_BLOCK = re.compile(r"\{[^{}]*\}")


class Neighbours:
    """What the other statements of a file tell about one."""

    def __init__(self, source: Source, sites: Sequence[AsmSite]) -> None:
        self.source, self._sites = source, sites
        #: For each statement within a `{ }` that spans several, where the one that opens it starts.
        self._opener: dict[int, int] = {}
        opened: list[int] = []
        for index, site in enumerate(sites):
            asm = site.variants[0][1]
            text = asm.template.text if isinstance(asm, InlineAsm) else ""
            balance = text.count("{") - text.count("}")
            opened += [index] * balance
            if balance < 0 and opened:
                first, *inner = sites[opened[max(balance, -len(opened))] : index + 1]
                del opened[balance:]
                self._opener |= {other.start: first.start for other in inner}

    def within_braces(self, site: AsmSite) -> Finding | None:
        if site.start not in self._opener:
            return None
        line = self.source.line_of(self._opener[site.start])
        cause = f"not checked: this asm is within the {{ that line {line} opens"
        correction = "put the whole { } in one asm"
        return Finding("not-checked", Position(1, 1, 0), cause, correction, "advice")

    def judged(self, finding: Finding, asm: InlineAsm, site: AsmSite) -> Finding:
        """An `undeclared` or `unscoped` finding, as advice if its name is shared."""
        text, (declarers, users) = asm.template.text, self._names
        name = _stem(next(iter(_NAME.findall(text, finding.place.offset or 0)), ""))
        if finding.kind == "unscoped":
            only_declares = not _NAME.search(_DECLARATION.sub("", text))
            if only_declares or users[name] - {site.start}:
                correction = "other asm uses it, so see that each kernel has this only once"
                return attrs.evolve(finding, severity="advice", correction=correction)
        elif declarers[name] - {site.start}:
            cause = f"not checked: {finding.cause}, but in other asm"
            return Finding("not-checked", finding.place, cause, "put both in one asm", "advice")
        return finding

    @cached_property
    def _names(self) -> tuple[dict[str, set[int]], dict[str, set[int]]]:
        """For each name, the statements that declare it outside `{ }`, and those that use it."""
        declarers, users = defaultdict(set), defaultdict(set)
        scoped = {*self._opener, *self._opener.values()}
        for start, end, variants, _ in (site for site in self._sites if site.start not in scoped):
            for _, asm in variants:
                text = outside = self.source.text[start:end]
                if isinstance(asm, InlineAsm):
                    text, outside = asm.template.text, _outside_blocks(asm.template.text)
                for name in _declared_in(outside):
                    declarers[name].add(start)
                for name in {*map(_stem, _NAME.findall(text))} - _declared_in(text):
                    users[name].add(start)
        return declarers, users


def _declared_in(text: str) -> set[str]:
    registers = (name for names in _DECLARATION.findall(text) for name in _NAME.findall(names))
    return {*map(_stem, registers), *map(_stem, re.findall(r"([\w$]+):(?!:)", text))}


def _stem(name: str) -> str:
    """`t<4>` declares `t3`."""
    return name.rstrip("0123456789")


def _outside_blocks(text: str) -> str:
    for _ in range(8):
        text = _INNERMOST_BLOCK.sub("", text)
    return text
