"""Write docs/reference/ from the declarations: `python -m tools.reference`."""

from __future__ import annotations

from importlib import import_module
from pathlib import Path

from ptxasm.cli.describe import class_name, describe
from ptxasm.model import Op
from ptxasm.ops import FAMILIES, classes_in, sreg
from ptxasm.sim.semantics import meaning_of

FOLDER = Path(__file__).parent.parent / "docs" / "reference"

_INDEX = """\
# Op reference

`python -m tools.reference` writes these pages from the declarations, and `ptxasm explain` prints
the same entries. In an opcode, `<field>` is a choice and `{ }` may be left out. Operands are in the
order of a Python call, with the types and counts of the example's form. A class needs at least what
`Needs` says; `op.needs` tells it for one form. [The inventory](../inventory.md) goes by the
sections of the PTX manual. Each entry ends with whether [the simulator](../simulator.md) runs the
class. Of one that it runs, it may still refuse a form.

| Module of `ptxasm.ops` | Holds | Opcodes | Classes simulated |
|---|---|---|---|
"""


def _summary(family: str) -> str:
    return " ".join((import_module(f"ptxasm.ops.{family}").__doc__ or "").split("\n\n")[0].split())


def _entry(cls: type[Op]) -> str:
    simulated = "Simulated." if meaning_of(cls) else "Not simulated."
    return f"## {class_name(cls)}\n\n```text\n{describe(cls)}\n```\n\n{simulated}\n"


def _simulated(family: str) -> str:
    classes = classes_in(family) if family in FAMILIES else ()
    return f"{sum(bool(meaning_of(cls)) for cls in classes)} of {len(classes)}" * bool(classes)


def _family(family: str) -> str:
    entries = map(_entry, classes_in(family))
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
    rows = (
        f"| [{f}]({f}.md) | {_summary(f)} | {roots[f]} | {_simulated(f)} |\n" for f in sorted(roots)
    )
    found = {f"{family}.md": _family(family) for family in FAMILIES}
    return {"README.md": _INDEX + "".join(rows), "sreg.md": _registers(), **found}


if __name__ == "__main__":
    new = pages()
    for old in FOLDER.glob("*.md"):
        old.unlink()
    FOLDER.mkdir(exist_ok=True)
    for name, text in new.items():
        (FOLDER / name).write_text(text)
