"""Telling PTX from asm for a CPU or another GPU, and from asm that only names a symbol."""

from __future__ import annotations

import re
from functools import lru_cache

from ptxasm.lint.constraints import LETTER_TYPES
from ptxasm.lint.files.sites import AsmSite, InlineAsm, Skip
from ptxasm.lint.leniency import is_left_out, is_opcode
from ptxasm.ops import FAMILIES_OF

_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_FIRST_WORD = re.compile(
    r"(?:^|[;{\n])[\s{}]*(?:[\w$%=]+:\s+)?(@\S+\s+)?(\.?[A-Za-z](?:[\w.]|::|[ \t]+\.(?=[a-z]))*)"
)
_DIRECTIVE = re.compile(r"\.(reg|pragma|shared|local|param)\b")
_QUALIFIER = re.compile(r"\.(b?[bsuf](8|16|32|64)(x2)?|pred|sync|async|global|shared)\b|::")
#: Registers, constants and addresses as ARM, x86, RISC-V and AMD's GPUs write them.
_OTHER_OPERAND = re.compile(r"[\s,{\[][qdsvxwz]\d{1,2}\b|#|%%?[re][a-d]x|%[a-zA-Z]\d|\([%$]\d+\)")


def without_foreign(site: AsmSite) -> AsmSite:
    """With each variant that is not PTX marked as skipped."""
    marked = [(made, Skip.FOREIGN if _is_foreign(asm) else asm) for made, asm in site.variants]
    return site._replace(variants=marked)


def _is_foreign(asm: InlineAsm | Skip) -> bool:
    """Wrong PTX must not pass for foreign, so one sure sign of PTX outweighs all else."""
    if isinstance(asm, Skip):
        return False
    code, constraints = _COMMENT.sub("", asm.template.text), asm.constraints.text
    words = []
    for match in _FIRST_WORD.finditer(code):
        words.append("".join(match[2].split()))
        if match[1] or _is_surely_ptx(words[-1]):
            return False
    items = (item.strip(" =+&") for item in constraints.split(","))
    if not all(i in LETTER_TYPES or i in ("", "~{memory}") or i.isdigit() for i in items):
        return True
    if not words:
        return bool(re.search(r"[^\s{};]", code))
    if _OTHER_OPERAND.search(code) or code.startswith("llvm."):
        return True
    is_ended = code.rstrip().endswith((";", "}"))
    return not any(_may_be_ptx(word, is_ended, constraints) for word in words)


@lru_cache(maxsize=4096)
def _is_surely_ptx(word: str) -> bool:
    is_qualified = "." in word and word.partition(".")[0] in FAMILIES_OF
    if _DIRECTIVE.match(word) or (is_qualified and "::" in word):
        return True
    return is_opcode(word) and (is_qualified or word not in ("bra", "ret", "call", "nanosleep"))


def _may_be_ptx(word: str, is_ended: bool, constraints: str) -> bool:
    root, _, rest = word.partition(".")
    if root not in FAMILIES_OF and not is_left_out(word):
        return bool(root) and is_ended and bool(_QUALIFIER.search(word))
    if not rest:  # As `mov` and `add` of any CPU, unless it has what only PTX would.
        return is_ended and (
            root in ("bra", "ret") or bool(re.search("[fhl]", constraints.partition("~")[0]))
        )
    return bool(_QUALIFIER.search(word)) or len(rest) > 2 or (is_ended and len(rest) > 1)
