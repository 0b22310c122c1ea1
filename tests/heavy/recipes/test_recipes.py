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
BY_HAND = """
__device__ __forceinline__ unsigned short fp8_pair(float lo, float hi) {
  unsigned short d;
  asm("cvt.rn.satfinite.e4m3x2.f32 %0, %2, %1;" : "=h"(d) : "f"(lo), "f"(hi));
  return d;
}
"""


def recipe(host):
    (code,) = blocks(ROOT / "docs" / "recipes.md", f"python {host}")
    return module_from(code)


@pytest.fixture
def out():
    return np.zeros(128, np.uint16)


def assert_no_longer(ptx, by_hand):
    own, other = (sass.instructions(sass.assemble(text)) for text in (ptx, by_hand))
    assert len(own) <= len(other)


def test_warp(out, tmp_path):
    module = recipe("warp").to_fp8.module
    (path,) = warp.compile_aot_module(module, arch=90, module_dir=tmp_path, use_ptx=True)
    # Warp passes an array as a struct that starts with its address. The simulator cannot fill that
    # in, so the kernel takes each address from a further parameter.
    ptx = re.sub(r"\[\w+_param_([12])\]", r"[data\1]", path.read_text())
    ptx = re.sub(r"_param_2\[\d+\]", r"\g<0>, .param .u64 data1, .param .u64 data2", ptx)
    bounds = struct.pack("IQQ", 128, 128, 1)
    arrays = [bytes(warp.array(a, device="cpu", copy=False).__ctype__()) for a in (X, out)]
    sim.launch(ptx, 1, 128, bounds, *arrays, X, out)
    np.testing.assert_array_equal(out, PAIRS)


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


def test_helion():
    def launcher(kernel, grid, *tensors, **options):
        simulate(kernel)[grid](*(tensor.numpy() for tensor in tensors), **options)

    kernel = recipe("helion").to_fp8
    lo, hi = torch.tensor(X[::2]).contiguous(), torch.tensor(X[1::2]).contiguous()
    generated = module_from(kernel.bind((lo, hi)).to_triton_code(kernel.configs[0]))
    out = generated.to_fp8(lo, hi, _launcher=launcher)
    np.testing.assert_array_equal(out.numpy().view(np.uint16), PAIRS)
