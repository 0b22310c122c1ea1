import re

import pytest

import ptxasm
from examples import nvrtc_generator
from ptxasm.hosts.numba import ptx_report
from tests.examples.running import ROOT, output_on, printed_ptx
from tools import sass


@pytest.mark.parametrize(
    "path", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.stem
)  # fmt: skip
def test_no_example_spells_a_constraint_or_an_operand_number(path):
    assert not re.findall(r"""[$%]\d|["'][=+]&?[bhrlqfd]\b|~\{memory\}""", path.read_text())


def test_the_copy_is_one_load_and_one_store(capsys):
    cubin = ptx_report(printed_ptx("numba_tma_copy.py", capsys)).cubin
    counts = [sass.count(cubin, name) for name in ("UTMALDG", "UTMASTG", "LDG", "BRA.U.ANY")]
    assert counts == [1, 1, 0, 0]


@pytest.mark.parametrize(
    ("format", "target", "loads"),
    [("e4m3", "sm_89", 4), ("e5m2", "sm_90a", 4), ("e2m1", "sm_100a", 8)],
)
def test_the_generator_specialises(capsys, format, target, loads):
    ptx = printed_ptx("nvrtc_generator.py", capsys, "--format", format, "--target", target)
    assert f".target {target}" in ptx and ptx.count(f".{format}x2.f32") == loads // 2
    assert sass.count(nvrtc_generator.compiled(format, target)[1], "LDG") == loads


def test_the_generator_refuses_a_format_that_the_target_lacks():
    with pytest.raises(ptxasm.PtxError, match="sm_100"):
        nvrtc_generator.compiled("e2m1", "sm_90a")


def test_the_copy_copies(device):
    device.require("sm_90+")
    assert output_on(device, "numba_tma_copy.py").count("agrees") == 5


@pytest.mark.parametrize(
    ("format", "targets"), [("e4m3", "sm_89+"), ("e5m2", "sm_89+"), ("e2m1", "sm_100+")]
)
def test_the_generated_kernel_quantises(device, format, targets):
    device.require(targets)
    output = output_on(device, "nvrtc_generator.py", "--format", format, "--target", device.target)
    assert output.count("agrees") == 3
