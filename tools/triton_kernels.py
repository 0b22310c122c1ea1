"""A few lines as a Triton or Gluon kernel, compiled without a GPU."""

from __future__ import annotations

import textwrap

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon._runtime import GluonASTSource

from tools.generated import module_from

VERSION = tuple(map(int, triton.__version__.split(".")[:2]))

_HEADS = {
    "triton": "@triton.jit\ndef kernel(a, b):\n    i = tl.arange(0, {size})\n",
    "gluon": (
        "@gluon.jit\ndef kernel(a, b):\n"
        "    i = tl.arange(0, {size}, tl.BlockedLayout([{each}], [32], [tl.num_warps()], [0]))\n"
    ),
    # For clusters, whose layouts are spelled differently in each version.
    "scalar gluon": "@gluon.jit\ndef kernel(a, b):\n",
}
LANGUAGES = ("triton", "gluon")


def kernel(body: str, language: str = "triton", size: int = 512, **names: object):
    """`body` sees the pointers `a` and `b`, `i` from 0 to `size`, and the language as `tl`."""
    head = _HEADS[language].format(size=size, each=4 if size >= 512 else 1)
    source = head + textwrap.indent(textwrap.dedent(body).strip("\n"), "    ") + "\n"
    own = {"triton": triton, "gluon": gluon, "tl": tl if language == "triton" else gl}
    return module_from(source, **own, **names).kernel


def compiled(function, types: str = "fp32 fp32", capability: int = 90, constants=None, **options):
    """For aligned pointers to `types`, which are followed by any `constants`."""
    kinds = [f"*{type}" for type in types.split()]
    signature = dict(
        zip(function.arg_names, kinds + ["constexpr"] * len(constants or ()), strict=True)
    )
    aligned = {(index,): [["tt.divisibility", 16]] for index in range(len(kinds))}
    source = (GluonASTSource if function.is_gluon() else ASTSource)(
        function, signature, constants, aligned
    )
    return triton.compile(source, target=GPUTarget("cuda", capability, 32), options=options)
