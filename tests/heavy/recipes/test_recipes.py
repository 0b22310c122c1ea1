"""Each block of docs/recipes.md, compiled by its host and run on the simulator."""

import re
import struct

import ml_dtypes
import numpy as np
import pytest
import tilelang
import torch
import warp
from cupy.cuda import compiler
from tilelang.contrib import nvcc

from ptxasm import sim
from ptxasm.hosts.triton import simulate
from tests.test_docs import ROOT, blocks
from tools import sass
from tools.generated import module_from

X = np.random.default_rng(0).uniform(-400, 400, 256).astype(np.float32)
PAIRS = X.astype(ml_dtypes.float8_e4m3fn).view(np.uint16)
TEMPLATE = "cvt.rn.satfinite.e4m3x2.f32 $0, $2, $1;"
STATEMENT = f'asm("{TEMPLATE.replace("$", "%")}" : "=h"(d) : "f"(lo), "f"(hi));'
BY_HAND = f"""
__device__ __forceinline__ unsigned short fp8_pair(float lo, float hi) {{
  unsigned short d;
  {STATEMENT}
  return d;
}}
"""


def recipe(host, *replacements):
    """Each replacement is a pattern that occurs once, and what is to stand there."""
    (code,) = blocks(ROOT / "docs" / "recipes.md", f"python {host}")
    for pattern, text in replacements:
        code, count = re.subn(pattern, text, code)
        assert count == 1
    return module_from(code)


@pytest.fixture
def out():
    return np.zeros(128, np.uint16)


def assert_no_longer(ptx, by_hand):
    own, other = (sass.instructions(sass.assemble(text)) for text in (ptx, by_hand))
    assert 0 < len(own) <= len(other)


def warp_ptx(folder, *replacements):
    module = recipe("warp", *replacements).to_fp8.module
    (path,) = warp.compile_aot_module(module, arch=90, module_dir=folder, use_ptx=True)
    return path.read_text()


def run_warp(ptx, out):
    # Warp passes an array as a struct that starts with its address. The simulator cannot fill that
    # in, so the kernel takes each address from a further parameter.
    ptx = re.sub(r"\[\w+_param_([12])\]", r"[data\1]", ptx)
    ptx = re.sub(r"_param_2\[\d+\]", r"\g<0>, .param .u64 data1, .param .u64 data2", ptx)
    bounds = struct.pack("IQQ", 128, 128, 1)
    arrays = [bytes(warp.array(a, device="cpu", copy=False).__ctype__()) for a in (X, out)]
    sim.launch(ptx, 1, 128, bounds, *arrays, X, out)
    np.testing.assert_array_equal(out, PAIRS)


def test_warp(out, tmp_path):
    ptx = warp_ptx(tmp_path / "ours")
    by_hand = warp_ptx(tmp_path / "by hand", (r"\{pack\.render.*\}", STATEMENT))
    for text in ptx, by_hand:
        run_warp(text, out.copy())
    assert_no_longer(ptx, by_hand)


def test_warp_refuses_the_cpu(out, capfd):
    arrays = [warp.array(a, device="cpu") for a in (X, out)]
    with pytest.raises(Exception, match="build failed"):
        warp.launch(recipe("warp").to_fp8, 128, arrays, device="cpu")
    assert "PTX runs only on a GPU" in "".join(capfd.readouterr())


def test_tilelang(out):
    def ptx_of(source):
        folders = tilelang.env.TILELANG_TEMPLATE_PATH, tilelang.env.CUTLASS_INCLUDE_DIR
        options = ["-std=c++20", *(f"-I{folder}" for folder in folders)]
        return nvcc.compile_cuda(source, "ptx", ["-arch=sm_90a"], options=options).decode()

    page = recipe("tilelang")
    with tilelang.tvm.target.Target({"kind": "cuda", "arch": "sm_90a"}) as target:
        source = tilelang.lower(page.to_fp8, target=target).kernel_source
    # TileLang sorts the parameters by name.
    sim.launch(ptx := ptx_of(source), 1, 128, out, X)
    np.testing.assert_array_equal(out, PAIRS)
    assert page.fp8_pair in source
    assert_no_longer(ptx, ptx_of(source.replace(page.fp8_pair, BY_HAND)))


def test_cupy(out, monkeypatch):
    def ptx_of(source):
        return compiler.compile_using_nvrtc(source)[0].decode().rstrip("\0")

    # This is where CuPy asks the driver.
    options = "-arch=compute_90", "ptx"
    monkeypatch.setattr(compiler, "_get_arch_for_options_for_nvrtc", lambda arch: options)
    page = recipe("cupy")
    sim.launch(ptx := ptx_of(page.to_fp8.code), 2, 64, X, out)
    np.testing.assert_array_equal(out, PAIRS)
    assert_no_longer(ptx, ptx_of(BY_HAND + page.source))


def run_helion(*replacements):
    """The PTX, once its values are checked."""
    runs = []

    def launcher(kernel, grid, *tensors, **options):
        runs.append(simulate(kernel)[grid](*(tensor.numpy() for tensor in tensors), **options))

    kernel = recipe("helion", *replacements).to_fp8
    lo, hi = torch.tensor(X[::2]).contiguous(), torch.tensor(X[1::2]).contiguous()
    generated = module_from(kernel.bind((lo, hi)).to_triton_code(kernel.configs[0]))
    out = generated.to_fp8(lo, hi, _launcher=launcher)
    np.testing.assert_array_equal(out.numpy().view(np.uint16), PAIRS)
    (compiled,) = runs
    return compiled.asm["ptx"]


def test_helion():
    by_hand = r"pack\.template, pack\.constraints", f'"{TEMPLATE}", "=h,f,f"'
    assert_no_longer(run_helion(), run_helion(by_hand))
