"""A choice of threads keeps the program's meaning: in the PTX, and in the values of a run."""

import json
import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pytest
from triton.compiler import CompilationError
from triton.experimental import gluon
from triton.experimental.gluon import language as gl

from ptxasm import PtxError
from ptxasm.hosts.triton import bind
from tests.hosts.triton_cases import GLUON_WORKER, MAP, RED, empty_cache  # noqa: F401
from tools.generated import module_from
from tools.triton_kernels import LANGUAGES, compiled, kernel

both_languages = pytest.mark.parametrize("language", LANGUAGES)

STORE = "st.global.cs.s32 [p], x;"
SHUFFLED_SUM = """
    ld.global.cv.s32 $x, [p];
    shfl.sync.bfly.b32 $y, $x, 1, 31, -1;
    add.s32 $x, $x, $y;
    st.global.cs.s32 [p], $x;
"""
SPIN = """{
    .reg .pred early; .reg .s32 seen;
    again: ld.acquire.gpu.global.s32 seen, [p]; setp.ne.s32 early, seen, turn; @early bra again;
}"""
RELEASE = "red.release.gpu.global.add.s32 [p], 1;"
INIT = "mbarrier.init.shared.b64 [bar], 1;"
ELECTED = "elect.sync _|$first, -1; @$first red.global.add.s32 [p], 1;"

_EVENTS = re.compile(
    r"^\s*(@\S+ )?(bar\.sync|barrier\.cluster\.wait|st\.global(?:\.cs)?|st\.release|red|atom"
    r"|ld\.acquire|mbarrier\.\w+|fence|griddepcontrol|cp\.async\.wait_all)\b",
    re.MULTILINE,
)


def events(ptx):
    """Barriers and accesses in their order. A guard shows as `@`, but not on `tl.store`."""
    found = _EVENTS.findall(ptx)
    return " ".join("@" * bool(guard and name != "st.global") + name for guard, name in found)


class Program(NamedTuple):
    """A kernel on int32 arrays. `a` is random and `b` starts as zeros."""

    snippets: dict
    body: str
    #: A pattern for `events`.
    events: str
    #: The start of `b`, from `a`.
    expected: Callable
    size: int = 32
    programs: int = 1
    languages: tuple = LANGUAGES

    def kernel(self, language):
        bound = {name: bind(text, threads=t) for name, (text, t) in self.snippets.items()}
        return kernel(self.body, language, self.size, **bound)


def sums_stored(rows, columns, *, in_place=True):
    body = f"""
        x = tl.load(a + i[:, None] * {columns} + tl.arange(0, {columns})[None, :])
        f(b + i, {"tl.load(b + i) + " * in_place}tl.sum(x, 1))
    """
    stores = " ".join(["st.global.cs"] * (rows // 128))
    return Program(
        {"f": (STORE, None)}, body, rf"^(bar.sync )*{stores}$",
        lambda a: a[: rows * columns].reshape(rows, columns).sum(1), rows, languages=("triton",),
    )  # fmt: skip


PROGRAMS = {
    "a store beside a shuffle": Program(
        {"f": (SHUFFLED_SUM, None), "sync": ("bar.sync 0;", None)},
        "tl.store(b + i, tl.load(a + i))\nsync()\nf(b + i)",
        r"st.global bar.sync (bar.sync )*st.global.cs$", lambda a: a[:32] + a[np.arange(32) ^ 1],
    ),
    "a store beside a warp's barrier": Program(
        {"f": (STORE + "bar.warp.sync -1;", None)}, "f(b + i, tl.load(b + i) + tl.load(a + i))",
        r"bar.sync st.global.cs bar.sync$", lambda a: a[:64], size=64,
    ),
    "sums of rows": sums_stored(128, 64, in_place=False),
    "sums added in place": sums_stored(256, 16),
    "a constant is stored once": Program(
        {"f": (STORE, None), "g": (RED, "one")}, "f(b, 5)\ng(b, tl.load(a))",
        r"^@st.global.cs @red$", lambda a: a[:1] + 5,
    ),
    "a semaphore": Program(
        {"wait": (SPIN, "one"), "signal": (RELEASE, "one")},
        """
        wait(b + 128, tl.program_id(0))
        tl.store(b + i, tl.load(b + i) * 2 + tl.load(a + i))
        signal(b + 128)
        """,
        r"^ld.acquire bar.sync st.global bar.sync @red$",
        lambda a: np.append(a[:128] * 15, 4), size=128, programs=4,
    ),
    "a flag for each element": Program(
        {"f": ("st.release.gpu.global.s32 [p], 1;", None)},
        "tl.store(b + i, tl.load(a + i))\nf(b + 128 + (i ^ 127))",
        r"^st.global bar.sync (bar.sync )*st.release$",
        lambda a: np.append(a[:128], np.ones(128)), size=128,
    ),
    "the last program adds up": Program(
        {"f": ("atom.acq_rel.gpu.global.add.s32 old, [p], 1;", "one")},
        """
        tl.store(b + 256 + tl.program_id(0) * 128 + i, tl.load(a + tl.program_id(0) * 128 + i))
        if f(b + 128) == 1:
            tl.store(b + i, tl.load(b + 256 + (i ^ 127)) + tl.load(b + 384 + (i ^ 127)))
        """,
        r"^st.global bar.sync @atom bar.sync",
        lambda a: np.append((a[:128] + a[128:256])[::-1], 2), size=128, programs=2,
    ),
    "an elected lane of one warp": Program(
        {"f": (ELECTED, "one_warp")}, "f(b)", r"^@red$", lambda a: [1, 0]
    ),
}  # fmt: skip
each_program = pytest.mark.parametrize(
    ("name", "language"), [(name, it) for name in PROGRAMS for it in PROGRAMS[name].languages]
)


def ptx_of(text, threads, body, language="triton", size=32, types="i32 i32", **options):
    function = kernel(body, language, size, f=bind(text, threads=threads))
    return compiled(function, types, **options).asm["ptx"]


def refusal(*call, **options):
    with pytest.raises(CompilationError) as caught:
        ptx_of(*call, **options)
    assert isinstance(caught.value.__cause__, PtxError)
    return str(caught.value.__cause__)


def advised(message):
    return re.findall(r"threads='(\w+)'", message.partition("; ")[2])


@each_program
def test_a_program_has_its_guards_and_barriers(name, language):
    program = PROGRAMS[name]
    ptx = compiled(program.kernel(language), "i32 i32").asm["ptx"]
    assert re.search(program.events, events(ptx))
    if "beside" in name:  # The whole snippet is skipped by the warps that hold copies.
        assert re.search(r"@!%p\d+ bra[^}]*st.global.cs", ptx)


@pytest.mark.parametrize("name", [name for name in PROGRAMS if name.startswith("sums")])
def test_no_two_threads_hold_an_element_of_a_stored_sum(name):
    ttgir = compiled(PROGRAMS[name].kernel("triton"), "i32 i32").asm["ttgir"]
    layout = re.search(r"inline_asm.*-> tensor<\w+, (.*)>", ttgir)[1]
    blocked = re.search(r"#blocked\d*", layout)[0]
    threads = re.search(rf"{blocked} = .*PerWarp = (\[.*?\]), warpsPerCTA = (\[.*?\])", ttgir)
    sliced = re.findall(r"dim = (\d)", layout)
    assert all(json.loads(counts)[int(axis)] == 1 for counts in threads.groups() for axis in sliced)


@each_program
def test_a_program_equals_numpy(device, name, language):
    program = PROGRAMS[name]
    a = np.random.default_rng(0).integers(-1000, 1000, 8192, np.int32)
    b = np.zeros(512, np.int32)
    device.triton(program.kernel(language), a.copy(), b, grid=(program.programs,))
    expected = program.expected(a)
    np.testing.assert_array_equal(b[: len(expected)], expected)


@both_languages
@pytest.mark.parametrize(
    ("text", "threads", "body", "expected"),
    [
        ("fence.acq_rel.gpu;", "one", "f()", "bar.sync @fence bar.sync"),
        ("griddepcontrol.wait;", "one_warp", "f()", "@griddepcontrol bar.sync"),
        ("cp.async.wait_all;", "one_per_warp", "f()", "@cp.async.wait_all bar.sync"),
        ("mbarrier.arrive.shared.b64 _, [bar];", "one", "f(64)", "bar.sync @mbarrier.arrive"),
        (INIT, "one", "f(64)", "bar.sync @mbarrier.init bar.sync"),
        (RED, "one", "f(b, 1)", "@red"),
        (RELEASE, "all", "f(b)", "red"),
        ("ld.acquire.gpu.global.s32 x, [p];", None, "f(b)", "ld.acquire"),
    ],
)
def test_barriers_stand_only_where_some_threads_act_for_all(
    text, threads, body, expected, language
):
    assert events(ptx_of(text, threads, body, language)) == expected


def test_a_gluon_worker_meets_at_its_own_barrier():
    f = bind("red.release.gpu.global.add.s32 [p], v;", threads="one")
    ptx = compiled(module_from(GLUON_WORKER, gluon=gluon, gl=gl, f=f).kernel, "i32 i32").asm["ptx"]
    number, count = re.findall(
        r"bar\S*\.sync\S*\s+(\d+)(?:, (\d+))?;", ptx.split("red.release")[0]
    )[-1]
    assert number not in "01" and count == "64"


def test_a_gluon_cluster_meets_before_one_thread_releases():
    if hasattr(gl, "barrier"):
        ptx = ptx_of(RELEASE, "one", "f(b)", "scalar gluon", num_ctas=2)
        assert "barrier.cluster.wait @red" in events(ptx)
    else:
        assert "barrier for the cluster" in refusal(
            RELEASE, "one", "f(b)", "scalar gluon", num_ctas=2
        )


@both_languages
@pytest.mark.parametrize(
    ("text", "body", "size", "advice"),
    [
        (RED, "f(b, 1)", 32, ["one"]),
        (RED, "f(b + i, 1)", 32, ["per_element"]),
        (ELECTED, "f(b)", 32, ["one_warp"]),
        (INIT, "f(64)", 32, ["one"]),
        ("mbarrier.inval.shared.b64 [bar];", "f(64)", 32, ["one"]),
        ("mbarrier.init.b64 [bar], 1;", "f(tl.load(a).to(tl.int64))", 32, ["one"]),
        ("bar.arrive 1, 256;", "f()", 32, ["one_warp", "all"]),
        (STORE + "bar.warp.sync -1;", "f(b, tl.load(b) + 1)", 32, []),
        (STORE + "bar.sync 0;", "f(b + i, i)", 32, []),
        (SHUFFLED_SUM, "f(b + i)", 16, []),
    ],
)
def test_what_would_be_repeated_is_refused_with_safe_advice(text, body, size, advice, language):
    message = refusal(text, None, body, language, size)
    assert "must not be repeated" in message and advised(message) == advice
    assert advice or "in a snippet of its own" in message
    for threads in advice:
        ptx_of(text, threads, body, language, size)


@pytest.mark.parametrize("threads", [None, "one"])
@pytest.mark.parametrize("text", [RELEASE, "st.global.s32 [p], 1;"])
def test_a_triton_cluster_is_not_advised_to_repeat(text, threads):
    message = refusal(text, threads, "f(b)", num_ctas=2)
    assert advised(message) == [] and "compile with num_ctas=1" in message


def test_one_thread_cannot_set_up_the_barriers_of_a_cluster():
    assert "other blocks" in refusal(INIT, "one", "f(64)", "scalar gluon", num_ctas=2)


@both_languages
def test_a_store_to_each_threads_own_address_is_not_cut_to_one(language):
    thread = "tl.inline_asm_elementwise('mov.u32 $0, %tid.x;', '=r', [], tl.int32, True, 1)"
    assert advised(refusal(STORE, None, f"f(b + {thread}, 1)", language)) == ["one", "all"]


@both_languages
@pytest.mark.parametrize(
    "text",
    [
        "bar.sync 0;",
        "barrier.sync 1, 128;",
        "barrier.cluster.arrive; barrier.cluster.wait;",
        "wgmma.fence.sync.aligned;",
        "setmaxnreg.inc.sync.aligned.u32 232;",
    ],
)
def test_one_warp_cannot_run_what_needs_several(text, language):
    message = refusal(text, "one_warp", "f()", language)
    assert "would leave out threads" in message and advised(message) == ["all"]


def test_one_warp_can_meet_itself():
    assert "@bar.sync" in events(ptx_of("bar.sync 1, 32;", "one_warp", "f()"))


def packed_tanh(language, size):
    return kernel(MAP, language, size, f=bind("tanh.approx.f16x2 d, x;", threads="per_element"))


@both_languages
def test_a_packed_call_takes_per_element(language):
    assert "tanh.approx.f16x2" in compiled(packed_tanh(language, 32), "fp16 fp16").asm["ptx"]


@both_languages
@pytest.mark.parametrize("size", [2, 32, 512])
def test_a_packed_call_per_element_equals_numpy(device, language, size):
    a, b = np.linspace(-2, 2, size, dtype=np.float16), np.zeros(size, np.float16)
    device.triton(packed_tanh(language, size), a, b)
    np.testing.assert_allclose(b, np.tanh(a), rtol=0, atol=2e-3)


MMA = "mma.sync.aligned.m16n8k8.row.col.f16.f16.f16.f16 {acc...}, {x, x}, {x}, {acc...};"


@both_languages
@pytest.mark.parametrize(
    ("text", "threads", "call", "lost"),
    [
        (MMA, None, "f((i, i), i)", "acc"),
        ("add.s32 x, x, 1;", None, "f(i)", "x"),
        ("st.global.s32 [p], x; add.s32 x, x, 1;", None, "f(b + i, i)", "x"),
        ("add.s32 x, x, 1; st.global.s32 [p], x;", None, "f(i, b + i)", None),
        ("@q atom.global.add.s32 old, [p], 1;", "per_element", "f(0, b + i, i < 3)", None),
    ],
)
def test_an_updated_operand_is_not_dropped(text, threads, call, lost, language):
    ptx_of(text, threads, f"_ = {call}", language)
    if lost:
        assert f"returns a new {lost}" in refusal(text, threads, call, language)
    else:
        assert re.search("st.global|atom", ptx_of(text, threads, call, language))
