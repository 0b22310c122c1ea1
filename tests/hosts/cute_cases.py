"""Kernels that read `a` and write `b` through a snippet `f`, and what NumPy says of them."""

from collections.abc import Callable
from typing import NamedTuple

import ml_dtypes
import numpy as np


class Case(NamedTuple):
    text: str
    body: str
    #: The types of `a` and `b`. `b` starts as zeros.
    types: str
    #: A pattern in the PTX.
    ptx: str
    #: The start of `b`, from the 128 elements of `a`.
    expected: Callable
    #: The body with correct hand-written asm.
    by_hand: str | None = None
    dtypes: str | None = None

    def compiled(self, target, body=None):
        import cutlass

        from ptxasm.hosts.cute import bind
        from tools.cute_kernels import compiled, launcher

        f = bind(self.text, dtypes=self.dtypes and getattr(cutlass, self.dtypes))
        return compiled(launcher(body or self.body, f=f), self.types, target)


FLOATS, INTEGERS = "Float32 Float32", "Int32 Int32"
EACH = np.arange(128)
SHARED = "s = cute.arch.alloc_smem(cutlass.Int32, 128)\ns[i] = a[i]\ncute.arch.sync_threads()\n"

CASES = {
    "names and numbers": Case(
        "fma.rn.f32 d, x, y, z;", "b[i] = f(a[i], z=0.5, y=2)", FLOATS,
        r"fma.rn.f32 %\w+, %\w+, 0f40000000, 0f3F000000;", lambda a: a * 2 + np.float32(0.5),
        "b[i] = raw('fma.rn.f32 $0, $1, 2.0, 0.5;', '=f,f', [a[i]], cutlass.Float32, pure=True)",
    ),
    "typed constant": Case(
        "lop3.b32 d, x, y, 15, lut;", "b[i] = f(a[i], i, cutlass.Int32(0xEA))", INTEGERS,
        r"lop3.b32 .*, 15, 234;", lambda a: a & EACH | 15,
        "b[i] = raw('lop3.b32 $0, $1, $2, 15, 0xEA;', '=r,r,r', [a[i], i], cutlass.Int32, "
        "pure=True)",
    ),
    "special register": Case(
        "mov.u32 lane, %laneid;", "b[i] = a[i] + cutlass.Int32(f())", INTEGERS, r"%laneid",
        lambda a: a + EACH % 32,
        "b[i] = a[i] + raw('mov.u32 $0, %laneid;', '=r', [], cutlass.Int32, pure=True)",
    ),
    "two results": Case(
        "add.s32 sum, x, 3; setp.lt.s32 negative, x, 0;",
        "sum, negative = f(a[i])\nif negative: b[i] = sum", INTEGERS, r"setp.lt.s32 %p",
        lambda a: np.where(a < 0, a + 3, 0),
        "sum, negative = raw('add.s32 $0, $2, 3; setp.lt.s32 $1, $2, 0;', '=&r,=b,r', [a[i]], "
        "cutlass.Int32, cutlass.Boolean, pure=True)\nif negative: b[i] = sum",
    ),
    "guarded load": Case(
        "@p ld.global.f32 x, [address];", "b[i] = f(-1.0, a + i, i < 70)", FLOATS,
        r"@%p\d+ ld.global.f32", lambda a: np.where(EACH < 70, a, -1),
        "b[i] = raw('@$2 ld.global.f32 $0, [$1];', '=f,l,b,0,~{memory}', "
        "[a + i, i < 70, cutlass.Float32(-1.0)], cutlass.Float32)",
    ),
    "early clobber": Case(
        "add.s32 x, x, 1; add.s32 x, x, y;", "x = a[i]\nb[i] = f(x, x)", INTEGERS,
        r"add.s32 (%r\d+), \1, 1;\s+add.s32 \1, \1, (?!\1;)", lambda a: 2 * a + 1,
        "x = a[i]\nb[i] = raw('add.s32 $0, $0, 1; add.s32 $0, $0, $1;', '=&r,r,0', [x, x], "
        "cutlass.Int32, pure=True)",
    ),
    "vector of plain bits": Case(
        "ld.global.v2.b32 {v...}, [p];", "x, y = f(a + (i & 126))\nb[i] = x - y", FLOATS,
        r"sub(.rn)?.f32", lambda a: np.repeat(a[::2] - a[1::2], 2),
        "x, y = raw('ld.global.v2.b32 {$0, $1}, [$2];', '=f,=f,l,~{memory}', [a + (i & 126)], "
        "cutlass.Float32, cutlass.Float32)\nb[i] = x - y",
    ),
    "shared pointer": Case(
        "ld.shared.s32 x, [p];", SHARED + "b[i] = f(s + (i ^ 1))", INTEGERS,
        r"ld.shared.s32 %r\d+, \[%r\d+\]", lambda a: a[EACH ^ 1],
        SHARED + "b[i] = raw('ld.shared.s32 $0, [$1];', '=r,r,~{memory}', [s + (i ^ 1)], "
        "cutlass.Int32)",
    ),
    "shuffled floats": Case(
        "shfl.sync.bfly.b32 d, x, 1, 31, -1;", "b[i] = f(a[i])", FLOATS, r"shfl.sync.bfly",
        lambda a: a[EACH ^ 1],
        "b[i] = raw('shfl.sync.bfly.b32 $0, $1, 1, 31, -1;', '=f,f', [a[i]], cutlass.Float32)",
    ),
    "atomic": Case(
        "red.global.add.s32 [p], v;", "f(b + (i & 31), a[i])", INTEGERS, r"\n\s*red.global",
        lambda a: a.reshape(4, 32).sum(0),
        "raw('red.global.add.s32 [$0], $1;', 'l,r,~{memory}', [b + (i & 31), a[i]])",
    ),
    "half": Case(
        "add.rn.f16 d, x, x;", "b[i] = f(a[i])", "Float16 Float16", r"add.rn.f16 %rs",
        lambda a: a + a,
        "b[i] = raw('add.rn.f16 $0, $1, $1;', '=h,h', [a[i].bitcast(cutlass.Int16)], "
        "cutlass.Int16, pure=True).bitcast(cutlass.Float16)",
    ),
    "to fp8": Case(
        "cvt.rn.satfinite.e4m3x2.f32 d, hi, lo;", "b[i] = f(lo=a[i], hi=1.0)", "Float32 Uint16",
        r"e4m3x2.f32 %\w+, 0f3F800000, %",
        lambda a: a.astype(ml_dtypes.float8_e4m3fn).view(np.uint8).astype(np.uint16) | 0x3800,
        "b[i] = raw('cvt.rn.satfinite.e4m3x2.f32 $0, 1.0, $1;', '=h,f', [a[i]], cutlass.Uint16, "
        "pure=True)",
    ),
    "fp8 both ways": Case(
        "cvt.rn.f16x2.e4m3x2 d, x;",
        "x = a[i].bitcast(cutlass.Uint8) & cutlass.Uint8(0xF7)\n"
        "pair = cute.make_rmem_tensor(2, cutlass.Uint8)\npair.fill(x)\n"
        "b[i] = f(cute.recast_tensor(pair, cutlass.Float8E4M3FN))[1]",
        "Uint8 Float16", r"cvt.rn.f16x2.e4m3x2",
        lambda a: (a & 0xF7).view(ml_dtypes.float8_e4m3fn).astype(np.float16), dtypes="Float16",
    ),
    "lanes as tuples": Case(
        "add.rn.f16x2 d, x, x;", "low, high = f((a[i], a[0]))\nb[i] = low - high",
        "Float16 Float16", r"mov.b32 \{%\w+, %\w+\}", lambda a: 2 * a - 2 * a[0], dtypes="Float16",
    ),
    "shared pointer made generic": Case(
        "ld.s32 x, [p];", SHARED + "b[i] = f(s + (i ^ 1))", INTEGERS, r"cvta.shared",
        lambda a: a[EACH ^ 1],
    ),
    "tensors": Case(
        "st.global.v2.f32 [p], {v...};",
        "pair = cute.make_tensor(a + (i & 126), 2).load() * 2.0\n"
        "f(cute.make_tensor(b + 2 * i, 2), pair)",
        FLOATS, r"st.global.v2.f32", lambda a: 2 * np.repeat(a.reshape(64, 2), 2, 0).ravel(),
    ),
    "bytes": Case(
        "cvt.s8.s32 d, x; cvt.s32.s8 e, y;",
        "d, e = f(cutlass.Int32(a[i]) + 1, a[i])\nb[i] = cutlass.Int32(d) + e * 256",
        "Int8 Int32", r"cvt.s32.s8", lambda a: (a + 1) + a.astype(np.int32) * 256,
    ),
    "128 bits": Case(
        "mov.b128 y, x;",
        "low, high = f(cutlass.Int128(a[i]) * 3 << 60)\nb[i] = cutlass.Int64(high)",
        "Int64 Int64", r"mov.b128", lambda a: a * 3 >> 4,
    ),
    "accumulators through a loop": Case(
        "add.s32 acc[0], acc[0], x; add.s32 acc[1], acc[1], acc[0];",
        "acc = f((0, i), 0)\nfor k in range(i & 3):\n    acc = f(acc, a[i])\nb[i] = acc[1]",
        INTEGERS, r"add.s32", lambda a: EACH + a * np.tile([0, 1, 3, 6], 32),
    ),
}  # fmt: skip
