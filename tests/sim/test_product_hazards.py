"""Each fault of a product, in a pair of kernels that differ in one line."""

import numpy as np
import pytest

from ptxasm.descriptors import InstructionDescriptor, MatrixDescriptor, SharedDescriptor
from ptxasm.sim import Hazard
from tests.sim.tensor_core_kernels import ALLOCATE, FINISH, module, run

_LAYOUT = {"leading": 128, "stride": 256, "swizzle": 0}
_OLD, _NEW = (cls(**_LAYOUT).encode(0) for cls in (MatrixDescriptor, SharedDescriptor))
_IDESC = InstructionDescriptor(
    kind="f16", cta_group=1, m=128, n=8, atype="f16", btype="f16"
).encode()
_WGMMA = "wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16"

# Every element of A and B is 1, and each kernel leaves 48 in d0.
HOPPER = f"""
add.u64 a, at, {_OLD};
or.b32 x8, x8, 0x3C003C00;
wgmma.fence.sync.aligned; // first fence
{_WGMMA} {{d0, d1, d2, d3}}, a, a, 0, 1, 1, 0, 0;
wgmma.commit_group.sync.aligned; // first commit
{_WGMMA} {{d4, d5, d6, d7}}, {{x8, x8, x8, x8}}, a, 0, 1, 1, 0;
wgmma.commit_group.sync.aligned; // second commit
mov.b32 d8, d4;
wgmma.wait_group.sync.aligned 1;
add.f32 d0, d0, d0;
add.u32 d9, x8, 1; // idle
wgmma.fence.sync.aligned; // second fence
{_WGMMA} {{d0, d1, d2, d3}}, a, a, 1, 1, 1, 0, 0;
wgmma.commit_group.sync.aligned;
wgmma.wait_group.sync.aligned 0;
@first st.shared.b32 [tiles], 0;
"""
BLACKWELL = f"""{ALLOCATE}
add.u64 a, at, {_NEW};
mov.b32 i, {_IDESC};
mov.b32 x0, 0f42000000;
tcgen05.st.sync.aligned.32x32b.x8.b32 [own], {{x0, x0, x0, x0, x0, x0, x0, x0}};
tcgen05.wait::st.sync.aligned;
bar.sync 3, 128;
@first tcgen05.mma.cta_group::1.kind::f16 [base], a, a, i, 1;
add.u32 d9, x8, 1; // idle
{FINISH}
tcgen05.ld.sync.aligned.32x32b.x1.b32 {{d0}}, [own];
tcgen05.wait::ld.sync.aligned;
bar.sync 2, 128;
@leads tcgen05.relinquish_alloc_permit.cta_group::1.sync.aligned;
@leads tcgen05.dealloc.cta_group::1.sync.aligned.b32 base, 64;
"""
KERNELS = {"hopper": module(HOPPER, "sm_90a"), "blackwell": module(BLACKWELL, "sm_100a")}
ALLOC = "@leads tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [slot]"
LATE_WAIT = "@first st.shared.b32 [tiles], 0; wgmma.wait_group.sync.aligned 0;"
LOAD = "tcgen05.ld.sync.aligned.32x32b.x1.b32 {d0}"
MMA = "tcgen05.mma.cta_group::1.kind::f16"

# What marks the line, what takes its place, the kind, and the message with both instructions.
FAULTS = {
    "hopper": [
        ("fence.proxy", "", "proxy-fence", "wgmma.mma.*after st.shared.*fence.proxy.async"),
        ("bar.sync 0", "", "race uninitialized", "wgmma.mma.*barrier"),
        ("aligned 0", LATE_WAIT, "in-flight", "writes shared.*st.*after wgmma.mma.*wait_group"),
        ("aligned 1", "", "in-flight", "an accumulator.*add.f32.*after wgmma.mma.*wait_group"),
        ("first commit", "", "in-flight", "reads an accumulator.*first commit the product"),
        ("idle", "add.f32 d9, d8, d8;", "in-flight", "reads an accumulator"),
        ("idle", "add.u32 x8, x8, 1;", "in-flight", "writes a register of A.*add.u32.*wgmma.mma"),
        ("idle", "mov.b32 d5, 0;", "in-flight", "writes an accumulator.*mov.b32.*wgmma.mma"),
        ("first fence", "", "wgmma-fence", "first product.*put wgmma.fence"),
        ("second fence", "", "wgmma-fence", "wgmma.mma.*after add.f32.*put wgmma.fence"),
        ("second fence", "@leads wgmma.fence.sync.aligned;", "collective", "all 128 threads"),
        ("idle", "@leads add.u64 a, a, 8;", "collective", "gives descriptor.*one descriptor"),
        ("idle", "add.u64 a, a, 2048;", "out-of-bounds", "of tiles, which has 32768"),
    ],
    "blackwell": [
        ("fence.proxy", "", "proxy-fence", "tcgen05.mma.*after st.shared.*fence.proxy.async"),
        ("idle", "@first st.shared.b32 [tiles], 0;", "in-flight", "after tcgen05.mma.*commit"),
        ("wait::st", "", "in-flight", "adds to column.*tcgen05.mma.*after tcgen05.st.*wait::st"),
        ("bar.sync 3", "", "in-flight uninitialized", "of tensor memory"),
        ("again:", "", "in-flight", "column 0.*(tcgen05.ld.*mma|mma.*tcgen05.ld)"),
        ("tcgen05.commit", "", "deadlock", "still expects 1 of 1 arrivals"),
        ("wait::ld", "", "in-flight", "frees column 0.*dealloc.*after tcgen05.ld.*wait::ld"),
        ("bar.sync 2", "", "in-flight out-of-bounds", "column 0 of tensor memory"),
        ("tcgen05.st", "", "uninitialized", "adds to columns 0 to 7.*enable_input_d"),
        ("tcgen05.ld", f"{LOAD}, [own+8];", "uninitialized", "reads column 8.*write it first"),
        ("tcgen05.ld", f"{LOAD}, [own+64];", "out-of-bounds", "column 64.*no allocation"),
        ("tcgen05.ld", f"{LOAD}, [base+0x200000];", "out-of-bounds", "32 to 63.*warp reaches"),
        ("tcgen05.ld", f"@first {LOAD}, [own];", "collective", "tcgen05.ld"),
        ("idle", "add.u32 own, own, t;", "collective", "gives taddr"),
        ("tcgen05.alloc", "@first st.shared.b32 [slot], 0;", "out-of-bounds", "no allocation"),
        ("tcgen05.dealloc", "", "pending-exit", "columns 0 to 63.*after tcgen05.alloc.*dealloc"),
        ("idle", f"{ALLOC}, 512;", "deadlock", "512 columns.*448 are free"),
        ("tcgen05.dealloc", f"{ALLOC}, 32;", "operand", "after tcgen05.relinquish"),
        ("add.u64 a,", f"add.u64 a, at, {_OLD};", "operand", "descriptor.*SharedDescriptor"),
        ("mov.b32 i,", f"mov.b32 i, {_IDESC ^ 1 << 24};", "operand", "idesc.*m is 64 or 128"),
        (MMA, f"@first {MMA} [base+0x100000], a, a, i, 1;", "out-of-bounds", "lanes 16 to 143"),
    ],
}  # fmt: skip
ONES = np.ones(2048, np.float16).view(np.uint8)


def changed(ptx, mark, line):
    (old,) = (old for old in ptx.splitlines() if mark in old)
    return ptx.replace(old, line)


def test_a_thread_s_commits_arrive_in_order():
    (commit,) = (line for line in KERNELS["blackwell"].splitlines() if "tcgen05.commit" in line)
    ptx = KERNELS["blackwell"].replace("bar.sync 2, 128;", f"bar.sync 2, 128;\n{commit}\n{commit}")
    assert (run(ptx, ONES).view(np.float32)[:, 0] == 48).all()


@pytest.mark.parametrize("seed", range(3))
def test_a_later_commit_tells_that_the_phase_of_an_earlier_one_has_ended(seed):
    """As for warps that take turns at an odd number of stages, and so skip every other phase."""
    commit, wait = FINISH.strip().splitlines()
    wait = wait.replace("again", "other").replace("[done]", "[tiles+8192]")
    ptx = KERNELS["blackwell"].replace("[done], 0;", "[done], 1;")
    ptx = ptx.replace(ALLOCATE, f"@first mbarrier.init.shared.b64 [tiles+8192], 1;{ALLOCATE}")
    ptx = ptx.replace("bar.sync 3, 128;", f"bar.sync 3, 128; {commit}")
    ptx = ptx.replace(f"@first {MMA}", f"{commit.replace('done', 'tiles+8192')} @first {MMA}")
    assert (run(changed(ptx, "idle", wait), ONES, seed=seed).view(np.float32)[:, 0] == 48).all()
    with pytest.raises(Hazard, match=r"^in-flight|^race"):
        run(ptx, ONES, seed=seed)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", KERNELS)
def test_the_sound_kernel_is_right(name, seed):
    assert (run(KERNELS[name], ONES, grid=2, seed=seed).view(np.float32)[:, 0] == 48).all()


@pytest.mark.parametrize(
    ("name", "mark", "line", "kinds", "message"),
    [(name, *fault) for name, faults in FAULTS.items() for fault in faults],
)
def test_the_faulty_kernel_is_caught(name, mark, line, kinds, message):
    for seed in range(3):
        with pytest.raises(Hazard, match=message) as caught:
            run(changed(KERNELS[name], mark, line), ONES, grid=2, seed=seed)
        assert caught.value.kind in kinds.split()


def test_a_load_is_done_once_its_result_is_used_but_not_once_it_is_moved():
    used = changed(KERNELS["blackwell"], "wait::ld", "mov.b32 d1, d0; add.f32 d2, d1, d1;")
    assert (run(used, ONES).view(np.float32)[:, 2] == 96).all()
    with pytest.raises(Hazard, match="wait::ld"):
        run(changed(KERNELS["blackwell"], "wait::ld", "mov.b32 d1, d0;"), ONES)


def test_a_strict_launch_takes_no_use_for_a_wait():
    assert (run(KERNELS["blackwell"], ONES, strict=True).view(np.float32)[:, 0] == 48).all()
    with pytest.raises(Hazard, match=r"^in-flight.*wait::ld"):
        run(changed(KERNELS["blackwell"], "wait::ld", "add.f32 d2, d0, d0;"), ONES, strict=True)


def test_an_address_may_leave_out_the_warps_lanes():
    ptx = changed(KERNELS["blackwell"], "tcgen05.ld", f"{LOAD}, [base];")
    ptx = ptx.replace("mov.b32 x0, 0f42000000;", "cvt.rn.f32.u32 x0, t;")
    assert run(ptx, ONES).view(np.float32)[:, 0].tolist() == list(range(16, 144))


PAIR = """
mov.u32 i, %cluster_ctarank; setp.lt.and.u32 more, i, 2, leads;
@more tcgen05.alloc.cta_group::2.sync.aligned.shared::cta.b32 [slot], 32;
@more ld.shared.b32 base, [slot];
barrier.cluster.arrive; barrier.cluster.wait;
@more tcgen05.dealloc.cta_group::2.sync.aligned.b32 base, 32;
@more add.u32 d0, base, 7;
"""


def test_both_blocks_of_a_pair_allocate_together():
    ptx = module(PAIR, "sm_100a")
    assert run(ptx, grid=2, cluster=2)[::128, 0].tolist() == [7, 7]
    with pytest.raises(Hazard, match=r"deadlock.*waits for a warp of its peer.*tcgen05.alloc"):
        run(ptx.replace("more, i, 2, leads", "more, i, 1, leads"), grid=2, cluster=2)
    with pytest.raises(Hazard, match=r"race.*its peer block may not have allocated"):
        run(changed(ptx, "barrier.cluster", ""), grid=2, cluster=2)
    with pytest.raises(Hazard, match=r"no peer block.*clusters of an even size"):
        run(ptx, grid=2)


@pytest.mark.parametrize("rank", range(2))
@pytest.mark.parametrize("seed", range(4))
def test_either_block_of_a_pair_can_use_the_columns_of_both_at_once(rank, seed):
    copy = f"""add.u64 a, at, {_NEW}; setp.eq.and.u32 first, i, {rank}, first;
        @first tcgen05.cp.cta_group::2.128x256b [base], a;
        barrier.cluster.arrive; barrier.cluster.wait; @more tcgen05.dealloc"""
    ptx = module(PAIR.replace("@more tcgen05.dealloc", copy), "sm_100a")
    ignored = {"race", "in-flight", "uninitialized"}
    results = run(ptx, grid=2, cluster=2, seed=seed, ignore=ignored)
    assert results[::128, 0].tolist() == [7, 7]


def test_a_warp_may_load_what_it_stored_with_no_wait():
    """As in CUTLASS's stream-K."""
    ptx = changed(KERNELS["blackwell"], "wait::st", f"{LOAD}, [own];")
    ptx = changed(ptx, MMA, "tcgen05.wait::st.sync.aligned;")
    assert (run(ptx, ONES).view(np.float32)[:, 0] == 32).all()
    with pytest.raises(Hazard, match="wait::st"):
        run(ptx, ONES, strict=True)
