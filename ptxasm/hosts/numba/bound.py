"""`bind`: a snippet as a function that Numba's kernels call."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from hashlib import sha256
from typing import Any

from numba.cuda import types
from numba.cuda.core.targetconfig import ConfigStack

from ptxasm.builder.snippet import Asm, Parameter
from ptxasm.errors import OperandError
from ptxasm.hosts._boundary.common import Bindable, arguments_of, as_snippet
from ptxasm.hosts._llvm.call import call_snippet
from ptxasm.hosts.numba.functions import KernelFunction
from ptxasm.hosts.numba.values import Typed, Values, is_float, numba_type
from ptxasm.targets import TARGETS
from ptxasm.types import Type


def bind(what: Bindable) -> Bound:
    """An `Asm`, an op or text as a function for `@cuda.jit` kernels and device functions.

    It takes `Asm.parameters`, in order or by name, and returns `Asm.results`: nothing, a value or
    a tuple. A vector is one tuple.
    """
    return Bound(as_snippet(what))


class Bound(KernelFunction):
    """A snippet that a kernel can call."""

    def __init__(self, snippet: Asm) -> None:
        self.snippet = snippet
        operands = [(o.name, o.type, o.count, o.direction) for o in snippet.operands]
        facts = operands, snippet.render("libnvvm"), snippet.needs.first
        self.name = f"asm_{sha256(repr(facts).encode()).hexdigest()[:32]}"
        self._parameters, self._results = snippet.parameters, snippet.results
        results = [_type_of(result) for result in self._results] or [types.void]
        self._result_type = types.Tuple(results) if len(results) > 1 else results[0]

    def arguments(self, positional: Sequence[Any], named: Mapping[str, Any]) -> dict[str, Any]:
        return arguments_of(self.snippet, positional, named)

    def result_type(self, positional: Sequence[Any], named: Mapping[str, Any]) -> Any:
        return self._result_type

    def pointer_types(self, given: Mapping[str, Any]) -> Mapping[str, Type]:
        return {parameter: parameter.type for parameter in self._parameters if parameter.type.space}

    def emit(self, context: Any, builder: Any, given: Mapping[str, Any], result_type: Any) -> Any:
        values, arguments = Values(context, builder), {}
        for parameter in self._parameters:
            argument = Typed(*given[parameter])
            self._refuse_disguised_float(parameter, argument.type)
            arguments[parameter.name] = values.argument(argument, parameter.type, parameter.count)
        registers = call_snippet(
            builder, self.snippet, arguments, values.register, "libnvvm", _target()
        )
        results = [values.result(registers[r], r.type, r.count) for r in self._results]
        if len(results) > 1:
            return context.make_tuple(builder, result_type, results)
        return next(iter(results), None)

    def _refuse_disguised_float(self, parameter: Parameter, given: Any) -> None:
        """A shuffled float would come back as an integer, which Numba converts without a word."""
        type = parameter.type
        if type.kind != "bits" or not (alike := [r for r in self._results if r.type is type]):
            return
        for element in given if isinstance(given, types.BaseTuple) else [given]:
            if is_float(element) and element.bitwidth == type.bits:
                own = "bf16" if element == types.bfloat16 else f"f{type.bits}"
                wanted = dict.fromkeys([parameter.name, alike[0].name], own)
                raise OperandError(
                    f"operand {parameter}: it is given a {element}, but the result {alike[0]} is "
                    f"{type}, which comes back as an integer; say which operands are floats, as "
                    f"in types={wanted}"
                )

    def __reduce__(self) -> tuple[object, ...]:
        return Bound, (self.snippet,)

    def __repr__(self) -> str:
        return f"bind({self.snippet!r})"


def _type_of(result: Parameter) -> Any:
    type = numba_type(result.type)
    return types.UniTuple(type, result.count) if result.count else type


def _target() -> str | None:
    """What Numba is compiling for, if it tells and ptxasm knows that target."""
    capability = getattr(ConfigStack.top_or_none(), "compute_capability", None)
    if not capability:
        return None
    major, minor, *suffix = capability
    # From 9.0 on, `@cuda.jit` shows the device's bare capability here but builds its `a` target.
    target = f"sm_{major}{minor}{''.join(suffix or ['a'] * (major >= 9))}"
    return target if target in TARGETS else None
