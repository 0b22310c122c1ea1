"""The selectors, masks and signs of video instructions. The values are worked out by hand."""

import pickle

import numpy as np
import pytest

import ptxasm
from ptxasm import PtxError
from ptxasm.ops import video
from ptxasm.sim import evaluate

A, B, C = 0x80FF0203, 0x10203040, 0xAABBCCDD
WORDS = {"dtype": "u32", "atype": "u32", "btype": "u32"}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("vadd.u32.u32.u32 d, a.b2, b.h1;", 0xFF + 0x1020),
        ("vadd.s32.s32.u32 d, a .b2, b.b0;", -1 + 0x40),
        ("vadd.u32.u32.u32 d.b1, a.b2, b.b0, c;", 0xAABB3FDD),
        ("vadd.u32.u32.u32.sat d.b1, a.b2, b.b0, c;", 0xAABBFFDD),
        ("vsub.s32.s32.s32.sat d.h1, a.h1, b.h1, c;", 0x8000CCDD),
        ("vshr.u32.u32.u32.clamp d, b.h1, a.b0;", 0x1020 >> 3),
        ("vset.s32.u32.lt d.h0, a.b3, b.b0, c;", 0xAABB0001),
        ("vmad.s32.s32.s32 d, -a.b1, b.b0, c;", C - 2 * 0x40),
        ("vmad.s32.s32.s32 d, -a.b1, -b.b0, -c;", 2 * 0x40 - C),
        ("vadd2.u32.u32.u32 d.h0, a.h01, b.h02, c;", 0xAABB0000 + 0x80FF + 0x3040),
        ("vadd4.u32.u32.u32 d.b31, a.b0123, b.b4444, c;", 0x43BB3FDD),
        ("vadd4.u32.u32.u32.add d.b20, a.b7654, b.b3210, c;", C + 0x20 + 0xFF + 0x40 + 3),
    ],
)
def test_values_on_the_simulator(text, expected):
    snippet = ptxasm.asm(text)
    words = {"a": np.uint32(A), "b": np.uint32(B), "c": np.uint32(C)}
    result = evaluate(snippet, **{n: words[n] for n in snippet.parameters})
    is_signed = text.split(".")[1] == "s32" and not text.startswith("vset")
    assert result.dtype == (np.int32 if is_signed else np.uint32)
    assert int(result.view(np.uint32)) == expected % 2**32


def test_python_and_text_give_one_op():
    op = video.Add4(**WORDS, mask="b10", asel="b0123", bsel="b7654")
    text = ptxasm.asm("vadd4.u32.u32.u32 d.b10, a.b0123, b, c;")
    assert text.block.steps[0][0].form.op is op is pickle.loads(pickle.dumps(op))
    assert op.asm().render("cuda").template == "vadd4.u32.u32.u32 %0.b10, %1.b0123, %2, %3;"


def test_a_constant_under_a_selector_goes_through_a_register():
    snippet = ptxasm.asm("vmad.u32.u32.u32 d, v[1].h1, b.b0, -c;").specialize({"b": 7, "c": 9})
    template = snippet.render("llvm").template
    assert template.endswith("7;\nmov.b32 __t1, 9;\nvmad.u32.u32.u32 $0, $1.h1, __t0.b0, -__t1;\n}")


def test_existing_asm_is_lifted():
    template = "vmad.s32.s32.s32 %0, %1.b0, %2.h1, -%3;"
    assert ptxasm.lift(template, "=r,r,r,r", dialect="cuda").render("cuda").template == template


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("add.u32 d, a.b0, b;", "takes no selector .b0 on a"),
        ("add.s32 d, -a, b;", "cannot negate a"),
        ("ld.global.u32 d, [p.b0];", "no sign or selector"),
        ("mov.b64 d, {a, -b};", "no sign or selector"),
        ("@p.b0 trap;", "guard takes no"),
        ("@-p trap;", "guard takes no"),
        (".keep a.b0;", "takes registers"),
        ("vadd.u32.u32.u32 d, a.b4, b;", "asel is"),
        ("vadd.u32.u32.u32 d, %laneid.b0, b;", "only a register"),
        ("vadd.u32.u32.u32 d.b0, a, b;", "takes d.b0, a, b, c"),
        ("vadd.u32.u32.u32.add d.b0, a, b, c;", "not for both"),
        ("vadd.u32.u32.u32.add d, a, b, c.b0;", "no selector .b0 on c"),
        ("vadd4.u32.u32.u32 d, a.b8000, b, c;", "b and four digits from 0 to 7, not"),
        ("vadd4.u32.u32.u32 d.b01, a, b, c;", "mask is"),
        ("vmad.s32.s32.s32 d, -a, b, -c;", "not both"),
        ("vmad.s32.s32.s32.po d, a, b, -c;", "no operand can be negated"),
    ],
)
def test_refusals(text, message):
    with pytest.raises(PtxError, match=message):
        ptxasm.asm(text)
