"""Refusing a result of plain bits whose type Numba has lost on the way to the call.

Numba widens `u + 1` to a signed integer, and a cast of an address forgets what lies there.
"""

from __future__ import annotations

import operator
from collections.abc import Iterator
from typing import Any

from ptxasm.boundary.binding import Binding
from ptxasm.boundary.elements import Arguments, Element, Held, Piece, integer
from ptxasm.errors import OperandError
from ptxasm.hosts.numba.bound import bound_of
from ptxasm.hosts.numba.functions import reported
from ptxasm.hosts.numba.known import Known, Value
from ptxasm.hosts.numba.packages import ir, types
from ptxasm.hosts.numba.private import Function
from ptxasm.hosts.numba.sources import items_of
from ptxasm.hosts.numba.tracing import Trace
from ptxasm.hosts.numba.values import HOST
from ptxasm.types import Type

#: The low bits of their result depend only on the low bits of their operands.
_MODULAR = (
    operator.add, operator.sub, operator.mul, operator.lshift, operator.and_, operator.or_,
    operator.xor, operator.neg, operator.invert,
)  # fmt: skip
_COPIES = ("cast", "build_tuple", "exhaust_iter", "getiter", "iternext", "pair_first", "phi")


def check_open_results(trace: Trace, in_kernel: bool) -> None:
    """Outside a kernel, a caller may still tell where an integer address leads."""
    for statement in trace.function.statements:
        if _has_open_results(trace.function, getattr(statement, "value", None)):
            with reported(trace.function.package.TypingError, statement.loc):
                _check_call(trace, statement.value, statement.target, in_kernel)


def _has_open_results(function: Function, call: Any) -> bool:
    if not (bound := bound_of(function, call)):
        return False
    binding = bound.binding
    return any(binding.provenance.is_open(r) and r not in binding.dtypes for r in binding.results)


def _check_call(trace: Trace, call: Any, target: Any, in_kernel: bool) -> None:
    callee = trace.function.signatures[call].recvr
    binding, values = callee.function.binding, callee.values()
    given = callee.by_name(trace.given(call))
    known = {name: list(_leaves(*pair)) for name, pair in given.items()}
    pointees = {p for own in known.values() for value in own for p in value.pointees}
    types_only = {name: (type, None) for name, (type, _) in given.items()}
    arguments = binding.arguments(types_only, values.pieces_of)
    typed = binding.result_elements(arguments)

    def restored(pointees: set[Element]) -> Arguments:
        return {
            name: [
                _restored(piece, value, name.type, pointees)
                for piece, value in zip(arguments[name], known[name], strict=True)
            ]
            for name in binding.parameters
        }

    for tried in (*({pointee} for pointee in sorted(pointees)), set()):
        for name, meant in binding.result_elements(restored(tried)).items():
            is_mistyped = meant != typed[name] and typed[name].is_integer
            if is_mistyped and _is_read_as_number(trace.function, target, typed[name].bits):
                raise OperandError(
                    f"operand {name}: it is made of {meant}, but by Numba's types it would be "
                    f"read as {typed[name]}, since arithmetic, a cast or a branch has lost the "
                    "type of an argument; say which it is, as in "
                    f"bind(..., dtypes={{{name!r}: np.{values.numba_type(meant)}}})"
                )
    # An address that the trace leads to no array tells nothing of what is loaded through it.
    strict = Binding(binding.snippet, HOST._replace(traces_results=not in_kernel), binding.dtypes)
    try:
        strict.result_elements(restored(pointees))
    except OperandError:
        bits = min(r.type.bits for r in binding.results if binding.provenance.is_open(r))
        if _is_read_as_number(trace.function, target, bits):
            raise


def _leaves(type: Any, value: Value) -> Iterator[Known]:
    if isinstance(type, types.BaseTuple):
        for item, own in zip(type, items_of(value, len(type)), strict=True):
            yield from _leaves(item, own)
    else:
        yield value if isinstance(value, Known) else Known()


def _restored(piece: Piece, value: Known, type: Type, pointees: set[Element]) -> Piece:
    if not (isinstance(piece, Held) and piece.element.is_integer) or piece.element.pointee:
        return piece
    element = piece.element
    if element.bits > type.bits and value.unsigned_bits >= type.bits:
        element = integer(element.bits)
    pointee = min(pointees.intersection(value.pointees), default=None)
    return piece._replace(element=element._replace(pointee=pointee))


def _is_read_as_number(function: Function, variable: Any, bits: int) -> bool:
    """Whether more than its low `bits` can matter: it is not only moved, and stored as it is."""
    pending, seen = [variable.name], {variable.name}
    while pending:
        name = pending.pop()
        for reader in function.readers.get(name, ()):
            if _keeps_only_bits(function, reader, name, bits):
                continue
            if not _passes_on(function, reader, name):
                return True
            if reader.target.name not in seen:
                seen.add(reader.target.name)
                pending.append(reader.target.name)
    return False


def _keeps_only_bits(function: Function, reader: Any, name: str, bits: int) -> bool:
    def is_narrow(type: Any) -> bool:
        return isinstance(type, types.Integer) and type.bitwidth <= bits

    if isinstance(reader, ir.setitem_types + ir.staticsetitem_types):
        array = function.types[reader.target.name]
        return reader.value.name == name and is_narrow(getattr(array, "dtype", None))
    source = getattr(reader, "value", None)
    match getattr(source, "op", None):
        case "call" if bound_of(function, source):
            return not _has_open_results(function, source)
        case "call":
            callee = function.types[reader.value.func.name]
            return isinstance(callee, types.NumberClass) and is_narrow(callee.instance_type)
        case "binop" if reader.value.fn is operator.and_:
            masks = (function.types[v.name] for v in reader.value.list_vars())
            return any(0 <= getattr(mask, "literal_value", -1) < 1 << bits for mask in masks)
        case "getattr":
            return bool(reader.value.attr == "view")
    return getattr(source, "op", None) == "pair_second"


def _passes_on(function: Function, reader: Any, name: str) -> bool:
    if not isinstance(reader, ir.assign_types):
        return False
    source = reader.value
    if isinstance(source, ir.var_types) or source.op in _COPIES:
        return True
    if source.op in ("getitem", "static_getitem"):
        return bool(source.value.name == name)
    if source.op == "call":
        return bound_of(function, source) is not None
    if source.op == "inplace_binop":
        return source.immutable_fn in _MODULAR
    return source.op in ("binop", "unary") and source.fn in _MODULAR
