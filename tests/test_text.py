import pickle
import struct

import numpy as np
import pytest

import ptxasm
from ptxasm import PtxError, asm, imm
from ptxasm.ops import mov
from ptxasm.text.parser import Parser
from ptxasm.text.reader import read_text
from ptxasm.text.tokens import Tokens
from tools.ptxas import run_ptxas


def template(text, **options):
    return asm(text, **options).render("llvm").template


def test_names_become_operands_in_order_of_first_appearance():
    init = asm("@leader mbarrier.init.shared.b64 [bar], count;")
    rendered = init.render("llvm")
    assert rendered.template == "@$2 mbarrier.init.shared.b64 [$0], $1;"
    assert (rendered.constraints, rendered.inputs) == (
        "r,r,b,~{memory}",
        ("bar", "count", "leader"),
    )
    assert not init.supports("sm_75") and init.supports("sm_80", "7.0")
    assert asm("mbarrier.init.b64 [bar], count;").render("llvm").constraints == "l,r,~{memory}"


@pytest.mark.parametrize(
    "spelling",
    [
        "\ufeff@p\tld.global.v2.f32\t{a,b},[q+8];\r\nadd.f32 c,a,b\r\n",
        "// données, 行\r@ p ld.global.v2.f32 { a , b } , [ q + 8 ] ; /* ; } */ add.f32 c, a, b;;",
        "{ @p ld.v2.f32.global {a, b}, [q + 2 * 4]; } add .f32 c, a, b; // end",
    ],
)
def test_spelling_does_not_change_the_result(spelling):
    clean = asm("@p ld.global.v2.f32 {a, b}, [q+8]; add.f32 c, a, b;")
    assert asm(spelling) == clean
    assert all(asm(spelling).render(d) == clean.render(d) for d in ptxasm.DIALECTS)


@pytest.mark.parametrize(
    ("text", "types"),
    [
        ("ld.shared.u32 x, [p];", "x:u32 p:shared_ptr"),
        ("ld.global.u8 x, [p]; add.u32 y, x, 1;", "x:u32 p:global_ptr y:u32"),
        ("cvta.global.u64 p, p;", "p:b64"),
        ("add.f32 x, a, a; add.s32 y, x, 1;", "x:b32 a:f32 y:s32"),
        ("add.u32 y, a, b; shr.s32 y, y, 1;", "y:s32 a:u32 b:u32"),
        ("add.s32 y, a, b; shr.u32 y, y, 1; st.s32 [p], y;", "y:u32 a:s32 b:s32 p:generic_ptr"),
        ("add.s32 y, a, 1; neg.f32 $f, x; mov.b32 y, $f;", "y:b32 a:s32 x:f32"),
        ("mov.b64 y, {a, a}; neg.s64 y, y;", "y:s64 a:b32"),
        ("neg.s64 y, a; mov.b64 y, {b, b};", "y:b64 a:s64 b:b32"),
        ("neg.f32 y, a; mov.b32 y, y;", "y:f32 a:f32"),
        ("neg.f32 y, a; neg.s32 y, y;", "y:b32 a:f32"),
        ("add.u32 y, a, 1; ld.global.s8 y, [p];", "y:u32 a:u32 p:global_ptr"),
        ("ld.global.u32 x, [p]; add.s64 p, p, 4;", "x:u32 p:global_ptr"),
        ("add.u32 q, p, 4; st.shared.b32 [q], v;", "q:shared_ptr p:u32 v:b32"),
        (
            "setp.eq.u32 p, a, 0; cp.async.ca.shared.global [d], [s], 4, p;",
            "p:pred a:u32 d:shared_ptr s:global_ptr",
        ),
    ],
)
def test_types_are_inferred_from_all_uses(text, types):
    assert " ".join(f"{o}:{o.type}" for o in asm(text).operands) == types


@pytest.mark.parametrize(
    ("first", "second", "wanted"),
    [
        ("sub.s32 d, a, b", "sub.s32 b, d, a", "sub.s32 b, d, a;"),
        ("sub.s32 d, a, b", "sub.s32 d, a, WARP_SZ", "sub.s32 d, a, 32;"),
        ("mov.b32 {a, b}, c", "mov.b32 {a, _}, c", "mov.b32 {a, _}, c;"),
        ("@exit exit", "@trap trap", "@trap trap;"),
        ("@p exit", "@p trap", "@p trap;"),
        ("mov.u64 a, &a", "mov.u64 b, &b", "mov.u64 b_, b;"),
        (".reg .b32 t<2>; mov.b32 x, a", ".reg .b32 t<2>; mov.b32 t1, a", "mov.b32 __t0, a;"),
    ],
)
def test_a_text_is_not_mistaken_for_an_earlier_one_like_it(first, second, wanted):
    asm(first)
    assert wanted in asm(second).render("ptx").code


def test_options_are_part_of_what_a_text_is_remembered_by():
    for types in ({"a": "f32"}, {"b": "f32"}):
        for text in ("xor.b32 d, a, b", "xor.b32 d, b, a"):
            assert [o for o in asm(text, types=types).operands if o.type.name == "f32"] == [*types]
    assert template("sub.s32 d, a, k", constants={"k": 1}) == "sub.s32 $0, $1, 1;"
    assert template("sub.s32 d, k, a", constants={"k": 1}) == "sub.s32 $0, 1, $1;"
    with pytest.raises(PtxError, match="cannot be a name"):
        asm("xor.b32 d, a, __b", types={"a": "f32"})


NAN, MINUS_NAN, OTHER_NAN = (
    struct.unpack(">d", bytes.fromhex(start + "0" * 12))[0] for start in ("7ff8", "fff8", "7ffc")
)


def _by_text(number):
    return asm("mov.f64 d, N;", constants={"N": number})


def _by_opcode(number):
    return asm("mov.f64", constants={"a": number})


def _by_builder(number):
    builder = ptxasm.Builder()
    builder.emit(mov.Mov(type="f64")(builder.output("d", "f64"), number))
    return builder.build()


def _by_specializing(number):
    return asm("mov.f64 d, a;").specialize({"a": number})


@pytest.mark.parametrize("way", [_by_text, _by_opcode, _by_builder, _by_specializing])
@pytest.mark.parametrize("kind", [float, np.float64, np.array])
def test_constants_that_print_alike_keep_their_own_bits(way, kind):
    for number in [0.123456781, 0.123456784, NAN, MINUS_NAN, OTHER_NAN, 0.0, -0.0] * 2:
        assert (
            f"0d{struct.pack('>d', number).hex().upper()};" in way(kind(number)).render().template
        )


def test_an_array_that_changes_is_read_anew():
    number = np.array(1)
    assert template("mov.u32 d, N;", constants={"N": number}) == "mov.u32 $0, 1;"
    number[()] = 2
    assert template("mov.u32 d, N;", constants={"N": number}) == "mov.u32 $0, 2;"


def test_bind_leaves_open_the_constants_that_asm_refuses():
    for _ in range(2):
        assert read_text("cp.async.wait_group n;", open_constants=True).operands[0].type is imm
        with pytest.raises(PtxError, match="must be a constant"):
            asm("cp.async.wait_group n;")


def test_vectors():
    snippet = asm("ld.global.v4.f32 {v...}, [p]; add.f32 sum, v[0], v[3];")
    assert [(o, o.count) for o in snippet.results] == [("v", 4), ("sum", None)]
    assert snippet.render("llvm").template.endswith("add.f32 $4, $0, $3;")
    assert template("mov.b64 d, {v...};", types={"v": "b16[4]"}) == "mov.b64 $0, {$1, $2, $3, $4};"


def test_keep_carries_registers_without_an_instruction():
    rendered = asm(
        "wgmma.wait_group.sync.aligned 0; .keep {acc...};", types={"acc": "f32[2]"}
    ).render("llvm")
    assert (rendered.template, rendered.constraints) == (
        "wgmma.wait_group.sync.aligned 0;",
        "=f,=f,0,1,~{memory}",
    )


def test_scopes_shadow_and_ranges_declare_only_what_is_used():
    text = """.reg .b32 %r<9>; mov.b32 %r2, a;
        { .reg .f32 %r2; mov.f32 %r2, b; neg.f32 c, %r2; } not.b32 d, %r2;"""
    assert template(text).split("\n") == [
        "{", ".reg .b32 __t0;", ".reg .f32 __t1;", "mov.b32 __t0, $2;", "mov.f32 __t1, $3;",
        "neg.f32 $0, __t1;", "not.b32 $1, __t0;", "}",
    ]  # fmt: skip


def test_the_parser_takes_a_resolver_and_goes_on_with_a_sink():
    class Faults(list):
        def slip(self, slip, at):
            self.append(slip)

        def unreadable(self, error, tokens):
            self.append(" ".join(words.items[tokens.start : tokens.stop]))
            return []

    words = Tokens(".reg .b32 %r<90>; .keep %r1;; ld.shared.u32 %r12, [tile+4]; not.b32 %r3, %r12")
    faults = Faults()
    parser = Parser(words, {}, lambda word, at: ptxasm.symbol(word), faults).parse()
    assert faults == [".keep %r1", "empty statement", "missing semicolon"]
    skipped, load, complement = parser.lines
    assert skipped.kind == "unreadable"
    assert load.operands[1].items == [ptxasm.symbol("tile") + 4]
    assert load.operands[0].entity is complement.operands[1].entity
    assert [entity.name for entity in parser.scopes.entities] == ["%r12", "%r3"]


def test_a_module_variable():
    assert template("ld.shared.u32 x, [&tile$1+4]; mov.u32 p, &tile$1;") == (
        "ld.shared.u32 $0, [tile$$1+4];\nmov.u32 $1, tile$$1;"
    )


def test_an_unchecked_statement_has_stated_directions_and_the_safest_effects():
    text = "@p .unchecked future.op.b32 =d|=q, +acc, [m, {x, 1}], 0f3F800000, %laneid;"
    types = {"d": "b32", "q": "pred", "acc": "f32", "m": "generic_ptr", "x": "s32"}
    rendered = asm(text, types=types).render("llvm")
    assert rendered.template == "@$5 future.op.b32 $0|$1, $2, [$3, {$4, 1}], 0f3F800000, %laneid;"
    assert rendered.constraints == "=r,=b,=f,l,r,b,0,1,2,~{memory}"
    assert rendered.side_effects and rendered.convergent


@pytest.mark.parametrize(
    "expression",
    [
        "(0xf0 & 0xcc) | 0xaa", "1 << 4 | 3", "-7 / 2", "-7 % 5", "-8 >> 1", "-8U >> 60",
        "010 + 0b11", "1 < 2 ? 5 : 6", "-1 < 1U", "!5 + !0", "~15", "~0 >> 40", "WARP_SZ - 1",
        "2 + 3 * 4 - 1", "3 && 0 || 2", "(.s64)-8U >> 1", "6 ^ 3 & 5", "1.5 > 0.5",
    ],
)  # fmt: skip
def test_an_expression_has_the_value_that_ptxas_gives_it(expression):
    def cubin(statement):
        body = f".reg .b64 p, x; ld.param.u64 p, [a]; {statement} st.global.u64 [p], x;"
        return run_ptxas(
            f".version 8.0\n.target sm_80\n.address_size 64\n.entry k(.param .u64 a) {{ {body} }}",
            "sm_80",
        )[0]

    original = f"mov.u64 x, {expression};"
    evaluated = asm(original).render("ptx").code
    assert evaluated.removeprefix("mov.u64 x, ").removesuffix(";").lstrip("-").isdigit()
    assert cubin(evaluated) == cubin(original) is not None


@pytest.mark.parametrize(
    ("text", "place", "words"),
    [
        ("add.f32 d, a, 1;", (1, 1), "write 1.0"),
        ("mov.b32 d, 1.0;", (1, 1), "does not have 32 bits"),
        ("add.f16x2 d, a, 0;", (1, 1), "through `constants`"),
        ("add.s32 d, a, b\nadd.s32 e, d, b", (2, 1), "expected ',' or ';'"),
        ("trap;\r\n  mov.u32 d, %lanid;", (2, 14), "did you mean %laneid"),
        ("add.s32 $0, $1, 1;", (1, 9), "ptxasm.lift"),
        ("add.s32 %0, %1, 1;", (1, 9), "ptxasm.lift"),
        ("add.u32 d, %tid.x, 1;", (1, 1), "move %tid.x into a register"),
        ("add.u32 d, a;", (1, 1), "takes d, a, b"),
        ("add.u32 d, a+1, b;", (1, 12), "takes no offset"),
        ("ld.global.u32 d, [p+%laneid];", (1, 21), "an offset is an integer"),
        ("ld.global.u32 d, [p-4];", (1, 20), r"\+-16"),
        ("ld.global.v2.u32 v, [p];", (1, 1), r"\{name...\}"),
        ("ld.shared.u32 x, [p]; ld.u32 y, [p];", (1, 23), "generic address.*shared::cta"),
        ("cvt.rn.s32.f32 d, a;", (1, 1), "cvt"),
        ("cp.async.ca.global.shared [d], [s], 4;", (1, 1), "in the order .shared.global"),
        ("mbarrier.init.shred.b64 [p], 1;", (1, 1), "did you mean .shared"),
        ("mbarrier.init.shared [p], 1;", (1, 1), "needs .b64"),
        ("sin.approx.2pi.f32 d, a;", (1, 1), "needs .ftz"),
        ("add d, a, b;", (1, 1), "add needs its type"),
        ("cp.async.bulk.tensor.3d.global.shared::cta.im2col::w.bulk_group", (1, 1), "im2col::w"),
        ("frobnicate.b32 d;", (1, 1), ".unchecked"),
        ("trap; bra nowhere;", (1, 11), "no label nowhere"),
        ("{ inner: trap; } bra inner;", (1, 22), "no label inner"),
        ("a: a: trap;", (1, 4), "placed twice"),
        (".reg .b32 t, t;", (1, 14), "declared twice"),
        (".shared .b32 x;", (1, 1), "cannot stand here"),
        ("brkpt;\n.reg .b32 t; not.b32 d, t;", (2, 14), "temporary t before"),
        ("cp.async.wait_group n;", (1, 21), "must be a constant"),
        ("mov.u32 d, 1 / 0;", (1, 12), "divides by zero"),
        ("mov.u32 d, 1.0f;", (1, 12), "not a number"),
        ("{ trap;", (1, 8), "expected '}'"),
        ("trap; }", (1, 7), "expected an instruction"),
        ("trap; /* open", (1, 7), "never closed"),
        ("mov.u32 d,\u00a0a;", (1, 11), r"\\xa0"),
        (".unchecked new.op =d;", (1, 20), "type of d"),
    ],
)
def test_an_error_names_its_cause_and_place(text, place, words):
    with pytest.raises(PtxError, match=words) as caught:
        asm(text)
    assert (caught.value.line, caught.value.column) == place


def test_an_error_has_its_parts_as_fields():
    with pytest.raises(PtxError) as caught:
        asm("trap; ld.global.u32 d, [p];", types={"p": "shared_ptr"})
    for error in (caught.value, pickle.loads(pickle.dumps(caught.value))):
        assert (error.operand, error.slot, error.offset) == ("p", "a", 6)
        assert "global address" in error.cause and error.correction.startswith("convert it")
        assert error.message == f"{error.cause}; {error.correction}"


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"types": {"aa": "b32"}}, "no operand 'aa'.*did you mean a"),
        ({"constants": {"z": 1}}, "no operand 'z'"),
        ({"constants": {"d": 1}}, "takes a register"),
        ({"constants": {"a": "1"}}, "must be a number"),
        ({"types": ["a"]}, "is a dict"),
        ({"types": {"a": 5}}, "not a type"),
        ({"types": {"a": "b64"}}, "64 bits, not 32"),
        ({"target": 90}, "a string"),
        ({"ptx": "7.9"}, "unknown PTX version"),
    ],
)
def test_bad_options_are_refused(options, words):
    with pytest.raises(PtxError, match=words):
        asm("not.b32 d, a;", **options)
