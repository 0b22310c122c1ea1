"""Flags, phases and rounds: pairs whose fault lies in an order that is open to chance."""

import numpy as np
import pytest

from tests.sim.test_hazards import EACH, SETUP, Pair, fault_of, run

RELEASE = 'ASM("red.release.gpu.add.u32 [%0], 1;" :: "l"(b + 256) : "memory");'
BAR = 'ASM("bar.%s;" ::: "memory");'
POLL = """int done; do ASM("{ .reg .pred p; mbarrier.test_wait.parity.b64 p, [%0], 0;"
    "selp.b32 %1, 1, 0, p; }" : "+l"(at), "=r"(done) :: "memory"); while (!done);"""
PAIRS = {
    "a ticket that is drawn before its block has written": Pair(
        "global-race", """b[128 + 128 * k + i] = a[i]; __threadfence();\nLINE
        if (i == 0) { s[0] = atomicAdd(b + 511, 1); __threadfence(); } __syncthreads();
        if (s[0] == 1) b[i] = b[128 + i] + b[256 + i];""", "__syncthreads();", "",
        lambda a: 2 * a[:128], 2,
    ),
    "a poll by an atomic learns of no later flag": Pair(
        "global-race", """if (i) return; if (k == 0) { __threadfence(); atomicExch(b + 256, 1);
            b[128] = a[0]; __threadfence(); atomicExch(b + 257, 1); }
        else {\nLINE\n__threadfence(); b[0] = b[128]; }""",
        "while (!atomicAdd(b + 257, 0));", "while (!atomicAdd(b + 256, 0));", lambda a: a[:1], 2,
    ),
    "a flag that is written long after its fence": Pair(
        "global-race", """if (i == 0) { b[128] = a[0];\nLINE\nwhile (!atomicAdd(b + 257, 0));
            atomicExch(b + 256, 1); }
        if (i == 32) { __threadfence(); atomicExch(b + 258, 1); while (!atomicAdd(b + 258, 0));
            atomicExch(b + 257, 1); while (!atomicAdd(b + 256, 0)); b[0] = b[128]; }""",
        "__threadfence();", 'ASM("" ::: "memory");', lambda a: a[:1],
    ),
    "a barrier's number that is handed on through a flag": Pair(
        "race arrival-count", f"""if (i < 64) {{ __threadfence(); {BAR % "sync 1, 64"}
            if (i == 0) atomicExch(b + 256, 1); }}
        else {{\nLINE\n{BAR % "sync 1, 64"} }} b[i] = 1;""", "while (!atomicAdd(b + 256, 0));",
        'ASM("// Another way." ::: "memory");', lambda a: 1 + 0 * EACH,
    ),
    "a barrier's number whose warps have exited": Pair(
        "race arrival-count", f"""if (i < 64) {{ {BAR % "sync 1, 64"} b[i] = 1; return; }}\nLINE
        ASM("barrier.sync 1, 64;" ::: "memory"); b[i] = 1;""", "__syncthreads();", "",
        lambda a: 1 + 0 * EACH,
    ),
    "a waiter that has exited": Pair(
        "race deadlock", SETUP % 1 + """if (i == 0) ARRIVE(&full); WAIT(&full, 0); b[i] = 1;
        if (i >= 32) return;\nLINE\nif (i == 0) ARRIVE(&full);""", "__syncthreads();",
        "__syncwarp();", lambda a: 1 + 0 * EACH,
    ),
    "the last ticket's holder reads the counter": Pair(
        "global-race", "if (i) return; __threadfence();\nLINE\n{ __threadfence(); b[0] = b[256]; }",
        "if (atomicAdd(b + 256, 1) == 2)", "atomicAdd(b + 256, 1); if (k == 2)", lambda a: [3], 3,
    ),
    "shared memory behind a counter of the grid": Pair(
        "race", """if (i < 32) { s[i] = a[i]; __syncwarp(); if (i == 0)\nLINE\n}
        else { while (((volatile int*)b)[256] < 2); if (k == 0 && i < 64) b[i - 32] = s[i - 32];
            if (k == 1 && i < 64) b[i] = s[i - 32]; }""", RELEASE, "atomicAdd(b + 256, 1);",
        lambda a: np.tile(a[:32], 2), 2,
    ),
    "the second flag of a vector": Pair(
        "global-race", """if (i) return; int x, y;
        if (k == 0) { b[128] = a[0];\nLINE\n((volatile int*)b)[257] = 1; return; }
        do ASM("ld.volatile.v2.u32 {%0, %1}, [%2];" : "=r"(x), "=r"(y) : "l"(b + 256) : "memory");
        while (!(x | y)); b[0] = b[128];""", "__threadfence();", "", lambda a: a[:1], 2,
    ),
    "a flag in a peer's shared memory": Pair(
        "race", """if (i == 0) full = 0; CLUSTER();
        if (k) { peer(s, 0)[i] = a[i]; __syncthreads(); if (i) return;\nLINE
            atomicExch(peer((int*)&full, 0), 1); }
        else { while (!*(volatile int*)&full); b[i] = s[i]; }""",
        'ASM("fence.cluster;" ::: "memory");', "", lambda a: a[:128], 2, 2,
    ),
    "a reader's own atomic is the last": Pair(
        "race", """if (i == 0) s[0] = 0; __syncthreads(); if (i % 32 == 31) atomicAdd(s, a[i]);
        LINE\nif (i == 127) b[0] = s[0];""", "__syncthreads();", 'ASM("" ::: "memory");',
        lambda a: [a[31:128:32].sum()],
    ),
    "the cache of read-only data": Pair(
        "global-race", "b[128 + i] = a[i]; __syncthreads();\nLINE", "b[i] = b[255 - i];",
        "b[i] = __ldg(b + 255 - i);", lambda a: a[127::-1],
    ),
    "a producer that runs ahead at a named barrier": Pair(
        "race arrival-count", f"""for (int n = 0; n < 2; ++n)
        if (i < 32) {{ s[32 * n + i] = a[32 * n + i]; {BAR % "arrive 1, 64"}\nLINE\n}}
        else if (i < 64) {{ {BAR % "sync 1, 64"} b[32 * n + i - 32] = s[32 * n + i - 32];
            {BAR % "arrive 2, 64"} }}""", BAR % "sync 2, 64", "", lambda a: a[:64],
    ),
    "two warps take the block's own barrier": Pair(
        "race arrival-count", "if (i < 64) { s[i] = a[i];\nLINE\nb[i] = s[63 - i]; }"
        "__syncthreads();", BAR % "sync 1, 64", BAR % "sync 0, 64", lambda a: a[63::-1],
    ),
    "a waiter that can fall two phases behind": Pair(
        "race deadlock", SETUP % 1 + """for (int n = 0; n < 2; ++n) {
            if (i == 0) ARRIVE(&full); WAIT(&full, n); ++b[i];\nLINE\n}""", "__syncthreads();",
        "__syncwarp();", lambda a: 2 + 0 * EACH,
    ),
    "a wait on a peer's mbarrier": Pair(
        "out-of-bounds", "if (i == 0) { INIT(&full, 1); ARRIVE(&full); } CLUSTER();\nLINE\n"
        + POLL + "CLUSTER(); b[i] = 1;", "int* at = peer((int*)&full, k);",
        "int* at = peer((int*)&full, k ^ 1);", lambda a: 1 + 0 * EACH, 2, 2,
    ),
    "an arrival that must not complete": Pair(
        "arrival-count", """if (i == 0) {\nLINE
        ASM("mbarrier.arrive.noComplete.shared.b64 _, [%0], 1;" :: SHARED(&full)); b[0] = 1; }""",
        'INIT(&full, 1); ASM("mbarrier.expect_tx.shared.b64 [%0], 16;" :: SHARED(&full));',
        "INIT(&full, 1);", lambda a: [1],
    ),
    "a shuffle from a lane that takes no part": Pair(
        "uninitialized", """if (i >= 20) return; int x = a[i];
        for (int n = 16; n; n /= 2) { int y = __shfl_down_sync(0xFFFFF, x, n);\nLINE\n}
        if (i == 0) b[0] = x;""", "if (i + n < 20) x += y;", "x += y;", lambda a: [a[:20].sum()],
    ),
}  # fmt: skip
#: Only a strict launch finds these.
LIBERTIES = {
    "all threads load what one then stores": Pair(
        "global-race", "int n = a[0];\nLINE\nif (i == 0) a[0] = n + 1; b[i] = n;",
        "__syncthreads();", "", lambda a: 1000 + 0 * EACH,
    ),
    "a peer that may not have started": Pair(
        "race", "LINE\npeer(s, k ^ 1)[i] = a[i]; CLUSTER(); b[128 * k + i] = s[i];", "CLUSTER();",
        "", lambda a: a[:128], 2, 2,
    ),
    "an mbarrier is given up under a waiter": Pair(
        "race", SETUP % 128 + """ARRIVE(&full); WAIT(&full, 0); b[i] = 1;\nLINE
        if (i == 0) ASM("mbarrier.inval.shared.b64 [%0];" :: SHARED(&full));""",
        "__syncthreads();", "", lambda a: 1 + 0 * EACH,
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", PAIRS)
@pytest.mark.parametrize("seed", range(3))
def test_the_fault_is_found_under_each_schedule(name, seed):
    assert fault_of(PAIRS[name], seed=seed) in PAIRS[name].kind.split()


@pytest.mark.parametrize("name", LIBERTIES)
def test_a_strict_launch_takes_less_for_granted(name):
    pair = LIBERTIES[name]
    assert fault_of(pair, strict=True) == pair.kind
    run(pair, pair.faulty)
