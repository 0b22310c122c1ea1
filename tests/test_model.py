"""Types, declarations and names, as a program outside the package meets them."""

import pytest

import ptxasm
from ptxasm import Builder, PtxError, asm


def test_a_new_type_changes_no_other_and_is_refused():
    own = ptxasm.Type("u32", 64, "int")
    assert Builder().input("a", "u32").type is ptxasm.u32
    assert asm("xor.b32 d, a, 77;", types={"a": "u32"}).render("llvm").constraints == "=r,r"
    with pytest.raises(PtxError, match="of your own"):
        Builder().input("a", own)
    with pytest.raises(PtxError, match="of your own"):
        asm("mov.b64 d, a;", types={"a": own})
    with pytest.raises(AttributeError):
        ptxasm.u32.bits = 64
