"""Numba kernels with bound asm, run and compared with NumPy."""

import importlib.util

import numpy as np
import pytest
from numba import cuda

import ptxasm
from ptxasm.hosts.numba import address_of, bind, zeros

pytestmark = pytest.mark.filterwarnings("ignore:.*(Grid size|Host array used)")

LANES = np.arange(32)


def random(*shape, dtype=np.uint32, below=1 << 20):
    return np.random.default_rng(0).integers(below, size=shape).astype(dtype)


def test_guards_ties_and_addresses(device):
    store = bind("st.shared.u32 [a], x;")
    load = bind("@p ld.shared.u32 x, [a];")
    meet = bind("bar.sync 0;")
    twice = bind("add.u32 x, x, 1; add.u32 x, x, y;")
    count = bind("atom.global.add.u32 old, [a], n;")
    subtract = bind("sub.s32 d, a, b;")

    @cuda.jit(device=True)
    def mirrored(shared, i):
        # An even integer is true, though its lowest bit is not set.
        return load(7, address_of(shared, "shared") + 4 * (31 - i), i & 2)

    @device.numba
    def kernel(given, out, total):
        shared, i = cuda.shared.array(32, np.uint32), cuda.threadIdx.x
        store(shared[i:], given[i])
        meet()
        out[0, i] = mirrored(shared, i)
        out[1, i] = twice(given[i], given[i])
        out[2, i] = subtract(b=given[i] + 1, a=i)
        count(total, given[i])

    given, out, total = random(32), np.zeros((3, 32), np.int64), np.zeros(1, np.uint32)
    kernel[1, 32](given, out, total)
    expected = [np.where(LANES & 2, given[::-1], 7), 2 * given + 1, LANES - given - 1]
    np.testing.assert_array_equal(out, expected)
    assert total[0] == given.sum()


def test_each_kind_of_value(device):
    shuffle = "shfl.sync.bfly.b32 d, a, 1, 31, -1;"
    swap = bind(ptxasm.asm(shuffle, types={"d": "f32", "a": "f32"}))
    square = bind("mul.rn.f16 d, a, a;")
    to_bf16 = bind("cvt.rz.bf16.f32 d, a;")
    from_bf16 = bind(ptxasm.asm("mov.b32 d, {0, a};", types={"d": "f32", "a": "bf16"}))
    clamp = bind("cvt.rzi.s8.f32 d, a;")
    less = bind("setp.lt.f32 p, a, b;")
    pack, unpack = bind("mov.b128 q, {lo, hi};"), bind("mov.b128 {lo, hi}, q;")

    @device.numba
    def kernel(x, halves, out):
        i = cuda.threadIdx.x
        out[0, i] = swap(x[i])
        out[1, i] = from_bf16(to_bf16(x[i] * 1.0))
        out[2, i] = clamp(x[i])
        out[3, i] = less(x[i], 0.5) + 10
        wide = pack(i, 3)
        out[4, i] = wide[0] + 100 * unpack((wide[1], i + 1))[0] + 1000 * unpack((5, i))[1]
        halves[i] = square(halves[i])

    x = np.linspace(-200, 200, 32, dtype=np.float32)
    halves, out = x.astype(np.float16), np.zeros((5, 32))
    squares = halves * halves
    kernel[1, 32](x, halves, out)
    expected = [
        x[LANES ^ 1],
        (x.view(np.uint32) & 0xFFFF0000).view(np.float32),
        np.trunc(x).clip(-128, 127),
        (x < 0.5) + 10,
        1001 * LANES + 300,
    ]
    np.testing.assert_array_equal(out, expected)
    np.testing.assert_array_equal(halves, squares)


def test_accumulators_through_a_loop_of_mma(device):
    mma = bind("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {acc...}, {a...}, {b}, {acc...};")

    @device.numba
    def kernel(a, b, out):
        group, pair = cuda.threadIdx.x // 4, cuda.threadIdx.x % 4
        acc = zeros(4)
        for k in range(pair, a.shape[1], 4):
            acc = mma(acc, (a[group, k], a[group + 8, k]), b[group, k])
        out[group, 2 * pair], out[group, 2 * pair + 1] = acc[:2]
        out[group + 8, 2 * pair], out[group + 8, 2 * pair + 1] = acc[2:]

    both = random(24, 64, dtype=np.float16, below=8)
    a, b, out = both[:16], both[16:], np.zeros((16, 8), np.float32)
    kernel[1, 32](a.view(np.uint32), b.view(np.uint32), out)
    np.testing.assert_array_equal(out, a.astype(np.float32) @ b.astype(np.float32).T)


def test_jit_builds_the_target_that_the_check_assumes(device):
    device.require("sm_90a")
    fence, lane = bind("wgmma.fence.sync.aligned;"), bind("mov.u32 d, %laneid;")

    @device.numba
    def kernel(out):
        fence()
        out[cuda.threadIdx.x] = lane()

    kernel[1, 128](out := np.zeros(128, np.uint32))
    np.testing.assert_array_equal(out, np.tile(LANES, 4))


def test_a_kernel_s_argument_is_no_shared_address(device):
    store = bind("st.shared.u32 [a], 1;")
    with pytest.raises(ptxasm.PtxError, match="is in global memory"):
        device.numba(lambda out: store(out))[1, 1](np.zeros(1, np.uint32))


@pytest.mark.gpu
@pytest.mark.filterwarnings("ignore:.*not cached")
def test_a_changed_snippet_gets_no_stale_kernel(tmp_path):
    path = tmp_path / "cached.py"
    path.write_text(
        "from numba import cuda\n@cuda.jit(cache=True)\ndef kernel(x): x[0] = step(x[0])"
    )

    def run(text):
        spec = importlib.util.spec_from_file_location("cached", path)
        module = importlib.util.module_from_spec(spec)
        module.step = bind(text)
        spec.loader.exec_module(module)
        module.kernel[1, 1](x := np.array([10], np.uint32))
        return x[0], sum(module.kernel.stats.cache_hits.values())

    texts = ["add.u32 d, a, 1;", "add.u32 d, a, 2;", "add.u32 d, a, 1;"]
    assert [run(text) for text in texts] == [(11, 0), (12, 0), (11, 0)]
