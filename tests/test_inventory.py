"""docs/inventory.md against the catalogue, in both directions."""

import re
from pathlib import Path

import pytest

import ptxasm
from ptxasm.cli.describe import class_name
from ptxasm.ops import all_classes, sreg

PAGE = (Path(__file__).parent.parent / "docs" / "inventory.md").read_text()
ROWS = re.findall(r"^\| (9\.7\.[\d.]+|New) \| (.*) \| (.*) \|$", PAGE, re.MULTILINE)
CLASSES = {class_name(cls): cls for cls in all_classes()}

# From the contents of PTX ISA 9.4: the numbers below 9.7.N of the sections that hold instructions.
SECTIONS = {
    1: (1, 25), 2: (1, 6), 3: (1, 22), 4: (1, 10), 5: (1, 4), 6: (1, 4), 7: (1, 4), 8: (1, 2),
    9: (1, 9), 10: (3, 31), 11: (5, 5), 12: (3, 6), 13: (1, 4), 14: (1, 7), 15: (1, 19),
    16: (4, 6), 17: (5, 7), 18: (7, 12), 19: (1, 3), 20: (1, 2), 21: (1, 5),
}  # fmt: skip


def quoted(cell):
    return re.findall(r"`([^`]+)`", cell)


COVERED = [(quoted(names), quoted(status)) for _, names, status in ROWS if status[0] == "`"]
LEFT_OUT = [n for _, names, status in ROWS if status.startswith("Left out") for n in quoted(names)]


def can_spell(cls, name):
    """Whether the class's opcodes start as `name` does, and can have its other words."""
    head, words = cls.declaration.head.split("."), name.split(".")
    qualifiers = {q for piece in cls.declaration.pattern.pieces for q in piece.spellings}
    return all(a == b for a, b in zip(head, words, strict=False)) and qualifiers.issuperset(
        words[len(head) :]
    )


def test_every_section_has_a_row_in_order():
    wanted = [f"9.7.{n}.{m}" for n, (low, high) in SECTIONS.items() for m in range(low, high + 1)]
    assert list(dict.fromkeys(section for section, _, _ in ROWS)) == [*wanted, "New"]


def test_the_classes_are_exactly_those_of_the_catalogue():
    assert {name for _, classes in COVERED for name in classes} == set(CLASSES)


def test_each_row_pairs_instructions_with_classes_that_spell_them():
    for names, classes in COVERED:
        pairs = [(n, c) for n in names for c in classes if can_spell(CLASSES[c], n)]
        assert {name for name, _ in pairs} == set(names)
        assert {cls for _, cls in pairs} == set(classes)


@pytest.mark.parametrize("opcode", LEFT_OUT)
def test_what_is_left_out_is_refused(opcode):
    with pytest.raises(ptxasm.PtxError, match=r"unknown instruction|needs \.sync"):
        ptxasm.asm(opcode)


def test_the_special_registers_are_exactly_those_of_the_catalogue():
    rows = re.findall(r"^\| (10\.\d+|New in 9\.5) \| (.*) \|$", PAGE, re.MULTILINE)
    assert [section for section, _ in rows] == [*(f"10.{n}" for n in range(1, 36)), "New in 9.5"]
    listed = set()
    for name in (name for _, cell in rows for name in quoted(cell)):
        run = re.search(r"<(\d+)>", name)
        listed |= {name.replace(run[0], str(i)) for i in range(int(run[1]))} if run else {name}
    assert listed == {name.partition(".")[0] for name in sreg.REGISTERS}
