"""The dialects: how each kind of compiler spells inline asm. None knows an instruction."""

from __future__ import annotations

from typing import Literal

from ptxasm.dialects.cuda import Cuda
from ptxasm.dialects.llvm import Llvm
from ptxasm.dialects.lowering import Dialect
from ptxasm.dialects.mlir import Mlir
from ptxasm.dialects.ptx import Ptx
from ptxasm.errors import PtxError, listed, shown

DialectName = Literal["llvm", "libnvvm", "cuda", "mlir", "ptx"]

_BY_NAME: dict[DialectName, Dialect] = {
    "llvm": Llvm(),
    "libnvvm": Llvm(predicates=False, wide=False),
    "cuda": Cuda(predicates=False),
    "mlir": Mlir(),
    "ptx": Ptx(),
}
DIALECTS = tuple(_BY_NAME)


def dialect_named(name: str) -> Dialect:
    if not isinstance(name, str) or name not in _BY_NAME:
        raise PtxError(f"unknown dialect {shown(name)}", f"use {listed(DIALECTS)}")
    return _BY_NAME[name]
