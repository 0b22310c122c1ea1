"""Refusing an array that is provably in the wrong space for its slot.

Numba's array types carry no space, so each array is followed back to where it was made.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from traceback import walk_stack
from typing import Any

import numpy as np
from numba import cuda
from numba.cuda import types
from numba.cuda.core import ir
from numba.cuda.core.ir_utils import build_definitions
from numba.cuda.core.rewrites import Rewrite, register_rewrite

from ptxasm.hosts._boundary.addresses import Address, conversion
from ptxasm.hosts._boundary.common import naming
from ptxasm.hosts.numba.functions import FunctionType, reported
from ptxasm.hosts.numba.values import is_address
from ptxasm.types import Type, const_ptr, generic_ptr, global_ptr, local_ptr, shared_ptr

_ALLOCATORS = {
    cuda.shared.array: shared_ptr,
    cuda.local.array: local_ptr,
    cuda.const.array_like: const_ptr,
}
_VIEWS = ("T", "imag", "ravel", "real", "reshape", "transpose", "view")


@register_rewrite("after-inference")
class _SpaceCheck(Rewrite):  # type: ignore[misc]
    """Numba shows each block of each function to `match`. It never has anything to rewrite."""

    def __init__(self, state: Any) -> None:
        self.state = state

    def match(self, func_ir: Any, block: Any, typemap: Any, calltypes: Any) -> bool:
        for call in block.find_exprs("call"):
            if isinstance(typemap[call.func.name], FunctionType) and not call.vararg:
                with reported(call.loc):
                    self.check(call, calltypes[call].recvr)
        return False

    def check(self, call: Any, callee: FunctionType) -> None:
        variables = callee.by_name([*call.args, *dict(call.kws).values()])
        given = {name: self.state.typemap[variable.name] for name, variable in variables.items()}
        for name, wanted in callee.function.pointer_types(given).items():
            if is_address(given[name]):
                with naming(name):
                    origins = set(self.origins(variables[name], set()))
                    if len(origins) == 1 and generic_ptr not in origins:
                        conversion(Address(generic_ptr, origins.pop()), wanted)

    @cached_property
    def definitions(self) -> Any:
        return build_definitions(self.state.func_ir.blocks)

    def origins(self, value: Any, seen: set[str]) -> Iterator[Type]:
        """The space of each thing that an array can be a view of. An unknown one is generic."""
        if isinstance(value, ir.var_types):
            if value.name not in seen:
                seen.add(value.name)
                for definition in self.definitions[value.name]:
                    yield from self.origins(definition, seen)
        elif isinstance(value, ir.arg_types):
            yield global_ptr if _compiling_a_kernel() else generic_ptr
        elif isinstance(value, ir.global_types + ir.freevar_types):
            # Numba copies a captured NumPy array into constant memory.
            yield const_ptr if isinstance(value.value, np.ndarray) else generic_ptr
        elif (viewed := self.viewed(value)) is not None:
            yield from self.origins(viewed, seen)
        else:
            callee = self.state.typemap[value.func.name] if _is(value, "call") else None
            yield _ALLOCATORS.get(getattr(callee, "typing_key", None), generic_ptr)

    def viewed(self, value: Any) -> Any:
        """The variable that an expression is a view of, if that is known."""
        typemap = self.state.typemap
        if _is(value, "call"):
            return value.func if isinstance(typemap[value.func.name], types.BoundFunction) else None
        is_view = _is(value, "getitem", "static_getitem") or (
            _is(value, "getattr") and value.attr in _VIEWS
        )
        return value.value if is_view and is_address(typemap[value.value.name]) else None


def _is(value: Any, *operations: str) -> bool:
    return getattr(value, "op", None) in operations


def _compiling_a_kernel() -> bool:
    """A device function's arrays can be anywhere. Only what called `compile_cuda` knows which."""
    frames = (frame for frame, _ in walk_stack(None))
    for frame in frames:
        if frame.f_code.co_name == "compile_cuda":
            caller = next(f for f in frames if f.f_code.co_name != "_acquire_compile_lock")
            return caller.f_locals.get("device") is False
    return False
