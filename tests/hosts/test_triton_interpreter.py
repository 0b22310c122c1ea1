"""Under Triton's interpreter a bound snippet gives what it gives when compiled."""

import re

import numpy as np
import pytest
import triton.language as tl
from triton.runtime.errors import InterpreterError

from ptxasm import PtxError
from ptxasm.hosts.triton import bind, simulate
from tests.hosts import result_cases
from tests.hosts.test_packed_calls import PACKED
from tests.hosts.triton_cases import ATOM, CASES, MAP, NUMPY, RED
from tools.interpreted import InterpretedTensor
from tools.triton_kernels import kernel

NEED_THREADS = {"shuffled floats", "one", "one_per_warp", "one_warp", "all"}


@pytest.fixture(autouse=True)
def interpreting(monkeypatch):
    monkeypatch.setenv("TRITON_INTERPRET", "1")


def run(function, *arrays, grid=(1,), **options):
    function[grid](*map(InterpretedTensor, arrays), **options)


def refusal(body, f, size=128, **options):
    with pytest.raises(InterpreterError) as caught:
        run(kernel(body, size=size, f=f), *np.zeros((2, size), np.int32), **options)
    assert isinstance(caught.value.__cause__, PtxError)
    return str(caught.value.__cause__)


@pytest.mark.parametrize("name", [name for name in CASES if name not in NEED_THREADS])
def test_a_case_equals_numpy(name):
    case, random = CASES[name], np.random.default_rng(0)
    source, result = (NUMPY[type] for type in case.types.split())
    is_float = np.issubdtype(source, np.floating)
    numbers = random.normal(size=case.size) if is_float else random.integers(-999, 999, case.size)
    a = numbers.astype(source)
    run(case.kernel("triton"), a.copy(), b := np.zeros(2 * case.size + 128, result))
    expected = case.expected(a)
    np.testing.assert_allclose(b[: len(expected)], expected, rtol=0, atol=case.tolerance)
    assert not b[len(expected) :].any()


@pytest.mark.parametrize("name", PACKED)
def test_a_packed_call_equals_numpy(name):
    case = PACKED[name]
    source, result = (NUMPY[type] for type in case.types.split())
    a, b = np.random.default_rng(0).integers(-8, 9, 512).astype(source), np.zeros(512, result)
    run(case.kernel(), a, b)
    np.testing.assert_array_equal(b, case.expected(a))


@pytest.mark.parametrize("name", result_cases.CASES)
def test_a_result_has_its_type_or_is_refused(name):
    case = result_cases.CASES[name]
    f = bind(case.what, dtypes=case.dtypes and eval(result_cases.spelled(case.dtypes, "triton")))
    a, b = result_cases.source_values(case), np.zeros(128, result_cases.NUMPY[case.stored])
    function = kernel(result_cases.body(case, "triton"), size=128, f=f)
    is_collective = ".sync" in f.snippet.render("ptx").code
    if case.expected and not is_collective:
        run(function, a, b)
        np.testing.assert_array_equal(b, case.expected(a))
    else:
        with pytest.raises(InterpreterError) as caught:
            run(function, a, b)
        assert isinstance(caught.value.__cause__, PtxError)
        caught.match("`simulate`" if is_collective else case.result.replace("'", r"\\?'"))


def test_guarded_atomics_of_several_programs_on_two_axes():
    body = """
        at = i[:, None] * 2 + tl.arange(0, 2)[None, :]
        old = f(-1, b + at % 3, program() + 1, at < 10)
        tl.store(a + tl.program_id(0) * 16 + at, old)
    """
    f = bind("@p atom.global.add.s32 old, [to], n;", threads="per_element")
    function = kernel(body, size=8, f=f, program=bind("mov.u32 d, %ctaid.x;", dtypes=tl.int32))
    run(function, a := np.zeros((2, 16), np.int32), b := np.zeros(3, np.int32), grid=(2,))
    assert b.tolist() == [12, 9, 9] and (a[:, 10:] == -1).all()
    assert sorted(a[:, :10:3].ravel()) == [0, 1, 2, 3, 4, 6, 8, 10]


def test_an_address_may_be_an_integer():
    body = "tl.store(b + i, f((a + 127).to(tl.int64) - 4 * i))"
    function = kernel(body, size=128, f=bind("ld.global.s32 x, [p];"))
    run(function, a := np.arange(128, dtype=np.int32), b := np.zeros_like(a))
    np.testing.assert_array_equal(b, a[::-1])


def test_a_kernel_may_bind():
    body = 'tl.store(b + i, bind("brev.b32 d, x;")(i))'
    run(kernel(body, size=2, bind=bind), *(out := np.zeros((2, 2), np.int32)))
    assert out[1].tolist() == [0, -(2**31)]


@pytest.mark.parametrize(
    ("text", "threads", "body", "message"),
    [
        ("shfl.sync.bfly.b32 d, x, 1, 31, -1;", None, MAP, "shfl.sync.bfly.b32 needs.*`simulate`"),
        ("bar.sync 0;", "all", "f()", "bar.sync needs.*`simulate`"),
        ("mov.u32 d, %laneid;", None, "x = f()", "%laneid needs.*`simulate`"),
        ("mbarrier.init.shared.b64 [p], 1;", "one", "f(64)", "mbarrier.init.*`simulate`"),
        (RED, "all", "f(b, 1)", "threads='all' needs.*`simulate`"),
        (ATOM, None, "x = f(b + i, 1)", "must not be repeated"),
        ("add.s32 x, x, 1;", None, "f(i)", "returns a new x"),
        ("add.f32 d, x, x;", None, MAP, "operand x: it takes f32, not s32"),
        ("st.global.s32 [p], x;", None, "f(b + i + 1, i)", "of an array, which has"),
        ("ld.global.v2.s32 {x...}, [p];", None, "x = f(a + i)", "no multiple of 8"),
    ],
)
def test_a_call_is_refused(text, threads, body, message):
    assert re.search(message, refusal(body, bind(text, threads=threads)))


def test_all_threads_are_known_where_each_element_has_one():
    function = kernel("f(b + i, i)", size=128, f=bind(RED, threads="all"))
    run(function, *(out := np.zeros((2, 128), np.int32)))
    np.testing.assert_array_equal(out[1], np.arange(128))
    assert "`simulate`" in refusal("f(b + i, i)", bind(RED, threads="all"), num_warps=8)


def test_simulate_needs_a_compiled_kernel():
    with pytest.raises(PtxError, match="unset TRITON_INTERPRET"):
        simulate(kernel("pass"))
