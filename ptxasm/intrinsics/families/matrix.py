"""Loads and stores of matrix fragments."""

from collections.abc import Iterator

from ptxasm.intrinsics.scheme import Entry, Scheme
from ptxasm.ops import matrix

_FORM = "sync.aligned.{shape}.x{num}.{trans}.{type}"


def entries() -> Iterator[Entry]:
    load = Scheme(matrix.Ldmatrix, "p", "r", spaces=(None, "shared"))
    yield from load.named(f"ldmatrix.{_FORM}", type=("b16", "b8"))
    formats = {format: format for format in ("b6x16_p32", "b4x16_p64")}
    yield from load.named(f"ldmatrix.{_FORM}.{{src_fmt}}", type=("b8x16",), src_fmt=formats)
    yield from Scheme(matrix.Stmatrix, "p r", spaces=(None, "shared")).named(f"stmatrix.{_FORM}")
    # This one is newer than LLVM 22.
    move = Scheme(matrix.Movmatrix, "a", "d", exported=False)
    yield from move.named("movmatrix.sync.aligned.m8n8.trans.b16")
