"""A docstring may say asm("not code" : "=r"(x)); or tl.inline_asm_elementwise("nor this")."""

import triton
import triton.language as tl
from cutlass._mlir.dialects import llvm

PAIR = "=r,r,r"


@triton.jit
def twice_plus(a, b):  # A comment
    return tl.inline_asm_elementwise(
        "add.s32 $0, $1, $1;\n\tadd.s32 $0, $0, $2;", PAIR, [a, b], tl.int32, True, 1
    )


def poll(i32, flag):
    return llvm.inline_asm(
        i32,
        [flag],
        """
        ld.acquire.gpu.global.u32 $0, [$1];
        """,
        "=r,l",
        has_side_effects=False,
    )


SOURCE = r"""
extern "C" __global__ void lanes(unsigned *out) {
  unsigned lane;  // The guard
  asm("mov.u32 %0, %laneid;" : "=r"(lane));
  out[lane] = lane;
}
"""
