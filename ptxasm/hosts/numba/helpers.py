"""What kernels need around their snippets: addresses as integers, and accumulators."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from ptxasm import limits
from ptxasm.boundary.binding import Binding
from ptxasm.boundary.common import as_snippet, naming
from ptxasm.boundary.elements import whole
from ptxasm.errors import LimitError, OperandError, listed, shown
from ptxasm.hosts.numba.functions import KernelFunction
from ptxasm.hosts.numba.packages import types
from ptxasm.hosts.numba.values import HOST, Values, is_address
from ptxasm.model.arguments import match_arguments
from ptxasm.types import Type, f32, f64, pointer_to, s32, u32

_SPACES = ("shared", "shared::cta", "shared::cluster", "global", "generic", "local", "const")
_ACCUMULATORS = {"float32": f32, "float64": f64, "int32": s32, "uint32": u32}


class _Helper(KernelFunction):
    parameters: tuple[str, ...]
    required: int

    def arguments(self, positional: Sequence[Any], named: Mapping[str, Any]) -> dict[str, Any]:
        optional = self.parameters[self.required :]
        return match_arguments(self.name, self.parameters, positional, named, optional=optional)


class _AddressOf(_Helper):
    """`address_of(array, "shared")`: where an array or pointer starts, as an integer in a space.

    A shared address is a uint32, and any other a uint64.
    """

    name, parameters, required = "address_of", ("array", "space"), 2

    def pointer_type(self, given: Any) -> Type:
        space = getattr(given, "literal_value", None)
        if space not in _SPACES:
            raise OperandError(f"address_of: space is the constant {listed(map(repr, _SPACES))}")
        return pointer_to(space)

    def result_type(
        self, values: Values, positional: Sequence[Any], named: Mapping[str, Any]
    ) -> Any:
        given = self.arguments(positional, named)
        if not is_address(found := values.package.types.unliteral(given["array"])):
            raise OperandError(
                f"address_of takes an array or a pointer, not {found}; for an element, slice: a[i:]"
            )
        plain = values.numba_type(whole(self.pointer_type(given["space"])))
        pointee = getattr(found, "dtype", None)
        return values.address_type(plain, pointee) if isinstance(pointee, types.Number) else plain

    def emit(self, values: Values, given: Mapping[str, Any], result_type: Any) -> Any:
        type = self.pointer_type(given["space"][0])
        with naming("array"):
            found, value = given["array"]
            return values.address(found, value, type)


class _Zeros(_Helper):
    """`zeros(128)` or `zeros(64, uint32)`: a tuple of zeros, float32 unless told otherwise.

    The optimiser cannot see through them. From constant zeros, ptxas may serialise a wgmma loop.
    """

    name, parameters, required = "zeros", ("count", "dtype"), 1

    def result_type(
        self, values: Values, positional: Sequence[Any], named: Mapping[str, Any]
    ) -> Any:
        given = self.arguments(positional, named)
        count = getattr(given["count"], "literal_value", None)
        if type(count) is not int or count < 1:
            raise OperandError(
                "zeros: count is a literal or a constant's name, from 1; do any arithmetic on it "
                "outside the kernel"
            )
        if count > limits.VECTOR_LENGTH:
            raise LimitError(f"a vector has at most {limits.VECTOR_LENGTH} elements, not {count}")
        own = values.package.types
        dtype = getattr(given["dtype"], "instance_type", None) if "dtype" in given else own.float32
        if str(dtype) not in _ACCUMULATORS:
            found = shown(dtype or given["dtype"])
            raise OperandError(f"zeros: dtype is {listed(_ACCUMULATORS)}, not {found}")
        return own.UniTuple(dtype, count)

    def emit(self, values: Values, given: Mapping[str, Any], result_type: Any) -> Any:
        type = _ACCUMULATORS[str(result_type.dtype)]
        zero = as_snippet(f"mov.b{type.bits} d, 0; .keep d;", types={"d": type})
        plan = Binding(zero, HOST, {}).plan({})
        zeros = [values.call(plan, {})["d"][0] for _ in result_type]
        return values.tuple_of(result_type, zeros)


address_of = _AddressOf()
zeros = _Zeros()
