import numpy as np
from numpy.testing import assert_array_equal

from tests.sim.cpp.oracle import integers, oracle


@oracle("""
#include <cub/block/block_load.cuh>
#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_store.cuh>
KERNEL sort(const float* in, float* out, int n) {
  using Load = cub::BlockLoad<float, 64, 4, cub::BLOCK_LOAD_TRANSPOSE>;
  using Sort = cub::BlockRadixSort<float, 64, 4>;
  using Store = cub::BlockStore<float, 64, 4, cub::BLOCK_STORE_WARP_TRANSPOSE>;
  __shared__ union { Load::TempStorage load; Sort::TempStorage sort; Store::TempStorage store; } s;
  float keys[4];
  int start = blockIdx.x * 256, valid = min(256, n - start);
  Load(s.load).Load(in + start, keys, valid, 1e30f);
  __syncthreads();
  Sort(s.sort).Sort(keys);
  __syncthreads();
  Store(s.store).Store(out + start, keys, valid);
}""")
def radix_sort_with_a_partial_tile(launch, rng):
    x, out = rng.standard_normal(400, "f4"), np.zeros(400, "f4")
    launch(2, 64, x, out, 400)
    assert_array_equal(out, [*sorted(x[:256]), *sorted(x[256:])])


@oracle("""
#include <cub/block/block_merge_sort.cuh>
struct Greater { bool operator()(int a, int b) { return a > b; } };
KERNEL sort(int* keys, short* values) {
  using Sort = cub::BlockMergeSort<int, 64, 3, short>;
  __shared__ Sort::TempStorage s;
  int k[3]; short v[3];
  for (int i = 0; i < 3; i++) k[i] = keys[v[i] = threadIdx.x * 3 + i];
  Sort(s).StableSort(k, v, Greater());
  for (int i = 0; i < 3; i++) keys[threadIdx.x * 3 + i] = k[i], values[threadIdx.x * 3 + i] = v[i];
}""")
def merge_sort_of_pairs(launch, rng):
    keys, values = integers(rng, 192, 50), np.zeros(192, "i2")
    order = np.argsort(-keys, kind="stable")
    expected = keys[order]
    launch(1, 64, keys, values)
    assert_array_equal([keys, values], [expected, order])


@oracle("""
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>
KERNEL sums(const long long* in, long long* running, long long* totals, int n) {
  using Scan = cub::BlockScan<long long, 32, cub::BLOCK_SCAN_RAKING, 3>;
  using Reduce = cub::BlockReduce<long long, 32, cub::BLOCK_REDUCE_WARP_REDUCTIONS, 3>;
  __shared__ union { Scan::TempStorage scan; Reduce::TempStorage reduce; } s;
  int t = threadIdx.y * 32 + threadIdx.x, i = blockIdx.x * 96 + t;
  Scan(s.scan).InclusiveSum(in[i], running[i]);
  __syncthreads();
  long long total = Reduce(s.reduce).Sum(in[i], n);
  if (t == 0) totals[blockIdx.x] = total;
}""")
def scan_and_reduce(launch, rng):
    x, running, totals = (
        integers(rng, (3, 96), 2**50, "i8"),
        np.zeros((3, 96), "i8"),
        np.zeros(3, "i8"),
    )
    launch(3, (32, 3), x, running, totals, 70)
    assert_array_equal(running, x.cumsum(1))
    assert_array_equal(totals, x[:, :70].sum(1))


@oracle("""
#include <cub/block/block_histogram.cuh>
template <cub::BlockHistogramAlgorithm A> void count(const unsigned char* in, unsigned* out) {
  using Histogram = cub::BlockHistogram<unsigned char, 64, 4, 32, A>;
  __shared__ typename Histogram::TempStorage s;
  __shared__ unsigned bins[32];
  unsigned char x[4];
  for (int i = 0; i < 4; i++) x[i] = in[blockIdx.x * 256 + threadIdx.x * 4 + i];
  Histogram(s).Histogram(x, bins);
  __syncthreads();
  if (threadIdx.x < 32) atomicAdd(out + threadIdx.x, bins[threadIdx.x]);
}
KERNEL histogram(const unsigned char* in, unsigned* out) {
  blockIdx.x ? count<cub::BLOCK_HISTO_SORT>(in, out) : count<cub::BLOCK_HISTO_ATOMIC>(in, out);
}""")
def histograms(launch, rng):
    x, out = integers(rng, 512, 32, "u1"), np.zeros(32, "u4")
    launch(2, 64, x, out)
    assert_array_equal(out, np.bincount(x, minlength=32))


@oracle("""
#include <cub/block/block_exchange.cuh>
#include <cub/warp/warp_reduce.cuh>
#include <cub/warp/warp_scan.cuh>
KERNEL warps(const int* in, int* exchanged, int* scanned, int* segments) {
  using Exchange = cub::BlockExchange<int, 64, 2>;
  __shared__ Exchange::TempStorage exchange;
  __shared__ cub::WarpScan<int, 8>::TempStorage scan[8];
  __shared__ cub::WarpReduce<int>::TempStorage reduce[2];
  int t = threadIdx.x, x[2] = {in[t], in[64 + t]};
  Exchange(exchange).StripedToBlocked(x, x);
  exchanged[t] = x[0] - x[1];
  cub::WarpScan<int, 8>(scan[t / 8]).ExclusiveSum(in[t], scanned[t]);
  int sum = cub::WarpReduce<int>(reduce[t / 32]).HeadSegmentedSum(in[t], t % 4 == 0);
  if (t % 4 == 0) segments[t / 4] = sum;
}""")
def exchange_and_warp_primitives(launch, rng):
    x, (exchanged, scanned), segments = (
        integers(rng, 128),
        np.zeros((2, 64), "i4"),
        np.zeros(16, "i4"),
    )
    launch(1, 64, x, exchanged, scanned, segments)
    assert_array_equal(exchanged, x[::2] - x[1::2])
    assert_array_equal(scanned, x[:64].reshape(8, 8).cumsum(1).ravel() - x[:64])
    assert_array_equal(segments, x[:64].reshape(16, 4).sum(1))


@oracle("""
#include <cub/agent/single_pass_scan_operators.cuh>
#include <cub/block/block_scan.cuh>
using State = cub::ScanTileState<int>;
KERNEL clear(void* memory) { reinterpret_cast<State&>(memory).InitializeStatus(6); }
KERNEL scan(void* memory, const int* in, int* out) {
  using Prefix = cub::TilePrefixCallbackOp<int, cuda::std::plus<>, State>;
  using Scan = cub::BlockScan<int, 64>;
  __shared__ Prefix::TempStorage looking;
  __shared__ Scan::TempStorage s;
  State& state = reinterpret_cast<State&>(memory);
  int i = blockIdx.x * 64 + threadIdx.x, total;
  if (blockIdx.x == 0) {
    Scan(s).InclusiveSum(in[i], out[i], total);
    if (threadIdx.x == 0) state.SetInclusive(0, total);
  } else {
    Prefix prefix(state, looking, {}, blockIdx.x);
    Scan(s).InclusiveSum(in[i], out[i], prefix);
  }
}""")
def decoupled_look_back(launch, rng):
    state, x, out = np.zeros(64, "u8"), integers(rng, 384), np.zeros(384, "i4")
    launch(1, 64, state, kernel="clear")
    launch(6, 64, state, x, out, kernel="scan")
    assert_array_equal(out, x.cumsum())
