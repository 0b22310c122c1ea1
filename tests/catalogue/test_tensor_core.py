"""Tensor-core instructions: beside `cuda::ptx` and LLVM, and the faults that people ship."""

import re

import pytest

import ptxasm
from ptxasm import Builder, PtxError, b32, b64, f32, pred, tmem_ptr
from ptxasm.ops import classes_of, matrix, mma, sparse, tcgen05, wgmma, wmma
from tests.catalogue.second_source import Probes, intrinsic, wrapper
from tests.compilers import compiled

U32, U64, SHARED = "uint32_t", "uint64_t", "ptr addrspace(3)"
COLLECTIVE = "LLVM calls it pure, but a warp collective must not be dropped by some lanes only"
PRODUCT = {"d": U32, "a": U64, "b_desc": U64, "idesc": U32, "enable_input_d": "bool"}
SCALES = {"scale_a": U32, "scale_b": U32}
FRAGMENTS = {"d": "float[4]", "a": "i32[4]", "b": "i32[2]", "c": "float[4]"}
SELECTORS = {
    "scale_a_data": "i32", "selector_a": "i16[2]", "scale_b_data": "i32", "selector_b": "i16[2]",
}  # fmt: skip
HALF_MMA = mma.Mma(shape="m16n8k16", atype="f16", btype="f16")
NVFP4 = {"kind": "mxf4nvf4", "scale_vec": "4X", "atype": "e2m1", "btype": "e2m1", "stype": "ue4m3"}


def dense(shape, type, suffix, sizes, *, register="i32", sum=("f32", "float"), **fields):
    op = mma.Mma(shape=shape, atype=type, btype=type, dtype=sum[0], ctype=sum[0], **fields)
    a, b, c = sizes
    name = f"{shape}.row.col.{suffix}" if type != "b1" else f"xor.popc.{shape}.row.col.b1"
    return intrinsic(
        op, f"d = llvm.nvvm.mma.{name}(a, b, c)", effects_differ=COLLECTIVE,
        d=f"{sum[1]}[{c}]", a=f"{register}[{a}]", b=f"{register}[{b}]", c=f"{sum[1]}[{c}]",
    )  # fmt: skip


# fmt: off
PROBES = Probes(
    intrinsic(matrix.Ldmatrix(num=4, trans=True),
              "r = llvm.nvvm.ldmatrix.sync.aligned.m8n8.x4.trans.b16.p3(p)", r="i32[4]", p=SHARED),
    intrinsic(matrix.Ldmatrix(num=1, trans=True, shape="m16n16", type="b8"),
              "r = llvm.nvvm.ldmatrix.sync.aligned.m16n16.x1.trans.b8.p3(p)", r="i32[2]", p=SHARED),
    intrinsic(matrix.Stmatrix(num=2),
              "llvm.nvvm.stmatrix.sync.aligned.m8n8.x2.b16.p3(p, r)", r="i32[2]", p=SHARED),
    dense("m16n8k16", "bf16", "bf16", (4, 2, 4)),
    dense("m16n8k4", "tf32", "tf32", (2, 1, 4)),
    dense("m16n8k32", "s8", "s8", (4, 2, 4), sum=("s32", "i32")),
    dense("m8n8k128", "b1", "", (1, 1, 2), sum=("s32", "i32"), bit_op="xor"),
    dense("m8n8k4", "f64", "f64", (1, 1, 2), register="double", sum=("f64", "double")),
    intrinsic(mma.MmaSparse(shape="m16n8k16", atype="bf16", btype="bf16"),
              "d = llvm.nvvm.mma.sp.ordered.metadata.m16n8k16.row.col.bf16(a, b, c, e, f)",
              **{**FRAGMENTS, "a": "i32[2]"}, e="i32", f="i32 3", effects_differ=COLLECTIVE),
    intrinsic(mma.MmaBlockScale(shape="m16n8k64", **NVFP4),
              "d = llvm.nvvm.mma.block.scale.m16n8k64.row.col.mxf4nvf4.scale.4x.f32.e2m1.e2m1.f32"
              ".ue4m3(a, b, c, scale_a_data, selector_a, scale_b_data, selector_b)",
              **FRAGMENTS, **SELECTORS, effects_differ=COLLECTIVE),
    intrinsic(mma.MmaSparseBlockScale(shape="m16n8k128", **NVFP4),
              "d = llvm.nvvm.mma.sp.ordered.metadata.block.scale.m16n8k128.row.col.mxf4nvf4.scale"
              ".4x.f32.e2m1.e2m1.f32.ue4m3"
              "(a, b, c, e, f, scale_a_data, selector_a, scale_b_data, selector_b)",
              **{**FRAGMENTS, "b": "i32[4]"}, e="i32", f="i32 0", **SELECTORS,
              effects_differ=COLLECTIVE),
    intrinsic(wmma.Load(matrix="b", layout="col", shape="m8n32k16", type="s8", space="shared"),
              "r = llvm.nvvm.wmma.m8n32k16.load.b.col.stride.s8.p3(p, stride)",
              r="i32[4]", p=SHARED, stride="i32"),
    intrinsic(wmma.Store(layout="row", type="f32"),
              "llvm.nvvm.wmma.m16n16k16.store.d.row.stride.f32.p0(p, r, stride)",
              p="ptr", r="float[8]", stride="i32"),
    intrinsic(wmma.Mma(alayout="row", blayout="col", shape="m32n8k16", atype="bf16", btype="bf16"),
              "d = llvm.nvvm.wmma.m32n8k16.mma.row.col.bf16(a, b, c)",
              d="float[8]", a="i32[8]", b="i32[2]", c="float[8]", effects_differ=COLLECTIVE),
    intrinsic(wgmma.Fence(), "llvm.nvvm.wgmma.fence.sync.aligned()"),
    intrinsic(wgmma.CommitGroup(), "llvm.nvvm.wgmma.commit_group.sync.aligned()"),
    intrinsic(wgmma.WaitGroup(), "llvm.nvvm.wgmma.wait_group.sync.aligned(n)", n="i64 2"),
    wrapper(tcgen05.Alloc(cta_group=2), "tcgen05_alloc(cta_group_2, dst, n_cols)",
            dst="uint32_t*", n_cols=U32),
    wrapper(tcgen05.Dealloc(cta_group=1), "tcgen05_dealloc(cta_group_1, taddr, n_cols)",
            taddr=U32, n_cols=U32),
    wrapper(tcgen05.RelinquishAllocPermit(cta_group=1),
            "tcgen05_relinquish_alloc_permit(cta_group_1)"),
    wrapper(tcgen05.Commit(cta_group=2, multicast=True),
            "tcgen05_commit_multicast(cta_group_2, mbar, cta_mask)",
            mbar="uint64_t*", cta_mask="uint16_t"),
    wrapper(tcgen05.Cp(cta_group=1, shape="32x128b", multicast="warpx4"),
            "tcgen05_cp_32x128b_warpx4(cta_group_1, taddr, s_desc)", taddr=U32, s_desc=U64),
    wrapper(tcgen05.Shift(cta_group=1), "tcgen05_shift_down(cta_group_1, taddr)", taddr=U32),
    wrapper(tcgen05.WaitLd(), "tcgen05_wait_ld()"),
    wrapper(tcgen05.WaitSt(), "tcgen05_wait_st()"),
    wrapper(tcgen05.FenceBeforeThreadSync(), "tcgen05_fence_before_thread_sync()"),
    wrapper(tcgen05.FenceAfterThreadSync(), "tcgen05_fence_after_thread_sync()"),
    wrapper(tcgen05.Ld(shape="16x256b", num=2), "tcgen05_ld_16x256b(r, taddr)",
            results="r", r="uint32_t[8]", taddr=U32),
    wrapper(tcgen05.LdRed(shape="16x32bx2", num=2, op="max", type="u32"),
            "redval = tcgen05_ld_red_16x32bx2(op_max, r, taddr, n32_t<half_split_offset>{})",
            results="r", r="uint32_t[2]", redval=U32, taddr=U32, half_split_offset=6),
    wrapper(tcgen05.St(shape="16x32bx2", num=2),
            "tcgen05_st_16x32bx2(taddr, n32_t<half_split_offset>{}, r)",
            r="uint32_t[2]", taddr=U32, half_split_offset=6),
    wrapper(tcgen05.Mma(cta_group=1, kind="f16"),
            "tcgen05_mma(kind_f16, cta_group_1, d, a, b_desc, idesc, disable_output_lane, "
            "enable_input_d, n32_t<scale_input_d>{})",
            **PRODUCT, disable_output_lane="uint32_t[4]", scale_input_d=3),
    wrapper(tcgen05.Mma(cta_group=2, kind="tf32", a_in_tmem=True),
            "tcgen05_mma_tmem_a(kind_tf32, cta_group_2, d, a, b_desc, idesc, enable_input_d, "
            "n32_t<scale_input_d>{})", **{**PRODUCT, "a": U32}, scale_input_d=15),
    wrapper(tcgen05.MmaSparse(cta_group=1, kind="f16"),
            "tcgen05_mma_sp(kind_f16, cta_group_1, d, a, b_desc, sp_meta, idesc, enable_input_d)",
            **PRODUCT, sp_meta=U32),
    wrapper(tcgen05.MmaBlockScale(cta_group=1, kind="mxf4nvf4", scale_vectorsize="block16"),
            "tcgen05_mma_block_scale_block16(kind_mxf4nvf4, cta_group_1, d, a, b_desc, idesc, "
            "scale_a, scale_b, enable_input_d)", **PRODUCT, **SCALES),
    wrapper(tcgen05.MmaSparseBlockScale(cta_group=1, kind="mxf4", scale_vectorsize="block32"),
            "tcgen05_mma_sp_block_scale_block32(kind_mxf4, cta_group_1, d, a, b_desc, sp_meta, "
            "idesc, scale_a, scale_b, enable_input_d)", **PRODUCT, **SCALES, sp_meta=U32),
    wrapper(tcgen05.MmaWs(cta_group=1, kind="f16", collector="b0::fill"),
            "tcgen05_mma_ws_collector_b0_fill(cta_group_1, kind_f16, d, a, b_desc, idesc, "
            "enable_input_d, zero_column_mask_desc)", **PRODUCT, zero_column_mask_desc=U64),
    intrinsic(tcgen05.MmaWsSparse(cta_group=1, kind="f16", collector="b0::discard"),
              "llvm.nvvm.tcgen05.mma.ws.sp.shared"
              "(d, a, b_desc, idesc, enable_input_d, sp_meta, i32 0, i32 0, i32 0)",
              d="ptr addrspace(6)", a="i64", b_desc="i64", idesc="i32", enable_input_d="i1",
              sp_meta="ptr addrspace(6)"),
)
# fmt: on


@pytest.mark.parametrize("probe", PROBES, ids=str)
def test_second_source(probe):
    PROBES.check(probe)


def test_one_module_offers_every_tcgen05_class():
    assert {getattr(tcgen05, name) for name in tcgen05.__all__} == set(classes_of("tcgen05"))


def test_fourteen_registers_keep_their_numbers():
    template = HALF_MMA.asm().render("llvm").template
    assert re.findall(r"\$(\d+)", template) == [str(number) for number in range(14)]


def test_accumulating_in_place_ties_the_registers():
    b = Builder()
    acc = b.output("acc", f32, 4)
    b.emit(HALF_MMA(acc, b.input("a", b32, 4), b.input("b", b32, 2), acc))
    assert b.build().render("llvm").constraints == "=f,=f,=f,=f,r,r,r,r,r,r,0,1,2,3"


def test_vectors_of_constants_assemble():
    b = Builder()
    d, desc = b.input("d", tmem_ptr), b.input("desc", b64)
    b.emit(HALF_MMA(b.output("acc", f32, 4), (0,) * 4, (0,) * 2, (0.0,) * 4))
    b.emit(tcgen05.St(num=2)(d, (0, 0)))
    product = tcgen05.Mma(cta_group=1, kind="f16")
    b.emit(product(d, desc, desc, 0x8100010, True, disable_output_lane=(0,) * 4))
    assert "tcgen05.mma" in compiled(b.build(), "cuda", "sm_100a")


def test_unwanted_elements_can_be_sinks():
    text = (
        "ldmatrix.sync.aligned.m8n8.x4.shared.b16 {a0, _, a1, _}, [p];"
        "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {s0, _, s1, _}, {a0, a1}, {ones},"
        " {s0, 0., s1, 0.};"
    )
    assert "_" in compiled(ptxasm.asm(text), "llvm")


@pytest.mark.parametrize(
    ("wait", "loaded"), [(wgmma.WaitGroup()(0), f32), (tcgen05.WaitLd()(), b32)]
)
def test_a_wait_can_carry_its_registers(wait, loaded):
    b = Builder()
    acc = b.output("acc", loaded, 2)
    b.emit(wait)
    b.keep(acc)
    assert b.build().render("llvm").constraints.endswith(",0,1,~{memory}")


def test_mixed_cta_groups_are_refused():
    b = Builder()
    b.emit(tcgen05.Shift(cta_group=1)(b.input("taddr", tmem_ptr)))
    with pytest.raises(PtxError, match="cta_group"):
        b.emit(tcgen05.RelinquishAllocPermit(cta_group=2)())
        b.build()


def test_every_form_with_a_cta_group_states_it_and_has_no_default():
    grouped = [cls for cls in classes_of("tcgen05") if "cta_group" in cls.declaration.domains]
    assert len(grouped) == 12
    for cls in grouped:
        assert "cta_group" not in cls.declaration.defaults
        op = next(cls.forms())
        assert op.form.traits.agreements == [("cta_group", op.cta_group)]


def test_sparse_results_never_share_a_register_with_a_source():
    op = sparse.Spdecompress(elemsize="b16", idxsize="b2", spfactor="2:4", num=1)
    assert op.asm(guard=True).render("llvm").constraints.startswith("=&r,=&r,")
    b = Builder()
    data = b.output("data", b32, 2)
    with pytest.raises(PtxError, match="cannot be one of the sources"):
        b.emit(op(data, b.input("mdata", b32, 1), data[:1]))


def test_an_elected_lane_may_start_a_product_but_not_allocate():
    def under_election(instruction):
        b = Builder()
        leader = b.temp("leader", pred)
        b.emit("elect.sync _|leader, -1;")
        b.emit(instruction(b.input("taddr", tmem_ptr)), guard=leader)
        return b.build()

    product = tcgen05.Mma(cta_group=1, kind="f16")
    assert under_election(lambda d: product(d, 1, 2, 3, False)).supports("sm_100a")
    with pytest.raises(PtxError, match="aligned"):
        under_election(lambda taddr: tcgen05.Dealloc(cta_group=1)(taddr, 32))


_FP4 = (
    "mma.sync.aligned.m16n8k64.row.col.kind::mxf4.block_scale.f32.e2m1.e2m1.f32.ue8m0"
    " {d...}, {a...}, {b...}, {c...}"
)
_SPARSE = "mma.sp.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 {d...}, {a...}, {b...}, {c...}"


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("ldmatrix.sync.aligned.m8n8.x1.b16 {r}, [p]", {"types": {"p": "shared_ptr"}},
         "generic address.*shared::cta"),
        ("ldmatrix.sync.aligned.m8n8.x1.shared.b16 {r}, [p]", {"types": {"p": "generic_ptr"}},
         "shared::cta address.*generic"),
        ("tcgen05.shift.cta_group::1.down [p]", {"types": {"p": "shared_ptr"}}, "tmem address"),
        ("wgmma.fence.sync.aligned", {"target": "sm_100a"}, "needs sm_90a"),
        ("tcgen05.wait::ld.sync.aligned", {"target": "sm_100"}, "use sm_100a or sm_100f"),
        ("tcgen05.alloc.cta_group::1.sync.aligned.b32 [p], 96", {}, "32, 64, 128, 256 or 512"),
        ("tcgen05.dealloc.exclusive.cta_group::1.sync.aligned.b32 t, 576", {"target": "sm_100a"},
         "over 512 columns"),
        ("tcgen05.ld.sync.aligned.16x256b.x64.b32 {r...}, [t]", {}, "goes up to .x32"),
        ("mma.sync.aligned.m16n8k32.row.col.f32.bf16.bf16.f32", {}, ".m16n8k8 or .m16n8k16"),
        (f"{_FP4}, x, {{1, 0}}, y, {{0, 0}}", {}, "the byte in selector_a is 0 or 2, not 1"),
        (f"{_FP4}, x, {{0, 2}}, y, {{0, 3}}", {}, "the thread in selector_a is 0 or 1, not 2"),
        ("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {d, _}, {a}, {b}, {c...}", {}, "sink"),
        (f"{_SPARSE}, e, 2", {}, "0 or 1, not 2"),
    ],
)  # fmt: skip
def test_refusals_say_what_would_work(text, options, message):
    with pytest.raises(PtxError, match=message):
        ptxasm.asm(text, **options)
