"""The edits that cure a finding."""

from __future__ import annotations

from ptxasm.lint.files.sites import InlineAsm
from ptxasm.lint.files.source import Edit
from ptxasm.lint.findings import Finding


def edits_for(finding: Finding, asm: InlineAsm) -> tuple[Edit, ...]:
    """Nothing, unless every character that has to change is spelled out in the file."""
    edits = _edits(finding, asm)
    return tuple(filter(None, edits)) if all(edits) else ()


def _edits(finding: Finding, asm: InlineAsm) -> list[Edit | None]:
    cure, constraints, offset = finding.cure, asm.constraints, finding.place.offset or 0
    if cure and cure in asm.additions:
        return [asm.additions[cure]]
    if cure == "double":
        return [asm.template.edit(offset, 0, asm.template.text[offset])]
    if cure == "single":
        return [asm.template.edit(offset, 1, "")]
    if cure == "clobber":
        comma = "," * bool(constraints.text.strip())
        return [constraints.edit(len(constraints.text), 0, comma + "~{memory}")]
    starts = map(asm.constraint_index, finding.operands)
    if cure == "early":
        return [constraints.edit(start, 1, constraints.text[start] + "&") for start in starts]
    # In LLVM a read-write operand takes a tie, and a first value that only its author knows.
    if cure == "read-write" and asm.dialect == "cuda":
        return [constraints.edit(constraints.text.index("=", start), 1, "+") for start in starts]
    return []
