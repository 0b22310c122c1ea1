"""The arithmetic families against a second source, and the faults that they rule out."""

import pytest

import ptxasm
from ptxasm import Builder, PtxError, bf16x2
from ptxasm.ops import bits, carry, compare, cvt, floating, functions, integer, logic, mixed
from tests.catalogue.second_source import Probes, intrinsic, wrapper
from tools.ptxas import objections

F16X2, BF16X2 = "<2 x half>", "<2 x bfloat>"


def uniform(op, name, type):
    """An intrinsic whose result and arguments have one type, in the order of the manual."""
    operands = "abc"[: len([slot for slot in op.slots if not slot.optional]) - 1]
    call = f"d = llvm.{name}({', '.join(operands)})"
    return intrinsic(op, call, **dict.fromkeys(f"d{operands}", type))


def words(names, type="uint32_t"):
    return dict.fromkeys(names.split(), type)


def pair(op, name, result, extra=""):
    call = f"d = llvm.nvvm.{name}(hi, lo{extra and ', '}{extra})"
    return intrinsic(op, call, d=result, hi="float", lo="float", **words(extra, "i32"))


PROBES = Probes(
    uniform(integer.Mul(mode="hi", type="u32"), "nvvm.mulhi.ui", "i32"),
    uniform(integer.Mul24(type="s32"), "nvvm.mul24.i", "i32"),
    uniform(integer.Sad(type="s32"), "nvvm.sad.i", "i32"),
    uniform(integer.Min(type="s32"), "smin.i32", "i32"),
    uniform(integer.Dp4a(atype="s32", btype="u32"), "nvvm.idp4a.s.u", "i32"),
    intrinsic(
        integer.Dp2a(mode="hi", atype="u32", btype="s32"),
        "d = llvm.nvvm.idp2a.u.s(a, b, i1 1, c)",
        **words("d a b c", "i32"),
    ),
    uniform(bits.Popc(type="b32"), "ctpop.i32", "i32"),
    uniform(bits.Brev(type="b64"), "bitreverse.i64", "i64"),
    uniform(bits.Szext(type="s32"), "nvvm.sext.clamp", "i32"),
    intrinsic(
        bits.Fns(), "d = llvm.nvvm.fns(mask, base, offset)", **words("d mask base offset", "i32")
    ),
    wrapper(bits.Bfind(type="u64"), "d = bfind(a)", d="uint32_t", a="uint64_t"),
    wrapper(bits.Bmsk(mode="wrap"), "d = bmsk_wrap(a, b)", **words("d a b")),
    wrapper(bits.Prmt(mode="f4e"), "d = prmt_f4e(a, b, c)", **words("d a b c")),
    wrapper(logic.Shl(type="b64"), "d = shl(a, b)", **words("d a", "uint64_t"), b="uint32_t"),
    wrapper(logic.Shr(type="s32"), "d = shr(a, b)", **words("d a", "int32_t"), b="uint32_t"),
    # LLVM's funnel shift takes the high word first.
    intrinsic(
        logic.Shf(direction="l", mode="wrap"),
        "d = llvm.fshl.i32(b, a, c)",
        **words("d a b c", "i32"),
    ),
    # LLVM's copysign takes the magnitude first.
    intrinsic(
        floating.Copysign(type="f32"), "d = llvm.copysign.f32(b, a)", **words("d a b", "float")
    ),
    uniform(floating.Add(type="f32", rnd="rz", ftz=True), "nvvm.add.rz.ftz.f", "float"),
    uniform(floating.Mul(type="f64", rnd="rm"), "nvvm.mul.rm.d", "double"),
    uniform(floating.Fma(type="f32", rnd="rp"), "nvvm.fma.rp.f", "float"),
    uniform(floating.Fma(type="bf16x2", relu=True), "nvvm.fma.rn.relu.bf16x2", BF16X2),
    uniform(floating.Div(type="f64", rnd="rz"), "nvvm.div.rz.d", "double"),
    uniform(floating.DivFull(), "nvvm.div.full", "float"),
    uniform(
        floating.Max(type="f16x2", nan=True, xorsign=True, abs=True),
        "nvvm.fmax.nan.xorsign.abs.f16x2",
        F16X2,
    ),
    uniform(functions.Rcp(type="f64", rnd="approx", ftz=True), "nvvm.rcp.approx.ftz.d", "double"),
    uniform(functions.Sqrt(type="f32", rnd="rz"), "nvvm.sqrt.rz.f", "float"),
    uniform(functions.Sin(ftz=True), "nvvm.sin.approx.ftz.f", "float"),
    intrinsic(
        cvt.Cvt(dtype="s32", atype="f64", rnd="rni"), "d = llvm.nvvm.d2i.rn(a)", d="i32", a="double"
    ),
    intrinsic(
        cvt.Cvt(dtype="tf32", atype="f32", rnd="rna"),
        "d = llvm.nvvm.f2tf32.rna(a)",
        d="i32",
        a="float",
    ),
    pair(cvt.Pair(dtype="f16x2"), "ff2f16x2.rn", F16X2),
    pair(cvt.Pair(dtype="bf16x2", rnd="rs"), "ff2bf16x2.rs", BF16X2, "rbits"),
    pair(cvt.Pair(dtype="e4m3x2", satfinite=True), "ff.to.e4m3x2.rn", "i16"),
    intrinsic(
        cvt.Narrow(dtype="e5m2x2", atype="f16x2", satfinite=True),
        "d = llvm.nvvm.f16x2.to.e5m2x2.rn(a)",
        d="i16",
        a=F16X2,
    ),
    intrinsic(
        cvt.Widen(dtype="f16x2", atype="e2m3x2"),
        "d = llvm.nvvm.e2m3x2.to.f16x2.rn(a)",
        d=F16X2,
        a="i16",
    ),
)


@pytest.mark.parametrize("probe", PROBES, ids=str)
def test_second_source(probe):
    PROBES.check(probe)


@pytest.mark.parametrize(
    "text", ["addc.u32 d, a, b;", "subc.cc.u64 d, a, b;", "madc.lo.u32 d, a, b, c;"]
)
def test_a_carry_needs_an_instruction_that_sets_it(text):
    with pytest.raises(PtxError, match="carry"):
        ptxasm.asm(text)


@pytest.mark.parametrize("op", [op for c in (carry.Addc, carry.Madc) for op in c.forms()], ids=str)
def test_only_cc_passes_a_carry_on(op):
    assert (ptxasm.Effect.WRITES_CARRY in op.effects) == (".cc." in op.opcode)


def test_a_carry_chain_is_pure_and_keeps_its_low_word_apart():
    chain = ptxasm.asm("add.cc.u32 lo, a0, b0; addc.u32 hi, a1, b1;").render("llvm")
    assert (chain.constraints, chain.side_effects) == ("=&r,=r,r,r,r,r", False)


def test_an_8_bit_result_is_bridged():
    rendered = ptxasm.asm("cvt.rn.satfinite.e2m1x2.f32 d, hi, lo;").render("llvm")
    assert rendered.constraints == "=h,f,f"
    assert ".reg .b8" in rendered.template
    text = rendered.template.replace("$0", "h0").replace("$1", "f1").replace("$2", "f2")
    assert objections([text.replace("\n", " ")], "sm_100a", "9.4", to_cubin=True) == [None]


@pytest.mark.parametrize(
    "op",
    [
        cvt.Pair(dtype="bf16x2"),
        cvt.Pair(dtype="e4m3x2", satfinite=True),
        cvt.Pack(convert_type="s16"),
    ],
    ids=str,
)
def test_a_packed_conversion_names_its_halves(op):
    rendered = op.asm().render("llvm")
    assert rendered.inputs == ("hi", "lo")
    assert rendered.template.endswith("$0, $1, $2;")


def test_fp4_names_the_suffix_that_the_target_lacks():
    with pytest.raises(PtxError, match="sm_120a or sm_120f"):
        ptxasm.asm("cvt.rn.satfinite.e2m1x2.f32 d, hi, lo;", target="sm_120")


def test_a_constant_in_a_register_only_slot_moves_to_a_temporary():
    b = Builder()
    b.emit(floating.Min(type="bf16x2")(b.output("d", bf16x2), 0, b.input("x", bf16x2)))
    text = b.build().render("llvm").template.replace("$0", "r0").replace("$1", "r1")
    assert "mov.b32" in text
    assert objections([text.replace("\n", " ")], "sm_80", "9.4", to_cubin=True) == [None]


def test_a_third_source_raises_what_min_needs():
    assert ptxasm.asm("min.f32 d, a, b;").supports("sm_70")
    three = ptxasm.asm("min.f32 d, a, b, c;")
    assert not three.supports("sm_90a")
    assert not three.supports("sm_100", "8.7")
    assert three.supports("sm_100", "8.8")


@pytest.mark.parametrize(
    ("op", "constraints"),
    [
        (integer.Mad(mode="wide", type="s32"), "=l,r,r,l"),
        (bits.Clz(type="b64"), "=r,l"),
        (compare.Slct(dtype="f64", ctype="s32"), "=d,d,d,r"),
        (compare.Setp(cmp_op="lt", bool_op="and", type="f16x2"), "=b,r,r,b"),
        (mixed.Fma(atype="bf16"), "=f,h,h,f"),
        (mixed.FmaX4(dtype="e4m3x4", atype="e2m1x4", btype="e2m1p4x4"), "=r,h,r,r"),
    ],
    ids=str,
)
def test_operands_of_different_widths(op, constraints):
    assert op.asm().render("llvm").constraints == constraints


def test_lop3_can_give_a_predicate_alone():
    rendered = ptxasm.asm("lop3.or.b32 _|p, a, b, c, 0x80, q;").render("llvm")
    assert rendered.template == "lop3.or.b32 _|$0, $1, $2, $3, 0x80, $4;"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("add.sat.u64 d, a, b;", r"\.sat is for \.s32.*not \.u64"),
        ("mul.s32 d, a, b;", r"\.lo, \.hi or \.wide"),
        ("mul.s32.lo d, a, b;", r"starts with mul\.lo"),
        ("add.u16 d, a, 70000;", "16 bits"),
        ("fma.f32 d, a, b, c;", r"\.rn, \.rz"),
        ("setp.lt.b32 p, a, b;", r"\.eq or \.ne, not \.lt"),
        ("setp.eq.u32 _|_, a, b;", "at least one"),
        ("lop3.b32 d, a, b, c, 256;", "255, not 256"),
        ("bfe.u32 d, a, 0, 256;", "255, not 256"),
        ("cvt.s32.f32 d, a;", r"\.f32 to \.s32 takes \.rni"),
        ("cvt.rn.f64.f32 d, a;", "takes no rounding"),
        ("cvt.sat.s32.u16 d, a;", r"leave \.sat out"),
        ("cvt.rn.e4m3x2.f32 d, hi, lo;", r"needs \.satfinite"),
        ("cvt.rn.f16x2.f32 d, a;", "takes d, hi, lo"),
        ("cvt.pack.sat.u8.s32 d, hi, lo, c;", r"needs \.b32"),
    ],
)
def test_a_refusal_says_what_would_work(text, message):
    with pytest.raises(PtxError, match=message):
        ptxasm.asm(text)


@pytest.mark.parametrize(
    "op",
    [
        cvt.Pair(dtype="e4m3x2", satfinite=True, scaled="n1"),
        cvt.Widen(dtype="bf16x2", atype="e4m3x2", scaled="n2"),
    ],
    ids=str,
)
def test_a_constant_scale_assembles(op):
    rendered = op.asm(constants={"scale_factor": 127}).render("llvm")
    text = rendered.template.replace("\n", " ")
    for number, constraint in enumerate(rendered.constraints.split(",")):
        text = text.replace(f"${number}", f"{constraint[-1]}{number}")
    assert objections([text], "sm_107a", "9.4", to_cubin=True) == [None]
