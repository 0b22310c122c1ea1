"""On random programs, the simulator finds a race exactly where plain vector clocks do."""

import random

import numpy as np
import pytest

from ptxasm.sim import Hazard, launch

THREADS, WORDS = 128, 1024
EACH = np.arange(THREADS)
#: The threads that meet, and the PTX. `low` holds in the first two warps.
BARRIERS = {
    "block": ([EACH], "bar.sync 0;"),
    "warps": (np.split(EACH, 4), "bar.warp.sync -1;"),
    "half warps": (np.split(EACH, 8), "bar.warp.sync half;"),
    "two warps": ([EACH[:64]], "@low bar.sync 1, 64;"),
    "pairs of warps": (np.split(EACH, 2), "@low bar.sync 2, 64; @!low bar.sync 3, 64;"),
}
HEAD = f""".version 8.0
.target sm_90
.address_size 64
.entry k(.param .u64 table) {{
    .shared .align 16 .b32 s[{WORDS}];
    .reg .b32 i, w, x<4>, half; .reg .b64 row, base, at; .reg .pred low, on;
    mov.u32 i, %tid.x; setp.lt.u32 low, i, 64; and.b32 w, i, 16; shl.b32 half, 0xFFFF, w;
    ld.param.u64 row, [table]; mad.wide.u32 row, i, 4, row;
"""


def program(rng):
    """Steps that are a barrier's name, or whether they store, how many words, and where."""
    steps = []
    for _ in range(rng.randint(2, 9)):
        if rng.random() < 0.45:
            steps.append(rng.choice([*BARRIERS]))
            continue
        width = rng.choice([1, 1, 2, 4])
        words = (EACH ^ rng.choice([0, 0, 0, 1, 16, 32, 64])) * 4 + rng.choice(range(0, 4, width))
        stores = rng.random() < 0.5
        if not stores and rng.random() < 0.15:
            words = words[EACH & ~rng.choice([1, 31, 127])]
        share = rng.choice([1, 1, 0.5, 0.02])
        steps.append((stores, width, np.where([rng.random() < share for _ in EACH], words, -1)))
    return steps


def has_race(steps):
    clocks, accesses = np.zeros((THREADS, THREADS), int), {}
    for time, step in enumerate(steps, 1):
        clocks[EACH, EACH] = time
        if isinstance(step, str):
            for group in BARRIERS[step][0]:
                clocks[group] = clocks[group].max(0)
            continue
        stores, width, words = step
        for thread in EACH[words >= 0]:
            for word in range(words[thread], words[thread] + width):
                earlier = accesses.setdefault(word, [])
                if any((stores or wrote) and clocks[thread, by] < at for by, at, wrote in earlier):
                    return True
                earlier.append((thread, time, stores))
    return False


def ptx_of(steps):
    lines = ["cvta.shared.u64 base, s; mad.wide.u32 at, i, 32, base; mov.u32 x0, 0;"]
    lines += ["st.v4.u32 [at], {x0, x0, x0, x0}; st.v4.u32 [at+16], {x0, x0, x0, x0}; bar.sync 0;"]
    for index, step in enumerate(steps):
        if isinstance(step, str):
            lines.append(BARRIERS[step][1])
            continue
        stores, width, _ = step
        vector = f".v{width}" * (width > 1), "{" + ", ".join(["x0", "x1", "x2", "x3"][:width]) + "}"
        lines += [
            f"ld.global.s32 w, [row+{4 * THREADS * index}]; setp.ge.s32 on, w, 0;",
            "mad.wide.s32 at, w, 4, base;",
            *(f"add.u32 x{n}, i, {THREADS * (index + 1)};" for n in range(4)),
            "@on st{}.u32 [at], {};".format(*vector)
            if stores
            else "@on ld{}.u32 {}, [at];".format(*vector),
        ]
    return HEAD + "\n".join(lines) + "\n}"


@pytest.mark.parametrize("seed", [0, 1])
def test_a_race_is_found_if_and_only_if_there_is_one(seed):
    rng, verdicts = random.Random(seed), []
    for _ in range(300):
        steps = program(rng)
        table = np.array([EACH if isinstance(s, str) else s[2] for s in steps], np.int32)
        try:
            launch(ptx_of(steps), 3, THREADS, table, seed=seed)
            found = False
        except Hazard as hazard:
            found = hazard.kind == "race"
        verdicts.append(has_race(steps))
        assert found == verdicts[-1], steps
    assert 60 < sum(verdicts) < 240
