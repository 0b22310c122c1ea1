"""Numba's values as the arguments of a snippet, and back."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np

from ptxasm.boundary.elements import (
    F32,
    F64,
    PREDICATE,
    Arguments,
    Element,
    Held,
    Host,
    Piece,
    whole,
)
from ptxasm.boundary.packing import Plan
from ptxasm.errors import OperandError, shown
from ptxasm.hosts._dtypes import NUMPY_NAMES
from ptxasm.hosts.numba.packages import types
from ptxasm.hosts.numba.private import Package
from ptxasm.types import Type, b64

HOST = Host("np.float32", widens=True, predicates=False, traces_results=True)
#: By the names that types give themselves. Numba has no FP8.
_ELEMENTS = {name: element for element, name in NUMPY_NAMES.items() if "float8" not in name}
_ELEMENTS |= dict.fromkeys(("__nv_bfloat16", "bf16"), _ELEMENTS["bfloat16"])
_ADDRESSES = types.Array | types.CPointer | types.RawPointer | types.Record


def _known_element(dtype: Any) -> Element | None:
    if isinstance(dtype, types.Integer):  # Literals and addresses are subtypes.
        return _ELEMENTS.get(f"{'' if dtype.signed else 'u'}int{dtype.bitwidth}")
    if isinstance(dtype, types.Boolean):
        return PREDICATE
    return _ELEMENTS.get(dtype.name) if isinstance(dtype, types.Type) else None


def element_of(dtype: Any) -> Element:
    """For one of Numba's scalar types or of NumPy's."""
    own = np.dtype(dtype) if isinstance(dtype, type) and dtype in np.sctypeDict.values() else dtype
    if element := _ELEMENTS.get(own.name) if isinstance(own, np.dtype) else _known_element(own):
        return element
    raise OperandError(f"no PTX register holds {shown(dtype)}; use a boolean, integer or float")


def is_address(given: Any) -> bool:
    return isinstance(given, _ADDRESSES)


def pointee_of(given: Any) -> Element | None:
    """What an array, a pointer or an integer address is known to lead to."""
    return _known_element(getattr(given, "dtype" if is_address(given) else "pointee", None))


class Values:
    """Converts within one function, in the way of one package.

    Without a `builder` it only tells types, for inference.
    """

    package: ClassVar[Package]
    #: The package's own `IntegerAddress`.
    address_type: ClassVar[type]

    def __init__(self, context: Any = None, builder: Any = None) -> None:
        self.context, self.builder = context, builder

    def numba_type(self, element: Element) -> Any:
        name = "boolean" if element == PREDICATE else NUMPY_NAMES[element]
        return getattr(self.package.types, name)

    def pieces_of(self, given: tuple[Any, Any], type: Type) -> list[Piece]:
        """`given` is an argument's type in Numba, and its value."""
        found, value = given
        if isinstance(found, types.BaseTuple):
            # A pair fills 128 bits as two b64, so a float64 in it keeps its bits.
            type = b64 if type.bits == 128 and len(found) == 2 else type
            return [
                piece
                for index, item in enumerate(found)
                for piece in self.pieces_of((item, self.builder and self.item(value, index)), type)
            ]
        if isinstance(found, types.IntegerLiteral | types.BooleanLiteral):
            return [found.literal_value]
        pointee = pointee_of(found)
        if is_address(found):
            return [Held(self.address(found, value, type), Element(type.name, type.bits, pointee))]
        element = element_of(found)
        # Numba types every float in the source as a float64, and has no literal type for one.
        if element == F64 and type is not b64 and whole(type) not in (F32, F64):
            if not self.builder:
                return [0.0]
            if isinstance(constant := self.constant(value), float):
                return [constant]
        return [Held(self.builder and self.scalar(found, value), element._replace(pointee=pointee))]

    def address(self, found: Any, value: Any, type: Type) -> Any:
        """Where an array or a pointer starts, in the space of `type`."""
        if not type.space:
            raise OperandError(
                f"it takes {type}, not {found}; give an element, or the array's address from "
                "address_of(array, space)"
            )
        return self.builder and self.start(found, value, type)

    def start(self, found: Any, value: Any, type: Type) -> Any:
        """As `address`, once that is to be emitted."""
        raise NotImplementedError

    def item(self, items: Any, index: int) -> Any:
        return items[index]

    def tuple_of(self, type: Any, items: list[Any]) -> Any:
        return tuple(items)

    def constant(self, value: Any) -> object:
        """The number that a value is, if it is a constant."""
        raise NotImplementedError

    def scalar(self, found: Any, value: Any) -> Any:
        """A value as `call` takes it."""
        return value

    def call(self, plan: Plan, arguments: Arguments) -> dict[str, list[Any]]:
        """Emit the asm, and return each result's values."""
        raise NotImplementedError
