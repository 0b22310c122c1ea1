"""What every host adapter needs."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from hashlib import sha256
from keyword import iskeyword
from typing import Any, Protocol, TypedDict, cast

from typing_extensions import Unpack

from ptxasm.builder.snippet import Asm
from ptxasm.builder.stating import Names, stated
from ptxasm.errors import OperandError, did_you_mean, listed, shown
from ptxasm.model.op import Op
from ptxasm.text.reader import read_text
from ptxasm.types import TypeSpec

Bindable = Asm | Op | str


class AsmOptions(TypedDict, total=False):
    """The options of `asm`, which every `bind` takes too."""

    parameters: Names | None
    types: Mapping[str, TypeSpec] | None
    constants: Mapping[str, int | float] | None
    undefined: Names
    pure: bool
    target: str | None
    ptx: str | None


class BoundFunction(Protocol):
    """What `bind` returns where that is a plain function."""

    snippet: Asm

    def __call__(self, /, *positional: Any, **named: Any) -> Any: ...


@contextmanager
def extra(name: str) -> Iterator[None]:
    """Around the imports of an optional package, to say how to install it."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"{error.name} is not installed; in ptxasm's checkout, run: pip install '.[{name}]'",
            name=error.name,
        ) from error


class naming:
    """Says which operand an `OperandError` is about. A generator would slow down each call."""

    def __init__(self, operand: str) -> None:
        self.operand = operand

    def __enter__(self) -> None: ...

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, OperandError):
            raise OperandError(f"operand {self.operand}: {error.message}") from None


def as_snippet(what: Bindable, /, **options: Unpack[AsmOptions]) -> Asm:
    """What `bind` was given, as a snippet. Operands that must be constants stay open, as `imm`."""
    known = AsmOptions.__annotations__
    for name in options:
        if name not in known:
            hint = did_you_mean(name, known) or f"those of asm are {listed(known, 'and')}"
            raise OperandError(f"there is no option {shown(name)}", hint)
    if isinstance(what, str):
        return read_text(what, open_constants=True, **options)
    types, constants = options.get("types"), options.get("constants")
    if isinstance(what, Op):
        snippet = what.asm(types=types, constants=constants)
    elif not isinstance(what, Asm):
        raise OperandError(f"bind takes an Asm, an op or text, not {shown(what)}")
    elif types is not None:
        raise OperandError("an Asm has its types already", "give types where it is made")
    else:
        snippet = what if constants is None else what.specialize(constants)
    snippet.require(options.get("target"), options.get("ptx"))
    return stated(
        snippet, options.get("parameters"), options.get("undefined", ()), options.get("pure", False)
    )


def unique_name(snippet: Asm, *choices: object) -> str:
    """Tells a snippet with a host's `choices` from any that emits other code, in any process."""
    operands = [(o.name, o.type, o.count, o.direction) for o in snippet.operands]
    facts = operands, snippet.render("llvm"), snippet.effects, snippet.needs.first, choices
    return f"asm_{sha256(repr(facts).encode()).hexdigest()[:32]}"


def signature_of(
    snippet: Asm, *, first: str | None = None, keywords: Sequence[str] = ()
) -> inspect.Signature:
    """The parameters with their PTX types, after the host's own `first` and before its `keywords`.

    An operand keeps its name where one of those has it too.
    """
    entry, names = inspect.Parameter, snippet.parameters
    entries = []
    if first:
        while first in names:
            first += "_"
        entries.append(entry(first, entry.POSITIONAL_ONLY))
    # Python takes a name such as `in` only by position.
    reserved = max((index for index, name in enumerate(names) if iskeyword(name)), default=-1)
    for index, operand in enumerate(names):
        kind = entry.POSITIONAL_ONLY if index <= reserved else entry.POSITIONAL_OR_KEYWORD
        entries.append(entry(operand.name, kind, annotation=operand.type_name))
    entries += [entry(k, entry.KEYWORD_ONLY, default=None) for k in keywords if k not in names]
    return inspect.Signature(entries)


def bound_function(
    function: Callable[..., Any],
    snippet: Asm,
    *,
    first: str | None = None,
    keywords: Sequence[str] = (),
) -> BoundFunction:
    """Give a plain function `.snippet`, and the signature that `signature_of` makes."""
    signature = signature_of(snippet, first=first, keywords=keywords)
    vars(function).update(snippet=snippet, __signature__=signature)
    return cast(BoundFunction, function)
