"""Taking the private parts of a host. One that has moved is an error, never ignored."""

from __future__ import annotations

from functools import reduce
from importlib import import_module
from typing import Any, NamedTuple

from ptxasm.errors import PtxError


class HookError(PtxError):
    """A release whose private parts are not where ptxasm expects them."""


class PrivateParts(NamedTuple):
    """Takes them from the modules in `root`. One that has moved is a `HookError`."""

    root: str
    release: str
    extra: str

    def missing(self, what: str) -> HookError:
        return HookError(
            f"ptxasm needs {what}, which {self.release} does not provide; install the version "
            f"that ptxasm's {self.extra} extra names"
        )

    def part(self, owner: Any, path: str) -> Any:
        try:
            return reduce(getattr, path.split("."), owner)
        except AttributeError:
            name = getattr(owner, "__name__", type(owner).__name__)
            raise self.missing(f"{name}.{path}") from None

    def private(self, module: str, path: str) -> Any:
        try:
            return self.part(import_module(f"{self.root}.{module}"), path)
        except ModuleNotFoundError:
            raise self.missing(f"{self.root}.{module}") from None

    def hook(self, owner: Any, name: str, *, caller: Any) -> Any:
        """The function that is to be wrapped, once it is certain that `caller` still calls it."""
        code = self.part(getattr(caller, "__wrapped__", caller), "__code__")
        if name not in code.co_names:
            raise self.missing(f"a call of {name} in {code.co_name}")
        return self.part(owner, name)
