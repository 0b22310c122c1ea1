"""`simulate` compiles and passes what Triton's launcher would."""

import inspect

import ml_dtypes
import numpy as np
import pytest
import triton
import triton.language as tl
from numpy.testing import assert_array_equal
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia.hopper import mbarrier, tma
from triton.experimental.gluon.nvidia import hopper
from triton.tools import ragged_tma
from triton.tools.tensor_descriptor import TensorDescriptor

from ptxasm import PtxError, sim
from ptxasm.hosts.triton import as_tensor, simulate
from tools.triton_kernels import VERSION

each_target = pytest.mark.parametrize("target", ["sm_80", "sm_90a", "sm_100a"])


@triton.jit
def double(x, size, BLOCK: tl.constexpr = 512):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(x + at, 2 * tl.load(x + at, mask=at < size), mask=at < size)


@pytest.mark.parametrize(("start", "size", "vectors"), [(0, 512, 1), (1, 512, 0), (0, 499, 0)])
def test_alignment_and_sizes_are_specialised(start, size, vectors):
    x = np.ones(600, np.float32)
    compiled = simulate(double)[(1,)](x[start:], size)
    assert compiled.asm["ptx"].count("ld.global.v4") == vectors
    assert_array_equal(np.flatnonzero(x == 2), start + np.arange(size))
    assert simulate(double)[(1,)](x[start:], size) is compiled


def test_a_whole_array_is_aligned_as_on_a_gpu():
    arrays = [np.zeros(size, np.uint8) for size in range(40, 200, 16)]
    assert {as_tensor(array[3:]).data_ptr() % 256 for array in arrays} == {3}


def test_options_and_an_empty_grid():
    x = np.ones(1024, ml_dtypes.bfloat16)
    simulate(double)[(0,)](x, 1024)
    compiled = simulate(double)[(2,)](size=1024, x=x, num_warps=2, num_ctas=2)
    assert (compiled.metadata.num_warps, compiled.metadata.num_ctas) == (2, 2) and (x == 2).all()


def test_each_kind_of_argument():
    @triton.jit
    def kernel(out, one, wide, real, flag, nothing, pair, half: tl.float16, eight):
        tl.static_assert(nothing is None)
        values = one, wide, real, flag, tl.load(pair[0]) + pair[1][0] + pair[1][1], half
        for k in tl.static_range(6):
            tl.store(out + k, values[k])
        tl.store(out + 6, tl.load(eight).to(tl.float32))

    eight = triton.reinterpret(as_tensor(np.uint8([0x3E])), tl.float8e5)
    pair = np.int8([-9]), (1, np.int64(20))
    simulate(kernel)[(1,)](out := np.zeros(7), 1, -(2**40), 0.1, True, None, pair, 0.25, eight)
    assert_array_equal(out, [1, -(2**40), np.float32(0.1), 1, 12, 0.25, 1.5])


def test_a_bfloat16_argument_is_cut_as_by_the_launcher():
    @triton.jit
    def kernel(out, value: tl.bfloat16):
        tl.store(out, value.to(tl.float32))

    simulate(kernel)[(1,)](out := np.zeros(1, np.float32), 1 + 3 / 512)
    assert out[0] == 1


def test_the_first_configuration_that_is_left_runs_with_its_hook_and_heuristics():
    configs = [
        triton.Config({"BLOCK": block}, num_warps=1, pre_hook=lambda given: given["x"].zero_())
        for block in (256, 32, 64)
    ]

    def fitting(configs, given, **_):
        return [config for config in configs if config.kwargs["BLOCK"] <= given["x"].numel()]

    @triton.autotune(configs, key=[], prune_configs_by={"early_config_prune": fitting})
    @triton.heuristics({"STEP": lambda given: given["BLOCK"] + given["x"].stride(0)})
    @triton.jit
    def kernel(x, BLOCK: tl.constexpr, STEP: tl.constexpr):
        tl.atomic_add(x + tl.program_id(0) * BLOCK + tl.arange(0, BLOCK), STEP)

    simulate(kernel)[lambda given: (128 // given["BLOCK"],)](x := np.ones(128, np.int32))
    assert (x == 33).all() and not kernel.cache
    with pytest.raises(PtxError, match="the autotuner chooses BLOCK"):
        simulate(kernel)[(1,)](x, BLOCK=128)


@each_target
def test_the_kernel_sees_the_target(target):
    @triton.jit
    def kernel(out):
        tl.store(out, tl.target_info.cuda_capability_geq(9, 0))

    compiled = simulate(kernel, target)[(1,)](out := np.full(1, 5))
    assert out[0] == (target != "sm_80") and f".target {target}" in compiled.asm["ptx"]


@each_target
def test_host_descriptors(target):
    @triton.jit
    def kernel(source, target):
        corner = [tl.program_id(0) * 16, 0]
        target.store(corner, source.load(corner) + source.shape[0])

    x, y = np.arange(20 * 72, dtype=np.float32).reshape(20, 72), np.zeros((32, 64), np.float32)
    maps = [TensorDescriptor.from_tensor(as_tensor(array), [16, 64]) for array in (x[:, 4:52], y)]
    simulate(kernel, target)[(2,)](*maps)
    assert_array_equal(y, np.pad(x[:, 4:52], [(0, 12), (0, 16)]) + 20)


@each_target
def test_descriptors_made_in_the_kernel_get_scratch_memory(target):
    @triton.jit
    def kernel(x, rows):
        tiles = tl.make_tensor_descriptor(x, [rows, 32], [32, 1], [8, 32])
        corner = [tl.program_id(0) * 8, 0]
        tiles.store(corner, -tiles.load(corner))

    x = np.arange(24 * 32, dtype=np.int32).reshape(24, 32)
    expected = np.concatenate([-x[:19], x[19:]])
    simulate(kernel, target)[(3,)](x, 19)
    assert_array_equal(x, expected)


@gluon.jit
def copy_a_tile(tiles, out, CORNER: gl.constexpr, ROWS: gl.constexpr, COLUMNS: gl.constexpr):
    tile = gl.allocate_shared_memory(tiles.dtype, [ROWS, COLUMNS], tiles.layout)
    landed = gl.allocate_shared_memory(gl.int64, [1], mbarrier.MBarrierLayout())
    mbarrier.init(landed, 1)
    mbarrier.expect(landed, tiles.block_type.nbytes)
    if len(CORNER) == 4:
        tma.async_load_im2col(tiles, CORNER, [0, 1], landed, tile)
    else:
        tma.async_load(tiles, CORNER, landed, tile)
    mbarrier.wait(landed, 0)
    layout: gl.constexpr = gl.BlockedLayout([1, 1], [1, 32], [4, 1], [1, 0])
    rows = gl.arange(0, ROWS, gl.SliceLayout(1, layout))[:, None]
    at = rows * COLUMNS + gl.arange(0, COLUMNS, gl.SliceLayout(0, layout))[None, :]
    gl.store(out + at, tile.load(layout))


needs_new_gluon = pytest.mark.skipif(VERSION < (3, 9), reason="needs Triton 3.9")


@needs_new_gluon
def test_a_descriptor_of_padded_fp4():
    x = np.random.default_rng(0).integers(0, 256, (16, 128), np.uint8)
    layout = gl.NVMMASharedLayout(128, 8, fp4_padded=True)
    tiles = hopper.TensorDescriptor.from_tensor(as_tensor(x), [8, 64], layout)
    simulate(copy_a_tile, "sm_100a")[(1,)](
        tiles, out := np.zeros((8, 64), np.uint8), (8, 64), 8, 64
    )
    assert_array_equal(out, x[8:, 64:])


@needs_new_gluon
def test_an_im2col_descriptor():
    x = np.arange(4 * 6 * 32, dtype=np.float32).reshape(1, 4, 6, 32)
    tiles = hopper.TensorDescriptorIm2Col.from_tensor(
        as_tensor(x), [16, 32], gl.NVMMASharedLayout(128, 32), element_strides=[1, 1, 1, 1],
        pixel_box_lower_corner=[0, 0], pixel_box_upper_corner=[0, -2],
    )  # fmt: skip
    simulate(copy_a_tile)[(1,)](tiles, out := np.zeros((16, 32), np.float32), (0, 0, 0, 0), 16, 32)
    assert_array_equal(out, x[0, :, 1:5].reshape(16, 32))


def test_a_hazard_names_the_line():
    line = inspect.getsourcelines(double.fn)[1] + 3
    with pytest.raises(sim.Hazard, match=f"test_triton_simulate.py:{line}"):
        simulate(double)[(1,)](np.ones(100, np.float32), 101)


@triton.jit
def add_to_some_rows(x, y, first, count):
    tile = ragged_tma.load_ragged(x, first, count, [0, 0])
    ragged_tma.store_ragged(y, first, count, [0, 0], tile + 1)


def test_a_ragged_descriptor_is_far_larger_than_its_array():
    x, y = np.arange(2048, dtype=np.float32).reshape(64, 32), np.zeros((64, 32), np.float32)
    tiles = (ragged_tma.create_ragged_descriptor(as_tensor(t), [32, 32]) for t in (x, y))
    simulate(add_to_some_rows)[(1,)](*tiles, 5, 19)
    assert_array_equal(y[5:24], x[5:24] + 1)
    assert not y[:5].any() and not y[24:].any()


@triton.jit
def count_up(out):
    tl.atomic_add(out + tl.arange(0, 4) % 3, 1.0)


@pytest.mark.skipif(VERSION < (3, 8), reason="it first loads past the array")
def test_an_atomic_on_the_last_half_of_a_word():
    simulate(count_up, "sm_80")[(1,)](out := np.zeros(3, ml_dtypes.bfloat16))
    assert out.tolist() == [2, 1, 1]


@triton.jit
def load_a_tile(tiles, out):
    tl.store(out, tl.sum(tiles.load([0])))


TOO_LONG = TensorDescriptor(as_tensor(np.zeros(8, np.float32)), [64], [1], [64])


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda: simulate(double.fn), "takes a @triton.jit or @gluon.jit kernel"),
        (lambda: simulate(double, 90), "a target is a string"),
        (lambda: simulate(double, num_warps=4), "seed"),
        (lambda: simulate(double)(1), "grid first"),
        (lambda: simulate(double)[1](np.ones(1), 1), "a grid is a tuple"),
        (lambda: simulate(double)[(1,)](np.ones(1)), "missing a required argument: 'size'"),
        (lambda: simulate(double)[(1,)](np.ones(1, complex), 1), "no type for an array of complex"),
        (lambda: simulate(double)[(1,)](triton.MockTensor(tl.float32), 1), "takes NumPy arrays"),
        (lambda: simulate(load_a_tile)[(1,)](TOO_LONG, np.ones(1)), "argument 0, which has 32"),
    ],
)
def test_a_wrong_use_is_refused(use, message):
    with pytest.raises(PtxError, match=message):
        use()
