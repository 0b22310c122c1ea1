"""On random programs, the simulator finds a race exactly where plain vector clocks do."""

import random
from collections import defaultdict
from typing import NamedTuple

import numpy as np
import pytest

from ptxasm.sim import Hazard, launch

THREADS, BLOCKS, STEPS = 128, 3, 12
EACH = np.arange(THREADS)
#: The threads that meet, and the PTX. `low` holds in the first two warps.
BARRIERS = {
    "block": ([EACH], "bar.sync 0;"),
    "warps": (np.split(EACH, 4), "bar.warp.sync -1;"),
    "half warps": (np.split(EACH, 8), "bar.warp.sync half;"),
    "two warps": ([EACH[:64]], "@low bar.sync 1, 64;"),
    "pairs of warps": (np.split(EACH, 2), "@low bar.sync 2, 64; @!low bar.sync 3, 64;"),
}
#: `at` is the shared address, `own` is 16 bytes of global memory for this step and thread.
ACCESSES = {
    "load": "@on ld.shared.v{width}.u32 {vector}, [at];",
    "store": "@on st.shared.v{width}.u32 [at], {vector};",
    "atomic": "@on red.shared.add.u32 [at], 1000000;",
    "copy in": "@on cp.async.ca.shared.global [at], [own], 4 * {width};",
    "copy out": "@on cp.async.bulk.global.shared::cta.bulk_group [own], [at], 16;",
}
OTHERS = {
    "wait in": "@on cp.async.wait_all;",
    "wait out": "@on cp.async.bulk.commit_group; @on cp.async.bulk.wait_group.read 0;",
    "fence": "@on fence.proxy.async;",
    "exit": "@on exit;",
}
MIXES = {
    "plain": ["load", "store"],
    "atomics and exits": ["load", "store", "atomic", "exit"],
    "copies": ["load", "store", "copy in", "wait in", "wait in"],
    "bulk copies": ["store", "copy in", "wait in", "copy out", "wait out", "fence", "fence"],
}
HEAD = f""".version 8.0
.target sm_90
.address_size 64
.entry k(.param .u64 table, .param .u64 data) {{
    .shared .align 16 .b32 s[{4 * THREADS}];
    .reg .b32 i, w, at, base, x<4>, half; .reg .b64 row, own; .reg .pred low, on;
    mov.u32 i, %tid.x; setp.lt.u32 low, i, 64; and.b32 w, i, 16; shl.b32 half, 0xFFFF, w;
    ld.param.u64 row, [table]; mad.wide.u32 row, i, 4, row;
    ld.param.u64 own, [data]; mov.u32 w, %ctaid.x; mad.lo.u32 w, w, {THREADS}, i;
    mad.wide.u32 own, w, 16, own; mov.u32 base, s; mad.lo.u32 at, i, 16, base;
    st.shared.v4.u32 [at], {{0, 0, 0, 0}}; fence.proxy.async; bar.sync 0;
"""


class Step(NamedTuple):
    name: str
    #: For each thread, its first word, or -1 if it takes no part.
    words: np.ndarray = EACH
    width: int = 1


def random_step(rng, mix):
    if rng.random() < 0.35:
        return Step(rng.choice([*BARRIERS, "block"]))
    name, share = rng.choice(mix), rng.choice([1, 1, 1, 0.5, 0.02])
    is_on = np.array([rng.random() < share for _ in EACH])
    if name == "exit":  # A barrier with a count needs a lane of each of its warps.
        is_on = rng.choice([EACH >= 64, is_on & (EACH % 32 > 0)])
    width = {"atomic": 1, "copy out": 4}.get(name) or rng.choice([1, 1, 2, 4])
    # Only the last of a word's atomics is kept, so one thread makes them all.
    other = 0 if name == "atomic" else rng.choice([0, 0, 0, 1, 16, 32, 64])
    words = (EACH ^ other) * 4 + rng.choice(range(0, 4, width))
    if name == "load" and rng.random() < 0.15:
        words = words[EACH & ~rng.choice([1, 31, 127])]
    return Step(name, np.where(is_on, words, -1), width)


def has_race(steps):
    """`clocks[work][a, b]` is the time up to which a knows that work of b to be done."""
    works = "plain", "copy in", "copy out", "fenced plain", "fenced copy in"
    clocks = {work: np.zeros((THREADS, THREADS), int) for work in works}
    accesses, is_live = defaultdict(list), np.ones(THREADS, bool)
    for time, (name, words, width) in enumerate(steps, 1):
        clocks["plain"][EACH, EACH] = time
        threads = EACH[is_live & (words >= 0)]
        if name in BARRIERS:
            for group in BARRIERS[name][0]:
                for clock in clocks.values():
                    clock[group[is_live[group]]] = clock[group[is_live[group]]].max(0, initial=0)
        elif name == "exit":
            is_live[threads] = False
        elif name == "fence":
            for work in ("plain", "copy in"):
                clocks[f"fenced {work}"][threads] = clocks[work][threads]
        elif name.startswith("wait"):
            clocks[name.replace("wait", "copy")][threads, threads] = time
        else:
            for thread in threads:
                for word in range(words[thread], words[thread] + width):
                    for earlier, by, then in accesses[word]:
                        if clash(earlier, name) and clocks[need(earlier, name)][thread, by] < then:
                            return True
                    accesses[word].append((name, thread, time))
    return False


def clash(one, other):
    return not ({one, other} <= {"load", "copy out"} or one == other == "atomic")


def need(earlier, later):
    work = earlier if earlier.startswith("copy") else "plain"
    return f"fenced {work}" if later == "copy out" else work


def ptx_of(steps):
    lines = []
    for index, (name, _, width) in enumerate(steps):
        if name in BARRIERS:
            lines.append(BARRIERS[name][1])
            continue
        vector = "{" + ", ".join(["x0", "x1", "x2", "x3"][:width]) + "}"
        lines += [
            f"ld.global.s32 w, [row+{4 * THREADS * index}]; setp.ge.s32 on, w, 0;",
            f"mad.lo.s32 at, w, 4, base; add.u64 own, own, {16 * THREADS * BLOCKS};",
            *(f"add.u32 x{n}, i, {THREADS * (index + 1)};" for n in range(width)),
            (ACCESSES | OTHERS)[name].format(width=width, vector=vector).replace(".v1", ""),
        ]
    return HEAD + "\n".join(lines) + "\n}"


@pytest.mark.parametrize("mix", MIXES)
def test_a_race_is_found_if_and_only_if_there_is_one(mix, count=150):
    rng, verdicts = random.Random(mix), []
    for _ in range(count):
        steps = [random_step(rng, MIXES[mix]) for _ in range(rng.randint(2, STEPS))]
        table = np.array([step.words for step in steps], np.int32)
        verdicts.append(has_race(steps))
        for seed in (0, rng.randint(1, 99)):
            # No two writes bring the same value.
            data = ~np.arange(4 * THREADS * BLOCKS * (STEPS + 1), dtype=np.int32) - 1
            try:
                launch(
                    ptx_of(steps), BLOCKS, THREADS, table, data, seed=seed, ignore={"pending-exit"}
                )
                found = False
            except Hazard as hazard:
                found = hazard.kind in ("race", "in-flight", "proxy-fence")
            assert found == verdicts[-1], (seed, [step.name for step in steps])
    assert 0.2 < np.mean(verdicts) < 0.8
