"""Spellings that the manual omits. Kernels rely on some; ptxas refuses their neighbours."""

import pytest

import ptxasm
from ptxasm import PtxError, shared_ptr
from tests.compilers import compiled
from tools.certify.cases import judged
from tools.ptxas import objections

MMA = "mma.sync.aligned.m16n8k16.row.col.f16.f16.f16.f16 {r0, r1}, "
FP8_ROW_SUM = (
    "mma.sync.aligned.m16n8k32.row.col.f32.e4m3.e4m3.f32 {f0, _, f1, _}, {r0, r1, r2, r3},"
    " {r4, r5}, {f2, 0., f3, 0.};"
)
TCGEN05 = "tcgen05.mma.cta_group::1.kind::f16 [r0], l0, l1, r1, "
TRY_CANCEL = "clusterlaunchcontrol.try_cancel.async.mbarrier::complete_tx::bytes.b128"

TAKEN = [
    MMA + "{r2, 0, r3, 0}, {0x3C003C00, r4}, {r5, r6};",
    TCGEN05 + "{0, r2, 0, 0}, p0;",
    "stmatrix.sync.aligned.m8n8.x2.shared.b16 [r0], {r1, 0};",
    "mov.v4.u32 {r0, r1, r2, _}, %clusterid;",
    f"{TRY_CANCEL} [r0], [r1];",
    "st.bulk.weak [r0], 16, 0;",
    "tcgen05.alloc.cta_group::1.sync.aligned.b32 [r0], 32;",
    "multimem.st.weak.global.f32 [l0], {r0};",
    "{ .reg .f16x2 t; set.gtu.u32.f16x2 t, r1, r2; and.b32 r0, t, r1; }",
    "vadd.u32.s32.s32.sat.min r0, r1, r2, r3;",
    "vabsdiff4.u32.u32.u32.add r0, r1, r2, r3;",
]
REFUSED = [
    MMA + "{r2, r3, r4, r5}, {r6, r7}, {0, 0};",
    TCGEN05 + "{0, 0, 0, 0}, p0;",
    "mov.v2.u32 {r0, r1}, %tid;",
    "mov.b64 l0, %tid;",
    "mov.v4.f32 {f0, f1, f2, f3}, %tid;",
    "mbarrier.arrive.expect_tx.b64 _, [r0], r1;",
    "atom.global.add.u32 {r0}, [l0], r1;",
    "red.global.add.u32 [l0], {r0};",
    "multimem.red.relaxed.sys.global.add.v2.f16x2 [l0], {3, r0};",
    "multimem.red.relaxed.sys.global.add.f32 [l0], {r0};",
    "multimem.st.relaxed.sys.s32 [l0], {r0};",
    "multimem.ld_reduce.relaxed.sys.add.u32 {r0}, [l0];",
    "st.async.release.gpu.b32 [l0], {r0};",
    "vadd4.u32.u32.u32 r0, r1, r2, 0;",
    FP8_ROW_SUM,
]


@pytest.mark.parametrize(
    ("target", "texts", "legal"),
    [("sm_100a", TAKEN, True), ("sm_100a", REFUSED, False), ("sm_89", [FP8_ROW_SUM], True)],
)
def test_the_catalogue_agrees_with_ptxas(target, texts, legal):
    for text, objection in zip(texts, objections(texts, target, "9.4", to_cubin=True), strict=True):
        needs = judged(text).needs
        assert (objection is None) == legal, (text, objection)
        assert bool(needs and needs.met_by(target, None)) == legal, text


def test_a_literal_in_a_fragment_keeps_its_bits():
    snippet = ptxasm.asm(MMA + "{r2, r3, r4, r5}, {0x3C003C00, r6}, {r7, r8};")
    assert str(0x3C003C00) in compiled(snippet, "llvm")
    with pytest.raises(PtxError, match="does not fit in 32 bits"):
        ptxasm.asm(MMA + "{r2, r3, r4, r5}, {0x13C003C00, r6}, {r7, r8};")


def test_a_whole_special_vector_is_read_in_order():
    text = "mov.v4.u32 {x, y, z, _}, %ctaid;"
    wanted = "mov.v4.u32 {$0, $1, $2, _}, {%ctaid.x, %ctaid.y, %ctaid.z, %ctaid.w};"
    assert ptxasm.asm(text).render("llvm").template == wanted
    assert ptxasm.check("mov.v4.u32 {$0, $1, $2, _}, %ctaid;", "=r,=r,=r") == []


def test_a_shared_pointer_is_still_no_generic_address():
    with pytest.raises(PtxError, match="generic"):
        ptxasm.asm("st.bulk [a], 16, 0;", types={"a": shared_ptr})


def test_a_fatal_statement_hides_no_late_objection_to_an_earlier_one():
    late = "mbarrier.arrive.expect_tx.b64 _, [r0], r1;"
    found = objections([late, "add.u32 r0, r1, r2;", "add r0 r1;"], "sm_90a", "9.4", to_cubin=True)
    assert [objection is None for objection in found] == [False, True, False]
