"""Kernels that NVRTC or nvcc compile with no help from ptxasm, each with a check against NumPy."""

import functools
import subprocess
from collections.abc import Callable
from importlib.metadata import distribution
from typing import NamedTuple

import numpy as np

from tests.catalogue.second_source import include_options
from tools.nvrtc import compile_cpp
from tools.ptxas import program

ALL = ("sm_80", "sm_90a", "sm_100a")
HOPPER = ("sm_90a", "sm_100a")


class Oracle(NamedTuple):
    name: str
    source: str
    #: Takes `launch` with its module and seed given, and a random generator.
    check: Callable
    targets: tuple[str, ...]
    options: tuple[str, ...]

    def ptx(self, target):
        return _compiled(self.source, target, self.options)

    def run(self, launch, ptx, seed):
        self.check(functools.partial(launch, ptx, seed=seed), np.random.default_rng(seed))


def oracle(source, targets=ALL, *options):
    return lambda check: Oracle(check.__name__, source, check, targets, options)


def oracles_in(*modules):
    return [o for module in modules for o in vars(module).values() if isinstance(o, Oracle)]


@functools.cache
def _compiled(source, target, options):
    options = ("-std=c++17", "-w", *include_options(), *options)
    source = '#define KERNEL extern "C" __global__ void\n' + source
    target = target.replace("sm_", "compute_")
    if "<cutlass/" not in source:
        return compile_cpp(source, target, "-default-device", *options)[0]
    # Under NVRTC, CUTLASS declares parts of libcu++ in a way that its current headers refuse.
    cutlass = distribution("nvidia-cutlass").locate_file("cutlass_library/source/include")
    command = [program("nvcc"), f"-arch={target}", f"-I{cutlass}", *options]
    command += ["--expt-relaxed-constexpr", "--ptx", "-x", "cu", "-", "-o", "-"]
    done = subprocess.run(command, input=source, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


def integers(rng, shape, limit=1000, dtype="i4"):
    return rng.integers(0, limit, shape).astype(dtype)
