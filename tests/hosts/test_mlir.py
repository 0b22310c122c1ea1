"""The host for plain MLIR, with CuTe DSL's bindings, through LLVM to the simulator."""

import inspect
import sys
from types import SimpleNamespace
from unittest import mock

import ml_dtypes
import numpy as np
import pytest
from cutlass import _mlir
from cutlass._mlir import ir
from cutlass._mlir.dialects import llvm

from ptxasm import PtxError, sim
from ptxasm.boundary.packing import Packer
from ptxasm.hosts.mlir import bind
from tests.hosts import result_cases
from tools import sass
from tools.mlir_kernels import kernel, ptx_of

EACH = np.arange(128)


def run(body, a, b, types):
    sim.launch(ptx_of(kernel(body, types)), 1, 128, a, b)
    return b


def test_values_numbers_and_keywords():
    load, fma = bind("@p ld.global.f32 x, [a];"), bind("fma.rn.f32 d, x, y, z;")
    low = bind("setp.lt.s32 d, x, y;")

    def body(k):
        return fma(load(x=-1.0, a=k.p, p=low(k.i, 70)), z=0.5, y=2)

    b = run(body, a := np.float32(EACH), np.zeros(128, np.float32), "f32 f32")
    np.testing.assert_array_equal(b, np.where(EACH < 70, a, -1) * 2 + 0.5)


def test_a_vector_fills_a_vector_operand_and_comes_back_as_one():
    f = bind("add.f32 v[0], v[0], v[1]; mul.f32 v[1], v[1], k;")
    a = np.arange(256, dtype=np.float32).reshape(128, 2)
    b = run(lambda k: f(k.x, 3.0), a, np.zeros_like(a), "vector<2xf32> vector<2xf32>")
    np.testing.assert_array_equal(b, np.stack([a.sum(1), 3 * a[:, 1]], 1))


@pytest.mark.parametrize(
    ("text", "types", "source", "expected"),
    [
        ("add.rn.f16x2 d, x, x;", "vector<2xf16> vector<2xf16>", np.float16, lambda a: a + a),
        ("neg.bf16x2 d, x;", "vector<2xbf16> vector<2xbf16>", ml_dtypes.bfloat16, np.negative),
        (
            "prmt.b32 d, x, 0, 0x0123;", "vector<4xi8> vector<4xi8>", np.int8,
            lambda a: a[:, ::-1],
        ),
        (
            "neg.f16x2 d[0], x[1]; neg.f16x2 d[1], x[0];", "vector<4xf16> vector<4xf16>",
            np.float16, lambda a: -a[:, [2, 3, 0, 1]],
        ),
        ("neg.f32 d[0], x[0];", "vector<1xf32> vector<1xf32>", np.float32, np.negative),
    ],
)  # fmt: skip
def test_a_vector_is_the_lanes_of_its_registers(text, types, source, expected):
    f, length = bind(text, dtypes=types.split()[1]), int(types[len("vector<")])
    a = (np.arange(128 * length) % 101).astype(source).reshape(128, length)
    b = run(lambda k: f(k.x), a.view(np.uint8), np.zeros_like(a).view(np.uint8), types)
    np.testing.assert_array_equal(b.view(source), expected(a))


def test_a_number_beside_lanes_fills_each():
    f = bind("add.s16x2 d, x, y;", dtypes="vector<2xi16>")
    a = np.arange(256, dtype=np.int16)
    b = run(lambda k: f(k.x, 3), a, np.zeros_like(a), "vector<2xi16> vector<2xi16>")
    np.testing.assert_array_equal(b, a + 3)


def test_a_snippet_that_is_bound_at_each_call_is_planned_once():
    def body(k):
        for text in ["sub.s32 d, x, y;", "sub.s32 d, y, x;"] * 3:
            k.x = bind(text)(x=k.x, y=k.i)
        assert str(bind("mov.b32 d, x;")(k.x).type) == "i32"
        return bind("mov.b32 d, x;", dtypes="f32")(k.x)

    a = np.int32(EACH * 7)
    with mock.patch.object(Packer, "plan", autospec=True, side_effect=Packer.plan) as plan:
        b = run(body, a, a * 0, "i32 f32")
    np.testing.assert_array_equal(b, 2 * EACH - a)
    assert plan.call_count <= 4


def test_128_bits():
    f = bind("mov.b128 {$lo, $hi}, x; mov.b128 d, {$hi, $lo};")
    a = np.arange(256, dtype=np.int64).reshape(128, 2)
    np.testing.assert_array_equal(run(lambda k: f(k.x), a, a * 0, "i128 i128"), a[:, ::-1])


def test_a_constant_op_is_an_immediate():
    f = bind("lop3.b32 d, x, y, 15, lut;")
    a = np.int32(EACH * 7)
    b = run(lambda k: f(k.x, k.i, llvm.ConstantOp(k.i.type, ir.IntegerAttr.get(k.i.type, 0xEA))),
            a, a * 0, "i32 i32")  # fmt: skip
    np.testing.assert_array_equal(b, a & EACH | 15)


def test_a_generic_pointer_is_converted():
    f = bind("ld.local.s32 d, [p];")

    def body(k):
        one = llvm.ConstantOp(k.i.type, ir.IntegerAttr.get(k.i.type, 1)).result
        llvm.store(k.x, cell := llvm.alloca(llvm.PointerType.get(), one, k.x.type))
        with pytest.raises(PtxError, match="is in local memory"):
            bind("ld.shared.s32 d, [p];")(cell)
        return f(cell)

    np.testing.assert_array_equal(run(body, a := np.int32(EACH), a * 0, "i32 i32"), a)


# The others need a sign or a pointer's element, and MLIR has neither.
UNTYPED = {
    "loaded bits", "loaded halves", "not a lane number", "a shuffled short", "a shuffled sum",
    "a collective on bits", "not a shift count", "an integer as a predicate", "halves or 0.0",
    "a typed zero and then bits, of f32", "bits or a typed zero, of f32",
}  # fmt: skip


@pytest.mark.parametrize(
    "name", [n for n, case in result_cases.CASES.items() if case.expected and n not in UNTYPED]
)
def test_the_type_and_value_of_a_result(name):
    case = result_cases.CASES[name]
    source, result = (
        type.replace("s", "i").replace("u", "i") for type in (case.source, case.result)
    )
    f = bind(case.what, dtypes=case.dtypes and result)
    names = {"y": bind("ld.global.b32 d, [p];", dtypes=source) if "y" in case.call else None}

    def body(k):
        other = bind("xor.b64 d, p, 4;")(llvm.ptrtoint(ir.Type.parse("i64"), k.p))
        y, q = names["y"] and names["y"](other), bind("setp.lt.s32 d, n, 70;")(k.i)
        value = eval(case.call, {"f": f, "x": k.x, "y": y, "p": k.p, "n": k.i, "q": q})
        assert str(value.type) == result
        return value

    a, b = result_cases.source_values(case), np.zeros(128, result_cases.NUMPY[case.result])
    np.testing.assert_array_equal(run(body, a, b, f"{source} {result}"), case.expected(a))


@pytest.mark.parametrize(
    ("text", "argument", "message"),
    [
        ("neg.f32 d, x;", "i32", "operand x: it takes f32, not u32"),
        ("neg.f32 d, x;", "vector<4xf32>", "it takes one f32, not a tuple of 4"),
        ("neg.f16x2 d, x;", "vector<1x2xf16>", "one fixed dimension"),
        ("neg.s32 d, x;", "index", "arith.index_cast"),
        ("neg.s32 d, x;", "memref<4xi32>", "no PTX register holds"),
        ("neg.s64 d, x;", "!llvm.ptr", "give the address as an integer"),
        ("ld.shared.b32 d, [x];", "!llvm.ptr<1>", "is in global memory"),
        ("ld.shared.b32 d, [x];", "!llvm.ptr<9>", "no state space"),
        ("lop3.b32 d, 1, 2, 3, x;", "i32", "it must be known"),
    ],
)
def test_a_bad_argument_is_refused(text, argument, message):
    with ir.Context():
        module = ir.Module.parse(f"func.func @k(%x: {argument}) {{ return }}")
        block = module.body.operations[0].regions[0].blocks[0]
        with pytest.raises(PtxError, match=message):
            bind(text)(block.arguments[0], ip=ir.InsertionPoint.at_block_begin(block))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dtypes": "vector<4xf16>"}, "operand d: it holds 2"),
        ({"dtypes": "f64"}, "operand d"),
        ({"bindings": "os"}, "has no MLIR"),
        ({"bindings": 3}, "bindings is a package"),
        ({"target": "sm_70", "ptx": "6.0"}, "PTX"),
    ],
)
def test_a_bad_option_is_refused(options, message):
    with pytest.raises(PtxError, match=message):
        bind("abs.f16x2 d, x;", **options)


@pytest.mark.parametrize("bindings", [None, "cutlass._mlir", _mlir, ir])
def test_loc_and_ip_place_every_op(bindings):
    f = bind("add.f16 d, x, y;", bindings=bindings)
    context = ir.Context()
    module = ir.Module.parse("func.func @k(%x: f16) { return }", context)
    block = module.body.operations[0].regions[0].blocks[0]
    loc, ip = ir.Location.file("user.py", 7, 1, context), ir.InsertionPoint.at_block_begin(block)
    f(block.arguments[0], 1.0, loc=loc, ip=ip)
    *made, _ = block.operations
    assert [op.operation.name for op in made] == [
        "arith.bitcast",
        "llvm.inline_asm",
        "arith.bitcast",
    ]
    assert {str(op.location) for op in made} == {str(loc)}
    with pytest.raises(PtxError, match="no insertion point"):
        f(block.arguments[0], 1.0)
    with pytest.raises(PtxError, match=r"loc is a cutlass\._mlir\.ir\.Location"):
        f(block.arguments[0], 1.0, loc="user.py", ip=ip)


def test_an_operand_keeps_the_name_ip():
    f = bind("ld.global.s32 d, [ip];")
    assert list(inspect.signature(f).parameters) == ["ip", "loc"] and f.snippet.results == ("d",)
    np.testing.assert_array_equal(
        run(lambda k: f(ip=k.p), a := np.int32(EACH), a * 0, "i32 i32"), a
    )


def test_a_call_without_values_takes_the_only_bindings_that_are_in_use(monkeypatch):
    lane = bind("mov.u32 d, %laneid;")
    with pytest.raises(PtxError, match="no insertion point"):
        lane()
    a = np.zeros(128, np.int32)
    np.testing.assert_array_equal(run(lambda _: lane(), a, a + 1, "i32 i32"), EACH % 32)
    other = SimpleNamespace(InsertionPoint=SimpleNamespace(current=object()))
    monkeypatch.setitem(sys.modules, "other._mlir_libs._mlir.ir", other)
    with pytest.raises(PtxError, match="each have an insertion point"):
        kernel(lambda _: lane(), "i32 i32")


def test_bindings_that_cannot_mark_convergent_asm_get_a_convergent_call():
    f = bind("shfl.sync.bfly.b32 d, x, 1, 31, -1;")
    assert "llvm.nvvm.activemask" in kernel(lambda k: f(k.x), "f32 f32")
    assert "activemask" not in kernel(lambda k: bind("neg.f32 d, x;")(k.x), "f32 f32")


@pytest.mark.parametrize(
    ("text", "type", "template", "constraints"),
    [
        ("ex2.approx.f32 d, x;", "f32", "ex2.approx.f32 $0, $1;", "=f,f"),
        ("tanh.approx.f16x2 d, x;", "vector<2xf16>", "tanh.approx.f16x2 $0, $1;", "=r,r"),
        ("tanh.approx.f16 d, x;", "f16", "tanh.approx.f16 $0, $1;", "=h,h"),
        (
            "shfl.sync.bfly.b32 d, x, 1, 31, -1;", "vector<4xi8>",
            "shfl.sync.bfly.b32 $0, $1, 1, 31, -1;", "=r,r",
        ),
    ],
)  # fmt: skip
def test_no_longer_than_by_hand(text, type, template, constraints):
    def by_hand(k):
        register = ir.Type.parse({"f": "f32", "r": "i32", "h": "i16"}[constraints[-1]])
        result = llvm.inline_asm(register, [llvm.bitcast(register, k.x)], template, constraints)
        return llvm.bitcast(k.x.type, result)

    ours, theirs = (
        len(sass.instructions(sass.assemble(ptx_of(kernel(body, f"{type} {type}")))))
        for body in (lambda k: bind(text, dtypes=type)(k.x), by_hand)
    )
    assert 0 < ours <= theirs
