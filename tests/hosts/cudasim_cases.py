"""Bound snippets in Numba's own simulator. test_numba_cudasim.py runs these with it switched on."""

import numpy as np
import pytest
from numba import cuda
from numpy.testing import assert_array_equal

from ptxasm import PtxError
from ptxasm.hosts.numba import address_of, bind, configure, simulate, zeros
from tests.hosts import result_cases
from tools.generated import module_from

LANES = np.arange(32)


def test_guards_shared_memory_and_addresses():
    store, load = bind("st.shared.u32 [a], x;"), bind("@p ld.shared.u32 x, [a];")
    generic, thread = bind("ld.u32 x, [a];"), bind("mov.u32 d, %tid.x;")
    converted = bind("cvta.to.shared.u64 $s, a; cvt.u32.u64 $t, $s; ld.shared.u32 x, [$t];")

    @cuda.jit(device=True)
    def mirrored(shared, i):
        return load(7, address_of(shared, "shared") + 4 * (31 - i), p=i & 2)

    @cuda.jit
    def kernel(given, out):
        shared, i = cuda.shared.array(32, np.uint32), thread()
        store(shared[i:], given[i])
        cuda.syncthreads()
        out[0, i] = mirrored(shared, i)
        out[1, i] = generic(shared[i ^ 1 :]) + generic(given[i:])
        out[2, i] = converted(shared[i ^ 2 :])

    given, out = np.arange(100, 132, dtype=np.uint32), np.zeros((3, 32))
    kernel[1, 32](given, out)
    expected = [np.where(LANES & 2, given[::-1], 7), given[LANES ^ 1] + given, given[LANES ^ 2]]
    assert_array_equal(out, expected)


def test_guarded_atomics_beside_numbas_own():
    ticket = bind("@p atom.global.add.u32 old, [a], 1;")

    @cuda.jit
    def kernel(counter, out):
        i = cuda.grid(1)
        out[i] = ticket(999, counter, i % 2) if i < 48 else cuda.atomic.add(counter, 0, 1)

    kernel[2, 32](counter := np.zeros(1, np.uint32), out := np.zeros(64, np.uint32))
    assert counter[0] == 40 and sorted(out) == [*range(40), *[999] * 24]


def test_each_kind_of_value():
    add, clamp = bind("add.rn.f16x2 d, x, y;", dtypes=np.float16), bind("cvt.rzi.s8.f32 d, a;")
    low, less = bind("xor.b32 d, x, 1;"), bind("setp.lt.f32 p, a, b;")
    step = bind("add.f32 acc[0], acc[0], x; add.f32 acc[1], acc[1], acc[0];")

    @cuda.jit
    def kernel(halves, out):
        out[0], out[1] = add((halves[0], halves[1]), (0.5, halves[0]))
        out[2], out[3], out[4] = clamp(-300.5), low(2**70 + 2**40 + 6), less(out[0], 3)
        out[5] = step(step(zeros(2), 2), halves[1] * np.float32(1))[1]

    kernel[1, 1](np.float16([1, 4]), out := np.zeros(6))
    assert out.tolist() == [1.5, 5, -128, 7, 1, 8]


# Here a thread's index is a literal, so a call with one is typed as for a literal.
@pytest.mark.parametrize("name", [k for k, c in result_cases.CASES.items() if "n," not in c.call])
def test_a_result_has_its_type_or_is_refused(name):
    def expect(value, dtype):
        assert type(value) is dtype

    case = result_cases.CASES[name]
    f = bind(case.what, dtypes=case.dtypes and result_cases.NUMPY[case.dtypes])
    body = result_cases.body(case, "numba").replace("\n", "; ")
    source = f"def kernel(a, b):\n    i = cuda.threadIdx.x; {body}"
    kernel = cuda.jit(module_from(source, cuda=cuda, np=np, f=f, expect=expect).kernel)[1, 128]
    a, b = result_cases.source_values(case), np.zeros(128, result_cases.NUMPY[case.stored])
    is_collective = ".sync" in f.snippet.render("ptx").code
    if case.expected and not is_collective:
        kernel(a, b)
        assert_array_equal(b, case.expected(a))
    else:
        with pytest.raises(PtxError, match="`simulate`" if is_collective else case.result):
            kernel(a, b)


@pytest.mark.parametrize(
    ("text", "call", "message"),
    [
        ("bar.sync 0;", "f()", "bar.sync needs.*`simulate`"),
        ("cp.async.ca.shared.global [s], [g], 4;", "f(shared, x)", "cp.async.*`simulate`"),
        ("mov.u32 d, %smid;", "y = f()", "%smid needs"),
        ("st.shared.u32 [a], 1;", "f(x)", "operand a: .* not in shared memory"),
        ("st.global.u32 [a], 1;", "f(shared)", "operand a: .* is in shared memory"),
        ("st.global.u32 [a+16], 1;", "f(x)", "of an array, which has"),
        ("st.shared.u32 [a+16], 1;", "f(shared)", "of an array, which has"),
        ("add.u32 x, x, 1;", "f(x[0])", "that result is lost"),
        ("add.f32 d, a, a;", "y = f(x[0])", "operand a: it takes f32, not u32"),
        ("add.f32 d, a, a;", "y = f(object())", "no type for"),
    ],
)
def test_a_call_is_refused(text, call, message):
    source = f"def kernel(x):\n    shared = cuda.shared.array(4, np.uint32)\n    {call}"
    kernel = cuda.jit(module_from(source, cuda=cuda, np=np, f=bind(text)).kernel)
    with pytest.raises(PtxError, match=message):
        kernel[1, 1](np.zeros(4, np.uint32))


def test_what_needs_a_launch_or_a_compiler_says_so():
    with pytest.raises(PtxError, match="inside a @cuda"):
        zeros(2)
    for function in configure, simulate:
        with pytest.raises(PtxError, match="unset NUMBA_ENABLE_CUDASIM"):
            function(print)
