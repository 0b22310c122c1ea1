"""Compile time of 100 bound calls in Triton and Gluon: python -m benchmarks.hosts_triton"""

from __future__ import annotations

import tempfile
from functools import partial

from triton import knobs

from benchmarks.bound_calls import Ratios, compile_time_ratios, report
from ptxasm.hosts.triton import bind
from tools.triton_kernels import LANGUAGES, compiled, kernel

_BY_HAND = (
    'x = tl.inline_asm_elementwise("{opcode} $0, $1, $2;", "=r,r,r", [x, y], tl.int32, True, 1)'
)


def _compile(language: str, lines: str, **names: object) -> None:
    body = f"x, y = tl.load(a + i), tl.load(b + i)\n{lines}\ntl.store(b + i, x)"
    with tempfile.TemporaryDirectory() as folder, knobs.cache.scope():
        knobs.cache.dir = folder
        compiled(kernel(body, language, 128, **names), "i32 i32")


def ratios() -> dict[str, Ratios]:
    return {
        f"{language.title()} compile time": compile_time_ratios(
            bind, partial(_compile, language), _BY_HAND
        )
        for language in LANGUAGES
    }


if __name__ == "__main__":
    report(ratios)
