"""Forms that ptxas takes and compilers seldom write."""

import numpy as np
import pytest

from ptxasm.descriptors import InstructionDescriptor
from ptxasm.sim import Hazard, NotModelledError, launch, tensor_map
from tools.ptxas import run_ptxas

ONES = "mad.lo.u32 y, i, 4, s; st.shared.u32 [y], 1; fence.proxy.async; bar.sync 0;"
DONE = "cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;"
WAIT = "again: mbarrier.try_wait.parity.shared.b64 q, [full], 0; @!q bra again;"
EXPECT = """mbarrier.init.shared.b64 [full], 1;
    mbarrier.arrive.expect_tx.shared.b64 _, [full], 16;"""


def run(body, grid=1, block=1, b=None, **options):
    """Gives each thread's `x`. `s` is the address of `tile`, and `b` has zeros unless given."""
    ptx = f""".version 9.4
    .target sm_100a
    .address_size 64
    .entry k(.param .u64 out, .param .u64 given) {{
        .shared .align 1024 .b32 tile[1024]; .shared .b64 full; .local .b32 own;
        .reg .b32 i, k, s, x, y; .reg .b64 a, b; .reg .pred q;
        ld.param.u64 b, [given]; mov.u32 i, %tid.x; mov.u32 k, %ctaid.x; mov.u32 s, tile;
        mov.u32 x, 0; {body}
        ld.param.u64 a, [out]; mad.lo.u32 y, k, {block}, i; mad.wide.u32 a, y, 4, a;
        st.global.u32 [a], x;
    }}"""
    cubin, log = run_ptxas(ptx, "sm_100a")
    assert cubin, log
    out = np.zeros(grid * block, np.int32)
    launch(ptx, grid, block, out, np.zeros(32, np.int32) if b is None else b, **options)
    return out.tolist()


@pytest.mark.parametrize(
    ("opcode", "total"), [("cp.reduce.async.bulk.add", 32), ("cp.async.bulk", 1)]
)
def test_each_lane_makes_a_tensor_reduction_of_its_own(opcode, total):
    b = np.zeros(32, np.int32)
    opcode = opcode.replace("bulk", "bulk.tensor.1d.global.shared::cta")
    run(f"{ONES} {opcode}.bulk_group [b, {{0}}], [s]; {DONE}", 1, 32, tensor_map(b, (32,)))
    assert b.tolist() == [total] * 32


@pytest.mark.parametrize("seed", range(3))
def test_each_arrival_finds_its_own_pending_count(seed):
    body = """setp.eq.u32 q, i, 0; @q mbarrier.init.shared.b64 [full], 200; bar.sync 0;
        mbarrier.arrive.noComplete.shared.b64 a, [full], 2; mbarrier.pending_count.b64 x, a;"""
    assert sorted(run(body, 1, 64, seed=seed)) == [*range(74, 201, 2)]


def test_a_tensor_map_is_copied_by_a_whole_warp():
    body = """tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu.sync.aligned
        [b], [s], 128;"""
    run(ONES + body, 1, 32, b := np.zeros(32, np.int32))
    assert b[0] == 1
    with pytest.raises(Hazard, match=r"^collective"):
        run(ONES + body, 1, 16)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("st.shared.u32 [tile+4], 5; atom.add.u32 y, [tile+4], 2; ld.u32 x, [tile+4];", 7),
        ("st.u32 [own], 7; ld.local.u32 x, [own];", 7),
        ("st.shared.u32 [s], 7; st.bulk [s], 64, 0; ld.shared.u32 x, [s];", 0),
        ("cvta.param.u64 a, given; isspacep.global q, a; selp.u32 x, 7, 0, q;", 7),
        ("cvta.param.u64 a, given; cvta.to.global.u64 a, a; ld.global.u32 x, [a];", 7),
    ],
)
def test_an_address_with_no_space(body, expected):
    assert run(body, 2, 1, 7, cluster=2) == [expected] * 2


def test_what_is_only_shared_needs_no_space():
    allocation = """tcgen05.alloc.cta_group::1.sync.aligned.b32 [s], 32; bar.sync 0;
        ld.shared.u32 y, [s]; tcgen05.dealloc.cta_group::1.sync.aligned.b32 y, 32;"""
    assert run(f"{allocation} add.u32 x, y, 7;", 1, 32) == [7] * 32
    cancel = "clusterlaunchcontrol.try_cancel.async.mbarrier::complete_tx::bytes.b128 [s], [y];"
    assert run(f"mov.u32 y, full; {EXPECT} {cancel} {WAIT} selp.u32 x, 7, 0, q;") == [7]


def test_a_sink_is_not_accessed_but_counts_for_alignment():
    b = np.arange(5, 9, dtype=np.int32)
    assert run("ld.global.v8.b32 {y, _, _, x, _, _, _, _}, [b];", b=b) == [8]
    with pytest.raises(Hazard, match=r"^misaligned"):
        run("st.global.v8.b32 [b+4], {i, i, i, i, i, i, i, _};")


@pytest.mark.parametrize("load", ["ld.proxy::readonly.global", "ldu.global"])
def test_a_read_only_load_is_for_what_the_kernel_does_not_write(load):
    body = f"st.global.u32 [b], 3; {load}.u32 x, [b+OFFSET];"
    assert run(body.replace("OFFSET", "4"), b=np.int32([0, 7])) == [7]
    with pytest.raises(Hazard, match="may be stale"):
        run(body.replace("OFFSET", "0"))


@pytest.mark.parametrize(
    "release",
    [
        "fence.release.sync_restrict::shared::cta.cluster;",
        "fence.proxy.alias.release.sys;",
        "red.release.cluster.shared.add.u32 [tile+4], 0;",
    ],
)
def test_a_relaxed_flag_tells_of_what_was_released(release):
    meet = "barrier.cluster.arrive; barrier.cluster.wait;"
    body = f"""st.shared.u32 [tile+4], 0; {meet} setp.ne.u32 q, k, 0; @q bra poll;
        st.shared.u32 [tile], 7; RELEASE red.relaxed.cluster.shared.add.u32 [tile+4], 1; bra end;
        poll: mapa.shared::cluster.u32 s, s, 0; ld.acquire.cluster.shared::cluster.u32 y, [s+4];
        setp.eq.u32 q, y, 0; @q bra poll; ld.shared::cluster.u32 x, [s]; end: {meet}"""
    assert run(body.replace("RELEASE", release), 2, cluster=2) == [0, 7]
    with pytest.raises(Hazard, match=r"^race"):
        run(body.replace("RELEASE", "fence.proxy.alias;"), 2, cluster=2)


def test_relaxed_bulk_copies_do_not_race():
    def body(sem, type):
        return f"""add.u32 y, k, 1; st.shared.v4.u32 [s], {{y, y, y, y}}; fence.proxy.async;
        cp.async.bulk{sem}.global.shared::cta.bulk_group{type} [b], [s], 16; {DONE} {EXPECT}
        cp.async.bulk{sem}.shared::cta.global.mbarrier::complete_tx::bytes{type}
            [s+16], [b], 16, [full];
        {WAIT} ld.shared.u32 x, [s+16];"""

    assert {*run(body(".relaxed.gpu", ".b128"), 2)} <= {1, 2}
    with pytest.raises(Hazard, match=r"^global-race"):
        run(body("", ""), 2)


def test_a_transposed_tile_of_half_a_unit_is_refused():
    types = {"atype": "e4m3", "btype": "e2m3", "dtype": "f32"}
    idesc = InstructionDescriptor(
        cta_group=1, kind="f8f6f4", m=128, n=8, transpose_b=True, **types
    ).encode()
    body = f"""mov.b64 a, {1 << 46 | 64};
        tcgen05.mma.cta_group::1.kind::f8f6f4 [x], a, a, {idesc}, 0;"""
    with pytest.raises(NotModelledError, match="part of 16 bytes"):
        run(body)
