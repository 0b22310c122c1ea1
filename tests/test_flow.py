"""What the builder refuses for the way in which statements follow each other."""

import pickle
import re

import pytest

from ptxasm import Builder, PtxError, asm, idioms, pred, u32

ELECT = "elect.sync _|$p, -1; "
SHUFFLE = "shfl.sync.idx.b32 d, a, 0, 31, {};"


@pytest.mark.parametrize(
    "text",
    [
        "@$p elect.sync _|q, -1;",
        "@$p " + SHUFFLE.format(-1),
        "@$p " + SHUFFLE.format(3),
        "@$p " + SHUFFLE.format("mask"),
        "@!$p bar.warp.sync -1;",
        "@$p barrier.cluster.arrive;",
        "@$p { add.s32 x, x, 1; barrier.sync 0; }",
        "and.pred $q, $p, r; @$q redux.sync.add.s32 d, a, -1;",
        "@$p bra yes; bra end; yes: bar.warp.sync -1; end:",
        "activemask.b32 $m; @$p " + SHUFFLE.format("$m"),
        "@$p { activemask.b32 $m; or.b32 $m, $m, 2; " + SHUFFLE.format("$m") + " }",
        "@$p barrier.sync 0; @!$p bar.warp.sync -1;",
    ],
)
def test_elected_lanes_cannot_wait_for_the_others(text):
    with pytest.raises(PtxError, match=r"waits for other lanes.*comes from elect"):
        asm(ELECT + text)


@pytest.mark.parametrize(
    "text",
    [
        "@$p " + SHUFFLE.format(1),
        "@$p bar.warp.sync 0x80000000;",
        "@$p { activemask.b32 $m; " + SHUFFLE.format("$m") + " }",
        "@!$p activemask.b32 $m; @!$p bar.warp.sync $m;",
        "@$p add.s32 x, x, 1; bar.warp.sync -1;",
        "@$p barrier.sync 0; @!$p barrier.sync 0;",
        "@$p bra yes; bar.warp.sync -1; bra end; yes: bar.warp.sync -1; end: bar.sync 0;",
    ],
)
def test_lanes_may_wait_for_those_that_are_sure_to_come(text):
    assert "elect.sync" in asm(ELECT + text).render().template


def test_an_aligned_barrier_cannot_be_met_in_another_place():
    with pytest.raises(PtxError, match="must run in every lane"):
        asm(ELECT + "@$p bar.sync 0; @!$p bar.sync 0;")


def test_a_shuffle_among_the_active_lanes_can_be_elected():
    snippet = idioms.elected(asm("activemask.b32 $m; " + SHUFFLE.format("$m")))
    assert [result.direction for result in snippet.results] == ["read-write"]


LOW, HIGH = "add.cc.u32 lo, lo, 1;", "addc.u32 hi, hi, 0;"
WHOLE, HALF = asm("add.cc.u32 x, x, 1; addc.u32 y, y, 0;"), asm("add.cc.u32 x, x, y;")


def _chain(*pieces):
    """Text and nested snippets in turn. One in a list is guarded."""
    b = Builder()
    lo, hi, x, y = (b.output(name, u32) for name in ("lo", "hi", "x", "y"))
    p = b.input("p", pred)
    for piece in pieces:
        what, guard = (piece[0], p) if isinstance(piece, list) else (piece, None)
        b.emit(what if isinstance(what, str) else what(x=x, y=y), guard)
    b.keep(lo, hi, x, y)
    b.emit("@p add.u32 lo, lo, 1;")
    return b.build()


@pytest.mark.parametrize(
    "pieces",
    [
        (LOW, WHOLE, HIGH),
        (LOW, HALF, HIGH),
        (LOW, [WHOLE], HIGH),
        (LOW, [HALF], HIGH),
        (LOW, HIGH, WHOLE, HIGH),
        (LOW, [HIGH], HALF, HIGH),
        (LOW, "addc.cc.u32 hi, hi, 0;", HALF, HIGH),
        (HALF, WHOLE, HIGH),
    ],
)
def test_a_nested_snippet_cannot_take_over_the_carry(pieces):
    with pytest.raises(PtxError, match="nested snippet before it sets a carry of its own"):
        _chain(*pieces)


@pytest.mark.parametrize(
    ("pieces", "opcodes"),
    [
        ((WHOLE, LOW, HIGH), "add.cc addc add.cc addc"),
        ((LOW, HIGH, WHOLE, WHOLE), "add.cc addc add.cc addc add.cc addc"),
        ((LOW, asm("add.u32 x, x, y;"), HIGH), "add.cc addc"),
        ((HALF, HIGH, HALF, HIGH), "add.cc addc add.cc addc"),
    ],
)
def test_chains_of_carries_may_follow_each_other(pieces, opcodes):
    snippet = pickle.loads(pickle.dumps(_chain(*pieces)))
    assert re.findall(r"add\.cc|addc", snippet.render().template) == opcodes.split()
