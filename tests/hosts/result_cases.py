"""Calls whose result is only bits to the PTX, for every host that has types of its own.

In `call`, `x` and `y` are two elements of the array `a`, `p` points to `x`, `n` is the thread as an
int32, and `q` is whether that is under 70. The result is stored to `b` as the host converts it.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import ptxasm

EACH = np.arange(128)
HOSTS = ("triton", "cute", "numba")
NUMPY = {"f16": np.float16, "f32": np.float32, "f64": np.float64, "s16": np.int16}
NUMPY |= {"s32": np.int32, "u32": np.uint32, "s64": np.int64, "u64": np.uint64}

SELECT = "selp.b32 d, u, v, c;"
SWAP = "shfl.sync.bfly.b32 d, u, 1, 31, -1;"
EXP2 = """
    add.rm.f32 $t, u, k; mov.b32 $i, $t; shl.b32 $i, $i, 23; add.s32 $i, $i, one; mov.b32 d, $i;
"""


class Case(NamedTuple):
    what: object
    call: str
    source: str
    #: The type of the result, or for a refusal a pattern of its message.
    result: str
    #: `b`, from `a`. None for a refusal.
    expected: Callable | None = None
    dtypes: str | None = None

    @property
    def stored(self):
        """Wider than the result, so that a wrong sign shows."""
        return "f64" if self.result[0] == "f" else "s64"


def swapped(a):
    return a[EACH ^ 1]


def same(a):
    return a


CASES = {
    "selected literals": Case(
        SELECT, "f(1.0, 2.0, q)", "f32", "f32", lambda a: np.where(EACH < 70, 1.0, 2.0)
    ),
    "selected literals of the text": Case(
        "selp.b32 d, 0f3F800000, 0f40000000, c;", "f(q)", "f32", "f32",
        lambda a: np.where(EACH < 70, 1.0, 2.0),
    ),
    "a negative literal": Case(
        SELECT, "f(1, -2, q)", "s32", "s32", lambda a: np.where(EACH < 70, 1, -2)
    ),
    "a float or zero": Case(SELECT, "f(x, 0, q)", "f32", "f32", lambda a: a * (EACH < 70)),
    "a float or a bit pattern": Case(
        "selp.b32 d, u, 0xff800000, c;", "f(x, q)", "f32", "f32",
        lambda a: np.where(EACH < 70, a, -np.inf),
    ),
    "a masked float": Case("and.b32 d, u, m;", "f(x, 0x7FFFFFFF)", "f32", "f32", np.abs),
    "a zero and a typed load": Case(
        "mov.b32 d, 0; @c ld.global.f32 d, [at];", "f(p, q)", "f32", "f32",
        lambda a: a * (EACH < 70),
    ),
    **{
        f"{name}, of {own}": Case(
            text.format(own), "f(at=p, c=q)", own, own, lambda a: a * (EACH < 70)
        )
        for own in ("f32", "s32")
        for name, text in {
            "a typed zero and then bits": "mov.u32 d, 0; @c ld.global.b32 d, [at];",
            "bits or a typed zero": "@c ld.global.b32 d, [at]; @!c mov.u32 d, 0;",
            "a typed load or a typed zero": "@c ld.global.{} d, [at]; @!c mov.u32 d, 0;",
        }.items()
    },
    "bits or a typed zero, stated": Case(
        "@c ld.global.b32 d, [at]; @!c mov.u32 d, 0;", "f(p, q)", "f32", "f32",
        lambda a: a * (EACH < 70), "f32",
    ),
    "an argument or an instruction of the other sign": Case(
        "clz.b32 $n, u; selp.b32 d, $n, u, c;", "f(x, q)", "s32", r"u32 .* or s32 \(u\)"
    ),
    "a count or a typed -1": Case(
        "@c popc.b32 d, u; @!c mov.s32 d, -1;", "f(x, q)", "s32", "s32",
        lambda a: np.where(EACH < 70, [bin(bits).count("1") for bits in a.view(np.uint32)], -1),
    ),
    "a boolean or -1": Case(
        SELECT, "f(x < 0, -1, q)", "s32", "s32", lambda a: np.where(EACH < 70, a < 0, -1)
    ),
    "a constant that holds two halves": Case(
        "lop3.b32 $h, u, 0xf000f, 0x64006400, 0xea; sub.f16x2 $h, $h, v; mov.b32 {_, d}, $h;",
        "f(x, 0x64086400)", "s32", "f16", lambda a: (a >> 16 & 15) - 8,
    ),
    "a float that is read as a half": Case(
        "mov.b32 $h, {u, v}; mul.f16x2 $h, $h, $h; mov.b32 {_, d}, $h;", "f(x, 1.5)", "f16", "f16",
        lambda a: np.full(128, 2.25),
    ),
    "a half that is read as a bfloat": Case(
        "mov.b32 $h, {u, v}; neg.bf16x2 d, $h;", "f(x, y)", "f16", "operand u: .*as bf16, not f16"
    ),
    "loaded bits": Case("ld.global.nc.b32 d, [at];", "f(p)", "f32", "f32", same),
    "loaded signed bits": Case("ld.global.b32 d, [at];", "f(p)", "s32", "s32", same),
    "loaded halves": Case("ld.global.b16 d, [at];", "f(p)", "f16", "f16", same),
    "halves or 0.0": Case(
        "@c ld.global.b16 d, [at];", "f(0.0, p, q)", "f16", "f16", lambda a: a * (EACH < 70)
    ),
    "halves or a float": Case(
        "@c ld.global.b16 d, [at];", "f(1.5, p, q)", "f16", "other bits as an f16.*'d': 'f16'"
    ),
    "halves or a float, stated": Case(
        ptxasm.asm("@c ld.global.b16 d, [at];", types={"d": "f16"}), "f(1.5, p, q)", "f16", "f16",
        lambda a: np.where(EACH < 70, a, 1.5),
    ),
    "a float or a whole number": Case(SELECT, "f(x, -1, q)", "f32", r"write -1\.0 for the number"),
    "a signed video result": Case(
        "vsub.s32.s32.s32 d, u.b0, v.h0;", "f(x, y)", "s32", "s32",
        lambda a: a.astype(np.int8) - swapped(a),
    ),
    "the last writer": Case(
        "ld.global.s32 d, [at]; cvt.rn.f32.s32 d, d;", "f(p)", "s32", "f32", same
    ),
    "the last writers under one guard": Case(
        "mov.f32 d, 0.5; @c ld.global.s32 d, [at]; @c cvt.rn.f32.s32 d, d;", "f(p, q)", "s32",
        "f32", lambda a: np.where(EACH < 70, a, 0.5),
    ),
    "the last writer's sign": Case(
        "add.u32 d, u, 0; shr.s32 d, d, 1;", "f(x)", "s32", "s32", lambda a: a >> 1
    ),
    "a shuffled sign": Case(SWAP, "f(x)", "s32", "s32", swapped),
    "a shuffled short": Case(SWAP, "f(x)", "s16", "s32", swapped),
    "a shuffled sum": Case(SWAP, "f(x + 1)", "s32", "s32", lambda a: swapped(a) + 1),
    "a shuffled float": Case(SWAP, "f(x)", "f32", "f32", swapped),
    "a stated argument": Case(ptxasm.asm(SWAP, types={"u": "f32"}), "f(x)", "f32", "f32", swapped),
    "not a lane number": Case(
        "ld.global.b32 $u, [at]; shfl.sync.idx.b32 d, $u, lane, 31, -1;", "f(p, n // 128)", "f32",
        "f32", lambda a: a[EACH & ~31],
    ),
    "not a shift count": Case(
        "cvt.u32.s32 $k, by; shl.b32 d, u, $k;", "f(u=x, by=n // 128)", "s32", "s32", same
    ),
    "a shifted float": Case("shr.b32 $t, u, 23; and.b32 d, $t, 255;", "f(x)", "f32", "shifted"),
    "permuted floats": Case("prmt.b32 d, u, v, 0x7632;", "f(x, y)", "f32", "shifted"),
    "a float shifted by moves": Case(
        "mov.b32 {_, $top}, u; mov.b32 d, {$top, 0};", "f(x)", "f32", "shifted"
    ),
    "a float cut by moves": Case(
        "mov.b32 {_, $top}, u; mov.b32 d, {0, $top};", "f(x)", "f32", "f32",
        lambda a: (a.view(np.uint32) & 0xFFFF0000).view(np.float32),
    ),
    "a double with its halves swapped": Case(
        "mov.b64 {$lo, $hi}, u; mov.b64 d, {$hi, $lo};", "f(x)", "f64", "shifted"
    ),
    "the exponent of a float": Case(
        "shr.b32 $t, u, 23; and.b32 d, $t, 255;", "f(x)", "f32", "u32",
        lambda a: a.view(np.uint32) >> 23 & 255, "u32",
    ),
    "a double in halves": Case(
        """mov.b64 {$lo, $hi}, u;
           shfl.sync.bfly.b32 $lo, $lo, 1, 31, -1; shfl.sync.bfly.b32 $hi, $hi, 1, 31, -1;
           mov.b64 d, {$lo, $hi};""",
        "f(x)", "f64", "f64", swapped,
    ),
    "a lane of a packed result": Case(
        "cvt.rn.f16x2.f32 $both, u, v; mov.b32 {d, _}, $both;", "f(x, y)", "f32", "f16",
        lambda a: swapped(a).astype(np.float16),
    ),
    "around a loop": Case(
        """{ .reg .pred more; .reg .s32 left; .reg .b32 next;
             mov.b32 d, 0; mov.b32 next, 0; mov.s32 left, 2;
             again: mov.b32 d, next; mov.b32 next, u; sub.s32 left, left, 1;
             setp.gt.s32 more, left, 0; @more bra again; }""",
        "f(x)", "f32", "f32", same,
    ),
    "tf32": Case(
        "cvt.rna.tf32.f32 d, u;", "f(x)", "f32", "f32",
        lambda a: ((a.view(np.uint32) + 0x1000) & 0xFFFFE000).view(np.float32),
    ),
    "a collective on bits": Case(
        "redux.sync.and.b32 d, u, -1;", "f(x | -1024)", "s32", "s32",
        lambda a: np.bitwise_and.reduce((a | -1024).reshape(4, 32), 1).repeat(32),
    ),
    "a count of a float's bits": Case(
        "popc.b32 $n, u; mov.b32 d, $n;", "f(x)", "f32", "u32",
        lambda a: np.array([bin(bits).count("1") for bits in a.view(np.uint32)]),
    ),
    "an integer constant that is read as a float": Case(
        "mov.b32 $t, v; add.f32 d, u, $t;", "f(u=x, v=1)", "f32", "f32", lambda a: a + 1
    ),
    "two floats for a pair": Case(
        "mov.b64 {$a, $b}, u; sub.f32 d, $a, $b;", "f((x, y))", "f32", "f32",
        lambda a: a - swapped(a),
    ),
    "a float and a constant for a pair": Case(
        ptxasm.asm("mov.b64 {$a, $b}, u; mul.f32 d, $a, $b;", types={"u": "f32x2"}), "f((x, 3.0))",
        "f32", "f32", lambda a: a * np.float32(3),
    ),
    "an integer as a predicate": Case(
        SELECT, "f(x, y, n & 2)", "f32", "f32", lambda a: np.where(EACH & 2, a, swapped(a))
    ),
    "a stated type": Case(
        EXP2, "f(x, 12582912.0, 0x3F800000)", "f32", "f32",
        lambda a: np.exp2(np.floor(a)), "f32",
    ),
    "integer arithmetic on a float": Case(
        EXP2, "f(x, 12582912.0, 0x3F800000)", "f32", r"operand d: .* f32 .* s32 .*dtypes=\{'d'"
    ),
    "a float or an integer": Case(SELECT, "f(x, n, q)", "f32", r"d: .* f32 \(u\) .* s32 \(v\)"),
    "a float or 1": Case(SELECT, "f(x, 1, q)", "f32", r"operand d: .*\(v=1\)"),
    "an integer or 1.0": Case(SELECT, "f(x, 1.0, q)", "s32", r"operand d: .*\(v=1\.0\)"),
    "an integer or a loaded float": Case(
        "@c ld.global.b32 d, [at];", "f(n, p, q)", "f32", "operand d: .*what at points to"
    ),
    "another float behind the pointer": Case(
        "ld.global.f32 d, [at];", "f(p)", "f16", "operand at: it points to f16, but ld.global.f32"
    ),
    "an integer behind the pointer": Case(
        "ld.global.f32 d, [at];", "f(p)", "s32", "operand at: it points to s32"
    ),
    "a float behind the pointer": Case(
        "ld.global.u32 d, [at];", "f(p)", "f32", r"operand at: it points to f32.*\.b32"
    ),
}  # fmt: skip


def spelled(element, host):
    kinds = {"f": "float", "s": "int", "u": "uint"}
    name = kinds[element[0]] + element[1:]
    return {"triton": f"tl.{name}", "cute": f"cutlass.{name.title()}", "numba": f"np.{name}"}[host]


def body(case, host):
    """A kernel's lines. They fail to compile if the result `r` has another type."""
    wanted = spelled(case.result if case.expected else "f32", host)
    if host == "triton":
        head = "p = a + i\nx = tl.load(p)\ny = tl.load(a + (i ^ 1))\nn = i"
        tail = f"tl.static_assert(r.dtype == {wanted})\ntl.store(b + i, r)"
    elif host == "cute":
        head = "p = a + i\nx = a[i]\ny = a[i ^ 1]\nn = i"
        tail = f"expect(r, {wanted})\nb[i] = {spelled(case.stored, host)}(r)"
    else:
        head = "p = a[i:]\nx = a[i]\ny = a[i ^ 1]\nn = i"
        tail = f"expect(r, {wanted})\nb[i] = r"
    return f"{head}\nq = i < 70\nr = {case.call}\n{tail}"


def source_values(case):
    random = np.random.default_rng(0)
    numbers = random.normal(0, 3, 128) if case.source[0] == "f" else random.integers(-999, 999, 128)
    return numbers.astype(NUMPY[case.source])
