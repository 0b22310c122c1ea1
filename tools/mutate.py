"""How often does the simulator notice that a sound kernel has lost its synchronisation?

    python -m tools.mutate [pytest arguments]

Each kernel that the tests launch without a fault is run again with all fences, waits or barriers
of one sort deleted. They are found in the text, so that the simulator has no say in it.
"""

import re
import sys
from collections import Counter

import numpy as np
import pytest

import ptxasm.sim
from ptxasm.sim import Hazard, launch

SORTS = {
    "block barriers": r"bar(?:rier)?(?:\.cta)?\.(?:sync|arrive)",
    "warp barriers": r"bar\.warp\.sync",
    "cluster barriers": r"barrier\.cluster",
    "mbarrier waits": r"mbarrier\.(?:try|test)_wait",
    "cp.async waits": r"cp\.async\.wait_",
    "bulk waits": r"cp\.async\.bulk\.wait_group",
    "wgmma waits": r"wgmma\.wait_group",
    "tcgen05 waits": r"tcgen05\.wait",
    "proxy fences": r"fence\.proxy\.async",
    "tensor map fences": r"fence\.proxy\.tensormap",
    "mbarrier.init fences": r"fence\.mbarrier_init",
    "wgmma fences": r"wgmma\.fence",
    "memory fences": r"membar\.(?:cta|gl|sys)|fence\.(?:sc|acq_rel)",
}
#: The tests of whole kernels. Those that were written to show a hazard would flatter the figure.
_TESTS = [
    "tests/sim",
    "tests/examples",
    "-k",
    "test_cpp or copies or plain_ or products or examples",
]


def without(ptx, sort, instead="pmevent 0;"):
    """Guards stay, so something harmless takes each one's place. A wait on an mbarrier passes."""

    def replaced(match):
        passed = match[0].startswith("mbarrier") and instead != "trap;"
        return f"setp.eq.u32 {match[1]}, 0, 0;" if passed else instead

    return re.sub(rf"(?<![\w.])(?:{SORTS[sort]})[\w.:]*\s*([%\w]*)[^;]*;", replaced, ptx)


def verdicts(ptx, *args, **options):
    """Launch a sound kernel. Returns, for each sort that it runs, the kind of hazard or None."""
    arrays = (getattr(argument, "array", argument) for argument in args)
    arrays = [a for a in arrays if isinstance(a, np.ndarray) and a.flags.writeable]
    before = [array.copy() for array in arrays]

    def fill(contents):
        for array, content in zip(arrays, contents, strict=True):
            array[...] = content

    def hazard_of(mutant):
        fill(before)
        try:
            launch(mutant, *args, **options)
        except Hazard as hazard:
            return hazard.kind
        return None

    launch(ptx, *args, **options)
    after, found = [array.copy() for array in arrays], {}
    for sort in SORTS:
        mutant = without(ptx, sort)
        if mutant != ptx and (
            (kind := hazard_of(mutant)) or hazard_of(without(ptx, sort, "trap;"))
        ):
            found[sort] = kind
    fill(after)
    return found


class Recorder:
    """A plugin for pytest, and a stand-in for `launch`."""

    def __init__(self):
        self.test, self.kernels = "", {}

    def pytest_runtest_logstart(self, nodeid):
        self.test = nodeid

    def __call__(self, ptx, *args, **options):
        key = isinstance(ptx, str) and (ptx, str(options.get("kernel")))
        if not key or key in self.kernels or options.get("ignore"):
            launch(ptx, *args, **options)
        else:
            self.kernels[key] = self.test, verdicts(ptx, *args, **options)


def main():
    ptxasm.sim.launch = recorder = Recorder()
    status = pytest.main(["-q", *(sys.argv[1:] or _TESTS)], [recorder])
    made, caught = Counter(), Counter()
    for test, found in recorder.kernels.values():
        made.update(found.keys())
        caught.update(sort for sort, kind in found.items() if kind)
        print(
            *(f"quiet without {sort}: {test}\n" for sort in found if not found[sort]),
            sep="",
            end="",
        )
    for sort in filter(made.get, SORTS):
        print(f"{sort:24}{caught[sort]:5} of {made[sort]}")
    kernels = sum(bool(found) for _, found in recorder.kernels.values())
    share = caught.total() / max(made.total(), 1)
    print(f"{caught.total()} of {made.total()} mutants of {kernels} kernels, {share:.1%}")
    return status


if __name__ == "__main__":
    sys.exit(main())
