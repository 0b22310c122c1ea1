"""Barriers, fences, warp collectives and launch control: a second source, and refusals."""

import re

import pytest

import ptxasm
from ptxasm import Effect, PtxError
from ptxasm.ops import barrier, control, fence, launch, warp
from tests.catalogue.second_source import Probes, intrinsic, wrapper

COUNTED = {"a": "i32", "b": "i32"}
MASKED = {"membermask": "i32"}
RESPONSE = {"try_cancel_response": "longlong2"}

PROBES = Probes(
    intrinsic(barrier.BarSync(), "llvm.nvvm.barrier.cta.sync.aligned.count(a, b)", **COUNTED),
    intrinsic(barrier.BarArrive(), "llvm.nvvm.barrier.cta.arrive.aligned.count(a, b)", **COUNTED),
    intrinsic(
        barrier.BarRed(op="popc"),
        "d = llvm.nvvm.barrier.cta.red.popc.aligned.count(a, b, c)",
        **COUNTED,
        c="i1",
        d="i32",
    ),
    intrinsic(barrier.Sync(), "llvm.nvvm.barrier.cta.sync.count(a, b)", **COUNTED),
    intrinsic(barrier.Arrive(), "llvm.nvvm.barrier.cta.arrive.count(a, b)", **COUNTED),
    intrinsic(
        barrier.Red(op="or"), "d = llvm.nvvm.barrier.cta.red.or.all(a, c)", a="i32", c="i1", d="i1"
    ),
    intrinsic(barrier.WarpSync(), "llvm.nvvm.bar.warp.sync(membermask)", **MASKED),
    intrinsic(
        barrier.ClusterArrive(sem="relaxed", aligned=True),
        "llvm.nvvm.barrier.cluster.arrive.relaxed.aligned()",
    ),
    intrinsic(barrier.ClusterWait(), "llvm.nvvm.barrier.cluster.wait()"),
    intrinsic(fence.Membar(level="gl"), "llvm.nvvm.membar.gl()"),
    wrapper(fence.Fence(sem="acquire", scope="gpu"), "fence(sem_acquire, scope_gpu)"),
    wrapper(fence.MbarrierInit(), "fence_mbarrier_init(sem_release, scope_cluster)"),
    wrapper(
        fence.SyncRestrict(sem="release"),
        "fence_sync_restrict(sem_release, space_shared, scope_cluster)",
    ),
    wrapper(fence.ProxyAlias(), "fence_proxy_alias()"),
    wrapper(fence.ProxyAlias(sem="release"), "fence_proxy_alias(sem_release)"),
    wrapper(
        fence.ProxyAsyncReleaseReads(),
        "fence_proxy_async_generic_sync_restrict(sem_release, space_cluster, scope_cluster)",
    ),
    wrapper(fence.ProxyAsync(space="global"), "fence_proxy_async(space_global)"),
    wrapper(
        fence.ProxyAsyncSyncRestrict(sem="acquire"),
        "fence_proxy_async_generic_sync_restrict(sem_acquire, space_cluster, scope_cluster)",
    ),
    wrapper(
        fence.ProxyFabric(proxykinds="generic::fabric", sem="release"),
        "fence_proxy_generic_fabric_alias(sem_release)",
    ),
    intrinsic(
        fence.ProxyTensormapRelease(scope="gpu"),
        "llvm.nvvm.fence.proxy.tensormap_generic.release.gpu()",
    ),
    intrinsic(
        fence.ProxyTensormapAcquire(scope="sys"),
        "llvm.nvvm.fence.proxy.tensormap_generic.acquire.sys(addr, size)",
        addr="ptr",
        size="i32 128",
    ),
    intrinsic(
        warp.Shfl(mode="down"),
        "d, p = llvm.nvvm.shfl.sync.down.i32p(membermask, a, b, c)",
        **MASKED,
        **COUNTED,
        c="i32",
        d="i32",
        p="i1",
    ),
    intrinsic(
        warp.Vote(mode="ballot"),
        "d = llvm.nvvm.vote.ballot.sync(membermask, a)",
        **MASKED,
        a="i1",
        d="i32",
    ),
    intrinsic(
        warp.MatchAny(),
        "d = llvm.nvvm.match.any.sync.i32(membermask, a)",
        **MASKED,
        a="i32",
        d="i32",
    ),
    intrinsic(
        warp.MatchAll(type="b64"),
        "d, p = llvm.nvvm.match.all.sync.i64p(membermask, a)",
        **MASKED,
        a="i64",
        d="i32",
        p="i1",
    ),
    intrinsic(warp.Activemask(), "d = llvm.nvvm.activemask()", d="i32"),
    intrinsic(
        warp.Redux(op="min", type="u32"),
        "dst = llvm.nvvm.redux.sync.umin(src, membermask)",
        **MASKED,
        src="i32",
        dst="i32",
    ),
    intrinsic(
        warp.Redux(op="max", type="f32", abs=True, nan=True),
        "dst = llvm.nvvm.redux.sync.fmax.abs.NaN(src, membermask)",
        **MASKED,
        src="float",
        dst="float",
    ),
    intrinsic(warp.Elect(), "d, p = llvm.nvvm.elect.sync(membermask)", **MASKED, d="i32", p="i1"),
    intrinsic(launch.LaunchDependents(), "llvm.nvvm.griddepcontrol.launch.dependents()"),
    intrinsic(launch.Wait(), "llvm.nvvm.griddepcontrol.wait()"),
    wrapper(
        launch.TryCancel(multicast=True),
        "clusterlaunchcontrol_try_cancel_multicast(addr, mbar)",
        addr="void*",
        mbar="uint64_t*",
    ),
    intrinsic(
        launch.IsCanceled(),
        "p = llvm.nvvm.clusterlaunchcontrol.query_cancel.is_canceled(try_cancel_response)",
        p="i1",
        try_cancel_response="i128",
    ),
    intrinsic(
        launch.GetFirstCtaidDim(dimension="y"),
        "d = llvm.nvvm.clusterlaunchcontrol.query_cancel.get_first_ctaid.y(try_cancel_response)",
        d="i32",
        try_cancel_response="i128",
    ),
    wrapper(
        launch.GetFirstCtaid(),
        "clusterlaunchcontrol_query_cancel_get_first_ctaid(d, try_cancel_response)",
        **RESPONSE,
        d="uint32_t[4]",
        results="d",
    ),
    intrinsic(
        control.SetmaxnregDec(),
        "llvm.nvvm.setmaxnreg.dec.sync.aligned.u32(reg_count)",
        reg_count="i32 40",
    ),
    intrinsic(
        control.Nanosleep(),
        "llvm.nvvm.nanosleep(t)",
        t="i32",
        effects_differ="A thread sleeps by itself, and the manual gives sleep no memory ordering.",
    ),
)


@pytest.mark.parametrize("probe", PROBES, ids=str)
def test_second_source(probe):
    PROBES.check(probe)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("bar.sync 16;", {}, "0 to 15, not 16"),
        ("bar.sync 1, 0;", {}, "32.*1024.*not 0"),
        ("bar.arrive 1, 48;", {}, "not 48"),
        ("bar.arrive.cta 1, 64;", {}, r"starts with bar\.cta\.arrive"),
        ("setmaxnreg.inc.sync.aligned.u32 25;", {}, "24.*256.*not 25"),
        ("fence.proxy.tensormap::generic.acquire.gpu [map], 64;", {}, "it takes 128, not 64"),
        ("fence.acquire.sync_restrict::shared::cta.cluster;", {}, "shared::cluster"),
        ("redux.sync.add.f32 d, a, -1;", {}, r"\.add takes \.u32 or \.s32"),
        ("redux.sync.min.f32 d, a, -1;", {"target": "sm_100"}, "use sm_100a or sm_100f"),
        ("match.all.sync.b32 _|_, a, -1;", {}, "only one"),
    ],
)
def test_refusal_names_its_cause(text, options, message):
    with pytest.raises(PtxError) as refusal:
        ptxasm.asm(text, **options)
    assert re.search(message, refusal.value.message)


@pytest.mark.parametrize("aligned", ["bar.sync 0", "bar.arrive 1, 64", "barrier.sync.aligned 0"])
def test_an_elected_lane_cannot_run_an_aligned_barrier(aligned):
    with pytest.raises(PtxError, match="lane"):
        ptxasm.asm(f"elect.sync _|p, -1; @p {aligned};")


def test_an_elected_lane_can_meet_the_others_at_an_unaligned_barrier():
    text = "elect.sync _|p, -1; @p barrier.sync 0; @!p barrier.sync 0;"
    assert ptxasm.asm(text).render("llvm").convergent


def test_every_arrival_counts():
    arrivals = barrier.BarArrive(), barrier.Arrive(), barrier.ClusterArrive(), launch.TryCancel()
    assert all(Effect.ONCE in op.effects for op in arrivals)
