"""What the builder refuses for the way in which statements follow each other."""


import pytest

from ptxasm import PtxError, asm, idioms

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
