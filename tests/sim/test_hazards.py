"""Each kind of hazard, in a pair of kernels that differ in one line."""

import functools
from typing import NamedTuple

import numpy as np
import pytest

from ptxasm.sim import Hazard, launch
from tools.nvrtc import compile_cpp

HEAD = r"""
#define ASM(...) asm volatile(__VA_ARGS__)
#define SHARED(p) "r"((unsigned)__cvta_generic_to_shared(p))
#define INIT(b, n) ASM("mbarrier.init.shared.b64 [%0], %1;" :: SHARED(b), "r"(n) : "memory")
#define ARRIVE(b) ASM("mbarrier.arrive.shared.b64 _, [%0];" :: SHARED(b) : "memory")
#define TELL(b) ASM("mbarrier.arrive.release.cluster.b64 _, [%0];" :: "l"(b) : "memory")
#define EXPECT(b, n) ASM("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" :: SHARED(b), "r"(n))
#define BYTES(b, n) ASM("mbarrier.complete_tx.shared.b64 [%0], %1;" :: SHARED(b), "r"(n))
#define WAIT(b, parity) ASM("{ .reg .pred p; again: " \
    "mbarrier.try_wait.parity.shared.b64 p, [%0], %1; @!p bra again; }" \
    :: SHARED(b), "r"(parity) : "memory")
#define CLUSTER(sem) ASM("barrier.cluster.arrive" sem "; barrier.cluster.wait;" ::: "memory")
__device__ int* peer(int* p, int rank) {
  ASM("mapa.u64 %0, %0, %1;" : "+l"(p) : "r"(rank));
  return p;
}
extern "C" __global__ void kernel(int* a, int* b) {
  __shared__ int s[128];
  __shared__ unsigned long long full, empty;
  int i = threadIdx.x, k = blockIdx.x;
  if (a == b) { s[i] = full = empty = k; __syncthreads(); a[0] = s[1] + full + empty; }
"""
EACH = np.arange(128)
FIRST_LINE = HEAD.count("\n") + 1


class Pair(NamedTuple):
    kind: str
    #: With `LINE` for the one that differs. `a` holds 1000 up, and `b` zeros.
    body: str
    sound: str
    faulty: str
    #: The start of `b`, from `a`.
    expected: object
    grid: int = 1
    cluster: int | None = None


SETUP = "if (i == 0) { INIT(&full, %d); INIT(&empty, 96); }\n__syncthreads();\n"
FLAG = """
    if (k == 0) { b[128 + i] = a[i];
        LINE
        if (i == 0) { %s atomicExch(b + 256, 1); } }
    else { if (i == 0) { while (!atomicAdd(b + 256, 0)); __threadfence(); }
        __syncthreads(); b[i] = ((volatile int*)b)[257] + b[128 + i]; }
"""
PAIRS = {
    "a read before the write is known": Pair(
        "race", "s[i] = a[i];\nLINE\nb[i] = s[127 - i];", "__syncthreads();", "",
        lambda a: a[127::-1],
    ),
    "a warp's barrier for a block's": Pair(
        "race", "s[i] = 1; __syncthreads(); s[i] = a[i];\nLINE\nb[i] = s[i ^ 32];",
        "__syncthreads();", "__syncwarp();", lambda a: a[EACH ^ 32],
    ),
    "lanes of one warp": Pair(
        "race", "s[i] = a[i];\nLINE\nb[i] = s[i ^ 1];", "__syncwarp();",
        'ASM("" ::: "memory");', lambda a: a[EACH ^ 1],
    ),
    "a write before the read is known": Pair(
        "race", "s[i] = a[i]; __syncthreads(); b[i] = s[127 - i];\nLINE\n"
        "s[i] = i; __syncthreads(); b[128] = s[0];", "__syncthreads();", "", lambda a: a[127::-1],
    ),
    "two writes": Pair(
        "race", "LINE\n__syncthreads(); b[i] = s[0];", "s[0] = a[5];", "s[0] = a[i];",
        lambda a: a[5] + 0 * EACH,
    ),
    "an atomic and a read": Pair(
        "race", "s[i] = 0; __syncthreads(); atomicAdd(s, a[i]);\nLINE\nb[i] = s[0];",
        "__syncthreads();", "", lambda a: a[:128].sum() + 0 * EACH,
    ),
    "a stage that is refilled early": Pair(
        "race", SETUP % 32 + """
        for (int n = 0; n < 3; ++n) if (i < 32) {
            LINE
            s[i] = a[32 * n + i]; ARRIVE(&full);
        } else { WAIT(&full, n & 1); b[i] += s[i % 32]; ARRIVE(&empty); }""",
        "WAIT(&empty, n & 1 ^ 1);", "WAIT(&full, n & 1 ^ 1);",
        lambda a: np.tile(a[:96].reshape(3, 32).sum(0), 4) * (EACH >= 32),
    ),
    "a shuffle ends its warp's reads": Pair(
        "race", "s[i] = a[i]; __syncthreads(); int x = b[i] = s[i | 31];\nLINE\n"
        "if (i % 32 == 31) s[i] = x + 1; __syncthreads(); b[128 + i] = s[i];",
        "x = __shfl_xor_sync(~0, x, 1);", 'ASM("" ::: "memory");', lambda a: a[EACH | 31],
    ),
    "a shuffle ends no other warp's reads": Pair(
        "race", "s[i] = a[i]; __syncthreads(); int x = __shfl_xor_sync(~0, s[i ^ 32], 1);\nLINE\n"
        "s[i] = b[i] = x; __syncthreads(); b[128 + i] = s[i ^ 1];", "__syncthreads();", "",
        lambda a: a[EACH ^ 33],
    ),
    "a warp's reads stay ended while another shuffles on": Pair(
        "race", SETUP % 1 + """s[i] = a[i]; __syncthreads();
        if (i < 32) { int x = b[i] = s[i];\nLINE\nif (i == 0) { b[128] = x; ARRIVE(&full); } }
        else { WAIT(&full, 0); int x = i;
            for (int n = 0; n < 300; ++n) x = __shfl_xor_sync(~0, x, 1) + 1;
            if (i < 64) s[i - 32] = x; }
        __syncthreads(); b[256 + i] = s[i];""",
        "x = __shfl_xor_sync(~0, x, 1);", 'ASM("" ::: "memory");', lambda a: a[:32],
    ),
    "a thread that exits meets no barrier": Pair(
        "race", "s[i] = a[i];\nLINE\nif (i >= 64) return; __syncthreads(); b[i] = s[127 - i];",
        "__syncthreads();", "", lambda a: a[127:63:-1],
    ),
    "a block that arrives for its cluster and exits": Pair(
        "race", """if (k == 0) { ASM("barrier.cluster.arrive;" ::: "memory"); return; }
        for (int n = i / 32 * 3000; n; --n) ASM("");
        s[i] = a[i];\nLINE\nb[i] = s[127 - i];""",
        "CLUSTER();", 'CLUSTER(".relaxed");', lambda a: a[127::-1], 2, 2,
    ),
    "a barrier that is used before its init is known": Pair(
        "race", "if (i == 0) INIT(&full, 128);\nLINE\nARRIVE(&full); WAIT(&full, 0); b[i] = 1;",
        "__syncthreads();", "__syncwarp();", lambda a: 1 + 0 * EACH,
    ),
    "a relaxed arrival": Pair(
        "race", "s[i] = a[128 * k + i];\nLINE\nb[128 * k + i] = peer(s, k ^ 1)[i]; CLUSTER();",
        "CLUSTER();", 'CLUSTER(".relaxed");', lambda a: a[np.arange(256) ^ 128], 2, 2,
    ),
    "a fence of mbarriers for other data": Pair(
        "race", """s[i] = a[128 * k + i];\nLINE\nCLUSTER(".relaxed");
        b[128 * k + i] = peer(s, k ^ 1)[i]; CLUSTER();""", 'ASM("fence.cluster;" ::: "memory");',
        'ASM("fence.mbarrier_init.release.cluster;" ::: "memory");',
        lambda a: a[np.arange(256) ^ 128], 2, 2,
    ),
    "a fence of mbarriers ends loads, as Triton has it": Pair(
        "race", """s[i] = a[i]; CLUSTER(); b[128 * k + i] = s[127 - i]; __syncthreads();\nLINE
        CLUSTER(".relaxed"); peer(s, k ^ 1)[i] = 0; CLUSTER();""",
        'if (i == 0) ASM("fence.mbarrier_init.release.cluster;");', "", lambda a: a[127::-1], 2, 2,
    ),
    "an mbarrier's init after a fence publishes nothing else": Pair(
        "race", """ASM("fence.cluster; fence.mbarrier_init.release.cluster;" ::: "memory");
        s[i] = a[128 * k + i]; INIT(&full, 1);\nLINE\nb[128 * k + i] = peer(s, k ^ 1)[i];
        CLUSTER();""", "CLUSTER();", 'CLUSTER(".relaxed");', lambda a: a[128:256], 2, 2,
    ),
    "a warp's sum that lacks a step": Pair(
        "race", """int x = a[i];\nLINE
        for (int n = 8; n; n /= 2) x += __shfl_xor_sync(~0, x, n);
        s[i / 32] = x; __syncthreads(); b[i] = s[i / 32];""",
        "x += __shfl_xor_sync(~0, x, 16);", "", lambda a: a[:128].reshape(4, 32).sum(1).repeat(32),
    ),
    "two blocks add": Pair(
        "global-race", "if (i == 0)\nLINE", "atomicAdd(b, a[k]);", "b[0] += a[k];",
        lambda a: a[:3].sum(keepdims=True), 3,
    ),
    "one block zeroes what all add to": Pair(
        "global-race", "if (i == 0)\nLINE\n__syncthreads(); atomicAdd(b, 1);", "b[1 + k] = 0;",
        "if (k == 0) b[0] = 0;", lambda a: [384], 3,
    ),
    "one block sets what all add to": Pair(
        "global-race", "if (i == 0)\nLINE\n__syncthreads(); atomicAdd(b, 1);", "b[1 + k] = 5;",
        "if (k == 0) b[0] = 5;", lambda a: [384, 5], 3,
    ),
    "all threads add": Pair(
        "global-race", "LINE", "atomicAdd(b, 1);", "b[0] += 1;", lambda a: [128]
    ),
    "a flag with no barrier before it": Pair(
        "global-race", FLAG % "__threadfence();", "__syncthreads();", "", lambda a: a[:128], 2
    ),
    "a flag with no fence": Pair(
        "global-race", FLAG % "", "__threadfence(); __syncthreads();", "__syncthreads();",
        lambda a: a[:128], 2,
    ),
    "a flag behind a block's fence": Pair(
        "global-race", FLAG % "", "__threadfence(); __syncthreads();",
        "__threadfence_block(); __syncthreads();", lambda a: a[:128], 2,
    ),
    "a flag that is released to its own block": Pair(
        "global-race", FLAG.replace("LINE", "__syncthreads();").replace("%s", "\nLINE\n"),
        'ASM("red.release.gpu.add.u32 [%0], 1;" :: "l"(b + 256) : "memory");',
        'ASM("red.release.cta.add.u32 [%0], 1;" :: "l"(b + 256) : "memory");', lambda a: a[:128], 2,
    ),
    "a block's fence will do within the block": Pair(
        "global-race", """if (i == 0) { b[128] = a[0];\nLINE\natomicExch(b + 256, 1); }
        if (i == 32) { while (!atomicAdd(b + 256, 0)); b[0] = b[128]; }""",
        "__threadfence_block();", 'ASM("" ::: "memory");', lambda a: a[:1],
    ),
    "too high a count": Pair(
        "deadlock", "if (i == 0)\nLINE\n__syncthreads(); ARRIVE(&full); WAIT(&full, 0); b[i] = 1;",
        "INIT(&full, 128);", "INIT(&full, 129);", lambda a: 1 + 0 * EACH,
    ),
    "an arrival after a long loop of volatile loads": Pair(
        "deadlock", SETUP % 1 + """if (i == 0) { int sum = 0;
            _Pragma("unroll 1") for (int n = 0; n < 300; ++n) sum += ((volatile int*)a)[n];
            s[0] = sum;\nLINE\n} WAIT(&full, 0); b[i] = s[0];""",
        "ARRIVE(&full);", "", lambda a: a[:300].sum() + 0 * EACH,
    ),
    "a named barrier that too few reach": Pair(
        "deadlock", "if (i < 64)\nLINE\n__syncthreads(); b[i] = 1;", 'ASM("bar.sync 1, 64;");',
        'ASM("bar.sync 1, 96;");', lambda a: 1 + 0 * EACH,
    ),
    "a flag that nobody sets": Pair(
        "deadlock", "if (k == 2 && i == 0)\nLINE\nwhile (!((volatile int*)b)[0]);",
        "atomicExch(b, 1);", "atomicExch(b + 1, 1);", lambda a: [1], 3,
    ),
    "too low a count": Pair(
        "arrival-count", "if (i == 0)\nLINE\n__syncthreads(); if (i % 32 == 0) ARRIVE(&full);"
        "WAIT(&full, 0); b[i] = 1;", "INIT(&full, 4);", "INIT(&full, 2);", lambda a: 1 + 0 * EACH,
    ),
    "two counts at a named barrier": Pair(
        "arrival-count", 'if (i < 32)\nLINE\nelse if (i < 96) ASM("bar.sync 1, 96;"); b[i] = 1;',
        'ASM("bar.arrive 1, 96;");', 'ASM("bar.arrive 1, 64;");', lambda a: 1 + 0 * EACH,
    ),
    "a phase that a block's barrier has followed": Pair(
        "arrival-count", SETUP % 2 + "if (i % 64 == 0) ARRIVE(&full);\nLINE\n"
        "if (i % 64 == 32) { b[i / 64] = a[i]; ARRIVE(&full); } __syncthreads();",
        "__syncthreads();", "", lambda a: a[32:128:64],
    ),
    "a warp arrives in two blocks at once": Pair(
        "arrival-count", "if (i == 0) INIT(&full, 8); CLUSTER();"
        "for (int n = 0; n < 3; ++n) { if (i % 32 < 2) TELL(peer((int*)&full, i % 32));\nLINE\n}"
        "CLUSTER(); b[i] = 1;", "WAIT(&full, n & 1);", "", lambda a: 1 + 0 * EACH, 2, 2,
    ),
    "too many bytes expected": Pair(
        "byte-count", SETUP % 1 + "if (i == 0) {\nLINE\nBYTES(&full, 64); } WAIT(&full, 0);"
        "b[i] = 1;", "EXPECT(&full, 64);", "EXPECT(&full, 128);", lambda a: 1 + 0 * EACH,
    ),
    "too few bytes expected": Pair(
        "byte-count", SETUP % 1 + "if (i == 0) {\nLINE\nBYTES(&full, 64); BYTES(&full, 64); }"
        "WAIT(&full, 0); b[i] = 1;", "EXPECT(&full, 128);", "EXPECT(&full, 64);",
        lambda a: 1 + 0 * EACH,
    ),
    "a shuffle that half a warp skips": Pair(
        "collective", "if (i % 32 < 16)\nLINE\n__syncthreads();",
        "b[i] = __shfl_xor_sync(0xFFFF, a[i], 1);", "b[i] = __shfl_xor_sync(~0, a[i], 1);",
        lambda a: a[EACH ^ 1] * (EACH % 32 < 16),
    ),
    "lanes that give unlike masks": Pair(
        "collective", "LINE\n__syncthreads();",
        "b[i] = __shfl_xor_sync(0xFFFF << (i & 16), a[i], 1);",
        "b[i] = __shfl_xor_sync(i & 16 ? ~0 : 0xFFFF, a[i], 1);", lambda a: a[EACH ^ 1],
    ),
    "a warp at two aligned barriers": Pair(
        "collective", 'if (i & 1) ASM("barrier.sync 0;"); else\nLINE\nb[i] = 1;',
        'ASM("barrier.sync 0; // Another.");', 'ASM("bar.sync 0;");', lambda a: 1 + 0 * EACH,
    ),
    "a block that exits under its peer": Pair(
        "pending-exit", "s[i] = a[i]; CLUSTER(); if (k) b[i] = peer(s, 0)[i];\nLINE", "CLUSTER();",
        "", lambda a: a[:128], 2, 2,
    ),
    "shared memory that nothing wrote": Pair(
        "uninitialized", "LINE\n__syncthreads(); b[i] = s[i];", "s[i] = a[i];",
        "if (i < 127) s[i] = a[i];", lambda a: a[:128],
    ),
    "a tile that overlaps an mbarrier": Pair(
        "uninitialized", """if (i == 0) INIT(s + 126, 128); __syncthreads();\nLINE
        __syncthreads(); ARRIVE(s + 126); WAIT(s + 126, 0); b[i] = s[i % 126];""",
        "if (i < 126) s[i] = a[i];", "if (i < 127) s[i] = a[i];", lambda a: a[EACH % 126],
    ),
    "a sum that does not start at zero": Pair(
        "uninitialized", "LINE\n__syncthreads(); atomicAdd(s, 1); __syncthreads(); b[i] = s[0];",
        "s[0] = 0;", "", lambda a: 128 + 0 * EACH,
    ),
    "past an array": Pair(
        "out-of-bounds", "LINE", "b[i] = a[384 + i];", "b[i] = a[385 + i];", lambda a: a[384:]
    ),
    "before an array": Pair(
        "out-of-bounds", "LINE", "b[i] = a[i];", "b[i - 1] = a[i];", lambda a: a[:128]
    ),
    "past a shared variable": Pair(
        "out-of-bounds", "LINE\n__syncthreads(); b[i] = s[i];", "s[i] = a[i];", "s[i + 1] = a[i];",
        lambda a: a[:128],
    ),
    "a vector off its alignment": Pair(
        "misaligned", "LINE", "b[i] = ((int2*)(a + 2))[i].x + ((int2*)(a + 2))[i].y;",
        "b[i] = ((int2*)(a + 1))[i].x + ((int2*)(a + 1))[i].y;", lambda a: a[2:258:2] + a[3:259:2],
    ),
    "an assertion": Pair(
        "trap", "LINE\nb[i] = 1;", "if (a[i] < 0) __trap();", "if (a[i] == 1005) __trap();",
        lambda a: 1 + 0 * EACH,
    ),
}  # fmt: skip


@functools.cache
def ptx_of(body):
    return compile_cpp(HEAD + body + "\n}", "compute_90", "-lineinfo")[0]


def run(pair, line, **options):
    a, b = np.arange(1000, 1512, dtype=np.int32), np.zeros(512, np.int32)
    ptx = ptx_of(pair.body.replace("LINE", line))
    launch(ptx, pair.grid, 128, a, b, cluster=pair.cluster, **options)
    return a, b


def fault_of(pair, **options):
    """The kind of the faulty kernel's hazard, once the sound one has given the right values."""
    a, b = run(pair, pair.sound, **options)
    np.testing.assert_array_equal(b[: len(pair.expected(a))], pair.expected(a))
    with pytest.raises(Hazard) as caught:
        run(pair, pair.faulty, **options)
    return caught.value.kind


@pytest.mark.parametrize("name", PAIRS)
@pytest.mark.parametrize("seed", [0, 1, 2])
def test_the_sound_kernel_is_right_and_the_faulty_one_is_caught(name, seed):
    pair = PAIRS[name]
    # In another order a race can show as a read of what is not there yet, or upset a count.
    others = ["uninitialized", "arrival-count"] if seed and pair.kind == "race" else []
    assert fault_of(pair, seed=seed) in [pair.kind, *others]


def test_a_message_names_the_threads_the_address_both_lines_and_the_cure():
    pair = PAIRS["a read before the write is known"]
    with pytest.raises(Hazard) as caught:
        run(pair, pair.faulty)
    message = str(caught.value)
    assert "thread 0 of block 0 reads shared memory at 0x" in message
    assert "byte 508 of" in message and "thread 127 of block 0 wrote" in message
    read, write = caught.value.instructions
    assert read.startswith("ld.shared") and read.endswith(f"kernel.cu:{FIRST_LINE + 2}")
    assert write.startswith("st.shared") and write.endswith(f"kernel.cu:{FIRST_LINE}")
    assert "put a barrier between them" in message


def test_a_deadlock_tells_what_the_barrier_still_expects():
    pair = PAIRS["too high a count"]
    with pytest.raises(Hazard, match="phase 0 still expects 1 of 129 arrivals and 0 bytes"):
        run(pair, pair.faulty)


def test_a_kind_can_be_ignored():
    pair = PAIRS["a read before the write is known"]
    a, b = run(pair, pair.faulty, ignore={"race"})
    np.testing.assert_array_equal(b[:128], a[127::-1])
