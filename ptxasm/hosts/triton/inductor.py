"""Refusing a kernel with snippets that would not be the same once `torch.compile` has copied it.

Inductor writes a kernel, its functions and some of their globals into one module, each name once.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator
from types import ModuleType
from typing import Any

import triton.language as tl

from ptxasm.builder.snippet import Asm
from ptxasm.errors import PtxError
from ptxasm.hosts.triton.reads import named_values, own_names
from ptxasm.hosts.triton.sources import Copyable, InKernels
from ptxasm.model.op import Op

#: The value of each name in the copy, and the function for which it was written there.
_Copied = dict[str, tuple[Any, Any]]


def check_copy(kernel: Any) -> None:
    """Otherwise the copy fails with a `NameError`, or calls another snippet of the same name."""
    copied: _Copied = {kernel.__name__: (kernel, kernel)}
    functions = list(_traversed(kernel, copied, set()))
    has_snippets = any(isinstance(value, Copyable) for value, _ in copied.values())
    for function in functions:
        _check_reached(function, copied)
        if has_snippets:
            _check_names(function, copied)


def _check_reached(function: Any, copied: _Copied) -> None:
    """Whatever is a snippet, or may be the makings of one, must go along."""
    reads = list(named_values(function))
    binds = any(isinstance(found.value, InKernels) for _, found in reads)
    for node, (name, value, _) in reads:
        remedy = f"write `{name} = bind(...)` at the top level of its module and call {name}(...)"
        if isinstance(node, ast.Attribute):
            if not isinstance(value.value if isinstance(value, tl.constexpr) else value, Copyable):
                continue
            way, remedy = "as an attribute", f"write `from ... import {name}` and call {name}(...)"
        elif not (_holds_snippet(value) or (binds and _is_left_out(value))):
            continue
        elif name in function.fn.__code__.co_freevars:
            way = "from a closure"
        elif isinstance(value, tl.constexpr):
            way = "within a tl.constexpr"
        elif not isinstance(value, Copyable):
            way = f"as a global {type(value).__name__}"
            remedy = f"give each snippet a global of its own, or define {name} within the function"
        elif value in (function.fn.__defaults__ or ()):
            if name in copied and copied[name][1] is not function:
                continue
            way, remedy = "as a default", f"name {name} only in the function's body"
        elif name not in copied:
            way, remedy = "only within a comprehension", f"name {name} outside it too"
        else:
            continue
        raise PtxError(
            f"{function.__name__} reaches {ast.unparse(node)} {way}, which torch.compile does not "
            "copy with a kernel",
            remedy,
        )


def _holds_snippet(value: Any) -> bool:
    if isinstance(value, tl.constexpr):
        return _holds_snippet(value.value)
    if isinstance(value, dict | list | tuple | tl.tuple):
        return any(map(_holds_snippet, value.values() if isinstance(value, dict) else value))
    return isinstance(value, Copyable | Asm | Op)


def _is_left_out(value: Any) -> bool:
    if isinstance(value, ModuleType):
        return value.__name__.partition(".")[0] == "ptxasm"
    return isinstance(value, dict | list | tuple | float)


def _traversed(function: Any, copied: _Copied, seen: set[int]) -> Iterator[Any]:
    """Each function, in Inductor's order. This fills `copied`."""
    seen.add(id(function))
    yield function
    scope = function.fn.__globals__
    for name in function.fn.__code__.co_names:
        if name in scope and _as_copied(value := scope[name]):
            copied.setdefault(name, (value, function))
            if _is_function(value) and id(value) not in seen:
                yield from _traversed(value, copied, seen)


def _check_names(function: Any, copied: _Copied) -> None:
    own, scope = own_names(function.fn.__code__), function.get_capture_scope()
    names = {node.id for node in ast.walk(function.parse()) if isinstance(node, ast.Name)}
    for name in sorted(names.intersection(copied) - own):
        value, reader = copied[name]
        if _as_copied(scope.get(name)) != _as_copied(value):
            raise PtxError(
                f"{name} is one thing to {reader.__name__} and another to {function.__name__}, but "
                "torch.compile copies both functions into one module",
                f"rename one {name}",
            )


def _as_copied(value: Any) -> object:
    """What tells the copy of a global from others, or None if it gets no copy."""
    if isinstance(value, Copyable):
        return value.cache_key
    if _is_function(value):
        return ast.dump(value.parse())
    is_tritons = str(getattr(value, "__module__", "")).startswith("triton")
    if isinstance(value, tl.constexpr):
        return repr(value.value)
    return repr(value) if is_tritons or isinstance(value, int | str) else None


def _is_function(value: Any) -> bool:
    return hasattr(value, "raw_src") and not isinstance(value, Copyable)
