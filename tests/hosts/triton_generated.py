"""Seeded calls of bound snippets: any dtypes, shapes and options, most of them plausible."""

import random
from math import prod
from typing import NamedTuple

import triton
import triton.language as tl
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.language.core import builtin

from ptxasm.hosts.triton import bind
from tools.generated import module_from
from tools.triton_kernels import LANGUAGES

#: Each with a plausible argument for each parameter. `*` marks a pointer, `#` a constant.
SNIPPETS = {
    "add.s32 d, x, y;": "i32 i32",
    "fma.rn.f32 d, x, y, z;": "fp32 fp32 fp32",
    "add.f64 d, x, y;": "fp64 fp64",
    "mul.wide.s16 d, x, y;": "i16 i16",
    "cvt.s8.s32 d, x;": "i32",
    "cvt.s32.s8 d, x;": "i8",
    "not.b32 d, x;": "u8",
    "and.b32 d, x, y;": "fp16 #",
    "xor.b64 d, x, y;": "i64 i64",
    "selp.b32 d, x, y, p;": "fp32 fp32 i1",
    "setp.lt.s32 p, x, y;": "i32 i32",
    "and.pred p, q, r;": "i1 i1",
    "@p add.s32 x, x, 1;": "i32 i1",
    "@p neg.f16x2 x, x;": "fp16 i1",
    "lop3.b32 d, x, y, 15, lut;": "i32 i32 #",
    "add.s32 sum, x, 3; setp.lt.s32 negative, x, 0;": "i32",
    "tanh.approx.f16x2 d, x;": "fp16",
    "fma.rn.bf16x2 d, x, y, z;": "bf16 bf16 bf16",
    "max.s16x2 d, x, y;": "i16 i16",
    "add.f32x2 d, x, y;": "fp32 fp32",
    "cvt.rn.f16x2.f32 d, x, y;": "fp32 fp32",
    "cvt.rn.satfinite.e4m3x2.f32 d, x, y;": "fp32",
    "cvt.rn.f16x2.e4m3x2 d, x;": "fp8e4nv",
    "prmt.b32 h[0], x, 0, 0x4140; prmt.b32 h[1], x, 0, 0x4342;": "u8",
    "mov.b64 {low, high}, x;": "i64",
    "mov.u32 d, %tid.x;": "",
    "mov.u32 $t, %nctaid.x; add.s16x2 d, x, $t;": "i16",
    "ld.global.f32 x, [p];": "*fp32",
    "ld.global.u8 x, [p];": "*u8",
    "@q ld.global.b16 x, [p];": "fp16 *fp16 i1",
    "ld.global.b128 x, [p];": "*i64",
    "ld.acquire.gpu.global.s32 x, [p];": "*i32",
    "st.global.s32 [p], x;": "*i32 i32",
    "st.global.b8 [p], x;": "*u8 u8",
    "@q st.global.f64 [p], x;": "*fp64 fp64 i1",
    "st.global.v2.f32 [p], {x, y};": "*fp32 fp32 fp32",
    "st.release.gpu.global.s32 [p], 1;": "*i32",
    "red.global.add.f32 [p], x;": "*fp32 fp32",
    "red.global.add.noftz.f16x2 [p], x;": "*fp16 i32",
    "atom.global.add.noftz.f16 old, [p], x;": "*fp16 fp16",
    "atom.acq_rel.gpu.global.add.u64 old, [p], x;": "*i64 i64",
    "atom.global.add.s32 $t, [p], x; setp.eq.s32 first, $t, 0;": "*i32 i32",
    "shfl.sync.bfly.b32 d, x, 1, 31, -1;": "fp32",
    "shfl.sync.bfly.b32 $t, x, 1, 31, -1; st.global.b32 [p], $t;": "i32 *i32",
    "vote.sync.any.pred d, p, -1;": "i1",
    "bar.sync 1;": "",
    "fence.acq_rel.gpu;": "",
}
DTYPES = (
    "i1", "i8", "u8", "i16", "u16", "i32", "u32", "i64", "fp8e4nv", "fp8e5", "fp16", "bf16", "fp32",
    "fp64",
)  # fmt: skip
CONSTANTS = (0, 1, 5, -1, 255, 2**31, 2**64, 0.5, 1e40, True)
SHAPES = (
    (), (), (1,), (2,), (16,), (32,), (64,), (128,), (512,), (1, 1), (4, 4), (1, 64), (32, 2),
    (16, 32),
)  # fmt: skip
THREADS = ("per_element", "one", "one_per_warp", "one_warp", "all")


class Argument(NamedTuple):
    """Element `i` of its own array, a pointer to element `STRIDE * i`, or a constant."""

    dtype: str
    shape: tuple
    is_pointer: bool = False
    constant: object = None
    #: If not 0, a tuple that holds it so many times.
    repeats: int = 0


#: Leaves room for a vector at each pointer.
STRIDE = 16


class Case(NamedTuple):
    """Its kernel takes an array for each argument, and then `out`, of uint64.

    Row `k` of `out` gets the bits of the `k`-th value that the call returns, in `shape`.
    """

    text: str
    arguments: tuple
    shape: tuple
    pack: int | None
    threads: str | None
    dtypes: str | None
    language: str
    num_warps: int
    num_ctas: int
    #: Elements in a row that a Gluon thread holds.
    each: int

    @property
    def types(self):
        return " ".join([argument.dtype for argument in self.arguments] + ["u64"])

    @property
    def options(self):
        return {"num_warps": self.num_warps, "num_ctas": self.num_ctas}

    def kernel(self):
        dtypes = self.dtypes and tl.str_to_ty(self.dtypes, None)
        f = bind(self.text, pack=self.pack, threads=self.threads, dtypes=dtypes)
        names = [f"x{k}" for k in range(len(self.arguments))]
        values = ", ".join(map(self._value, names, self.arguments))
        source = (
            f"@language.jit\ndef kernel({', '.join([*names, 'out'])}):\n"
            f"    keep(out + {self.offsets(self.shape)}, {prod(self.shape)}, f({values}))\n"
        )
        language, own = (gluon, gl) if self.language == "gluon" else (triton, tl)
        return module_from(source, language=language, tl=own, f=f, keep=_keep, L=self.layout).kernel

    def _value(self, name, argument):
        index = self.offsets(argument.shape)
        if argument.constant is not None:
            value = repr(argument.constant)
        elif argument.is_pointer:
            value = f"{name} + {index} * {STRIDE}"
        else:
            value = f"tl.load({name} + {index})"
        return f"({value},) * {argument.repeats}" if argument.repeats else value

    def offsets(self, shape):
        def along(axis):
            layout = "L" if len(shape) == 1 else f"tl.SliceLayout({1 - axis}, L)"
            return f"tl.arange(0, {shape[axis]}{f', {layout}' * (self.language == 'gluon')})"

        if len(shape) == 2:
            return f"({along(0)}[:, None] * {shape[1]} + {along(1)}[None, :])"
        return along(0) if shape else "0"

    @property
    def layout(self):
        if len(self.shape) == 2:
            layout = [1, self.each], [4, 8], [self.num_warps, 1], [1, 0]
        else:
            layout = [self.each], [32], [self.num_warps], [0]
        return tl.constexpr(gl.BlockedLayout(*layout))


@builtin
def _keep(out, size, results, _semantic=None):
    def flat(value):
        return [v for item in value for v in flat(item)] if isinstance(value, tl.tuple) else [value]

    for value in flat(results):
        if isinstance(value, tl.tensor):
            bits = value.dtype.primitive_bitwidth
            if bits > 1:
                value = _semantic.bitcast(value, getattr(tl, f"uint{bits}"))
            tl.store(out, _semantic.cast(value, tl.uint64), _semantic=_semantic)
            out = _semantic.add(out, _semantic.to_tensor(size), False)


def generated(seed):
    rng = random.Random(seed)

    def rarely(chance, choices, otherwise=None):
        return rng.choice(choices) if rng.random() < chance else otherwise

    def argument(word):
        own = [(), tuple(rng.choice((size, 1)) for size in shape)]
        return Argument(
            dtype=rarely(0.1, DTYPES, word.strip("*#") or "i32"),
            shape=rarely(0.2, own, shape),
            is_pointer=word.startswith("*") != (rng.random() < 0.02),
            constant=rarely({"#": 0.9, "*": 0.03}.get(word[0], 0.08), CONSTANTS),
            repeats=rarely(0.05, (1, 2, 4), 0),
        )

    text, shape = rng.choice(list(SNIPPETS)), rng.choice(SHAPES)
    language = rng.choice(LANGUAGES)
    return Case(
        text=text,
        arguments=tuple(map(argument, SNIPPETS[text].split())),
        shape=shape,
        pack=rarely(0.2, (1, 2, 2, 4, 4, 8, 128)),
        threads=rarely(0.7, THREADS + ("per_element", "per_element", "all") * 3 * bool(shape)),
        dtypes=rarely(0.1, DTYPES),
        language=language,
        num_warps=rng.choice((1, 2, 4, 4, 8, 32)),
        num_ctas=rarely(0.08 * (language == "triton" or not shape), (2,), 1),
        each=rng.choice((1, 2, 4)),
    )
