"""Descriptors that ptxas takes and the hardware does not (PTX 9.4, 9.7.18.4 and 9.7.18.10)."""

import pytest

from ptxasm import PtxError, asm, idioms
from ptxasm.descriptors import BlockScaleDescriptor, InstructionDescriptor, SharedDescriptor
from ptxasm.ops import tcgen05, tensormap

TYPES = {
    "tf32": ("tf32", "f32"), "f16": ("bf16", "f32"), "f8f6f4": ("e2m1", "f32"), "i8": ("s8", "s32"),
    "ti16": ("s1z4m11", "s32"), "mxf8f6f4": ("e2m1", "ue8m0"), "mxf4": ("e2m1", "ue8m0"),
    "mxf4nvf4": ("e2m1", "ue4m3"),
}  # fmt: skip
#: Pairs in which the first kind's descriptor is, bit for bit, also one of the second.
ALIKE = {("f16", "f8f6f4"), ("mxf4", "mxf8f6f4"), ("mxf4", "mxf4nvf4"), ("mxf4nvf4", "f8f6f4")}


def descriptor(kind, **fields):
    type, other = TYPES[kind]
    fields = {"cta_group": 1, "m": 128, "n": 64, "atype": type, "btype": type} | fields
    if kind.startswith("mx"):
        return BlockScaleDescriptor(kind=kind, **{"stype": other} | fields)
    return InstructionDescriptor(kind=kind, dtype=other, **fields)


def product(kind):
    if not kind.startswith("mx"):
        return tcgen05.Mma(cta_group=1, kind=kind)
    size = "block16" if kind == "mxf4nvf4" else "block32"
    return tcgen05.MmaBlockScale(cta_group=1, kind=kind, scale_vectorsize=size)


@pytest.mark.parametrize("used", TYPES)
@pytest.mark.parametrize("made", TYPES)
def test_a_constant_idesc_suits_only_its_own_kind(made, used):
    idesc = {"idesc": descriptor(made).encode()}
    if made == used or (made, used) in ALIKE:
        assert str(idesc["idesc"]) in product(used).asm(constants=idesc).render("ptx").code
        return
    with pytest.raises(PtxError, match=rf"idesc.*\(kind='{used}'"):
        product(used).asm(constants=idesc)
    with pytest.raises(PtxError, match="idesc"):
        product(used).asm().specialize(idesc)


def test_a_literal_idesc_is_checked_too():
    with pytest.raises(PtxError, match="atype of idesc is not tf32"):
        asm("tcgen05.mma.cta_group::1.kind::tf32 [d], a, b, 0x08400490, 1;")


@pytest.mark.parametrize(
    ("op", "fields", "words"),
    [
        (tcgen05.Mma, {"sparse": True}, "give sparse=False"),
        (tcgen05.MmaWs, {"sparse": True, "ws": True}, "give sparse=False"),
        (tcgen05.MmaSparse, {}, "give sparse=True"),
        (tcgen05.MmaWsSparse, {"ws": True}, "give sparse=True"),
        (tcgen05.Mma, {"cta_group": 2, "m": 256}, "m=256"),
    ],
)
def test_a_constant_idesc_has_the_sparsity_and_the_rows_of_its_instruction(op, fields, words):
    with pytest.raises(PtxError, match=words):
        op(cta_group=1, kind="f16").asm(constants={"idesc": descriptor("f16", **fields).encode()})


@pytest.mark.parametrize("kind", ["i8", "f8f6f4"])
def test_8_bit_kinds_have_no_sparsity_selector(kind):
    plain, op = descriptor(kind, sparse=True), tcgen05.MmaSparse(cta_group=1, kind=kind)
    assert op.asm(constants={"idesc": plain.encode()}).supports("sm_100a")
    for make in (
        lambda: descriptor(kind, sparse=True, sparsity_selector=1),
        lambda: plain.asm("sparsity_selector"),
        lambda: op.asm(constants={"idesc": plain.encode() | 2}),
    ):
        with pytest.raises(PtxError, match=f"sparsity_selector.* 0 for .?kind::{kind}"):
            make()


@pytest.mark.parametrize("size", ["block32", "scale_vec::2X"])
def test_ue4m3_scales_for_32_elements_need_sm_107(size):
    op = tcgen05.MmaBlockScale(cta_group=1, kind="mxf4nvf4", scale_vectorsize=size)
    idesc = {"idesc": descriptor("mxf4nvf4").encode()}
    assert op.asm(constants=idesc).supports("sm_107a")
    with pytest.raises(PtxError, match=r"ue4m3 scales without \.block16"):
        op.asm(constants=idesc, target="sm_100a")
    assert product("mxf4nvf4").asm(constants=idesc).supports("sm_100a")


@pytest.mark.parametrize("side", "ab")
@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("swizzle", [0, 32, 64, 128, "128_atom32"])
@pytest.mark.parametrize("kind", ["tf32", "f16", "i8"])
def test_only_transposed_tf32_has_atoms_of_32_bytes(kind, swizzle, transposed, side):
    tiles = dict.fromkeys("ab", SharedDescriptor(leading=16, stride=1024, swizzle=128))
    tiles[side] = SharedDescriptor(leading=1024, stride=512, swizzle=swizzle)
    shape = descriptor(kind, **{f"transpose_{side}": transposed})
    if (swizzle == "128_atom32") == (kind == "tf32" and transposed):
        assert f"kind::{kind}" in idioms.tcgen05_product(shape, **tiles).render("ptx").code
    else:
        with pytest.raises(PtxError, match=f'"128_atom32", but {side} is'):
            idioms.tcgen05_product(shape, **tiles)


def test_a_tensor_map_has_four_strides_for_five_dimensions():
    stride, size = (tensormap.ReplaceDim(field=field) for field in ("global_stride", "global_dim"))
    assert ", 3, " in stride.asm(constants={"ord": 3}).render("ptx").code
    assert ", 4, " in size.asm(constants={"ord": 4}).render("ptx").code
    with pytest.raises(PtxError, match=r"it takes 0.* 3, not 4"):
        stride.asm(constants={"ord": 4})
