"""`bind`: a snippet as a function that CuTe DSL's kernels call."""

from __future__ import annotations

from typing import Any

from typing_extensions import Unpack

from ptxasm.boundary.binding import Binding, stated_elements
from ptxasm.boundary.common import AsmOptions, Bindable, BoundFunction, as_snippet, bound_function
from ptxasm.boundary.updates import refusing_drops
from ptxasm.builder.snippet import Asm
from ptxasm.errors import PtxError
from ptxasm.hosts.cute.hooks import BINDINGS, PTX_VERSION, current_target
from ptxasm.hosts.cute.values import EMITTER, HOST, NUMERICS, element_of, pieces_of
from ptxasm.hosts.mlir.bindings import placing
from ptxasm.targets import TARGETS


def bind(what: Bindable, *, dtypes: Any = None, **options: Unpack[AsmOptions]) -> BoundFunction:
    """An `Asm`, an op or text as a function for `@cute.kernel`, and for `@cute.jit` within one.

    It takes `Asm.parameters`, in order or by name, and returns `Asm.results`: nothing, a value or
    a tuple. A vector is one tuple. `dtypes` gives the types of results that the PTX leaves open.
    The other options are those of `asm`.
    """
    snippet = as_snippet(what, **options)
    binding = Binding(snippet, HOST, stated_elements(snippet, HOST, dtypes, element_of))

    def bound(*positional: Any, **named: Any) -> Any:
        loc, ip = placing(named, binding.parameters)
        if not BINDINGS.is_within("gpu.module", ip):  # There PTX would make LLVM abort.
            raise PtxError(
                "a bound snippet is called in a @cute.kernel, or in a @cute.jit function that a "
                "kernel calls, not in code for the host"
            )
        with BINDINGS.at(loc, ip):
            arguments = binding.arguments(binding.matched(positional, named), pieces_of)
            plan = binding.plan(arguments)
            _require_target(plan.snippet)
            values = EMITTER.call_plan(plan, arguments)
            for result, element in binding.result_elements(arguments).items():
                values[result] = list(map(NUMERICS[element.name], values[result]))
        return binding.returned(values, tuple)

    return bound_function(refusing_drops(bound, snippet), snippet, keywords=("loc", "ip"))


def _require_target(snippet: Asm) -> None:
    target = current_target()
    if target.startswith("sm_110"):
        # Before PTX 9.0 CuTe DSL writes this target under its old name, sm_101.
        snippet.require(target)
        snippet.require(None, PTX_VERSION)
    else:
        snippet.require(target if target in TARGETS else None, PTX_VERSION)
