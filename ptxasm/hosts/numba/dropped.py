"""Refusing a call whose read-write result is dropped, as if it were updated in place."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from ptxasm.boundary.updates import lost_result, updated_result
from ptxasm.builder.snippet import Asm
from ptxasm.hosts.numba.bound import bound_of
from ptxasm.hosts.numba.functions import reported
from ptxasm.hosts.numba.packages import ir, types
from ptxasm.hosts.numba.private import Function, is_inlined, is_temporary
from ptxasm.model.effects import Effect


def check_results(function: Function) -> None:
    for snippet, result, statement, ends in _updates(function):
        stores = Effect.STORES in snippet.effects
        name = statement.target.name
        # Numba removes the unused names of inlined code, so there a store may be all that is meant.
        is_dropped = not ends and not (stores and is_inlined(name))
        stays_here = not stores and ends == {"parameter"}
        if is_dropped or stays_here:
            with reported(function.package.TypingError, statement.loc):
                raise lost_result(result)


def _updates(function: Function) -> Iterator[tuple[Asm, str, Any, set[str]]]:
    """Each call that gives an updated result, with where that result ends up."""
    for statement in function.statements:
        is_assignment = isinstance(statement, ir.assign_types)
        if is_assignment and (found := _update_of(function, statement.value)):
            yield *found, statement, set(_ends(function, statement.target, set()))


def _update_of(function: Function, call: Any) -> tuple[Asm, str] | None:
    if callee := function.callees.get(call):
        returns = not isinstance(callee.result_type, types.NoneType)
        updates = _updates(callee) if callee.has_asm and returns else ()
        returned = (
            (s, result)
            for s, result, _, ends in updates
            if ends - {"parameter", "name"} == {"return"}
        )
        return next(returned, None)
    if (bound := bound_of(function, call)) and (result := updated_result(bound.snippet)):
        return bound.snippet, result
    return None


def _ends(function: Function, variable: Any, seen: set[str]) -> Iterator[str]:
    """What becomes of a value: "use", "return", or a "parameter" or another "name" holds it."""
    if variable.name in seen:
        return
    seen.add(variable.name)
    if not is_temporary(variable.name):
        yield "parameter" if variable.name.partition(".")[0] in function.parameters else "name"
    for reader in function.readers.get(variable.name, ()):
        if isinstance(reader, ir.return_types):
            yield "return"
        elif isinstance(reader, ir.assign_types) and (
            isinstance(reader.value, ir.var_types) or reader.value.op == "cast"
        ):
            yield from _ends(function, reader.target, seen)
        else:
            yield "use"
