"""A form: an opcode with all of its qualifiers chosen, worked out once and then reused."""

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from ptxasm.model.effects import Effect
from ptxasm.model.operands import Argument
from ptxasm.model.slots import Layout, slots_of
from ptxasm.targets import Needs, Requirement, combine


class Agree(NamedTuple):
    """A qualifier on which all instructions of a kernel must agree."""

    qualifier: str
    value: object


#: What `rules` and `check` yield. A string says why it refuses. A pair names what has a need.
Rule = str | Needs | Requirement | Effect | Agree
Rules = Iterable[Rule]
#: The operands of one use, by name. One that is left out or given as `_` is absent.
Given = Mapping[str, Argument]


class Traits:
    """The sum of some rules."""

    __slots__ = ("agreements", "effects", "needs", "refusal", "requirements")

    def __init__(self, subject: str, rules: Iterable[Rule]) -> None:
        self.refusal: str | None = None
        self.effects = Effect.NONE
        self.agreements: list[Agree] = []
        self.requirements: list[Requirement] = []
        for rule in rules:
            if isinstance(rule, str):
                self.refusal = rule
                break
            if isinstance(rule, Needs):
                self.requirements.append((subject, rule))
            elif isinstance(rule, Effect):
                self.effects |= rule
            elif isinstance(rule, Agree):
                self.agreements.append(rule)
            else:
                self.requirements.append(rule)
        self.needs = combine(self.requirements)

    def rules(self) -> list[Rule]:
        return [self.effects, *self.agreements, *self.requirements]


class Form:
    """All that the builder knows of an instruction. Each op has one; so has a plain statement."""

    __slots__ = ("check", "layout", "op", "opcode", "slots", "traits")

    def __init__(
        self,
        opcode: str,
        layout: Layout,
        traits: Traits,
        op: object = None,
        check: Callable[[Given], Iterable[Rule]] | None = None,
    ) -> None:
        self.opcode, self.layout, self.traits = opcode, layout, traits
        self.op, self.check = op, check
        self.slots = slots_of(layout)

    def __reduce__(self) -> tuple[object, ...]:
        if self.op is None:
            return plain_form, (self.opcode, self.layout, self.traits.effects)
        return getattr, (self.op, "form")


def plain_form(opcode: str, layout: Layout, effects: Effect = Effect.NONE) -> Form:
    """The form of a statement that is not from the catalogue."""
    return Form(opcode, layout, Traits(opcode, [effects]))
