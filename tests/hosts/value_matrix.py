"""Which argument goes into which operand: one matrix, and the reason for each host's departure."""

import ptxasm
from ptxasm import PtxError

_MATRIX = """
            pred s16 u32 s64 b16 b32 b64 b128 f16 bf16 f32 f64 tf32 f16x2 s16x2 e4m3x2 f32x2 global_ptr shared_ptr
pred        +    +   +   +   +   +   +   +    .   .    .   .   .    .     .     .      .     .          .
s8          +    +   +   +   +   +   +   +    .   .    .   .   .    .     .     .      .     .          .
s16         +    +   +   +   +   +   +   +    .   .    .   .   .    .     .     +      .     .          .
s32         +    .   +   +   .   +   +   +    .   .    .   .   +    +     +     .      .     .          +
u32         +    .   +   +   .   +   +   +    .   .    .   .   +    +     +     .      .     .          +
s64         +    .   .   +   .   .   +   +    .   .    .   .   .    .     .     .      +     +          +
f16         .    .   .   .   +   .   .   .    +   .    .   .   .    .     .     .      .     .          .
bf16        .    .   .   .   +   .   .   .    .   +    .   .   .    .     .     .      .     .          .
f32         .    .   .   .   .   +   .   .    .   .    +   .   +    .     .     .      .     .          .
f64         .    .   .   .   .   .   +   .    .   .    .   +   .    .     .     .      .     .          .
f16,f16     .    .   .   .   .   +   .   .    .   .    .   .   .    +     .     .      .     .          .
f32,f32     .    .   .   .   .   .   +   .    .   .    .   .   .    .     .     .      +     .          .
global      .    .   .   .   .   .   .   .    .   .    .   .   .    .     .     .      .     +          .
"""  # noqa: E501
SLOTS, *_ROWS = (line.split() for line in _MATRIX.strip().splitlines())
ARGUMENTS = [row[0] for row in _ROWS]
COMMON = {
    (row[0], slot)
    for row in _ROWS
    for slot, mark in zip(SLOTS, row[1:], strict=True)
    if mark == "+"
}

INTEGERS = "pred s8 s16 s32 u32 s64"


def cells(arguments, slots):
    return {(argument, slot) for argument in arguments.split() for slot in slots.split()}


#: Each reason with its hosts, what they take as well, and what they refuse as well.
DEPARTURES = {
    "arithmetic widens integers by itself, so a width says nothing": (
        "numba numba_mlir cpp",
        cells(INTEGERS, "s16 u32 b16 b32 tf32 f16x2 s16x2 e4m3x2 f32x2"), set(),
    ),
    "arithmetic and literals widen floats by themselves": (
        "numba numba_mlir cpp", cells("f32 f64", "f32 f64 tf32"), set(),
    ),
    "a half is often held in an integer, for want of a type or a header": (
        "llvmlite cpp", cells("s16", "f16 bf16"), set(),
    ),
    "integers have no sign, so none can be extended": (
        "llvmlite mlir", set(),
        cells("s8", "s16 b16") | cells("s8 s16", "u32 b32") | cells("s8 s16 s32 u32", "s64 b64")
        | cells("s8 s16 s32 u32 s64", "b128"),
    ),
    "bfloat is an i16 there": ("llvmlite", cells("bf16", "pred s16 f16 e4m3x2"), set()),
    "a pointer's type tells its space, so it is a number too": (
        "triton cute jax", cells("global", "s64 b64"), set(),
    ),
    "a lane stands for a tensor of them, which is packed": (
        "triton jax", cells("f16", "f16x2") | cells("f32", "f32x2") | cells("s16", "s16x2"), set(),
    ),
    "a pointer's space shows only when the kernel runs, where the access then fails": (
        "cpp", cells("global", "shared_ptr"), set(),
    ),
    "no integer of 128 bits is there to extend to": ("cpp", set(), cells(INTEGERS, "b128")),
}  # fmt: skip


def snippet(slot):
    type = ptxasm.types.type_named(slot)
    if type.space:
        return ptxasm.asm(f"ld.{type.space}.b32 d, [x];", types={"d": "u32"})
    return ptxasm.asm(f"mov.{type.register} d, x;", types={"x": slot})


def taken_by(call):
    """The slots for which `call(slot)` is not refused."""
    taken = []
    for slot in SLOTS:
        try:
            call(slot)
        except PtxError:
            continue
        taken.append(slot)
    return taken


def differences(host, found):
    """The cells that `host` takes though it should not, and those that it should but does not."""
    expected = set(COMMON)
    for hosts, taken, refused in DEPARTURES.values():
        if host in hosts.split():
            expected = (expected | taken) - refused
    return sorted(found - expected), sorted(expected - found)
