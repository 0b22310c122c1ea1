"""`bind`: a snippet as a function that Triton's and Gluon's kernels call."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import triton.language as tl
from typing_extensions import Unpack

from ptxasm.boundary.binding import Binding, stated_elements
from ptxasm.boundary.common import AsmOptions, Bindable, as_snippet, signature_of, unique_name
from ptxasm.boundary.elements import Arguments, Element, Held, integer
from ptxasm.boundary.packing import GUARD, Passed, Plan
from ptxasm.boundary.updates import lost_result, updated_result
from ptxasm.builder.snippet import Asm
from ptxasm.errors import OperandError
from ptxasm.hosts.triton.copies import Copies, GluonCopies, pinned
from ptxasm.hosts.triton.hooks import HashedMethod, Site, builtin, watch_copies, watch_names
from ptxasm.hosts.triton.inductor import check_copy
from ptxasm.hosts.triton.interpreter import InterpretedSite
from ptxasm.hosts.triton.neighbours import grouped_call
from ptxasm.hosts.triton.sources import Copyable, InKernels, in_kernels, source_digest
from ptxasm.hosts.triton.threads import Call, Choice, ThreadChoice, Threads
from ptxasm.hosts.triton.values import (
    DTYPES,
    HOST,
    check_size,
    converted,
    element_of,
    in_one_shape,
    pieces_of,
)
from ptxasm.model.effects import Effect


@in_kernels
def bind(
    what: Bindable,
    *,
    dtypes: Any = None,
    pack: int | None = None,
    threads: Threads | None = None,
    **options: Unpack[AsmOptions],
) -> Bound:
    """An `Asm`, an op or text as an elementwise function for `@triton.jit` and `@gluon.jit`.

    It takes `Asm.parameters`, in order or by name, and returns `Asm.results`: nothing, a value or
    a tuple. A vector is one tuple. Where the PTX does not tell them, `dtypes` gives the types of
    the results, and `pack` the number of elements that one run takes. `threads` says which
    threads run an effect that must not be repeated. The other options are those of `asm`.

    A kernel can call `bind` too, with `constexpr` arguments.
    """
    snippet = as_snippet(what, **options)
    return _bound(snippet, stated_elements(snippet, HOST, dtypes, element_of), pack, threads)


def _bound(
    snippet: Asm, dtypes: Mapping[str, Element], pack: int | None, threads: Threads | None
) -> Bound:
    return Bound(Binding(snippet, HOST, dtypes, pack), ThreadChoice(snippet, threads))


class Bound(HashedMethod, Copyable):  # type: ignore[misc]
    """A snippet that a kernel can call."""

    def __init__(self, binding: Binding, threads: ThreadChoice) -> None:
        super().__init__(self, _call)
        self.binding, self.threads, self.snippet = binding, threads, binding.snippet
        choices = binding.dtypes, binding.pack, threads.stated
        self.__name__ = unique_name(self.snippet, source_digest(), choices)
        self.used_global_vals: dict[Any, Any] = {}

    @property
    def __signature__(self) -> inspect.Signature:
        return signature_of(self.snippet)

    @property
    def cache_key(self) -> str:
        return self.__name__

    # Inside a constexpr, it is hashed by its repr, copied, and compared with the copy.
    def __repr__(self) -> str:
        return self.__name__

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Bound) and self.__name__ == other.__name__

    def __hash__(self) -> int:
        return hash(self.__name__)

    def __deepcopy__(self, memo: object) -> Bound:
        return self

    def __reduce__(self) -> tuple[object, ...]:
        return _bound, (self.snippet, self.binding.dtypes, self.binding.pack, self.threads.stated)

    def __call__(self, /, *positional: Any, **named: Any) -> Any:
        return _call_at(InterpretedSite(sys._getframe(1)), self, positional, named)


watch_names(Bound, InKernels)
watch_copies(check_copy)


@builtin  # type: ignore[untyped-decorator]
def _call(
    bound: Bound, /, *positional: Any, _semantic: Any = None, _generator: Any = None, **named: Any
) -> Any:
    return _call_at(Site(_semantic, _generator), bound, positional, named)


def _call_at(site: Site, bound: Bound, positional: Sequence[Any], named: Mapping[str, Any]) -> Any:
    if not site.is_gluon and (
        grouping := grouped_call(bound.binding, site.semantic, positional, named)
    ):
        own = _bound(bound.snippet, grouping.dtypes, 1, bound.threads.stated)
        return grouping.joined(_call_at(site, own, (), grouping.arguments))
    binding = bound.binding.for_call(positional, named)
    given = binding.matched(positional, named)
    arguments = binding.arguments(given, partial(pieces_of, site.semantic))
    arguments, sample = in_one_shape(site.semantic, arguments)
    choice, copies = _choose(site, bound.threads, binding, arguments, sample)
    if binding.results and site.drops_results() and (lost := updated_result(binding.snippet)):
        binding.plan(arguments)  # A wrong argument is told first.
        raise lost_result(lost)
    if isinstance(site, InterpretedSite):
        return binding.returned(site.run(binding, arguments, sample, choice.threads), tl.tuple)
    # Without side effects all threads may run it, and only the results are picked.
    guarded = copies if Effect.SIDE in binding.snippet.effects else None
    plan = binding.plan(arguments, guarded=guarded is not None, needs_result=True)
    plan.snippet.require(*site.target())
    results = _run(site, plan, arguments, choice, guarded)
    if not binding.results:
        return None
    if copies and not guarded:
        results = [copies.spread(result) for result in results]
    return binding.returned(plan.results(results, partial(_result, site, copies)), tl.tuple)


def _choose(
    site: Site, threads: ThreadChoice, binding: Binding, arguments: Arguments, sample: Any
) -> tuple[Choice, Copies | None]:
    """The threads of this call, and the copies among which a guard must pick them."""
    if threads.is_free:
        return Choice("all"), None
    copies = (GluonCopies if site.is_gluon else Copies)(site, sample)
    held = [(p, piece) for p in binding.parameters for piece in arguments[p] if type(piece) is Held]
    can_pick = site.blocks == 1 or (site.is_gluon and not binding.results)
    call = Call(
        tensors=sample is not None,
        sharing=copies.sharing(),
        obstacle=None if can_pick else "needs num_ctas=1, or Gluon and no results",
        has_barrier=site.has_barrier,
        has_data=any(p.type.kind not in ("pointer", "pred") for p, _ in held),
        has_pointer=any(piece.element.name == "global_ptr" for _, piece in held),
        has_read_special=site.has_read_special,
    )
    choice = threads.choose(call)
    return choice, copies if choice.threads != "all" and copies.rows else None


def _run(
    site: Site, plan: Plan, arguments: Arguments, choice: Choice, copies: Copies | None
) -> list[Any]:
    values = [_operand(site, plan, passed, arguments, choice, copies) for passed in plan.inputs]
    tensors = [value for value in values if isinstance(value, tl.tensor)]
    types = [DTYPES[passed.carrier.name] for passed in plan.outputs]
    if tensors and tensors[0].type.is_block():
        whole = tensors[0].type
        check_size(whole.numel, plan.pack)
        types = [whole.with_element_ty(dtype) for dtype in types]
    lowering, has_descriptor = plan.lowering, len(tensors) < len(values)
    if choice.barrier_before:
        site.barrier()
    if lowering.convergent:
        site.mark_convergent()
    pure = not (lowering.side_effects or has_descriptor)
    results = site.inline_asm(
        lowering.template, lowering.constraints, values, types, pure=pure, pack=plan.pack
    )
    if choice.barrier_after:
        site.barrier()
    return results


def _operand(
    site: Site,
    plan: Plan,
    passed: Passed,
    arguments: Arguments,
    choice: Choice,
    copies: Copies | None,
) -> Any:
    if copies and passed.operand == GUARD:
        return copies.guard(choice.threads)
    held = arguments[passed.operand][passed.place]
    assert isinstance(held, Held)
    if not isinstance(held.value, tl.tensor):
        return _descriptor(held, passed, plan)
    value = passed.carried(held, partial(converted, site.semantic))
    if copies:
        value = copies.spread(value)
    if held.varies and choice.counts_runs and not site.is_gluon:
        value = pinned(site, value)
    return value


def _descriptor(held: Held, passed: Passed, plan: Plan) -> Any:
    """Gluon passes it as one address, whatever the pack, and keeps its memory alive till then."""
    if plan.pack > 1 or passed.carrier != held.element:
        raise OperandError(
            f"operand {passed.operand}: a memory descriptor can only be read, and without `pack`; "
            "move it into an integer first"
        )
    return held.value


def _result(
    site: Site, copies: Copies | None, value: Any, element: Element, target: Element
) -> Any:
    if copies:
        summed = integer(max(element.bits, 32))
        value, element = copies.shared(converted(site.semantic, value, element, summed)), summed
    return converted(site.semantic, value, element, target)
