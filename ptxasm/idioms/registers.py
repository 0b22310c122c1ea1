"""Loads that may not happen, and narrow floats packed in a word."""

from typing import Literal

from ptxasm.builder.builder import Builder
from ptxasm.builder.snippet import Asm
from ptxasm.flow.steps import move_opcode
from ptxasm.idioms._checks import require_choice, require_instance
from ptxasm.ops import cvt, load, mov
from ptxasm.types import b8, b16, f16, f16x2, f32, pred, type_named, u32, u64

Narrow = Literal["e4m3", "e5m2", "e2m3", "e3m2", "e2m1"]

_PAIRS: dict[str, cvt.NarrowPair] = {
    "e4m3": "e4m3x2", "e5m2": "e5m2x2", "e2m3": "e2m3x2", "e3m2": "e3m2x2", "e2m1": "e2m1x2",
}  # fmt: skip


def guarded_load(op: load.Ld | load.LdGlobalNc) -> Asm:
    """`(address, fallback, guard) -> value`: load if `guard` holds, and else touch no memory.

    Each element of a vector gets the one `fallback`. If `op` has a cache hint, `cache_policy`
    comes before `guard`.
    """
    require_instance("op", op, load.Ld, load.LdGlobalNc)
    result, source = op.slots[:2]
    assert result.type is not None and source.type is not None
    b = Builder()
    value = b.output("value", result.type, op.vec)
    address, fallback = b.input("address", source.type), b.input("fallback", result.type)
    policy = b.input("cache_policy", u64) if op.cache_hint else None
    for element in value if op.vec else [value]:
        b.emit(f"{move_opcode(result.type)} {element}, {fallback};")
    b.emit(op(value, address, policy), guard=b.input("guard", pred))
    return b.build()


def _pairs_in_word(format: Narrow) -> tuple[cvt.NarrowPair, int]:
    require_choice("format", format, tuple(_PAIRS))
    return _PAIRS[format], 32 // type_named(_PAIRS[format]).bits


def pack_floats(format: Narrow) -> Asm:
    """`(values) -> packed`: round four f32, or eight for `e2m1`, to a word. The first is lowest.

    It rounds to nearest even and saturates. A 6-bit value takes a byte.
    """
    pair, count = _pairs_in_word(format)
    b = Builder()
    values, parts = (
        b.input("values", f32, 2 * count),
        b.temp("parts", b8 if count == 4 else b16, count),
    )
    for index, part in enumerate(parts):
        convert = cvt.Pair(dtype=pair, satfinite=True)
        b.emit(convert(part, hi=values[2 * index + 1], lo=values[2 * index]))
    b.emit(mov.Pack(type="b32", count=count)(b.output("packed", u32), parts))
    return b.build()


def unpack_floats(format: Narrow, dtype: Literal["f32", "f16", "f16x2"] = "f32") -> Asm:
    """`(packed) -> values`: the reverse of `pack_floats`, which is exact."""
    pair, count = _pairs_in_word(format)
    require_choice("dtype", dtype, ("f32", "f16", "f16x2"))
    b = Builder()
    parts = b.temp("parts", b8 if count == 4 else b16, count)
    b.emit(mov.Unpack(type="b32", count=count)(parts, b.input("packed", u32)))
    values = b.output("values", dtype, count if dtype == "f16x2" else 2 * count)
    pairs = values if dtype == "f16x2" else b.temp("pairs", f16x2, count)
    halves = b.temp("halves", f16, 2 * count) if dtype == "f32" else values
    for index, part in enumerate(parts):
        b.emit(cvt.Widen(dtype="f16x2", atype=pair)(pairs[index], part))
        if dtype != "f16x2":
            b.emit(mov.Unpack(type="b32")(halves[2 * index : 2 * index + 2], pairs[index]))
    if dtype == "f32":
        for value, half in zip(values, halves, strict=True):
            b.emit(cvt.Cvt(dtype="f32", atype="f16")(value, half))
    return b.build()
