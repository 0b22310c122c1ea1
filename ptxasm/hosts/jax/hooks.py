"""All that the adapter takes from Mosaic GPU's private parts. One that has moved fails here."""

from __future__ import annotations

import sys
from types import FrameType
from typing import Any

import jax
import numpy as np
from jax.experimental.mosaic import gpu as mgpu
from jax.experimental.pallas import mosaic_gpu as plgpu

from ptxasm.hosts._private import PrivateParts
from ptxasm.hosts.mlir.bindings import bindings_named

_PARTS = PrivateParts("jax", f"JAX {jax.__version__}", "jax")
_private = _PARTS.private
_UTILS, _CORE = "experimental.mosaic.gpu.utils", "_src.pallas.mosaic_gpu.core"

memref_ptr, _arch = _private(_UTILS, "memref_ptr"), _private(_UTILS, "get_arch")
warp_barrier = _private(_UTILS, "warp_barrier")
trace_state_clean = _private("_src.core", "trace_state_clean")
SomeLayout, layout_cast_p = _private(_CORE, "SomeLayout"), _private(_CORE, "layout_cast_p")
_WARP = _private(_CORE, "PrimitiveSemantics.Warp")
_LOWERING = _private("_src.pallas.mosaic_gpu.lowering", "lower_jaxpr_to_mosaic_gpu.__code__")
inline_mgpu_p = _private("_src.pallas.mosaic_gpu.primitives", "inline_mgpu_p")
TransformedRef = _private("_src.state.types", "TransformedRef")
Replicated = _private("experimental.mosaic.gpu.fragmented_array", "Replicated")
BINDINGS = bindings_named("jaxlib.mlir")


def current_target() -> str:
    """Mosaic GPU builds the `a` target where there is one."""
    arch = _arch()
    return f"sm_{arch.major}{arch.minor}{'a' * (arch.major >= 9)}"


def is_lowering_kernel() -> bool:
    """Whether ops would go into a kernel of Mosaic GPU, as they do not while Pallas traces one."""
    return BINDINGS.is_within("gpu.launch")


def is_tracing() -> bool:
    return not trace_state_clean()


def is_ref(item: object) -> bool:
    """In Pallas."""
    return isinstance(item, jax.Ref | TransformedRef)


def has_address(ref: Any) -> bool:
    """Whether `inline_mgpu` gives it as a memref that leads to memory. A barrier has no dtype."""
    while isinstance(ref, TransformedRef):
        ref = ref.ref
    is_memory = jax.typeof(ref).memory_space not in (plgpu.TMEM, plgpu.REGS)
    return is_memory and isinstance(ref.dtype, np.dtype)


def ref_type(*, is_written: bool) -> Any:
    """Older releases take every ref as written."""
    return plgpu.RefType(write=is_written) if hasattr(plgpu.RefType(), "write") else plgpu.RefType()


def is_layout(item: object) -> bool:
    """In Pallas."""
    return isinstance(item, SomeLayout)


def in_layout(array: Any, layout: Any) -> Any:
    """Cast a Pallas array, unless it was made in that layout: a cast is slow to compile."""
    maker: Any = getattr(array, "parent", None)
    primitive = maker and maker.primitive
    if primitive is layout_cast_p:
        made = [maker.params["new_layout"]]
    elif primitive is inline_mgpu_p:
        made = [type.layout for type in maker.params["flat_ret_ty"]]
    else:
        made = [None]
    return array if all(own == layout for own in made) else plgpu.layout_cast(array, layout)


def is_in_one_warp() -> bool:
    """Whether Pallas is lowering the body of a `warp_map`, which only its own frames tell."""
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_code is not _LOWERING:
        frame = frame.f_back
    if frame is None:
        return False
    return _PARTS.part(frame.f_locals.get("module_ctx"), "primitive_semantics") is _WARP


def is_in_single_thread() -> bool:
    return _private(_UTILS, "_ONCE_PER") is not None


def spread_of(layout: Any) -> set[type]:
    """The kinds of the dimensions over which a layout spreads its warps and lanes."""
    is_tiled = isinstance(layout, mgpu.TiledLayout)
    return set(map(type, (*layout.warp_dims, *layout.lane_dims))) if is_tiled else set()


def has_copies(layout: Any) -> bool:
    """Whether several threads hold one element."""
    return isinstance(layout, mgpu.WGSplatFragLayout) or Replicated in spread_of(layout)


def has_partial_sums(layout: Any) -> bool:
    return bool(spread_of(layout) - {int, Replicated})


def fragmented(registers: Any, layout: Any, is_signed: bool | None) -> Any:
    return mgpu.FragmentedArray(_registers=registers, _layout=layout, _is_signed=is_signed)
