"""The functions that the driver provides. Each takes the names of its call's `.param` variables."""

import re
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from ptxasm.model.operands import Symbol
from ptxasm.sim.grouping import each
from ptxasm.sim.run import Run, to_bytes
from ptxasm.sim.semantics import Array, refuse

#: A conversion's flags, width and precision; its length; and its letter.
_CONVERSION = re.compile(r"%([-+ #0]*\d{0,4}\.?\d{0,4})([hlzjt]*)(.?)")
#: The dtype of each letter's value, unless a length makes it wider.
_DTYPES = {
    **dict.fromkeys("di", "i4"), **dict.fromkeys("uoxXc", "u4"),
    **dict.fromkeys("sp", "u8"), **dict.fromkeys("fFeEgG", "f8"),
}  # fmt: skip


def fail_assertion(names: Sequence[str], run: Run, op: object) -> None:
    (message,) = _texts(run[0], _pointers(run[0], names[0]))
    run.fail("trap", f"fails the assertion {message!r}", "see which check or assertion leads there")


def print_formatted(names: Sequence[str], run: Run, op: object) -> None:
    """`vprintf`, which returns how many values it took."""
    result, formats, values = names
    for text, at in each(np.array(_texts(run, _pointers(run, formats)))):
        own = run[at]
        format, columns = _in_python(own, text, _pointers(own, values))
        own.store("local", _addresses(own, result), to_bytes(np.full(len(own), len(columns), "i4")))
        if not run.machine.launch.is_rerun:
            for thread in range(len(own)):
                sys.stdout.write(format % tuple(column[thread] for column in columns))


def _in_python(run: Run, format: str, addresses: Array) -> tuple[str, list[list[Any]]]:
    """The format for `%`, and each value in every thread. They lie in memory as in a struct."""
    columns = []

    def convert(match: re.Match[str]) -> str:
        nonlocal addresses
        options, length, letter = match.groups()
        if match[0] == "%%":
            return "%%"
        refuse(f"the conversion {match[0]} of printf", letter not in _DTYPES)
        dtype = np.dtype(_DTYPES[letter][0] + "8" if length.strip("h") else _DTYPES[letter])
        addresses = addresses + -addresses % dtype.itemsize
        values = run.load(None, addresses, dtype.itemsize).view(dtype)[:, 0]
        addresses = addresses + dtype.itemsize
        if letter == "c" or ("h" in length and dtype.itemsize == 4):
            values = values.astype(dtype.kind + ("2" if length == "h" else "1"))
        columns.append(_texts(run, values) if letter == "s" else values.tolist())
        return f"%#{options}x" if letter == "p" else f"%{options}{letter}"

    return _CONVERSION.sub(convert, format), columns


def _addresses(run: Run, name: str) -> Array:
    return run.machine.registers[Symbol(name)].repeat(len(run))


def _pointers(run: Run, name: str) -> Array:
    return run.load("local", _addresses(run, name), 8).view(np.uint64)[:, 0]


def _texts(run: Run, addresses: Array) -> list[str]:
    """The C string of each thread."""
    places: list[Array] = []
    left = np.arange(len(run))
    while len(left):
        bytes = np.zeros(len(run), np.uint8)
        bytes[left] = run[left].load(None, addresses[left] + len(places), 1)[:, 0]
        places.append(bytes)
        left = bytes.nonzero()[0]
    return [row.tobytes().rstrip(b"\0").decode(errors="replace") for row in np.array(places).T]
