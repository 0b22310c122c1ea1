"""Memory and work stay in proportion to the input, and what is dropped is let go."""

import gc
import tracemalloc

import pytest

import ptxasm
from ptxasm import limits
from ptxasm.cache import Cache


def test_a_cache_starts_anew_when_full_and_skips_what_could_never_fit():
    cache = Cache()
    for key in "abc":
        assert cache.remember(key, key.upper(), limits.CACHE_BYTES // 2) == key.upper()
    cache.remember("d", "D", limits.CACHE_BYTES + 1)
    assert cache == {"c": "C"}


@pytest.mark.parametrize(
    "line",
    [
        "add.s32 a{i}, b{i}, {k};",
        "add.s32 a, a, {k}{i};",
        "ld.global.v4.f32 {{w{i}, x{i}, y{i}, z{i}}}, [p+{k}];",
    ],
)
def test_dropped_snippets_are_let_go(line, monkeypatch):
    monkeypatch.setattr(limits, "CACHE_BYTES", 500_000)
    texts = ["".join(line.format(i=i, k=k) for i in range(100)) for k in range(1, 41)]
    ptxasm.asm(texts.pop()).render()
    tracemalloc.start()
    try:
        for text in texts:
            ptxasm.asm(text).render()
        gc.collect()
        held = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert held < 4 * limits.CACHE_BYTES
