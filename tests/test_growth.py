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


def _peak_bytes(work):
    gc.collect()
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def _guarded_blocks(count):
    return "@p { add.s32 a, a, 1; add.s32 b, b, 1; }" * count


def _branches_in_a_loop(count):
    branches = (f"@p{i} bra L{i}; add.s32 a, a, 1; L{i}:" for i in range(count))
    return f"again: {' '.join(branches)} @q bra again;"


def _exits_from_a_loop(count):
    return f"again: {' '.join(f'@p{i} bra end;' for i in range(count))} bra again; end:"


def _outputs(count):
    return "".join(f"mov.s32 a{i}, 1;" for i in range(count))


@pytest.mark.parametrize(
    "text", [_guarded_blocks, _branches_in_a_loop, _exits_from_a_loop, _outputs]
)
def test_memory_grows_in_step_with_the_text(text, monkeypatch):
    monkeypatch.setattr(limits, "CACHE_BYTES", 0)
    ptxasm.asm(text(1))
    short, long = (
        _peak_bytes(lambda n=n: ptxasm.asm(text(n)).render("cuda").code) for n in (250, 2000)
    )
    assert long < 12 * short


@pytest.mark.parametrize("dialect", ["llvm", "libnvvm", "mlir"])
def test_code_that_would_grow_as_the_square_of_its_outputs_has_a_limit(dialect):
    rendered = ptxasm.asm(_outputs(limits.OUTPUTS_IN_CODE + 1)).render(dialect)
    assert len(rendered.outputs) == limits.OUTPUTS_IN_CODE + 1
    with pytest.raises(ptxasm.PtxError, match="at most 2048 outputs"):
        _ = rendered.code
