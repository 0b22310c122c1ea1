"""Bound snippets through Triton and Gluon, as far as a cubin."""

import re

import pytest
import triton
import triton.language as tl
from triton.compiler import CompilationError
from triton.experimental import gluon
from triton.experimental.gluon import language as gl

import ptxasm
from ptxasm import PtxError
from ptxasm.hosts.triton import bind
from tests.hosts.triton_cases import (
    AFTER_REDUCTION,
    ATOM,
    CASES,
    GLUON_COPIES,
    GLUON_WORKER,
    MAP,
    RED,
    TO_FP8,
    empty_cache,  # noqa: F401
)
from tools import sass
from tools.generated import module_from
from tools.triton_kernels import LANGUAGES, compiled, kernel

both_languages = pytest.mark.parametrize("language", LANGUAGES)


def code(f, body, types="fp32 fp32", language="triton", size=512, **options):
    return compiled(kernel(body, language, size, f=f), types, **options).asm


@pytest.mark.parametrize("name", CASES)
@both_languages
def test_compiles_to_a_cubin(name, language):
    # Each case and each language meets both targets.
    case, capability = CASES[name], (90, 100)[(list(CASES).index(name) + len(language)) % 2]
    asm = compiled(case.kernel(language), case.types, capability).asm
    assert f".target sm_{capability}a" in asm["ptx"]
    assert re.search(case.ptx, asm["ptx"])
    assert asm["cubin"].startswith(b"\x7fELF")


def test_the_first_of_two_elements_lands_in_the_low_byte():
    asm = code(bind(TO_FP8), MAP, "fp32 fp8e4nv")
    loaded = re.search(r"ld.global.v4.b32 \{ (.*?) \}", asm["ptx"])[1].split(", ")
    sources = re.findall(r"e4m3x2.f32 %\w+, (%\w+), (%\w+);", asm["ptx"])
    assert sources == [(loaded[1], loaded[0]), (loaded[3], loaded[2])]


def test_the_first_of_four_elements_lands_in_the_low_byte():
    f = bind("cvt.rs.satfinite.e4m3x4.f32 d, {x...}, bits;", pack=4)
    ptx = code(f, "tl.store(b + i, f(tl.load(a + i), 77))", "fp32 fp8e4nv", capability=100)["ptx"]
    loaded = re.search(r"ld.global.v4.b32 \{ (.*?) \}", ptx)[1].split(", ")
    assert "{" + ", ".join(reversed(loaded)) + "}" in ptx


def test_f32x2_takes_two_floats():
    body = "x = tl.load(a + i)\ntl.store(b + i, f(x, x))"
    assert sass.count(code(bind("add.f32x2 d, x, y;"), body, capability=100)["cubin"], "FADD2") == 2


def test_shapes_broadcast():
    body = "tl.store(b + i[:, None] * 32 + i[None, :], f(i[:, None], i[None, :]))"
    asm = code(bind("mul.hi.s32 d, x, y;"), body, "i32 i32", size=32)
    assert re.search(r"inline_asm.*-> tensor<32x32xi32>", asm["ttir"])


@both_languages
def test_a_load_after_a_store_is_not_stale(language):
    body = "x = f(a + i)\ntl.store(a + i, x + 1)\ntl.store(b + i, f(a + i))"
    asm = code(bind("ld.global.cv.f32 x, [p];"), body, language=language, size=128)
    assert re.findall(r"ld.global.cv|st.global", asm["ptx"]) == ["ld.global.cv", "st.global"] * 2


@both_languages
def test_a_barrier_is_not_copied(language):
    body = "c = tl.load(a) > 0\nif c: tl.store(b, 1.0)\nf()\nif c: tl.store(b + 1, 2.0)"
    assert code(bind("bar.sync 3;"), body, language=language)["ptx"].count("bar.sync 3") == 1


@both_languages
def test_a_snippet_with_a_label_is_used_twice(language):
    f = bind("{ .reg .pred p; again: shr.s32 x, x, 1; setp.gt.s32 p, x, 9; @p bra again; }")
    asm = code(f, "tl.store(b + i, f(f(tl.load(a + i)) * 5))", "i32 i32", language, 128)
    assert asm["ptx"].count("setp.gt.s32") == 2 and asm["cubin"]


def test_only_pure_results_are_dropped():
    assert "ex2" not in code(bind("ex2.approx.f32 d, x;"), "f(tl.load(a))")["ptx"]
    assert "atom" in code(bind(ATOM, threads="all"), "f(a, 1)", "i32 i32")["ptx"]


@both_languages
@pytest.mark.parametrize("body", ["f(b + i, 1)", "f(b, 1)"])
def test_an_atomic_is_not_multiplied(language, body):
    with pytest.raises(CompilationError, match=r"must not be repeated.*which threads run it"):
        code(bind(RED), body, "i32 i32", language, 32)


def test_an_atomic_keeps_a_layout_without_copies_after_a_reduction():
    asm = code(bind(ATOM, threads="per_element"), AFTER_REDUCTION, "i32 i32", size=128)
    assert asm["ptx"].count("atom.global") == 1


@pytest.mark.parametrize("size", [32, 512])
@pytest.mark.parametrize("threads", ["per_element", "all"])
def test_no_operand_goes_through_a_reshape_that_may_reorder(size, threads):
    body = "tl.store(a + i, f(b + i, tl.load(a + i)))"
    ttgir = code(bind(ATOM, threads=threads), body, "i32 i32", size=size)["ttgir"]
    reordered = re.findall(r"allow_reorder.* : (tensor<.*>) -> (tensor<.*>) loc", ttgir)
    assert "tt.gather" in ttgir
    assert all(source == result and "xi1," in source for source, result in reordered)


@pytest.mark.parametrize("threads", ["per_element", "all"])
def test_an_atomic_is_not_run_again_for_another_layout(threads):
    asm = code(bind(ATOM, threads=threads), "tl.store(a + i, f(b + i, 1))", "i32 i32", size=1024)
    assert asm["ptx"].count("atom.global") == 1024 // 128


def test_gluon_drops_copies_in_registers():
    asm = code(bind(ATOM, threads="per_element"), GLUON_COPIES, "i32 i32", "gluon")
    assert len(re.findall(r"@%p\d+ atom.global", asm["ptx"])) == 2 * 4


def test_gluon_takes_an_open_layout():
    body = (
        "j = tl.arange(0, 32)\nf(b + j, 1)\ntl.store(a + tl.set_auto_layout(j, i.type.layout), 0)"
    )
    ptx = code(bind(RED, threads="per_element"), body, "i32 i32", "gluon", 32)["ptx"]
    assert len(re.findall(r"@%p\d+ red.global", ptx)) == 1


def test_one_thread_of_a_gluon_worker():
    worker = module_from(GLUON_WORKER, gluon=gluon, gl=gl, f=bind(RED, threads="one"))
    assert re.search(r"inline_asm.*tensor<64xi32", compiled(worker.kernel, "i32 i32").asm["ttgir"])


def test_a_gluon_shared_buffer_is_an_address():
    f = bind("mbarrier.arrive.shared.b64 _, [bar];", threads="one")
    body = "f(tl.allocate_shared_memory(tl.int64, [1], tl.SwizzledSharedLayout(1, 1, 1, [0])))"
    if hasattr(gl, "inline_asm"):
        assert re.search(r"@%p\d+ mbarrier.arrive", code(f, body, language="gluon")["ptx"])
    else:
        with pytest.raises(CompilationError, match="cannot pass a memory descriptor"):
            code(f, body, language="gluon")


WAYS_TO_NAME = {
    "global": lambda f: compiled(kernel(MAP, f=f)),
    "constexpr global": lambda f: compiled(kernel(MAP, f=tl.constexpr(f))),
    "attribute": lambda f: compiled(kernel(MAP.replace("f(", "m.f("), m=module_from("", f=f))),
    "closure": lambda f: compiled(closure_over(f)),
    "argument": lambda f: compiled(takes_a_snippet, constants={"f": f}),
    "gluon": lambda f: compiled(kernel(MAP, "gluon", f=f)),
}


def closure_over(f):
    @triton.jit
    def closure(a, b):
        tl.store(b, f(tl.load(a)))

    return closure


@triton.jit
def passes_it_on(x, f: tl.constexpr):
    return f(x)


@triton.jit
def takes_a_snippet(a, b, f: tl.constexpr):
    tl.store(b, passes_it_on(tl.load(a), f))


@pytest.mark.parametrize("way", WAYS_TO_NAME)
def test_the_disk_cache_follows_the_snippet(way):
    first, second, again = (
        WAYS_TO_NAME[way](bind(f"{name}.approx.f32 d, x;")) for name in ("sin", "cos", "sin")
    )
    assert "sin.approx" in first.asm["ptx"] and "cos.approx" in second.asm["ptx"]
    assert first.hash == again.hash


def test_the_disk_cache_follows_the_choices():
    choices = [{}, {"threads": "one"}, {"threads": "all"}, {"pack": 1}, {"dtypes": tl.uint32}]
    assert len({bind(ATOM, **choice).cache_key for choice in choices}) == len(choices)


SHUFFLE = "shfl.sync.idx.b32 d, x, 0, 31, -1;"
REFUSALS = [
    ("add.f32 d, x, y;", {}, "f(i, 1.0)", "operand x: it takes f32, not s32"),
    ("add.s32 d, x, y;", {}, "f(i, i.to(tl.int64))", "operand y: it takes s32, not s64"),
    ("add.s32 d, x, y;", {}, "f(i, 1.5)", "operand y.*1.5 is not a s32"),
    ("add.s32 d, x, y;", {}, "f(i)", "y is missing"),
    ("add.s32 d, x, y;", {}, "f(i, i, i)", "3 are given"),
    ("add.s32 d, x, y;", {}, "f(i, z=i)", "no operand 'z'"),
    ("add.s32 d, x, y;", {}, "f(i, None)", "operand y: it takes a tensor"),
    ("add.s32 d, x, y;", {}, "f(i, (i, i))", "operand y: it takes one s32"),
    ("add.s32 d, x, y;", {}, "f(i, ())", "operand y: it takes one s32"),
    ("add.s32 d, x, y;", {}, "f(i, tl.arange(0, 8))", "operand y does not broadcast"),
    ("@p add.s32 d, d, 1;", {}, "f(i, i * 1.0)", "operand p: it takes pred, not f32"),
    ("neg.bf16x2 d, x;", {}, "f(i.to(tl.float16))", "it takes bf16x2, not f16"),
    ("add.f16x2 d, x, y;", {}, "f(i.to(tl.float16), i)", "operand y: .* 2 elements at once"),
    ("not.b32 d, x;", {}, "f(i.to(tl.float16))", "operand x: .*state `pack`"),
    ("popc.b32 d, x;", {"pack": 4}, "f(i.to(tl.uint8))", "operand d: .* holds 1 u32"),
    ("bar.sync n;", {}, "f(16)", "0 to 15, not 16"),
    ("lop3.b32 d, x, x, x, lut;", {}, "f(i, i)", "operand lut: it must be known"),
    ("st.global.v2.f32 [p], {v...};", {}, "f(a, (1.0, 2.0, 3.0))", "a tuple of 2"),
    ("ld.shared.f32 x, [p];", {}, "f(a)", "shared::cta address.*not a global one"),
    ("ld.global.f32 x, [p];", {}, "f(i)", "32 bits cannot hold; give a pointer"),
    ("tcgen05.fence::before_thread_sync;", {}, "f()", "not available on sm_90a"),
    ("@p neg.f16x2 x, x;", {}, "f(i.to(tl.float16), i < 3)", "operand p: .*give a scalar"),
    ("cvt.rn.satfinite.e2m1x2.f32 d, x, y;", {"pack": 2}, "f(i * 1.0)", "1 u8; give a value"),
    (TO_FP8, {}, "f(tl.zeros([1], tl.float32))", "2 elements at once, but the tensor has 1"),
    (TO_FP8, {}, "f(x=tl.load(a))", "y is missing"),
    (
        "red.global.add.noftz.f16x2 [p], v;", {"threads": "per_element"},
        "f(a.to(tl.int64) + i, i.to(tl.float16))", "some may be padding",
    ),
    (RED, {"threads": "one"}, "f(a + i, 1)", "would skip elements.*threads='per_element'"),
    (ATOM, {"threads": "one_per_warp"}, "f(a, 1)", "each warp its own old"),
    (SHUFFLE, {"threads": "one"}, "f(1)", "threads that shfl.sync.idx.b32 waits for"),
    ("st.global.f32 [p], x;", {}, "f(a, tl.load(a) + 1)", "st.global.f32 must not be repeated"),
    ("barrier.arrive 1, 64;", {"threads": "one"}, "f()", "waits for.*threads='one_warp'"),
    (
        "ld.global.s32 x, [p]; add.s32 x, x, 1; st.global.s32 [p], x;", {}, "f(a)",
        "st.global.s32 must not be repeated",
    ),
]  # fmt: skip


@pytest.mark.parametrize(("text", "choices", "body", "message"), REFUSALS)
def test_a_bad_call_is_refused_at_its_line(text, choices, body, message):
    with pytest.raises(CompilationError, match=message) as caught:
        code(bind(text, **choices), body)
    assert isinstance(caught.value.__cause__, PtxError)
    assert caught.value.node.lineno == 3


def test_the_ptx_version_is_checked():
    with pytest.raises(CompilationError, match=r"needs PTX 8\.3"):
        code(bind("ld.global.b128 x, [p];"), "f(a)", ptx_version=80)


def test_copies_across_blocks_are_refused():
    with pytest.raises(CompilationError, match="needs num_ctas=1"):
        code(bind(RED, threads="one"), "f(a, 1)", "i32 i32", num_ctas=2)


@pytest.mark.parametrize(
    ("choices", "message"),
    [
        ({"pack": 3}, "power of two"),
        ({"pack": True}, "power of two"),
        ({"threads": "first"}, "threads is 'per_element', "),
        ({"dtypes": "fp16"}, "not a dtype"),
        ({"dtypes": tl.float32}, "operand old: it takes s32, not f32"),
        ({"dtypes": (tl.int32, tl.int32)}, "2 entries"),
        ({"dtypes": {"olt": tl.int32}}, "did you mean old"),
    ],
)
def test_bad_choices_are_refused(choices, message):
    with pytest.raises(PtxError, match=message):
        bind(ATOM, **choices)


def test_a_call_outside_a_kernel_is_refused():
    with pytest.raises(PtxError, match="in a Triton or Gluon kernel"):
        bind(ptxasm.asm("not.b32 d, x;"))(1)
