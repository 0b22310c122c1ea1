"""Write docs/reference/ from the declarations: `python -m tools.reference`."""

from __future__ import annotations

from importlib import import_module
from pathlib import Path

from ptxasm.cli.describe import class_name, describe
from ptxasm.ops import FAMILIES, classes_in, sreg

FOLDER = Path(__file__).parent.parent / "docs" / "reference"

_INDEX = """\
# Op reference

`python -m tools.reference` writes these pages from the declarations, and `ptxasm explain` prints
the same entries. In an opcode, `<field>` is a choice and `{ }` may be left out. Operands are in the
order of a Python call, with the types and counts of the example's form. A class needs at least what
`Needs` says; `op.needs` tells it for one form. [The inventory](../inventory.md) goes by the
sections of the PTX manual.

| Module of `ptxasm.ops` | Holds | Opcodes |
|---|---|---|
"""


def _summary(family: str) -> str:
    return " ".join((import_module(f"ptxasm.ops.{family}").__doc__ or "").split("\n\n")[0].split())


def _family(family: str) -> str:
    entries = (f"## {class_name(c)}\n\n```text\n{describe(c)}\n```\n" for c in classes_in(family))
    return "\n".join([f"# {family}\n\n{_summary(family)}\n", *entries])


def _registers() -> str:
    rows = (
        f"| `{register}` | {register.type} | {'yes' * register.volatile} | {register.needs} |\n"
        for register in sreg.REGISTERS.values()
    )
    head = "| Register | Type | Changes | Needs |\n|---|---|---|---|\n"
    return f"# sreg\n\n{_summary('sreg')}\n\n{head}{''.join(rows)}"


def pages() -> dict[str, str]:
    roots = {**FAMILIES, "sreg": ""}
    rows = (f"| [{f}]({f}.md) | {_summary(f)} | {roots[f]} |\n" for f in sorted(roots))
    found = {f"{family}.md": _family(family) for family in FAMILIES}
    return {"README.md": _INDEX + "".join(rows), "sreg.md": _registers(), **found}


if __name__ == "__main__":
    new = pages()
    for old in FOLDER.glob("*.md"):
        old.unlink()
    FOLDER.mkdir(exist_ok=True)
    for name, text in new.items():
        (FOLDER / name).write_text(text)
