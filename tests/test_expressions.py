"""Constant expressions against what ptxas makes of them."""

import random
import struct

import pytest

from ptxasm import PtxError, asm
from tools.ptxas import run_ptxas

HEAD = ".version 8.3\n.target sm_80\n.address_size 64\n"
MARK = 0x5EED5EED5EED5EED
INTEGERS = [
    "0", "1", "2", "3", "7", "8", "63", "010", "0b11", "0U", "1U", "5U", "0xFFFFFFFF", "WARP_SZ",
    "0x100000000", "0x7FFFFFFFFFFFFFFF", "0x8000000000000000", "9223372036854775808",
    "0xFFFFFFFFFFFFFFFF",
]  # fmt: skip
FLOATS = ["0.0", "1.0", ".5", "0.1", "3.", "1e-3", "1e300", "0d7FF8000000000000"]
COMPARISONS = ["<", ">", "<=", ">=", "==", "!="]
BINARY = [*"+-*//%%&|^", "<<", ">>", ">>", "&&", "||", *COMPARISONS]


def integer(rng, depth):
    def part():
        text = integer(rng, depth - 1)
        return f"({text})" if rng.random() < 0.7 else text

    kind = rng.random() if depth else 1
    if kind < 0.55:
        return f"{part()} {rng.choice(BINARY)} {part()}"
    if kind < 0.75:
        return f"{rng.choice(['-', '-', '+', '!', '~', '(.s64)', '(.u64)'])} {part()}"
    if kind < 0.85:
        return f"{part()} ? {part()} : {part()}"
    if kind < 0.88:
        return f"(({real(rng, depth - 1)}) {rng.choice(COMPARISONS)} ({real(rng, depth - 1)}))"
    return rng.choice(INTEGERS)


def real(rng, depth):
    kind = rng.random() if depth else 1
    if kind < 0.6:
        return f"({real(rng, depth - 1)}) {rng.choice('+-*/')} {real(rng, depth - 1)}"
    if kind < 0.7:
        return f"-({real(rng, depth - 1)})"
    return rng.choice(FLOATS)


def folded(type, expressions):
    """The bits that ptxas gives each, read from an array that they initialise."""
    mark = hex(MARK) if type == "u64" else f"0d{MARK:X}"
    array = f".visible .global .{type} values[] = {{{mark},\n" + ",\n".join(expressions) + "};"
    cubin, log = run_ptxas(HEAD + array, "sm_80")
    assert cubin, log
    start = cubin.index(struct.pack("<Q", MARK)) + 8
    return struct.unpack_from(f"<{len(expressions)}Q", cubin, start)


def evaluated(type, expression, **constants):
    code = asm(f"mov.{type} x, {expression};", constants=constants).render("ptx").code
    return code.removeprefix(f"mov.{type} x, ").removesuffix(";")


def compare(type, make, count, seed=0):
    rng, ours = random.Random(seed), {}
    for expression in (make(rng, rng.randint(1, 4)) for _ in range(count)):
        try:
            ours[expression] = evaluated(type, expression)
        except PtxError:
            continue
    assert len(ours) > count // 3
    pairs = zip(ours, folded(type, ours), folded(type, ours.values()), strict=True)
    return [(text, hex(theirs), hex(got)) for text, theirs, got in pairs if theirs != got]


@pytest.mark.parametrize(("type", "make"), [("u64", integer), ("f64", real)])
def test_random_expressions_have_the_values_that_ptxas_gives_them(type, make):
    assert compare(type, make, 3000) == []


@pytest.mark.parametrize(
    ("type", "expression", "bits"),
    [
        ("u64", "(7 % 4 - 5) / 2", 0x7FFFFFFFFFFFFFFF),
        ("s64", "(1 ? -8 : 0U) >> 1", -4),
        ("s32", "7 % 4 - 5", -2),
        ("u32", "~15 + 0", -16),
    ],
)
def test_a_remainder_is_unsigned_and_a_choice_keeps_its_type(type, expression, bits):
    assert int(evaluated(type, expression)) == bits


@pytest.mark.parametrize(
    "text", ["mov.f64 d, 0f3F800000;", "fma.rn.f64 d, a, 0F3f800000, b;", "st.f64 [p], 0f3F800000;"]
)
def test_single_precision_bits_are_refused_for_a_double(text):
    with pytest.raises(PtxError, match=r"write 1\.0 or 0d3FF0000000000000"):
        asm(text)


@pytest.mark.parametrize(
    ("type", "expression", "c"),
    [
        ("b128", "c + 0", 2**100),
        ("b128", "(c)", 2**64),
        ("b128", "c * c", 2**40),
        ("b128", "c << 63", 1),
        ("u64", "c >> 60", 2**100),
        ("s64", "c / 4", -(2**63) - 4),
    ],
)
def test_what_needs_more_than_64_bits_is_refused(type, expression, c):
    with pytest.raises(PtxError, match=r"64 bits.*in Python"):
        evaluated(type, expression, c=c)


def test_a_wide_constant_alone_keeps_its_value():
    assert str(2**36) in asm("mov.b128 d, c;", constants={"c": 2**100}).render("ptx").code


@pytest.mark.parametrize(
    ("type", "bits", "meant"),
    [("f32", 0x4B400000, "12582912.0"), ("f16", 0xBC00, "-1.0"), ("bf16", 0x4300, "128.0")],
)
def test_an_integer_for_a_float_may_be_its_bits(type, bits, meant):
    with pytest.raises(PtxError, match=f"write {meant} for the float with those bits, or {bits}.0"):
        asm(f"add.{type} d, x, k;", constants={"k": bits})
