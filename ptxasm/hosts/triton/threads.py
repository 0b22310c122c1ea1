"""Which threads run a snippet, and which barriers let them act for the whole program.

Triton runs asm in every thread that holds an element, and all threads hold a scalar.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal, NamedTuple, get_args

from ptxasm.builder.snippet import Asm
from ptxasm.errors import OperandError, listed, shown
from ptxasm.model.effects import Effect
from ptxasm.model.operands import Special, atoms_of
from ptxasm.model.statement import Statement
from ptxasm.types import Type, cluster_ptr, generic_ptr, shared_ptr

Threads = Literal["per_element", "one", "one_per_warp", "one_warp", "all"]

_MEANINGS = {
    "per_element": "once for each element",
    "one": "in one thread of the program",
    "one_per_warp": "in one thread of each warp",
    "one_warp": "in all threads of one warp",
    "all": "in every thread, for each element or copy that it holds",
}
_UNREPEATABLE = Effect.ONCE | Effect.STORES
_COLLECTIVE = Effect.ALIGNED | Effect.MEETS_WARP | Effect.MEETS_WARPS


class Sharing(NamedTuple):
    """Whether the threads that hold one element lie in several lanes, warps and blocks."""

    lanes: bool
    warps: bool
    blocks: bool


class Call(NamedTuple):
    """What the choice of threads must know of one call."""

    tensors: bool
    sharing: Sharing
    #: Why no threads can be picked in this kernel, if that is so.
    obstacle: str | None
    has_barrier: bool
    #: A run-time value other than an address or a guard is passed.
    has_data: bool
    #: One of Triton's pointers is passed, and those lead to global memory.
    has_pointer: bool
    #: Whether the kernel has read a special register, so that scalars may differ between threads.
    has_read_special: Callable[[], bool]


class Choice(NamedTuple):
    threads: Threads
    barrier_before: bool = False
    barrier_after: bool = False
    #: A run that Triton adds by its choice of layouts would be a fault.
    counts_runs: bool = False


class ThreadChoice:
    """The threads that the user states, or else those that cannot change the snippet's meaning."""

    def __init__(self, snippet: Asm, stated: Threads | None) -> None:
        if stated is not None and not (isinstance(stated, str) and stated in _MEANINGS):
            raise OperandError(f"threads is {listed(map(repr, _MEANINGS))}, not {shown(stated)}")
        self.stated, self.effects, self.results = stated, snippet.effects, snippet.results
        self.steps = snippet.block.steps
        self.unrepeatable = self._having(_UNREPEATABLE)
        self.reads_special = any(
            isinstance(atom, Special)
            for statement, _ in self.steps
            for argument in statement.arguments.values()
            for atom in atoms_of(argument)
        )
        is_function = Effect.SIDE not in self.effects and not self.reads_special
        #: No call needs threads to be picked, or a layout to be kept.
        self.is_free = (
            (stated is None and not self.unrepeatable)
            or (stated == "per_element" and is_function)
            or (stated == "all" and not (self.unrepeatable and self.results))
        )

    def choose(self, call: Call) -> Choice:
        threads = self.stated or self._default(call)
        if threads is None:
            what = "an element of a tensor can be" if call.tensors else "a scalar is"
            raise OperandError(
                f"{self._culprit} must not be repeated, but in Triton {what} held by many "
                f"threads, and each would run it; {self._advice(call)}"
            )
        if problem := self._problem(threads, call):
            raise OperandError(f"threads={threads!r} {problem}; {self._advice(call)}")
        return Choice(threads, *self._barriers(threads, call), bool(self.unrepeatable))

    def _default(self, call: Call) -> Threads | None:
        """Stores run as `tl.store` does, where that is sure to be what was meant."""
        if Effect.ONCE in self.effects:
            return None
        threads: Threads = "per_element"
        if not call.tensors:
            if Effect.LOADS in self.effects:
                return None
            if self._is_uneven(call):
                # A store that a warp makes together takes its share from each thread.
                together = all(_COLLECTIVE & s.traits.effects for s in self.unrepeatable)
                return "all" if together else None
            if call.has_data or self._shared_stores(call):
                return None
            threads = "one"
        return None if self._problem(threads, call) else threads

    def _problem(self, threads: Threads, call: Call) -> str | None:
        if threads == "all":
            return None
        if call.obstacle:
            return call.obstacle
        if call.tensors and threads != "per_element":
            return "takes scalars, and would skip elements of a tensor"
        skips_lanes = call.sharing.lanes and threads != "one_warp"
        skips_warps = call.sharing.warps or call.sharing.blocks
        for needs, skips in (_COLLECTIVE, skips_lanes), (Effect.MEETS_WARPS, skips_warps):
            if skips and (waiting := self._having(needs)):
                return f"would leave out threads that {waiting[0].form.opcode} waits for"
        if self.results and threads == "one_per_warp":
            return f"would give each warp its own {self.results[0]}, which a scalar cannot hold"
        if (
            call.sharing.blocks
            and threads != "one_per_warp"
            and self._shared_stores(call, own=True)
        ):
            return "would leave out the shared memory of the cluster's other blocks"
        if not call.has_barrier and any(self._barriers(threads, call)):
            return "needs a barrier for the cluster, which Gluon 3.9 has"
        return None

    def _barriers(self, threads: Threads, call: Call) -> tuple[bool, bool]:
        """Before a release and after an acquire, as for Triton's own atomics."""
        before = after = False
        shared = [] if call.tensors else self._shared_stores(call)
        for statement, _ in self.steps if threads != "all" else ():
            effects = statement.traits.effects
            if Effect.MEETS_WARPS in effects:  # No warp is left out.
                continue
            before |= Effect.RELEASES in effects
            after |= bool((Effect.ACQUIRES | Effect.WAITS) & effects)
            if statement in shared:
                # Triton orders its own stores to shared memory, but cannot see these. Nobody
                # reads what a copy or an arrival changes without waiting for it.
                before = True
                after |= not (Effect.LOADS | Effect.RELEASES) & effects
        return before, after

    def _advice(self, call: Call) -> str:
        """Only choices that repeat nothing, and never a list to try out."""
        once: Threads = "per_element" if call.tensors else "one"
        elected = Effect.ELECTS in self.effects
        enough = {
            once: True,
            "one_warp": self._problem(once, call) is not None
            and all(
                _COLLECTIVE & statement.traits.effects or (elected and guard)
                for statement, guard in self.steps
                if _UNREPEATABLE & statement.traits.effects
            ),
            "all": all(map(_counts_threads, self.unrepeatable)),
        }
        choices = [
            f"threads={threads!r} ({_MEANINGS[threads]})"
            for threads in get_args(Threads)
            if enough.get(threads) and not self._problem(threads, call)
        ]
        if choices:
            advice = f"tell bind which threads run it: {listed(choices)}"
        elif call.obstacle:
            advice = "compile with num_ctas=1, or use Triton's own stores and atomics"
        elif self._having(_COLLECTIVE):
            advice = f"put {self._culprit} in a snippet of its own"
        else:
            advice = "compile with num_ctas=1, or use Gluon's own operation"
        if self._is_uneven(call) and not enough["all"]:
            advice += ". Only if each thread has its own operands or guard, state threads='all'"
        return advice

    @property
    def _culprit(self) -> str:
        """An instruction that must run once, and if possible one that a single thread can run."""
        return min(
            self.unrepeatable, key=lambda s: bool(_COLLECTIVE & s.traits.effects)
        ).form.opcode

    def _is_uneven(self, call: Call) -> bool:
        return not call.tensors and (self.reads_special or call.has_read_special())

    def _having(self, effects: Effect) -> list[Statement]:
        return [statement for statement, _ in self.steps if effects & statement.traits.effects]

    def _shared_stores(self, call: Call, *, own: bool = False) -> list[Statement]:
        """Stores that may name shared memory. With `own`, only that of the thread's own block."""
        spaces: list[Type | None] = [shared_ptr, None] + [cluster_ptr] * (not own)
        spaces += [generic_ptr] * (not call.has_pointer)
        return [
            statement
            for statement in self._having(Effect.STORES)
            if any(slot.address and slot.type in spaces for slot in statement.form.slots)
        ]


def _counts_threads(statement: Statement) -> bool:
    """A barrier or its arrival, of which each warp's run is meant to count."""
    effects = statement.traits.effects
    is_arrival = Effect.MEETS_WARP | Effect.RELEASES in effects and Effect.STORES not in effects
    return is_arrival or Effect.MEETS_WARPS in effects
