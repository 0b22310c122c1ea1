import pytest

from examples import numba_blackwell_gemm as example
from ptxasm.hosts.numba import ptx_report
from tests.examples.running import output_on, printed_ptx
from tools import sass

formats = pytest.mark.parametrize("format", example.SHAPES)


@formats
@pytest.mark.parametrize(
    ("shape", "seed"),
    [((1, 8, 2), 0), ((128, 256, 256), 1), ((300, 520, 1402), 1), ((385, 264, 90), 2)],
)
def test_it_agrees_with_numpy_under_each_schedule(format, shape, seed, capsys):
    example.check(format, *shape, simulated=True, seed=seed)
    assert "agrees" in capsys.readouterr().out


def test_it_runs_as_a_script(device):
    device.require("sm_100a sm_103a sm_110a")
    assert output_on(device, "numba_blackwell_gemm.py").count("agrees") == 2


@pytest.mark.parametrize(
    ("format", "product", "copies"), [("bf16", "UTCHMMA", 0), ("nvfp4", "UTCOMMA", 8)]
)
def test_its_machine_code_is_clean(format, product, copies, capsys):
    report = ptx_report(printed_ptx("numba_blackwell_gemm.py", capsys, "--format", format))
    assert report.notes == () and report.stack == 0
    products = sass.count(report.cubin, product)
    assert (
        products
        and products % 4 == 0
        and sass.count(report.cubin, "UTCCP") == copies * products // 4
    )
    assert not any(sass.count(report.cubin, name) for name in ("LDL", "STL", "BRA.U.ANY"))
