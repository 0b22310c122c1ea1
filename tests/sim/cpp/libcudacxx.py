import numpy as np
from numpy.testing import assert_array_equal

from ptxasm.sim.tensor_maps import tensor_map
from tests.sim.cpp.oracle import HOPPER, integers, oracle


@oracle("""
#include <cooperative_groups.h>
#include <cuda/barrier>
KERNEL reverse(const int* in, int* out) {
  __shared__ alignas(16) int tile[192];
  __shared__ cuda::barrier<cuda::thread_scope_block> barrier;
  auto block = cooperative_groups::this_thread_block();
  if (threadIdx.x == 0) init(&barrier, 64);
  block.sync();
  for (int i = 0; i < 192; i += 64) {
    cuda::memcpy_async(block, tile + i, in + i, cuda::aligned_size_t<16>(256), barrier);
    barrier.arrive_and_wait();
    out[i + threadIdx.x] = tile[i + 63 - threadIdx.x];
  }
}""")
def memcpy_async_on_a_barrier(launch, rng):
    x, out = integers(rng, (3, 64)), np.zeros((3, 64), "i4")
    launch(1, 64, x, out)
    assert_array_equal(out, x[:, ::-1])


@oracle("""
#include <cooperative_groups.h>
#include <cuda/pipeline>
KERNEL stages(const int* in, int* out, int n) {
  __shared__ int tile[2][64];
  __shared__ cuda::pipeline_shared_state<cuda::thread_scope_block, 2> state;
  auto block = cooperative_groups::this_thread_block();
  auto pipeline = cuda::make_pipeline(block, &state);
  for (int used = 0, fetched = 0; used < n; used++) {
    for (; fetched < n && fetched < used + 2; fetched++) {
      pipeline.producer_acquire();
      cuda::memcpy_async(block, tile[fetched % 2], in + 64 * fetched, 256, pipeline);
      pipeline.producer_commit();
    }
    pipeline.consumer_wait();
    out[64 * used + threadIdx.x] = tile[used % 2][63 - threadIdx.x];
    pipeline.consumer_release();
  }
}""")
def pipeline_of_a_block(launch, rng):
    x, out = integers(rng, (5, 64)), np.zeros((5, 64), "i4")
    launch(1, 64, x, out, 5)
    assert_array_equal(out, x[:, ::-1])


@oracle("""
#include <cuda/atomic>
#include <cuda/semaphore>
__device__ cuda::binary_semaphore<cuda::thread_scope_device> lock(1);
KERNEL locked(const int* in, int* total, float* largest) {
  int x = in[blockIdx.x * 64 + threadIdx.x];
  cuda::atomic_ref<float, cuda::thread_scope_device>(*largest).fetch_max(x);
  if (threadIdx.x % 16 == 0) {
    lock.acquire();
    *total += x;
    lock.release();
  }
}""")
def semaphore_and_atomics(launch, rng):
    x, total, largest = integers(rng, 192), np.zeros(1, "i4"), np.zeros(1, "f4")
    launch(3, 64, x, total, largest)
    assert (total[0], largest[0]) == (x[::16].sum(), x.max())


@oracle(
    """
#include <cuda/ptx>
using namespace cuda::ptx;
struct alignas(64) Map { char bytes[128]; };
KERNEL transpose(const __grid_constant__ Map in, const __grid_constant__ Map out) {
  __shared__ alignas(128) int from[16][16], to[16][16];
  __shared__ cuda::std::uint64_t full;
  int x = threadIdx.x, y = threadIdx.y, column = 16 * blockIdx.x;
  if (x + y == 0) mbarrier_init(&full, 1);
  __syncthreads();
  for (int row = 0; row < 48; row += 16) {
    if (x + y == 0) {
      mbarrier_arrive_expect_tx(sem_release, scope_cta, space_shared, &full, sizeof(from));
      cp_async_bulk_tensor(space_cluster, space_global, from, &in, {column, row}, &full);
    }
    while (!mbarrier_try_wait_parity(&full, row / 16 % 2));
    to[x][y] = from[y][x];
    fence_proxy_async(space_shared);
    __syncthreads();
    if (x + y == 0) {
      cp_async_bulk_tensor(space_global, space_shared, &out, {row, column}, to);
      cp_async_bulk_commit_group();
      cp_async_bulk_wait_group_read(n32_t<0>());
    }
    __syncthreads();
  }
}""",
    HOPPER,
)
def tensor_copies(launch, rng):
    x, out = integers(rng, (40, 24)), np.zeros((24, 40), "i4")
    launch(2, (16, 16), tensor_map(x, (16, 16)), tensor_map(out, (16, 16)))
    assert_array_equal(out, x.T)


@oracle(
    """
#include <cuda/ptx>
using namespace cuda::ptx;
KERNEL __cluster_dims__(2) share(const int* in, int* out) {
  __shared__ alignas(16) int tile[2][32];
  __shared__ cuda::std::uint64_t full;
  int rank = get_sreg_cluster_ctarank();
  if (threadIdx.x == 0) {
    mbarrier_init(&full, 1);
    fence_mbarrier_init(sem_release, scope_cluster);
  }
  barrier_cluster_arrive(sem_relaxed);
  barrier_cluster_wait();
  if (threadIdx.x == 0) {
    mbarrier_arrive_expect_tx(sem_release, scope_cta, space_shared, &full, sizeof(tile));
    cp_async_bulk(space_cluster, space_global, tile[rank], in + 32 * blockIdx.x, 128, &full, 3);
  }
  while (!mbarrier_try_wait_parity(&full, 0));
  out[64 * blockIdx.x + threadIdx.x] = tile[threadIdx.x / 32][threadIdx.x % 32];
  barrier_cluster_arrive();
  barrier_cluster_wait();
}""",
    HOPPER,
)
def multicast(launch, rng):
    x, out = integers(rng, (2, 64)), np.zeros((4, 64), "i4")
    launch(4, 64, x, out)
    assert_array_equal(out, x.repeat(2, 0))


@oracle("""
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>
namespace cg = cooperative_groups;
KERNEL groups(const int* in, int (*out)[128]) {
  auto block = cg::this_thread_block();
  int t = threadIdx.x, x = in[t];
  out[0][t] = cg::reduce(cg::tiled_partition<8>(block), x, cg::greater<int>());
  out[1][t] = cg::reduce(cg::tiled_partition<64>(block), x, cg::plus<int>());
  auto alike = cg::labeled_partition(cg::tiled_partition<32>(block), x % 3);
  out[2][t] = cg::inclusive_scan(alike, x);
}""")
def tiles_and_partitions(launch, rng):
    x, out = integers(rng, 128), np.zeros((3, 128), "i4")
    launch(1, 128, x, out)
    assert_array_equal(out[0], x.reshape(-1, 8).max(1).repeat(8))
    assert_array_equal(out[1], x.reshape(-1, 64).sum(1).repeat(64))
    alike = [sum(y for y in x[t & ~31 : t + 1] if y % 3 == x[t] % 3) for t in range(128)]
    assert_array_equal(out[2], alike)


@oracle(
    """
#include <cooperative_groups.h>
KERNEL histogram(const int* in, int* out) {
  extern __shared__ int bins[];
  auto cluster = cooperative_groups::this_cluster();
  if (threadIdx.x < 8) bins[threadIdx.x] = 0;
  cluster.sync();
  int x = in[blockIdx.x * 64 + threadIdx.x];
  atomicAdd(cluster.map_shared_rank(bins, x / 8) + x % 8, 1);
  cluster.sync();
  if (threadIdx.x < 8) atomicAdd(out + 8 * cluster.block_rank() + threadIdx.x, bins[threadIdx.x]);
}""",
    HOPPER,
)
def distributed_shared_memory(launch, rng):
    x, out = integers(rng, 512, 32), np.zeros(32, "i4")
    launch(8, 64, x, out, cluster=4, shared_bytes=32)
    assert_array_equal(out, np.bincount(x, minlength=32))


@oracle("""
#include <cooperative_groups.h>
KERNEL rotate(int* data, int* scratch) {
  auto grid = cooperative_groups::this_grid();
  int i = grid.thread_rank(), n = grid.size();
  for (int round = 0; round < 2; round++) {
    scratch[i] = data[(i + 50) % n];
    grid.sync();
    data[i] = scratch[i] + 1;
    grid.sync();
  }
}""")
def grid_sync(launch, rng):
    x = integers(rng, 192)
    expected = np.roll(x, -100) + 2
    launch(3, 64, x, np.zeros_like(x))
    assert_array_equal(x, expected)
