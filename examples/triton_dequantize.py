"""Int4 weights to fp16 in Triton, eight at a time, with bit tricks in place of conversions.

Run it to check it against NumPy (this needs a GPU and torch). With --simulate it needs neither,
and with --ptx it prints its PTX.
"""

import argparse

import numpy as np
import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

import ptxasm
from ptxasm.hosts.triton import bind, simulate

GROUP = 1024  # Bytes that share a scale. Each holds two weights.

# 0x6400 is 1024 in fp16, where the last bit is worth 1. So 0x6400 | n is 1024 + n, and taking away
# 1032 gives the weight n - 8. Four bytes come in, and four fp16 go out in each of low and high.
UNPACK = ptxasm.asm(
    """
    .reg .b32 nibbles;
    and.b32 nibbles, packed, 0x0f0f0f0f;
    prmt.b32 low[0], nibbles, 0x64646464, 0x4140;
    prmt.b32 low[1], nibbles, 0x64646464, 0x4342;
    shr.b32 nibbles, packed, 4;
    and.b32 nibbles, nibbles, 0x0f0f0f0f;
    prmt.b32 high[0], nibbles, 0x64646464, 0x4140;
    prmt.b32 high[1], nibbles, 0x64646464, 0x4342;
    """
)
unpack = bind(UNPACK, dtypes=tl.float16, pack=4)

# Here the PTX tells the types and the packing.
rescale = bind("sub.rn.f16x2 weight, biased, bias; mul.rn.f16x2 weight, weight, scale;")


@triton.jit
def dequantize(packed, scales, weights, size, GROUP: tl.constexpr):
    group = tl.program_id(0)
    at = group * GROUP + tl.arange(0, GROUP)
    low, high = unpack(tl.load(packed + at, mask=at < size))
    biased = tl.interleave(low, high)
    result = rescale(biased, bias=1032.0, scale=tl.load(scales + group))
    to = group * 2 * GROUP + tl.arange(0, 2 * GROUP)
    tl.store(weights + to, result, mask=to < 2 * size)


def compiled(capability=90):
    signature = {"packed": "*u8", "scales": "*fp16", "weights": "*fp16", "size": "i32"}
    aligned = {(index,): [["tt.divisibility", 16]] for index in range(len(signature))}
    source = ASTSource(dequantize, signature | {"GROUP": "constexpr"}, {"GROUP": GROUP}, aligned)
    return triton.compile(source, target=GPUTarget("cuda", capability, 32))


def reference(packed, scales):
    nibbles = np.stack([packed & 15, packed >> 4], axis=1).astype(np.float16)
    return ((nibbles - 8) * np.repeat(scales, GROUP)[: len(packed), None]).ravel()


def check(size, simulated=False):
    random, groups = np.random.default_rng(size), triton.cdiv(size, GROUP)
    packed = random.integers(0, 256, size, dtype=np.uint8)
    scales = random.uniform(0.01, 2, groups).astype(np.float16)
    weights = np.full(2 * size, np.nan, np.float16)
    if simulated:
        simulate(dequantize)[(groups,)](packed, scales, weights, size, GROUP)
    else:
        import torch

        tensors = [torch.from_numpy(array).cuda() for array in (packed, scales, weights)]
        dequantize[(groups,)](*tensors, size, GROUP)
        weights = tensors[2].cpu().numpy()
    np.testing.assert_array_equal(weights, reference(packed, scales))
    print(f"each of {2 * size} weights agrees with NumPy")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ptx", action="store_true", help="print the PTX for sm_90a")
    parser.add_argument("--simulate", action="store_true", help="run a small case on the CPU")
    arguments = parser.parse_args()
    if arguments.ptx:
        print(compiled().asm["ptx"])
    else:
        check(10_000 if arguments.simulate else 1 << 20, arguments.simulate)
