"""Checked inline PTX for every host compiler."""

from importlib import import_module
from typing import TYPE_CHECKING

from ptxasm.builder.builder import Builder
from ptxasm.builder.snippet import Asm, Parameter
from ptxasm.dialects import DIALECTS
from ptxasm.dialects.rendered import Rendered
from ptxasm.errors import PtxError
from ptxasm.model import Effect, Op
from ptxasm.model.operands import Value, sink, symbol
from ptxasm.targets import TARGETS
from ptxasm.text.reader import asm
from ptxasm.types import (
    Type,
    b8,
    b16,
    b32,
    b64,
    b128,
    bf16,
    bf16x2,
    cluster_ptr,
    const_ptr,
    f16,
    f16x2,
    f32,
    f32x2,
    f64,
    generic_ptr,
    global_ptr,
    imm,
    local_ptr,
    param_ptr,
    pred,
    s8,
    s16,
    s32,
    s64,
    shared_ptr,
    tmem_ptr,
    u8,
    u16,
    u32,
    u64,
)

if TYPE_CHECKING:
    from ptxasm.intrinsics import from_intrinsic
    from ptxasm.lint.findings import Finding
    from ptxasm.lint.inline_asm import check, lift
else:

    def __getattr__(name: str) -> object:
        if name not in _LAZY:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return globals().setdefault(name, getattr(import_module(_LAZY[name]), name))


#: Public names whose modules are imported on first use.
_LAZY = {
    "Finding": "ptxasm.lint.findings",
    "check": "ptxasm.lint.inline_asm",
    "from_intrinsic": "ptxasm.intrinsics",
    "lift": "ptxasm.lint.inline_asm",
}

__all__ = [
    "DIALECTS", "TARGETS", "Asm", "Builder", "Effect", "Op", "Parameter", "PtxError", "Rendered",
    "Type", "Value", "asm", "b8", "b16", "b32", "b64", "b128", "bf16", "bf16x2", "cluster_ptr",
    "const_ptr", "f16", "f16x2", "f32", "f32x2", "f64", "generic_ptr", "global_ptr", "imm",
    "local_ptr", "param_ptr", "pred", "s8", "s16", "s32", "s64", "shared_ptr", "sink", "symbol",
    "tmem_ptr", "u8", "u16", "u32", "u64",
]  # fmt: skip
__all__ += ["Finding", "check", "from_intrinsic", "lift"]
