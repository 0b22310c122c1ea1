"""In a packed call an element stays in its place, and a constant fills every lane."""

import re
from collections.abc import Callable
from typing import NamedTuple

import ml_dtypes
import numpy as np
import pytest
import triton.language as tl
from triton.compiler import CompilationError

import ptxasm
from ptxasm.hosts.triton import bind
from tests.hosts.triton_cases import NUMPY, empty_cache  # noqa: F401
from tools.triton_kernels import compiled, kernel

AS_BYTES = ".to(tl.uint8, bitcast=True)"
QUAD = "cvt.rs.satfinite.e4m3x4.f32 small, {{{}}}, noise;"
PAIR = "cvt.rn.satfinite.e4m3x2.f32"
SIZES = "".join(f"abs.f32 size[{k}], x[{k}];" for k in range(4))
DOUBLED = "".join(f"add.f32 $t{k}, x[{k}], x[{k}];" for k in range(4))


def fp8(x):
    return x.astype(ml_dtypes.float8_e4m3fn).view(np.uint8)


class Packed(NamedTuple):
    text: object
    options: dict
    #: What is stored to `b`, from `x`, the elements of `a`. They are whole numbers from -8 to 8.
    call: str
    types: str
    expected: Callable
    #: A pattern in the PTX. `{0}` to `{3}` are the registers of four neighbours in `a`.
    ptx: str
    capability: int = 90

    def kernel(self):
        body = f"x = tl.load(a + i)\ntl.store(b + i, {self.call})"
        return kernel(body, f=bind(self.text, **self.options))


PACKED = {
    "a constant of a packed type": Packed(
        "max.s16x2 d, x, c;", {}, "f(x, 5)", "i16 i16", lambda a: np.maximum(a, 5), str(0x00050005)
    ),
    "a negative one": Packed(
        "max.s16x2 d, x, c;", {}, "f(x, -5)", "i16 i16", lambda a: np.maximum(a, -5),
        str(0xFFFBFFFB),
    ),
    "one that is repeated already": Packed(
        "max.s16x2 d, x, c;", {}, "f(x, 0x50005)", "i16 i16", lambda a: np.maximum(a, 5),
        str(0x00050005),
    ),
    "one beside a tuple": Packed(
        "max.s16x2 d, x, c;", {"dtypes": tl.int16}, "f((x, x), 5)[1]", "i16 i16",
        lambda a: np.maximum(a, 5), str(0x00050005),
    ),
    "a mask": Packed(
        "and.b32 d, x, m;", {"pack": 2}, "f(x, 0x7FFF)", "fp16 fp16", np.abs, str(0x7FFF7FFF)
    ),
    "a mask of bytes, through a copy": Packed(
        "mov.b32 $m, m; and.b32 d, x, $m;", {"pack": 4, "dtypes": tl.int8}, "f(15, x)", "i8 i8",
        lambda a: a & 15, str(0x0F0F0F0F),
    ),
    "a float among plain bits": Packed(
        "selp.b32 d, x, c, p;", {"pack": 2}, "f(x, 1.0, tl.program_id(0) > 0)", "fp16 fp16",
        np.ones_like, str(0x3C003C00),
    ),
    "a shift count is no lane": Packed(
        "shl.b32 d, x, n; and.b32 d, d, 0xFEFEFEFE;", {"pack": 4, "dtypes": tl.int8},
        "f(x, tl.num_programs(0).to(tl.int8))", "i8 i8", lambda a: a << 1,
        r"shl.b32 %r\d+, %r\d+, %r\d+;",
    ),
    "a constant for a vector": Packed(
        "mul.f32 d[0], x[0], c[0]; mul.f32 d[1], x[1], c[1];", {"pack": 2}, "f(x, 0.5)",
        "fp32 fp32", lambda a: a / 2, "{1}, 0f3F000000",
    ),
    "the bits of two halves": Packed(
        "mul.f16x2 d, x, c;", {}, "f(x, 0x40004000)", "fp16 fp16", lambda a: 2 * a, str(0x40004000)
    ),
    "a whole number that is read as a float": Packed(
        "mov.b32 $c, c; mul.f32 d[0], x[0], $c; mul.f32 d[1], x[1], $c;", {"pack": 2}, "f(3, x)",
        "fp32 fp32", lambda a: 3 * a, f"0f40400000|{0x40400000}",
    ),
    "a pair in the order of the tensor": Packed(
        PAIR + " d, x[0], x[1];", {"pack": 2}, "f(x)" + AS_BYTES, "fp32 u8", fp8, "{1}, {0};"
    ),
    "a pair in the order of the instruction": Packed(
        PAIR + " d, x[1], x[0];", {"pack": 2}, "f(x)" + AS_BYTES, "fp32 u8", fp8, "{1}, {0};"
    ),
    "a pair of integers": Packed(
        "cvt.pack.sat.s16.s32 d, x[0], x[1];", {"pack": 2, "dtypes": tl.int16}, "f(x)", "i32 i16",
        lambda a: a, "{1}, {0};",
    ),
    "a pair from a packed argument": Packed(
        "mov.b32 {$a, $b}, x; cvt.f32.f16 $c, $a; cvt.f32.f16 $d, $b; cvt.rn.bf16x2.f32 y, $c, $d;",
        {"pack": 2}, "f(x).to(tl.float32)", "fp16 fp32", lambda a: a,
        r"mov.b32 %r\d+, \{{__t\d+, __t\d+\}}",
    ),
    "four beside another result": Packed(
        QUAD.format("x...") + SIZES, {"pack": 4}, "f(x, 0)[1]", "fp32 fp32", np.abs,
        r"abs.f32 (__t\d+), {0};(?s:.*)mov.f32 (__t\d+), \1;(?s:.*)(\s+mov.f32 %r\d+, \2;)", 100,
    ),
    "the four themselves": Packed(
        QUAD.format("x...") + SIZES, {"pack": 4}, "f(x, 0)[0]" + AS_BYTES, "fp32 u8", fp8,
        "{3}, {2}, {1}, {0}", 100,
    ),
    "four through temporaries": Packed(
        DOUBLED + QUAD.format("$t0, $t1, $t2, $t3"), {"pack": 4}, "f(x, 0)" + AS_BYTES, "fp32 u8",
        lambda a: fp8(2 * a), r"add.f32 __t0, {3}, {3};", 100,
    ),
    "random bits from a tensor": Packed(
        ptxasm.asm(QUAD.format("x...").replace("noise", "r[0]"), types={"r": "u32[4]"}),
        {"pack": 4}, "f(x, i)" + AS_BYTES, "fp32 u8", fp8, "{3}, {2}, {1}, {0}", 100,
    ),
    "each element under its own guard": Packed(
        "@p[0] neg.f32 x[0], x[0]; @p[1] bra done; mov.f32 x[1], x[1]; bra end;"
        "done: neg.f32 x[1], x[1]; end:", {"pack": 2}, "f(x=x, p=x < 0)", "fp32 fp32", np.abs,
        "neg.f32",
    ),
    "a scalar alone, whose pack is padded": Packed(
        "cvt.rn.f16x2.f32 d, x[0], x[1];", {"pack": 2}, "f(tl.load(a)).to(tl.float32)",
        "fp32 fp32", lambda a: a[0], r"cvt.rn.f16x2.f32 %r\d+, (%r\d+), \1;",
    ),
    "a comparison of pairs that selects each element": Packed(
        "setp.lt.f16x2 $p|$q, x, zero; mov.b32 {$a, $b}, x; @$p neg.f16 $a, $a;"
        "@$q neg.f16 $b, $b; mov.b32 d, {$a, $b};", {}, "f(x, 0.0)", "fp16 fp16", np.abs, "setp",
    ),
    "a bit trick that takes the lanes apart": Packed(
        """shl.b32 $lo, x, 16; and.b32 $hi, x, 0xffff0000; neg.f32 $lo, $lo; neg.f32 $hi, $hi;
           cvt.rn.bf16x2.f32 d, $hi, $lo;""",
        {"pack": 2}, "f(x.to(tl.bfloat16)).to(tl.float32)", "fp32 fp32", np.negative, "0xffff0000",
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", PACKED)
def test_what_a_packed_call_compiles_to(name):
    case = PACKED[name]
    ptx = compiled(case.kernel(), case.types, case.capability).asm["ptx"]
    loaded = re.search(r"ld.global.v4.b32 \{ (.*?) \}", ptx)
    assert re.search(case.ptx.format(*loaded[1].split(", ") if loaded else ()), ptx)


@pytest.mark.parametrize("name", PACKED)
def test_a_packed_call_equals_numpy(device, name):
    case = PACKED[name]
    device.require("sm_90+" if case.capability == 90 else f"sm_{case.capability}a")
    source, result = (NUMPY[type] for type in case.types.split())
    a, b = np.random.default_rng(0).integers(-8, 9, 512).astype(source), np.zeros(512, result)
    device.triton(case.kernel(), a, b)
    np.testing.assert_array_equal(b, case.expected(a))


def test_a_scalar_fills_its_lanes_where_a_thread_has_one_element(device):
    f = bind("mov.b32 {$low, $high}, s; mov.b32 $s, {$high, $high}; mul.f16x2 d, x, $s;", pack=2)
    body = "tl.store(b + i, f(s=tl.load(a + 3), x=tl.load(a + i)))"
    a, b = np.arange(128, dtype=np.float16), np.zeros(128, np.float16)
    device.triton(kernel(body, size=128, f=f), a, b)
    np.testing.assert_array_equal(b, 3 * a)


SWAPPED = "mov.b32 {$a, $b}, x; mov.b32 d, {$b, $a};"
STEERED = [
    "selp.b32 x, x, 0, p[1];",
    "@p[1] neg.f16x2 x, x;",
    "@p[1] mov.b32 x, 0;",
    "@p[1] bra done; neg.f16x2 x, x; done:",
]
REFUSED = [
    *(
        (text, {"pack": 2, "dtypes": tl.float16}, "x = f(x=x, p=x > 0)", "fp16", "another element")
        for text in STEERED
    ),
    ("setp.lt.f16x2 $p|$q, x, y; selp.b32 d, x, y, $p;", {}, "f(x, -x)", "fp16", "another element"),
    (
        "popc.b32 d[0], x[1]; popc.b32 d[1], x[0];",
        {"pack": 2},
        "f(x)",
        "i32",
        "element 0 comes from element 1",
    ),
    (
        "add.f32 d[0], x[0], x[1]; neg.f32 d[1], x[1];",
        {"pack": 2},
        "f(x)",
        "fp32",
        "element 0 comes from element 1",
    ),
    (
        "neg.f32 d[0], x[1]; neg.f32 d[1], x[0];",
        {"pack": 2},
        "f(x)",
        "fp32",
        "element 0 comes from element 1",
    ),
    (SWAPPED, {"pack": 2}, "f(x)", "fp16", "element 0 comes from element 1"),
    (
        PAIR + " d, x[0], x[0]; abs.f32 $t, x[1];",
        {"pack": 2},
        "f(x)",
        "fp32",
        "element 1 comes from element 0",
    ),
    (
        PAIR + " $t, x[0], x[1]; shr.b16 d, $t, 1;",
        {"pack": 2},
        "f(x)",
        "fp32",
        "packs its lanes from the top",
    ),
    ("and.b32 d, x, 0x7fff;", {"pack": 2}, "f(x)", "fp16", "the constant 0x7fff has 32 bits"),
    ("max.s16x2 d, x, c;", {}, "f(x, 70000)", "i16", "operand c has 32 bits"),
    ("max.s16x2 d, x, c;", {}, "f(x, tl.program_id(0))", "i16", "pass one s16 value"),
    ("max.s16x2 d, x, c;", {}, "f(x, 1.0)", "i16", "operand c: the float 1.0 is not a s16"),
    (ptxasm.asm("max.s16x2 d, x, c;", constants={"c": 5}), {}, "f(x)", "i16", "the constant 5"),
    (
        "and.b32 $t, x, m; shl.b32 d, $t, 4;",
        {"pack": 4},
        "f(x, 15)",
        "i8",
        "operand m has 32 bits.*bit trick",
    ),
]


@pytest.mark.parametrize(("text", "options", "call", "type", "message"), REFUSED)
def test_a_call_that_cannot_be_put_right_is_refused(text, options, call, type, message):
    function = kernel(f"x = tl.load(a + i)\n{call}", f=bind(text, **options))
    with pytest.raises(CompilationError, match=message):
        compiled(function, f"{type} {type}")


@pytest.mark.parametrize(
    ("text", "call", "kept"),
    [
        (SWAPPED, "f(x)", r"\{(__t\d), (__t\d)\}, %r\d+;(?s:.*?)mov.b32 %r\d+, \{\2, \1\}"),
        ("and.b32 d, x, 0x7fff;", "f(x)", "0x7fff;"),
        ("and.b32 $t, x, m; shl.b32 d, $t, 16;", "f(x, 0xFFFF)", "65535;"),
    ],
)
def test_a_bit_trick_with_stated_dtypes_passes_as_written(text, call, kept):
    body = f"x = tl.load(a + i)\ntl.store(b + i, {call})"
    function = kernel(body, f=bind(text, pack=2, dtypes=tl.float16))
    assert re.search(kept, compiled(function, "fp16 fp16").asm["ptx"])
