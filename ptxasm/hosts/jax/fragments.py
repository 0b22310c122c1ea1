"""Fragmented arrays as the arguments of a snippet, and back.

Arrays of one shape and layout have the same element at the same place of a thread's registers. So
a snippet runs on those places in turn, and its results are put together in the same order.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import attrs
import jax.numpy as jnp
import numpy as np
from jax.experimental.mosaic import gpu as mgpu
from jaxlib.mlir.dialects import vector as vectors

from ptxasm.boundary.addresses import Address, conversion
from ptxasm.boundary.binding import Binding
from ptxasm.boundary.elements import PREDICATE, Arguments, Element, Held, Host, Piece, integer
from ptxasm.boundary.packing import GUARD, Plan
from ptxasm.errors import OperandError, shown
from ptxasm.hosts._dtypes import NUMPY_NAMES
from ptxasm.hosts.jax import hooks
from ptxasm.hosts.mlir.emitter import ELEMENTS, MlirEmitter, element_of
from ptxasm.types import Type, generic_ptr, global_ptr

HOST = Host("jnp.float32", typed_spaces=True, packs=True)
DTYPES = {element: jnp.dtype(name) for element, name in NUMPY_NAMES.items()}
ELEMENT_OF = {dtype: element for element, dtype in DTYPES.items()}


class _VectorEmitter(MlirEmitter):
    """Mosaic GPU has the vector dialect, with one op where LLVM's needs two for each element."""

    def taken_apart(self, vector: Any, count: int) -> list[Any]:
        return list(vectors.ToElementsOp(vector).results)

    def put_together(self, values: Sequence[Any], type: Any) -> Any:
        return vectors.from_elements(type, values)


_EMITTER, _ir = _VectorEmitter(hooks.BINDINGS), hooks.BINDINGS.ir


def dtype_element(dtype: Any) -> Element:
    is_dtype = isinstance(dtype, np.dtype | type)
    if is_dtype and (element := ELEMENT_OF.get(jnp.dtype(dtype))):
        return element
    raise OperandError(
        f"no PTX register holds {shown(dtype)}; use a boolean, or an integer or a float of 8 to 64 "
        "bits such as jnp.float16"
    )


def leaves(argument: Any) -> Iterator[Any]:
    if isinstance(argument, tuple | list):
        for item in argument:
            yield from leaves(item)
    else:
        yield argument.item() if isinstance(argument, np.generic) else argument


@attrs.frozen
class TypedRef:
    """A memref from Pallas, which knows the sign of its integers."""

    memref: Any
    holds: Element | None


class Frame:
    """The shape and layout that the arrays of one call share. Without arrays it has neither.

    A `Held` here has a list of values: the thread's elements, or one that stands for all.
    """

    def __init__(self, given: Sequence[Any], *, gives_arrays: bool) -> None:
        arrays = [item for item in leaves(given) if isinstance(item, mgpu.FragmentedArray)]
        self.tiled = [a for a in arrays if not isinstance(a.layout, mgpu.WGSplatFragLayout)]
        self.signs = {str(a.mlir_dtype): a.is_signed for a in reversed(arrays)}
        #: What each `Held` without a sign would be if it were signed, by its `id`.
        self.if_signed: dict[int, Element] = {}
        for array in self.tiled:
            if hooks.has_partial_sums(array.layout):
                raise OperandError("an array is only partly reduced; finish the reduction first")
            if (array.shape, array.layout) != (self.tiled[0].shape, self.tiled[0].layout):
                raise OperandError(
                    f"the arrays need one shape and one layout, not {self.tiled[0].shape} "
                    f"in {self.tiled[0].layout} and {array.shape} in {array.layout}; use "
                    "broadcast_in_dim or to_layout"
                )
        self.shape = common_shape([array.shape for array in arrays])
        if self.tiled and self.shape != self.tiled[0].shape:
            raise OperandError(f"a splat of {self.shape} does not fit {self.tiled[0].shape}")
        splat = mgpu.WGSplatFragLayout(self.shape) if arrays or gives_arrays else None
        self.layout = self.tiled[0].layout if self.tiled else splat

    def pieces_of(self, argument: Any, type: Type) -> list[Piece]:
        return [self._piece(item, type) for item in leaves(argument)]

    def _piece(self, item: Any, type: Type) -> Piece:
        if isinstance(item, int | float):
            return item
        if isinstance(item, mgpu.FragmentedArray):
            element = _signed(element_of(item.mlir_dtype), item.is_signed)
            if isinstance(item.layout, mgpu.WGSplatFragLayout):
                return Held([item.registers.item()], element)
            values = [v for vector in item.registers.flat for v in _EMITTER.items(vector, element)]
            return Held(values, element, varies=True)
        if isinstance(item, TypedRef):
            return _address(hooks.memref_ptr(item.memref), type, item.holds, is_ref=True)
        if not isinstance(item, _ir.Value):
            raise OperandError(
                f"it takes a FragmentedArray, a scalar, a ref or a number, not {shown(item)}"
            )
        if isinstance(item.type, _ir.MemRefType):
            holds = ELEMENTS.get(str(item.type.element_type))
            held = _address(hooks.memref_ptr(item), type, holds, is_ref=True)
            self.if_signed[id(held)] = held.element._replace(pointee=holds and _signed(holds, True))
            return held
        if str(item.type).startswith("!llvm.ptr"):
            return _address(item, type, None, is_ref=False)
        element = element_of(item.type)
        if element.is_integer and element.bits < type.bits and type.kind in ("bits", "int"):
            raise OperandError(
                f"it takes {type}, and a plain {item.type} has no sign to extend it by; extend it, "
                "or give FragmentedArray.splat(value, (), is_signed=...)"
            )
        # As in Mosaic GPU's own arithmetic, it has the sign of the arrays beside it.
        held = Held([item], _signed(element, sign := self.signs.get(str(item.type))))
        if sign is None:
            self.if_signed[id(held)] = _signed(element, True)
        return held

    def check_signs(self, binding: Binding, arguments: Arguments) -> None:
        """An array needs a sign, which MLIR's own integers and memrefs cannot give it."""
        if self.layout is None or not self.if_signed:
            return
        signed = {
            name: [
                p._replace(element=self.if_signed.get(id(p), p.element))
                if isinstance(p, Held)
                else p
                for p in pieces
            ]
            for name, pieces in arguments.items()
        }
        one, other = binding.result_elements(arguments), binding.result_elements(signed)
        for name in (name for name in one if one[name] != other[name]):
            raise OperandError(
                f"operand {name}: it is {one[name]} or {other[name]}, as its source has no sign; "
                f"say which, as in bind(..., dtypes={{{name!r}: jnp.{DTYPES[other[name]]}}})"
            )

    def call(self, plan: Plan, arguments: Arguments, guard: Any) -> dict[str, list[Any]]:
        """Emit the asm for each pack of the thread's elements, and return each result's arrays."""
        held = plan.held({**arguments, GUARD: [Held([guard], PREDICATE)]})
        carried = [
            [passed.carried(own._replace(value=value), _EMITTER.converted) for value in own.value]
            for passed, own in zip(plan.inputs, held, strict=True)
        ]
        first = self.tiled[0].registers if self.tiled else None
        count = 1 if first is None else first.size * first.flat[0].type.shape[0]
        outputs: list[list[Any]] = [[] for _ in plan.outputs]
        for start in range(0, count, plan.pack):
            # Only asm without effects is packed, so the last element can pad the last pack.
            places, inputs = range(start, start + plan.pack), []
            for passed, values in zip(plan.inputs, carried, strict=True):
                pack = [values[min(place, len(values) - 1)] for place in places]
                inputs += _in_registers(pack, passed.carrier.bits)
            registers = iter(_EMITTER.call(plan.lowering, inputs))
            for passed, values in zip(plan.outputs, outputs, strict=True):
                values += _from_registers(registers, plan.pack, passed.carrier.bits)
        return plan.results([values[:count] for values in outputs], self._array)

    def _array(self, values: list[Any], carrier: Element, element: Element) -> Any:
        values = [_EMITTER.converted(value, carrier, element) for value in values]
        sign = None if element.is_float else element.is_signed
        if not self.tiled:
            value = _EMITTER.bitcast(values[0], _EMITTER.own_type(element))
            splat = mgpu.FragmentedArray.splat
            return value if self.layout is None else splat(value, self.shape, is_signed=sign)
        registers = np.empty_like(self.tiled[0].registers)
        length = len(values) // registers.size
        for at, index in enumerate(np.ndindex(registers.shape)):
            registers[index] = _EMITTER.vector(values[at * length : (at + 1) * length], element)
        return hooks.fragmented(registers, self.layout, sign)


def common_shape(shapes: Sequence[tuple[int, ...]]) -> tuple[int, ...]:
    try:
        return tuple(np.broadcast_shapes(*shapes))
    except ValueError:
        raise OperandError(f"the arrays of a call need one shape, not {shown(shapes)}") from None


def _signed(element: Element, is_signed: bool | None) -> Element:
    return integer(element.bits, signed=True) if is_signed and element.is_integer else element


def _address(pointer: Any, wanted: Type, pointee: Element | None, *, is_ref: bool) -> Held:
    own = _EMITTER.space_of(pointer)
    if is_ref and own is generic_ptr:  # One in any other memory names its space.
        own = global_ptr
    space = (conversion(Address(own), wanted) if wanted.space else None) or own
    return Held([_EMITTER.address(pointer, space)], Element(space.name, space.bits, pointee))


def _together(pack: int, bits: int) -> int:
    """How many elements share a register, as `packing` has it."""
    return min(pack, max(32 // bits, 1))


def _in_registers(pack: list[Any], bits: int) -> list[Any]:
    if (step := _together(len(pack), bits)) == 1:
        return pack
    return [_EMITTER.joined(pack[at : at + step], bits) for at in range(0, len(pack), step)]


def _from_registers(registers: Iterator[Any], pack: int, bits: int) -> list[Any]:
    step = _together(pack, bits)
    own = [next(registers) for _ in range(pack // step)]
    return own if step == 1 else [v for each in own for v in _EMITTER.split(each, bits, step)]
