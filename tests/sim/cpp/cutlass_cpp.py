import numpy as np
from numpy.testing import assert_array_equal

from tests.sim.cpp.oracle import integers, oracle


@oracle(
    """
#include <cutlass/gemm/threadblock/default_mma.h>
using namespace cutlass;
using Mma = gemm::threadblock::DefaultMma<
    half_t, layout::RowMajor, 8, half_t, layout::ColumnMajor, 8, float, layout::RowMajor,
    arch::OpClassTensorOp, arch::Sm80, gemm::GemmShape<64, 64, 32>, gemm::GemmShape<32, 32, 32>,
    gemm::GemmShape<16, 8, 16>, 3, arch::OpMultiplyAdd>::ThreadblockMma;
KERNEL product(half_t* a, half_t* b, float* c, int k) {
  __shared__ Mma::SharedStorage shared;
  int t = threadIdx.x, warp = t / 32;
  Mma::IteratorA rows(layout::RowMajor(k), a, {64, k}, t, {0, 0});
  Mma::IteratorB columns(layout::ColumnMajor(k), b, {k, 64}, t, {0, 0});
  Mma::FragmentC sums;
  sums.clear();
  Mma(shared, t, warp, t % 32)((k + 31) / 32, sums, rows, columns, sums);
  Mma::Operator::IteratorC out({c, 64}, t % 32);
  out.add_tile_offset({warp % 2, warp / 2});
  out.store(sums);
}""",
    ("sm_80",),
)
def multistage_product(launch, rng):
    a, b = integers(rng, (64, 168), 4, "f2"), integers(rng, (64, 168), 4, "f2")
    c = np.ones((64, 64), "f4")
    launch(1, 128, a, b, c, 168)
    assert_array_equal(c, a @ b.T)
