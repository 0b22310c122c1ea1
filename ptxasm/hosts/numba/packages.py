"""numba-cuda and numba-cuda-mlir, as far as they are installed, and the classes of either.

Each has its own copy of Numba's types and IR. With these names one piece of code reads both.
"""

from __future__ import annotations

import operator
from functools import cache, reduce
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from ptxasm.hosts.numba.private import Package

HAS_MLIR = find_spec("numba_cuda_mlir") is not None
#: With neither, it is numba-cuda whose import fails.
HAS_LLVM = find_spec("numba_cuda") is not None or not HAS_MLIR

PACKAGES: list[Package] = [
    import_module(f"ptxasm.hosts.numba.{name}").PACKAGE
    for name in ["hooks"] * HAS_LLVM + ["mlir_hooks"] * HAS_MLIR
]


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
