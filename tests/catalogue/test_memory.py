"""Loads, stores, atomics, addresses, caches, tensor maps, multimem and fabric."""

import re

import pytest

import ptxasm
from ptxasm import Builder, Effect, PtxError, cluster_ptr, shared_ptr, u32
from ptxasm.ops import (
    address,
    atomic,
    cache,
    fabric,
    fabric_tensor,
    load,
    multimem,
    store,
    tensormap,
)
from tests.catalogue.second_source import Probes, intrinsic, wrapper

U32, U64, WORD, BAR, ANY = "uint32_t", "uint64_t", "uint32_t*", "uint64_t*", "void*"
SYS = "space_shared, sem_relaxed, scope_sys"
TO = {"dst_le_id": U32, "dst_data_off": U64, "src": WORD, "size": U32, "bar": BAR}
FROM = {"dst": WORD, "src_le_id": U32, "src_data_off": U64, "size": U32, "bar": BAR}
BOX = {
    "tensor_map": ANY, "le_id": U32, "data_off": U64, "coords": "int32_t[3]", "mbar": BAR,
    "tensor_size": "uint16_t[3]", "lower_stride": "uint32_t[2]", "upper_stride": "uint16_t",
}  # fmt: skip
EXTENT = "tensor_size, lower_stride, upper_stride, coords"
STRIDED = {"dim": 3, "load_mode": "tile", "override_attribute": "global_dim_stride"}

PROBES = Probes(
    wrapper(
        load.Ld(type="b32", cache_hint=True),
        "d = ld_L2_cache_hint(space_global, a, cache_policy)",
        d=U32,
        a=WORD,
        cache_policy=U64,
    ),
    wrapper(
        load.LdGlobalNc(type="b64", l1_eviction="no_allocate", cache_hint=True, prefetch_size=256),
        "d = ld_nc_L1_no_allocate_L2_cache_hint_L2_256B(space_global, a, cache_policy)",
        d=U64,
        a=BAR,
        cache_policy=U64,
    ),
    intrinsic(
        load.Ldu(type="b32"),
        "d = llvm.nvvm.ldu.global.i.i32.p1(a, i32 4)",
        d="i32",
        a="ptr addrspace(1)",
    ),
    wrapper(
        store.St(type="b64", cache_hint=True),
        "st_L2_cache_hint(space_global, a, b, cache_policy)",
        a=BAR,
        b=U64,
        cache_policy=U64,
    ),
    wrapper(
        store.StAsync(type="b32", vec=4, weak=True),
        "st_async(a, b, mbar)",
        a=WORD,
        b="uint32_t[4]",
        mbar=BAR,
    ),
    wrapper(store.StBulk(weak=True), "st_bulk(a, size, n32_t<0>{})", a=ANY, size=U64),
    intrinsic(
        atomic.Atom(op="add", type="u32", scope="cta", space=None),
        "d = llvm.nvvm.atomic.add.gen.i.cta.i32.p0(a, b)",
        d="i32",
        a="ptr",
        b="i32",
        opcode="atom.cta.add.s32",
    ),
    intrinsic(
        atomic.Exch(type="b32", scope="sys", space=None),
        "d = llvm.nvvm.atomic.exch.gen.i.sys.i32.p0(a, b)",
        d="i32",
        a="ptr",
        b="i32",
    ),
    wrapper(
        atomic.Cas(type="b32", space=None, sem="relaxed", scope="gpu"),
        "d = atomicCAS(a, b, c)",
        d=U32,
        a=WORD,
        b=U32,
        c=U32,
    ),
    wrapper(
        atomic.RedAsync(op="min", type="u32"),
        "red_async(op_min, a, b, mbar)",
        a=WORD,
        b=U32,
        mbar=BAR,
    ),
    wrapper(
        multimem.LdReduce(op="add", type="u32", sem="weak"),
        "d = multimem_ld_reduce(sem_weak, op_add, a)",
        d=U32,
        a=WORD,
    ),
    wrapper(multimem.St(type="b64", sem="weak"), "multimem_st(sem_weak, a, b)", a=BAR, b=U64),
    wrapper(
        multimem.Red(op="max", type="u64", sem="release", scope="sys"),
        "multimem_red(sem_release, scope_sys, op_max, a, b)",
        a=BAR,
        b=U64,
    ),
    wrapper(cache.Prefetch(level="L1::32B"), "prefetch_L1_32B(a)", a=ANY),
    wrapper(cache.PrefetchTensormap(), "prefetch_tensormap(a)", a=ANY),
    intrinsic(cache.Prefetchu(), "llvm.nvvm.prefetchu.L1(a)", a="ptr"),
    intrinsic(
        cache.ApplyPriority(),
        "llvm.nvvm.applypriority.global.L2.evict.normal(a, i64 128)",
        a="ptr addrspace(1)",
    ),
    wrapper(
        cache.ApplyPriorityBulk(),
        "applypriority_async_bulk_L2_evict_normal(a, size)",
        a=ANY,
        size=U32,
    ),
    intrinsic(cache.Discard(), "llvm.nvvm.discard.global.L2(a, i64 128)", a="ptr addrspace(1)"),
    wrapper(address.Cvta(space="shared"), "p = __cvta_shared_to_generic(a)", p=ANY, a=U64),
    wrapper(address.CvtaTo(space="shared"), "p = __cvta_generic_to_shared(a)", p=U64, a=ANY),
    intrinsic(
        address.Isspacep(space="shared"), "p = llvm.nvvm.isspacep.shared(a)", p="i1", a="ptr"
    ),
    intrinsic(
        address.Mapa(type="u64"),
        "d = llvm.nvvm.mapa.shared.cluster(a, b)",
        d="ptr addrspace(7)",
        a="ptr addrspace(3)",
        b="i32",
    ),
    wrapper(address.Getctarank(), "d = getctarank(space_cluster, a)", d=U32, a=ANY),
    wrapper(
        tensormap.Replace(field="global_address", space="global"),
        "tensormap_replace_global_address(space_global, addr, new_val)",
        addr=ANY,
        new_val=U64,
    ),
    wrapper(
        tensormap.ReplaceDim(field="box_dim"),
        "tensormap_replace_box_dim(space_shared, addr, n32_t<ord>{}, new_val)",
        addr=ANY,
        ord=3,
        new_val=U32,
    ),
    wrapper(
        tensormap.ReplaceEnum(field="elemtype"),
        "tensormap_replace_elemtype(space_shared, addr, n32_t<new_val>{})",
        addr=ANY,
        new_val=5,
    ),
    wrapper(
        tensormap.CpFenceproxy(),
        "tensormap_cp_fenceproxy(sem_release, scope_gpu, dst, src, n32_t<128>{})",
        dst=ANY,
        src=ANY,
    ),
    wrapper(
        fabric.TryGet(), f"fabric_try_get({SYS}, dst, src_le_id, src_data_off, size, bar)", **FROM
    ),
    wrapper(
        fabric.TryPut(cp_mask=True),
        f"fabric_try_put_cp_mask({SYS}, dst_le_id, dst_data_off, src, size, bar, bytemask)",
        bytemask="uint16_t",
        **TO,
    ),
    wrapper(
        fabric.TryRed(op="add", type="u32", counted=True),
        f"fabric_try_red_counted(op_add, {SYS}, dst_le_id, dst_data_off, dst_counter_off, "
        "src, size, bar)",
        dst_counter_off=U64,
        **TO,
    ),
    wrapper(
        fabric.TryPullred(op="add", type="u32"),
        "fabric_try_pullred(op_add, sem_relaxed, scope_sys, space_shared, "
        "dst, src_le_id, src_data_off, size, bar)",
        **FROM,
    ),
    wrapper(
        fabric.TryAtom(op="cas", type="b32"),
        f"fabric_try_atom({SYS}, op_cas, dst_le_id, dst_data_off, smem_dst, smem_src, mbar)",
        dst_le_id=U32,
        dst_data_off=U64,
        smem_dst=WORD,
        smem_src=WORD,
        mbar=BAR,
    ),
    wrapper(fabric.Submit(), "fabric_submit()"),
    wrapper(
        fabric_tensor.TryGet(**STRIDED),
        f"fabric_try_get_tensor_override({SYS}, dst, tensor_map, le_id, data_off, {EXTENT}, mbar)",
        dst=ANY,
        **BOX,
    ),
    wrapper(
        fabric_tensor.TryPut(counted=True, **STRIDED),
        f"fabric_try_put_tensor_counted_override({SYS}, tensor_map, le_id, data_off, counter_off, "
        f"{EXTENT}, src, size, mbar)",
        counter_off=U64,
        src=ANY,
        size=U32,
        **BOX,
    ),
)


@pytest.mark.parametrize("probe", PROBES, ids=str)
def test_second_source(probe):
    PROBES.check(probe)


@pytest.mark.parametrize(
    "probe",
    [
        wrapper(
            store.StAsync(type="b64", weak=True), "st_async(mbar, b, a)", a=BAR, b=U64, mbar=BAR
        ),
        intrinsic(
            load.Ld(type="b32"),
            "d = llvm.nvvm.isspacep.shared(a)",
            d="i1",
            a="ptr",
            opcode="isspacep.shared",
        ),
    ],
    ids=["swapped operands", "wrong effects"],
)
def test_a_probe_notices(probe):
    with pytest.raises(AssertionError, match="the source has"):
        Probes(probe).check(probe)


def test_a_guarded_load_keeps_the_old_value():
    rendered = ptxasm.asm("@p ld.global.u32 x, [addr];").render("llvm")
    assert rendered.constraints == "=r,l,b,0,~{memory}"


@pytest.mark.parametrize(
    ("text", "once"),
    [
        ("red.global.add.u32 [a], b;", True),
        ("atom.exch.b32 d, [a], b;", True),
        ("multimem.red.add.u32 [a], b;", True),
        ("st.async.mbarrier::complete_tx::bytes.b32 [a], b, [mbar];", True),
        ("st.mmio.relaxed.sys.b32 [a], b;", True),
        ("st.global.b32 [a], b;", False),
        ("ld.global.nc.b32 d, [a];", False),
    ],
)
def test_what_must_not_be_repeated(text, once):
    snippet = ptxasm.asm(text)
    assert (Effect.ONCE in snippet.effects) == once
    assert snippet.render("llvm").constraints.endswith("~{memory}")


def test_applypriority_has_its_only_size_as_the_default():
    template = cache.ApplyPriority().asm().render("llvm").template
    assert template == "applypriority.global.L2::evict_normal [$0], 128;"


def test_mapa_gives_a_cluster_pointer():
    mapped = "mapa.shared::cluster.u32 remote, own, rank;"
    assert ptxasm.asm(mapped + "st.shared::cluster.b32 [remote], x;").supports("sm_90")
    with pytest.raises(PtxError, match="shared::cluster one"):
        ptxasm.asm(mapped + "st.shared.b32 [remote], x;")
    b = Builder()
    own, rank = b.input("own", shared_ptr), b.input("rank", u32)
    address.Mapa()(b.output("remote", cluster_ptr), own, rank)
    with pytest.raises(PtxError, match="it takes a shared::cluster address"):
        address.Mapa()(b.output("local", shared_ptr), own, rank)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("ld.shared.b32 d, [a];", {"types": {"a": "generic_ptr"}}, "but a is a generic one"),
        ("st.b32 [a], b;", {"types": {"a": "shared_ptr"}}, "but a is a shared::cta one"),
        ("cvta.shared.u64 p, a;", {"types": {"a": "generic_ptr"}}, "not a generic one"),
        ("ld.acquire.global.b32 d, [a];", {}, ".acquire needs a scope"),
        ("ld.shared.v8.b32 {d...}, [a];", {}, "256 bits at once are for .global"),
        ("ld.b64 d, [a];", {"types": {"d": "b128"}, "ptx": "8.2"}, "register needs PTX 8.3"),
        ("red.add.f16 [a], b;", {}, ".f16 needs .noftz"),
        ("atom.inc.s32 d, [a], b;", {}, ".inc takes .u32, not .s32"),
        ("applypriority.L2::evict_normal [a], 64;", {}, "it takes 128, not 64"),
        ("applypriority.L2::evict_normal [a], 128;", {"target": "sm_75"}, "sm_80 or later"),
        ("st.bulk [a], 12, 0;", {}, "in steps of 8"),
        ("st.bulk [a], n, 0;", {"types": {"n": "u32"}, "ptx": "8.8"}, "needs PTX 9.0"),
        ("createpolicy.fractional.L2::evict_last.b64 p, 1.5;", {}, "at most 1.0"),
        ("createpolicy.fractional.L2::evict_last.b64 p, f;", {"constants": {"f": 0.0}}, "above 0"),
        ("createpolicy.range.L2::evict_last.b64 p, [a], 64, 32;", {}, "at most total_size"),
        ("tensormap.replace.tile.elemtype.b1024.b32 [a], 13;", {"target": "sm_90a"}, "type 13"),
        ("multimem.st.f16 [a], b;", {}, "32, 64 or 128 bits, not 16"),
    ],
)
def test_refusal(text, options, message):
    with pytest.raises(PtxError, match=re.escape(message)):
        ptxasm.asm(text, **options)
