"""Products that Triton compiles by itself. Each case runs its kernel and compares with NumPy.

`run` takes a kernel, and gives what is launched. The numbers are small, so that sums are exact.
"""

import ml_dtypes
import numpy as np
import triton
import triton.language as tl

TYPES = {
    "f16": np.float16, "bf16": ml_dtypes.bfloat16, "tf32": np.float32, "f64": np.float64,
    "e4m3": ml_dtypes.float8_e4m3fn, "e5m2": ml_dtypes.float8_e5m2, "s8": np.int8,
}  # fmt: skip


def numbers(seed, shape, type, transposed=False):
    values = np.random.default_rng(seed).integers(-4, 5, shape)
    return values.astype(TYPES[type], order="F" if transposed else "C")


def steps(array):
    return [stride // array.itemsize for stride in array.strides]


@triton.jit
def _matmul(
    a, b, c, depth, am, ak, bk, bn, cm, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr,
    IMPRECISE: tl.constexpr = None,
):  # fmt: skip
    m, n = tl.program_id(0) * M + tl.arange(0, M), tl.program_id(1) * N + tl.arange(0, N)
    total = tl.zeros((M, N), c.dtype.element_ty)
    for start in range(0, depth, K):
        k = start + tl.arange(0, K)
        x, y = tl.load(a + m[:, None] * am + k * ak), tl.load(b + k[:, None] * bk + n * bn)
        total = tl.dot(x, y, total, max_num_imprecise_acc=IMPRECISE, out_dtype=total.dtype)
    tl.store(c + m[:, None] * cm + n, total)


def matmul(run, type, tile, transposed="", total=None, grid=(2, 1), **options):
    m, n, k = tile[0] * grid[0], tile[1] * grid[1], 5 * tile[2]
    a, b = numbers(0, (m, k), type, "a" in transposed), numbers(1, (k, n), type, "b" in transposed)
    c = np.zeros((m, n), total or {"s8": np.int32, "f64": np.float64}.get(type, np.float32))
    compiled = run(_matmul)[grid](a, b, c, k, *steps(a), *steps(b), n, *tile, **options)
    np.testing.assert_array_equal(c, a.astype(float) @ b.astype(float))
    return compiled


@triton.jit
def _persistent(
    a, b, c, rows, columns, depth, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr,
    SPECIALIZE: tl.constexpr,
):  # fmt: skip
    a = tl.make_tensor_descriptor(a, [rows, depth], [depth, 1], [M, K])
    b = tl.make_tensor_descriptor(b, [columns, depth], [depth, 1], [N, K])
    c = tl.make_tensor_descriptor(c, [rows, columns], [columns, 1], [M, N])
    across = tl.cdiv(columns, N)
    tiles = tl.cdiv(rows, M) * across
    for tile in tl.range(tl.program_id(0), tiles, tl.num_programs(0), warp_specialize=SPECIALIZE):
        m, n = tile // across * M, tile % across * N
        total = tl.zeros((M, N), tl.float32)
        for k in range(0, depth, K):
            total = tl.dot(a.load([m, k]), b.load([n, k]).T, total)
        c.store([m, n], total.to(tl.float16))


def persistent(run, type, tile, specialize=False, **options):
    m, n, k = 3 * tile[0] - 8, 2 * tile[1] - 16, 4 * tile[2] + 16
    a, b, c = numbers(0, (m, k), type), numbers(1, (n, k), type), np.zeros((m, n), np.float16)
    compiled = run(_persistent)[(2,)](a, b, c, m, n, k, *tile, specialize, **options)
    np.testing.assert_array_equal(c, a.astype(float) @ b.astype(float).T)
    return compiled


@triton.jit
def _scaled(
    a, b, scale_a, scale_b, c, DEPTH: tl.constexpr, M: tl.constexpr, N: tl.constexpr,
    K: tl.constexpr, A: tl.constexpr, B: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    m, n = tl.arange(0, M)[:, None], tl.arange(0, N)
    a_pack: tl.constexpr = 2 if A == "e2m1" else 1
    b_pack: tl.constexpr = 2 if B == "e2m1" else 1
    total = tl.zeros((M, N), tl.float32)
    for k in range(0, DEPTH, K):
        x = tl.load(a + (m * DEPTH + k) // a_pack + tl.arange(0, K // a_pack))
        y = tl.load(b + (n * DEPTH + k) // b_pack + tl.arange(0, K // b_pack)[:, None])
        blocks = k // BLOCK + tl.arange(0, K // BLOCK)
        p = tl.load(scale_a + m * (DEPTH // BLOCK) + blocks)
        q = tl.load(scale_b + n[:, None] * (DEPTH // BLOCK) + blocks)
        total = tl.dot_scaled(x, p, A, y, q, B, total)
    tl.store(c + m * N + n, total)


def with_scales(seed, shape, type, block):
    """A matrix and its scales as they are stored, and their product."""
    random = np.random.default_rng(seed)
    if type == "e2m1":
        codes = random.integers(0, 16, shape, np.uint8)
        stored, values = codes[:, ::2] | codes[:, 1::2] << 4, codes.view(ml_dtypes.float4_e2m1fn)
    else:
        stored = values = numbers(seed, shape, type)
    powers = random.integers(-1, 3, (shape[0], shape[1] // block))
    if block == 16:
        factors = scales = (1 + powers / 2).astype(TYPES["e4m3"])
    else:
        factors, scales = 2.0**powers, (powers + 127).astype(np.uint8)
    return stored, scales, values.astype(float) * factors.astype(float).repeat(block, 1)


def scaled(run, atype, btype, tile, block=32, **options):
    m, n, k = tile[0], tile[1], 3 * tile[2]
    a, scale_a, x = with_scales(0, (m, k), atype, block)
    b, scale_b, y = with_scales(1, (n, k), btype, block)
    c = np.zeros((m, n), np.float32)
    compiled = run(_scaled)[(1,)](
        a, b, scale_a, scale_b, c, k, *tile, atype, btype, block, **options
    )
    np.testing.assert_array_equal(c, x @ y.T)
    return compiled


@triton.jit
def _attention(
    q, k, v, out, length, M: tl.constexpr, N: tl.constexpr, D: tl.constexpr,
    SPECIALIZE: tl.constexpr,
):  # fmt: skip
    q = tl.make_tensor_descriptor(q, [length, D], [D, 1], [M, D])
    k = tl.make_tensor_descriptor(k, [length, D], [D, 1], [N, D])
    v = tl.make_tensor_descriptor(v, [length, D], [D, 1], [N, D])
    first = tl.program_id(0) * M
    rows, queries = first + tl.arange(0, M), q.load([first, 0])
    peak, weight = tl.full((M,), -1e30, tl.float32), tl.zeros((M,), tl.float32)
    total = tl.zeros((M, D), tl.float32)
    for start in tl.range(0, first + M, N, warp_specialize=SPECIALIZE):
        scores = tl.dot(queries, k.load([start, 0]).T) / 32
        scores = tl.where(rows[:, None] >= start + tl.arange(0, N), scores, -1e30)
        higher = tl.maximum(peak, tl.max(scores, 1))
        shares, fading = tl.exp2(scores - higher[:, None]), tl.exp2(peak - higher)
        peak, weight = higher, weight * fading + tl.sum(shares, 1)
        total = tl.dot(shares.to(queries.dtype), v.load([start, 0]), total * fading[:, None])
    tl.store(out + rows[:, None] * D + tl.arange(0, D), total / weight[:, None])


def attention(run, type, tile, specialize=False, **options):
    shape = 2 * tile[0], tile[2]
    q, k, v = (numbers(seed, shape, type) for seed in range(3))
    out = np.zeros(shape, np.float32)
    compiled = run(_attention)[(2,)](q, k, v, out, len(q), *tile, specialize, **options)
    shares = np.tril(np.exp2(q.astype(float) @ k.astype(float).T / 32))
    expected = shares / shares.sum(1, keepdims=True) @ v.astype(float)
    np.testing.assert_allclose(out, expected, atol=8 * float(ml_dtypes.finfo(q.dtype).eps) + 4e-3)
    return compiled
