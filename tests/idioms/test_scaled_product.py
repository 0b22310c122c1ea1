"""Block-scaled `tcgen05_product`, against NumPy."""

import ml_dtypes
import numpy as np
import pytest
from numba import cuda

from ptxasm import PtxError, idioms
from ptxasm.descriptors import BlockScaleDescriptor, SharedDescriptor
from ptxasm.hosts.numba import address_of, bind, configure
from ptxasm.ops import fence, mbarrier, tcgen05

TILE = SharedDescriptor(leading=16, stride=1024, swizzle=128)
FORMATS = {
    "e2m1": ml_dtypes.float4_e2m1fn, "e4m3": ml_dtypes.float8_e4m3fn,
    "ue4m3": ml_dtypes.float8_e4m3fn, "ue8m0": ml_dtypes.float8_e8m0fnu,
}  # fmt: skip
A_AT, B_AT, A_SCALES_AT, B_SCALES_AT, END = np.cumsum([0, 16384, 32768, 2048, 4096]).tolist()

allocate, free = bind(tcgen05.Alloc(cta_group=1)), bind(tcgen05.Dealloc(cta_group=1))
init, commit = bind(mbarrier.Init()), bind(tcgen05.Commit(cta_group=1))
wait, load = bind(idioms.wait_phase()), bind(idioms.tcgen05_load(8))
fence_async, after_sync = bind(fence.ProxyAsync()), bind(tcgen05.FenceAfterThreadSync())


def shape_of(kind, type, stype, **options):
    given = {"cta_group": 1, "m": 128, "n": 128, **options}
    return BlockScaleDescriptor(kind=kind, atype=type, btype=type, stype=stype, **given)


def kernel_of(shape, steps):
    multiply = bind(idioms.tcgen05_product(shape, TILE, TILE, steps=steps))
    n, columns = shape.n, 512 - idioms.scale_columns(shape, steps)

    def kernel(image, c):
        tiles, i = cuda.shared.array(0, np.uint8, alignment=1024), cuda.threadIdx.x
        done, allocation = cuda.shared.array(1, np.uint64), cuda.shared.array(1, np.uint32)
        for at in range(i, END, 128):
            tiles[at] = image[at]
        if i < 32:
            allocate(allocation, 512)
        if i == 0:
            init(done, 1)
        fence_async()
        cuda.syncthreads()
        s, d = address_of(tiles, "shared"), allocation[0]
        if i == 0:
            multiply(d, s + A_AT, s + B_AT, s + A_SCALES_AT, s + B_SCALES_AT, d + columns, False)
            commit(done)
        wait(done, 0)
        after_sync()
        for column in range(0, n, 8):
            for at, value in enumerate(load(d + (i // 32 << 21) + column)):
                c[i, column + at] = value
        cuda.syncthreads()
        if i < 32:
            free(d, 512)

    return kernel


@pytest.mark.parametrize(
    ("kind", "type", "stype", "n", "steps"),
    [
        ("mxf4nvf4", "e2m1", "ue4m3", 256, 4),
        ("mxf4nvf4", "e2m1", "ue8m0", 64, 1),
        ("mxf4", "e2m1", "ue8m0", 192, 3),
        ("mxf8f6f4", "e4m3", "ue8m0", 256, 4),
    ],
)
def test_each_block_gets_its_own_scale(device, kind, type, stype, n, steps):
    device.require("sm_100a sm_103a")
    random, image, values = np.random.default_rng(0), np.zeros(END, np.uint8), []
    k, block = steps * (64 if type == "e2m1" else 32), 16 if stype == "ue4m3" else 32
    for rows, start, scales_at in (128, A_AT, A_SCALES_AT), (n, B_AT, B_SCALES_AT):
        codes = random.integers(-6, 7, (rows, k)).astype(FORMATS[type])
        scales = (2.0 ** random.integers(-2, 3, (rows, k // block))).astype(FORMATS[stype])
        values.append(np.float32(codes) * np.float32(scales).repeat(block, 1))
        data = codes.view(np.uint8)
        data = data[:, ::2] | data[:, 1::2] << 4 if type == "e2m1" else data
        row, byte = np.indices(data.shape)
        image[start + 128 * row + (byte ^ row % 8 << 4)] = data
        row, at = np.indices(scales.shape)
        atom = row // 128 * -(-scales.shape[1] // 4) + at // 4
        image[scales_at + 512 * atom + row % 32 * 16 + row % 128 // 32 * 4 + at % 4] = scales.view(
            np.uint8
        )
    c = device.array(np.zeros((128, n), np.float32))
    launch = configure(
        device.numba(kernel_of(shape_of(kind, type, stype, n=n), steps)), 1, 128, shared_bytes=END
    )
    launch(device.array(image), c)
    np.testing.assert_array_equal(device.fetch(c), values[0] @ values[1].T)


@pytest.mark.parametrize("options", [{"scale_a_id": 2}, {"cta_group": 2}])
def test_what_the_copy_of_scales_cannot_serve_is_refused(options):
    with pytest.raises(PtxError, match="128 rows to a block"):
        idioms.tcgen05_product(shape_of("mxf4", "e2m1", "ue8m0", **options), TILE, TILE)
