"""What an unchecked statement can name and state."""

import re

import pytest
from triton.compiler import CompilationError

import ptxasm
from ptxasm import Effect, PtxError
from ptxasm.hosts.triton import bind
from tools.ptxas import objections
from tools.triton_kernels import compiled, kernel

TYPES = {"d": "b32", "p": "global_ptr"}


def flags(stated):
    rendered = ptxasm.asm(f".unchecked{stated} new.op =d, [p];", types=TYPES).render("llvm")
    return rendered.side_effects, "memory" in rendered.constraints, rendered.convergent


def test_the_flags_follow_what_is_stated():
    assert flags("") == (True, True, True)
    assert flags("(pure)") == (False, False, False)
    assert flags("(volatile)") == (True, False, False)
    assert flags(" (loads, acquires)") == (True, True, False)
    assert flags("(meets_warp)") == (True, False, True)


def test_a_qualifier_adds_the_effects_that_it_always_has():
    text = ".unchecked(loads) new.acquire.sync.aligned =d, [p];"
    assert Effect.ACQUIRES | Effect.ALIGNED in ptxasm.asm(text, types=TYPES).effects


@pytest.mark.parametrize(("name", "type"), [("%newer_id", "u32"), ("%newer.x", "u64")])
def test_a_special_register_that_the_catalogue_lacks(name, type):
    snippet = ptxasm.asm(f".unchecked(volatile) mov.{type} =d, {name};", types={"d": type})
    assert snippet.render("llvm").template == f"mov.{type} $0, {name};"
    assert snippet.render("cuda").template == f"mov.{type} %0, %{name};"
    with pytest.raises(PtxError, match="neither a special register"):
        ptxasm.asm(f"mov.{type} d, {name};")


def test_selectors_and_vector_registers_reach_ptxas():
    text = """.reg .v2 .u32 v; .unchecked(pure) mov.b64 =v, l0;
        .unchecked(pure) vmad.s32.s32.s32 =r0, r1.b1, -r2, v.y;"""
    types = {"l0": "b64", "r0": "b32", "r1": "b32", "r2": "b32"}
    code = ptxasm.asm(text, types=types).specialize({"r2": 3}).render("ptx").code
    assert "vmad.s32.s32.s32 r0, r1.b1, -__t2, __t1;" in code
    assert objections([code.replace("\n", " ")], "sm_80", "8.0") == [None]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (".unchecked(reads) new.op =d, [p];", "expected pure, volatile, loads"),
        (".unchecked() new.op =d, [p];", "expected pure"),
        (".unchecked(pure, loads) new.op =d, [p];", "no other effect"),
        (".unchecked(pure) new.op d, [p];", "writes nothing"),
        (".unchecked(pure) new.release =d, [p];", "is not pure"),
        (".unchecked new.op =d, [p], %r1;", "neither a special register"),
        (".unchecked new.op =d, [p], %0;", "operand number"),
    ],
)
def test_refusals(text, message):
    with pytest.raises(PtxError, match=message):
        ptxasm.asm(text, types=TYPES)


def in_triton(stated, body, threads=None):
    snippet = ptxasm.asm(f".unchecked{stated} st.global.cs.b32 [p], d;", types=TYPES)
    return compiled(kernel(body, "triton", 32, f=bind(snippet, threads=threads))).asm["ptx"]


def test_triton_picks_threads_for_a_stated_store_as_for_any_other():
    assert re.search(r"@\S+ st\.global\.cs", in_triton("(stores)", "f(b + i, i)"))
    for stated in "", "(updates)":
        with pytest.raises((CompilationError, PtxError), match="must not be repeated"):
            in_triton(stated, "f(b + i, i)")


@pytest.mark.parametrize(
    ("stated", "barriers"), [("", 2), ("(stores)", 0), ("(stores, releases)", 1)]
)
def test_triton_puts_barriers_only_around_what_may_order_memory(stated, barriers):
    assert in_triton(stated, "f(b, 1)", "one").count("bar.sync") == barriers


def test_a_stated_load_gives_what_its_pointer_points_to():
    def result(stated):
        load = bind(ptxasm.asm(f".unchecked{stated} ld.global.b32 =d, [p];", types=TYPES))
        body = "tl.store(b + i, f(a.to(tl.pointer_type(tl.float32)) + i).to(tl.int32))"
        return "cvt.rzi.s32.f32" in compiled(kernel(body, "triton", 32, f=load)).asm["ptx"]

    assert result("(loads)")
    assert not result("(volatile)")
