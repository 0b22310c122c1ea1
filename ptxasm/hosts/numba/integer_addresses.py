"""The type of what `address_of` gives: an integer that remembers its array's element type."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping, Sequence
from functools import partialmethod
from typing import Any, ClassVar

from ptxasm.hosts.numba.packages import types
from ptxasm.hosts.numba.private import Package

_SUBTRACTIONS = operator.sub, operator.isub
_OPERATORS = (
    *_SUBTRACTIONS, operator.add, operator.iadd, operator.and_, operator.iand, operator.or_,
    operator.ior, operator.xor, operator.ixor,
)  # fmt: skip


class IntegerAddress:
    """Like a literal, it counts as the plain integer wherever Numba has no use for more.

    Each package has a subclass, which is its own `types.Integer` too.
    """

    package: ClassVar[Package]
    bitwidth: int
    signed: bool

    def __init__(self, plain: Any, pointee: Any) -> None:
        self.plain, self.pointee = plain, pointee
        name = f"{plain} address of {pointee}"
        super().__init__(name, plain.bitwidth, plain.signed)  # type: ignore[call-arg]

    def __unliteral__(self) -> Any:
        return self.plain

    def can_convert_to(self, context: Any, other: Any) -> Any:
        if isinstance(other, IntegerAddress) and other.pointee != self.pointee:
            return None
        # Never exact, or a function that is compiled for the plain integer too would tie.
        conversion = context.can_convert(self.plain, self.package.types.unliteral(other))
        return conversion and max(conversion, self.package.Conversion.promote)

    def unify(self, context: Any, other: Any) -> Any:
        if isinstance(other, IntegerAddress) and other.pointee == self.pointee:
            # Numba would make a float of a uint64 and an int64.
            return max(self, other, key=lambda type: (type.bitwidth, type.signed))
        return context.unify_pairs(self.plain, self.package.types.unliteral(other))


def _moved(template: Any, package: Package, args: Sequence[Any], kws: Mapping[str, Any]) -> Any:
    """An address and a number make an address."""
    addresses = [arg for arg in args if isinstance(arg, IntegerAddress)]
    if len(addresses) != 1 or not all(isinstance(arg, types.Integer) for arg in args):
        return None
    if template.key in _SUBTRACTIONS and args[0] is not addresses[0]:
        return None
    numbers = tuple(map(package.types.unliteral, args))
    plain = template.context.resolve_function_type(template.key, numbers, kws)
    moved = type(addresses[0])(plain.return_type, addresses[0].pointee)
    return package.signature(moved, *plain.args)


def _item(template: Any, package: Package, args: Sequence[Any], kws: Mapping[str, Any]) -> Any:
    """Numba's own rule would make the items of a tuple plain."""
    items, index = args
    has_addresses = isinstance(items, types.UniTuple) and isinstance(items.dtype, IntegerAddress)
    if has_addresses and isinstance(index, types.Integer):
        return package.signature(items.dtype, items, package.types.intp)
    return None


def type_addresses(package: Package, register_global: Callable[[Any, Any], object]) -> None:
    """Have the package ask these rules for a call's signature before its own."""
    for function in (operator.getitem, *_OPERATORS):
        typer = _item if function is operator.getitem else _moved
        members = {
            "key": function,
            "metadata": {"target": "cuda"},
            "prefer_literal": True,
            "generic": partialmethod(typer, package),
        }
        template = type(function.__name__, (package.AbstractTemplate,), members)
        register_global(function, package.types.Function(template))
