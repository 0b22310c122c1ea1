"""numba-cuda and numba-cuda-mlir, as far as they are installed, and the classes of either.

Each has its own copy of Numba's types and IR. With these names one piece of code reads both.
"""

from __future__ import annotations

import operator
import warnings
from functools import cache, reduce
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from ptxasm.errors import PtxError
from ptxasm.hosts.numba.private import Package

_HAS_OTHER = find_spec("numba_cuda_mlir") is not None
#: With neither, it is numba-cuda whose import fails.
HAS_LLVM = find_spec("numba_cuda") is not None or not _HAS_OTHER
#: numba-cuda runs kernels in its own simulator, and lacks its compiler.
IS_CUDASIM = bool(find_spec("numba_cuda") and import_module("numba.cuda").config.ENABLE_CUDASIM)
_HOOKS = "ptxasm.hosts.numba." + ("interpreter_hooks" if IS_CUDASIM else "hooks")
PACKAGES: list[Package] = [import_module(_HOOKS).PACKAGE] if HAS_LLVM else []
HAS_MLIR = False
try:
    if _HAS_OTHER and not IS_CUDASIM:
        PACKAGES.append(import_module("ptxasm.hosts.numba.mlir_hooks").PACKAGE)
        HAS_MLIR = True
except (ImportError, PtxError) as error:
    if not HAS_LLVM:
        raise
    # Its kernels then fail to type a bound function, and those of numba-cuda still work.
    warnings.warn(f"the kernels of numba-cuda-mlir cannot call ptxasm: {error}", stacklevel=1)


class _Types:
    def __getattr__(self, name: str) -> Any:
        vars(self)[name] = reduce(operator.or_, (getattr(p.types, name) for p in PACKAGES))
        return vars(self)[name]


class _Nodes:
    def __getattr__(self, name: str) -> Any:
        vars(self)[name] = tuple(node for package in PACKAGES for node in package.ir[name])
        return vars(self)[name]


#: `types.Array` and `ir.assign_types` are for `isinstance`.
types, ir = _Types(), _Nodes()


@cache
def in_cuda(path: str) -> tuple[Any, ...]:
    """What `cuda.<path>` is in each package."""
    return tuple(package.parts.part(package.cuda, path) for package in PACKAGES)
