import itertools
import re

import numpy as np
import pytest

from benchmarks import attention as benchmark
from examples import numba_attention
from ptxasm.hosts.numba import ptx_report
from tests.examples.running import output_on, printed_ptx
from tests.examples.test_numba_gemm import copies_in_lane_loops
from tools import sass

each_kernel = pytest.mark.parametrize(("d", "causal"), [*itertools.product((64, 128), (0, 1))])


def overlapped_exponentials(cubin):
    """Those between the wait that leaves P @ V in flight, and the wait for that."""
    text = "\n".join(sass.instructions(cubin))
    (overlap,) = re.findall(r"(?s)DEPBAR\.LE gsb0, 0x1\n(.*?)DEPBAR\.LE gsb0, 0x0", text)
    assert "HGMMA" not in overlap
    return overlap.count("MUFU.EX2")


@each_kernel
def test_its_machine_code_is_clean_and_softmax_overlaps_the_product(d, causal, capsys):
    ptx = printed_ptx("numba_attention.py", capsys, "--dim", str(d), *["--causal"] * causal)
    report, keys = ptx_report(ptx), numba_attention.tiling(d, causal)[1]
    assert report.notes == ()
    assert (report.stack, report.spill_stores, report.spill_loads) == (0, 0, 0)
    qk, pv = ([False] * (depth // 16 - 1) + [True] for depth in (d, keys))
    products = [line for line in sass.instructions(report.cubin) if line.startswith("HGMMA")]
    assert ["gsb0" in line for line in products] == qk + qk + pv + pv
    assert sass.count(report.cubin, "USETMAXREG") == 2
    assert not copies_in_lane_loops(report.cubin)
    # A thread has 64 * keys / 128 scores, and two rows whose earlier weights fade.
    assert overlapped_exponentials(report.cubin) == keys // 2 + 2
    # Without what `after` adds, ptxas waits first.
    assert overlapped_exponentials(sass.assemble(re.sub(r"@\S+ pmevent 0;", "", ptx))) == 0


@each_kernel
def test_it_agrees_with_float32_under_three_schedules(d, causal):
    # Blocks with several tiles of one step and of many, and ends in any warp's rows.
    for seed, shapes in enumerate([[(11, 1), (1, 320)], [(3, 70), (1, 401)], [(2, 193)]]):
        for shape in shapes:
            numba_attention.check(*shape, d, causal, simulated=True, seed=seed)


def test_it_runs_as_a_program(device):
    device.require("sm_90a")
    if device.is_simulated:
        assert "agrees" in output_on(device, "numba_attention.py")
        return
    shapes = "--shape", 3, 1, "--shape", 200, 333, "--shape", 24, 3001
    for d, flags in itertools.product((64, 128), ([], ["--causal"])):
        out = output_on(device, "numba_attention.py", "--dim", d, *flags, *shapes)
        assert out.count("agrees") == 3


def test_the_check_notices_a_missing_mask(monkeypatch):
    prepare = numba_attention.prepare
    monkeypatch.setattr(numba_attention, "prepare", lambda *given: prepare(*given[:4]))
    with pytest.raises(AssertionError):
        numba_attention.check(1, 20, 64, True, simulated=True)


@pytest.mark.parametrize("length", [4096, 16384])
@each_kernel
def test_each_tile_is_scheduled_once_and_the_blocks_end_together(length, d, causal):
    heads, (queries, keys) = 16384 // length * 2048 // d, numba_attention.tiling(d, causal)
    tiles, starts = numba_attention.schedule(heads, length, d, causal, 132)
    corners = itertools.product(range(heads), range(0, length, queries))
    assert sorted(map(tuple, tiles[:, :2].tolist())) == list(corners)
    work = np.add.reduceat(-(-tiles[:, 2] // keys), starts[:-1])
    assert len(work) == 132 and work.max() < 1.06 * work.mean()


@pytest.mark.parametrize(
    "shapes", [[(1, 8, 32)] * 4, [(8, 64)] * 4, [(1, 0, 64)] * 4, [(1, 8, 64), (1, 9, 64)] * 2]
)
def test_it_refuses_other_shapes(shapes):
    with pytest.raises(ValueError, match="share a shape"):
        numba_attention.prepare(*map(np.zeros, shapes))


def test_the_benchmark_reports_the_median_rate(capsys):
    count = benchmark.operations(100, 5000, 100, causal=True)
    assert benchmark.report("case", count, {"ours": [1.0, 4.0, 2.0]}) == {"ours": 250.0}
    assert "(125.0 to 500.0)" in capsys.readouterr().out
