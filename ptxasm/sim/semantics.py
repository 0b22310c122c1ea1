"""How an op class is given its meaning.

A function takes the op, and each operand that is read by its slot's name. An operand is an array
with an element for each thread, of the slot's `dtype_of`, and a vector is a list of those. An
optional operand that is left out is not passed. The function returns the result of each written
slot, in the order of the PTX: nothing, one, or a tuple. It never changes an array that it is given.
"""

from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from ptxasm.errors import PtxError
from ptxasm.model.op import Op
from ptxasm.types import Type

Array = NDArray[Any]
F = TypeVar("F", bound=Callable[..., Any])


class NotModelledError(PtxError):
    """An instruction or qualifier that the simulator lacks."""


def refuse(what: str, when: object = True) -> None:
    if when:
        raise NotModelledError(f"the simulator lacks {what}")


class Meaning(NamedTuple):
    function: Callable[..., Any]
    #: It is a function of its operands alone.
    is_pure: bool
    #: How many neighbouring threads must all run it together, or 0 to go by its effects.
    together: int = 0
    #: They may run it at different places in the program.
    is_scattered: bool = False


_MEANINGS: dict[type[Op], Meaning] = {}


def computes(*classes: type[Op]) -> Callable[[F], F]:
    """For `function(op, **operands)`, which has no effects.

    An operand that is the same in all threads may have length 1, and so may the result. Threads
    that do not run the instruction can be among the elements, with any bits at all. An op that
    reads the carry also gets `carry`, a bool, and one that writes it returns it last.
    """
    return _registering(classes, is_pure=True)


def executes(*classes: type[Op], together: int = 0, is_scattered: bool = False) -> Callable[[F], F]:
    """For `function(run, op, **operands)`. `run` is a `run.Run`, and has the threads.

    Each operand has an element for each of those threads. An address is a uint64, with its offset
    added. A collective is called once the threads that it waits for are there.
    """
    return _registering(classes, is_pure=False, together=together, is_scattered=is_scattered)


def ignores(*classes: type[Op]) -> None:
    """For hints and the like, which change nothing that a kernel computes."""
    computes(*classes)(lambda op, **operands: None)


def _registering(classes: tuple[type[Op], ...], **traits: Any) -> Callable[[F], F]:
    def register(function: F) -> F:
        _MEANINGS.update(dict.fromkeys(classes, Meaning(function, **traits)))
        return function

    return register


def meaning_of(cls: type[Op]) -> Meaning | None:
    """None for a class that is not simulated."""
    module = f"ptxasm.sim.ops.{cls.declaration.family}"
    if cls not in _MEANINGS and cls.__module__.startswith("ptxasm.") and find_spec(module):
        import_module(module)
    return _MEANINGS.get(cls)


def dtype_of(type: Type) -> np.dtype[Any]:
    """Formats that NumPy lacks, and plain bits, are unsigned integers.

    A value of 128 bits is a row of two uint64, the low half first.
    """
    if type.kind == "pred":
        return np.dtype(bool)
    if type.kind == "float" or type.name == "f16":
        return np.dtype(f"f{type.bits // 8}")
    is_signed = type.kind == "int" and type.name.startswith("s")
    return np.dtype(f"{'i' if is_signed else 'u'}{min(type.bits, 64) // 8}")
