"""What holds for every fragment."""

import subprocess
import sys
from collections import Counter

import pytest

from ptxasm import PtxError
from ptxasm.fragments import fragments_of
from ptxasm.ops import matrix, mma, tcgen05, wgmma, wmma

CLASSES = [
    mma.Mma, mma.MmaSparse, mma.MmaBlockScale, mma.MmaSparseBlockScale, wgmma.MmaAsync,
    wgmma.MmaAsyncSparse, matrix.Ldmatrix, matrix.Stmatrix, matrix.Movmatrix, tcgen05.Ld,
    tcgen05.LdRed, tcgen05.St,
]  # fmt: skip


@pytest.mark.parametrize("cls", CLASSES)
def test_a_fragment_fills_its_operand_and_covers_its_matrix(cls):
    seen = set()
    for op in cls.forms():
        offset = None
        if getattr(op, "shape", None) == "16x32bx2":
            offset = op.num * (2 if "pack" in op.opcode else 1)
        counts = {slot.name: slot.count or 1 for slot in op.slots}
        for name, fragment in fragments_of(op, offset).items():
            assert fragment.registers == counts[name], (op, name)
            seen.add(fragment)
    for fragment in (fragment for fragment in seen if fragment.elements <= 32):
        threads, elements = range(fragment.threads), range(fragment.elements)
        holders = Counter(fragment.place(t, e) for t in threads for e in elements)
        assert len(set(holders.values())) == 1
        assert len(holders) == fragment.rows * fragment.columns
        assert max(holders) == (fragment.rows - 1, fragment.columns - 1)


def test_a_selector_has_as_many_values_as_the_metadata_has_holders():
    for op in mma.MmaSparse.forms():
        selector = next(slot for slot in op.slots if slot.name == "f")
        assert len(selector.values) == 2 ** fragments_of(op)["e"].thread_steps.count((0, 0))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fragments_of(wmma.Mma(alayout="row", blayout="col")), "no fragments.*mma.Mma"),
        (lambda: fragments_of("mma"), "no fragments"),
        (lambda: fragments_of(tcgen05.Ld(shape="16x32bx2", num=1)), "needs half_split_offset"),
        (lambda: fragments_of(tcgen05.Ld(num=1), 4), "leave it out"),
        (lambda: fragments_of(matrix.Movmatrix())["a"].place(32, 0), "thread is 0 to 31"),
        (lambda: fragments_of(matrix.Movmatrix())["a"].place(0, -1), "element is 0 to 1"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(PtxError, match=message):
        call()


def test_numpy_is_not_needed():
    script = "import sys, ptxasm.fragments; print('numpy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"
