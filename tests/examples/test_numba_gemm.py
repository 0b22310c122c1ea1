import re

import numpy as np
import pytest
from numba import cuda, float32, int16

from benchmarks import gemm as benchmark
from examples import numba_gemm
from ptxasm.hosts.numba import ptx_report
from tests.examples.running import output_on, printed_ptx
from tools import sass


def assert_clean(report):
    assert report.notes == ()
    assert (report.stack, report.spill_stores, report.spill_loads) == (0, 0, 0)
    lines = sass.instructions(report.cubin)
    products = [line for line in lines if line.startswith("HGMMA.64x256x16.F32.BF16")]
    chains = len(products) // 4  # The compiler may peel or unroll the loop over K.
    assert chains and ["gsb0" in line for line in products] == [False, False, False, True] * chains
    assert sass.count(report.cubin, "UTMALDG.2D.MULTICAST") >= 1
    assert sass.count(report.cubin, "USETMAXREG") == 2
    assert not copies_in_lane_loops(report.cubin)
    assert not sass.count(report.cubin, "MEMBAR.ALL.GPU")


def copies_in_lane_loops(cubin):
    """The tensor copies in the loops with which ptxas serves one lane after another."""
    text = sass.disassemble(cubin)
    loops = re.finditer(r"BRA\.U\.ANY `\((\S+)\)", text)
    bodies = [text[text.index(f"{loop[1]}:") : loop.start()] for loop in loops]
    return [copy for body in bodies for copy in re.findall(r"UTMA(?:LD|ST)G", body)]


def test_its_machine_code_is_clean(capsys):
    assert_clean(ptx_report(printed_ptx("numba_gemm.py", capsys)))


def test_without_an_election_the_copies_are_in_lane_loops(monkeypatch):
    odd_lane = numba_gemm.bind(
        "{ .reg .b32 lane; mov.u32 lane, %laneid; and.b32 lane, lane, 1; setp.ne.u32 p, lane, 0; }"
    )
    monkeypatch.setattr(numba_gemm, "elect_one", odd_lane)
    assert "UTMALDG" in copies_in_lane_loops(sass.assemble(numba_gemm.ptx()))


@pytest.mark.parametrize("shapes", [[(8, 16), (8, 8), (8, 8)], [(8, 16), (24, 16), (24, 8)]])
def test_it_refuses_shapes_that_do_not_match(shapes):
    with pytest.raises(ValueError, match="do not make c"):
        numba_gemm.prepare(*map(np.zeros, shapes))


def test_the_plain_rival_keeps_its_sums_in_registers():
    types = int16[:, ::1], int16[:, ::1], float32[:, ::1]
    report = ptx_report(cuda.compile_ptx(benchmark.tiled, types, cc=(9, 0))[0])
    assert report.stack == 0 and sass.count(report.cubin, "FFMA") >= 16


def test_it_agrees_with_float32(device):
    device.require("sm_90a")
    shapes = [(1, 8, 1), (128, 256, 64), (200, 264, 72), (256, 256, 256), (777, 1000, 333)]
    if not device.is_simulated:
        shapes += [(4100, 4104, 64), (256, 512, 4096), (3001, 5000, 1003)]
    arguments = [word for shape in shapes for word in ("--shape", *shape)]
    assert output_on(device, "numba_gemm.py", *arguments).count("agrees") == len(shapes)
