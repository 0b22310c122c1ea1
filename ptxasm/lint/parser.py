"""The text parser, for a host's template: strictly PTX, and going on after a bad statement."""

from __future__ import annotations

import re

from ptxasm.errors import LimitError, ParseError, PtxError, suggestion
from ptxasm.lint.constraints import Constraints, HostOperand
from ptxasm.lint.findings import Abandoned, Report
from ptxasm.lint.template import UNIQUE, Template
from ptxasm.model.operands import Special, Symbol, symbol
from ptxasm.ops import FAMILIES_OF
from ptxasm.ops.sreg import REGISTERS
from ptxasm.text.parser import Parser
from ptxasm.text.syntax import Entity, Leaf, Line, Name
from ptxasm.text.tokens import END
from ptxasm.types import imm

_IDENTIFIER = re.compile(r"(?!WARP_SZ$)([A-Za-z][\w$]*|[_$%][\w$]+)", re.ASCII)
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


class Reported(PtxError):
    """A statement cannot be read, and the report already says why."""


class TemplateParser(Parser):
    """A statement that cannot be read is in `unread`, and lists only the registers it mentions."""

    tokens: Template

    def __init__(self, template: Template, constraints: Constraints, report: Report) -> None:
        self.constraints, self.report = constraints, report
        self.operands: dict[str, HostOperand] = {o.name: o for o in constraints.operands}
        #: The entity of each operand. A tie has that of its output.
        self.entity_of = {
            o: Entity(o.name, "operand", 0, o.type) for o in constraints.operands if not o.tie
        }
        self.operand_of = {entity: operand for operand, entity in self.entity_of.items()}
        self.mentioned: set[HostOperand] = set()
        self.unread: set[Line] = set()
        self._undeclared_names: set[str] = set()
        self._has_open_constants = any(o.type is imm for o in constraints.operands)
        if unclosed := template.items.count("{") - template.items.count("}"):
            what = "opens a { that it does not close" if unclosed > 0 else "closes another's {"
            self.tokens = template
            self.not_checked(0, f"this asm {what}", "put the whole { } in one asm")
            raise Abandoned
        try:
            super().__init__(template, {})
        except ParseError as error:
            report.refuse_error(error, template.offset(template.blamed.get(error, 0)))
            raise Abandoned from None
        self._check_scopes()
        self.entities += self.entity_of.values()

    def mentions(self, start: int) -> list[Name]:
        """The registers that the statement at a token names, whatever its syntax."""
        items = self.tokens.items
        words = ((at, items[at].partition(".")[0]) for at in range(start, self._end_of(start)))
        found = ((self._known(word, at) if word else None, at) for at, word in words)
        return [Name(entity, at) for entity, at in found if entity and entity.kind != "label"]

    def undeclared(self, name: str, at: int) -> Reported:
        """Report a name that is neither an operand nor declared, unless that has been done."""
        sigil = self.constraints.sigil
        correction = "declare it in this asm, within { }, or make it an operand"
        if name in self.tokens.out_of_range:
            return Reported()
        if _NUMBERED.fullmatch(name) and name[0] != sigil:
            other = "cuda" if sigil == "$" else "llvm"
            correction = f"write {sigil}{name[1:]}, or give dialect={other!r}"
        elif name[0] == "%":
            correction = suggestion(name, REGISTERS).removeprefix("; ") or correction
        if name.partition(".")[0] not in self._undeclared_names:
            self._undeclared_names.add(name.partition(".")[0])
            offset = self.tokens.offset(at)
            self.report.refuse("undeclared", offset, f"{name} is not declared here", correction)
        return Reported()

    def not_checked(self, at: int, what: str, correction: str) -> Reported:
        offset = self.tokens.offset(at)
        self.report.refuse("not-checked", offset, f"not checked: {what}", correction)
        return Reported()

    def _statement(self) -> None:
        tokens, start = self.tokens, self.tokens.at
        if tokens.peek() == ";":
            cause = "PTX has no empty statement"
            self.report.note("syntax", tokens.offset(start), cause, "remove this ';'")
        try:
            super()._statement()
        except LimitError:
            raise
        except PtxError as error:
            if not isinstance(error, Reported):
                self._report_unreadable(error, start)
            self.lines.append(Line("unchecked", start, "", [*self.mentions(start)]))
            self.unread.add(self.lines[-1])
            tokens.at = self._end_of(start)
            tokens.at += tokens.peek() == ";" or tokens.at == start

    def _end_of(self, start: int) -> int:
        """The token that ends a statement: `;`, the `}` of its scope, or the end of the text."""
        items, at, depth = self.tokens.items, start, 0
        while items[at] not in (";", END):
            depth += (items[at] == "{") - (items[at] == "}")
            if depth < 0:
                break
            at += 1
        return at

    def _report_unreadable(self, error: PtxError, start: int) -> None:
        """Only what is surely not PTX is a fault. The rest may just be beyond the parser."""
        words = self.tokens.items[start : self._end_of(start)]
        if words and words[0][0] == ".":  # It may declare any of these.
            self._undeclared_names.update(words)
        guard = 0 if words[:1] != ["@"] else 2 + (words[1:2] == ["!"])
        opcode = words[guard] if words[guard:] else ""
        if directive := _FOREIGN_DIRECTIVE.match(re.sub(r"^\w+ : | (?=\.)", "", " ".join(words))):
            self.not_checked(start, f"the directive {directive[0]}", "check its uses by hand")
        elif opcode[:1].isalpha() and opcode.partition(".")[0] not in FAMILIES_OF:
            self.not_checked(start, f"the catalogue lacks {opcode}", "check it by hand")
        elif self._has_open_constants and (name := self._computed_constant(words)):
            correction = "compute it in the host, or give its value in `constants`"
            self.not_checked(start, f"an expression holds the constant {name}", correction)
        else:
            self.report.refuse_error(
                error, self.tokens.offset(self.tokens.blamed.get(error, start))
            )

    def _computed_constant(self, words: list[str]) -> str | None:
        for before, word, after in zip(words, words[1:], [*words[2:], END], strict=False):
            operand = self.operands.get(word)
            if operand and operand.type is imm and not _OPERATORS.isdisjoint((before, after)):
                return word
        return None

    def _open(self, guard: Leaf | None) -> None:
        if guard is not None:
            correction = "guard each instruction, or branch around them"
            offset = self.tokens.offset(self.tokens.at)
            self.report.refuse("syntax", offset, "PTX has no guard over { }", correction)
        super()._open(None)

    def _instruction(self, guard: Leaf | None) -> None:
        if self.tokens.peek()[0] == "." and self.tokens.peek() != ".pragma":
            raise self.tokens.unexpected("an instruction")
        super()._instruction(guard)

    def _end_statement(self, wanted: str) -> None:
        at = self.tokens.at
        super()._end_statement(wanted)
        if self.tokens.at == at:
            offset = self.tokens.offset(at)
            self.report.note("syntax", offset, "the statement before this has no ';'", "add it")

    def _leaf(self) -> Leaf:
        tokens = self.tokens
        at, word = tokens.at, tokens.peek()
        if word in self.operands:
            tokens.at += 1
            return self._with_suffixes(Name(self._entity(word, at), at))
        if word == "&":
            raise tokens.unexpected("an operand")
        if not _IDENTIFIER.fullmatch(word) or word in REGISTERS or self._declared(word, at):
            return super()._leaf()
        if word[0] == "%" or _NUMBERED.fullmatch(word) or tokens.items[at - 1] in ("@", "!"):
            raise self.undeclared(word, at)
        return self._variable()

    def _with_suffixes(self, name: Name) -> Name:
        """PTX has offsets, but not our spellings for vectors."""
        return super()._with_suffixes(name) if self.tokens.peek() in ("+", "-") else name

    def _variable(self) -> Symbol:
        """A name that nothing here declares is the module's, if its slot takes such a one."""
        at, name = self.tokens.at, self.tokens.take()
        if self.tokens.peek() == "[":
            raise self.not_checked(at, f"an index into {name}", f"write [{name}+bytes]")
        try:
            variable = symbol(name)
        except PtxError:
            raise self.undeclared(name, at) from None
        return variable + self._offset()

    def _special(self, name: str, at: int) -> Special:
        if name not in REGISTERS:
            register, _, selector = name.partition(".")
            raise self._selected(register, selector, at) or self.undeclared(name, at)
        return REGISTERS[name]

    def _entity(self, name: str, at: int) -> Entity:
        if entity := self._known(name, at):
            return entity
        register, _, selector = name.partition(".")
        raise self._selected(register, selector, at) or self.undeclared(name, at)

    def _selected(self, register: str, selector: str, at: int) -> Reported | None:
        if selector and self._known(register, at):
            return self.not_checked(at, f"the selector .{selector}", "check it by hand")
        return None

    def _known(self, name: str, at: int) -> Entity | None:
        if operand := self.operands.get(name):
            self.mentioned.add(operand)
            return self.entity_of[operand.tie or operand]
        return self._declared(name, at)

    def _check_scopes(self) -> None:
        outermost = self._scopes[0]
        loose = [(entity.at, entity.name) for entity in outermost.names.values()]
        loose += [(self.tokens.items.index(name), name) for name in outermost.ranges]
        if loose := sorted(pair for pair in loose if UNIQUE not in pair[1]):
            at, name = loose[0]
            self.report.note(
                "unscoped", self.tokens.offset(at),
                f"{name} is defined twice if this asm is inlined or unrolled twice in a kernel",
                "put { } around the asm",
            )  # fmt: skip
        letters = {operand.letter for operand in self.mentioned}
        matches = ((entity, _HOST_REGISTER.fullmatch(entity.name)) for entity in self.entities)
        if hiding := [e for e, m in matches if m and not letters.isdisjoint(_LETTERS[m[1]])]:
            name = hiding[0].name
            self.report.note(
                "capture", self.tokens.offset(hiding[0].at),
                f"this {name} hides the compiler's {name}, which may be an operand's register",
                f"call it {name[1:]}" + ", and the others likewise" * (len(hiding) > 1),
            )  # fmt: skip
