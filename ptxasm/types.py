"""The types of registers and of operand slots."""

from __future__ import annotations

from typing import Literal

from ptxasm.errors import OperandError, shown, suggestion

Kind = Literal["pred", "bits", "int", "float", "half", "packed", "pointer", "imm", "label"]

_BY_NAME: dict[str, Type] = {}


class Type:
    """A register type. Each exists once, so `is` compares them."""

    __slots__ = ("bits", "kind", "letter", "name", "register", "space")

    def __init__(self, name: str, bits: int, kind: Kind, space: str | None = None) -> None:
        self.name, self.bits, self.kind, self.space = name, bits, kind, space
        #: How a `.reg` of this type is declared.
        self.register = name if kind in ("pred", "float") else f"b{bits}"
        #: The constraint letter, where the dialect can pass the type as it is.
        self.letter = "n" if kind == "imm" else _LETTERS[self.register]
        _BY_NAME[name] = self

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[object, ...]:
        return type_named, (self.name,)


_LETTERS = {
    "pred": "b", "b8": "h", "b16": "h", "b32": "r", "b64": "l", "b128": "q", "f32": "f", "f64": "d",
}  # fmt: skip

pred = Type("pred", 1, "pred")
b8, b16, b32, b64, b128 = (Type(f"b{bits}", bits, "bits") for bits in (8, 16, 32, 64, 128))
u8, u16, u32, u64 = (Type(f"u{bits}", bits, "int") for bits in (8, 16, 32, 64))
s8, s16, s32, s64 = (Type(f"s{bits}", bits, "int") for bits in (8, 16, 32, 64))
f32, f64 = Type("f32", 32, "float"), Type("f64", 64, "float")

# Floats for which PTX has no immediates.
f16, bf16 = Type("f16", 16, "half"), Type("bf16", 16, "half")
f16x2, bf16x2 = Type("f16x2", 32, "half"), Type("bf16x2", 32, "half")
f32x2 = Type("f32x2", 64, "half")

generic_ptr = Type("generic_ptr", 64, "pointer", "generic")
global_ptr = Type("global_ptr", 64, "pointer", "global")
shared_ptr = Type("shared_ptr", 32, "pointer", "shared::cta")
cluster_ptr = Type("cluster_ptr", 32, "pointer", "shared::cluster")
local_ptr = Type("local_ptr", 64, "pointer", "local")
const_ptr = Type("const_ptr", 64, "pointer", "const")
param_ptr = Type("param_ptr", 64, "pointer", "param")
tmem_ptr = Type("tmem_ptr", 32, "pointer", "tmem")

#: An integer that the host compiler knows at compile time: the `n` constraint.
imm = Type("imm", 64, "imm")
label = Type("label", 32, "label")

# Formats that only instructions interpret. They live in bit or integer registers.
for _bits, _names in (
    (8, "e2m1x2"),
    (16, "e4m3x2 e5m2x2 e2m3x2 e3m2x2 ue8m0x2 ue5m3x2 s2f6x2 e2m1x4"),
    (32, "tf32 e4m3x4 e5m2x4 e2m3x4 e3m2x4 e2m1p4x4 ue8m0x4 u16x2 s16x2 u8x4 s8x4"),
):
    for _name in _names.split():
        Type(_name, _bits, "packed")

_POINTERS: dict[str | None, Type] = {type.space: type for type in _BY_NAME.values() if type.space}
_POINTERS.update({None: generic_ptr, "shared": shared_ptr})
_POINTERS.update({"param::entry": param_ptr, "param::func": param_ptr})

# The first space is a window of the second, with the same addresses.
_WINDOWS = {(shared_ptr, cluster_ptr), (global_ptr, generic_ptr)}


def type_named(name: Type | str) -> Type:
    """The type called `name`. A type stands for itself."""
    if isinstance(name, Type):
        return name
    if not isinstance(name, str):
        raise OperandError(f"{shown(name)} is not a type; use one such as ptxasm.u32 or 'u32'")
    if found := _BY_NAME.get(name.removeprefix(".")):
        return found
    raise OperandError(f"unknown type {shown(name)}{suggestion(name, _BY_NAME)}")


def bits_type(bits: int) -> Type:
    return _BY_NAME[f"b{bits}"]


def pointer_to(space: str | None) -> Type:
    """The pointer type for a state space as an opcode spells it. None is generic."""
    return _POINTERS[space]


def fits(value: Type, slot: Type, *, wider: bool = False) -> bool:
    """Whether a register of type `value` may stand where an instruction takes `slot`."""
    if value is slot:
        return True
    kinds = value.kind, slot.kind
    if kinds == ("pointer", "pointer"):
        return (value, slot) in _WINDOWS
    if not {"pred", "imm", "label"}.isdisjoint(kinds):
        return False
    if value.bits != slot.bits and not (wider and value.bits > slot.bits):
        return False
    if "bits" in kinds:
        return True
    return "int" in kinds and {"int", "pointer", "packed"}.issuperset(kinds)


def fits_address(value: Type, slot: Type) -> bool:
    """As `fits`, for an address: all but global and generic ones take 32 or 64 bits."""
    if value.kind in ("bits", "int") and slot not in (global_ptr, generic_ptr, tmem_ptr):
        return value.bits in (32, 64)
    return fits(value, slot)
