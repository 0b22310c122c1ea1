"""`bind`: a snippet as a function that the kernels of Pallas and of Mosaic GPU call."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any

from typing_extensions import Unpack

from ptxasm.boundary.binding import Binding, stated_elements
from ptxasm.boundary.common import AsmOptions, Bindable, BoundFunction, as_snippet, bound_function
from ptxasm.boundary.updates import refusing_drops
from ptxasm.errors import OperandError
from ptxasm.hosts.jax.fragments import HOST, Frame, dtype_element, leaves
from ptxasm.hosts.jax.hooks import current_target, is_lowering_kernel
from ptxasm.hosts.jax.pallas import call_inline, is_pallas_value
from ptxasm.hosts.jax.repeats import Repeats, Threads
from ptxasm.targets import TARGETS


def bind(
    what: Bindable,
    *,
    dtypes: Any = None,
    pack: int | None = None,
    threads: Threads | None = None,
    **options: Unpack[AsmOptions],
) -> BoundFunction:
    """An `Asm`, an op or text as an elementwise function for Pallas or for plain Mosaic GPU.

    It takes `Asm.parameters`, in order or by name, and returns `Asm.results`: nothing, a value or
    a tuple. In Pallas a call on arrays also takes their `layout=`. `dtypes` gives the types of the
    results, and `pack` the number of elements that one run takes. `threads` says who runs an effect
    on values that several threads hold. The other options are those of `asm`.
    """
    snippet = as_snippet(what, **options)
    whole = Binding(snippet, HOST, stated_elements(snippet, HOST, dtypes, dtype_element), pack)
    repeats = Repeats(snippet, threads)

    def emit(binding: Binding, given: Mapping[str, Any], *, gives_arrays: bool) -> Any:
        frame = Frame(list(given.values()), gives_arrays=gives_arrays)
        arguments = binding.arguments(given, frame.pieces_of)
        frame.check_signs(binding, arguments)
        with repeats.guard(frame) as guard:
            plan = binding.plan(arguments, guarded=guard is not None)
            target = options.get("target") or current_target()
            plan.snippet.require(target if target in TARGETS else None, options.get("ptx"))
            results = frame.call(plan, arguments, guard)
        return binding.returned(results, tuple)

    def bound(*positional: Any, **named: Any) -> Any:
        layout = None if "layout" in whole.parameters else named.pop("layout", None)
        binding = whole.for_call(positional, named)
        given = binding.matched(positional, named)
        if any(map(is_pallas_value, leaves(list(given.values())))) or not is_lowering_kernel():
            return call_inline(binding, given, layout, partial(emit, binding, gives_arrays=True))
        if layout is not None:
            raise OperandError("layout is for Pallas; a FragmentedArray has its own")
        return emit(binding, given, gives_arrays=False)

    return bound_function(refusing_drops(bound, snippet), snippet, keywords=("layout",))
