"""One call of a bound snippet under a host's own interpreter.

That has NumPy's values and the host's memory, but no warps, and keeps no state between calls.
"""

import ctypes
from collections.abc import Mapping, Sequence
from functools import lru_cache

import numpy as np

from ptxasm.boundary.elements import PREDICATE, Arguments, Element, Held
from ptxasm.boundary.packing import Plan
from ptxasm.builder.snippet import Asm
from ptxasm.errors import PtxError
from ptxasm.model.effects import Effect
from ptxasm.model.operands import Special, Symbol
from ptxasm.sim.arrays import bounds, owner_of
from ptxasm.sim.evaluation import DTYPES, program_of, run_snippet
from ptxasm.sim.formats import bits_of, unsigned
from ptxasm.sim.layout import BASES
from ptxasm.sim.memory import Region
from ptxasm.sim.semantics import Array

#: The families whose instructions, with any effects, need only one thread and plain memory.
_SOLITARY = ("load", "store", "atomic", "address", "fence", "cache", "control")
_ALIGNMENT = 1024
_NEEDS_THREADS = (
    Effect.CONVERGENT | Effect.MEETS_WARP | Effect.MEETS_WARPS | Effect.FINDS_ACTIVE | Effect.STOPS
)


class Borrowed(Region):
    """The host's own `size` bytes from `start`, which lie at `address` in `space`."""

    def __init__(self, start: int, size: int, space: str = "global", address: int = 0) -> None:
        window = BASES[space] + (address or start)
        skew = window % 32  # A region starts at a multiple of every size of access.
        super().__init__(space, window - skew, {"an array": range(skew, skew + size)}, copies=0)
        self.data = np.frombuffer((ctypes.c_uint8 * self.stride).from_address(start - skew), "u1")
        self.window, self.shadow = window, None


class AddressBook:
    """Addresses for the arrays of one launch. A global one is the host's own."""

    def __init__(self) -> None:
        #: By its space and where it starts, each array's region. The arrays are kept alive.
        self.regions: dict[tuple[str, int], Region] = {}
        self._owners: list[Array] = []
        self._free = _ALIGNMENT

    def address_of(self, array: Array, space: str, *, is_generic: bool) -> int:
        """From then on, all of the array that this is a view of can be reached."""
        start, end = bounds(owner := owner_of(array))
        if (space, start) not in self.regions:
            address = start if space == "global" else self._take(end - start)
            self.regions[space, start] = Borrowed(start, end - start, space, address)
            self.regions[space, start].is_writable = owner.flags.writeable
            self._owners.append(owner)
        generic = self.regions[space, start].window + array.ctypes.data - start
        return generic if is_generic else generic - BASES[space]

    def _take(self, size: int) -> int:
        """An address with a gap after its bytes."""
        address = self._free
        self._free += (size // _ALIGNMENT + 2) * _ALIGNMENT
        return address


@lru_cache(maxsize=256)
def check_interpretable(snippet: Asm, specials: tuple[str, ...], switch: str) -> None:
    """`specials` are the registers that the interpreter knows, and `switch` is its variable."""
    for operation in program_of(snippet).operations[:-1]:
        for atom in (atom for atoms in operation.atoms.values() for atom in atoms):
            if isinstance(atom, Symbol | Special) and atom.name not in specials:
                raise refusal(atom.name, switch)
        effects, op = operation.effects, operation.op
        is_social = Effect.CLOBBER in effects and op and op.declaration.family not in _SOLITARY
        if effects & _NEEDS_THREADS or is_social:
            raise refusal(operation.statement.form.opcode, switch)


def refusal(what: str, switch: str) -> PtxError:
    cause = f"{what} needs a GPU's threads or their state, which {switch} lacks"
    return PtxError(cause, "unset it, and launch the kernel with this host's `simulate`")


def interpret(
    plan: Plan, arguments: Arguments, regions: Sequence[Region], specials: Mapping[str, int]
) -> dict[str, list[Array]]:
    """Each result's values. They are flat arrays of one length, as those of the arguments are."""
    snippet, lowering = plan.snippet, plan.lowering
    held = [piece for pieces in arguments.values() for piece in pieces if isinstance(piece, Held)]
    size = max((piece.value.size for piece in held), default=1)
    runs, registers = -(-size // plan.pack), {}
    ports = [port for port in lowering.inputs if not port.element]
    for passed, port in zip(plan.inputs, ports, strict=True):
        piece = arguments[passed.operand][passed.place]
        assert isinstance(piece, Held)
        rows = np.resize(_converted(piece.value, piece.element, passed.element), (runs, plan.pack))
        if passed.element != PREDICATE:
            rows = rows.view(unsigned(port.variable.ref.type.bits))
        registers[snippet.names[port.variable.position]] = list(rows.T)
    written = run_snippet(snippet, registers, runs, regions, specials)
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
    if source.bits != target.bits and source.is_float and target.is_float:
        with np.errstate(over="ignore"):
            return bits_of(value.astype(DTYPES[target.name]))
    return (bits_of(value) if source.is_float else value).astype(unsigned(target.bits))
