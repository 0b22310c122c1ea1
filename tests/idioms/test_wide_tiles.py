"""A group of products along rows that are wider than their swizzle."""

import numpy as np
import pytest
from numba import cuda

from ptxasm import PtxError, idioms
from ptxasm.descriptors import MatrixDescriptor
from ptxasm.hosts.numba import bind
from ptxasm.ops import fence, wgmma
from tests.idioms.test_over_fragments import SUMS, spread

PRODUCT = wgmma.MmaAsync(n=24, dtype="f32", atype="f16", btype="f16")


def boxed(matrix, swizzle):
    """As TMA stores boxes of `swizzle` bytes, one after another."""
    boxes = np.concatenate(np.hsplit(matrix, 2 * matrix.shape[1] // swizzle)).ravel()
    at = 2 * np.arange(boxes.size)
    return boxes[(at ^ at >> 3 & swizzle - 16) // 2]


@pytest.mark.parametrize(("swizzle", "steps"), [(128, 8), (128, 5), (64, 7), (32, 3)])
def test_it_multiplies_across_boxes(swizzle, steps, device):
    device.require("sm_90a")
    tiles = (
        MatrixDescriptor(leading=rows * swizzle, stride=8 * swizzle, swizzle=swizzle)
        for rows in (64, 24)
    )
    multiply = bind(idioms.wgmma_group(PRODUCT, *tiles, steps=steps))
    zeros, wait = bind(idioms.opaque_zeros(12)), bind(idioms.wgmma_wait(PRODUCT))
    publish = bind(fence.ProxyAsync())

    def kernel(both, out):
        shared, i = cuda.shared.array(11264, np.uint16, alignment=1024), cuda.threadIdx.x
        for at in range(i, len(both), 128):
            shared[at] = both[at]
        publish()
        cuda.syncthreads()
        for n, value in enumerate(wait(multiply(zeros(), shared, shared[8192:], False))):
            out[n, i] = value

    a, b = np.split(np.random.default_rng(0).integers(-4, 5, (88, 128)).astype(np.float16), [64])
    both = np.concatenate([boxed(a, swizzle), boxed(b, swizzle)]).view(np.uint16)
    out = device.array(np.zeros((12, 128), np.float32))
    device.numba(kernel)[1, 128](device.array(both), out)
    expected = np.array(spread(SUMS["wgmma"], a[:, : 16 * steps] @ b[:, : 16 * steps].T))
    np.testing.assert_array_equal(device.fetch(out), expected[:, :128])


@pytest.mark.parametrize("leading", [0, 16, 1024, 7168, 8192 + 512])
def test_boxes_that_overlap_or_start_off_the_pattern_are_refused(leading):
    tile = MatrixDescriptor(leading=leading, stride=1024, swizzle=128)
    with pytest.raises(PtxError, match=r"each row of a.*from one box to the next"):
        idioms.wgmma_group(PRODUCT, tile, tile, steps=8)
