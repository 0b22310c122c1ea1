"""The kernels of test_triton.py, run and compared with NumPy."""

import numpy as np
import pytest
from triton.experimental import gluon
from triton.experimental.gluon import language as gl

from ptxasm.hosts.triton import bind
from tests.hosts.triton_cases import (
    AFTER_REDUCTION,
    ATOM,
    CASES,
    GLUON_COPIES,
    GLUON_WORKER,
    NUMPY,
    RED,
    empty_cache,  # noqa: F401
)
from tools.generated import module_from
from tools.triton_kernels import LANGUAGES, kernel


def run(device, function, types, size, **options):
    """Random input `a`, and `b` after the kernel."""
    source, result = (NUMPY[type] for type in types.split())
    random = np.random.default_rng(0)
    if np.issubdtype(source, np.floating):
        a = random.normal(size=size).astype(source)
    else:
        a = random.integers(-1000, 1000, size).astype(source)
    b = np.zeros(2 * size + 128, result)
    device.triton(function, a.copy(), b, **options)
    return a, b


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("language", LANGUAGES)
def test_a_case_equals_numpy(device, name, language):
    case = CASES[name]
    a, b = run(device, case.kernel(language), case.types, case.size)
    expected = case.expected(a)
    np.testing.assert_allclose(b[: len(expected)], expected, rtol=0, atol=case.tolerance)
    assert not b[len(expected) :].any()


@pytest.mark.parametrize("warps", [1, 4, 16])
def test_each_sum_of_a_row_is_added_once(device, warps):
    function = kernel(AFTER_REDUCTION, size=128, f=bind(ATOM, threads="per_element"))
    a, b = run(device, function, "i32 i32", 128 * 64, num_warps=warps)
    np.testing.assert_array_equal(b[:128], a.reshape(128, 64).sum(1))
    np.testing.assert_array_equal(b[128 : 128 + len(a)], a)


def test_copies_in_registers_lanes_and_warps_count_once(device):
    a, b = run(
        device, kernel(GLUON_COPIES, "gluon", f=bind(ATOM, threads="per_element")), "i32 i32", 16
    )
    np.testing.assert_array_equal(b[:32], np.concatenate([a + 1, a]))


@pytest.mark.parametrize(("threads", "count"), [("one", 1), ("one_per_warp", 2), ("one_warp", 32)])
def test_a_gluon_worker_counts_its_own_threads(device, threads, count):
    worker = module_from(GLUON_WORKER, gluon=gluon, gl=gl, f=bind(RED, threads=threads))
    assert run(device, worker.kernel, "i32 i32", 1)[1][0] == count


@pytest.mark.parametrize("size", [16, 128, 512, 2048])
@pytest.mark.parametrize("language", LANGUAGES)
def test_each_element_keeps_its_address_value_and_result(device, language, size):
    body = f"""
        x = tl.load(a + i)
        f(b + i, x)
        tl.store(b + {size} + i, f(b + i, x * 2) + x)
    """
    function = kernel(body, language, size, f=bind(ATOM, threads="per_element"))
    a, b = run(device, function, "i32 i32", size)
    np.testing.assert_array_equal(b[: 2 * size], np.concatenate([3 * a, 2 * a]))


def test_all_threads_keep_their_elements_too(device):
    body = "x = tl.load(a + i)\nf(b + i, x)\ntl.store(b + 512 + i, f(b + i, 1) + x)"
    a, b = run(device, kernel(body, f=bind(ATOM, threads="all")), "i32 i32", 512)
    np.testing.assert_array_equal(b[:1024], np.concatenate([a + 1, 2 * a]))


@pytest.mark.parametrize("size", [16, 64, 256])
@pytest.mark.parametrize("text", [RED, "st.global.s32 [p], x;"])
def test_each_sum_of_a_column_lands_once(device, text, size):
    body = f"f(b + i, tl.sum(tl.load(a + tl.arange(0, 32)[:, None] * {size} + i[None, :]), 0))"
    threads = "per_element" if text is RED else None
    a, b = run(device, kernel(body, size=size, f=bind(text, threads=threads)), "i32 i32", 32 * size)
    np.testing.assert_array_equal(b[:size], a.reshape(32, size).sum(0))


@pytest.mark.parametrize("size", [32, 512])
@pytest.mark.parametrize("language", LANGUAGES)
def test_a_store_puts_each_loaded_element_in_its_place(device, language, size):
    function = kernel("f(b + i, tl.load(a + i))", language, size, f=bind("st.global.s32 [p], x;"))
    a, b = run(device, function, "i32 i32", size)
    np.testing.assert_array_equal(b[:size], a)
