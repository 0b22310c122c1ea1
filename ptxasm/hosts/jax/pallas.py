"""A call on the arrays and refs of a Pallas kernel, as a function for `inline_mgpu`."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import jax
from jax.experimental.pallas import mosaic_gpu as plgpu

from ptxasm.boundary.binding import Binding
from ptxasm.boundary.elements import Element, Held, Piece
from ptxasm.errors import OperandError, PtxError, shown
from ptxasm.hosts.jax.fragments import (
    DTYPES,
    ELEMENT_OF,
    TypedRef,
    common_shape,
    dtype_element,
    leaves,
)
from ptxasm.hosts.jax.hooks import has_address, in_layout, is_layout, is_ref, is_tracing, ref_type
from ptxasm.model.effects import Effect
from ptxasm.types import Type, global_ptr, shared_ptr


def is_pallas_value(item: Any) -> bool:
    return is_ref(item) or isinstance(item, jax.Array)


def call_inline(
    binding: Binding, given: Mapping[str, Any], layout: Any, emit: Callable[[dict[str, Any]], Any]
) -> Any:
    """`emit` is called when the kernel is lowered, with Mosaic GPU's values for `given`."""
    if not is_tracing():
        raise PtxError("a bound snippet is called in a kernel of Pallas or of Mosaic GPU")
    plan = binding.plan(binding.arguments(given, _pieces_of))
    items = {name: list(leaves(argument)) for name, argument in given.items()}
    traced = [(name, item) for name, own in items.items() for item in own if is_pallas_value(item)]
    shape = common_shape([item.shape for _, item in traced if not is_ref(item)])
    if shape and not is_layout(layout):
        raise OperandError(
            f"a call on arrays needs the layout to work in, not {shown(layout)}; give one such as "
            f"layout=plgpu.Layout.WGMMA, or layout=plgpu.Layout.WG_STRIDED({shape}, vec_size=1)"
        )
    scalar = plgpu.Layout.WG_SPLAT(())
    layout = layout if shape else scalar

    def placed(name: str, item: Any) -> tuple[Any, Any]:
        if is_ref(item):
            return item, ref_type(is_written=_may_store_through(binding, name))
        if not item.shape:
            return item, scalar
        if item.shape != shape:
            raise OperandError(
                f"the arrays need one shape, not {item.shape} and {shape}; broadcast first"
            )
        return in_layout(item, layout), layout

    def inline(_: Any, *values: Any) -> Any:
        pending = iter(values)

        def lowered(item: Any) -> Any:
            value = next(pending) if is_pallas_value(item) else item
            return TypedRef(value, ELEMENT_OF.get(item.dtype)) if is_ref(item) else value

        results = emit({name: list(map(lowered, own)) for name, own in items.items()})
        return list(leaves(results)) if binding.results else []

    def array_type(_: Any, carrier: Element, element: Element) -> Any:
        return plgpu.ShapeDtypeStruct(shape, DTYPES[element], layout)

    # With the semantics of a warpgroup, Pallas takes no tuple within another.
    types, nesting = jax.tree.flatten(
        binding.returned(plan.results(plan.outputs, array_type), tuple)
    )
    pairs = [placed(name, item) for name, item in traced]
    call = plgpu.inline_mgpu(arg_types=[type for _, type in pairs], return_type=types)(inline)
    return nesting.unflatten(call(*(item for item, _ in pairs)))


def _may_store_through(binding: Binding, name: str) -> bool:
    """Pallas refuses to write to a kernel's input, so a ref that is only read must say so."""
    snippet = binding.snippet
    registers = snippet.operands[snippet.operands.index(name)].ref.numbers
    accesses = binding.provenance.accesses
    own = [a for a in accesses if any(origin.source in registers for origin in a.origins)]
    return Effect.STORES in snippet.effects and (not own or any(access.stores for access in own))


def _pieces_of(argument: Any, type: Type) -> list[Piece]:
    """Enough for the types of the results. A ref's space is checked once it is lowered."""
    pieces: list[Piece] = []
    for item in leaves(argument):
        if isinstance(item, int | float):
            pieces.append(item)
        elif is_ref(item):
            if not has_address(item):
                raise OperandError(
                    "Pallas gives no address of a barrier, an accumulator or tensor memory; give a "
                    "ref in plgpu.SMEM or plgpu.GMEM, which for a barrier holds a uint64"
                )
            space = type if type.space else global_ptr if type.bits == 64 else shared_ptr
            pieces.append(Held(None, Element(space.name, space.bits, ELEMENT_OF.get(item.dtype))))
        elif is_pallas_value(item):
            pieces.append(Held(None, dtype_element(item.dtype), varies=bool(item.shape)))
        else:
            raise OperandError(f"it takes an array, a ref or a number, not {shown(item)}")
    return pieces
