"""`ptxasm explain --fragment`, against the manual's formulas."""

import re
from xml.etree import ElementTree

import pytest

from ptxasm.cli import main

MMA = "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32"
WGMMA = "wgmma.mma_async.sync.aligned.m64n16k16.f32.f16.f16"
SPLIT = "tcgen05.ld.sync.aligned.16x32bx2.x1.b32"


def drawn(capsys, *arguments):
    assert main(["explain", *arguments]) == 0
    return capsys.readouterr().out


def holder_of_a(row, column):
    thread = row // 16 * 32 + row % 8 * 4 + column % 8 // 2
    return f"T{thread} a{row % 16 // 8 + column // 8 * 2}.{column % 2}"


@pytest.mark.parametrize(("opcode", "rows"), [(MMA, 16), (WGMMA, 64)])
def test_the_table_names_each_element_s_holder(opcode, rows, capsys):
    lines = drawn(capsys, opcode, "--fragment", "a").splitlines()[4:]
    expected = [[str(r), *(holder_of_a(r, c) for c in range(16))] for r in range(rows)]
    assert [re.split(r"  +", line) for line in lines] == expected


def test_the_picture_has_the_same_labels_in_its_cells(capsys):
    picture = ElementTree.fromstring(drawn(capsys, MMA, "--fragment", "a", "--svg"))
    cells = {}
    for part in picture:
        if part.get("stroke"):
            x, y, width, height = (int(part.get(name)) for name in ("x", "y", "width", "height"))
            assert x + width <= int(picture.get("width"))
            assert y + height <= int(picture.get("height"))
            cells[y, x] = []
        elif cells:
            assert x < int(part.get("x")) < x + width and y < int(part.get("y")) < y + height
            cells[y, x].append(part.text)
    labels = [" ".join(cells[corner]) for corner in sorted(cells)]
    assert labels == [holder_of_a(row, column) for row in range(16) for column in range(16)]


@pytest.mark.parametrize(("offset", "row"), [("2", "0 T0 r0 - T16 r0"), ("0", "0 T0 r0, T16 r0")])
def test_a_place_may_have_no_holder_or_several(offset, row, capsys):
    lines = drawn(capsys, SPLIT, "--fragment", "r", "--half-split-offset", offset).splitlines()
    assert " ".join(lines[4].split()) == row


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([WGMMA, "--fragment", "b"], "is d or a, not 'b'"),
        (["mma.Mma", "--fragment", "a"], "needs a whole opcode"),
        (["add.f32", "--fragment", "a"], "has no fragments"),
        ([MMA, "--svg"], "give --fragment too"),
        ([SPLIT, "--fragment", "r"], "needs half_split_offset"),
        ([SPLIT, "--fragment", "r", "--half-split-offset", "9999999999"], "at most"),
    ],
)
def test_bad_input_is_refused(arguments, words, capsys):
    assert main(["explain", *arguments]) == 2
    assert words in capsys.readouterr().err
