"""Kernels on CUB, libcu++, cooperative groups and CUTLASS agree with NumPy and raise nothing."""

import pytest

from ptxasm.sim import launch
from tests.sim.cpp import cub, cutlass_cpp, libcudacxx, plain
from tests.sim.cpp.oracle import oracles_in

# Compiling takes most of the time, so each kernel has one of its targets, in turn.
CASES = [
    pytest.param(
        oracle, target := oracle.targets[at % len(oracle.targets)], id=f"{oracle.name}-{target}"
    )
    for at, oracle in enumerate(oracles_in(cub, libcudacxx, plain, cutlass_cpp))
]


@pytest.mark.parametrize(("oracle", "target"), CASES)
def test_kernel(oracle, target):
    for seed in range(3):
        oracle.run(launch, oracle.ptx(target), seed)
