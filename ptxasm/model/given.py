"""What a declaration's `check` can ask about the operands of one use."""

from ptxasm.model.form import Given
from ptxasm.model.operands import Constant, Ref, Symbol, atoms_of, scalars_of, sink
from ptxasm.types import Type


def constant_in(given: Given, name: str, index: int = 0) -> int | float | None:
    """The number given for an operand, or for element `index` of it. Else None."""
    scalars = scalars_of(given.get(name, ()))
    atom = scalars[index] if index < len(scalars) else None
    return atom.number if isinstance(atom, Constant) else None


def symbol_in(given: Given, name: str) -> Symbol | None:
    """The variable given for an operand. Else None."""
    atom = atoms_of(given.get(name, sink))[0]
    return atom if isinstance(atom, Symbol) else None


def sink_in(given: Given, name: str) -> bool:
    """Whether an operand, or an element of it, is `_`."""
    return sink in atoms_of(given.get(name, sink))


def type_in(given: Given, name: str) -> Type | None:
    """The type of the register given for an operand. Else None."""
    atom = atoms_of(given.get(name, sink))[0]
    return atom.type if isinstance(atom, Ref) else None
