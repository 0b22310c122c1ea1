import runpy
import sys

import pytest

from examples import triton_dequantize
from tests.examples.running import output_on
from tools import sass


@pytest.mark.parametrize("capability", [90, 100])
def test_it_compiles_without_a_conversion(capability):
    cubin = triton_dequantize.compiled(capability).asm["cubin"]
    # A thread has 8 bytes, and each pair of weights takes one PRMT.
    assert sass.count(cubin, "PRMT") >= 8
    assert not [line for line in sass.instructions(cubin) if "I2F" in line]


def test_it_prints_its_ptx(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["triton_dequantize.py", "--ptx"])
    runpy.run_path(triton_dequantize.__file__, run_name="__main__")
    ptx = capsys.readouterr().out
    assert ".target sm_90a" in ptx and ptx.count("mul.rn.f16x2") == 8


@pytest.mark.parametrize("size", [3, 1000, 4096, 100_001])
def test_it_equals_the_reference(device, size):
    triton_dequantize.check(size, device.is_simulated)


def test_it_runs_as_a_script(device):
    assert "agrees" in output_on(device, "triton_dequantize.py")
