"""The hazards of asynchronous copies, in pairs of kernels that differ in one line."""

from functools import partial
from typing import NamedTuple

import numpy as np
import pytest

from ptxasm.sim import Hazard, launch, tensor_map
from tests.sim.copy_kernels import compiled


class Pair(NamedTuple):
    kind: str
    #: With `LINE` for the one that differs. The sound kernel copies 64 numbers from `a` to `b`.
    body: str
    sound: str
    faulty: str
    #: What the message says.
    words: tuple[str, ...]
    grid: int = 1

    def ptx(self, line):
        return compiled(self.body.replace("LINE", f"\n{line}\n"))

    def run(self, launch, ptx, seed):
        a, b = np.arange(1000, 1256, dtype="i4"), np.zeros(256, "i4")
        cluster = self.grid if "CLUSTER" in self.body else 1
        launch(ptx, self.grid, 64, a, b, tensor_map(a, (64,)), cluster=cluster, seed=seed)
        assert b[:64].tolist() == list(range(1000, 1064))


START = "INIT(1) SYNC "
FETCH = " if (i == 0) { EXPECT(256) LOAD(s, a, 256) } "
FETCH_BOX = " if (i == 0) { EXPECT(256) LOAD_BOX(s, map, 0) } "
USE = " WAIT(0) b[i] = s[i];"
FILL = "s[i] = a[i]; PROXY SYNC "
GROUP = 'DO("cp.async.commit_group") '
NOINC = 'ASM("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];" :: SHARED(&full));'
ARRIVE = 'ASM("mbarrier.arrive.shared.b64 _, [%0];" :: SHARED(&full));'
MOVE = 'RETARGET("", "l"(map), a + 64) '
SHARE = """ASM("cp.async.bulk.shared::cluster.global" COUNTED ".multicast::cluster"
    " [%0], [%1], 256, [%2], %3;" :: SHARED(s), "l"(a), SHARED(&full), "h"((short)mask));"""
SEND = """ASM("cp.async.bulk.shared::cluster.shared::cta" COUNTED " [%0], [%1], 256, [%2];"
    :: "r"(peer(s, 0)), SHARED(s), "r"(peer(&full, rank)));"""
PAIRS = {
    "cp.async's group is pending": Pair(
        "in-flight", f"CP(s + i, a + i) {GROUP} CP(s + 64 + i, a) {GROUP} LINE b[i] = s[i];",
        'DO("cp.async.wait_group 1")', 'DO("cp.async.wait_group 2")',
        ("ld.shared", "cp.async.ca", "cp.async.wait_group"),
    ),
    "cp.async is not committed": Pair(
        "in-flight", 'CP(s + i, a + i) LINE DO("cp.async.wait_group 0") b[i] = s[i];', GROUP, "",
        ("commit the copy",),
    ),
    "another thread's cp.async": Pair(
        "in-flight", 'CP(s + i, a + 63 - i) DO("cp.async.wait_all") LINE b[i] = s[63 - i];',
        "SYNC", "", ("barrier",),
    ),
    "a flag does not wait for cp.async": Pair(
        "in-flight", "CP(s + 63 - i, a + 63 - i) LINE __threadfence(); atomicAdd(b + 64, 1);"
        "while (atomicAdd(b + 64, 0) < 64); b[i] = s[i];", 'DO("cp.async.wait_all")', "",
        ("cp.async.wait_group",),
    ),
    "a phase that cp.async may not have ended": Pair(
        "arrival-count", f"INIT(64) SYNC CP(s + i, a + i) {NOINC} LINE SYNC {ARRIVE} WAIT(1)"
        "b[i] = s[i];", "WAIT(0)", "", ("either phase",),
    ),
    "reads that a shuffle has ended still need a fence": Pair(
        "proxy-fence", f"{START}{FILL} int x = s[i]; LINE b[64 + i] = __shfl_xor_sync(~0, x, 1);"
        "if (i == 0) { EXPECT(128) LOAD(s, a, 128) }" + USE, "PROXY", "", ("fence.proxy.async",),
    ),
    "an arrival that does not wait for cp.async": Pair(
        "in-flight", "INIT(64) SYNC CP(s + 63 - i, a + 63 - i) LINE" + USE, NOINC, ARRIVE,
        ("cp.async.ca",),
    ),
    "an extra arrival for cp.async": Pair(
        "in-flight", "INIT(64) SYNC CP(s + 63 - i, a + 63 - i) LINE" + ARRIVE + USE,
        NOINC.replace(".noinc", ""), "", ("cp.async.ca",),
    ),
    "a load is read early": Pair(
        "in-flight", START + FETCH_BOX + "SYNC LINE b[i] = s[i];", "WAIT(0)", "",
        ("ld.shared", "cp.async.bulk.tensor.1d", "the right phase"),
    ),
    "a wait with no loop": Pair(
        "in-flight", START + FETCH + "LINE b[i] = s[i];", "WAIT(0)",
        'ASM("{ .reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%0], 0; }" :: SHARED(&full)'
        ': "memory");', ("in a loop",),
    ),
    "a flag that tells nothing of a load": Pair(
        "in-flight", START + FETCH + "if (i == 0) { __threadfence(); atomicAdd(b + 64, 1); }"
        "while (!atomicAdd(b + 64, 0)); LINE b[i] = s[i];", "WAIT(0)", "", ("cp.async.bulk",),
    ),
    "a flag is no proxy fence": Pair(
        "proxy-fence", "s[i] = a[i]; LINE __threadfence(); atomicAdd(b + 64, 1); if (i == 0) {"
        "while (atomicAdd(b + 64, 0) < 64); STORE(b, s, 256) COMMIT READ }", "PROXY", "",
        ("st.shared",),
    ),
    "a stage that a flag releases": Pair(
        "byte-count", START + "if (i == 0) { EXPECT(256) LOAD(s, a, 256) WAIT(0) __threadfence();"
        "atomicAdd(b + 64, 1); } if (i == 32) { LINE EXPECT(256) LOAD(s + 64, a, 256) WAIT(1) }"
        "SYNC b[i] = s[64 + i];", "while (!atomicAdd(b + 64, 0));",
        "while (!atomicAdd(b + 65, i == 32));", ("either phase",),
    ),
    "a block exits under a multicast": Pair(
        "pending-exit", f"int mask = 3; INIT(1) CLUSTER if (i == 0) {{ EXPECT(256) "
        f"if (!k) {SHARE} }} LINE if (!k) {{ {USE} }} CLUSTER", "WAIT(0)", "",
        ("may still write",), 2,
    ),
    "st.async counts in its own block": Pair(
        "out-of-bounds", """INIT(1) if (i == 0) EXPECT(256) CLUSTER LINE
        ASM("st.async.shared::cluster" COUNTED ".u32 [%0], %1, [%2];"
            :: "r"(peer(s + i, k ^ 1)), "r"(a[i]), "r"(peer(&full, rank)));""" + USE + "CLUSTER",
        "int rank = k ^ 1;", "int rank = k;", ("mbarrier in another",), 2,
    ),
    "a load's source is overwritten": Pair(
        "in-flight", START + FETCH + "SYNC LINE a[i] = 0;" + USE, "WAIT(0)", "", ("st.global",),
    ),
    "a stage is refilled early": Pair(
        "race", START + FETCH + USE + "PROXY LINE" + FETCH + "WAIT(1)", "SYNC", "", ("ld.shared",),
    ),
    "a store's source is overwritten": Pair(
        "in-flight", FILL + "if (i == 0) { STORE(b, s, 256) COMMIT LINE } SYNC s[i] = 0; READ",
        "READ", "", ("st.shared", "cp.async.bulk.global", "wait_group.read"),
    ),
    "two warps store one tile": Pair(
        "in-flight", "s[i] = a[i]; LINE PROXY SYNC if (i == 0) { STORE(b, s, 256) COMMIT READ }"
        " SYNC if (i == 32) { STORE(b, s + 64, 256) COMMIT READ }", "s[64 + i] = a[i];",
        "s[64 + i] = -a[i];", ("not .read",),
    ),
    "a store is read back": Pair(
        "in-flight",
        FILL + "if (i == 0) { STORE(b + 64, s, 256) COMMIT LINE } SYNC b[i] = b[64 + i];",
        "WRITTEN", "READ", ("ld.global", "not .read"),
    ),
    "a store is announced to another block": Pair(
        "in-flight",
        "if (k == 0) {" + FILL + "if (i == 0) { STORE(b + 64, s, 256) COMMIT LINE __threadfence();"
        "atomicExch(b + 128, 1); } } else { if (i == 0) while (!atomicAdd(b + 128, 0));"
        "__threadfence(); SYNC b[i] = b[64 + i]; }", "WRITTEN", "READ", ("not .read",), 2,
    ),
    "a write, then a store": Pair(
        "proxy-fence", "s[i] = a[i]; LINE SYNC if (i == 0) { STORE(b, s, 256) COMMIT READ }",
        "PROXY", "", ("st.shared", "cp.async.bulk.global", "fence.proxy.async"),
    ),
    "a read, then a load": Pair(
        "proxy-fence", START + FETCH + USE + "LINE SYNC" + FETCH + "WAIT(1)", "PROXY", "",
        ("ld.shared", "cp.async.bulk.shared::cluster", "fence.proxy.async"),
    ),
    "cp.async, then a store": Pair(
        "proxy-fence", 'CP(s + i, a + i) DO("cp.async.wait_all") LINE SYNC '
        "if (i == 0) { STORE(b, s, 256) COMMIT READ }", "PROXY", "", ("cp.async.ca",),
    ),
    "a map is not released": Pair(
        "proxy-fence", START + f"if (i == 0) {{ {MOVE} LINE ACQUIRE(map) EXPECT(256)"
        "LOAD_BOX(s, map, 0) } WAIT(0) b[i] = s[i] - 64;", "RELEASE", "",
        ("tensormap.replace", "cp.async.bulk.tensor", "generic.release"),
    ),
    "a map is not acquired": Pair(
        "proxy-fence", START + f"if (i == 40) {{ {MOVE} RELEASE LINE }} SYNC" + FETCH_BOX +
        "WAIT(0) b[i] = s[i] - 64;", "ACQUIRE(map)", "", ("generic.acquire",),
    ),
    "a load's map is changed": Pair(
        "in-flight", START + FETCH_BOX + f"if (i == 0) {{ LINE {MOVE} }}" + USE, "WAIT(0)", "",
        ("tensormap.replace", "cp.async.bulk.tensor"),
    ),
    "a load's map is changed before its group is read": Pair(
        "in-flight", START + FETCH_BOX + f"if (i == 0) {{ COMMIT LINE {MOVE} }}" + USE, "READ", "",
        ("tensormap.replace",),
    ),
    "a store's map is changed": Pair(
        "in-flight",
        FILL + f"b[i] = s[i]; if (i == 0) {{ STORE_BOX(map, 64, s) COMMIT LINE {MOVE} READ }}",
        "READ", "", ("tensormap.replace", "wait_group.read"),
    ),
    "too many bytes are expected": Pair(
        "byte-count", START + "if (i == 0) { LINE LOAD_BOX(s, map, 0) }" + USE, "EXPECT(256)",
        "EXPECT(512)", ("256 bytes",),
    ),
    "elements are counted for bytes": Pair(
        "byte-count", START + "if (i == 0) { LINE LOAD_BOX(s, map, 0) }" + USE, "EXPECT(256)",
        "EXPECT(64)", ("192 bytes too many",),
    ),
    "one of two copies is expected": Pair(
        "byte-count", START + "if (i == 0) { LINE LOAD(s, a, 256) LOAD(s + 64, a, 256) }" + USE,
        "EXPECT(512)", "EXPECT(256)", ("expect all the bytes",),
    ),
    "an exit with a store pending": Pair(
        "pending-exit", FILL + "if (i == 0) { STORE(b, s, 256) COMMIT LINE } SYNC", "READ", "",
        ("cp.async.bulk.global", "wait_group.read 0"),
    ),
    "an exit while another block is sent to": Pair(
        "pending-exit", "int rank = 0; INIT(1) if (k) s[i] = a[i]; PROXY CLUSTER "
        f"if (i == 0) {{ if (k) {{ {SEND} }} else EXPECT(256) }} if (!k) {{ {USE} }} LINE",
        "CLUSTER", "", ("barrier.cluster",), 2,
    ),
    "only the last thread of a block knows that its copy is done": Pair(
        "pending-exit", "int rank = 0; INIT(1) if (k) s[i] = a[i]; PROXY CLUSTER "
        f"if (i == 0) {{ if (k) {{ {SEND} }} else EXPECT(256) }} if (!k) {{ {USE} }}"
        'if (!k && i == 0) ASM("mbarrier.arrive.release.cluster.shared::cluster.b64 _, [%0];"'
        ':: "r"(peer(&full, 1))); if (k && i == 63) { LINE } __syncwarp(1 << i % 32);',
        "WAIT(0)", "", ("exit",), 2,
    ),
    "a barrier in another block than the bytes": Pair(
        "out-of-bounds", "LINE INIT(1) if (k) s[i] = a[i]; PROXY CLUSTER "
        f"if (i == 0) {{ if (k) {{ {SEND} }} else EXPECT(256) }} if (!k) {{ {USE} }} CLUSTER",
        "int rank = 0;", "int rank = 1;", ("mapa",), 2,
    ),
    "a multicast to a barrier that is not set up": Pair(
        "race", f"int mask = 3; INIT(1) LINE if (i == 0) {{ EXPECT(256) if (k) {SHARE} }}"
        + USE + "CLUSTER", "CLUSTER", "SYNC", ("mbarrier.init",), 2,
    ),
    "a multicast past the cluster": Pair(
        "out-of-bounds", f"LINE INIT(1) CLUSTER if (i == 0) {{ EXPECT(256) if (k) {SHARE} }}"
        + USE + "CLUSTER", "int mask = 3;", "int mask = 7;", ("0b111",), 2,
    ),
    "a copy past its array": Pair(
        "out-of-bounds", START + "if (i == 0) { EXPECT(256 + 128) LOAD(s, a, 256) LINE }" + USE,
        "LOAD(s + 64, a + 224, 128)", "LOAD(s + 64, a + 228, 128)", ("byte 1024 of",),
    ),
    "a box past shared memory": Pair(
        "out-of-bounds", START + "if (i == 0) { EXPECT(512) LOAD(s, a, 256) LINE }" + USE,
        "LOAD_BOX(s + 1984, map, 0)", "LOAD_BOX(s + 2016, map, 0)", ("shared",),
    ),
    "a store below the tensor": Pair(
        "out-of-bounds", FILL + "b[i] = s[i]; if (i == 0) { LINE COMMIT READ }",
        "STORE_BOX(map, k + 4, s)", "STORE_BOX(map, k - 4, s)", ("-4",),
    ),
    "a box that is not aligned": Pair(
        "misaligned", START + "if (i == 0) { EXPECT(512) LOAD(s, a, 256) LINE }" + USE,
        "LOAD_BOX(s + 96, map, 0)", "LOAD_BOX(s + 80, map, 0)", ("128",),
    ),
    "a coordinate within a unit": Pair(
        "misaligned", START + "if (i == 0) { EXPECT(512) LOAD(s, a, 256) LINE }" + USE,
        "LOAD_BOX(s + 64, map, 4)", "LOAD_BOX(s + 64, map, 2)", ("a multiple of 4",),
    ),
    "a size within a unit": Pair(
        "misaligned", START + "if (i == 0) { EXPECT(256) LINE }" + USE, "LOAD(s, a, 256 + k)",
        "LOAD(s, a, 248 + k)", ("248 bytes",),
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", PAIRS)
def test_pair(name):
    pair = PAIRS[name]
    for seed in range(3):
        pair.run(launch, pair.ptx(pair.sound), seed)
        with pytest.raises(Hazard) as raised:
            pair.run(launch, pair.ptx(pair.faulty), seed)
        # A schedule that lets the later access come first shows it in another way.
        if not seed or raised.value.kind not in ("race", "uninitialized"):
            assert raised.value.kind == pair.kind
            assert all(word in str(raised.value) for word in pair.words), raised.value


@pytest.mark.parametrize("seed", range(3))
def test_ignoring_a_missing_fence_hides_no_early_refill(seed):
    body = START + FETCH + USE + "LINE" + FETCH + "WAIT(1)"
    pair, lenient = Pair("race", body, "SYNC", "", ()), partial(launch, ignore={"proxy-fence"})
    pair.run(lenient, pair.ptx(pair.sound), seed)
    with pytest.raises(Hazard, match=r"^(race|in-flight)"):
        pair.run(lenient, pair.ptx(pair.faulty), seed)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "faulty", ["SYNC", "if (k == 0) ACQUIRE(map) SYNC", "SYNC if (i == 63) ACQUIRE(map)"]
)
def test_a_strict_launch_has_each_block_acquire_the_hosts_map(faulty, seed):
    pair = Pair("", "INIT(1) LINE" + FETCH_BOX + USE, "if (i == 63) ACQUIRE(map) SYNC", "", (), 2)
    pair.run(partial(launch, strict=True), pair.ptx(pair.sound), seed)
    pair.run(launch, pair.ptx(faulty), seed)
    with pytest.raises(Hazard, match=r"^proxy-fence: .*from the host.*acquire\.sys"):
        pair.run(partial(launch, strict=True), pair.ptx(faulty), seed)


def test_the_first_half_of_a_tensor_map_is_all_of_it():
    body = """
        if (i < 16) s[256 + i] = map[i]; SYNC
        if (i == 0) RETARGET(".shared::cta", SHARED(s + 256), a + 64)
        if (i < 32) ASM("tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu"
            ".sync.aligned [%0], [%1], 128;" :: "l"(b + 64), SHARED(s + 256) : "memory");
        if (i == 0) { ACQUIRE(b + 64) EXPECT(256) LOAD_BOX(s, b + 64, 0) }
        WAIT(0) b[i] = s[i] - 64;"""
    Pair("", "", "", "", ()).run(launch, compiled(START + body), 0)


def test_unwritten_memory_counts_only_if_it_changes_a_result():
    ptx = compiled("if (i < 32) s[i] = a[i]; SYNC b[i] = s[0] + s[i] * max(0, min(1, a[0] - i));")
    a, b = np.full(32, 32, "i4"), np.zeros(64, "i4")
    launch(ptx, 1, 64, a, b, None)
    assert b.tolist() == [64] * 32 + [32] * 32
    with pytest.raises(Hazard, match="uninitialized: thread 32"):
        launch(ptx, 1, 64, a + 1, b, None)


def test_a_tensor_store_that_a_whole_warp_runs_is_one_copy():
    """As in CuTe DSL, where one elected lane then waits for it."""
    body = FILL + "if (i < 32) { STORE_BOX(map, 64, s) } if (i == 0) { COMMIT LINE } SYNC s[i] = 0;"
    pair = Pair("in-flight", body + "b[i] = a[i];", "READ", "", ())
    pair.run(launch, pair.ptx(pair.sound), 0)
    with pytest.raises(Hazard, match=pair.kind):
        pair.run(launch, pair.ptx(pair.faulty), 0)


@pytest.mark.parametrize("seed", range(3))
def test_several_warps_may_set_up_one_mbarrier_until_it_is_used(seed):
    init = 'if (i % 32 == 0) ASM("mbarrier.init.shared.b64 [%0], 1;" :: SHARED(&full));'
    pair = Pair("race", f"{init} SYNC {FETCH} {USE} LINE {init}", "SYNC", "", ())
    pair.run(launch, pair.ptx(pair.sound), seed)
    with pytest.raises(Hazard):
        pair.run(launch, pair.ptx(pair.faulty), seed)


def test_an_exit_may_follow_a_wait_that_leaves_stores_pending():
    """As in CUTLASS's products for sm_100."""
    body = FILL + 'if (i == 0) { LINE STORE(b, s, 256) COMMIT DO("cp.async.bulk.wait_group 1") }'
    pair = Pair("pending-exit", body, "STORE(b + 64, s, 256) COMMIT", "", ())
    pair.run(launch, pair.ptx(pair.sound), 0)
    for line, strict in (pair.faulty, False), (pair.sound, True):
        with pytest.raises(Hazard, match=pair.kind):
            pair.run(partial(launch, strict=strict), pair.ptx(line), 0)


@pytest.mark.parametrize(("kind", "end"), [("pending-exit", ""), ("in-flight", "SYNC INIT(1)")])
def test_a_strict_launch_waits_for_a_block_s_own_last_load(kind, end):
    pair = Pair(kind, f"{START}{FETCH} b[i] = a[i]; LINE {end}", "WAIT(0)", "", ())
    pair.run(partial(launch, strict=True), pair.ptx(pair.sound), 0)
    pair.run(launch, pair.ptx(pair.faulty), 0)
    with pytest.raises(Hazard, match=f"^{kind}.*a copy may still"):
        pair.run(partial(launch, strict=True), pair.ptx(pair.faulty), 0)


def test_a_fence_of_mbarriers_also_serves_one_that_is_set_up_after_it():
    """As in CUTLASS's products for sm_100."""
    body = """LINE INIT(1) DO("barrier.cluster.arrive.relaxed; barrier.cluster.wait")
      if (i == 0) ASM("mbarrier.arrive.shared::cluster.b64 _, [%0];" :: "r"(peer(&full, k ^ 1)));
      WAIT(0) b[i] = a[i]; CLUSTER"""
    pair = Pair("race", body, 'DO("fence.mbarrier_init.release.cluster")', "", (), grid=2)
    pair.run(launch, pair.ptx(pair.sound), 0)
    for line, strict in (pair.faulty, False), (pair.sound, True):
        with pytest.raises(Hazard, match=r"^race.*after a fence if it is relaxed"):
            pair.run(partial(launch, strict=strict), pair.ptx(line), 0)


def test_to_acquire_a_null_map_does_nothing():
    launch(compiled("ACQUIRE(map)"), 1, 1, None, None, None)
