"""Functions that kernels can call, as Numba's typing and lowering see them.

`@intrinsic` would do, but it cannot take any keywords, it tries a call without its literals first,
and it buries a refusal in a list of candidates.
"""

from __future__ import annotations

import inspect
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any, ClassVar

from ptxasm.errors import PtxError
from ptxasm.hosts.numba.values import Values


class KernelFunction:
    """The base of what `bind` returns, and of the helpers."""

    #: Tells it from every function that emits other code, in any process.
    name: str

    def arguments(self, positional: Sequence[Any], named: Mapping[str, Any]) -> dict[str, Any]:
        """A call's arguments under the names of their parameters."""
        raise NotImplementedError

    def result_type(
        self, values: Values, positional: Sequence[Any], named: Mapping[str, Any]
    ) -> Any:
        """Numba's type of the result, from those of the arguments."""
        raise NotImplementedError

    def emit(self, values: Values, given: Mapping[str, Any], result_type: Any) -> Any:
        """The result, from each argument's type and value."""
        raise NotImplementedError

    def __call__(self, /, *positional: Any, **named: Any) -> Any:
        raise PtxError(f"{self!r} runs on the GPU; call it inside a @cuda.jit function")

    def __deepcopy__(self, memo: object) -> KernelFunction:
        return self  # Numba copies the IR that it inlines.

    def __repr__(self) -> str:
        return self.name


class FunctionType:
    """Numba's type of a `KernelFunction`. That of one call also has the call's keywords.

    Each package has a subclass, which is one of its own opaque and callable types too.
    """

    name: str
    values: ClassVar[type[Values]]

    def __init__(self, function: KernelFunction, keywords: tuple[str, ...] = ()) -> None:
        self.function, self.keywords = function, keywords
        name = function.name + "".join(f", {keyword}=" for keyword in keywords)
        super().__init__(name)  # type: ignore[call-arg]

    @property
    def key(self) -> str:
        return self.name

    def get_call_type(self, context: Any, args: Sequence[Any], kws: Mapping[str, Any]) -> Any:
        package = self.values.package
        # A TypingError would be caught, and only its text passed on.
        with reported(package.NumbaError, None):
            result = self.function.result_type(self.values(), args, kws)
        call = type(self)(self.function, tuple(kws)) if kws else self
        typed = package.signature(result, *args, *kws.values(), recvr=call)
        return typed.replace(pysig=_python_signature(len(args), tuple(kws))) if kws else typed

    def get_call_signatures(self) -> tuple[list[Any], bool]:
        return [], True

    def get_impl_key(self, signature: Any) -> object:
        return type(self)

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
def reported(kind: type, loc: Any) -> Iterator[None]:
    """Make a `PtxError` one of Numba's errors too, which shows the user's line at `loc`."""
    try:
        yield
    except PtxError as error:
        ours: type = type(error)
        raise _both(ours, kind)(error.message, loc=loc) from None


@cache
def _both(ours: type, numbas: type) -> type:
    return type(ours.__name__, (numbas, ours), {"__module__": ours.__module__})
