"""ptxasm's functions in the kernels of numba-cuda-mlir."""

from __future__ import annotations

from typing import Any

from numba_cuda_mlir import extending

from ptxasm.boundary.elements import Arguments
from ptxasm.boundary.packing import Plan
from ptxasm.hosts.mlir.emitter import MlirEmitter
from ptxasm.hosts.numba import mlir_hooks as hooks
from ptxasm.hosts.numba.checks import check_function
from ptxasm.hosts.numba.functions import FunctionType, KernelFunction, reported
from ptxasm.hosts.numba.integer_addresses import IntegerAddress, type_addresses
from ptxasm.hosts.numba.values import Values
from ptxasm.targets import TARGETS
from ptxasm.types import Type

_EMITTER, _types = MlirEmitter(hooks.BINDINGS), hooks.PACKAGE.types


class _Address(IntegerAddress, _types.Integer):  # type: ignore[misc, name-defined]
    package = hooks.PACKAGE


class _Values(Values):
    """Its `builder` is the lowering."""

    package, address_type = hooks.PACKAGE, _Address

    def start(self, found: Any, value: Any, type: Type) -> Any:
        if isinstance(found, _types.Array):
            value = hooks.data_pointer(found, value)
        return _EMITTER.address(value, type)

    def constant(self, value: Any) -> object:
        return _EMITTER.number_in(value)

    def scalar(self, found: Any, value: Any) -> Any:
        return hooks.in_own_type(self.builder, found, value)

    def call(self, plan: Plan, arguments: Arguments) -> dict[str, list[Any]]:
        hooks.lowered(self.builder).snippets.setdefault(plan.snippet, self.builder.loc)
        return _EMITTER.call_plan(plan, arguments)


class _Callable(FunctionType, _types.Callable, _types.Opaque):  # type: ignore[misc, name-defined]
    values = _Values


def _lower_call(lowering: Any, target: Any, call: Any, variables: list[Any]) -> bool:
    function = hooks.lowered(lowering)
    if not isinstance(function.types.get(call.func.name), _Callable):
        return False
    function.has_asm, typed = True, function.signatures[call]
    arguments = [(function.types[v.name], lowering.load_var(v)) for v in variables]
    with reported(hooks.PACKAGE.TypingError, call.loc):
        given = typed.recvr.by_name(arguments)
        result = typed.recvr.function.emit(_Values(None, lowering), given, typed.return_type)
    hooks.assign(lowering, target, typed.return_type, result)
    return True


def _check(function: hooks.Lowered, is_kernel: bool, target: str | None) -> None:
    for snippet, loc in function.snippets.items():
        with reported(hooks.PACKAGE.TypingError, loc):
            snippet.require(target if target in TARGETS else None)
    check_function(function, is_kernel)


extending.typeof_impl.register(KernelFunction, lambda function, _: _Callable(function))
extending.register_model(_Callable)(hooks.OpaqueModel)
extending.register_model(_Address)(hooks.IntegerModel)
type_addresses(hooks.PACKAGE, extending.typing_registry.register_global)
extending.refresh_registries(target=False, include_uninitialized_cuda=False)
hooks.install(_lower_call, _check)
