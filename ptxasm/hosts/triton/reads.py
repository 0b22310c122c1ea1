"""What a kernel that calls `bind` reads from outside itself, as any of it may become its text.

Of all that, Triton's own cache key has only the globals that are `constexpr`.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator, Mapping
from types import CodeType, ModuleType
from typing import Any, NamedTuple

import triton.language as tl

from ptxasm.builder.snippet import Asm
from ptxasm.model.op import Op

_ABSENT = object()


class OuterValue(NamedTuple):
    name: str
    value: Any
    #: Where `name` is looked up. It is empty for a computed attribute.
    scope: Mapping[str, Any]


def own_names(code: CodeType) -> set[str]:
    """The variables of a function, and those of its comprehensions and lambdas."""
    inner = {name for c in code.co_consts if isinstance(c, CodeType) for name in own_names(c)}
    return {*code.co_varnames, *code.co_cellvars, *inner.difference(code.co_names)}


def named_values(function: Any) -> Iterator[tuple[ast.AST, OuterValue]]:
    """Each name and attribute by which a Triton function reads from outside itself."""
    own, scope = own_names(function.fn.__code__), function.get_capture_scope()

    def resolved(node: ast.AST) -> OuterValue | None:
        if isinstance(node, ast.Name) and node.id in scope and node.id not in own:
            return OuterValue(node.id, scope[node.id], {})  # Triton watches these itself.
        if isinstance(node, ast.Attribute) and (owner := resolved(node.value)):
            value = getattr(owner.value, node.attr, _ABSENT)
            if value is not _ABSENT and not _is_tritons(owner.value):
                return OuterValue(node.attr, value, getattr(owner.value, "__dict__", {}))
        return None

    return ((node, found) for node in ast.walk(function.parse()) if (found := resolved(node)))


def outer_values(function: Any, seen: set[int]) -> Iterator[OuterValue]:
    """Those of a Triton function, and of the user's functions that it names."""
    seen.add(id(function))
    for _, found in named_values(function):
        value = found.value
        if isinstance(value, Asm | Op | tl.constexpr):
            yield found
        elif hasattr(value, "raw_src"):
            if id(value) not in seen and not _is_tritons(value):
                yield from outer_values(value, seen)
        elif not (callable(value) or isinstance(value, ModuleType)):
            yield found


def _is_tritons(value: Any) -> bool:
    """A module or function of Triton, whose version is in every key."""
    if isinstance(value, ModuleType):
        return value.__name__.partition(".")[0] == "triton"
    return hasattr(value, "raw_src") and value.__module__.partition(".")[0] == "triton"
