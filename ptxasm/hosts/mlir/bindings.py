"""Finding a package's MLIR bindings. Each package has its own copy, with its own classes."""

from __future__ import annotations

import inspect
import re
import sys
from collections.abc import Container, Iterable
from contextlib import AbstractContextManager, ExitStack, nullcontext, suppress
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import Any

from ptxasm.errors import OperandError, PtxError, listed, shown

#: Where every copy defines `Value`, `Location` and the like, within its package.
_NATIVE = re.compile(r"(.+?)\._mlir_libs(\.\w+)*\._mlir\.ir")
_EXAMPLE = 'such as bindings="jaxlib.mlir"'


class Bindings:
    """The modules of one copy, such as `jaxlib.mlir` or `cutlass._mlir`."""

    def __init__(self, package: str) -> None:
        self.package = package
        try:
            self.ir: Any = import_module(f"{package}.ir")
            self.arith: Any = import_module(f"{package}.dialects.arith")
            self.llvm: Any = import_module(f"{package}.dialects.llvm")
            options = inspect.signature(self.llvm.inline_asm).parameters
        except (ImportError, AttributeError, TypeError, ValueError) as error:
            raise PtxError(
                f"{shown(package)} has no MLIR with the arith and llvm dialects ({error})",
                f"name the package that holds `ir`, {_EXAMPLE}",
            ) from error
        self.has_convergent = "convergent" in options
        #: Its IR goes to libNVVM, which takes no predicate as an input and no call of an intrinsic
        #: by name. Like CUDA C++, it needs no mark on convergent asm.
        self.for_libnvvm = package == "numba_cuda_mlir._mlir"

    def current(self, kind: str) -> Any:
        """The innermost `Location` or `InsertionPoint`, or None."""
        try:
            return getattr(self.ir, kind).current
        except ValueError:
            return None

    def is_within(self, name: str, ip: Any = None) -> bool:
        """Whether ops at `ip`, or else at the current insertion point, go into such an op."""
        ip = self.current("InsertionPoint") if ip is None else ip
        operation = ip.block.owner.operation if isinstance(ip, self.ir.InsertionPoint) else None
        while operation is not None and operation.name != name:
            operation = operation.parent
        return operation is not None

    def at(self, loc: Any, ip: Any) -> AbstractContextManager[object]:
        """For `with`: make ops at `loc` and `ip`, or where one is None at the current one."""
        if ip is None and self.current("InsertionPoint") is None:
            raise PtxError("MLIR has no insertion point", "call within one, or give ip=")
        if loc is None and ip is None and self.current("Location") is not None:
            return nullcontext()
        for name, given, kind in ("loc", loc, "Location"), ("ip", ip, "InsertionPoint"):
            if given is not None and not isinstance(given, getattr(self.ir, kind)):
                raise OperandError(f"{name} is a {self.package}.ir.{kind}, not {shown(given)}")
        with ExitStack() as entered:
            if ip is not None:
                entered.enter_context(ip)
            if loc is not None or self.current("Location") is None:
                entered.enter_context(loc or self.ir.Location.unknown())
            return entered.pop_all()


@cache
def bindings_named(package: str) -> Bindings:
    return Bindings(package)


def stated_bindings(given: object) -> Bindings:
    """From the package, its name, or its `ir` module."""
    if isinstance(given, ModuleType):
        given = package_of(vars(given).get("Value", object)) or given.__name__
    if not isinstance(given, str):
        raise OperandError(f"bindings is a package or its name, {_EXAMPLE}, not {shown(given)}")
    return bindings_named(given)


@cache
def package_of(kind: type) -> str | None:
    """The bindings from which a class comes, be that through a base."""
    matches = (_NATIVE.fullmatch(base.__module__) for base in kind.__mro__)
    return next((match[1] for match in matches if match), None)


def found_bindings(given: Iterable[object]) -> Bindings:
    """Those that made one of `given`, or else the only ones with an insertion point."""
    if package := _package_in(given):
        return bindings_named(package)
    active = []
    for name, module in list(sys.modules.items()):
        if name.endswith(".ir") and (match := _NATIVE.fullmatch(name)):
            with suppress(ValueError):
                active += [match[1]] * (module.InsertionPoint.current is not None)
    if not active:
        raise PtxError("MLIR has no insertion point", "call within one, or give ip=")
    if active[1:]:
        raise PtxError(
            f"{listed(active, 'and')} each have an insertion point, and no argument tells which",
            f"give ip=, or tell bind, as in bindings={active[0]!r}",
        )
    return bindings_named(active[0])


def _package_in(given: Iterable[Any]) -> str | None:
    for item in given:
        is_nested = isinstance(item, (tuple, list))
        if package := _package_in(item) if is_nested else package_of(item.__class__):
            return package
    return None


def placing(named: dict[str, Any], parameters: Container[str]) -> tuple[Any, Any]:
    """Take `loc` and `ip` out of a call's keywords. An operand of either name keeps its keyword."""
    loc = None if "loc" in parameters else named.pop("loc", None)
    return loc, None if "ip" in parameters else named.pop("ip", None)
