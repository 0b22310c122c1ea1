"""Copying the steps of a snippet into another block."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Literal

from ptxasm.builder.snippet import Parameter, Use
from ptxasm.errors import OperandError
from ptxasm.flow.steps import Step, move_form
from ptxasm.model.call import to_argument
from ptxasm.model.form import CARRY, FormKind
from ptxasm.model.numbers import as_register
from ptxasm.model.operands import Argument, Atom, Constant, Ref, Sink, Symbol, scalars_of, shifted
from ptxasm.model.statement import Namer, Statement
from ptxasm.types import Type, fits, fits_address, imm, pred

#: Declares a hidden temporary or label: `Draft.hidden`.
Declare = Callable[[str, Type, int | None, Literal["temp", "label"]], Ref]


def constant_guard(constant: Constant, declare: Declare, steps: list[Step]) -> Ref | None:
    """None for a guard that always holds. One that never does becomes a register."""
    if as_register(constant, pred).number:
        return None
    never = declare("guard", pred, None, "temp")
    steps.append((Statement(move_form(pred), {"d": never, "a": constant}), None))
    return never


def takes_over_carry(before: Sequence[Step], nested: Sequence[Step]) -> bool:
    """Whether a reader of the carry after `nested`, which sets one, could mean that of `before`.

    It cannot if `before` sets none, or has used its own up and `nested` leaves a new one unread.
    """
    for statement, guard in reversed(before):
        if statement.form.kind is FormKind.LABEL:  # A carry could arrive by a branch.
            return True
        if (statement.reads | statement.writes) & CARRY:
            last = next(s for s, _ in reversed(nested) if (s.reads | s.writes) & CARRY)
            is_used_up = guard is None and not statement.writes & CARRY
            return not (is_used_up and last.writes & CARRY)
    return False


class Inliner:
    """Gives the snippet's steps on the caller's operands. Each is checked again."""

    def __init__(self, use: Use, declare: Declare, name_of: Namer) -> None:
        self.use, self.declare, self.name_of = use, declare, name_of
        self.block = use.snippet.block
        #: What stands for each of the snippet's registers.
        self.atoms: dict[int, Atom] = {}
        self.steps: list[Step] = []

    def run(self) -> list[Step]:
        for ref, name in zip(self.block.declared, self.use.snippet.names, strict=True):
            if ref.role in ("temp", "label"):
                self.rename(ref, name)
        for operand in self.use.snippet.operands:
            try:
                self.pass_operand(operand)
            except OperandError as error:
                cause = f"operand {operand} of the snippet: {error.cause}"
                raise OperandError(cause, error.correction) from None
        self.separate_aliases()
        for statement, guard in self.block.steps:
            arguments = {name: self.replace(a) for name, a in statement.arguments.items()}
            condition = self.replace_guard(guard)
            self.steps.append((Statement(statement.form, arguments, self.name_of), condition))
        return self.steps

    def rename(self, ref: Ref, name: str) -> None:
        """Give `ref` a new register of the caller's block."""
        own = self.declare(name, ref.type, ref.length, "label" if ref.role == "label" else "temp")
        self.atoms.update({number: own.element(i) for i, number in enumerate(ref.numbers)})

    def pass_operand(self, operand: Parameter) -> None:
        ref, argument = operand.ref, to_argument(self.use.given[operand])
        assert argument is not None
        if isinstance(argument, Sink) and operand.direction == "write":
            return self.rename(ref, operand.name)
        atoms = scalars_of(argument)
        if len(atoms) != len(ref.numbers):
            raise OperandError(f"it takes {len(ref.numbers)} register(s), not {len(atoms)}")
        for number, atom in zip(ref.numbers, atoms, strict=True):
            if operand.direction != "read" and not isinstance(atom, Ref):
                raise OperandError("it is written, so it takes a register")
            if isinstance(atom, Constant):
                atom = as_register(atom, ref.type)
            elif isinstance(atom, Ref) and atom.type is not imm:
                fitting = fits_address if ref.type.space else fits
                if not fitting(atom.type, ref.type):
                    raise OperandError(
                        f"it takes {ref.type}, but {self.name_of(atom)} is {atom.type}"
                    )
            self.atoms[number] = atom

    def separate_aliases(self) -> None:
        """Copy each input that the snippet would overwrite, as an output, before reading it."""
        inputs = [n for v in self.block.operands if v.direction == "read" for n in v.ref.numbers]
        outputs: dict[int, int] = {}
        for variable in self.block.results:
            for number in variable.ref.numbers:
                atom = self.atoms[number]
                assert isinstance(atom, Ref)
                if outputs.setdefault(atom.first, number) != number:
                    raise OperandError(
                        f"{self.name_of(atom)} is given for two of the snippet's outputs"
                    )
        for number in inputs:
            atom = self.atoms[number]
            if not isinstance(atom, Ref) or atom.first not in outputs:
                continue
            if self.block.flow.early(1 << number) >> outputs[atom.first] & 1:
                source = atom.element(0)
                copy = self.declare(self.name_of(source), atom.type, None, "temp")
                self.steps.append((Statement(move_form(atom.type), {"d": copy, "a": source}), None))
                self.atoms[number] = copy._replace(negated=atom.negated, offset=atom.offset)

    def replace(self, argument: Argument) -> Argument:
        atoms = [self.replace_atom(scalar) for scalar in scalars_of(argument)]
        return atoms[0] if len(atoms) == 1 else tuple(atoms)

    def replace_atom(self, inner: Atom) -> Atom:
        if not isinstance(inner, Ref):
            return inner
        atom, offset = self.atoms[inner.first], inner.offset
        if isinstance(offset, Ref):
            given = self.atoms[offset.first]
            offset = int(given.number) if isinstance(given, Constant) else given  # type: ignore[assignment]
        if isinstance(atom, Ref):
            return shifted(atom, offset)._replace(negated=atom.negated != inner.negated)
        if not offset and not inner.negated:
            return atom
        if isinstance(atom, Symbol) and isinstance(offset, int):
            return atom + offset
        if isinstance(atom, Constant) and isinstance(offset, int):
            number = int(not atom.number) if inner.negated else int(atom.number) + offset
            return as_register(Constant(number, str(number)), inner.type)
        raise OperandError(f"the snippet negates or offsets {atom}, so that must be a register")

    def replace_guard(self, guard: Ref | None) -> Ref | None:
        atom = guard and self.replace_atom(guard)
        if isinstance(atom, Constant):
            return constant_guard(atom, self.declare, self.steps)
        if atom is None or (isinstance(atom, Ref) and atom.type is pred):
            return atom
        raise OperandError("a guard of the snippet takes a predicate register or a constant")
