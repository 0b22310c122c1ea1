"""The type of what `address_of` gives: an integer that remembers its array's element type."""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence
from typing import Any

from numba.cuda import types
from numba.cuda.extending import core_models, register_model
from numba.cuda.typing import signature

from ptxasm.hosts.numba.hooks import Conversion, type_first

_SUBTRACTIONS = operator.sub, operator.isub
_OPERATORS = (
    *_SUBTRACTIONS, operator.add, operator.iadd, operator.and_, operator.iand, operator.or_,
    operator.ior, operator.xor, operator.ixor,
)  # fmt: skip


class IntegerAddress(types.Integer):  # type: ignore[misc]
    """Like a literal, it counts as the plain integer wherever Numba has no use for more."""

    def __init__(self, plain: Any, pointee: Any) -> None:
        self.plain, self.pointee = plain, pointee
        super().__init__(f"{plain} address of {pointee}", plain.bitwidth, plain.signed)

    def __unliteral__(self) -> Any:
        return self.plain

    def can_convert_to(self, context: Any, other: Any) -> Any:
        if isinstance(other, IntegerAddress) and other.pointee != self.pointee:
            return None
        # Never exact, or a function that is compiled for the plain integer too would tie.
        conversion = context.can_convert(self.plain, types.unliteral(other))
        return conversion and max(conversion, Conversion.promote)

    def unify(self, context: Any, other: Any) -> Any:
        if isinstance(other, IntegerAddress) and other.pointee == self.pointee:
            # Numba would make a float of a uint64 and an int64.
            return max(self, other, key=lambda type: (type.bitwidth, type.signed))
        return context.unify_pairs(self.plain, types.unliteral(other))


def _moved(context: Any, function: Any, args: Sequence[Any], kws: Mapping[str, Any]) -> Any:
    """An address and a number make an address."""
    addresses = [arg for arg in args if isinstance(arg, IntegerAddress)]
    if len(addresses) != 1 or not all(isinstance(arg, types.Integer) for arg in args):
        return None
    if function in _SUBTRACTIONS and args[0] is not addresses[0]:
        return None
    plain = context.resolve_function_type(function, tuple(map(types.unliteral, args)), kws)
    return signature(IntegerAddress(plain.return_type, addresses[0].pointee), *plain.args)


def _item(context: Any, function: Any, args: Sequence[Any], kws: Mapping[str, Any]) -> Any:
    """Numba's own rule would make the items of a tuple plain."""
    items, index = args
    if isinstance(items, types.UniTuple) and isinstance(items.dtype, IntegerAddress):
        return (
            signature(items.dtype, items, types.intp) if isinstance(index, types.Integer) else None
        )
    return None


type_first(operator.getitem, _item)
register_model(IntegerAddress)(core_models.IntegerModel)
for _function in _OPERATORS:
    type_first(_function, _moved)
