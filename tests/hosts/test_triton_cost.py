"""A bound snippet gives no more SASS than correct hand-written asm."""

import pytest
import triton.language as tl

from ptxasm.hosts.triton import bind
from tests.hosts.triton_cases import ATOM, BYTES_TO_HALVES, MAP, RED, TO_FP8, empty_cache  # noqa: F401
from tools import sass
from tools.triton_kernels import VERSION, compiled, kernel


def raw(template, constraints, arguments, dtype, pure=True, pack=1):
    return (
        f"tl.inline_asm_elementwise({template!r}, {constraints!r}, [{arguments}], tl.{dtype}, "
        f"{pure}, {pack})"
    )


def effect(template, constraints, arguments):
    return raw(template, f"=r,{constraints},~{{memory}}", arguments, "int32", pure=False)


def mapped(*call, **options):
    return f"x = tl.load(a + i)\ntl.store(b + i, {raw(*call, **options)})"


FIRST = "{ .reg .pred p; .reg .b32 t; mov.u32 t, %%tid.x; setp.lt.u32 p, t, %d; @p %s }"
ROWS = {
    "fma": (
        bind("fma.rn.f32 d, x, x, y;"), "tl.store(b + i, f(tl.load(a + i), 2.0))", "fp32 fp32", 512,
        mapped("fma.rn.f32 $0, $1, $1, 0f40000000;", "=f,f", "x", "float32"),
    ),
    "lop3": (
        bind("lop3.b32 d, x, y, 15, lut;"), "tl.store(b + i, f(tl.load(a + i), i, 0xEA))",
        "i32 i32", 512, mapped("lop3.b32 $0, $1, $2, 15, 0xEA;", "=r,r,r", "x, i", "int32"),
    ),
    "f16x2": (
        bind("tanh.approx.f16x2 d, x;"), MAP, "fp16 fp16", 512,
        mapped("tanh.approx.f16x2 $0, $1;", "=r,r", "x", "float16", pack=2),
    ),
    "f16x2 by a scalar": (
        bind("mul.rn.f16x2 d, x, y;"), "tl.store(b + i, f(tl.load(a + i), tl.load(b)))",
        "fp16 fp16", 512,
        mapped("mul.rn.f16x2 $0, $1, $2;", "=r,r,r", "x, tl.load(b)", "float16", pack=2),
    ),
    "to fp8": (
        bind(TO_FP8), MAP, "fp32 fp8e4nv", 512,
        mapped("cvt.rn.satfinite.e4m3x2.f32 $0, $2, $1;", "=h,f,f", "x", "float8e4nv", pack=2),
    ),
    "stated pack": (
        bind(BYTES_TO_HALVES, dtypes=tl.float16, pack=4), MAP, "u8 fp16", 512,
        mapped(
            "prmt.b32 $0, $2, 0x64646464, 0x4140; prmt.b32 $1, $2, 0x64646464, 0x4342;",
            "=&r,=r,r", "x", "float16", pack=4,
        ),
    ),
    "guarded load": (
        bind("@p ld.global.f32 x, [a];"), "tl.store(b + i, f(0.0, a + i, i < 70))", "fp32 fp32",
        128,
        "tl.store(b + i, {})".format(raw(
            "mov.b32 $0, 0; @$2 ld.global.f32 $0, [$1];", "=&f,l,b,~{memory}", "a + i, i < 70",
            "float32", False,
        )),
    ),
    "store": (
        bind("st.global.cs.s32 [p], v;"), "f(b + i, tl.load(a + i))", "i32 i32", 128,
        effect("st.global.cs.s32 [$1], $2;", "l,r", "b + i, tl.load(a + i)"),
    ),
    "shuffle": (
        bind("shfl.sync.bfly.b32 d, x, 1, 31, -1;"), MAP, "fp32 fp32", 128,
        mapped("shfl.sync.bfly.b32 $0, $1, 1, 31, -1;", "=f,f", "x", "float32", False),
    ),
    "barrier": (
        bind("bar.sync 1;"), "tl.store(a + i, 1.0)\nf()\ntl.store(b + i, 2.0)", "fp32 fp32", 128,
        "tl.store(a + i, 1.0)\n{}\ntl.store(b + i, 2.0)".format(
            raw("bar.sync 1;", "=r,~{memory}", "", "int32", False)
        ),
    ),
    "atom": (
        bind(ATOM, threads="per_element"), "tl.store(b + i, f(a + i, i))", "i32 i32", 128,
        "tl.store(b + i, {})".format(
            raw("atom.global.add.s32 $0, [$1], $2;", "=r,l,r,~{memory}", "a + i, i", "int32", False)
        ),
    ),
    "red on copies": (
        bind(RED, threads="per_element"), "f(b + i, i)", "i32 i32", 32,
        effect(FIRST % (32, "red.global.add.s32 [$1], $2;"), "l,r", "b + i, i"),
    ),
    "red in one thread": (
        bind(RED, threads="one"), "f(b, 5)", "i32 i32", 32,
        effect(FIRST % (1, "red.global.add.s32 [$1], 5;"), "l", "b"),
    ),
}  # fmt: skip


# Gluon differs from Triton only in how it picks threads.
@pytest.mark.parametrize(
    ("name", "language", "capability"),
    [(name, "triton", 90) for name in ROWS]
    + [(name, "gluon", 100) for name in ("store", "red on copies", "red in one thread")],
)
def test_no_longer_than_by_hand(name, language, capability):
    f, body, types, size, by_hand = ROWS[name]
    ours, theirs = (
        sass.instructions(
            compiled(kernel(text, language, size, f=f), types, capability).asm["cubin"]
        )
        for text in (body, by_hand)
    )
    if name in ("store", "atom", "red on copies") and VERSION < (3, 9):
        assert 0 < len(ours) <= len(theirs) + 4  # There, pinning the layout takes shuffles.
    else:
        assert 0 < len(ours) <= len(theirs)
