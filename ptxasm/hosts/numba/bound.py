"""`bind`: a snippet as a function that Numba's kernels call."""

from __future__ import annotations

import inspect
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from typing_extensions import Unpack

from ptxasm.boundary.binding import Binding, stated_elements
from ptxasm.boundary.common import AsmOptions, Bindable, as_snippet, signature_of, unique_name
from ptxasm.boundary.elements import Element, whole
from ptxasm.builder.snippet import Asm
from ptxasm.errors import PtxError
from ptxasm.hosts.numba.functions import KernelFunction
from ptxasm.hosts.numba.private import Function
from ptxasm.hosts.numba.values import HOST, Values, element_of


def bind(what: Bindable, *, dtypes: Any = None, **options: Unpack[AsmOptions]) -> Bound:
    """An `Asm`, an op or text as a function for `@cuda.jit` kernels and device functions.

    It takes `Asm.parameters`, in order or by name, and returns `Asm.results`: nothing, a value or
    a tuple. A vector is one tuple. `dtypes` gives the types of results that the PTX leaves open.
    The other options are those of `asm`.
    """
    snippet = as_snippet(what, **options)
    return Bound(snippet, stated_elements(snippet, HOST, dtypes, element_of))


class Bound(KernelFunction):
    """A snippet that a kernel can call."""

    def __init__(self, snippet: Asm, dtypes: Mapping[str, Element]) -> None:
        self.snippet, self.binding = snippet, Binding(snippet, HOST, dtypes)
        self.name = unique_name(snippet, dtypes)

    @property
    def __signature__(self) -> inspect.Signature:
        return signature_of(self.snippet)

    def arguments(self, positional: Sequence[Any], named: Mapping[str, Any]) -> dict[str, Any]:
        return self.binding.matched(positional, named)

    def result_type(
        self, values: Values, positional: Sequence[Any], named: Mapping[str, Any]
    ) -> Any:
        binding = self.binding
        try:
            given = {name: (type, None) for name, type in self.arguments(positional, named).items()}
            arguments = binding.arguments(given, values.pieces_of)
            elements = binding.result_elements(arguments) | binding.moved_addresses(arguments)
        except PtxError:  # Types can still change. If these stay, `emit` refuses them.
            elements = {r.name: binding.dtypes.get(r) or whole(r.type) for r in binding.results}
        own = {}
        for result in binding.results:
            element, bits = elements[result], result.type.bits * (result.count or 1)
            type = values.numba_type(element._replace(pointee=None))
            if element.pointee:
                type = values.address_type(type, values.numba_type(element.pointee))
            own[result.name] = [type] * (bits // element.bits)
        types = values.package.types
        return binding.returned(own, types.Tuple) if own else types.void

    def emit(self, values: Values, given: Mapping[str, Any], result_type: Any) -> Any:
        binding = self.binding
        arguments = binding.arguments(given, values.pieces_of)
        results = values.call(binding.plan(arguments), arguments)

        def typed(value: Any, type: Any) -> Any:
            if not isinstance(value, list):
                return value
            return values.tuple_of(type, list(map(typed, value, type)))

        return typed(binding.returned(results, list), result_type)

    def __reduce__(self) -> tuple[object, ...]:
        return Bound, (self.snippet, self.binding.dtypes)

    def __repr__(self) -> str:
        return self._repr

    @cached_property
    def _repr(self) -> str:
        """numba-cuda-mlir asks for it at each call."""
        return f"bind({self.snippet!r})"


def bound_of(function: Function, call: Any) -> Bound | None:
    """What an expression of `function` calls, if that is a snippet."""
    is_call = getattr(call, "op", None) == "call"
    bound = getattr(function.types[call.func.name], "function", None) if is_call else None
    return bound if isinstance(bound, Bound) else None
