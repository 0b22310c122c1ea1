"""One statement made ready to run: how its operands are read and its results written."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from ptxasm.boundary.tracing import operands
from ptxasm.model.effects import Effect
from ptxasm.model.form import FormKind
from ptxasm.model.numbers import content
from ptxasm.model.op import Op
from ptxasm.model.operands import Atom, Constant, Ref, Special, Symbol
from ptxasm.model.slots import Slot
from ptxasm.model.statement import Statement
from ptxasm.sim.semantics import Array, Meaning, NotModelledError, dtype_of, meaning_of
from ptxasm.types import Type, pred, u32, u64

#: Takes the values by register, special register or symbol, and some threads or None for all.
Reader = Callable[[Mapping[Any, Array], Array | None], Any]

_CARRY = Ref(0, None, pred, "temp")
_MOVE = Meaning(lambda op, a: a, is_pure=True)


class Operation:
    """`place` tells where it is in the source. Most is worked out when it first runs."""

    def __init__(self, pc: int, statement: Statement, guard: Ref | None, place: Callable[[], str]):
        self.pc, self.statement, self.place = pc, statement, place
        self.op: Any = statement.form.op
        self.effects = statement.traits.effects
        self.guard = reader(guard, pred) if guard else None
        #: The labels to which it can jump, and for `brx.idx` the register that picks one.
        self.labels = [statement.jump.first] if statement.jump else []
        self.index: Reader | None = None
        #: For a load that a compiler has widened, a bit for each byte that counts.
        self.used_bytes = -1
        #: The registers of its guard and its index, as bits.
        self.deciders = guard.mask if guard else 0

    def branch_by(self, index: Ref, labels: Sequence[Ref]) -> None:
        self.labels, self.index = [label.first for label in labels], reader(index, u32)
        self.deciders |= index.mask

    def __str__(self) -> str:
        return f"{self.statement.form.opcode} at {self.place()}"

    @cached_property
    def meaning(self) -> Meaning:
        if self.op is None and self.statement.form.kind is FormKind.INSTRUCTION:
            return _MOVE
        if meaning := isinstance(self.op, Op) and meaning_of(type(self.op)):
            return meaning
        raise NotModelledError("the simulator lacks this instruction")

    @cached_property
    def is_collective(self) -> bool:
        return bool(self.effects & (Effect.MEETS_WARP | Effect.ALIGNED))

    @cached_property
    def atoms(self) -> dict[str, list[Atom]]:
        """What stands in each slot that is filled."""
        return {slot.name: atoms for slot, atoms in operands(self.statement)}

    @cached_property
    def registers(self) -> dict[str, set[int]]:
        """Their numbers, by the direction of their slot."""
        found: dict[str, set[int]] = {"read": set(), "write": set(), "read-write": set()}
        for slot, atoms in operands(self.statement):
            found[slot.direction].update(atom.first for atom in atoms if isinstance(atom, Ref))
        return found | {"any": set().union(*found.values())}

    @cached_property
    def readers(self) -> dict[str, Reader]:
        readers = {}
        for slot in self.statement.form.slots:
            atoms = self.atoms.get(slot.name)
            if atoms is None and slot.default is not None:
                atoms = [Constant(slot.default, repr(slot.default))]
            if atoms and slot.direction != "write":
                readers[slot.name] = _slot_reader(slot, atoms)
        if Effect.READS_CARRY in self.effects:
            readers["carry"] = reader(_CARRY, pred)
        return readers

    @cached_property
    def _destinations(self) -> list[tuple[int, int, int | None, int | None]]:
        """Each written register and its bits, with its place among the results and in a vector."""
        slots = (slot for slot in self.statement.form.slots if slot.direction != "read")
        written = [(slot.count, self.atoms.get(slot.name, [])) for slot in slots]
        if Effect.WRITES_CARRY in self.effects:
            written.append((None, [_CARRY]))
        is_tuple = len(written) > 1
        return [
            (atom.first, atom.type.bits, at if is_tuple else None, element if count else None)
            for at, (count, atoms) in enumerate(written)
            for element, atom in enumerate(atoms)
            if isinstance(atom, Ref)
        ]

    def results(self, returned: Any) -> dict[int, Array]:
        """What a meaning returned, as the new value of each register."""
        results = {}
        for number, bits, at, element in self._destinations:
            value = returned if at is None else returned[at]
            value = value if element is None else value[element]
            fits = 8 * value.itemsize >= bits or value.ndim > 1
            results[number] = value if fits else _extended(value, bits)
        return results


def _extended(value: Array, bits: int) -> Array:
    """In a wider register a signed integer keeps its sign, and anything else gets zeros."""
    kind = "i" if value.dtype.kind == "i" else "u"
    wide = value.view(f"{kind}{value.itemsize}").astype(f"{kind}{min(bits, 64) // 8}")
    return np.stack([wide, wide >> 64], 1).view(np.uint64) if bits == 128 else wide


def _slot_reader(slot: Slot, atoms: Sequence[Atom]) -> Reader:
    assert slot.type is not None
    if slot.address and isinstance(atoms[0], Ref) and atoms[0].type.bits < 64:
        # The offset is added in the register's width, so that the address wraps.
        narrow = reader(atoms[0], u32)
        return lambda registers, threads: narrow(registers, threads).astype(np.uint64)
    each = [reader(atom, u64 if slot.address else slot.type) for atom in atoms]
    if slot.count is None:
        return each[0]
    return lambda registers, threads: [read(registers, threads) for read in each]


def _constant(atom: Atom, type: Type) -> Array:
    bits = content(atom, atom.type or type) if isinstance(atom, Constant) else 0
    if type is pred:
        return np.array([bits != 0])
    words = np.array([[bits % 2**64, bits % 2**128 >> 64]], np.uint64)
    return words if type.bits == 128 else words.view(dtype_of(type))[:, 0]


def reader(atom: Atom, type: Type) -> Reader:
    """Reads an operand as `type`. A value that all threads share may have length 1."""
    if not isinstance(atom, Ref | Special | Symbol):
        constant = _constant(atom, type)
        return lambda registers, threads: constant
    dtype, key = dtype_of(type), atom.first if isinstance(atom, Ref) else atom
    ref = atom if isinstance(atom, Ref) else Ref(0, None, u64, "temp")
    is_plain = ref.type.bits == type.bits and not ref.offset
    own = dtype if is_plain else np.dtype(f"u{min(ref.type.bits, 64) // 8 or 1}")

    def plain(registers: Mapping[Any, Array], threads: Array | None) -> Array:
        value = registers[key]
        value = value if threads is None or len(value) == 1 else value[threads]
        return value if value.dtype is own else value.view(own)

    if is_plain:
        return (lambda registers, threads: ~plain(registers, threads)) if ref.negated else plain
    offset, narrow = ref.offset, np.dtype(f"u{dtype.itemsize}")
    added = reader(offset if isinstance(offset, Ref) else Constant(offset, str(offset)), u64)

    def converted(registers: Mapping[Any, Array], threads: Array | None) -> Array:
        value = plain(registers, threads)
        value = value[:, 0] if value.ndim > 1 else value
        value = value + added(registers, threads).astype(own, copy=False) if offset else value
        return value != 0 if type is pred else value.astype(narrow, copy=False).view(dtype)

    return converted
