"""Snippets as `llvm.inline_asm`, through the MLIR bindings of any package."""

from ptxasm.hosts.mlir.bound import bind

__all__ = ["bind"]
