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
        #: What each dialect made of it.
        self.lowerings: dict[Hashable, Any] = {}
        if not steps:
            raise FlowError("there is no instruction")
        self.flow = flow = Flow(steps)
        checker = Checker(declared, steps, names)
        exposed = read = written = guards = size = 0
        has_labels = False
        for index, (statement, guard) in enumerate(steps):
            exposed |= flow.exposed[index]
            read |= statement.reads
            written |= statement.writes
            guards |= 1 << guard.first if guard else 0
            size += statement.size
            has_labels |= statement.jump is not None
        self.used, self.written = read | written | guards, written
        #: About how many bytes it holds once it is rendered, for the caches.
        self.size = size + 1000 + 400 * len(declared) + 150 * self.used.bit_length()
        if has_labels:
            checker.check_labels()
        self.traits = checker.traits(flow)
        #: In the order of declaration, with those that are only guards last.
        self.operands = operands = self._operands(checker, read, exposed)
        #: The operands that are written. `order` does not move them.
        self.results = [variable for variable in operands if variable.direction != "read"]
        if order:
            stated = map({variable.position: variable for variable in operands}.__getitem__, order)
            self.operands = tuple([v if v.direction == "write" else next(stated) for v in operands])

    def _operands(self, checker: Checker, read: int, exposed: int) -> tuple[Variable, ...]:
        """An output is read-write unless every path replaces all of it without reading it."""
        operands: list[Variable] = []
        only_guards: list[Variable] = []
        for position, ref in enumerate(self.declared):
            role = ref.role
            if role == "temp" or role == "label":
                continue
            mask = ref.mask
            if not mask & self.used:
                raise FlowError(f"the {role} {checker.name(ref)} is unused", "use it or remove it")
            if role == "input":
                (operands if mask & read else only_guards).append(Variable(position, ref, "read"))
            elif mask & self.written:
                is_replaced = mask & self.written & self.flow.written & ~exposed == mask
                operands.append(Variable(position, ref, "write" if is_replaced else "read-write"))
            else:
                name = checker.name(ref)
                raise FlowError(f"the output {name} is never written", "make it an input")
            exposed &= ~mask
        if exposed:  # What is left is not an operand's, so it has no first value.
            raise checker.unset_error(*next(checker.unset_reads(self.flow)))
        return (*operands, *only_guards)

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

    def check_labels(self) -> None:
        placed = {step.jump for step, _ in self.steps if step.form.kind is FormKind.LABEL}
        for index, (statement, _) in enumerate(self.steps):
            if statement.jump and statement.jump not in placed:
                raise self.error(
                    index, f"goes to {self.name(statement.jump)}, which is never placed"
                )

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
