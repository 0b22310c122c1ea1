"""All that the adapter takes from CuTe DSL's private modules.

One that has moved fails here, on import or at the call, so no check goes off silently.
"""

from __future__ import annotations

import cutlass

from ptxasm.errors import PtxError
from ptxasm.hosts.mlir.bindings import bindings_named

try:
    from cutlass.cutlass_dsl import CuTeDSL

    _current_dsl = CuTeDSL._get_dsl
    _arch_of = CuTeDSL.get_arch_enum
    #: The build for CUDA 12.9 writes PTX 8.8. That for CUDA 13 does not tell its version.
    PTX_VERSION = "8.8" if cutlass.CUDA_VERSION.major < 13 else None
except (ImportError, AttributeError) as error:
    raise PtxError(
        f"ptxasm does not know this release of CuTe DSL ({error}); install one that the cute "
        "extra names"
    ) from error

BINDINGS = bindings_named("cutlass._mlir")


def current_target() -> str:
    """What the kernel that is being traced is compiled for."""
    return str(_arch_of(_current_dsl()).name)
