"""Asm statements that share a `{ }` or registers on purpose, and cannot be judged one by one."""

from __future__ import annotations

import re
from collections.abc import Sequence

import attrs

from ptxasm.lint.files.sites import AsmSite, InlineAsm
from ptxasm.lint.findings import Finding

_NAME = re.compile(r"[\w$]+")
_DECLARATION = re.compile(r"\.(?:reg|shared|local|param)\b([^;]*);")
_INNERMOST_BLOCK = re.compile(r"\{[^{}]*\}")


def openers(sites: Sequence[AsmSite]) -> list[AsmSite | None]:
    """For each statement within a `{ }` that spans several, the one that opens it."""
    found: list[AsmSite | None] = [None] * len(sites)
    opened: list[int] = []
    for index, site in enumerate(sites):
        asm = site.variants[0][1]
        text = asm.template.text if isinstance(asm, InlineAsm) else ""
        balance = text.count("{") - text.count("}")
        opened += [index] * balance
        if balance < 0 and opened:
            start = opened[max(balance, -len(opened))]
            del opened[balance:]
            found[start + 1 : index + 1] = [sites[start]] * (index - start)
    return found


class SharedNames:
    """The names that one statement of a file declares outside `{ }`, and another uses."""

    def __init__(self, text: str, sites: Sequence[AsmSite]) -> None:
        #: For each name, the statements that declare it so, and those that only use it.
        self._declared: dict[str, set[int]] = {}
        self._used: dict[str, set[int]] = {}
        for site in sites:
            for _, asm in site.variants:
                if isinstance(asm, InlineAsm):
                    self._add(site, asm.template.text, _outside_blocks(asm.template.text))
                else:
                    self._add(site, text[site.start : site.end], text[site.start : site.end])

    def judged(self, finding: Finding, asm: InlineAsm, site: AsmSite) -> Finding:
        """An `undeclared` or `unscoped` finding, as advice if its name is shared."""
        text = asm.template.text
        name = _stem(next(iter(_NAME.findall(text, finding.place.offset or 0)), ""))
        if finding.kind == "unscoped":
            only_declares = not _NAME.search(_DECLARATION.sub("", text))
            if only_declares or self._used.get(name, set()) - {site.start}:
                correction = "other asm uses it, so see that each kernel has this only once"
                return attrs.evolve(finding, severity="advice", correction=correction)
        elif self._declared.get(name, set()) - {site.start}:
            cause = f"not checked: {finding.cause}, but in other asm"
            return Finding("not-checked", finding.place, cause, "put both in one asm", "advice")
        return finding

    def _add(self, site: AsmSite, text: str, outside: str) -> None:
        for name in _declared_in(outside):
            self._declared.setdefault(name, set()).add(site.start)
        for name in {*map(_stem, _NAME.findall(text))} - _declared_in(text):
            self._used.setdefault(name, set()).add(site.start)


def _declared_in(text: str) -> set[str]:
    registers = (name for names in _DECLARATION.findall(text) for name in _NAME.findall(names))
    return {*map(_stem, registers), *map(_stem, re.findall(r"([\w$]+):(?!:)", text))}


def _stem(name: str) -> str:
    """`t<4>` declares `t3`."""
    return name.rstrip("0123456789")


def _outside_blocks(text: str) -> str:
    count = 1
    for _ in range(8):
        text, count = _INNERMOST_BLOCK.subn("", text) if count else (text, 0)
    return text
