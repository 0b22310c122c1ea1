"""All that the adapter takes from CuTe DSL's private modules.

One that has moved fails here, on import or at the call, so no check goes off silently.
"""

from __future__ import annotations

import cutlass

from ptxasm.hosts._private import PrivateParts
from ptxasm.hosts.mlir.bindings import bindings_named

_PARTS = PrivateParts("cutlass", "this CuTe DSL", "cute")
_current_dsl = _PARTS.private("cutlass_dsl", "CuTeDSL._get_dsl")
_arch_of = _PARTS.private("cutlass_dsl", "CuTeDSL.get_arch_enum")
#: The build for CUDA 12.9 writes PTX 8.8. That for CUDA 13 does not tell its version.
PTX_VERSION = "8.8" if _PARTS.part(cutlass, "CUDA_VERSION.major") < 13 else None
BINDINGS = bindings_named("cutlass._mlir")


def current_target() -> str:
    """What the kernel that is being traced is compiled for."""
    return str(_arch_of(_current_dsl()).name)
