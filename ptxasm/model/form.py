"""A form: an opcode with all of its qualifiers chosen, worked out once and then reused."""

from collections.abc import Callable, Iterable, Mapping
from enum import Enum, auto
from typing import NamedTuple

from ptxasm.model.effects import Effect
from ptxasm.model.operands import Argument
from ptxasm.model.slots import Layout, slots_of
from ptxasm.targets import Needs, Requirement, combine


class Agree(NamedTuple):
    """A qualifier on which all instructions of a kernel must agree."""

    qualifier: str
    value: object


#: What `rules` and `check` yield. A string refuses: "why" or "why; what would work".
#: A pair names what has a need.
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


class FormKind(Enum):
    """What sort of statement a form makes."""

    #: An op of the catalogue, or a move that the builder adds.
    INSTRUCTION = auto()
    #: An instruction that the catalogue lacks, taken at the user's word.
    UNCHECKED = auto()
    #: Places a label.
    LABEL = auto()
    JUMP = auto()
    #: Names registers, but prints nothing and so changes none.
    KEEP = auto()
    PRAGMA = auto()
    #: Takes the place of a wrong statement of existing asm, so that the rest can be checked.
    STAND_IN = auto()


class Form:
    """All that the builder knows of an instruction. Each op has one; so has a plain statement."""

    __slots__ = ("check", "kind", "layout", "op", "opcode", "slots", "traits")

    def __init__(
        self,
        kind: FormKind,
        opcode: str,
        layout: Layout,
        traits: Traits,
        op: object = None,
        check: Callable[[Given], Iterable[Rule]] | None = None,
    ) -> None:
        self.kind, self.opcode, self.layout, self.traits = kind, opcode, layout, traits
        self.op, self.check = op, check
        self.slots = slots_of(layout)

    def __reduce__(self) -> tuple[object, ...]:
        if self.op is None:
            return plain_form, (self.kind, self.opcode, self.layout, self.traits.effects)
        return getattr, (self.op, "form")


def plain_form(kind: FormKind, opcode: str, layout: Layout, effects: Effect = Effect.NONE) -> Form:
    """The form of a statement that is not from the catalogue. Messages call it `opcode`."""
    return Form(kind, opcode, layout, Traits(opcode, [effects]))
