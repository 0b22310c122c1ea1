"""Kernels that call `bind` themselves."""

from types import ModuleType

import numpy as np
import pytest
import triton
import triton.language as tl

from ptxasm import PtxError, asm
from ptxasm.hosts.triton import bind, simulate
from tools.generated import module_from
from tools.triton_kernels import LANGUAGES, kernel

X = np.arange(32, dtype=np.int32)
SOURCE = """
{before}

@triton.jit
def kernel(a, b, N: tl.constexpr = 1):
    i = tl.arange(0, 32)
    tl.store(b + i, {function}(tl.load(a + i)))
"""


@pytest.fixture(autouse=True)
def own_cache(tmp_path):
    with triton.knobs.cache.scope():
        triton.knobs.cache.dir = str(tmp_path)
        yield


def run(function, **constants):
    simulate(function)[(1,)](X, out := np.zeros_like(X), **constants)
    return list(out)


def module(function, before="", **names):
    source = SOURCE.format(function=function, before=before)
    return module_from(source, triton=triton, tl=tl, bind=bind, **names)


def library(**names):
    vars(made := ModuleType("library")).update(names)
    return made


@pytest.mark.parametrize("language", LANGUAGES)
def test_options_and_a_name_for_the_function(language):
    body = """
        f: tl.constexpr = bind("sub.s32 d, x, y;", parameters=("y", "x"), dtypes=tl.int32)
        x = tl.load(a + i)
        for n in tl.static_range(3):
            x = bind(f"add.s32 d, x, {n};")(x)
        tl.store(b + i, f(x, 100))
    """
    assert run(kernel(body, language, 32, bind=bind)) == list(97 - X)


def test_each_constexpr_argument_gets_its_own_asm():
    function = module('bind(f"add.s32 d, a, {N};")').kernel
    assert [run(function, N=n)[0] for n in (1, 2, 1)] == [1, 2, 1]


HELPER = "@triton.constexpr_function\ndef helper():\n    return {}".format
SOURCES = {
    "constexpr": ("bind(T)", "", tl.constexpr),
    "attribute": ("bind(T.text)", "", lambda text: library(text=text)),
    "constexpr attribute": ("bind(T.text)", "", lambda text: library(text=tl.constexpr(text))),
    "global of a helper": ("bind(helper())", HELPER("T"), str),
    "helper that binds": ("helper()", HELPER("bind(T['a'])"), lambda text: {"a": text}),
    "class": ("helper()", HELPER("bind(T.text)"), lambda text: type("T", (), {"text": text})),
    "snippet": ("bind(T)", "", lambda text: tl.constexpr(asm(text))),
}


@pytest.mark.parametrize("source", SOURCES)
def test_the_disk_cache_gives_no_stale_kernel(source):
    function, before, holder = SOURCES[source]
    for n in 1, 2:
        assert run(module(function, before, T=holder(f"add.s32 d, a, {n};")).kernel) == list(X + n)


def test_snippets_that_differ_only_in_their_order_are_told_apart():
    for order, expected in ("a b", X - 1), ("b a", 1 - X):
        snippet = tl.constexpr(asm("sub.s32 d, a, b;", parameters=order))
        body = "tl.store(b + i, bind(T)(tl.load(a + i), 1))"
        assert run(kernel(body, size=32, bind=bind, T=snippet)) == list(expected)


def test_text_that_changes_after_a_launch_is_an_error():
    own = module("bind(T.text)", T=library(text="neg.s32 d, a;"))
    assert run(own.kernel) == list(-X)
    own.T.text = "not.b32 d, a;"
    with pytest.raises((PtxError, RuntimeError), match="text"):
        run(own.kernel)


def test_other_kernels_keep_their_keys():
    keys = {module("tl.abs(T.n) * abs", T=library(n=n), abs=1).kernel.cache_key for n in (1, 2)}
    assert len(keys) == 1


@pytest.mark.parametrize(
    ("function", "message"), [("bind(i)", "an op or text"), ('bind("ad.s32 d, a, 1;")', "ad.s32")]
)
def test_errors_point_into_the_kernel(function, message):
    with pytest.raises(triton.CompilationError, match=message) as caught:
        run(module(function).kernel)
    assert isinstance(caught.value.__cause__, PtxError)
