"""`device_function`: the source of a function around a snippet."""

from __future__ import annotations

import copy
import re
from collections.abc import Iterator, Sequence

from typing_extensions import Unpack

from ptxasm import limits
from ptxasm.boundary.common import AsmOptions, Bindable, as_snippet
from ptxasm.boundary.origins import Provenance
from ptxasm.builder.snippet import Asm, Parameter
from ptxasm.dialects.cuda import Cuda
from ptxasm.dialects.names import CPP_KEYWORDS, avoiding
from ptxasm.errors import OperandError, listed, shown
from ptxasm.hosts.cuda import kinds
from ptxasm.model.operands import Ref, atoms_of
from ptxasm.types import Type, imm

# NVRTC has `__int128` only under an option, so such a value travels in two halves.
_DIALECT = Cuda(predicates=False, wide=False)

_RESERVED = CPP_KEYWORDS | {"NULL", "main", "ptxasm"}
_INTEGERS = {8: "char", 16: "short", 32: "int", 64: "long long"}
_EXACT = {"pred": "bool", "f32": "float", "f64": "double"}


def device_function(
    what: Bindable, name: str, *, returns: str | None = None, **options: Unpack[AsmOptions]
) -> str:
    """C++ source of a function called `name` that runs an `Asm`, an op or text.

    It takes `Asm.operands` in order: results by reference, vectors as arrays, and `imm` operands
    as template arguments. It needs no header, and several can be joined into one source.

    With `returns`, a C++ type such as `"float"`, it takes `Asm.parameters` and returns the only
    result. The other options are those of `asm`.
    """
    snippet = as_snippet(what, **options)
    _check_name(name)
    if returns is not None:
        _check_returned(snippet, returns)
    operands = snippet.operands
    function = _Function(snippet, returns)
    taken = _RESERVED | {name, *(returns or "").split()}
    variables = {
        operand.name: function.declare(operand, spelled)
        for operand, spelled in zip(operands, avoiding(taken, operands), strict=True)
    }
    names = [variables.get(name, name) for name in snippet.names]
    body = [*function.before, _DIALECT.code(snippet.lower(_DIALECT), names), *function.after]
    templates = ", ".join(function.constants + function.deduced)
    return (
        kinds.PRELUDE * bool(function.deduced or returns)
        + f"template <{templates}>\n" * bool(templates)
        + f"__device__ __forceinline__ {returns or 'void'} {name}"
        + f"({', '.join(function.parameters)}) {{\n  "
        + "\n".join(body).replace("\n", "\n  ")
        + "\n}\n"
    )


def _check_name(name: object) -> None:
    pattern = rf"(?!__)[A-Za-z_]\w{{0,{limits.TOKEN_LENGTH - 1}}}"
    if not isinstance(name, str) or not re.fullmatch(pattern, name, re.ASCII):
        raise OperandError(
            f"{shown(name)} cannot be a function's name: use up to {limits.TOKEN_LENGTH} ASCII "
            "letters, digits and _, with no digit or __ first"
        )
    if name in _RESERVED:
        raise OperandError(f"{name} cannot be a function's name: it is taken in C++")


def _check_returned(snippet: Asm, returns: object) -> None:
    results = snippet.results
    if len(results) != 1 or results[0].count:
        has = listed([f"{r} ({r.type_name})" for r in results], "and") if results else "none"
        raise OperandError(
            f"returns is for one result that is no vector, and the asm has {has}",
            "leave it out, and results are passed by reference",
        )
    word = r"[A-Za-z_]\w*"
    if (
        not isinstance(returns, str)
        or len(returns) > limits.TOKEN_LENGTH
        or not re.fullmatch(rf"{word}(( |::){word})*", returns, re.ASCII)
    ):
        raise OperandError(
            f"returns is the name of a C++ type, such as 'float', not {shown(returns)}"
        )


class _Function:
    """The pieces of a function's source. Its own names start with `__`, as no operand's does."""

    def __init__(self, snippet: Asm, returns: str | None) -> None:
        self.returns = returns
        self.snippet, self.provenance = snippet, Provenance(snippet.block)
        self.constants: list[str] = []
        self.deduced: list[str] = []
        self.parameters: list[str] = []
        self.before: list[str] = []
        self.after: list[str] = []

    def declare(self, operand: Parameter, name: str) -> str:
        """Add an operand, and return the variable that the asm is to use for it."""
        type = operand.type
        if type is imm:
            self.constants.append(f"long long {name}")
            for allowed in dict.fromkeys(_allowed_values(self.snippet, operand)):
                self.require(_membership(name, allowed), f"{operand} takes {listed(allowed)}")
            return name
        if self.returns and operand.direction != "read":
            return self.declare_returned(operand, name, self.returns)
        # C++ converts nothing that it passes by reference.
        if type.name in _EXACT and (operand.direction != "read" or operand.count):
            self.parameters.append(_parameter(operand, _register_type(type), name))
            return name
        return self.declare_deduced(operand, name)

    def declare_returned(self, operand: Parameter, name: str, returns: str) -> str:
        own, variable = _register_type(operand.type), "__result"
        self.require(*kinds.accepted(operand, returns))
        if operand.direction == "write":
            self.before.append(f"{own} {variable};")
        else:
            first_value = copy.copy(operand)
            first_value.direction = "read"
            variable = self.declare_deduced(first_value, name)
        self.after.append(f"return {_same_bits(variable, own, returns)};")
        return variable

    def declare_deduced(self, operand: Parameter, name: str) -> str:
        index, own = len(self.deduced), _register_type(operand.type)
        given, variable = f"__T{index}", f"__v{index}"
        self.deduced.append(f"class {given}")
        self.parameters.append(_parameter(operand, given, name))
        self.require(*kinds.accepted(operand, given))
        first = operand.ref.first
        for number in operand.ref.numbers if operand.direction == "read" else ():
            if operand.type.kind == "bits" and (read_as := self.provenance.read_as(number)):
                self.require(*kinds.no_number(operand, given, read_as))
        for access in sorted(self.provenance.accesses, key=lambda access: access.opcode):
            is_own = any(origin.source == first for origin in access.origins)
            if (
                is_own
                and access.is_single
                and (holds := access.slot.holds)
                and holds.kind != "bits"
            ):
                self.require(*kinds.pointee_accepted(operand, given, holds, access.opcode))

        count = operand.count
        each = f"#pragma unroll\nfor (int __i = 0; __i < {count}; ++__i) " if count else ""
        at = "[__i]" if count else ""
        self.before.append(f"{own} {variable}{f'[{count}]' if count else ''};")
        if operand.direction != "write":
            if operand.type.space and operand.direction == "read":
                value = f"({own})({kinds.address(name + at, given, operand.type)})"
            elif operand.type.kind in ("pred", "int", "float"):
                value = f"({own}){name}{at}"
            else:
                value = _same_bits(name + at, given, own)
            self.before.append(f"{each}{variable}{at} = {value};")
        if operand.direction != "read":
            self.after.append(f"{each}{name}{at} = {_same_bits(variable + at, own, given)};")
        return variable

    def require(self, condition: str, message: str) -> None:
        check = f'static_assert({condition},\n              "{message}");'
        self.before += [check] * (check not in self.before)


def _register_type(type: Type) -> str:
    if type.bits == 128:
        return "ptxasm::b128"
    signed = type.kind == "int" and type.name.startswith("s")
    return _EXACT.get(type.name) or f"{'signed' if signed else 'unsigned'} {_INTEGERS[type.bits]}"


def _parameter(operand: Parameter, type: str, name: str) -> str:
    is_input = operand.direction == "read"
    if operand.count:
        return f"{'const ' * is_input}{type} (&{name})[{operand.count}]"
    return f"{type}{'' if is_input else '&'} {name}"


def _same_bits(value: str, source: str, wanted: str) -> str:
    """Between integers this is a plain cast, which compiles faster than a call."""
    return f"({wanted})ptxasm::bits<{wanted}, {source}>({value})"


def _allowed_values(snippet: Asm, operand: Parameter) -> Iterator[Sequence[int]]:
    """The limits of each slot in which an `imm` operand stands. ptxas is silent on many."""
    own = operand.ref
    for statement, _ in snippet.block.steps:
        for slot in statement.form.slots:
            for atom in atoms_of(statement.arguments.get(slot.name, ())):
                if isinstance(atom, Ref) and atom.offset == own:
                    yield range(-(1 << 31), 1 << 31)
                elif atom == own and (values := slot.values) is not None:
                    yield values if isinstance(values, range) else tuple(values)
                elif atom == own and slot.type and (bits := slot.type.bits) < 64:
                    yield range(-(1 << bits - 1), 1 << bits) if bits > 1 else (0, 1)


def _membership(name: str, allowed: Sequence[int]) -> str:
    if not isinstance(allowed, range):
        return " || ".join(f"{name} == {value}" for value in allowed)
    first, step = allowed[0], allowed.step
    steps = f" && ({name} - {first}LL) % {step} == 0" * (step > 1)
    return f"{first}LL <= {name} && {name} <= {allowed[-1]}LL{steps}"
