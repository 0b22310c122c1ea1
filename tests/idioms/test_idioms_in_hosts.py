"""Idioms in the hosts that test_idioms.py does not take each of them through."""

import pytest

from ptxasm import idioms
from ptxasm.descriptors import MatrixDescriptor
from ptxasm.hosts import cute, triton
from ptxasm.ops import load, wgmma
from tools import cute_kernels, sass, triton_kernels

PRODUCT = wgmma.MmaAsync(n=16, dtype="f32", atype="bf16", btype="bf16")
TILE = MatrixDescriptor(leading=16, stride=1024, swizzle=128)
CONSUMER = {
    "warp_index": idioms.warp_index(),
    "zeros": idioms.opaque_zeros(8),
    "wait_full": idioms.wait_full(4),
    "multiply": idioms.wgmma_group(PRODUCT, TILE, TILE, steps=4),
    "wait": idioms.wgmma_wait(PRODUCT),
    "store": idioms.store_accumulators(16, "bf16"),
}
# It is only compiled, so any number will do for an address.
BODY = """
    warp = warp_index()
    stage = wait_full(1024, warp)
    acc = wait(multiply(zeros(), stage * 8192, stage * 8192 + 4096, True))
    store(warp * 512, acc)
"""


def in_cute():
    bound = {name: cute.bind(snippet) for name, snippet in CONSUMER.items()}
    return cute_kernels.compiled(cute_kernels.launcher(BODY, **bound)).cubin


def in_gluon():
    bound = {name: triton.bind(snippet, threads="all") for name, snippet in CONSUMER.items()}
    return triton_kernels.compiled(triton_kernels.kernel(BODY, "gluon", **bound)).asm["cubin"]


@pytest.mark.parametrize("host", [in_cute, in_gluon])
def test_a_consumer_has_chained_products(host):
    cubin = host()
    products = [line for line in sass.instructions(cubin) if line.startswith("HGMMA")]
    assert ["gsb0" in line for line in products] == [False, False, False, True]
    assert sass.count(cubin, "STSM") == 1


def test_triton_loads_and_packs():
    kernel = triton_kernels.kernel(
        "x = load_or(a + i, 0.0, i < 500)\ntl.store(b + i, pack((x, x + 1, x + 2, x + 3)))",
        load_or=triton.bind(idioms.guarded_load(load.Ld(type="f32"))),
        pack=triton.bind(idioms.pack_floats("e4m3")),
    )
    cubin = triton_kernels.compiled(kernel, "fp32 u32").asm["cubin"]
    assert (sass.count(cubin, "LDG"), sass.count(cubin, "F2FP")) == (4, 8)
