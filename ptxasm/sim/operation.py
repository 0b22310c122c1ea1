"""One statement made ready to run: how its operands are read and its results written."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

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
from ptxasm.types import Type, pred, u64

if TYPE_CHECKING:
    from ptxasm.sim.machine import Machine

#: The threads whose values are wanted, or None for all of a machine's.
Selection = Array | None
Reader = Callable[["Machine", Selection], Any]

_CARRY = Ref(0, None, pred, "temp")
_MOVE = Meaning(lambda op, a: a, is_pure=True)


class Operation:
    """`place` tells where it is in the source. The rest is worked out when it first runs."""

    def __init__(self, statement: Statement, guard: Ref | None, place: Callable[[], str]) -> None:
        self.statement, self.guard, self.place = statement, guard, place
        self.op: Any = statement.form.op
        self.effects = statement.traits.effects
        #: The labels to which it can jump, and for `brx.idx` the register that picks one.
        self.labels = [statement.jump.first] if statement.jump else []
        self.index: Ref | None = None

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
    def atoms(self) -> dict[str, list[Atom]]:
        """What stands in each slot that is filled."""
        return {slot.name: atoms for slot, atoms in operands(self.statement)}

    @cached_property
    def registers(self) -> frozenset[int]:
        """The numbers of all that it reads or writes."""
        atoms = (atom for atoms in self.atoms.values() for atom in atoms)
        return frozenset(atom.first for atom in atoms if isinstance(atom, Ref))

    @cached_property
    def condition(self) -> Reader | None:
        return self.guard and reader(self.guard, pred)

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
    def _destinations(self) -> list[tuple[bool, Sequence[Atom]]]:
        """For each written slot, whether it is a vector, and its registers."""
        slots = [slot for slot in self.statement.form.slots if slot.direction != "read"]
        found = [(slot.count is not None, self.atoms.get(slot.name, ())) for slot in slots]
        return [*found, *[(False, [_CARRY])] * (Effect.WRITES_CARRY in self.effects)]

    def read(self, machine: Machine, threads: Selection) -> dict[str, Any]:
        return {name: read(machine, threads) for name, read in self.readers.items()}

    def results(self, returned: Any) -> list[tuple[int, Array]]:
        """What a meaning returned, as the new value of each register."""
        destinations = self._destinations
        parts = returned if len(destinations) > 1 else [returned]
        return [
            (atom.first, value if _fits(value, atom.type) else _extended(value, atom.type))
            for (is_vector, atoms), part in zip(destinations, parts, strict=False)
            for atom, value in zip(atoms, part if is_vector else (part,), strict=False)
            if isinstance(atom, Ref)
        ]


def _fits(value: Array, type: Type) -> bool:
    return value.itemsize * 8 >= type.bits or value.ndim > 1


def _extended(value: Array, type: Type) -> Array:
    """In a wider register a signed integer keeps its sign, and anything else gets zeros."""
    kind = "i" if value.dtype.kind == "i" else "u"
    wide = value.view(f"{kind}{value.itemsize}").astype(f"{kind}{min(type.bits, 64) // 8}")
    high = wide >> 63 if kind == "i" else np.zeros_like(wide)
    return np.stack([wide, high], 1).view(np.uint64) if type.bits == 128 else wide


def _slot_reader(slot: Slot, atoms: Sequence[Atom]) -> Reader:
    assert slot.type is not None
    if slot.address:
        return _address_reader(atoms[0])
    each = [reader(atom, slot.type) for atom in atoms]
    if slot.count is None:
        return each[0]
    return lambda machine, threads: [read(machine, threads) for read in each]


def _address_reader(atom: Atom) -> Reader:
    if not isinstance(atom, Ref):
        return reader(atom, u64)
    # The offset is added in the register's width, so that a 32-bit address wraps.
    read = reader(atom, u64 if atom.type.bits == 64 else atom.type)
    if atom.type.bits == 64:
        return read
    return lambda machine, threads: read(machine, threads).view(np.uint32).astype(np.uint64)


def reader(atom: Atom, type: Type) -> Reader:
    """Reads an operand as `type`. A value that all threads share may have length 1."""
    dtype = dtype_of(type)
    if isinstance(atom, Ref):
        return _register_reader(atom, type)
    if isinstance(atom, Special | Symbol):
        return lambda machine, threads: taken(machine.value_of(atom), threads).astype(dtype)
    bits = content(atom, atom.type or type) if isinstance(atom, Constant) else 0
    if type is pred:
        constant = np.array([bits != 0])
    else:
        raw = np.frombuffer((bits % (1 << type.bits)).to_bytes(type.bits // 8, "little"), dtype)
        constant = raw[None] if type.bits == 128 else raw
    return lambda machine, threads: constant


def taken(values: Array, threads: Selection) -> Array:
    return values if threads is None or len(values) == 1 else values[threads]


def _register_reader(ref: Ref, type: Type) -> Reader:
    number, dtype = ref.first, dtype_of(type)

    def plain(machine: Machine, threads: Selection) -> Array:
        value = machine.registers[number]
        if threads is not None and len(value) > 1:
            value = value[threads]
        return value if value.dtype is dtype else value.view(dtype)

    if ref.type.bits == type.bits and not (ref.negated or ref.offset):
        return plain
    if ref.negated:
        return lambda machine, threads: ~plain(machine, threads)
    unsigned, narrow = (np.dtype(f"u{min(t.bits, 64) // 8 or 1}") for t in (ref.type, type))
    offset = ref.offset
    added = reader(offset if isinstance(offset, Ref) else Constant(offset, str(offset)), u64)

    def converted(machine: Machine, threads: Selection) -> Array:
        value = taken(machine.registers[number], threads).view(unsigned)
        value = value[:, 0] if value.ndim > 1 else value
        if offset:
            value = value + added(machine, threads).astype(unsigned, copy=False)
        return value != 0 if type is pred else value.astype(narrow, copy=False).view(dtype)

    return converted
