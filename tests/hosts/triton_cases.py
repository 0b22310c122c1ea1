"""Kernels that read `a` and write `b` through a bound snippet `f`, and what NumPy says of them."""

from collections.abc import Callable
from typing import NamedTuple

import ml_dtypes
import numpy as np
import pytest
import triton.language as tl

import ptxasm
from ptxasm.hosts.triton import bind
from ptxasm.ops import cvt
from tools.triton_kernels import kernel

NUMPY = {
    "fp16": np.float16, "fp32": np.float32, "u8": np.uint8, "i8": np.int8, "i16": np.int16,
    "i32": np.int32, "i64": np.int64,
}  # fmt: skip


@pytest.fixture(autouse=True, scope="module")
def empty_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TRITON_CACHE_DIR", str(tmp_path_factory.mktemp("triton")))
        yield


class Case(NamedTuple):
    f: object
    body: str
    #: The types of `a` and `b`. `b` starts as zeros.
    types: str
    #: A pattern in the PTX.
    ptx: str
    #: The start of `b`, from the first `size` elements of `a`.
    expected: Callable
    size: int = 512
    tolerance: float = 0

    def kernel(self, language):
        return kernel(self.body, language, self.size, f=self.f)


def fp8(x):
    return x.astype(ml_dtypes.float8_e4m3fn)


def halves(x):
    return x.astype(np.float16)


MAP = "tl.store(b + i, f(tl.load(a + i)))"
TO_FP8 = "cvt.rn.satfinite.e4m3x2.f32 d, x, y;"
TANH = bind("tanh.approx.f16x2 d, a;")
RED = "red.global.add.s32 [p], v;"
ATOM = "atom.global.add.s32 old, [p], v;"
THREAD = "mov.u32 t, %tid.x; red.global.add.s32 [p], 1; red.global.max.u32 [p+4], t;"
BYTES_TO_HALVES = """
    prmt.b32 h[0], x, 0x64646464, 0x4140;
    prmt.b32 h[1], x, 0x64646464, 0x4342;
"""

CASES = {
    "names and numbers": Case(
        bind("fma.rn.f32 d, x, y, z;"),
        "tl.store(b + i, f(tl.load(a + i), z=0.5, y=2))",
        "fp32 fp32",
        r"fma.rn.f32 %\w+, %\w+, 0f40000000, 0f3F000000;",
        lambda a: a * 2 + np.float32(0.5),
    ),
    "scalar broadcast": Case(
        bind("sub.s32 d, x, y;"),
        "tl.store(b + i, f(tl.load(a), tl.load(a + i)))",
        "i32 i32",
        r"sub.s32",
        lambda a: a[0] - a,
    ),
    "two results": Case(
        bind("add.s32 sum, x, 3; setp.lt.s32 negative, x, 0;"),
        "sum, negative = f(tl.load(a + i))\ntl.store(b + i, tl.where(negative, sum, 7))",
        "i32 i32",
        r"setp.lt.s32 %p",
        lambda a: np.where(a < 0, a + 3, 7),
    ),
    "guarded load": Case(
        bind("@p ld.global.f32 x, [address];"),
        "tl.store(b + i, f(-1.0, a + i, i % 3 == 0))",
        "fp32 fp32",
        r"@%p\d+ ld.global.f32",
        lambda a: np.where(np.arange(512) % 3 == 0, a, -1),
    ),
    "early clobber": Case(
        bind("add.s32 x, x, 1; add.s32 x, x, y;"),
        "x = tl.load(a + i)\ntl.store(b + i, f(x, x))",
        "i32 i32",
        r"add.s32 (%r\d+), \1, 1;(\s+.loc.*)?\s+add.s32 \1, \1, (?!\1;)",
        lambda a: 2 * a + 1,
    ),
    "vector of plain bits": Case(
        bind("ld.global.v2.b32 {v...}, [p];"),
        "x, y = f(a + i // 2 * 2)\ntl.store(b + i, x - y)",
        "fp32 fp32",
        r"sub(.rn)?.f32",
        lambda a: np.repeat(a[::2] - a[1::2], 2),
    ),
    "128 bits": Case(
        bind("ld.global.b128 x, [p]; mov.b128 y, x; xor.b64 z, w, 1;"),
        "x, y, z = f(a + i // 2 * 2, tl.load(a + i))\ntl.store(b + i, x[0] - y[1] + z)",
        "i64 i64",
        r"ld.global.b128",
        lambda a: np.repeat(a[::2] - a[1::2], 2) + (a ^ 1),
    ),
    "bytes": Case(
        bind("cvt.s8.s32 d, x; cvt.s32.s8 e, y;"),
        "x = tl.load(a + i)\nd, e = f(x.to(tl.int32) + 1, x)\ntl.store(b + i, d + e * 256)",
        "i8 i32",
        r"cvt.s32.s8",
        lambda a: (a + 1) + a.astype(np.int32) * 256,
    ),
    "shuffled floats": Case(
        bind("shfl.sync.bfly.b32 d, x, 1, 31, -1;"), MAP, "fp32 fp32", r"shfl.sync.bfly",
        lambda a: a[np.arange(128) ^ 1], size=128,
    ),
    "f16x2": Case(TANH, MAP, "fp16 fp16", r"tanh.approx.f16x2", np.tanh, tolerance=2e-3),
    "f16x2 padded": Case(TANH, MAP, "fp16 fp16", r"tanh.approx.f16x2", np.tanh, 32, 2e-3),
    "f16x2 with scalars": Case(
        bind("mul.rn.f16x2 d, x, y; add.rn.f16x2 d, d, z;"),
        "tl.store(b + i, f(tl.load(a + i), tl.load(a), 0.5))",
        "fp16 fp16",
        r"0x38003800",
        lambda a: a * a[0] + np.float16(0.5),
    ),
    "f16x2 updated": Case(
        bind("@p add.rn.f16x2 x, x, x;"),
        "tl.store(b + i, f(tl.load(a + i), tl.program_id(0) == 0))",
        "fp16 fp16",
        r"@\w+ add.rn.f16x2",
        lambda a: a + a,
    ),
    "f16x2 as integers": Case(
        bind("neg.f16x2 d, x;"),  # The mask keeps NaNs out, whose bits do not survive.
        "tl.store(b + i, f(tl.load(a + i) & 0x3FFF3FFF))", "i32 i32", r"neg.f16x2",
        lambda a: (-(a & 0x3FFF3FFF).view(np.float16)).view(np.int32),
    ),
    "to fp8": Case(
        bind(TO_FP8),
        "tl.store(b + i, f(tl.load(a + i)).to(tl.uint8, bitcast=True))",
        "fp32 u8",
        r"cvt.rn.satfinite.e4m3x2.f32",
        lambda a: fp8(a).view(np.uint8),
    ),
    "to fp8 padded": Case(
        bind(TO_FP8),
        "tl.store(b + i, f(tl.load(a + i)).to(tl.uint8, bitcast=True))",
        "fp32 u8",
        r"cvt.rn.satfinite.e4m3x2.f32",
        lambda a: fp8(a).view(np.uint8),
        size=32,
    ),
    "to fp8 from two tensors": Case(
        bind(TO_FP8),
        "x = tl.load(a + i)\ntl.store(b + i, f(x, x * 2))",
        "fp32 i16",
        r"cvt.rn.satfinite.e4m3x2.f32",
        lambda a: np.stack([fp8(a * 2), fp8(a)], 1).view(np.int16).ravel(),
    ),
    "from fp8": Case(
        bind(cvt.Widen(dtype="f16x2", atype="e4m3x2")),
        "tl.store(b + i, f((tl.load(a + i) & 0xF7).to(tl.float8e4nv, bitcast=True)))",
        "u8 fp16",
        r"cvt.rn.f16x2.e4m3x2",
        lambda a: halves((a & 0xF7).view(ml_dtypes.float8_e4m3fn)),
    ),
    "stated pack": Case(
        bind(BYTES_TO_HALVES, dtypes=tl.float16, pack=4), MAP, "u8 fp16", r"prmt.b32 .*0x4342",
        lambda a: halves(a) + 1024,
    ),
    "part of a pack unused": Case(
        bind(
            ptxasm.asm("mov.b32 d[0], x[0]; mov.b32 d[1], y;", types={"x": "b32[2]"}), pack=2
        ),
        "x = tl.load(a)\ntl.store(b + i, f(x + 0 * i, x))",
        "i32 i32",
        r"mov.b32",
        lambda a: np.full(512, a[0]),
    ),
    "lanes as tuples": Case(
        bind("add.rn.f16x2 d, x, x;", dtypes=tl.float16),
        "x = tl.load(a + i)\nlow, high = f((x, x * 4))\ntl.store(b + i, high - low)",
        "fp16 fp16",
        r"mov.b32 \{%\w+, %\w+\}",
        lambda a: a * 8 - a * 2,
    ),
    "store": Case(
        bind("st.global.cs.f32 [p], v;"), "f(b + i, tl.load(b + i) + tl.load(a + i))", "fp32 fp32",
        r"@%p\d+ st.global.cs.f32", lambda a: a, size=32,
    ),
    "red on copies": Case(
        bind(RED, threads="per_element"), "f(b + i, tl.load(a + i))", "i32 i32",
        r"@%p\d+ red.global", lambda a: a, size=32,
    ),
    "red without copies": Case(
        bind(RED, threads="per_element"), "f(b + i, tl.load(a + i))", "i32 i32",
        r"\n\s*red.global", lambda a: a,
    ),
    "atom on copies": Case(
        bind(ATOM, threads="per_element"),
        "x = tl.load(a + i)\nf(b + i, x)\ntl.store(b + 8 + i, f(b + i, 1))",
        "i32 i32",
        r"@%p\d+ atom.global",
        lambda a: np.concatenate([a + 1, a]),
        size=8,
    ),
    "atom without copies": Case(
        bind(ATOM, threads="per_element"),
        "tl.store(b + 512 + i, f(b + i, 3) + tl.load(a + i))",
        "i32 i32",
        r"atom.global",
        lambda a: np.concatenate([np.full(512, 3), a]),
    ),
    "one ticket for all": Case(
        bind(ATOM, threads="one"),
        "f(b, tl.load(a))\ntl.store(b + 1 + i, f(b, 1) + i)",
        "i32 i32",
        r"@%p\d+ atom.global",
        lambda a: np.concatenate([a[:1] + 1, a[0] + np.arange(512)]),
    ),
    **{
        threads: Case(
            bind(ptxasm.asm("{ .reg .u32 t; " + THREAD + "}"), threads=threads), "f(b)", "i32 i32",
            r"red.global.max", lambda a, expected=expected: np.array(expected),
        )
        for threads, expected in {
            "one": (1, 0), "one_per_warp": (4, 96), "one_warp": (32, 31), "all": (128, 127),
        }.items()
    },
}  # fmt: skip

#: A row's sum is held by all 16 or 32 lanes that added it up.
AFTER_REDUCTION = """
    x = tl.load(a + i[:, None] * 64 + tl.arange(0, 64)[None, :])
    old = f(b + i, tl.sum(x, 1))
    tl.store(b + 128 + i[:, None] * 64 + tl.arange(0, 64)[None, :], old[:, None] + x)
"""

#: Copies in registers, lanes and warps at once, on two axes.
GLUON_COPIES = """
    layout: tl.constexpr = tl.BlockedLayout([1, 8], [8, 4], [2, 2], [1, 0])
    rows = tl.arange(0, 4, tl.SliceLayout(1, layout))[:, None]
    at = rows * 4 + tl.arange(0, 4, tl.SliceLayout(0, layout))[None, :]
    f(b + at, tl.load(a + at))
    tl.store(b + 16 + at, f(b + at, 1))
"""

#: The worker's threads do not start at 0.
GLUON_WORKER = """
@gluon.jit
def idle():
    pass

@gluon.jit
def worker(b):
    f(b, 1)

@gluon.jit
def kernel(a, b):
    gl.warp_specialize([(idle, ()), (worker, (b,))], [2], [40])
"""
