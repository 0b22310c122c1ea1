"""A masked softmax(Q @ K.T) @ V in each warp, with `mma`, in three hosts and on the simulator."""

import ml_dtypes
import numpy as np
import pytest
from numba import cuda

from ptxasm import idioms, sim
from ptxasm.fragments import fragments_of
from ptxasm.hosts import cute, numba, triton
from ptxasm.ops import mma
from tools import cute_kernels, triton_kernels
from tools.generated import module_from

PRODUCT = mma.Mma(shape="m16n8k8", dtype="f32", atype="bf16", btype="bf16", ctype="f32")
A, B, SUMS = (fragments_of(PRODUCT)[name] for name in "abd")
WEIGH = "sub.f32 x, x, top; ex2.approx.f32 x, x;"
SNIPPETS = {
    "product": PRODUCT.asm(),
    "zeros": idioms.opaque_zeros(4),
    "mask": idioms.mask_elements(SUMS, -np.inf, "diagonal columns"),
    "row_max": idioms.reduce_rows(SUMS, "max.f32 d, a, b;"),
    "row_sum": idioms.reduce_rows(SUMS, "add.f32 d, a, b;"),
    "weigh": idioms.map_elements(SUMS, WEIGH, per_row="top"),
    "invert": idioms.map_rows(SUMS, "rcp.rn.f32 x, x;"),
    "times": idioms.map_elements(SUMS, "mul.f32 x, x, k;", per_row="k"),
    "as_factor": idioms.as_factor(SUMS, PRODUCT),
    "coordinates": idioms.coordinates(SUMS),
}
BODY = """
    s = product(({a[0]}, {a[1]}), {a[2]}, zeros())
    s = mask(s, 2, 7)
    s = weigh(s, row_max(s))
    o = times(product(as_factor(s), {a[3]}, zeros()), invert(row_sum(s)))
    rows, columns = coordinates()
"""


def body(load, store):
    places = (f"i // 32 * 128 + rows[{n}] * 8 + columns[{n}]" for n in range(4))
    stores = (f"    {store.format(place, f'o[{n}]')}\n" for n, place in enumerate(places))
    return BODY.format(a=[load.format(f"{128 * n} + i") for n in range(4)]) + "".join(stores)


def bound(host, **options):
    return {name: host.bind(snippet, **options) for name, snippet in SNIPPETS.items()}


def in_numba(a, b):
    source = "def kernel(a, b):\n    i = cuda.threadIdx.x" + body("a[{}]", "b[{}] = {}")
    numba.simulate(module_from(source, cuda=cuda, **bound(numba)).kernel)[1, 128](a, b)


def in_cute(a, b):
    launcher = cute_kernels.launcher(body("a[{}]", "b[{}] = {}"), **bound(cute))
    sim.launch(cute_kernels.compiled(launcher, "Uint32 Float32").ptx, 1, 128, a, b)


def in_gluon(a, b):
    source = body("tl.load(a + {})", "tl.store(b + {}, {})")
    kernel = triton_kernels.kernel(source, "gluon", 128, **bound(triton, threads="all"))
    triton.simulate(kernel)[(1,)](a, b)


def words(fragment, matrices):
    """By register, warp and lane."""
    elements = range(fragment.elements)
    held = [[m[fragment.place(lane, e)] for e in elements] for m in matrices for lane in range(32)]
    return np.array(held, ml_dtypes.bfloat16).view(np.uint32).T


@pytest.mark.parametrize("host", [in_numba, in_cute, in_gluon])
def test_it_agrees_with_numpy(host):
    rng = np.random.default_rng(0)
    q, k, v = (rng.integers(-8, 9, (4, rows, 8)) / 8 for rows in (16, 8, 8))
    out = np.zeros(4 * 128, np.float32)
    host(np.concatenate([words(A, q), words(B, k.swapaxes(1, 2)), words(B, v)]).ravel(), out)
    weights = 2 ** (q @ k.swapaxes(1, 2)) * np.tri(16, 8, 2) * (np.arange(8) < 7)
    expected = weights @ v / weights.sum(2, keepdims=True)
    np.testing.assert_allclose(out.reshape(expected.shape), expected, atol=2**-8)
