"""A checked block: its steps, and the direction of each of its operands."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import attrs

from ptxasm.errors import FlowError
from ptxasm.flow.dataflow import Flow
from ptxasm.flow.divergence import first_divergent
from ptxasm.flow.steps import Step
from ptxasm.model.effects import Effect
from ptxasm.model.form import CARRY, FormKind, Traits
from ptxasm.model.operands import Ref
from ptxasm.model.slots import Direction


@attrs.define(eq=False)
class Variable:
    """An input or output of a block."""

    #: Its place among the declarations, and so among the names.
    position: int
    ref: Ref
    direction: Direction
    #: Those that the host passes: all but the elements of an input that no step reads.
    registers: Sequence[int]


class Block:
    """Steps that are sound together. It holds no names: `names` only serves the messages.

    `order`, if it is stated, has the positions of all operands that are read.
    """

    def __init__(
        self,
        declared: tuple[Ref, ...],
        steps: tuple[Step, ...],
        names: Sequence[str] = (),
        order: tuple[int, ...] = (),
    ) -> None:
        self.declared, self.steps, self.order = declared, steps, order
        #: By dialect. The lowerings are its own, and the numberings serve all blocks of its shape.
        self.lowerings: dict[Hashable, Any] = {}
        self.numberings: dict[Hashable, Any] = {}
        if not steps:
            raise FlowError("there is no instruction")
        self.flow = flow = Flow(steps)
        self.used, self.written = flow.reads | flow.writes | flow.guards, flow.writes
        #: About how many bytes it holds once it is rendered, for the caches.
        self.size = 1000 + 400 * len(declared) + 150 * self.used.bit_length()
        checker = Checker(declared, steps, names)
        for index, (statement, _) in enumerate(steps):
            self.size += statement.size
            if statement.jump and not statement.jump.mask & flow.labels:
                label = checker.name(statement.jump)
                raise checker.error(index, f"goes to {label}, which is never placed")
        self.traits = checker.traits(flow)
        #: The operands that are written, and those that are only read with mere guards last.
        self.results: list[Variable] = []
        self.sources: list[Variable] = []
        #: All of them, as they are declared or as `order` has them, which moves no result.
        self.operands: list[Variable] = []
        self._find_operands(checker)
        if order:
            stated = map({v.position: v for v in self.operands}.__getitem__, order)
            self.operands = [v if v.direction == "write" else next(stated) for v in self.operands]
            self.sources = [v for v in self.operands if v.direction == "read"]

    def with_steps(self, steps: tuple[Step, ...], names: Sequence[str]) -> Block:
        """The block of other steps of the same shape. It shares the flow and the operands."""
        block = object.__new__(Block)
        traits = Checker(self.declared, steps, names).traits(self.flow)
        block.__dict__ = {**vars(self), "steps": steps, "traits": traits, "lowerings": {}}
        return block

    def _find_operands(self, checker: Checker) -> None:
        """An output is read-write unless every path replaces all of it without reading it."""
        flow, unset, only_guards = self.flow, CARRY, []
        replaced = flow.writes & flow.written & ~flow.first_values
        for position, ref in enumerate(self.declared):
            role, first = ref.role, ref.first
            if role == "temp" or role == "label":
                unset |= ref.mask
                continue
            mask, registers = (ref.mask, ref.numbers) if ref.length else (1 << first, (first,))
            variable = Variable(position, ref, "read", registers)
            if not mask & self.used:
                raise FlowError(f"the {role} {checker.name(ref)} is unused", "use it or remove it")
            if role == "input":
                if ref.length:
                    variable.registers = [n for n in registers if self.used >> n & 1]
                if not mask & flow.reads:
                    only_guards.append(variable)
                    continue
                self.sources.append(variable)
            elif mask & flow.writes:
                variable.direction = "write" if mask & replaced == mask else "read-write"
                self.results.append(variable)
            else:
                name = checker.name(ref)
                raise FlowError(f"the output {name} is never written", "make it an input")
            self.operands.append(variable)
        self.sources += only_guards
        self.operands += only_guards
        if flow.first_values & unset:  # Only an operand has a first value.
            raise checker.unset_error(*next(checker.unset_reads(flow)))

    def __reduce__(self) -> tuple[object, ...]:
        return Block, (self.declared, self.steps, (), self.order)


def register_name(declared: Sequence[Ref], names: Sequence[str], part: Ref) -> str:
    """What the user calls the first register of `part`, or the variable if it is all of one."""
    whole, name = next(
        pair for pair in zip(declared, names, strict=True) if part.first in pair[0].numbers
    )
    return name if whole.length == part.length else f"{name}[{part.first - whole.first}]"


class Checker:
    """The ways in which a block can be wrong."""

    def __init__(
        self, declared: Sequence[Ref], steps: Sequence[Step], names: Sequence[str]
    ) -> None:
        self.declared, self.steps, self.names = declared, steps, names

    def name(self, ref: Ref) -> str:
        return register_name(self.declared, self.names, ref)

    def error(self, index: int, cause: str, correction: str = "") -> FlowError:
        return FlowError(f"{self.steps[index][0].form.opcode} {cause}", correction, index)

    def traits(self, flow: Flow) -> Traits:
        """What all of the steps need and do."""
        if len(self.steps) == 1:
            return self.steps[0][0].traits
        distinct = {statement.traits: index for index, (statement, _) in enumerate(self.steps)}
        chosen: dict[str, object] = {}
        for traits, index in distinct.items():
            for qualifier, value in traits.agreements:
                if chosen.setdefault(qualifier, value) != value:
                    raise self.error(
                        index,
                        f"has {qualifier} {value}, but an earlier one has {chosen[qualifier]}",
                        f"a kernel takes one {qualifier}",
                    )
        rules = dict.fromkeys(rule for traits in distinct for rule in traits.rules())
        total = Traits("", [*rules, Effect.SIDE] if flow.loops else rules)
        if Effect.ELECTS in total.effects and (found := first_divergent(self.steps)):
            index, guard = found
            is_aligned = Effect.ALIGNED in self.steps[index][0].traits.effects
            need = "must run in every lane" if is_aligned else "waits for other lanes"
            raise self.error(
                index,
                f"{need} of the warp, but its guard {self.name(guard)} comes from elect and holds "
                "in only some",
                "keep it outside what is elected",
            )
        return total

    def unset_reads(self, flow: Flow) -> Iterator[tuple[int, str | None]]:
        """Each step that can be the first to read an unset temporary, or (as None) the carry."""
        unset = CARRY
        for ref in self.declared:
            if ref.role == "temp":
                unset |= ref.mask
        for index, reads in enumerate(flow.exposed):
            if reads := reads & unset:
                unset &= ~reads
                if reads & CARRY:
                    yield index, None
                if temporaries := reads & ~CARRY:
                    first = (temporaries & -temporaries).bit_length() - 1
                    yield index, self.name(self.declared[0]._replace(first=first, length=None))

    def unset_error(self, index: int, temporary: str | None) -> FlowError:
        if temporary:
            return self.error(index, f"can read the temporary {temporary} before it is written")
        if any(step.form.kind is FormKind.KEEP and step.writes & CARRY for step, _ in self.steps):
            return self.error(
                index,
                "reads the carry, but a nested snippet before it sets a carry of its own",
                "keep a chain of .cc instructions together, with such a snippet before or after it",
            )
        cause = "reads the carry, but no .cc instruction before it in this block sets it"
        return self.error(index, cause)
