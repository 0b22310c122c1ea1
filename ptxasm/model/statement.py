"""A form bound to its operands, with every operand checked against its slot."""

from collections.abc import Callable
from typing import NamedTuple, TypeGuard

from ptxasm.errors import OperandError, listed
from ptxasm.model.effects import Effect
from ptxasm.model.form import Form, Given, Rule, Traits, until_refused
from ptxasm.model.numbers import as_register, content, is_float, spelling
from ptxasm.model.operands import (
    Argument,
    Atom,
    Constant,
    Ref,
    Sink,
    Special,
    atoms_of,
    describe,
    scalars_of,
    sink,
    to_atom,
)
from ptxasm.model.slots import Slot, misfit
from ptxasm.targets import needs
from ptxasm.types import Type, b32, b64, b128, f64, imm, label, local_ptr


class Staged(NamedTuple):
    """A source that the slot cannot take as it is, so it goes through a temporary."""

    type: Type
    source: str | Ref


#: Gives a register's name, for a message.
Namer = Callable[[Ref], str]


class Statement:
    """One checked instruction. It holds no names, and never changes once made."""

    def __init__(self, form: Form, arguments: Given, name_of: Namer = describe) -> None:
        self.form, self.arguments = form, arguments
        #: What a dialect has to name: registers, labels and temporaries.
        self.holes: list[Ref | Staged] = []
        #: Sets of registers, as bits.
        self.reads = self.writes = 0
        #: The label that it places or goes to.
        self.jump: Ref | None = None
        self.traits, self._name_of = form.traits, name_of
        #: The PTX as a format for `%`, with `%s` for each of `holes`.
        self.text = self._operands()
        self._name_of = describe  # The caller's would keep its names alive.
        if form.check:
            if sink in arguments.values():
                arguments = {name: given for name, given in arguments.items() if given is not sink}
            rules: list[Rule] = []
            if refusal := until_refused(form.check(arguments), rules):
                raise OperandError(f"{form.opcode}: {refusal.cause}", refusal.correction)
            if rules:
                self._add_traits(*rules)
        if self.traits.apart and self.reads & self.writes:
            raise OperandError(f"{form.opcode}: a result cannot be one of the sources too")
        self.reads |= self.traits.reads
        self.writes |= self.traits.writes
        #: All that the flow of a block depends on. Constants and offsets are no part of it.
        self.shape = form, self.reads, self.writes, self.jump, self.traits.stops, self.traits.apart
        #: About how many bytes it holds, for the caches.
        self.size: int = 600 + 20 * len(self.text) + (self.reads | self.writes).bit_length() // 2

    def __reduce__(self) -> tuple[object, ...]:
        return Statement, (self.form, self.arguments)

    def _add_traits(self, *rules: Rule) -> None:
        self.traits = Traits(self.form.opcode, [*self.traits.rules(), *rules])

    def _operands(self) -> str:
        """Check each operand and note its registers. The methods below each return one's text."""
        form, text, is_led = self.form, "", False
        try:
            for before, slot, after in form.punctuated:
                argument = self.arguments.get(slot.name)
                if argument is None:
                    if slot.optional:
                        text += after
                        continue
                    argument = _when_absent(slot)
                if argument is sink and slot.whole_sink:
                    operand = "_"
                elif slot.count is not None and not slot.address:
                    operand = self._vector(slot, atoms_of(argument))[is_led:]
                else:
                    if type(argument) is tuple or (type(argument) is Ref and argument.length):
                        argument = _only_element(argument)
                    check = self._address if slot.address else self._atom
                    operand = check(slot, argument)  # type: ignore[arg-type]
                is_led = slot.leads
                text += f"{before}{'{' * is_led}{operand}{after}"
        except OperandError as error:
            where = f"operand {slot.name} of {form.opcode}" if slot.type else form.opcode
            in_slot = OperandError(f"{where}: {error.cause}", error.correction)
            in_slot.slot, in_slot.operand = slot.name, error.operand
            raise in_slot from None
        return f"{form.opcode.replace('%', '%%')}{text[1:]};"  # The first operand has no comma.

    def _vector(self, slot: Slot, atoms: tuple[Atom, ...]) -> str:
        registers: dict[Type, Ref] = {}
        # ptxas takes no integer immediate beside a float, be that a register or a constant.
        size, floats = 0, False
        for atom in atoms:
            if isinstance(atom, Ref):
                size += atom.length or 1
                floats |= atom.type.kind == "float"
                registers[atom.type] = atom
            else:
                size += 1
                floats |= is_float(atom)
        registers.pop(imm, None)
        if size != slot.count:
            raise OperandError(f"it takes {slot.count} registers, not {size}")
        if atoms[0] is sink and atoms.count(sink) == size:
            instead = "write one _ for the whole vector" * slot.whole_sink
            raise OperandError("at least one element must be a register", instead)
        texts, is_padded = [], slot.padded and registers and not floats
        for atom in atoms:
            if is_padded and _is_literal(atom):
                atom = as_register(atom._replace(literal=False), b32)
            texts.append(self._atom(slot, atom, floats))
        if slot.type and len(registers) > 1 and len({type.bits for type in registers}) > 1:
            mixed = (f"{self._name_of(ref)} is {type}" for type, ref in registers.items())
            raise OperandError(f"a vector's registers have one width, but {listed(mixed, 'and')}")
        return f"{{{', '.join(texts)}}}"

    def _address(self, slot: Slot, atom: Atom) -> str:
        if type(atom) is not Ref or atom.type is imm:
            if _is_literal(atom) and slot.type not in (local_ptr, None):
                raise OperandError("only a .local address can be a literal", "use a register")
            slot = slot._replace(immediate=_is_literal(atom))
        return f"[{self._atom(slot, atom)}]{slot.suffix}"

    def _atom(self, slot: Slot, atom: Atom, among_floats: bool = False) -> str:
        if isinstance(atom, Ref):
            return self._register(slot, atom)
        if isinstance(atom, Sink):
            if not slot.sink:
                raise OperandError("it does not take the sink _", "give a register")
            return "_"
        if slot.direction != "read":
            raise OperandError(f"it is written, so it takes a register, not {atom}")
        if isinstance(atom, Constant):
            return self._constant(slot, atom, among_floats)
        if isinstance(atom, Special):
            return self._special(slot, atom)
        if not slot.symbol:
            raise OperandError("it takes no variable", f"move the address of {atom.name} first")
        _check_offset(atom.offset, 32)
        return str(atom)

    def _register(self, slot: Slot, ref: Ref) -> str:
        type, name = ref.type, self._name_of
        mask = ref.mask if ref.length else 1 << ref.first
        if not slot.takes(type) or (type is label and slot.type is None):
            raise misfit(slot, name(ref), type)
        if type is label:
            self.jump = ref
        elif slot.direction != "write":
            self.reads |= mask
        if slot.direction != "read":
            if ref.role == "input":
                raise OperandError(
                    f"it is written, but {name(ref)} is an input", "make it an output"
                )
            if ref.negated or ref.offset:
                raise OperandError(f"it is written, so {name(ref)} takes no negation or offset")
            if self.writes & mask and ref.role != "temp":
                raise OperandError(f"{name(ref)} would be written twice by one instruction")
            self.writes |= mask
        if type is b128:
            self._add_traits(("a 128-bit register", needs(ptx="8.3")))
        if ref.offset:
            return self._with_offset(slot, ref)
        if type is imm and slot.type and not slot.immediate:
            if slot.type is b128:  # ptxas would not extend its sign.
                raise OperandError(
                    f"{name(ref)} is an imm, which has 64 bits, not 128",
                    "give the number through `constants`",
                )
            return self._staged(slot.type, ref)
        self.holes.append(ref)
        return "!%s" if ref.negated else "%s"

    def _with_offset(self, slot: Slot, ref: Ref) -> str:
        """An address keeps its offset. Any other source is added up in a temporary."""
        offset, is_kept = ref.offset, slot.address and ref.type is not imm
        if isinstance(offset, Ref):
            self.reads |= offset.mask
        else:
            _check_offset(offset, 32 if is_kept else ref.type.bits)
        if not is_kept:
            return self._staged(ref.type, ref)
        self.holes += (ref, offset) if isinstance(offset, Ref) else (ref,)
        return "%s+%s" if isinstance(offset, Ref) else f"%s+{offset}"

    def _staged(self, type: Type, source: str | Ref) -> str:
        self.holes.append(Staged(type, source))
        return "%s"

    def _constant(self, slot: Slot, constant: Constant, among_floats: bool) -> str:
        type = constant.type or slot.type
        if type is None or slot.type is None:
            text = _unchecked_constant(constant)
            return self._staged(type or b32, text) if slot.sign or slot.selector else text
        if constant.type and slot.register and not slot.takes(type):
            raise misfit(slot, constant.text, type)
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
            return spelling(constant, number, slot.type, among_floats)
        return self._staged(type, spelling(constant, number, type))

    def _special(self, slot: Slot, special: Special) -> str:
        type = slot.type or special.type
        if not slot.special:
            raise OperandError(
                "it takes no special register", f"move {special} into a register first"
            )
        widths = (special.type.bits, *special.legacy_bits)
        has_width = type.bits in widths or (slot.wider and type.bits < special.type.bits)
        if not has_width or type.kind not in ("bits", "int", special.type.kind):
            raise OperandError(f"it takes {type}, but {special} is {special.type}")
        self._add_traits((special.name, special.needs))
        if special.volatile:
            self._add_traits(Effect.SIDE)
        return special.name.replace("%", "%%")


def _only_element(vector: Argument) -> Atom:
    if (size := len(scalars_of(vector))) != 1:
        raise OperandError(f"it takes one value, not a vector of {size}")
    return atoms_of(vector)[0]


def _is_literal(atom: Atom) -> TypeGuard[Constant]:
    return isinstance(atom, Constant) and atom.literal


def _when_absent(slot: Slot) -> Atom:
    if slot.default is not None:
        return to_atom(slot.default)
    if slot.unwanted:
        return sink
    raise OperandError("it is missing")


def _check_offset(offset: int, bits: int) -> None:
    if not -(1 << bits - 1) <= offset < 1 << bits - 1:
        raise OperandError(f"the offset does not fit in {bits} signed bits")


def _unchecked_constant(constant: Constant) -> str:
    if constant.literal:
        return constant.text
    type = constant.type or (f64 if isinstance(constant.number, float) else b64)
    return spelling(constant, content(constant, type), type)
