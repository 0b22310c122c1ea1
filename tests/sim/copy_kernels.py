"""A frame for small kernels with asynchronous copies, written in C++ around their instructions."""

import functools

from tools.nvrtc import compile_cpp

HEAD = r"""
#define ASM(...) asm volatile(__VA_ARGS__)
#define DO(text) ASM(text ";" ::: "memory");
#define AT(p) (unsigned)__cvta_generic_to_shared(p)
#define SHARED(p) "r"(AT(p))
#define SYNC __syncthreads();
#define PROXY DO("fence.proxy.async")
#define CLUSTER DO("barrier.cluster.arrive; barrier.cluster.wait")
#define INIT(n) if (i == 0) ASM("mbarrier.init.shared.b64 [%0], %1;" :: SHARED(&full), "r"(n));
#define EXPECT(n) ASM("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" :: SHARED(&full), "r"(n));
#define WAIT(parity) ASM("{ .reg .pred p; again: mbarrier.try_wait.parity.shared.b64 p, [%0], %1;" \
    "@!p bra again; }" :: SHARED(&full), "r"(parity) : "memory");
#define COUNTED ".mbarrier::complete_tx::bytes"
#define CP(to, from) ASM("cp.async.ca.shared.global [%0], [%1], 4;" :: SHARED(to), "l"(from));
#define LOAD(to, from, n) ASM("cp.async.bulk.shared::cluster.global" COUNTED \
    " [%0], [%1], %2, [%3];" :: SHARED(to), "l"(from), "r"(n), SHARED(&full) : "memory");
#define STORE(to, from, n) ASM("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], %2;" \
    :: "l"(to), SHARED(from), "r"(n) : "memory");
#define LOAD_BOX(to, map, x) ASM("cp.async.bulk.tensor.1d.shared::cluster.global" COUNTED \
    " [%0], [%1, {%2}], [%3];" :: SHARED(to), "l"(map), "r"(x), SHARED(&full) : "memory");
#define STORE_BOX(map, x, from) ASM("cp.async.bulk.tensor.1d.global.shared::cta.bulk_group" \
    " [%0, {%1}], [%2];" :: "l"(map), "r"(x), SHARED(from) : "memory");
#define COMMIT DO("cp.async.bulk.commit_group")
#define READ DO("cp.async.bulk.wait_group.read 0")
#define WRITTEN DO("cp.async.bulk.wait_group 0")
#define RETARGET(space, map, to) ASM("tensormap.replace.tile.global_address" space \
    ".b1024.b64 [%0], %1;" :: map, "l"(to) : "memory");
#define RELEASE DO("fence.proxy.tensormap::generic.release.gpu")
#define ACQUIRE(map) ASM("fence.proxy.tensormap::generic.acquire.gpu [%0], 128;" :: "l"(map));
__device__ unsigned peer(void* p, int rank) {
  unsigned address;
  ASM("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(address) : SHARED(p), "r"(rank));
  return address;
}
extern "C" __global__ void kernel(int* a, int* b, int* map) {
  __shared__ __align__(1024) int s[2048];
  __shared__ unsigned long long full;
  int i = threadIdx.x, k = blockIdx.x;
"""


@functools.cache
def compiled(body):
    return compile_cpp(HEAD + body + "\n}", "compute_100a", "-w", "-lineinfo")[0]
