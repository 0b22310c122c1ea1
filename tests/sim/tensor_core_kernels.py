"""A few lines of PTX as a kernel, and matrices for it."""

import functools

import ml_dtypes
import numpy as np

from ptxasm import sim
from tests.compilers import assemble

_KERNEL = """
.version 8.8
.target {target}
.address_size 64
.visible .entry kernel(.param .u64 image, .param .u64 inputs, .param .u64 outputs) {{
.shared .align 1024 .b8 tiles[32768];
.shared .align 8 .b64 done;
.shared .b32 slot;
.reg .b32 t, i, s, lanes, base, own, x<32>, d<32>;
.reg .b64 p, q, at, a, b;
.reg .pred first, leads, works, more;
mov.u32 t, %tid.x;
setp.eq.u32 first, t, 0;
setp.lt.u32 leads, t, 32;
setp.lt.u32 works, t, 128;
@first mbarrier.init.shared.b64 [done], 1;
ld.param.u64 p, [image];
shl.b32 i, t, 3;
stage:
cvt.u64.u32 q, i; add.u64 q, q, p; ld.global.b64 q, [q];
mov.u32 s, tiles; add.u32 s, s, i; @works st.shared.b64 [s], q;
add.u32 i, i, 1024; setp.lt.u32 more, i, {size}; @more bra stage;
mov.u32 s, tiles; and.b32 i, s, 0x3FFFF; shr.u32 i, i, 4; cvt.u64.u32 at, i;
mov.u32 i, %ctaid.x; mad.lo.u32 i, i, 128, t;
ld.param.u64 p, [inputs]; mad.wide.u32 p, i, 128, p;
ld.param.u64 q, [outputs]; mad.wide.u32 q, i, 128, q;
fence.proxy.async;
bar.sync 0;
@!works ret;
{loads}
{body}
{stores}
}}
"""
ALLOCATE = """
@leads tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [slot], 64;
bar.sync 1, 128;
ld.shared.b32 base, [slot];
and.b32 lanes, t, 96; shl.b32 lanes, lanes, 16; add.u32 own, base, lanes;
"""
FINISH = """
@first tcgen05.commit.cta_group::1.mbarrier::arrive::one.shared::cluster.b64 [done];
again: mbarrier.try_wait.parity.shared.b64 more, [done], 0; @!more bra again;
"""
FREE = """
tcgen05.wait::ld.sync.aligned;
bar.sync 2, 128;
@leads tcgen05.dealloc.cta_group::1.sync.aligned.b32 base, 64;
"""

_FLOATS = {
    "f16": np.float16, "bf16": ml_dtypes.bfloat16, "tf32": np.float32, "f32": np.float32,
    "f64": np.float64, "e4m3": ml_dtypes.float8_e4m3fn, "e5m2": ml_dtypes.float8_e5m2,
    "e3m2": ml_dtypes.float6_e3m2fn, "e2m3": ml_dtypes.float6_e2m3fn,
    "e2m1": ml_dtypes.float4_e2m1fn, "ue4m3": ml_dtypes.float8_e4m3fn,
    "ue8m0": ml_dtypes.float8_e8m0fnu,
}  # fmt: skip


def vector(name, count, first=0):
    return "{" + ", ".join(f"{name}{first + i}" for i in range(count)) + "}"


def module(body, target, size=4096):
    """`size` bytes are in shared memory at `s`, and `at` is that address for a descriptor.

    Each of 128 threads has 32 inputs `x` and 32 outputs `d`, which start as the inputs.
    """
    loads = (f"ld.global.b32 x{i}, [p+{4 * i}]; mov.b32 d{i}, x{i};" for i in range(32))
    stores = (f"st.global.b32 [q+{4 * i}], d{i};" for i in range(32))
    return _KERNEL.format(
        target=target, size=size, loads=" ".join(loads), body=body, stores=" ".join(stores)
    )


_assembled = functools.cache(assemble)


def run(ptx, image=(), inputs=(), grid=1, block=128, **options):
    """The outputs, by thread. `inputs` has the first ones of each thread."""
    _assembled(ptx, ptx.split(".target ")[1].split()[0])
    tiles, given = np.zeros(65536, np.uint8), np.zeros((grid * 128, 32), np.uint32)
    tiles[: len(image)], given[:, : np.shape(inputs)[-1]] = image, inputs
    sim.launch(ptx, grid, block, tiles, given, outputs := np.zeros_like(given), **options)
    return outputs


def draw(random, shape, type):
    """Small numbers, and their bits as integers."""
    if type in _FLOATS:
        choices = [0.5, 1, 2] if type[0] == "u" else [-3, -1.5, -0.5, 0, 1, 2]
        values = random.choice(choices, shape).astype(_FLOATS[type])
        return values.astype(float), values.view(f"u{values.itemsize}").astype(np.uint64)
    bits = int(type[1:])
    codes = random.integers(0, 1 << min(bits, 16), shape)
    return codes - (type[0] == "s") * (codes >> bits - 1 << bits), codes.astype(np.uint64)


def values_of(words, type):
    return np.ascontiguousarray(words).view(_FLOATS.get(type, np.int32)).astype(float)


def packed(codes, bits):
    """The bytes of each row."""
    flags = (codes[..., None] >> np.arange(bits, dtype=np.uint64) & 1).astype(np.uint8)
    return np.packbits(flags.reshape(*codes.shape[:-1], -1), -1, bitorder="little").copy()


def held(fragment, matrix):
    """The elements of each thread."""
    threads, elements = range(fragment.threads), range(fragment.elements)
    return np.array([[matrix[fragment.place(t, e)] for e in elements] for t in threads])


def registers(fragment, codes):
    return packed(held(fragment, codes), fragment.bits).view(f"u{max(fragment.bits // 8, 4)}")


def thinned(random, stored, bits):
    """A dense matrix that has these elements, and four bits for each chunk that say where."""
    unit = 2 if bits == 4 else 1
    pairs = [(0, 1), (2, 3)] if bits == 32 else [(0, 1), (0, 2), (0, 3), (1, 2), (1, 3), (2, 3)]
    chunk = 2 if bits == 32 else 4 * unit
    dense = np.zeros((len(stored), 2 * stored.shape[1]))
    metadata = np.zeros((len(stored), dense.shape[1] // chunk), np.uint64)
    for row, index in np.ndindex(metadata.shape):
        pair = pairs[random.integers(len(pairs))]
        metadata[row, index] = pair[0] | pair[1] << 2
        places = [pair[0] // 2] if bits == 32 else [unit * p + i for p in pair for i in range(unit)]
        dense[row, np.add(places, index * chunk)] = stored[row].reshape(-1, chunk // 2)[index]
    return dense, metadata


def unswizzled(rows):
    """Rows of bytes as a tile: 8 rows of 16 bytes are together, and the rest of K follows them."""
    return rows.reshape(len(rows) // 8, 8, -1, 16).swapaxes(1, 2).ravel()
