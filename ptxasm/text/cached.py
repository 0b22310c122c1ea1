"""`ptxasm.asm`, which imports the parser only for a text that it has not seen."""

from __future__ import annotations

from collections.abc import Hashable, Mapping

from ptxasm.builder.snippet import Asm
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
    try:
        options = target, ptx, None if constants is None else repr(dict(constants.items()))
        key = text, options, None if types is None else tuple(types.items())
        known, is_cacheable = _SNIPPETS.get(key), len(text) <= _LONGEST_CACHED
    except (TypeError, AttributeError, ValueError):  # Bad arguments, which the reader names.
        known, is_cacheable = None, False
    if known is not None:
        return known
    from ptxasm.text import reader, renaming, tokens

    if not is_cacheable:
        return reader.read_text(text, types, constants, target, ptx)
    shape = renaming.Shape(tokens.Tokens(text), types or {}, options)
    if (snippet := shape.recall()) is None:
        shape.keep(snippet := reader.read_text(shape.tokens, types, constants, target, ptx))
    return remember(_SNIPPETS, key, snippet)
