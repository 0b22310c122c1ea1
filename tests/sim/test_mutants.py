"""A sample of `python -m tools.mutate`."""

import random

import pytest

from tests.sim.cpp import cub, libcudacxx, plain
from tests.sim.cpp.oracle import oracles_in
from tools.mutate import verdicts, without


def test_a_mutant_lacks_one_sort_and_keeps_its_guards():
    ptx = "@%p1 bar.sync 0; bar.warp.sync -1; mbarrier.try_wait.shared::cta.b64 %p2, [%r1], %rd1;"
    assert without(ptx, "block barriers") == ptx.replace("bar.sync 0", "pmevent 0")
    assert without(ptx, "mbarrier waits").endswith("-1; setp.eq.u32 %p2, 0, 0;")


#: Its only fence makes an atomic maximum sequentially consistent, and orders no data.
HARMLESS = {("semaphore_and_atomics", "memory fences")}


@pytest.mark.parametrize(
    "oracle", random.Random(0).sample(oracles_in(cub, libcudacxx, plain), 8), ids=lambda o: o.name
)
def test_mutants_are_caught(oracle):
    found = {}

    def launch(*args, **options):
        found.update(verdicts(*args, **options))

    oracle.run(launch, oracle.ptx("sm_90a"), 0)
    assert {(oracle.name, sort) for sort, kind in found.items() if not kind} <= HARMLESS
