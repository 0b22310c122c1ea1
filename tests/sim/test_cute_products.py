"""Products on tiles that CuTe DSL lays out and describes by itself agree with NumPy."""

import cutlass
import numpy as np
import pytest
from cutlass import cute
from cutlass.cute.nvgpu import OperandMajorMode, warpgroup

from ptxasm import sim
from tools.cute_kernels import compiled


def launcher(kind):
    major = OperandMajorMode.K if kind.startswith("K") else OperandMajorMode.MN
    half = cutlass.Float16

    @cute.jit
    def staged(source):
        atom = warpgroup.make_smem_layout_atom(warpgroup.SmemLayoutAtomKind[kind], half)
        layout = cute.tile_to_shape(atom, (64, 64), (0, 1))
        start = cute.recast_ptr(cute.arch.alloc_smem(half, 4096, 1024), layout.inner, half)
        tile = cute.make_tensor(start, layout.outer)
        for i in range(cute.arch.thread_idx()[0], 4096, 128):
            tile[i // 64, i % 64] = source[i]
        return tile

    @cute.kernel
    def kernel(a: cute.Pointer, b: cute.Pointer, c: cute.Pointer):
        source = warpgroup.OperandSource.SMEM
        op = warpgroup.MmaF16BF16Op(half, cutlass.Float32, (64, 64, 16), source, major, major)
        product = cute.make_tiled_mma(op)
        own = product.get_slice(cute.arch.thread_idx()[0])
        x = product.make_fragment_A(own.partition_A(staged(a)))
        y = product.make_fragment_B(own.partition_B(staged(b)))
        out = own.partition_C(cute.make_tensor(c, cute.make_layout((64, 64), stride=(64, 1))))
        sums = cute.make_rmem_tensor(out.shape, cutlass.Float32)
        cute.arch.fence_view_async_shared()
        cute.arch.sync_threads()
        warpgroup.fence()
        for k in cutlass.range_constexpr(4):
            product.set(warpgroup.Field.ACCUMULATE, k > 0)
            cute.gemm(product, sums, x[None, None, k], y[None, None, k], sums)
        warpgroup.commit_group()
        warpgroup.wait_group(0)
        out.store(sums.load())

    @cute.jit
    def launch(a: cute.Pointer, b: cute.Pointer, c: cute.Pointer):
        kernel(a, b, c).launch(grid=(1, 1, 1), block=(128, 1, 1))

    return launch


@pytest.mark.parametrize("kind", ["K_INTER", "MN_INTER", "K_SW32", "MN_SW128"])
def test_wgmma_equals_numpy(kind):
    ptx = compiled(launcher(kind), "Float16 Float16 Float32").ptx
    a, b = np.random.default_rng(0).integers(-4, 5, (2, 64, 64)).astype(np.float16)
    for seed in range(3):
        sim.launch(ptx, 1, 128, a, b, c := np.zeros((64, 64), np.float32), seed=seed)
        np.testing.assert_array_equal(c, a.astype(float) @ b.T.astype(float))
