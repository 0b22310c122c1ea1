"""The dialects: how each kind of compiler spells inline asm. None knows an instruction."""

from __future__ import annotations

from functools import cache

from ptxasm.dialects.lowering import Dialect
from ptxasm.errors import PtxError, listed, shown

DIALECTS = ("llvm", "libnvvm", "cuda", "mlir", "ptx")


def dialect_named(name: str) -> Dialect:
    if name not in DIALECTS:
        raise PtxError(f"unknown dialect {shown(name)}; use {listed(DIALECTS)}")
    return _load(name)


@cache
def _load(name: str) -> Dialect:
    if name == "cuda":
        from ptxasm.dialects.cuda import Cuda

        return Cuda(predicates=False)
    if name == "mlir":
        from ptxasm.dialects.mlir import Mlir

        return Mlir()
    if name == "ptx":
        from ptxasm.dialects.ptx import Ptx

        return Ptx()
    from ptxasm.dialects.llvm import Llvm

    return Llvm() if name == "llvm" else Llvm(predicates=False, wide=False)
