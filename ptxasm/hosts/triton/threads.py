"""Which threads run a snippet.

Triton runs asm in every thread that holds an element, and all threads hold a scalar.
"""

from __future__ import annotations

from typing import Literal, get_args

from ptxasm.builder.snippet import Asm
from ptxasm.errors import OperandError, listed, shown
from ptxasm.model.effects import Effect
from ptxasm.model.form import FormKind
from ptxasm.model.statement import Statement

Threads = Literal["per_element", "one", "one_per_warp", "one_warp", "all"]

_MEANINGS = {
    "per_element": "once for each element",
    "one": "in one thread of the program",
    "one_per_warp": "in one thread of each warp",
    "one_warp": "in all threads of one warp",
    "all": "in every thread, for each element or copy that it holds",
}


class ThreadChoice:
    """The threads that the user states, or else those that cannot change the snippet's meaning."""

    def __init__(self, snippet: Asm, stated: Threads | None) -> None:
        if stated is not None and not (isinstance(stated, str) and stated in _MEANINGS):
            raise OperandError(f"threads is {listed(map(repr, _MEANINGS))}, not {shown(stated)}")
        statements = [statement for statement, _ in snippet.block.steps]
        self.stated, self.effects, self.results = stated, snippet.effects, snippet.results
        self.once = next((s for s in statements if Effect.ONCE in s.traits.effects), None)
        self.collective = next(filter(_needs_whole_warp, statements), None)
        stores = [index for index, statement in enumerate(statements) if _stores(statement)]
        self.store = statements[stores[-1]] if stores else None
        # A store of what was loaded can add up like an atomic.
        self.updates = any(map(_loads, statements[: max(stores, default=0)]))

    def choose(self, *, tensors: bool, single_block: bool, has_data: bool) -> Threads:
        """For one call. `single_block` is false where the copies of an element cannot be told.

        `has_data` says that a run-time value other than an address or a guard is passed.
        """
        if self.stated:
            if problem := self._problem(self.stated, tensors, single_block):
                raise OperandError(
                    f"threads={self.stated!r} {problem}; {self._choices(tensors, single_block)}"
                )
            return self.stated
        # A late copy of a store could carry a value that was loaded after the first copy landed.
        plain_store = None if Effect.CONVERGENT in self.effects else self.store
        if plain_store and not self.once and tensors and single_block:
            return "per_element"
        if repeated := self.once or (self.updates and self.store) or (has_data and plain_store):
            what = "an element of a tensor can be" if tensors else "a scalar is"
            raise OperandError(
                f"{repeated.form.opcode} must not be repeated, but in Triton {what} held by many "
                f"threads, and each would run it; {self._choices(tensors, single_block)}"
            )
        return "all"

    def counts_runs(self, threads: Threads) -> bool:
        """Whether a run that Triton adds by its choice of layouts would be a fault."""
        return bool(self.once or self.updates) and (threads != "all" or bool(self.results))

    def _problem(self, threads: Threads, tensors: bool, single_block: bool) -> str | None:
        if threads == "all":
            return None
        if not single_block:
            return "needs num_ctas=1, or Gluon and no results"
        if self.collective and threads != "one_warp":
            return f"would leave out threads that {self.collective.form.opcode} waits for"
        if tensors and threads != "per_element":
            return "takes scalars, and would skip elements of a tensor"
        if self.results and threads == "one_per_warp":
            return f"would give each warp its own {self.results[0]}, which a scalar cannot hold"
        return None

    def _choices(self, tensors: bool, single_block: bool) -> str:
        choices = [
            f"threads={threads!r} ({_MEANINGS[threads]})"
            for threads in get_args(Threads)
            if not self._problem(threads, tensors, single_block)
            and (tensors or threads != "per_element")
        ]
        return f"tell bind which threads run it: {listed(choices)}"


def _needs_whole_warp(statement: Statement) -> bool:
    effects = statement.traits.effects
    if Effect.CONVERGENT not in effects:
        return False
    # Copies are convergent too, but one thread issues them. They name memory; barriers do not.
    is_unchecked = statement.form.kind is FormKind.UNCHECKED
    return Effect.ALIGNED in effects or not (is_unchecked or _names_memory(statement))


def _names_memory(statement: Statement) -> bool:
    return any(slot.address for slot in statement.form.slots)


def _loads(statement: Statement) -> bool:
    return Effect.CLOBBER in statement.traits.effects and statement.writes != 0


def _stores(statement: Statement) -> bool:
    has_data = any(slot.register and not slot.address for slot in statement.form.slots)
    touches = Effect.CLOBBER in statement.traits.effects and _names_memory(statement)
    return touches and has_data and not statement.writes
