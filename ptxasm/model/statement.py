"""A form bound to its operands, with every operand checked against its slot."""

from collections.abc import Callable, Mapping
from typing import NamedTuple, TypeGuard

from ptxasm.errors import OperandError, listed
from ptxasm.model.effects import Effect
from ptxasm.model.form import Form, Given, Rule, Traits
from ptxasm.model.numbers import as_register, content, is_float, spelling
from ptxasm.model.operands import (
    Argument,
    Atom,
    Constant,
    Ref,
    Sink,
    Special,
    Symbol,
    describe,
    sink,
    to_atom,
)
from ptxasm.model.slots import Group, Slot
from ptxasm.targets import needs
from ptxasm.types import Type, b32, b64, b128, f64, imm, label, local_ptr

#: The carry flag is register 0 of every block.
CARRY = 1


class Staged(NamedTuple):
    """A source that the slot cannot take as it is, so it goes through a temporary."""

    type: Type
    source: str | Ref


Part = str | Ref | Staged
#: Gives a register's name, for a message.
Namer = Callable[[Ref], str]


class Statement:
    """One checked instruction. It holds no names, and never changes once made."""

    __slots__ = ("arguments", "form", "jump", "parts", "reads", "traits", "writes")

    def __init__(self, form: Form, arguments: Given, name_of: Namer = describe) -> None:
        self.form, self.arguments = form, arguments
        #: The text, in pieces.
        self.parts: list[Part] = []
        #: Sets of registers, as bits.
        self.reads = self.writes = 0
        #: The label that it places or goes to.
        self.jump: Ref | None = None
        self.traits = _Binder(self, name_of).bind()

    @property
    def size(self) -> int:
        """About how many bytes it holds, for the caches."""
        return 400 + 60 * len(self.parts) + (self.reads | self.writes).bit_length() // 2

    def __reduce__(self) -> tuple[object, ...]:
        return Statement, (self.form, self.arguments)


class _Binder:
    """Checks the operands of a new statement and fills it in."""

    def __init__(self, statement: Statement, name_of: Namer) -> None:
        self.statement, self.name_of = statement, name_of
        self.parts = statement.parts
        self.rules: list[Rule] = []

    def bind(self) -> Traits:
        statement, form = self.statement, self.statement.form
        arguments = statement.arguments
        self.parts.append(form.opcode)
        separator = " "
        for item in form.layout:
            if isinstance(item, Group):
                opening, between, closing = (
                    ("[", ", ", "]") if item.kind == "bracket" else ("", "|", "")
                )
                self.parts.append(separator + opening)
                for index, slot in enumerate(item.slots):
                    self.bind_slot(slot, arguments.get(slot.name), between if index else "")
                self.parts.append(closing)
            elif not self.bind_slot(item, arguments.get(item.name), separator):
                continue
            separator = ", "
        if form.check:
            self.rules += form.check({k: v for k, v in arguments.items() if v is not sink})
        traits = (
            Traits(form.opcode, form.traits.rules() + self.rules) if self.rules else form.traits
        )
        if traits.refusal:
            raise OperandError(*f"{form.opcode}: {traits.refusal}".split("; ", 1))
        if traits.effects:
            if statement.reads & statement.writes and Effect.APART in traits.effects:
                raise OperandError(f"{form.opcode}: a result cannot be one of the sources too")
            statement.reads |= CARRY * (Effect.READS_CARRY in traits.effects)
            statement.writes |= CARRY * (Effect.WRITES_CARRY in traits.effects)
        return traits

    def bind_slot(self, slot: Slot, argument: Argument | None, separator: str) -> bool:
        """Add one operand, unless it is optional and left out."""
        try:
            if argument is None:
                if slot.optional:
                    return False
                argument = _when_absent(slot)
            self.parts.append(separator)
            if slot.address:
                self.bind_address(slot, self.single(argument))
            elif slot.count is None:
                self.bind_atom(slot, self.single(argument))
            else:
                self.bind_vector(slot, argument)
        except OperandError as error:
            opcode = self.statement.form.opcode
            where = f"operand {slot.name} of {opcode}" if slot.type else opcode
            in_slot = OperandError(f"{where}: {error.cause}", error.correction)
            in_slot.slot, in_slot.operand = slot.name, error.operand
            raise in_slot from None
        return True

    def single(self, argument: Argument) -> Atom:
        if type(argument) is Ref and argument.length is None:
            return argument
        atoms = elements(argument)
        if _size(atoms) != 1:
            raise OperandError(f"it takes one value, not a vector of {_size(atoms)}")
        return atoms[0]

    def bind_vector(self, slot: Slot, argument: Argument) -> None:
        atoms = elements(argument)
        if _size(atoms) != slot.count:
            raise OperandError(f"it takes {slot.count} registers, not {_size(atoms)}")
        if all(atom is sink for atom in atoms):
            raise OperandError("at least one element must be a register")
        types = {
            atom.type: atom for atom in atoms if isinstance(atom, Ref) and atom.type is not imm
        }
        # ptxas takes no integer immediate beside a float, be that a register or a constant.
        floats = any(type.kind == "float" for type in types) or any(map(is_float, atoms))
        for index, atom in enumerate(atoms):
            self.parts.append(", " if index else "{")
            if slot.padded and types and not floats and _is_literal(atom):
                atom = as_register(atom._replace(literal=False), b32)
            self.bind_atom(slot, atom, among_floats=floats)
        self.parts.append("}")
        if slot.type and len({type.bits for type in types}) > 1:
            mixed = (f"{self.name_of(ref)} is {type}" for type, ref in types.items())
            raise OperandError(f"a vector's registers have one width, but {listed(mixed, 'and')}")

    def bind_address(self, slot: Slot, atom: Atom) -> None:
        self.parts.append("[")
        if isinstance(atom, Ref) and atom.type is not imm:
            self.check_register(slot, atom)
            self.parts.append(atom)
            if isinstance(atom.offset, Ref):
                self.parts += "+", atom.offset
            elif atom.offset:
                self.parts.append(f"+{_checked_offset(atom.offset, 32)}")
        elif _is_literal(atom) and slot.type not in (local_ptr, None):
            raise OperandError("only a .local address can be a literal", "use a register")
        else:
            self.bind_atom(slot._replace(immediate=_is_literal(atom)), atom)
        self.parts.append("]" + slot.suffix)

    def bind_atom(self, slot: Slot, atom: Atom, *, among_floats: bool = False) -> None:
        if isinstance(atom, Ref):
            self.bind_register(slot, atom)
        elif isinstance(atom, Sink):
            if not slot.sink:
                raise OperandError("it does not take the sink _", "give a register")
            self.parts.append("_")
        elif slot.direction != "read":
            raise OperandError(f"it is written, so it takes a register, not {_spelled(atom)}")
        elif isinstance(atom, Constant):
            self.bind_constant(slot, atom, among_floats)
        elif isinstance(atom, Special):
            self.bind_special(slot, atom)
        else:
            if not slot.symbol:
                raise OperandError("it takes no variable", f"move the address of {atom.name} first")
            _checked_offset(atom.offset, 32)
            self.parts.append(str(atom))

    def bind_register(self, slot: Slot, ref: Ref) -> None:
        self.check_register(slot, ref)
        if ref.offset:
            if isinstance(ref.offset, int):
                _checked_offset(ref.offset, ref.type.bits)
            self.parts.append(Staged(ref.type, ref))
        elif ref.type is imm and slot.type and not slot.immediate:
            self.parts.append(Staged(slot.type, ref))
        else:
            if ref.negated:
                self.parts.append("!")
            self.parts.append(ref)

    def check_register(self, slot: Slot, ref: Ref) -> None:
        statement, mask = self.statement, ref.mask
        if not slot.takes(ref.type) or (ref.type is label and slot.type is None):
            raise _misfit(slot, self.name_of(ref), ref.type)
        if ref.type is label:
            statement.jump = ref
            return
        if ref.type is b128:
            self.rules.append(("a 128-bit register", needs(ptx="8.3")))
        if slot.direction != "write":
            statement.reads |= mask | (ref.offset.mask if isinstance(ref.offset, Ref) else 0)
        if slot.direction != "read":
            name = self.name_of
            if ref.role == "input":
                raise OperandError(
                    f"it is written, but {name(ref)} is an input", "make it an output"
                )
            if ref.negated or ref.offset:
                raise OperandError(f"it is written, so {name(ref)} takes no negation or offset")
            if statement.writes & mask and ref.role != "temp":
                raise OperandError(f"{name(ref)} would be written twice by one instruction")
            statement.writes |= mask

    def bind_constant(self, slot: Slot, constant: Constant, among_floats: bool) -> None:
        type = constant.type or slot.type
        if type is None or slot.type is None:
            self.parts.append(_unchecked_constant(constant))
            return
        if constant.type and slot.register and not slot.takes(type):
            raise _misfit(slot, constant.text, type)
        if constant.literal and not slot.immediate:
            raise OperandError(
                f"it takes a register, not the literal {constant.text}",
                "give the number through `constants`, and it is moved into a temporary",
            )
        if constant.literal and among_floats and isinstance(constant.number, int):
            raise OperandError(f"the integer {constant.text} cannot stand beside floats")
        number = content(constant, type)
        if slot.values is not None and number not in slot.values:
            raise OperandError(f"it takes {listed(slot.values)}, not {constant.text}")
        if slot.immediate and (type.bits == slot.type.bits or not slot.register):
            self.parts.append(spelling(constant, slot.type, as_float=among_floats))
        else:
            self.parts.append(Staged(type, spelling(constant, type)))

    def bind_special(self, slot: Slot, special: Special) -> None:
        type = slot.type or special.type
        if not slot.special:
            raise OperandError(
                "it takes no special register", f"move {special} into a register first"
            )
        widths = (special.type.bits, *special.legacy_bits)
        has_width = type.bits in widths or (slot.wider and type.bits < special.type.bits)
        if not has_width or type.kind not in ("bits", "int", special.type.kind):
            raise OperandError(f"it takes {type}, but {special} is {special.type}")
        self.parts.append(special.name)
        self.rules.append((special.name, special.needs))
        if special.volatile:
            self.rules.append(Effect.SIDE)


def elements(argument: Argument) -> tuple[Atom, ...]:
    """The atoms of an argument. A `Ref` among them may still be a run of registers."""
    return argument if type(argument) is tuple else (argument,)  # type: ignore[return-value]


def _is_literal(atom: Atom) -> TypeGuard[Constant]:
    return isinstance(atom, Constant) and atom.literal


def _size(atoms: tuple[Atom, ...]) -> int:
    return sum([(atom.length or 1) if isinstance(atom, Ref) else 1 for atom in atoms])


def _when_absent(slot: Slot) -> Atom:
    if slot.default is not None:
        return to_atom(slot.default)
    if slot.unwanted:
        return sink
    raise OperandError("it is missing")


def _spelled(atom: Constant | Special | Symbol) -> str:
    return atom.text if isinstance(atom, Constant) else str(atom)


def _checked_offset(offset: int, bits: int) -> int:
    if not -(1 << bits - 1) <= offset < 1 << bits - 1:
        raise OperandError(f"the offset does not fit in {bits} signed bits")
    return offset


def _unchecked_constant(constant: Constant) -> str:

    if constant.literal:
        return constant.text
    return spelling(constant, constant.type or (f64 if isinstance(constant.number, float) else b64))


def _misfit(slot: Slot, name: str, type: Type) -> OperandError:
    is_address = slot.register and slot.type and slot.type.space and type.space
    convert = "convert it with cvta or use the instruction's form for that space"
    error = OperandError(_why_misfit(slot, name, type), convert if is_address else "")
    error.operand = name
    return error


def _why_misfit(slot: Slot, name: str, type: Type) -> str:
    wanted = slot.type
    if wanted is None or type is imm:
        return f"{name} is of type {type}, which cannot stand here"
    if not slot.register:
        allowed = f" ({listed(slot.values)})" if slot.values else ""
        return f"it takes a constant{allowed}, but {name} is a register"
    if wanted.space and type.space:
        return (
            f"it takes a {wanted.space} address ({wanted}), but {name} is a {type.space} one "
            f"({type})"
        )
    width = f" ({type.bits} bits, not {wanted.bits})" if 1 < type.bits != wanted.bits > 1 else ""
    return f"it takes {wanted}, but {name} is {type}{width}"


def constant_in(given: Mapping[str, Argument], name: str, index: int = 0) -> int | float | None:
    """The number given for an operand, or for element `index` of it. Else None."""
    atoms = elements(given[name]) if name in given else ()
    spread = [atom for atom in atoms for _ in range(_size((atom,)))]
    argument = spread[index] if index < len(spread) else None
    return argument.number if isinstance(argument, Constant) else None


def sink_in(given: Mapping[str, Argument], name: str) -> bool:
    """Whether an operand, or an element of it, is `_`."""
    return sink in elements(given.get(name, sink))


def type_in(given: Mapping[str, Argument], name: str) -> Type | None:
    """The type of the register given for an operand. Else None."""
    atom = elements(given.get(name, sink))[0]
    return atom.type if isinstance(atom, Ref) else None
