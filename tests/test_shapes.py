"""Blocks that differ only in constants share their flow, and nothing that a constant decides."""

import pytest

import ptxasm
from ptxasm import Effect, FlowError


def test_each_has_its_own_constants_and_offsets():
    text = "ld.global.u32 d, [p+{}]; add.u32 d, d, {};"
    first, second = (ptxasm.asm(text.format(*numbers)) for numbers in ((4, 1), (8, 2)))
    assert first.block.flow is second.block.flow
    assert first.render().template == "ld.global.u32 $0, [$1+4];\nadd.u32 $0, $0, 1;"
    assert second.render().template == "ld.global.u32 $0, [$1+8];\nadd.u32 $0, $0, 2;"
    assert first != second


def test_a_constant_still_decides_effects_and_needs():
    warp, block = (ptxasm.asm(f"bar.sync 1, {threads};") for threads in (32, 64))
    assert [Effect.MEETS_WARPS in s.effects for s in (warp, block)] == [False, True]
    text = "tensormap.replace.tile.swizzle_mode.global.b1024.b32 [p], {};"
    assert [ptxasm.asm(text.format(code)).supports("sm_90a") for code in (3, 4)] == [True, False]


def test_a_special_register_still_decides_the_side_effect():
    snippets = [ptxasm.asm(f"mov.u32 d, {source};") for source in ("7", "%clock", "%laneid")]
    assert [snippet.render().side_effects for snippet in snippets] == [False, True, False]


def test_a_mask_of_lanes_is_checked_each_time():
    text = "elect.sync _|$e, 0xffffffff; @$e bar.warp.sync {};"
    assert not ptxasm.asm(text.format(1)).operands
    with pytest.raises(FlowError, match="waits for other lanes"):
        ptxasm.asm(text.format(3))
