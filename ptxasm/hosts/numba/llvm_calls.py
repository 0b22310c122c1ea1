"""ptxasm's functions in the kernels of numba-cuda, which builds LLVM IR."""

from __future__ import annotations

from typing import Any

from numba.cuda import types
from numba.cuda.extending import core_models, lower_builtin, register_model, typeof_impl

from ptxasm.boundary.elements import Arguments
from ptxasm.boundary.packing import Plan
from ptxasm.hosts._llvm.call import call_plan
from ptxasm.hosts._llvm.pointers import address_in
from ptxasm.hosts.numba import hooks
from ptxasm.hosts.numba.checks import check_function
from ptxasm.hosts.numba.functions import FunctionType, KernelFunction, reported
from ptxasm.hosts.numba.integer_addresses import IntegerAddress, type_addresses
from ptxasm.hosts.numba.values import Values
from ptxasm.types import Type


class _Address(IntegerAddress, types.Integer):  # type: ignore[misc]
    package = hooks.PACKAGE


class _Values(Values):
    package, address_type = hooks.PACKAGE, _Address

    def start(self, found: Any, value: Any, type: Type) -> Any:
        if isinstance(found, types.Array):
            value = self.context.data_model_manager[found].get(self.builder, value, "data")
        return address_in(self.builder, value, type)

    def item(self, items: Any, index: int) -> Any:
        return self.builder.extract_value(items, index)

    def tuple_of(self, type: Any, items: list[Any]) -> Any:
        return self.context.make_tuple(self.builder, type, items)

    def constant(self, value: Any) -> object:
        return getattr(value, "constant", None)

    def call(self, plan: Plan, arguments: Arguments) -> dict[str, list[Any]]:
        return call_plan(self.builder, plan, arguments, hooks.target())


class _Callable(FunctionType, types.Callable, types.Opaque):  # type: ignore[misc]
    values = _Values


@hooks.lower_constant(_Callable)  # type: ignore[untyped-decorator]
def _lower_function(context: Any, builder: Any, type: Any, function: Any) -> Any:
    return context.get_dummy_value()


# Arguments are checked only here. During inference a loop's counter still looks like a literal.
@lower_builtin(_Callable, _Callable, types.VarArg(types.Any))  # type: ignore[untyped-decorator]
def _lower_call(context: Any, builder: Any, typed: Any, values: Any, loc: Any = None) -> Any:
    call, *argument_types = typed.args
    with reported(hooks.PACKAGE.TypingError, loc):
        hooks.note_asm(builder)
        given = call.by_name(list(zip(argument_types, values[1:], strict=True)))
        return call.function.emit(_Values(context, builder), given, typed.return_type)


typeof_impl.register(KernelFunction, lambda function, _: _Callable(function))
register_model(_Callable)(core_models.OpaqueModel)
register_model(_Address)(core_models.IntegerModel)
type_addresses(hooks.PACKAGE, hooks.register_global)
hooks.install(check_function)
