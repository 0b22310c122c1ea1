"""The types of registers and of operand slots."""

from __future__ import annotations

from typing import Literal

import attrs

from ptxasm.errors import OperandError, did_you_mean, shown

Kind = Literal["pred", "bits", "int", "float", "half", "packed", "pointer", "imm", "label"]
TypeName = Literal[
    "pred", "b8", "b16", "b32", "b64", "b128", "u8", "u16", "u32", "u64", "s8", "s16", "s32", "s64",
    "f32", "f64", "f16", "bf16", "f16x2", "bf16x2", "f32x2", "generic_ptr", "global_ptr",
    "shared_ptr", "cluster_ptr", "local_ptr", "const_ptr", "param_ptr", "tmem_ptr", "imm", "e2m1x2",
    "e4m3x2", "e5m2x2", "e2m3x2", "e3m2x2", "ue8m0x2", "ue5m3x2", "s2f6x2", "e2m1x4", "tf32",
    "e4m3x4", "e5m2x4", "e2m3x4", "e3m2x4", "e2m1p4x4", "ue8m0x4", "u16x2", "s16x2", "u8x4", "s8x4",
]  # fmt: skip

_BY_NAME: dict[str, Type] = {}
_LETTERS = {1: "b", 8: "h", 16: "h", 32: "r", 64: "l", 128: "q"}


@attrs.frozen(eq=False, repr=False)
class Type:
    """A register type. Each exists once, so `is` compares them, and no other is taken."""

    name: str
    bits: int
    kind: Kind
    space: str | None = None
    #: How a `.reg` of this type is declared.
    register: str = attrs.field(init=False)
    #: The constraint letter, where the dialect can pass the type as it is.
    letter: str = attrs.field(init=False)

    @register.default
    def _register(self) -> str:
        has_width = isinstance(self.bits, int) and 0 < self.bits <= 128
        if not (has_width and isinstance(self.kind, str)):
            raise OperandError("use one of the types that ptxasm exports, such as ptxasm.u32")
        return self.name if self.kind in ("pred", "float") else f"b{self.bits}"

    @letter.default
    def _letter(self) -> str:
        if self.kind == "float":
            return "f" if self.bits == 32 else "d"
        return "n" if self.kind == "imm" else _LETTERS.get(self.bits, "")

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[object, ...]:
        return type_named, (self.name,)


#: A type or its name. Any `str` passes a type checker, for `f"b{bits}"` and a vector's "f32[4]".
TypeSpec = Type | TypeName | str


def _define(name: str, bits: int, kind: Kind, space: str | None = None) -> Type:
    return _BY_NAME.setdefault(name, Type(name, bits, kind, space))


pred = _define("pred", 1, "pred")
b8, b16, b32, b64, b128 = (_define(f"b{bits}", bits, "bits") for bits in (8, 16, 32, 64, 128))
u8, u16, u32, u64 = (_define(f"u{bits}", bits, "int") for bits in (8, 16, 32, 64))
s8, s16, s32, s64 = (_define(f"s{bits}", bits, "int") for bits in (8, 16, 32, 64))
f32, f64 = _define("f32", 32, "float"), _define("f64", 64, "float")

# Floats for which PTX has no immediates.
f16, bf16 = _define("f16", 16, "half"), _define("bf16", 16, "half")
f16x2, bf16x2 = _define("f16x2", 32, "half"), _define("bf16x2", 32, "half")
f32x2 = _define("f32x2", 64, "half")

generic_ptr = _define("generic_ptr", 64, "pointer", "generic")
global_ptr = _define("global_ptr", 64, "pointer", "global")
shared_ptr = _define("shared_ptr", 32, "pointer", "shared::cta")
cluster_ptr = _define("cluster_ptr", 32, "pointer", "shared::cluster")
local_ptr = _define("local_ptr", 64, "pointer", "local")
const_ptr = _define("const_ptr", 64, "pointer", "const")
param_ptr = _define("param_ptr", 64, "pointer", "param")
tmem_ptr = _define("tmem_ptr", 32, "pointer", "tmem")

#: An integer that the host compiler knows at compile time: the `n` constraint.
imm = _define("imm", 64, "imm")
label = _define("label", 32, "label")

# Formats that only instructions interpret. They live in bit or integer registers.
for _bits, _names in (
    (8, "e2m1x2"),
    (16, "e4m3x2 e5m2x2 e2m3x2 e3m2x2 ue8m0x2 ue5m3x2 s2f6x2 e2m1x4"),
    (32, "tf32 e4m3x4 e5m2x4 e2m3x4 e3m2x4 e2m1p4x4 ue8m0x4 u16x2 s16x2 u8x4 s8x4"),
):
    for _name in _names.split():
        _define(_name, _bits, "packed")

_ALL = frozenset(_BY_NAME.values())
_POINTERS: dict[str | None, Type] = {type.space: type for type in _BY_NAME.values() if type.space}
_POINTERS.update({None: generic_ptr, "shared": shared_ptr})
_POINTERS.update({"param::entry": param_ptr, "param::func": param_ptr})

# An address of the first type is also one of the second, with no conversion.
_WINDOWS = {(shared_ptr, cluster_ptr), (global_ptr, generic_ptr)}


def type_named(name: Type | str) -> Type:
    """The type called `name`. A type stands for itself."""
    if isinstance(name, Type):
        if name not in _ALL:
            raise OperandError("a Type of your own cannot be used; take one such as ptxasm.u32")
        return name
    if not isinstance(name, str):
        raise OperandError(f"{shown(name)} is not a type; use one such as ptxasm.u32 or 'u32'")
    if found := _BY_NAME.get(name.removeprefix(".")):
        return found
    raise OperandError(f"unknown type {shown(name)}", did_you_mean(name, _BY_NAME))


def bits_type(bits: int) -> Type:
    return _BY_NAME[f"b{bits}"]


def pointer_to(space: str | None) -> Type:
    """The pointer type for a state space as an opcode spells it. None is generic."""
    return _POINTERS[space]


def fits(value: Type, slot: Type, *, wider: bool = False) -> bool:
    """Whether a register of type `value` may stand where an instruction takes `slot`."""
    if value is slot:
        return True
    if value.space and slot.space:
        return (value, slot) in _WINDOWS
    kinds = value.kind, slot.kind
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
