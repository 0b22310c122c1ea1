"""Keeping `@cuda.jit(cache=True)` from serving a kernel whose snippets have changed.

Numba's key covers a kernel's own file and closure, but no global. A snippet is often built in
another module, or from settings, so the key is extended. Numba has no hook for that.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from types import CodeType, FunctionType, ModuleType
from typing import Any

from numba.cuda.dispatcher import CUDACache, CUDADispatcher

from ptxasm.hosts.numba.bound import Bound

_LIBRARIES = ("numba.", "numpy.")
_numbas_key = CUDACache._index_key


def _index_key(cache: Any, signature: Any, codegen: Any) -> Any:
    key = _numbas_key(cache, signature, codegen)
    snippets = tuple(_snippets_in(cache._py_func, (), set()))
    return (*key, snippets) if snippets else key


def _snippets_in(value: object, names: tuple[str, ...], seen: set[object]) -> Iterator[str]:
    """The snippets that code which mentions `names` can reach through `value`, in a fixed order."""
    if isinstance(value, Bound):
        yield value.name
        return
    if isinstance(value, CUDADispatcher):
        value = value.py_func
    if isinstance(value, FunctionType) and not str(value.__module__).startswith(_LIBRARIES):
        names = tuple(_names_in(value.__code__))
        reached = [*map(value.__globals__.get, names), value.__defaults__, *_captured(value)]
    elif isinstance(value, ModuleType):
        reached = list(map(vars(value).get, names))
    elif isinstance(value, tuple):
        reached = list(value)
    else:
        return
    if (visit := (id(value), names)) not in seen:
        seen.add(visit)
        for item in reached:
            yield from _snippets_in(item, names, seen)


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)


def _captured(function: FunctionType) -> Iterator[object]:
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # Not assigned yet.
            yield cell.cell_contents


CUDACache._index_key = _index_key
