"""`ptxasm.asm`, which imports the parser only for a text that it has not seen."""

from __future__ import annotations

from collections.abc import Hashable, Mapping

from ptxasm.build.snippet import Asm
from ptxasm.cache import remember
from ptxasm.types import Type

_SNIPPETS: dict[Hashable, Asm] = {}
_LONGEST_CACHED = 20_000


def asm(
    text: str,
    *,
    types: Mapping[str, Type | str] | None = None,
    constants: Mapping[str, int | float] | None = None,
    target: str | None = None,
    ptx: str | None = None,
) -> Asm:
    """PTX text, with names for operands, as a checked snippet.

    `types` gives a name a type other than the one inferred, such as `"b32"` or `"f32[4]"`.
    `constants` gives a name a number. With a `target` or `ptx` version, what that lacks is refused.
    """
    key: Hashable
    try:
        key = (
            text, target, ptx,
            None if types is None else tuple(types.items()),
            None if constants is None else repr(dict(constants.items())),
        )  # fmt: skip
        if (known := _SNIPPETS.get(key)) is not None:
            return known
    except (TypeError, AttributeError, ValueError):  # Bad arguments, which the reader names.
        key = None
    from ptxasm.text.reader import read_text

    snippet = read_text(text, types, constants, target, ptx)
    if key is not None and len(text) <= _LONGEST_CACHED:
        remember(_SNIPPETS, key, snippet)
    return snippet
