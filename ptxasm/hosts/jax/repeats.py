"""An effect runs once for each element, or where the user says. All threads hold a scalar."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal

from jax.experimental.mosaic import gpu as mgpu

from ptxasm.builder.snippet import Asm
from ptxasm.errors import OperandError, shown
from ptxasm.hosts.jax import hooks
from ptxasm.hosts.jax.fragments import Frame
from ptxasm.model.effects import Effect

Threads = Literal["one", "all"]

_UNREPEATABLE = Effect.ONCE | Effect.STORES
_COLLECTIVE = Effect.ALIGNED | Effect.MEETS_WARP | Effect.MEETS_WARPS
_ALL = "threads='all' (in every thread that reaches it, for each element or copy that it holds)"


class Repeats:
    """Which threads of the warpgroup run a snippet."""

    def __init__(self, snippet: Asm, threads: Threads | None) -> None:
        if not (threads is None or (isinstance(threads, str) and threads in ("one", "all"))):
            raise OperandError(f"threads is 'one' or 'all', not {shown(threads)}")
        self.threads, self.results = threads, snippet.results
        self.unrepeatable = _first(snippet, _UNREPEATABLE)
        self.collective = _first(snippet, _COLLECTIVE)
        if threads == "one" and (problem := self._against_one):
            raise OperandError(f"threads='one' {problem}")

    @property
    def _against_one(self) -> str | None:
        if self.collective:
            return f"would leave out threads that {self.collective} waits for"
        return f"would give {self.results[0]} to only one thread" if self.results else None

    @contextmanager
    def guard(self, frame: Frame) -> Iterator[Any]:
        """Around a call: refuses it, or gives its guard, which may be None."""
        is_scalar = frame.shape == () and not frame.tiled
        if hooks.is_in_single_thread():
            self._check_alone(is_scalar)
        elif self.threads == "one":
            if not is_scalar:
                raise OperandError(
                    "threads='one' takes scalars, and would skip elements of an array"
                )
            # The thread acts for all, so it sees what they did, and they see what it does.
            barrier, scope = mgpu.warpgroup_barrier, mgpu.ThreadSubset.WARPGROUP
            if hooks.is_in_one_warp():
                barrier, scope = hooks.warp_barrier, mgpu.ThreadSubset.WARP
            barrier()
            yield mgpu.single_thread_predicate(scope)
            barrier()
            return
        elif self.unrepeatable and not self.threads:
            self._check_once(frame, is_scalar)
        yield None

    def _check_alone(self, is_scalar: bool) -> None:
        if self.threads == "one":
            raise OperandError("mgpu.single_thread has chosen the thread; leave out threads='one'")
        if self.threads is None and self.collective:
            raise OperandError(
                f"mgpu.single_thread leaves out threads that {self.collective} needs"
            )
        if not is_scalar:
            raise OperandError("mgpu.single_thread would skip elements of an array; give scalars")

    def _check_once(self, frame: Frame, is_scalar: bool) -> None:
        if frame.tiled and not hooks.has_copies(frame.layout):
            return
        if is_scalar:
            one = "threads='one' (in one of them) or " * (not self._against_one)
            held, advice = "all threads hold a scalar", f"tell bind who runs it: {one}{_ALL}"
        else:
            held = f"several threads hold each element in {frame.layout}"
            advice = f"give an array in a layout without copies, or tell bind {_ALL}"
        raise OperandError(
            f"{self.unrepeatable} must not be repeated, but {held}, and each would run it; {advice}"
        )


def _first(snippet: Asm, effects: Effect) -> str | None:
    having = (s.form.opcode for s, _ in snippet.block.steps if effects & s.traits.effects)
    return next(having, None)
