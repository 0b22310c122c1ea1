"""Kinds of fault that hand-written inline PTX ships with, each with its right result.

Those that only a host can show are in tests/hosts, and those of descriptors beside them.
"""

import re

import pytest

import ptxasm
from ptxasm import Builder, PtxError, asm, f32, generic_ptr, s32, shared_ptr, u64
from ptxasm.ops import mbarrier, tcgen05, tma, wgmma
from tests.compilers import assemble, compiled, cuda_to_ptx

every_dialect = pytest.mark.parametrize("dialect", ptxasm.DIALECTS)


def llvm(text, **options):
    rendered = asm(text, **options).render("llvm")
    return rendered.template, rendered.constraints


def test_guard_index():
    assert llvm("@p add.s32 d, a, 1;") == ("@$2 add.s32 $0, $1, 1;", "=r,r,b,0")


def test_guarded_output():
    snippet = asm("@p ld.global.u32 x, [addr];")
    assert snippet.render("llvm").constraints == "=r,l,b,0,~{memory}"
    assert snippet.render("cuda").constraints == "+r,l,r,~{memory}"


def test_only_output_is_read_write():
    assert llvm("add.s32 x, x, 1;") == ("add.s32 $0, $0, 1;", "=r,0")
    assert asm("add.s32 x, x, 1;").render("cuda").constraints == "+r"


def test_early_clobber():
    snippet = asm("add.s32 x, x, 1; add.s32 x, x, y;")
    assert (snippet.render("llvm").constraints, snippet.render("cuda").constraints) == (
        "=&r,r,0",
        "+&r,r",
    )
    body = f"int x = *p; const int y = x; {snippet.render('cuda').code} *p = x;"
    ptx = cuda_to_ptx(f"__global__ void k(int* p) {{ {body} }}")
    x, y = re.findall(r"add.s32 \S+ (%r\d+), (%r\d+);", ptx)[0]
    assert x != y


@every_dialect
def test_ten_or_more_operands(dialect):
    snippet = asm(
        "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {d...}, {a...}, {b...}, {c...};"
    )
    operands = re.search(r"mma.sync\S+ (.*);", compiled(snippet, dialect))[1]
    assert len(set(re.findall(r"[%\w]+", operands))) == 14


@every_dialect
def test_special_register(dialect):
    lane, clock = asm("mov.u32 lane, %laneid;"), asm("mov.u32 now, %clock;")
    assert re.search(r"mov.u32 \S+ %laneid;", compiled(lane, dialect))
    assert (lane.render(dialect).side_effects, clock.render(dialect).side_effects) == (False, True)


@every_dialect
def test_special_register_in_a_statement_without_operands(dialect):
    assert re.search(
        r"mov.u32 __t0, %clock;", compiled(asm("mov.u32 $t, %clock; nanosleep.u32 $t;"), dialect)
    )


def test_guard_over_a_block():
    assert llvm("@p { st.global.u32 [a], x; st.global.u32 [a+4], x; }")[0].split("\n") == [
        "{", "@!$2 bra __L0;", "st.global.u32 [$0], $1;", "st.global.u32 [$0+4], $1;", "__L0:", "}",
    ]  # fmt: skip


def test_used_twice():
    text = ".reg .pred %p1; L: mbarrier.try_wait.parity.shared.b64 %p1, [bar], 0; @!%p1 bra L;"
    code = asm(text).render("cuda").code
    ptx = cuda_to_ptx(f"__global__ void k(unsigned bar) {{ if (bar) {{ {code} }} {code} }}")
    assert ptx.count("mbarrier.try_wait") == 2
    assemble(ptx, "sm_90a")


def test_unwanted_result():
    assert mbarrier.Arrive().asm().render("llvm").template == "mbarrier.arrive.shared.b64 _, [$0];"


@every_dialect
def test_8_bit_result(dialect):
    snippet = asm("cvt.rn.satfinite.e2m1x2.f32 d, hi, lo;")
    result = re.search(r"e2m1x2.f32 (\w+),", ptx := compiled(snippet, dialect, "sm_100a"))[1]
    assert f".reg .b8 {result};" in ptx


def test_halves_swapped():
    snippet = asm("cvt.rn.f16x2.f32")
    assert snippet.render("ptx").code == "cvt.rn.f16x2.f32 d, hi, lo;"


def test_accumulator_read_early():
    b = Builder()
    b.emit(wgmma.WaitGroup()(0))
    b.keep(b.output("acc", f32, 4))
    assert b.build().render("cuda").constraints == "+f,+f,+f,+f,~{memory}"


@every_dialect
def test_constant_in_a_register_only_slot(dialect):
    ptx = compiled(asm("min.bf16x2 d, zero, a;", constants={"zero": 0}), dialect)
    assert re.search(r"mov.b32 (__t0), 0x0+;\s+min.bf16x2 \S+ \1, ", ptx)


def test_coordinate_count_matches_the_rank():
    b = Builder()
    dst, tensor_map = b.input("dst", shared_ptr), b.input("map", generic_ptr)
    with pytest.raises(PtxError, match=r"coords.*takes 2 registers, not 3"):
        tma.Load(dim=2)(dst, tensor_map, b.input("at", s32, 3), dst)
    b = Builder()
    dst = b.input("dst", shared_ptr)
    b.emit(tma.Load(dim=2)(dst, b.input("map", generic_ptr), (64, 8), dst + 1024))
    assert "[$1, {64, 8}]" in b.build().render("llvm").template


@pytest.mark.parametrize(
    ("text", "options", "words"),
    [
        ("addc.u32 d, a, b;", {}, "carry"),
        ("@p add.cc.u32 c, a, b; addc.u32 d, a, b;", {}, "carry"),
        ("mbarrier.ival.shared.b64 [bar];", {}, "did you mean mbarrier.inval"),
        ("mbarrier.expect_tx.shared.b64 [bar], n;", {"types": {"n": u64}}, "64 bits, not 32"),
        (
            "ldmatrix.sync.aligned.m8n8.x1.b16 {d}, [p];",
            {"types": {"p": shared_ptr}},
            "generic.*shared",
        ),
        ("ld.shared.u32 d, [p];", {"types": {"p": generic_ptr}}, "shared.*generic"),
        ("wgmma.fence.sync.aligned;", {"target": "sm_100a"}, "needs sm_90a"),
        ("cvt.rn.satfinite.e2m1x2.f32 d, hi, lo;", {"target": "sm_120"}, "use sm_120a or sm_120f"),
        (
            "cp.async.bulk.tensor.1d.shared::cta.global.mbarrier::complete_tx::bytes",
            {"ptx": "8.5"},
            "shared::cta.* needs PTX 8.6",
        ),
        (
            "tcgen05.relinquish_alloc_permit.cta_group::1.sync.aligned;"
            "tcgen05.relinquish_alloc_permit.cta_group::2.sync.aligned;",
            {},
            "one cta_group",
        ),
        ("cp.async.cg.shared.global [d], [s], 8;", {}, "takes 16, not 8"),
        ("setmaxnreg.inc.sync.aligned.u32 25;", {}, "24 to 256 in steps of 8"),
        ("mbarrier.pending_count.b64 n, 5;", {}, "cannot be a constant"),
        ("bar.sync 16;", {}, "0 to 15"),
        ("mbarrier.init.shared.b64 [bar], 0;", {}, "1 to 1048575"),
        ("mov.u16 d, 70000;", {}, "16 bits"),
    ],
)
def test_refused(text, options, words):
    with pytest.raises(PtxError, match=words):
        asm(text, **options)


def test_cta_group_has_no_default():
    with pytest.raises(PtxError, match="needs cta_group"):
        tcgen05.Alloc()
