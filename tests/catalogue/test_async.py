"""Asynchronous copies and mbarriers: operands and effects by a second source, and refusals."""

import re

import pytest

import ptxasm
from ptxasm import Builder, PtxError, generic_ptr, pred, s32, shared_ptr
from ptxasm.ops import bulk, cp_async, mbarrier, tma
from tests.catalogue.second_source import Probes, intrinsic, wrapper
from tools.ptxas import objections

U16, U32, U64, BAR, ANY = "uint16_t", "uint32_t", "uint64_t", "uint64_t*", "void*"
SHARED, CLUSTER, GLOBAL = "ptr addrspace(3)", "ptr addrspace(7)", "ptr addrspace(1)"
LOCAL = {"scope": "cta", "space": "shared::cta"}
REMOTE = {"scope": "cluster", "space": "shared::cluster", "multicast": True}
REPORTING = {"phase_type": "primary", "sem": "acquire", **LOCAL}
REPORT = {
    "wait_complete": "bool",
    "report_predicate": "bool",
    "report_value": "uint8_t",
    "addr": BAR,
    "results": "report_predicate report_value",
}
PRIMARY = "mbarrier_phase_primary, sem_acquire, scope_cta, report_predicate, report_value, addr"
BYTES = {"dst": ANY, "src": ANY, "size": U32}
BOX = {"tensor_map": ANY, "coords": "int32_t[3]"}
OVERRIDDEN = {"dim": 3, "override_address": True, "override_attribute": "global_dim_stride"}
OVERRIDES = {
    **BOX,
    "global_address": ANY,
    "tensor_size": "uint16_t[3]",
    "lower_stride": "uint32_t[2]",
    "upper_stride": U16,
}
PLACE = "tensor_map, global_address, tensor_size, lower_stride, upper_stride, coords"

MBARRIER = (
    wrapper(mbarrier.Init(), "mbarrier_init(addr, count)", addr=BAR, count=U32),
    wrapper(mbarrier.Inval(), "mbarrier_inval(addr)", addr=BAR),
    wrapper(
        mbarrier.Arrive(space="shared::cta"),
        "state = mbarrier_arrive(addr, count)",
        state=U64,
        addr=BAR,
        count=U32,
    ),
    wrapper(
        mbarrier.Arrive(no_complete=True),
        "state = mbarrier_arrive_no_complete(addr, count)",
        state=U64,
        addr=BAR,
        count=U32,
    ),
    wrapper(
        mbarrier.Arrive(sem="release", **REMOTE),
        "mbarrier_arrive_multicast_32b("
        "sem_release, scope_cluster, space_cluster, addr, count, cta_mask)",
        addr=BAR,
        count=U32,
        cta_mask=U32,
    ),
    wrapper(
        mbarrier.ArriveDrop(sem="release", **LOCAL),
        "state = mbarrier_arrive_drop(sem_release, scope_cta, space_shared, addr, count)",
        state=U64,
        addr=BAR,
        count=U32,
    ),
    wrapper(
        mbarrier.ArriveExpectTx(sem="release", **LOCAL),
        "state = mbarrier_arrive_expect_tx(sem_release, scope_cta, space_shared, addr, tx_count)",
        state=U64,
        addr=BAR,
        tx_count=U32,
    ),
    wrapper(
        mbarrier.ArriveDropExpectTx(sem="release", **REMOTE),
        "mbarrier_arrive_drop_expect_tx_multicast("
        "sem_release, scope_cluster, space_cluster, addr, tx_count, cta_mask)",
        addr=BAR,
        tx_count=U32,
        cta_mask=U32,
    ),
    wrapper(
        mbarrier.ExpectTx(sem="relaxed", **LOCAL),
        "mbarrier_expect_tx(sem_relaxed, scope_cta, space_shared, addr, tx_count)",
        addr=BAR,
        tx_count=U32,
    ),
    wrapper(
        mbarrier.CompleteTx(sem="relaxed", **REMOTE),
        "mbarrier_complete_tx_multicast_32b("
        "sem_relaxed, scope_cluster, space_cluster, addr, tx_count, cta_mask)",
        addr=BAR,
        tx_count=U32,
        cta_mask=U32,
    ),
    wrapper(
        mbarrier.TestWait(**REPORTING),
        f"wait_complete = mbarrier_test_wait({PRIMARY}, state)",
        **REPORT,
        state=U64,
    ),
    wrapper(
        mbarrier.TestWaitParity(),
        "wait_complete = mbarrier_test_wait_parity(addr, phase_parity)",
        wait_complete="bool",
        addr=BAR,
        phase_parity=U32,
    ),
    wrapper(
        mbarrier.TryWait(space="shared::cta"),
        "wait_complete = mbarrier_try_wait(addr, state, suspend_time_hint)",
        wait_complete="bool",
        addr=BAR,
        state=U64,
        suspend_time_hint=U32,
    ),
    wrapper(
        mbarrier.TryWaitParity(**REPORTING),
        f"wait_complete = mbarrier_try_wait_parity({PRIMARY}, phase_parity, suspend_time_hint)",
        **REPORT,
        phase_parity=U32,
        suspend_time_hint=U32,
    ),
    wrapper(
        mbarrier.CheckLayout(layout="v1"),
        "p = mbarrier_check_layout(layout_v1, addr)",
        p="bool",
        addr=BAR,
    ),
    intrinsic(
        mbarrier.PendingCount(),
        "count = llvm.nvvm.mbarrier.pending.count(state)",
        effects_differ="It only decodes a register, yet LLVM calls it convergent.",
        count="i32",
        state="i64",
    ),
)
CP_ASYNC = (
    intrinsic(
        cp_async.Copy(cop="cg"),
        "llvm.nvvm.cp.async.cg.shared.global.16.s(dst, src, src_size)",
        dst=SHARED,
        src=GLOBAL,
        src_size="i32",
    ),
    intrinsic(cp_async.CommitGroup(), "llvm.nvvm.cp.async.commit.group()"),
    intrinsic(cp_async.WaitGroup(), "llvm.nvvm.cp.async.wait.group(n)", n="i32 3"),
    intrinsic(cp_async.WaitAll(), "llvm.nvvm.cp.async.wait.all()"),
    intrinsic(
        cp_async.MbarrierArrive(noinc=True),
        "llvm.nvvm.cp.async.mbarrier.arrive.noinc.shared(addr)",
        addr=SHARED,
        effects_differ="Each thread arrives by itself, yet LLVM calls it convergent.",
    ),
)
BULK = (
    intrinsic(
        bulk.Load(multicast=True, cache_hint=True),
        "llvm.nvvm.cp.async.bulk.global.to.shared.cluster("
        "dst, mbar, src, size, cta_mask, cache_policy, i1 1, i1 1)",
        dst=CLUSTER,
        mbar=SHARED,
        src=GLOBAL,
        size="i32",
        cta_mask="i16",
        cache_policy="i64",
    ),
    wrapper(
        bulk.Load(space="shared::cta", ignore_oob=True),
        "cp_async_bulk_ignore_oob("
        "space_shared, space_global, dst, src, size, ignore_bytes_left, ignore_bytes_right, mbar)",
        **BYTES,
        ignore_bytes_left=U32,
        ignore_bytes_right=U32,
        mbar=BAR,
    ),
    intrinsic(
        bulk.Store(cache_hint=True, cp_mask=True),
        "llvm.nvvm.cp.async.bulk.shared.cta.to.global.bytemask("
        "dst, src, size, cache_policy, i1 1, byte_mask)",
        dst=GLOBAL,
        src=SHARED,
        size="i32",
        cache_policy="i64",
        byte_mask="i16",
    ),
    wrapper(
        bulk.CopyToCluster(),
        "cp_async_bulk(space_cluster, space_shared, dst, src, size, mbar)",
        **BYTES,
        mbar=BAR,
    ),
    wrapper(
        bulk.Reduce(op="add", type="f32"),
        "cp_reduce_async_bulk(space_global, space_shared, op_add, dst, src, size)",
        dst="float*",
        src="float*",
        size=U32,
    ),
    wrapper(
        bulk.ReduceToCluster(op="inc", type="u32"),
        "cp_reduce_async_bulk(space_cluster, space_shared, op_inc, dst, src, size, mbar)",
        dst="uint32_t*",
        src="uint32_t*",
        size=U32,
        mbar=BAR,
    ),
    intrinsic(
        bulk.Prefetch(cache_hint=True),
        "llvm.nvvm.cp.async.bulk.prefetch.L2(src, size, cache_policy, i1 1)",
        src=GLOBAL,
        size="i32",
        cache_policy="i64",
    ),
    intrinsic(bulk.CommitGroup(), "llvm.nvvm.cp.async.bulk.commit.group()"),
    intrinsic(bulk.WaitGroup(read=True), "llvm.nvvm.cp.async.bulk.wait.group.read(n)", n="i32 2"),
)
TENSOR = (
    intrinsic(
        tma.Load(dim=4, load_mode="im2col", multicast=True, cta_group=2, cache_hint=True),
        "llvm.nvvm.cp.async.bulk.tensor.g2s.im2col.4d("
        "dst, mbar, tensor_map, coords, im2col_info, cta_mask, cache_policy, i1 1, i1 1, i32 2)",
        dst=CLUSTER,
        mbar=SHARED,
        tensor_map="ptr",
        coords="i32[4]",
        im2col_info="i16[2]",
        cta_mask="i16",
        cache_policy="i64",
    ),
    wrapper(
        tma.Load(
            **OVERRIDDEN,
            load_mode="tile",
            multicast="multicast::cluster::32b",
            cta_group=1,
            report="disabled",
        ),
        "cp_async_bulk_tensor_multicast_32b_override(space_cluster, space_global, cta_group_1, "
        f"mbarrier_report_disabled, dst, {PLACE}, mbar, cta_mask)",
        **OVERRIDES,
        dst=ANY,
        mbar=BAR,
        cta_mask=U32,
    ),
    intrinsic(
        tma.Store(dim=2, load_mode="tile::scatter4", cache_hint=True),
        "llvm.nvvm.cp.async.bulk.tensor.s2g.tile.scatter4.2d("
        "src, tensor_map, coords, cache_policy, i1 1)",
        src=SHARED,
        tensor_map="ptr",
        coords="i32[5]",
        cache_policy="i64",
    ),
    wrapper(
        tma.Reduce(**OVERRIDDEN, op="min", load_mode="tile"),
        f"cp_reduce_async_bulk_tensor_override(space_global, space_shared, op_min, {PLACE}, src)",
        **OVERRIDES,
        src=ANY,
    ),
    intrinsic(
        tma.Prefetch(dim=3, load_mode="im2col::w", cache_hint=True),
        "llvm.nvvm.cp.async.bulk.tensor.prefetch.im2col.w.3d("
        "tensor_map, coords, im2col_info, cache_policy, i1 1)",
        tensor_map="ptr",
        coords="i32[3]",
        im2col_info="i16[2]",
        cache_policy="i64",
    ),
)
PROBES = Probes(*MBARRIER, *CP_ASYNC, *BULK, *TENSOR)


@pytest.mark.parametrize("probe", PROBES, ids=str)
def test_second_source(probe):
    PROBES.check(probe)


LOAD = "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
STORE = "cp.async.bulk.tensor.2d.global.shared::cta.bulk_group"


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("mbarrier.ival.shared.b64 [bar];", {}, "did you mean mbarrier.inval"),
        ("mbarrier.init.shared.b64 [bar], 0;", {}, "1 to 1048575, not 0"),
        ("mbarrier.init.layout::v1.shared.b64 [bar], 512;", {}, "1 to 511, not 512"),
        ("mbarrier.expect_tx.shared.b64 [bar], n;", {"types": {"n": "b64"}}, "64 bits, not 32"),
        ("mbarrier.inval.shared.b64 [bar];", {"types": {"bar": "generic_ptr"}}, "shared.*generic"),
        ("mbarrier.inval.shared.b64 [bar];", {"types": {"bar": "cluster_ptr"}}, "cta.*cluster"),
        ("mbarrier.arrive.shared::cluster.b64 s, [bar];", {}, "use the sink _"),
        ("mbarrier.arrive.shared.b64 s, [bar], 2;", {"target": "sm_80"}, "without .noComplete"),
        ("mbarrier.try_wait.parity.shared.b64 p, [bar], 2;", {}, "0 or 1, not 2"),
        (
            "cp.async.mbarrier.arrive.b64 [bar];",
            {"types": {"bar": "shared_ptr"}},
            "generic.*shared",
        ),
        ("cp.async.cg.shared.global [dst], [src], 8;", {}, "it takes 16, not 8"),
        ("cp.async.ca.shared.global [dst], [src], 4, 8;", {}, r"at most cp_size \(4\)"),
        ("cp.async.bulk.global.shared::cta.bulk_group [dst], [src], 24;", {}, "16.*not 24"),
        (f"{LOAD} [dst], [map, {{x, y, z}}], [bar];", {}, "2 registers, not 3"),
        (f"{LOAD}.multicast::cluster [dst], [map, {{x, y}}], [bar], 70000;", {}, "16 bits"),
        (f"{LOAD}.im2col [dst], [map, {{x, y}}], [bar];", {}, "3 dimensions or more"),
        (LOAD.replace("::cluster", "::cta"), {"ptx": "8.5"}, "needs PTX 8.6"),
        (f"{STORE} [map, {{-1, y}}], [src];", {}, "not -1"),
        (f"{STORE}.im2col::w [map, {{x, y}}], [src];", {}, "im2col::w|bulk_group"),
    ],
)
def test_refusal_names_its_cause(text, options, message):
    with pytest.raises(PtxError) as refusal:
        ptxasm.asm(text, **options)
    assert re.search(message, refusal.value.message)


def test_an_unwanted_state_is_the_sink():
    assert mbarrier.Arrive().asm().render("llvm").template == "mbarrier.arrive.shared.b64 _, [$0];"


def test_the_fourth_operand_of_cp_async_is_told_by_its_type():
    text = "cp.async.ca.shared.global [dst], [src], 8, x;"
    size, flag = ptxasm.asm(text), ptxasm.asm(text, types={"x": "pred"})
    assert size.render("llvm").constraints == "r,l,r,~{memory}"
    assert flag.render("llvm").constraints == "r,l,b,~{memory}"
    assert size.supports("sm_80", "7.0")
    assert not flag.supports("sm_80", "7.4")


def test_a_guarded_tensor_load_is_numbered_by_declaration():
    b = Builder()
    dst, tensor_map = b.input("dst", shared_ptr), b.input("tensor_map", generic_ptr)
    bar, coords = b.input("bar", shared_ptr), b.input("coords", s32, 2)
    b.emit(tma.Load(dim=2)(dst, tensor_map, coords, bar), guard=b.input("leader", pred))
    rendered = b.build().render("llvm")
    assert rendered.template == f"@$5 {LOAD} [$0], [$1, {{$3, $4}}], [$2];"
    assert rendered.constraints == "r,l,r,r,r,b,~{memory}"
    assert rendered.convergent


def test_the_offset_of_a_wide_im2col_is_narrower_than_its_halo():
    b, op = Builder(), tma.Prefetch(dim=3, load_mode="im2col::w")
    box = b.input("tensor_map", generic_ptr), b.input("coords", s32, 3)
    b.emit(op(*box, im2col_info=(511, 31)))
    assert b.build().render("ptx").code.endswith("{511, 31};")
    with pytest.raises(PtxError, match="0 to 31, not 32"):
        op(*box, im2col_info=(0, 32))


def test_a_tensor_load_need_not_share_the_cta_group_of_tcgen05():
    text = (
        f"{LOAD}.cta_group::2 [r0], [l0, {{r1, r2}}], [r3];"
        "tcgen05.relinquish_alloc_permit.cta_group::1.sync.aligned;"
    )
    assert objections([text], "sm_100a", "8.6", to_cubin=True) == [None]
    assert ptxasm.asm(text).supports("sm_100a", "8.6")
