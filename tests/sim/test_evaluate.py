"""`evaluate`: its arguments, results, control flow and refusals."""

import csv
import itertools
import math
import os

import ml_dtypes
import numpy as np
import pytest

import ptxasm
from ptxasm import PtxError
from ptxasm.ops import integer
from ptxasm.sim import NotModelledError, evaluate
from ptxasm.sim.semantics import dtype_of

X = np.array([1.5, -2, 0.25], np.float32)


def same(found, values, dtype):
    assert isinstance(found, np.ndarray) and found.dtype == dtype
    assert found.tolist() == values


def test_text_an_op_and_a_snippet_by_position_and_name():
    op = integer.Sub(type="s32")
    for what in (op, op.asm(), "sub.s32 d, a, b;"):
        same(evaluate(what, [5, 7], b=np.int32(9)), [-4, -2], np.int32)
    same(evaluate("add.s32 d, what, steps;", what=1, steps=2), 3, np.int32)


@pytest.mark.parametrize("shape", [(), (1,), (0,), (3, 0), (33,), (5, 1, 7), (3000,)])
def test_any_shape_is_broadcast(shape):
    a = np.arange(math.prod(shape)).reshape(shape)
    b = np.array([10, 20]).reshape(2, *[1] * len(shape))
    for first, second in ((a, b), (a.T, 3), (a.astype(">i4")[..., None], b.ravel()[::-1])):
        found = evaluate("mad.lo.s32 d, a, 2, b;", first, second)
        assert found.shape == np.shape(first + second) and (found == 2 * first + second).all()


def test_results_are_new_arrays():
    given = X.copy()
    d, e = evaluate("mov.f32 d, a; mov.f32 e, d;", given)
    d[:] = 0
    assert given.tolist() == e.tolist() == X.tolist()


def test_guards_loops_and_carries():
    same(evaluate("@!p neg.f32 x, x;", x=X, p=[0, 256, 0]), [-1.5, -2, -0.25], np.float32)
    gcd = """again: setp.eq.u32 $done, b, 0; @$done bra end;
             rem.u32 $t, a, b; mov.u32 a, b; mov.u32 b, $t; bra again; end:"""
    a, b = np.random.default_rng(0).integers(0, 10**6, (2, 500))
    assert (evaluate(gcd, a=a, b=b)[1] == np.gcd(a, b)).all()
    text = "sub.cc.u32 low, a0, b0; subc.u32 high, a1, b1;"
    low, high = evaluate(text, a0=[0, 5], b0=[1, 5], a1=7, b1=2)
    assert (low.tolist(), high.tolist()) == ([2**32 - 1, 0], [4, 5])


def test_where_ptxas_departs_from_the_manual():
    # Its SASS for a subtraction is `a + ~b + carry`, and it folds this `fns` to 0.
    assert evaluate("sub.cc.u32 $t, a, b; addc.u32 d, 0, 0;", [5, 3], 4).tolist() == [1, 0]
    assert evaluate("add.cc.u32 $t, a, 1; subc.u32 d, 9, 0;", [-1, 3]).tolist() == [9, 8]
    assert evaluate("fns.b32 d, 16, 20, offset;", [-(2**31), -1]).tolist() == [0, 4]


def test_an_element_is_a_thread():
    tid, lane, _ = evaluate(
        "mov.u32 t, %tid.x; mov.u32 l, %laneid; mov.u32 y, x;", np.zeros((2, 20), int)
    )
    assert tid.ravel().tolist() == list(range(40)) and (lane == tid % 32).all()


def test_bits_keep_the_type_of_their_source():
    same(evaluate("selp.b32 d, a, b, p;", X, 7.0, X > 0), [1.5, 7, 0.25], np.float32)
    same(evaluate("and.b32 d, a, 0x7fffffff;", X), [1.5, 2, 0.25], np.float32)
    same(evaluate("mov.b32 d, a;", X[:1], dtypes=np.uint32), [0x3FC00000], np.uint32)
    same(evaluate("not.b64 d, a;", np.array([-3], np.int8)), [2], np.int64)


def test_default_dtypes_are_narrowed():
    same(evaluate("add.u32 d, a, b;", np.array([-1, 2**32 - 1]), 2), [1, 1], np.uint32)
    same(evaluate("mov.f32 d, a;", [0.1, np.inf]), [float(np.float32(0.1)), np.inf], np.float32)


def test_formats_that_numpy_lacks_come_back_as_they_came():
    bits = np.array([0x3FC0], np.uint16)
    same(evaluate("add.bf16 d, a, a;", bits), [0x4040], np.uint16)
    same(evaluate("add.bf16 d, a, b;", bits, 1.0), [0x4020], np.uint16)
    same(evaluate("add.bf16 d, a, a;", bits.view(ml_dtypes.bfloat16)), [3], ml_dtypes.bfloat16)
    same(evaluate("cvt.rn.bf16.f32 d, a;", X[:1]), [0x3FC0], np.uint16)


def test_lanes_and_vectors_are_tuples():
    widen = "cvt.rn.f16x2.{}x2 d, a;".format
    for name, dtype in (("e4m3", ml_dtypes.float8_e4m3fn), ("e2m3", ml_dtypes.float6_e2m3fn)):
        for low in (X.astype(dtype), X.astype(dtype).view(np.uint8)):
            lanes = evaluate(widen(name), (low, (2 * X).astype(dtype)), dtypes=np.float16)
            assert [lane.tolist() for lane in lanes] == [X.tolist(), (2 * X).tolist()]
    same(evaluate("add.f16x2 d, a, b;", (np.float16(1), 2.0), 1.0), 0x42004000, np.uint32)
    low, high = evaluate("mov.b64 {d[0], d[1]}, a;", [1 << 32 | 2])
    assert (low.tolist(), high.tolist()) == ([2], [1])
    assert evaluate("add.s32 d, a[0], a[1];", [[1, 2], 10]).tolist() == [11, 12]


@pytest.mark.parametrize(
    ("given", "halves"),
    [(1 << 64 | 2, [2, 1]), ((np.uint64(2), 1), [2, 1]), (np.int32(-2), [2**64 - 2, 2**64 - 1])],
)
def test_128_bits_are_two_halves(given, halves):
    assert [int(half) % 2**64 for half in evaluate("mov.b128 d, a;", given)] == halves


def test_a_constant_operand_is_checked():
    text = "lop3.b32 d, a, b, c, table;"
    assert evaluate(text, [0xF0], 0xCC, 0xAA, np.uint8(0x96)).tolist() == [0x96]
    with pytest.raises(PtxError, match="256"):
        evaluate(text, [0xF0], 0xCC, 0xAA, 256)


@pytest.mark.parametrize(
    ("text", "args", "message"),
    [
        ("add.s32 d, a, b;", ([1],), "b"),
        ("add.s32 d, a, b;", ([1, 2], [1, 2, 3]), r"broadcast together: a \(2,\) and b \(3,\)"),
        ("add.s32 d, a, b;", (X, 1), "operand a: it takes s32, not f32"),
        ("neg.s32 d, a;", ([1, 2**32],), "operand a: 4294967296 does not fit in 32 bits"),
        ("neg.s32 d, a;", (2**32,), "operand a: 4294967296 does not fit in 32 bits"),
        ("max.s16x2 d, a, a;", (([70000], [1]),), "70000 does not fit in 16"),
        ("mov.b32 $t, a; neg.f32 d, $t;", ([-1e40],), "too large for f32"),
        ("neg.f32 d, a;", ([1, 2],), "operand a: it takes f32, not s64"),
        ("neg.f32 d, a;", ([1e40],), "operand a: 1e.40 is too large for f32"),
        ("neg.f16 d, a;", (np.int16(1),), "it takes f16, not s16"),
        ("neg.bf16 d, a;", (np.float16(1),), "it takes bf16, not f16"),
        ("neg.f16x2 d, a;", (np.float16(1),), "a tuple of 2 f16"),
        ("neg.bf16x2 d, a;", (np.uint16(1),), "a tuple of 2 bf16"),
        ("neg.f32 d, a;", ({},), "operand a: it takes an array"),
        ("neg.f32 d, a;", ("1.0",), "operand a: it takes an array"),
        ("neg.f32 d, a;", ([[1.0], [1.0, 2.0]],), "operand a: it takes an array"),
        ("neg.f32 d, a;", (np.ones(2, complex),), "no register holds complex128"),
        ("neg.f32 d, a;", ((),), "not a tuple of 0"),
        ("neg.f32 d, a;", (np.broadcast_to(X[0], 2**40),), "at most"),
        ("neg.f32 d, a;", (np.broadcast_to(1.0, 2**40),), "at most"),
        ("selp.b32 d, a, b, p;", (X, np.int32(1), True), "dtypes="),
        ("lop3.b32 d, a, a, a, table;", (1, [1, 2]), "operand table"),
        ("ld.global.f32 d, [p];", (X,), "ld.global.f32 needs memory.*launch"),
        (5, (), "an Asm, an op or text"),
    ],
)
def test_refusals(text, args, message):
    with pytest.raises(PtxError, match=f"(?s){message}"):
        evaluate(text, *args)


def test_an_endless_loop_is_stopped():
    with pytest.raises(PtxError, match="still in a loop"):
        evaluate("top: add.u64 x, x, 2; setp.ne.u64 $p, x, 1; @$p bra top;", [0], steps=5000)
    with pytest.raises(PtxError, match="never ends"):
        evaluate("top: @p bra top; mov.u32 d, 1;", [False, True])


def test_what_is_not_modelled_says_so():
    with pytest.raises(NotModelledError, match="vshl"):
        evaluate("vshl.u32.u32.u32.sat.clamp d, a, b;", 1, 2)


@pytest.mark.skipif("PTXASM_VALUES" not in os.environ, reason="PTXASM_VALUES names no table")
def test_a_table_of_values():
    """Its columns are `instruction`, and `inputs` and `outputs` as bits in hexadecimal."""
    with open(os.environ["PTXASM_VALUES"], encoding="utf-8") as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    assert rows

    def columns(group, name):
        return np.array([[int(x, 16) for x in row[name].split(",")] for row in group], np.uint64).T

    for text, same_text in itertools.groupby(rows, lambda row: row["instruction"]):
        snippet, group = ptxasm.asm(text), list(same_text)
        dtypes = [dtype_of(parameter.type) for parameter in snippet.parameters]
        pairs = zip(columns(group, "inputs"), dtypes, strict=True)
        found = evaluate(snippet, *(bits.astype(f"u{d.itemsize}").view(d) for bits, d in pairs))
        found = found if isinstance(found, tuple) else [found]
        bits = [result.view(f"u{result.itemsize}").tolist() for result in found]
        assert bits == columns(group, "outputs").tolist(), text


@pytest.mark.parametrize(
    "text", ["mov.b32 d, {0, x};", "mov.b32 $both, {x, x}; and.b32 d, $both, 0xffff0000;"]
)
def test_a_widened_bfloat_is_refused_until_its_type_is_stated(text):
    halves = X.astype(ml_dtypes.bfloat16)
    with pytest.raises(PtxError, match="an f32 or a pair"):
        evaluate(text, halves)
    assert evaluate(text, halves, dtypes=np.float32).tolist() == X.tolist()
