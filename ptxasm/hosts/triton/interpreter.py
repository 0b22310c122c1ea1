"""A bound snippet under `TRITON_INTERPRET=1`, where a program is one thread with whole tensors."""

from __future__ import annotations

from collections.abc import Iterator
from math import prod
from types import FrameType
from typing import Any

import numpy as np

from ptxasm.boundary.binding import Binding
from ptxasm.boundary.elements import Arguments, Held
from ptxasm.boundary.updates import drops_result
from ptxasm.errors import PtxError
from ptxasm.hosts._simulator import simulator
from ptxasm.hosts.triton.copies import Copies
from ptxasm.hosts.triton.hooks import Interpretation, Site
from ptxasm.hosts.triton.threads import Threads
from ptxasm.hosts.triton.values import DTYPES, check_size
from ptxasm.model.effects import Effect

_SWITCH = "TRITON_INTERPRET"
_SPECIALS = tuple(f"%{name}.{axis}" for name in ("ctaid", "nctaid") for axis in "xyz")


class InterpretedSite(Site):
    """The place in an interpreted kernel from which `caller` calls a snippet."""

    is_gluon, blocks = False, 1

    def __init__(self, caller: FrameType) -> None:
        if not (launch := Interpretation.around(caller)):
            raise PtxError(
                "a bound snippet is called in a Triton or Gluon kernel, not from Python",
                "ptxasm.sim.evaluate runs one on NumPy arrays",
            )
        self._launch, self._caller, self.semantic = launch, caller, launch.semantic

    @property
    def warps(self) -> int:
        return self._launch.warps

    def drops_results(self) -> bool:
        return drops_result(self._caller)

    def has_read_special(self) -> bool:
        return False

    def run(
        self, binding: Binding, arguments: Arguments, sample: Any, threads: Threads
    ) -> dict[str, list[Any]]:
        """Each result's values, from arguments in one shape. `sample` is a tensor among them."""
        sim, launch = simulator("interpreting"), self._launch
        sim.check_interpretable(binding.snippet, _SPECIALS, _SWITCH)
        repeats = threads not in ("one", "per_element") and Copies(self, sample).rows
        if repeats and Effect.ONCE in binding.snippet.effects:
            raise sim.refusal(f"threads={threads!r}", _SWITCH)
        plan, elements = binding.plan(arguments), binding.result_elements(arguments)
        shape = [1] if sample is None else [int(size) for size in sample.shape]
        if sample is not None:
            check_size(prod(shape), plan.pack)

        def flat(held: Held) -> Held:
            return held._replace(value=np.broadcast_to(launch.array_of(held.value), shape).ravel())

        def tensor(array: Any, name: str) -> Any:
            dtype = DTYPES[elements[name].name]
            type = dtype if sample is None else sample.type.with_element_ty(dtype)
            return launch.tensor_of(array.reshape(shape), type)

        arrays = {
            name: [flat(piece) if isinstance(piece, Held) else piece for piece in pieces]
            for name, pieces in arguments.items()
        }
        regions = [sim.Borrowed(s.data_ptr(), s.nbytes()) for s in _storages(launch.arguments)]
        specials = dict(zip(_SPECIALS, (*launch.program, *launch.grid), strict=True))
        results = sim.interpret(plan, arrays, regions, specials)
        return {name: [tensor(array, name) for array in own] for name, own in results.items()}


def _storages(argument: Any) -> Iterator[Any]:
    """The memory of the tensors in a launch's argument."""
    if isinstance(argument, tuple):
        for item in argument:
            yield from _storages(item)
    elif hasattr(argument, "untyped_storage"):
        yield argument.untyped_storage()
    elif hasattr(argument, "base"):  # A descriptor, or a tensor under another dtype.
        yield from _storages(argument.base)
