"""NVVM intrinsics to snippets and back. `families/` is the one source for both directions."""

from ptxasm.intrinsics.importing import from_call, from_intrinsic

__all__ = ["from_call", "from_intrinsic"]
