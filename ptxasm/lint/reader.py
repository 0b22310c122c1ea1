"""Parsing a host's template: what its names mean, and a finding for each bad statement."""

from __future__ import annotations

import re

from ptxasm.errors import ParseError, PtxError, did_you_mean
from ptxasm.lint.constraints import Constraints, HostOperand
from ptxasm.lint.findings import Abandoned
from ptxasm.lint.leniency import is_left_out
from ptxasm.lint.template import UNIQUE, Template
from ptxasm.model.operands import Symbol, symbol
from ptxasm.ops import FAMILIES_OF
from ptxasm.ops.sreg import REGISTERS
from ptxasm.text.parser import Parser, Slip
from ptxasm.text.scopes import is_identifier
from ptxasm.text.syntax import Entity, Name
from ptxasm.text.tokens import END
from ptxasm.types import imm

_NUMBERED = re.compile(r"[$%][0-9]+")
_OPERATORS = frozenset([*"+-*/%~!&|^<>?:()", "<<", ">>", "<=", ">=", "==", "!=", "&&", "||"])
#: Directives that PTX allows among instructions, and that the model has no place for.
_FOREIGN_DIRECTIVE = re.compile(
    r"\.(reg\.v[248]|local|shared|param|const|global|align|extern|loc|file|pragma"
    r"|branchtargets|calltargets|callprototype)\b"
)
#: The registers that NVVM and LLVM name, by the prefix, with the letters that can be given one.
_HOST_REGISTER = re.compile(r"%(p|rs|r|rd|rq|f|fd)[1-9][0-9]*")
_LETTERS = {"p": "b", "rs": "hc", "r": "rf", "rd": "lNd", "rq": "q", "f": "f", "fd": "d"}
_SLIPS: dict[Slip, tuple[str, str]] = {
    "empty statement": ("PTX has no empty statement", "remove this ';'"),
    "missing semicolon": ("the statement before this has no ';'", "add it"),
    "guarded block": ("PTX has no guard over { }", "guard each instruction, or branch around them"),
}


class Reported(PtxError):
    """A statement cannot be read, and the report already says why."""


class TemplateReader:
    """The parser's resolver and fault sink for one template. `parser` holds the result."""

    def __init__(self, template: Template, constraints: Constraints) -> None:
        self.template, self.constraints, self._report = template, constraints, template.report
        self.operands = {operand.name: operand for operand in constraints.operands}
        #: The entity of each operand but the ties, which stand for that of their output.
        self.entity_of = {
            o: Entity(o.name, "operand", 0, o.type) for o in constraints.operands if not o.tie
        }
        self.operand_of = {entity: operand for operand, entity in self.entity_of.items()}
        self.mentioned: set[HostOperand] = set()
        self._words, self._offset = template.tokens.items, template.offset
        #: The undeclared names that need no further finding.
        self._excused = set(template.out_of_range)
        if unclosed := self._words.count("{") - self._words.count("}"):
            what = "opens a { that it does not close" if unclosed > 0 else "closes another's {"
            template.not_checked(0, f"this asm {what}", "put the whole { } in one asm")
            raise Abandoned
        try:
            self.parser = Parser(template.tokens, {}, self.resolve, self)
            self.parser.parse()
        except ParseError as error:
            template.add_error(error, 0)
            raise Abandoned from None
        self._check_scopes()

    def resolve(self, word: str, at: int) -> Entity | Symbol:
        """An undeclared word is an operand, or else is taken for a variable of the module."""
        if entity := self._operand(word):
            return entity
        register, _, selector = word.partition(".")
        if selector and self._register(register, at):
            self.template.not_checked(at, f"the selector .{selector}")
        elif (
            not is_identifier(word)
            or word[0] == "%"
            or _NUMBERED.fullmatch(word)
            or self._words[at - 1] in ("@", "!", "+")  # A guard or an offset is no variable.
        ):
            self.undeclared(word, at)
        elif self._words[at + 1] == "[":
            self.template.not_checked(at, f"an index into {word}", f"write [{word}+bytes]")
        else:
            try:
                return symbol(word)
            except PtxError:
                self.undeclared(word, at)
        raise Reported

    def slip(self, slip: Slip, at: int) -> None:
        self._report.add("syntax", self._offset(at), *_SLIPS[slip], lifts=slip != "guarded block")

    def unreadable(self, error: PtxError, tokens: range) -> list[Name]:
        """Report a statement, and find the registers that it names whatever its syntax."""
        if not isinstance(error, Reported):
            self._report_unreadable(error, tokens.start, self._words[tokens.start : tokens.stop])
        found = ((self._register(self._words[at].partition(".")[0], at), at) for at in tokens)
        registers = ((e.components or [e], at) for e, at in found if e and e.kind != "label")
        return [Name(entity, at) for entities, at in registers for entity in entities]

    def undeclared(self, name: str, at: int) -> None:
        """Report a name that is neither an operand nor declared, unless that has been done."""
        if (register := name.partition(".")[0]) in self._excused:
            return
        self._excused.add(register)
        sigil = self.constraints.sigil
        correction = "declare it in this asm, within { }, or make it an operand"
        if _NUMBERED.fullmatch(name) and name[0] != sigil:
            other = "cuda" if sigil == "$" else "llvm"
            correction = f"write {sigil}{name[1:]}, or give dialect={other!r}"
        elif name[0] == "%":
            correction = did_you_mean(name, REGISTERS) or correction
        self._report.add("undeclared", self._offset(at), f"{name} is not declared here", correction)

    def _operand(self, word: str) -> Entity | None:
        if operand := self.operands.get(word):
            self.mentioned.add(operand)
            return self.entity_of[operand.tie or operand]
        return None

    def _register(self, word: str, at: int) -> Entity | None:
        return self._operand(word) or self.parser.scopes.named(word, at)

    def _report_unreadable(self, error: PtxError, at: int, words: list[str]) -> None:
        """Only what is surely not PTX is a fault. The rest may just be beyond the parser."""
        if words and words[0][0] == ".":  # It may declare any of these.
            self._excused.update(words)
        guard = 0 if words[:1] != ["@"] else 2 + (words[1:2] == ["!"])
        opcode = words[guard] if words[guard:] else ""
        if directive := _FOREIGN_DIRECTIVE.match(re.sub(r"^\w+ : | (?=\.)", "", " ".join(words))):
            self.template.not_checked(at, f"the directive {directive[0]}", "check its uses by hand")
        elif is_left_out(opcode) and opcode.partition(".")[0] not in FAMILIES_OF:
            self.template.not_checked(at, f"the catalogue lacks {opcode}")
        elif name := self._constant_in_expression(words):
            correction = "compute it in the host, or give its value in `constants`"
            self.template.not_checked(at, f"an expression holds the constant {name}", correction)
        else:
            self.template.add_error(error, at)

    def _constant_in_expression(self, words: list[str]) -> str | None:
        for before, word, after in zip(words, words[1:], [*words[2:], END], strict=False):
            operand = self.operands.get(word)
            if operand and operand.type is imm and not _OPERATORS.isdisjoint((before, after)):
                return word
        return None

    def _check_scopes(self) -> None:
        scopes = self.parser.scopes
        (outermost,) = scopes.open
        loose = [(e.at, e.name) for e in outermost.names.values() if UNIQUE not in e.name]
        if ranges := [name for name in outermost.ranges if UNIQUE not in name]:
            loose.append((self._words.index(ranges[0]), ranges[0]))
        if loose:
            at, name = min(loose)
            cause = f"{name} is defined twice if this asm is inlined or unrolled twice in a kernel"
            correction = "put { } around the asm"
            self._report.add("unscoped", self._offset(at), cause, correction, lifts=True)
        letters = {operand.letter for operand in self.mentioned}
        matches = ((entity, _HOST_REGISTER.fullmatch(entity.name)) for entity in scopes.entities)
        if hiding := [e for e, m in matches if m and not letters.isdisjoint(_LETTERS[m[1]])]:
            name = hiding[0].name
            self._report.add(
                "capture", self._offset(hiding[0].at),
                f"this {name} hides the compiler's {name}, which may be an operand's register",
                f"call it {name[1:]}" + ", and the others likewise" * (len(hiding) > 1), lifts=True,
            )  # fmt: skip
