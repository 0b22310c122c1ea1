import math

import ml_dtypes
import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from tests.sim.cpp.oracle import ALL, integers, oracle

CALLS = """
struct Span { short low; double scale; int high; };
__noinline__ Span widened(Span s, int* by) { s.low -= *by; s.high += (*by)++; return s; }
__noinline__ int steps(unsigned n) {
  int count = 0;
  for (; n > 1; count++) n = n % 2 ? 3 * n + 1 : n / 2;
  return count;
}
KERNEL calls(const int* in, double* out) {
  __shared__ int counts[64];
  int t = threadIdx.x, by = in[t];
  counts[t] = t % 3 ? steps(by) : -steps(t);
  __syncthreads();
  Span s = widened(widened({3, 0.5, 7}, &by), &by);
  out[t] = (s.high - s.low) * s.scale + counts[63 - t];
}"""


def steps(n):
    return 0 if n <= 1 else 1 + steps(3 * n + 1 if n % 2 else n // 2)


@oracle(CALLS, ALL, "-lineinfo")
def calls_with_structs(launch, rng):
    x, out = integers(rng, 64, 24), np.zeros(64)
    launch(1, 64, x, out)
    counts = [steps(x[t]) if t % 3 else -steps(t) for t in range(64)]
    assert_array_equal(out, 2 * x + 3 + counts[::-1])


debug_build = calls_with_structs._replace(name="debug_build", options=("-G",))


@oracle("""
__constant__ short weights[4] = {3, -5, 7, 11};
__device__ int table[4] = {100, 200};
__device__ int* second = &table[1];
KERNEL choose(const int* in, int* out) {
  int t = threadIdx.x, x = in[t], local[16];
  for (int i = 0; i < 16; i++) local[i] = in[i] + t;
  switch (x % 12) {
    case 0: x = weights[t % 4]; break;
    case 1: x = table[t % 4]; break;
    case 2: x = *second; break;
    case 3: x = local[x % 16]; break;
    case 4: x /= t + 1; break;
    case 5: x = __popc(x);
    case 6: x = -x; break;
    case 7: x = __clz(x); break;
    case 8: return;
    case 9: x = "letters"[t % 7]; break;
    default: x = (long long)x * x * x % 1000003;
  }
  out[t] = x;
}""")
def switch_and_variables(launch, rng):
    x, out = integers(rng, 96, 10**6), np.zeros(96, "i4")
    launch(1, 96, x, out)
    for t, n in enumerate(x.tolist()):
        cases = [(3, -5, 7, 11)[t % 4], (100, 200, 0, 0)[t % 4], 200, x[n % 16] + t, n // (t + 1)]
        cases += [-n.bit_count(), -n, 32 - n.bit_length(), 0, b"letters"[t % 7]]
        assert out[t] == [*cases, *2 * [n**3 % 1000003]][n % 12]


@oracle("""
template <class T> void functions(T x, T* out) {
  T all[] = {sin(x * 1048576), tan(x), exp(x), log1p(x), pow(x, x), cbrt(x), atan2(x, 2 - x),
             tanh(x), erf(x), lgamma(x + 2), fmod(x, T(0.25)), hypot(x, 1 / x)};
  for (int i = 0; i < 12; i++) out[12 * threadIdx.x + i] = all[i];
}
KERNEL both(const float* in, float* singles, double* doubles) {
  functions<float>(in[threadIdx.x], singles);
  functions<double>(in[threadIdx.x] * 1.0, doubles);
}""")
def math_functions(launch, rng):
    x, singles, doubles = (
        rng.uniform(0.01, 9, 32).astype("f4"),
        np.zeros((32, 12), "f4"),
        np.zeros((32, 12)),
    )
    launch(1, 32, x, singles, doubles)
    m = math
    expected = [
        [m.sin(v * 2**20), m.tan(v), m.exp(v), m.log1p(v), v**v, np.cbrt(v), m.atan2(v, 2 - v),
         m.tanh(v), m.erf(v), m.lgamma(v + 2), v % 0.25, m.hypot(v, 1 / v)]
        for v in x.tolist()
    ]  # fmt: skip
    assert_allclose(singles, expected, rtol=1e-6, atol=1e-7)
    assert_allclose(doubles, expected, rtol=1e-14, atol=1e-15)


@oracle("""
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>
KERNEL narrow(const half2* in, half2* squares, nv_bfloat16* sum, __nv_fp8_e4m3* bytes) {
  int t = threadIdx.x;
  half2 x = in[t];
  squares[t] = __hmax2(__hfma2(x, x, __lowhigh2highlow(x)), __float2half2_rn(0.5f));
  atomicAdd(sum + t % 2, __int2bfloat16_rn(x.x > x.y));
  bytes[t] = __nv_fp8_e4m3(x.x);
}""")
def narrow_floats(launch, rng):
    x = rng.standard_normal((64, 2)).astype("f2")
    squares, count = np.zeros_like(x), np.zeros(2, ml_dtypes.bfloat16)
    eighths = np.zeros(64, ml_dtypes.float8_e4m3fn)
    launch(1, 64, x, squares, count, eighths)
    assert_array_equal(squares, np.maximum(x.astype("f8") ** 2 + x[:, ::-1], 0.5).astype("f2"))
    assert count.tolist() == (x[:, 0] > x[:, 1]).reshape(-1, 2).sum(0).tolist()
    assert eighths.tolist() == x[:, 0].astype(eighths.dtype).tolist()


@oracle("""
__device__ unsigned finished;
KERNEL total(const int* in, int* partial, int* out) {
  __shared__ int sums[64];
  __shared__ bool is_last;
  int t = threadIdx.x;
  sums[t] = in[blockIdx.x * 64 + t];
  for (int half = 32; half; half /= 2) {
    half < 32 ? __syncwarp() : __syncthreads();
    if (t < half) sums[t] += sums[t + half];
  }
  if (t == 0) {
    partial[blockIdx.x] = sums[0];
    __threadfence();
    is_last = atomicInc(&finished, gridDim.x) == gridDim.x - 1;
    __threadfence();
  }
  __syncthreads();
  if (is_last && t < gridDim.x) atomicAdd(out, partial[t]);
}""")
def last_block_sums_up(launch, rng):
    x, out = integers(rng, 320), np.zeros(1, "i4")
    launch(5, 64, x, np.zeros(5, "i4"), out)
    assert out[0] == x.sum()


@oracle("""
#include <cuda_pipeline.h>
struct Shape { int rows; short columns; float scale; };
KERNEL padded(const float* in, float* out, Shape shape) {
  __shared__ float4 tile[2][64];
  int t = threadIdx.x, missing = 4 * min(4, max(0, 4 * t + 4 - shape.columns));
  for (int row = 0; row <= shape.rows; row++) {
    if (row < shape.rows)
      __pipeline_memcpy_async(&tile[row % 2][t], in + 256 * row + 4 * t, 16, missing);
    __pipeline_commit();
    __pipeline_wait_prior(1);
    __syncthreads();
    if (row) {
      float4 x = tile[1 - row % 2][63 - t];
      out[64 * (row - 1) + t] = (x.x + x.y + x.z + x.w) * shape.scale;
    }
    __syncthreads();
  }
}""")
def struct_argument_and_zero_fill(launch, rng):
    x, out = integers(rng, (3, 256), dtype="f4"), np.zeros((3, 64), "f4")
    shape = np.array([(3, 201, 0.5)], np.dtype("i4, i2, f4", align=True))[0]
    launch(1, 64, x, out, shape)
    assert_array_equal(out[:, ::-1], (x * (np.arange(256) < 201)).reshape(3, 64, 4).sum(2) / 2)


@oracle(
    """
KERNEL divide(const unsigned __int128* in, unsigned __int128* out) {
  out[threadIdx.x] = in[threadIdx.x] / (in[threadIdx.x + 32] >> 3 * threadIdx.x);
}""",
    ALL,
    "--device-int128",
)
def division_of_128_bits(launch, rng):
    x, out = np.frombuffer(rng.bytes(1024), "V16"), np.zeros(32, "V16")
    launch(1, 32, x, out)
    x, out = ([int.from_bytes(n, "little") for n in array.tolist()] for array in (x, out))
    assert out == [x[t] // (x[t + 32] >> 3 * t) for t in range(32)]


@oracle("""
struct Shape { virtual int area(int size) = 0; };
struct Square : Shape { int area(int size) { return size * size; } };
struct Strip : Shape { int area(int size) { return 3 * size; } };
__noinline__ double halved(double x) { return x / 2; }
__noinline__ double negated(double x) { return -x; }
__device__ double (*table[])(double) = {halved, negated};
KERNEL indirect(const int* in, double* out) {
  int x = in[threadIdx.x];
  Square square;
  Strip strip;
  Shape* shapes[] = {&square, &strip, &strip};
  out[threadIdx.x] = table[x % 2](shapes[x % 3]->area(x));
}""")
def function_pointers(launch, rng):
    x, out = integers(rng, 64), np.zeros(64)
    launch(1, 64, x, out)
    assert_array_equal(out, x * np.where(x % 3, 3, x) * np.where(x % 2, -1, 0.5))
