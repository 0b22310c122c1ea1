"""All that ptxasm needs of numba-cuda-mlir's private parts. One that has moved is a `HookError`."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from importlib import import_module
from typing import Any

import numba_cuda_mlir

from ptxasm.hosts._private import PrivateParts
from ptxasm.hosts.mlir.bindings import bindings_named
from ptxasm.hosts.numba.private import Function, Package

_OWN = PrivateParts(
    "numba_cuda_mlir", f"numba-cuda-mlir {numba_cuda_mlir.__version__}", "numba-mlir"
)
_FRONT = _OWN._replace(root="numba_cuda_mlir.numba_cuda")
_NODES = "Arg Assign Const Expr FreeVar Global Inst Return SetItem StaticSetItem Var"

PACKAGE = Package(
    _FRONT,
    import_module("numba_cuda_mlir.cuda"),
    {f"{name.lower()}_types": (_FRONT.private("core.ir", name),) for name in _NODES.split()},
    alignment=8,
)
BINDINGS = bindings_named("numba_cuda_mlir._mlir")
OpaqueModel = _OWN.private("models", "OpaqueModel")
IntegerModel = _OWN.private("models", "IntegerModel")
_Lowering = _OWN.private("mlir_lowering", "MLIRLower")
_layout_of = _OWN.private("array_storage", "ArrayStorageLayout")
_data_pointer = _OWN.private("lowering_utilities", "memref_data_pointer")

# What `install` wraps.
_module, _Cache = import_module(_Lowering.__module__), _OWN.private("caching", "MLIRCacheImpl")
_backend = _OWN.private("mlir_compiler", "MLIRBackend.run_pass")
_lower = _OWN.hook(_Lowering, "lower_to_mlir", caller=_backend)
_call = _OWN.hook(
    _Lowering, "lower_call_expr_assign", caller=_OWN.part(_Lowering, "lower_expr_assign")
)
_copy = _OWN.hook(_Lowering, "lower_var_assign", caller=_OWN.part(_Lowering, "lower_assign"))
for _linker in "build_user_defined_function_call", "lower_overload_call":
    _text_of = _OWN.hook(_module, "get_mlir_module_str", caller=_OWN.part(_Lowering, _linker))
_save = _OWN.private("caching", "MLIRCache._save_overload")
_is_cachable = _OWN.hook(_Cache, "check_cachable", caller=_save)

# The key of a function's `Lowered` in its metadata, which lives as long as its code does.
_KEY = "ptxasm"


class Lowered(Function):
    """A function with all that it links, whose needs only the kernel's target can settle."""

    def __init__(self, lowering: Any) -> None:
        super().__init__(lowering, PACKAGE)
        #: Each snippet, with the place of a call.
        self.snippets: dict[Any, Any] = {}
        #: The call that is being lowered.
        self.call: Any = None


def lowered(lowering: Any) -> Lowered:
    function: Lowered | None = _OWN.part(lowering, "metadata").get(_KEY)
    if function is None:
        raise _OWN.missing("to see each function in MLIRLower.lower_to_mlir")
    return function


def data_pointer(type: Any, array: Any) -> Any:
    """The generic `!llvm.ptr` to the start of an array."""
    return _data_pointer(array, unit_bytes=_layout_of(type).unit_bytes)


def in_own_type(lowering: Any, type: Any, value: Any) -> Any:
    """A variable can hold another type of MLIR than its own, such as an `index` or a wider one."""
    return lowering.lower_cast(type, type, value)


def assign(lowering: Any, variable: Any, type: Any, value: Any) -> None:
    """`value` is of `type`, which is narrower than the variable if that has other values too."""
    own = lowering.get_numba_type(variable.name)
    if value is None:
        value = lowering.get_mlir_type(type)
    lowering.store_var(variable, value if own == type else lowering.lower_cast(type, own, value))


def _is_tuple_of_numbers(type: Any) -> bool:
    types = PACKAGE.types
    return isinstance(type, types.BaseTuple) and all(
        isinstance(item, types.Number | types.Boolean) or _is_tuple_of_numbers(item)
        for item in type
    )


def install(
    lower_call: Callable[[Any, Any, Any, list[Any]], bool],
    check: Callable[[Lowered, bool, str | None], None],
) -> None:
    """Offer each call to `lower_call`, check each function with asm, and keep it out of the cache.

    `lower_call` takes the lowering, the result's variable, the call and its arguments, and tells
    whether it was its own. `check` hears whether it has a kernel, and the target if that is set.
    """
    callers: list[Lowered] = []

    @wraps(_lower)
    def lower_and_check(self: Any) -> None:
        function = _OWN.part(self, "metadata")[_KEY] = Lowered(self)
        callers.append(function)
        try:
            _lower(self)
        finally:
            callers.pop()
        if function.has_asm:
            options, is_kernel = _OWN.part(self, "targetoptions"), _OWN.part(self, "_is_kernel")
            # A called function is lowered for the device at hand, whatever the kernel's target.
            is_final = is_kernel or options.get("_compile_output")
            check(function, is_kernel, options["chip"] if is_final else None)

    @wraps(_call)
    def lower_any_call(
        self: Any, target: Any, callee: Any, args: Any, kws: Any, expr: Any = None
    ) -> None:
        if expr is None or not lower_call(self, target, expr, [*args, *dict(kws).values()]):
            lowered(self).call = expr
            _call(self, target, callee, args, kws, expr)
            lowered(self).call = None

    # The package would widen a tuple of results without regard to their signs.
    @wraps(_copy)
    def lower_any_copy(self: Any, target: Any, source: Any) -> None:
        type = self.get_numba_type(source.name)
        if lowered(self).has_asm and _is_tuple_of_numbers(type):
            assign(self, target, type, self.load_var(source))
        else:
            _copy(self, target, source)

    # A caller gets the code of each function that it links through this one.
    @wraps(_text_of)
    def note_callee(metadata: Any) -> Any:
        if callers and (callee := metadata.get(_KEY)):
            caller = callers[-1]
            caller.has_asm |= callee.has_asm
            caller.snippets.update(callee.snippets)
            if caller.call is not None:
                caller.callees[caller.call] = callee
        return _text_of(metadata)

    _Lowering.lower_to_mlir, _Lowering.lower_call_expr_assign = lower_and_check, lower_any_call
    _Lowering.lower_var_assign = lower_any_copy
    vars(_module)["get_mlir_module_str"] = note_callee
    _Cache.check_cachable = PACKAGE.never_caching(_is_cachable, lambda code: lowered(code).has_asm)
