"""Statements that the manual allows and on which ptxas fails."""

import pytest

import ptxasm
from ptxasm import PtxError


@pytest.mark.parametrize(
    ("text", "constants", "message"),
    [
        ("atom.shared.cas.b16 d, [p], a, b;", {"p": 16}, "constant address"),
        ("set.eq.u8x4 d, a, b;", {"a": 1, "b": 2}, "two constants"),
        ("set.lt.s8x4 d, a, b;", {"a": 1, "b": 2}, "two constants"),
    ],
)
def test_constants_that_crash_ptxas_are_refused(text, constants, message):
    with pytest.raises(PtxError, match=message):
        ptxasm.asm(text, constants=constants)
    with pytest.raises(PtxError, match=message):
        ptxasm.asm(text).specialize(constants)
    assert ptxasm.asm(text, constants={"a": 1}).results == ("d",)


@pytest.mark.parametrize(
    ("literal", "bits"), [("1e-320", "00000000000007E8"), ("1e-400", "0000000000000000")]
)
def test_a_decimal_below_the_normal_doubles_is_refused(literal, bits):
    with pytest.raises(PtxError, match=f"write 0d{bits}"):
        ptxasm.asm(f"mov.f64 d, {literal};")


def test_zero_and_a_python_float_may_be_that_small():
    assert "0d0000000000000000" in ptxasm.asm("mov.f64 d, 0.0e-400;").render("llvm").template
    tiny = ptxasm.asm("mov.f64 d, x;", constants={"x": 1e-320})
    assert "0d00000000000007E8" in tiny.render("llvm").template


@pytest.mark.parametrize("text", ["mov.b128 d, {a};", "mov.b128 {d}, a;"])
def test_one_wide_register_in_braces_is_refused(text):
    with pytest.raises(PtxError, match="takes 2 registers, not 1"):
        ptxasm.asm(text)
    assert ptxasm.asm(text.replace("b128", "b64")).results == ("d",)
