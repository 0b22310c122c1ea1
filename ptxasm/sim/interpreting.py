"""One call of a bound snippet under a host's own interpreter.

That has NumPy's values and the host's memory, but no warps, and keeps no state between calls.
"""

from __future__ import annotations

import ctypes
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ptxasm.boundary.elements import PREDICATE, Arguments, Element, Held
from ptxasm.boundary.packing import Plan
from ptxasm.builder.snippet import Asm
from ptxasm.errors import PtxError
from ptxasm.model.effects import Effect
from ptxasm.model.op import Op
from ptxasm.model.operands import Special, Symbol, atoms_of
from ptxasm.sim.evaluation import DTYPES, run_snippet
from ptxasm.sim.formats import bits_of, unsigned
from ptxasm.sim.memory import WINDOW_BITS, WINDOWS, Region, bounds, owner_of
from ptxasm.sim.run import Run
from ptxasm.sim.semantics import Array
from ptxasm.sim.spaces import Part, check_alignment

#: The families whose instructions, with any effects, need only one thread and plain memory.
_SOLITARY = ("load", "store", "atomic", "address", "fence", "cache", "control")
_ALIGNMENT = 1024
_NEEDS_THREADS = (
    Effect.CONVERGENT | Effect.MEETS_WARP | Effect.MEETS_WARPS | Effect.FINDS_ACTIVE | Effect.STOPS
)


class Span(NamedTuple):
    """`size` bytes of the host's memory from `start`, which are at `address` in `space`."""

    space: str | None
    address: int
    start: int
    size: int
    is_writable: bool = True


class AddressBook:
    """Addresses for the arrays of one launch. A global one is the host's own."""

    def __init__(self) -> None:
        self.spans: list[Span] = []
        #: By its space and where it starts, each array's address, and the array to keep it alive.
        self._known: dict[tuple[str, int], tuple[int, Array]] = {}
        self._free = _ALIGNMENT

    def address_of(self, array: Array, space: str, *, is_generic: bool) -> int:
        """From then on, all of the array that this is a view of can be reached."""
        owner = owner_of(array)
        (start, end), window = bounds(owner), WINDOWS.get(space, 0) << WINDOW_BITS
        if (space, start) not in self._known:
            address = self._free if window else start
            if window:
                self._free += (end - start) // _ALIGNMENT * _ALIGNMENT + 2 * _ALIGNMENT
            self._known[space, start] = address, owner
            for name, at in (space, address), (None, window + address):
                self.spans.append(Span(name, at, start, end - start, owner.flags.writeable))
        return self._known[space, start][0] + window * is_generic + array.ctypes.data - start


class _Borrowed(Region):
    """A span's own bytes, so that the interpreter's loads and stores see the same."""

    def __init__(self, span: Span) -> None:
        super().__init__(0, lambda offset: f"byte {offset} of an array", is_shared=False)
        whole = (ctypes.c_uint8 * (span.size + -span.size % 32)).from_address(span.start)
        self.data, self.is_writable = np.ctypeslib.as_array(whole), span.is_writable


class HostSpaces:
    """In place of a machine's `Spaces`. Nothing outside the spans can be touched."""

    def __init__(self, spans: Sequence[Span]) -> None:
        self._spans = spans

    def locate(
        self, run: Run, space: str | None, addresses: Array, threads: Array, size: int
    ) -> Iterator[Part]:
        addresses, name = addresses.astype(np.int64), space and space.partition(":")[0]
        check_alignment(run, addresses, threads, size)
        left = np.ones(len(addresses), bool)
        for span in (span for span in self._spans if span.space == name):
            offsets = addresses - span.address
            if len(at := np.flatnonzero(left & (offsets >= 0) & (offsets <= span.size - size))):
                # A region starts at a multiple of every size.
                skew, left[at] = span.address % 32, False
                wider = span._replace(start=span.start - skew, size=span.size + skew)
                yield _Borrowed(wider), offsets[at] + skew, at
        for at in np.flatnonzero(left)[:1]:
            raise PtxError(
                f"{run.operation.statement.form.opcode} accesses {size} bytes at the "
                f"{space or 'generic'} address {int(addresses[at]) % 2**64:#x}, outside the "
                "kernel's arrays",
                "check the index and its guard",
            )


@lru_cache(maxsize=256)
def check_interpretable(snippet: Asm, specials: tuple[str, ...], switch: str) -> None:
    """`specials` are the registers that the interpreter knows, and `switch` is its variable."""
    for statement, _ in snippet.block.steps:
        form, effects = statement.form, statement.traits.effects
        atoms = [atom for operand in statement.arguments.values() for atom in atoms_of(operand)]
        unknown = [
            atom.name
            for atom in atoms
            if isinstance(atom, Symbol) or (isinstance(atom, Special) and atom.name not in specials)
        ]
        family = form.op.declaration.family if isinstance(form.op, Op) else None
        is_solitary = Effect.CLOBBER not in effects or family in (None, *_SOLITARY)
        if unknown or effects & _NEEDS_THREADS or not is_solitary:
            raise refusal(unknown[0] if unknown else form.opcode, switch)


def refusal(what: str, switch: str) -> PtxError:
    return PtxError(
        f"{what} needs a GPU's threads or their state, which {switch} lacks",
        "unset it, and launch the kernel with this host's `simulate`",
    )


def interpret(
    plan: Plan, arguments: Arguments, spans: Sequence[Span], specials: Mapping[str, int]
) -> dict[str, list[Array]]:
    """Each result's values. They are flat arrays of one length, as those of the arguments are."""
    snippet, lowering, registers = plan.snippet, plan.lowering, {}
    held = [piece for pieces in arguments.values() for piece in pieces if isinstance(piece, Held)]
    size = max((piece.value.size for piece in held), default=1)
    runs = -(-size // plan.pack)
    ports = [port for port in lowering.inputs if not port.element]
    for passed, port in zip(plan.inputs, ports, strict=True):
        piece = arguments[passed.operand][passed.place]
        assert isinstance(piece, Held)
        value = _converted(piece.value, piece.element, passed.element)
        rows = np.resize(value, (runs, plan.pack))
        if passed.element != PREDICATE:
            rows = rows.view(unsigned(port.variable.ref.type.bits))
        registers[snippet.names[port.variable.position]] = list(rows.T)
    written = run_snippet(snippet, registers, runs, HostSpaces(spans), specials)
    results: dict[str, list[Array]] = {}
    ports = [port for port in lowering.outputs if not port.element]
    for passed, port in zip(plan.outputs, ports, strict=True):
        rows = np.stack(written[snippet.names[port.variable.position]], 1)
        value = rows.view(DTYPES[passed.element.name]).ravel()[:size]
        results.setdefault(passed.operand, []).append(value)
    return results


def _converted(value: Array, source: Element, target: Element) -> Array:
    """As `packing.Convert` says, though the result is only bits."""
    if target == PREDICATE:
        return value.astype(bool)
    if source.bits == target.bits:
        return bits_of(value)
    if source.is_float and target.is_float:
        with np.errstate(over="ignore"):
            return bits_of(value.astype(DTYPES[target.name]))
    return (bits_of(value) if source.is_float else value).astype(unsigned(target.bits))
