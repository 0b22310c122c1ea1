"""`bind`: a snippet as a function that Triton's and Gluon's kernels call."""

from __future__ import annotations

from functools import cache, partial
from hashlib import sha256
from pathlib import Path
from typing import Any, NoReturn

import triton.language as tl
from triton.backends.nvidia.compiler import get_ptx_version_from_options, sm_arch_from_capability
from triton.language.core import builtin
from triton.runtime.jit import BoundConstexprFunction

from ptxasm.errors import OperandError, PtxError, TargetError, shown
from ptxasm.hosts._boundary.binding import Binding, stated_elements
from ptxasm.hosts._boundary.common import Bindable, as_snippet
from ptxasm.hosts._boundary.elements import Arguments, Held, unsigned
from ptxasm.hosts._boundary.packing import GUARD, Passed, Plan
from ptxasm.hosts.triton.copies import Copies, GluonCopies, pinned
from ptxasm.hosts.triton.threads import ThreadChoice, Threads
from ptxasm.hosts.triton.values import DTYPES, broadcast, converted, element_of, leaves_of
from ptxasm.targets import TARGETS

_PACKS = (1, 2, 4, 8, 16, 32, 64, 128)


def bind(
    what: Bindable, *, dtypes: Any = None, pack: int | None = None, threads: Threads | None = None
) -> Bound:
    """An `Asm`, an op or text as an elementwise function for `@triton.jit` and `@gluon.jit`.

    It takes `Asm.parameters`, in order or by name, and returns `Asm.results`: nothing, a value or
    a tuple. A vector is one tuple. Where the PTX does not tell them, `dtypes` gives the types of
    the results, and `pack` the number of elements that one run takes. `threads` says which
    threads run an effect that must not be repeated.
    """
    if pack is not None and (type(pack) is not int or pack not in _PACKS):
        raise OperandError(f"pack is a power of two up to {_PACKS[-1]}, not {shown(pack)}")
    snippet = as_snippet(what)
    binding = Binding(snippet, stated_elements(snippet, dtypes, element_of), pack)
    return Bound(binding, ThreadChoice(snippet, threads))


class Bound(BoundConstexprFunction):  # type: ignore[misc]
    """A snippet that a kernel can call.

    Triton leaves builtins out of a kernel's cache key. It does hash a bound method, and calls its
    `__func__`, which can be a builtin.
    """

    def __init__(self, binding: Binding, threads: ThreadChoice) -> None:
        super().__init__(self, _call)
        self.binding, self.threads, self.snippet = binding, threads, binding.snippet
        operands = [(o.name, o.type, o.count, o.direction) for o in self.snippet.operands]
        facts = operands, self.snippet.render("llvm"), self.snippet.effects, _source_digest()
        choices = binding.dtypes, binding.pack, threads.stated
        self.__name__ = f"asm_{sha256(repr((facts, choices)).encode()).hexdigest()[:32]}"
        self.used_global_vals: dict[Any, Any] = {}

    @property
    def cache_key(self) -> str:
        return self.__name__

    # Inside a constexpr, it is hashed by its repr, copied, and compared with the copy.
    def __repr__(self) -> str:
        return self.__name__

    def __deepcopy__(self, memo: object) -> Bound:
        return self

    def __call__(self, /, *arguments: Any, **named: Any) -> NoReturn:
        raise PtxError(
            "a bound snippet is called in a compiled @triton.jit or @gluon.jit function, "
            "not from Python or under TRITON_INTERPRET"
        )


@cache
def _source_digest() -> str:
    """A newer adapter can make other code of the same snippet."""
    here = Path(__file__).parent
    files = sorted([*here.glob("*.py"), *here.parent.glob("_boundary/*.py")])
    return sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


@builtin  # type: ignore[untyped-decorator]
def _call(
    bound: Bound, /, *positional: Any, _semantic: Any = None, _generator: Any = None, **named: Any
) -> Any:
    semantic, options = _semantic, _semantic.builder.options
    binding = bound.binding.for_call(positional, named)
    arguments = binding.arguments(positional, named, partial(leaves_of, semantic))
    arguments, sample = _in_one_shape(semantic, arguments)
    is_gluon = _generator.is_gluon
    data = (p for p in binding.parameters if p.type.kind not in ("pointer", "pred"))
    threads = bound.threads.choose(
        tensors=sample is not None,
        single_block=options.num_ctas == 1 or (is_gluon and not binding.results),
        has_data=any(isinstance(leaf, Held) for p in data for leaf in arguments[p]),
    )
    copies = None
    if threads != "all":
        copies = (GluonCopies if is_gluon else Copies)(semantic, _generator, sample)
    guarded = copies is not None and copies.rows > 0
    plan = binding.plan(arguments, guarded=guarded, needs_result=True)
    plan.snippet.require(*_target(options))

    values = []
    for passed in plan.inputs:
        if copies and passed.operand == GUARD:
            values.append(copies.guard(threads))
            continue
        held = arguments[passed.operand][passed.place]
        assert isinstance(held, Held)
        if not isinstance(held.value, tl.tensor):
            values.append(_descriptor(held, passed, plan))
            continue
        value = converted(semantic, held.value, held.element, passed.carrier)
        if copies:
            value = copies.spread(value)
        if held.varies and bound.threads.counts_runs(threads) and not is_gluon:
            value = pinned(semantic, value)
        values.append(value)

    results = _emit(semantic, plan, values)
    if not binding.results:
        return None
    for index, passed in enumerate(plan.outputs):
        value, element = results[index], passed.carrier
        if copies and guarded:
            summed = unsigned(max(element.bits, 32))
            value, element = copies.shared(converted(semantic, value, element, summed)), summed
        results[index] = converted(semantic, value, element, passed.element)
    return binding.returned(plan, results, tl.tuple)


def _in_one_shape(semantic: Any, arguments: Arguments) -> tuple[Arguments, Any]:
    """The arguments after broadcasting, and one of their tensors, if there is any."""
    held = [(n, leaf) for n, leaves in arguments.items() for leaf in leaves if type(leaf) is Held]
    values = broadcast(semantic, [(name, leaf.value) for name, leaf in held])
    sample = next((v for v, (_, leaf) in zip(values, held, strict=True) if leaf.varies), None)
    values.reverse()
    return {
        name: [leaf._replace(value=values.pop()) if type(leaf) is Held else leaf for leaf in leaves]
        for name, leaves in arguments.items()
    }, sample


def _descriptor(held: Held, passed: Passed, plan: Plan) -> Any:
    """Gluon passes it as one address, whatever the pack, and keeps its memory alive till then."""
    if plan.pack > 1 or passed.carrier != held.element:
        raise OperandError(
            f"operand {passed.operand}: a memory descriptor can only be read, and without `pack`; "
            "move it into an integer first"
        )
    return held.value


def _emit(semantic: Any, plan: Plan, values: list[Any]) -> list[Any]:
    builder, lowering = semantic.builder, plan.lowering
    tensors = [value for value in values if isinstance(value, tl.tensor)]
    types = [DTYPES[passed.carrier.name] for passed in plan.outputs]
    if tensors and tensors[0].type.is_block():
        types = [tensors[0].type.with_element_ty(dtype) for dtype in types]
    if lowering.convergent:
        # Triton cannot mark asm as convergent, but LLVM copies no block that holds a convergent
        # call. ptxas drops this one, as nothing reads its result.
        mask = tl.int32.to_ir(builder)
        builder.create_extern_elementwise("", "", "llvm.nvvm.activemask", [], mask, False)
    has_descriptor = len(tensors) < len(values)
    call = builder.create_inline_asm(
        lowering.template,
        lowering.constraints,
        [value.handle for value in values],
        [type.to_ir(builder) for type in types],
        not (lowering.side_effects or has_descriptor),
        plan.pack,
    )
    return [tl.tensor(call.get_result(index), type) for index, type in enumerate(types)]


def _target(options: Any) -> tuple[str | None, str | None]:
    """The target, if ptxasm knows it, and the PTX version that Triton compiles for."""
    if options.backend_name != "cuda":
        raise TargetError(f"PTX is for NVIDIA's GPUs, not Triton's {options.backend_name} backend")
    capability = int(options.arch.removeprefix("sm"))
    target = sm_arch_from_capability(capability)
    major, minor = divmod(get_ptx_version_from_options(options, capability), 10)
    return target if target in TARGETS else None, f"{major}.{minor}"
