"""A rule's refusal is data: its cause, its correction and what the manual says."""

from typing import Literal

import pytest

import ptxasm
from ptxasm.model import PURE, NoOperands, Refusal, instruction
from tools.certify.cases import judged
from tools.ptxas import objections, ptxas_for

_MMA = "mma.sync.aligned.m16n8k16.row.col.kind::f8f6f4.f32.e4m3.{}.f32"
_FRAGMENTS = " {f0, f1, f2, f3}, {r0, r1}, {r2}, {f4, f5, f6, f7};"


@instruction("nop {mode}", PURE)
class Nop(NoOperands):
    mode: Literal["plain", "parted"]

    def rules(self):
        yield "this; and that" if self.mode == "plain" else Refusal("this; that", "do so", "No.")


@pytest.mark.parametrize(
    ("mode", "fields"),
    [("plain", ("nop: this; and that", "", "")), ("parted", ("nop: this; that", "do so", "No."))],
)
def test_the_error_has_the_fields_of_the_refusal(mode, fields):
    with pytest.raises(ptxasm.QualifierError) as caught:
        Nop(mode=mode)
    assert (caught.value.cause, caught.value.correction, caught.value.manual) == fields


@pytest.mark.parametrize(
    "text",
    [
        "fma.rz.bf16 h0, h1, h2, h3;",
        "fma.rz.f16 h0, h1, h2, h3;",
        "rcp.rn.ftz.f64 d0, d1;",
        "rcp.ftz.rn.f64 d0, d1;",
        "rcp.approx.f64 d0, d1;",
        _MMA.format("e4m3") + _FRAGMENTS,
        _MMA.format("tf32") + _FRAGMENTS,
    ],
)
def test_the_manual_is_cited_where_ptxas_takes_the_statement(text):
    case = judged(text)
    (objection,) = objections([text], "sm_120a", ptxas_for("sm_120a")[1])
    assert case.needs is None
    assert bool(case.manual) == (objection is None)
