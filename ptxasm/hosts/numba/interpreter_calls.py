"""ptxasm's functions under `NUMBA_ENABLE_CUDASIM=1`, where a kernel is Python in many threads."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any, NoReturn
from weakref import WeakKeyDictionary

import numpy as np
from numba.cuda import types

from ptxasm.boundary.elements import Arguments, Held
from ptxasm.boundary.packing import Plan
from ptxasm.boundary.updates import drops_result, lost_result, updated_result
from ptxasm.errors import OperandError, PtxError, shown
from ptxasm.hosts._simulator import simulator
from ptxasm.hosts.numba import interpreter_hooks as hooks
from ptxasm.hosts.numba.bound import Bound
from ptxasm.hosts.numba.functions import KernelFunction
from ptxasm.hosts.numba.values import Values
from ptxasm.types import Type, imm

_SWITCH = "NUMBA_ENABLE_CUDASIM"
_INDICES = {"tid": "threadIdx", "ntid": "blockDim", "ctaid": "blockIdx", "nctaid": "gridDim"}
# For each launch, the arrays whose addresses it has taken.
_memories: WeakKeyDictionary[Any, Any] = WeakKeyDictionary()


def _specials() -> dict[str, int]:
    cuda = hooks.launch()
    indices = {
        f"%{register}.{axis}": int(getattr(getattr(cuda, name), axis))
        for register, name in _INDICES.items()
        for axis in "xyz"
    }
    return indices | {"%laneid": int(cuda.laneid)}


def _memory() -> Any:
    return _memories.setdefault(hooks.launch(), simulator("interpreting").AddressBook())


class _Values(Values):
    package = hooks.PACKAGE

    @staticmethod
    def address_type(plain: Any, pointee: Any) -> Any:  # type: ignore[override]
        return plain

    def pieces_of(self, given: tuple[Any, Any], type: Type) -> Any:
        # Python's integers never wrap. One too large for the register counts as an int64, as it
        # would in a compiled kernel, and not as a literal to refuse.
        number = getattr(given[0], "literal_value", None)
        if isinstance(number, int) and type is not imm and number >> type.bits not in (0, -1):
            given = types.int64, np.uint64(number % 2**64).astype(np.int64)
        return super().pieces_of(given, type)

    def start(self, found: Any, value: Any, type: Type) -> Any:
        array, space = np.asarray(value), (type.space or "").partition(":")[0]
        is_shared = any(np.may_share_memory(array, other) for other in hooks.shared_arrays())
        if space != "generic" and is_shared != (space == "shared"):
            raise OperandError(
                f"it takes a {type.space} address, but this array is "
                f"{'' if is_shared else 'not '}in shared memory; use the instruction's form for "
                "its space"
            )
        own = "shared" if is_shared else "global" if space == "generic" else space
        address = _memory().address_of(array, own, is_generic=space == "generic")
        return np.dtype(f"u{type.bits // 8}").type(address)

    def constant(self, value: Any) -> object:
        return None if isinstance(value, np.generic) else value

    def call(self, plan: Plan, arguments: Arguments) -> dict[str, list[Any]]:
        arrays = {
            name: [p._replace(value=np.array([p.value])) if isinstance(p, Held) else p for p in own]
            for name, own in arguments.items()
        }
        regions = list(_memory().regions.values())
        results = simulator("interpreting").interpret(plan, arrays, regions, _specials())
        return {name: [array[0] for array in own] for name, own in results.items()}


def _typed(value: Any) -> tuple[Any, Any]:
    """An argument's type in Numba, and its value."""
    value = hooks.unwrapped(value)
    if isinstance(value, tuple):
        items = list(map(_typed, value))
        return types.Tuple([type for type, _ in items]), [item for _, item in items]
    if type(value) is int and not -(2**63) <= value < 2**64:
        value %= 2**64
    if type(value) in (int, bool, str):
        return types.literal(value), value
    try:
        return hooks.typeof(value), value
    except ValueError:
        raise OperandError(f"Numba has no type for {shown(value)}") from None


def _call(function: KernelFunction, /, *positional: Any, **named: Any) -> Any:
    if hooks.launch() is None:
        raise PtxError(f"{function!r} runs in a kernel; call it inside a @cuda.jit function")
    if isinstance(function, Bound):
        simulator("interpreting").check_interpretable(function.snippet, (*_specials(),), _SWITCH)
        if drops_result(sys._getframe(1)) and (result := updated_result(function.snippet)):
            raise lost_result(result)
    named = {name: _typed(value) for name, value in named.items()}
    given = function.arguments(list(map(_typed, positional)), named)
    with hooks.atomically():
        result_type = function.result_type(_Values(), (), {k: v[0] for k, v in given.items()})
        return function.emit(_Values(builder=True), given, result_type)


def refusing(name: str) -> Callable[..., NoReturn]:
    """In place of a function that needs a compiled kernel, so that a program still imports."""

    def refuse(*positional: object, **named: object) -> NoReturn:
        raise PtxError(f"{name} needs a compiled kernel; unset {_SWITCH}")

    return refuse


KernelFunction.__call__ = _call  # type: ignore[method-assign]
