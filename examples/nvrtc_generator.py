"""A small JIT: write a CUDA C++ kernel that quantises floats to FP8 or FP4, and compile it.

The format, the cache policy and the target choose the PTX. ptxasm turns each snippet into a
`__device__` function, and refuses one that the target lacks before NVRTC sees it.

Run it to check it against ml_dtypes on a GPU from sm_89 on. With --simulate it needs no GPU, and
with --ptx it prints its PTX.
"""

import argparse
import functools

import ml_dtypes
import numpy as np
from cuda.bindings import nvrtc
from cuda.core import Device, LaunchConfig, LegacyPinnedMemoryResource, ObjectCode, launch

from ptxasm import idioms, sim
from ptxasm.hosts.cuda import device_function
from ptxasm.ops import load

KERNEL = """
extern "C" __global__ void quantize(unsigned* out, const float* in, long long size, float scale) {
  long long word = blockIdx.x * (long long)blockDim.x + threadIdx.x, first = word * PER_WORD;
  float values[PER_WORD];
  #pragma unroll
  for (int i = 0; i < PER_WORD; i++) {
    load_or(values[i], in + first + i, 0.0f, first + i < size);
    values[i] *= scale;
  }
  if (first < size) pack(values, out[word]);
}
"""


def source(format, target, streaming):
    snippets = {
        "load_or": idioms.guarded_load(
            load.LdGlobalNc(type="f32", l1_eviction="evict_first" if streaming else None)
        ),
        "pack": idioms.pack_floats(format),
    }
    for snippet in snippets.values():
        snippet.require(target)
    functions = [device_function(snippet, name) for name, snippet in snippets.items()]
    (values,) = snippets["pack"].parameters
    return "\n".join([*functions, f"constexpr int PER_WORD = {values.count};", KERNEL])


@functools.cache
def compiled(format, target, streaming=True):
    """The PTX and the cubin."""
    text = source(format, target, streaming).encode()
    _, program = nvrtc.nvrtcCreateProgram(text, b"quantize.cu", 0, [], [])

    def output(kind):
        buffer = bytearray(getattr(nvrtc, f"nvrtcGet{kind}Size")(program)[1])
        getattr(nvrtc, f"nvrtcGet{kind}")(program, buffer)
        return bytes(buffer)

    (failed,) = nvrtc.nvrtcCompileProgram(program, 1, [f"-arch={target}".encode()])
    log, ptx, cubin = map(output, ("ProgramLog", "PTX", "CUBIN"))
    nvrtc.nvrtcDestroyProgram(program)
    if failed:
        raise RuntimeError(log.decode())
    return ptx.decode().rstrip("\0"), cubin


def run_on_gpu(format, blocks, packed, values, scale):
    device = Device()
    device.set_current()
    target = f"sm_{device.arch}" + "a" * (device.compute_capability >= (9, 0))
    # The GPU reaches pinned memory in place.
    buffers = [LegacyPinnedMemoryResource().allocate(x.nbytes) for x in (packed, values)]
    pinned = [np.from_dlpack(buffer).view(np.uint8) for buffer in buffers]
    pinned[0][:], pinned[1][:] = packed, values.view(np.uint8)
    kernel = ObjectCode.from_cubin(compiled(format, target)[1]).get_kernel("quantize")
    config, size = LaunchConfig(grid=blocks, block=128), np.int64(len(values))
    launch(device.default_stream, config, kernel, *buffers, size, np.float32(scale))
    device.sync()
    packed[:] = pinned[0]


def check(format, size, scale=50.0, simulated_target=None):
    narrow = {
        "e4m3": ml_dtypes.float8_e4m3fn, "e5m2": ml_dtypes.float8_e5m2,
        "e2m1": ml_dtypes.float4_e2m1fn,
    }[format]  # fmt: skip
    bits, limit = ml_dtypes.finfo(narrow).bits, float(ml_dtypes.finfo(narrow).max)
    words = -(-size * bits // 32)
    packed, blocks = np.full(4 * words, 0xFF, np.uint8), -(-words // 128)
    values = np.float32(np.random.default_rng().standard_cauchy(size))
    if simulated_target:
        sim.launch(compiled(format, simulated_target)[0], blocks, 128, packed, values, size, scale)
    else:
        run_on_gpu(format, blocks, packed, values, scale)

    padded = np.pad(values * np.float32(scale), (0, words * 32 // bits - size))
    codes = padded.clip(-limit, limit).astype(narrow).view(np.uint8)
    np.testing.assert_array_equal(packed, codes if bits == 8 else codes[::2] | codes[1::2] << 4)
    print(f"each of {size} values in {format} agrees with NumPy")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--ptx", action="store_true", help="print the PTX for --target")
    parser.add_argument("--simulate", action="store_true", help="run it on the CPU, for --target")
    parser.add_argument("--format", default="e4m3", choices=["e4m3", "e5m2", "e2m1"])
    parser.add_argument("--target", default="sm_90a", help="e2m1 needs sm_100a or later")
    arguments = parser.parse_args()
    if arguments.ptx:
        print(compiled(arguments.format, arguments.target)[0])
    else:
        for size in 1, 1000, 100_003:
            check(arguments.format, size, simulated_target=arguments.simulate and arguments.target)
