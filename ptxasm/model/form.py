"""A form: an opcode with all of its qualifiers chosen, worked out once and then reused."""

from collections.abc import Callable, Iterable, Mapping
from enum import Enum, auto
from typing import NamedTuple

from ptxasm.model.effects import Effect
from ptxasm.model.operands import Argument
from ptxasm.model.slots import Layout, punctuated
from ptxasm.targets import Needs, Requirement, combine

#: The carry flag is register 0 of every block. This is the set that holds only it.
CARRY = 1


class Agree(NamedTuple):
    """A qualifier on which all instructions of a kernel must agree."""

    qualifier: str
    value: object


class Refusal(NamedTuple):
    """Why qualifiers or operands do not go together."""

    cause: str
    correction: str = ""
    #: Where ptxas takes them all the same, what the manual says.
    manual: str = ""


#: What `rules` and `check` yield. A string is a refusal's cause. A pair names what has a need.
Rule = str | Refusal | Needs | Requirement | Effect | Agree
Rules = Iterable[Rule]
#: The operands of one use, by name. One that is left out or given as `_` is absent.
Given = Mapping[str, Argument]


def until_refused(rules: Rules, kept: list[Rule]) -> Refusal | None:
    """Add `rules` to `kept` up to the first refusal: each takes the earlier ones for granted."""
    for rule in rules:
        if isinstance(rule, (str, Refusal)):
            return Refusal(rule) if isinstance(rule, str) else rule
        kept.append(rule)
    return None


class Traits:
    """What some rules that refuse nothing add up to: effects, needs and agreements."""

    def __init__(self, subject: str, rules: Iterable[Rule]) -> None:
        self.effects = Effect.NONE
        self.agreements: list[Agree] = []
        self.requirements: list[Requirement] = []
        for rule in rules:
            if isinstance(rule, Needs):
                self.requirements.append((subject, rule))
            elif isinstance(rule, Effect):
                self.effects |= rule
            elif isinstance(rule, Agree):
                self.agreements.append(rule)
            else:
                self.requirements.append(rule)  # type: ignore[arg-type]
        self.needs = combine(self.requirements)
        # Testing an enum flag is slow, and every statement and block needs these.
        effects = self.effects
        self.side_effects, self.memory = Effect.SIDE in effects, Effect.CLOBBER in effects
        self.convergent = Effect.CONVERGENT in effects
        self.stops, self.apart = Effect.STOPS in effects, Effect.APART in effects
        #: The registers that no operand names.
        self.reads = CARRY if Effect.READS_CARRY in effects else 0
        self.writes = CARRY if Effect.WRITES_CARRY in effects else 0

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
        self.punctuated = tuple(punctuated(layout))
        self.slots = tuple([slot for _, slot, _ in self.punctuated])
        self.names = tuple([slot.name for slot in self.slots])

    def __reduce__(self) -> tuple[object, ...]:
        if self.op is None:
            return plain_form, (self.kind, self.opcode, self.layout, self.traits.effects)
        return getattr, (self.op, "form")


def plain_form(kind: FormKind, opcode: str, layout: Layout, effects: Effect = Effect.NONE) -> Form:
    """The form of a statement that is not from the catalogue. Messages call it `opcode`."""
    return Form(kind, opcode, layout, Traits(opcode, [effects]))
