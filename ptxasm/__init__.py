"""Checked inline PTX for every host compiler."""

from importlib import import_module
from typing import TYPE_CHECKING

from ptxasm.builder import snippet as _snippet
from ptxasm.builder.builder import Builder
from ptxasm.builder.snippet import Asm, Parameter
from ptxasm.dialects import DIALECTS, DialectName
from ptxasm.dialects.rendered import Rendered, RenderedRegister
from ptxasm.errors import (
    FlowError,
    LimitError,
    OperandError,
    ParseError,
    PtxError,
    QualifierError,
    TargetError,
    UnknownInstructionError,
)
from ptxasm.intrinsics.exporting import intrinsic_of as _intrinsic_of
from ptxasm.intrinsics.importing import from_intrinsic
from ptxasm.model import Effect, Op
from ptxasm.model.operands import Value, sink, symbol
from ptxasm.targets import TARGETS
from ptxasm.text.reader import asm
from ptxasm.types import (
    Type,
    TypeName,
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
    from ptxasm.lint.findings import Finding
    from ptxasm.lint.inline_asm import check, lift
else:

    def __getattr__(name: str) -> object:
        """The checker of existing asm is imported on first use."""
        modules = {"Finding": "findings", "check": "inline_asm", "lift": "inline_asm"}
        if name not in modules:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"ptxasm.lint.{modules[name]}"), name)


__version__ = "0.4.0"

_snippet.find_intrinsic = _intrinsic_of

__all__ = [
    "DIALECTS", "TARGETS", "Asm", "Builder", "DialectName", "Effect", "Finding", "FlowError",
    "LimitError", "Op", "OperandError", "Parameter", "ParseError", "PtxError", "QualifierError",
    "Rendered", "RenderedRegister", "TargetError", "Type", "TypeName", "UnknownInstructionError",
    "Value", "asm", "b8", "b16", "b32", "b64", "b128", "bf16", "bf16x2", "check", "cluster_ptr",
    "const_ptr", "f16", "f16x2", "f32", "f32x2", "f64", "from_intrinsic", "generic_ptr",
    "global_ptr", "imm", "lift", "local_ptr", "param_ptr", "pred", "s8", "s16", "s32", "s64",
    "shared_ptr", "sink", "symbol", "tmem_ptr", "u8", "u16", "u32", "u64",
]  # fmt: skip
