"""Functions that kernels can call, as Numba's typing and lowering see them.

`@intrinsic` would do, but it cannot take any keywords, it tries a call without its literals first,
and it buries a refusal in a list of candidates.
"""

from __future__ import annotations

import inspect
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache, cached_property
from typing import Any

from numba.cuda import types
from numba.cuda.extending import core_models, lower_builtin, register_model
from numba.cuda.typing import signature

from ptxasm.errors import PtxError
from ptxasm.hosts.numba.hooks import NumbaError, TypingError, lower_constant, note_asm


class KernelFunction:
    """The base of what `bind` returns, and of the helpers."""

    #: Tells it from every function that emits other code, in any process.
    name: str

    def arguments(self, positional: Sequence[Any], named: Mapping[str, Any]) -> dict[str, Any]:
        """A call's arguments under the names of their parameters."""
        raise NotImplementedError

    def result_type(self, positional: Sequence[Any], named: Mapping[str, Any]) -> Any:
        """Numba's type of the result, from those of the arguments."""
        raise NotImplementedError

    def emit(self, context: Any, builder: Any, given: Mapping[str, Any], result_type: Any) -> Any:
        """The result, from each argument's type and LLVM value."""
        raise NotImplementedError

    @cached_property
    def _numba_type_(self) -> FunctionType:
        return FunctionType(self)

    def __call__(self, /, *positional: Any, **named: Any) -> Any:
        raise PtxError(f"{self!r} runs on the GPU; call it inside a @cuda.jit function")

    def __deepcopy__(self, memo: object) -> KernelFunction:
        return self  # Numba copies the IR that it inlines.

    def __repr__(self) -> str:
        return self.name


class FunctionType(types.Callable, types.Opaque):  # type: ignore[misc]
    """Numba's type of a `KernelFunction`. That of one call also has the call's keywords."""

    def __init__(self, function: KernelFunction, keywords: tuple[str, ...] = ()) -> None:
        self.function, self.keywords = function, keywords
        super().__init__(function.name + "".join(f", {keyword}=" for keyword in keywords))

    @property
    def key(self) -> str:
        return str(self.name)

    def get_call_type(self, context: Any, args: Sequence[Any], kws: Mapping[str, Any]) -> Any:
        # A TypingError would be caught, and only its text passed on.
        with reported(None, NumbaError):
            result = self.function.result_type(args, kws)
        call = FunctionType(self.function, tuple(kws)) if kws else self
        typed = signature(result, *args, *kws.values(), recvr=call)
        return typed.replace(pysig=_python_signature(len(args), tuple(kws))) if kws else typed

    def get_call_signatures(self) -> tuple[list[Any], bool]:
        return [], True

    def get_impl_key(self, signature: Any) -> object:
        return FunctionType

    def by_name(self, items: Sequence[Any]) -> dict[str, Any]:
        """What there is for each argument of this call, under its parameter's name."""
        split = len(items) - len(self.keywords)
        named = dict(zip(self.keywords, items[split:], strict=True))
        return self.function.arguments(items[:split], named)


def _python_signature(positional: int, keywords: tuple[str, ...]) -> inspect.Signature:
    names = [*(f"__{index}" for index in range(positional)), *keywords]
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    return inspect.Signature([inspect.Parameter(name, kind) for name in names])


@contextmanager
def reported(loc: Any, kind: type = TypingError) -> Iterator[None]:
    """Make a `PtxError` one of Numba's errors too, which shows the user's line at `loc`."""
    try:
        yield
    except PtxError as error:
        ours: type = type(error)
        raise _both(ours, kind)(error.message, loc=loc) from None


@cache
def _both(ours: type, numbas: type) -> type:
    return type(ours.__name__, (numbas, ours), {"__module__": ours.__module__})


register_model(FunctionType)(core_models.OpaqueModel)


@lower_constant(FunctionType)  # type: ignore[untyped-decorator]
def _lower_function(context: Any, builder: Any, type: Any, function: Any) -> Any:
    return context.get_dummy_value()


# Arguments are checked only here. During inference a loop's counter still looks like a literal.
@lower_builtin(FunctionType, FunctionType, types.VarArg(types.Any))  # type: ignore[untyped-decorator]
def _lower_call(context: Any, builder: Any, typed: Any, values: Any, loc: Any = None) -> Any:
    call, *argument_types = typed.args
    with reported(loc):
        note_asm(builder)
        given = call.by_name(list(zip(argument_types, values[1:], strict=True)))
        return call.function.emit(context, builder, given, typed.return_type)
