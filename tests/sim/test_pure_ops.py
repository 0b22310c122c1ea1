"""Every form of every pure instruction, against `references`. PTXASM_ROWS sets how many rows."""

import os
import random
import struct
from importlib import import_module

import attrs
import numpy as np
import pytest

from ptxasm.model import Effect, Op
from ptxasm.ops import cvt, floating, video
from ptxasm.sim.semantics import NotModelledError, dtype_of, meaning_of
from tests.sim.references import FLOATS, REFERENCES, joined, numbers, shape

ROWS = int(os.environ.get("PTXASM_ROWS", "24"))
CLASSES = [
    cls
    for family in REFERENCES
    for cls in vars(import_module(f"ptxasm.ops.{family}")).values()
    if isinstance(cls, type) and issubclass(cls, Op) and "declaration" in vars(cls)
]
#: Fields that need not be read: they decide the operands or effects, or change no value.
UNREAD = {"type", "count", "cc"}
UNREAD_BY_CLASS = {"compare.Slct": {"dtype"}, "cvt.Widen": {"scaled"}, "video.Mad": {"dtype"}}


def name_of(cls):
    return f"{cls.declaration.family}.{cls.__name__}"


def random_lane(rng, lane, width):
    if lane not in FLOATS:
        edge = rng.choice([0, 0, 32, 1 << width - 1, 1 << rng.randrange(width)])
        return rng.choice([rng.getrandbits(width), edge + rng.randint(-3, 3), rng.randrange(70)])
    e, m, _ = FLOATS[lane]
    near = 2 ** (e - 1) - 1 + rng.choice([0, 0, 0, 7, 15, 31, 63, -14, -24, -126])
    exponent = rng.choice([0, 1, -1, -2, rng.getrandbits(e), *[near + rng.randint(-3, 2)] * 6])
    # Few bits, or a run of ones, make ties and near ties.
    cut, ones = rng.randint(0, m), 2 ** rng.randint(0, m) - 1
    fraction = rng.choice([0, rng.getrandbits(m), rng.getrandbits(m) >> cut << cut, ones, ones + 1])
    if width == 16 and rng.random() < 0.03:
        return 0x7FF7
    return (rng.getrandbits(1) << e | exponent % 2**e) << m | fraction % 2**m


def random_bits(rng, slot):
    if slot.values is not None and (len(slot.values) < 256 or not slot.register):
        return rng.choice(slot.values)
    if slot.type.kind == "pred":
        return rng.getrandbits(1)
    lane, count, width = shape(slot.type.name)
    return joined([random_lane(rng, lane, width) for _ in range(count)], width)


def as_array(column, type):
    if type.bits == 128:
        return np.array([[x % 2**64, x >> 64] for x in column], np.uint64)
    dtype = dtype_of(type)
    # As in the machine, it is a view of wider registers that must not change.
    array = np.array(column, np.uint64).view(dtype)[:: 8 // dtype.itemsize]
    array.flags.writeable = False
    return array


def computed(op, columns):
    """For each written register, its type and its bits in each row."""
    slots, operands = {slot.name: slot for slot in op.slots}, {}
    for name, column in columns.items():
        if name == "carry":
            operands[name] = np.array(column, bool)
        elif slots[name].count:
            operands[name] = [as_array(x, slots[name].type) for x in zip(*column, strict=True)]
        else:
            operands[name] = as_array(column, slots[name].type)
    with np.errstate(all="ignore"):
        results = meaning_of(type(op)).function(op, **operands)
    results = list(results) if isinstance(results, tuple | list) else [results]
    types = [s.type for s in op.form.slots if s.direction == "write" for _ in range(s.count or 1)]
    types += [None] * (Effect.WRITES_CARRY in op.effects)
    for own, result in zip(types, results, strict=True):
        assert result.dtype == (dtype_of(own) if own else bool), op
        yield own, [int.from_bytes(element.tobytes(), "little") for element in result]


def check(op, columns):
    rows = max(map(len, columns.values()))
    results = list(computed(op, columns))
    for row in range(rows):
        operands = [column[row % len(column)] for column in columns.values()]
        expected = REFERENCES[op.declaration.family](op, type(op).__name__, *operands)
        expected = expected if isinstance(expected, tuple) else (expected,)
        for wanted, (own, column) in zip(expected, results, strict=True):
            found = column[row % len(column)]
            if isinstance(wanted, list):
                found, wanted = repr(numbers(found, own.name)), repr(wanted)
            else:
                wanted %= 2 ** (own.bits if own else 1)
            assert found == wanted, (op.opcode, [hex(x) for x in np.hstack(operands, dtype=object)])


def random_columns(rng, op, rows):
    columns = {}
    for slot in op.slots:
        if slot.direction == "read" and not (slot.optional and rng.random() < 0.5):
            length = rows if slot.register and rng.random() < 0.9 else 1
            column = [
                [random_bits(rng, slot) for _ in range(slot.count or 1)] for _ in range(length)
            ]
            columns[slot.name] = column if slot.count else [bits for (bits,) in column]
    if Effect.READS_CARRY in op.effects:
        columns["carry"] = [rng.getrandbits(1) for _ in range(rows)]
    return columns


def is_left_open(op):
    return isinstance(op, video.Shl) and (op.sat or op.op2 in ("min", "max"))


@pytest.mark.parametrize("cls", CLASSES, ids=name_of)
def test_every_form_agrees_with_the_reference(cls):
    rng, forms = random.Random(name_of(cls)), list(cls.forms())
    for op in forms * max(1, 40 // len(forms)):
        columns = random_columns(rng, op, ROWS)
        if is_left_open(op):
            with pytest.raises(NotModelledError, match="vshl"):
                check(op, columns)
        else:
            check(op, columns)


@pytest.mark.parametrize("cls", CLASSES, ids=name_of)
def test_no_qualifier_is_ignored(cls, monkeypatch):
    forms, read = [op for op in cls.forms() if not is_left_open(op)], set()

    def noting(op, name):
        read.add(name)
        return object.__getattribute__(op, name)

    monkeypatch.setattr(cls, "__getattribute__", noting)
    for op in forms:
        list(computed(op, random_columns(random.Random(0), op, 1)))
    unread = {field.name for field in attrs.fields(cls)} - read
    assert unread <= UNREAD | UNREAD_BY_CLASS.get(name_of(cls), set())


def bits_of(value, lane):
    return int.from_bytes(struct.pack({"f32": "<f", "f64": "<d"}[lane], value), "little")


@pytest.mark.parametrize("rnd", ["rn", "rz", "rm", "rp"])
@pytest.mark.parametrize("lane", ["f32", "f64"])
def test_fma_where_the_sum_cancels_or_ties(lane, rnd):
    rng, op, m = random.Random(1), floating.Fma(type=lane, rnd=rnd), FLOATS[lane][1]
    columns = random_columns(rng, op, 1) | {"a": [], "b": [], "c": []}
    least = 2.0 ** (2 - 2 ** (FLOATS[lane][0] - 1))
    for _ in range(20 * ROWS):
        # The product is a hair off half of the last place of `c`, which may be subnormal.
        hair, scale = 2.0 ** -rng.randint(m - 4, m), rng.choice([1, least, least / 4])
        c = (1 + rng.randrange(8) * 2.0 ** (2 - m) + rng.getrandbits(1) * 2.0**-m) * scale
        tie = (1 + hair) * 2.0 ** (-m - 1), rng.choice([1, -1]) * (1 - hair) * 2, c
        a, b = rng.uniform(-2, 2), rng.uniform(1, 2)
        for row in ((tie[0] / 2, tie[1] * max(scale, least), c), (a, b, -a * b)):
            for name, value in zip("abc", row, strict=True):
                columns[name].append(bits_of(value, lane))
    check(op, columns)


def test_stochastic_rounding_adds_the_bits_and_cuts():
    rng = random.Random(2)
    values = [bits_of(rng.uniform(-100, 100), "f32") for _ in range(200)]
    noise = [rng.getrandbits(32) for _ in values]
    op = cvt.Pair(dtype="bf16x2", rnd="rs")
    ((_, found),) = computed(op, {"hi": values, "lo": values, "rbits": noise})
    pairs = zip(values, noise, strict=True)
    assert found == [joined([x + r % 2**16 >> 16, x + (r >> 16) >> 16], 16) for x, r in pairs]


@pytest.mark.parametrize("dtype", ["e4m3x4", "e2m1x4"])
def test_stochastic_rounding_has_no_bias(dtype):
    values = [0.125, -1.3125, 2.6875, 5.03125]
    noise = [random.Random(seed).getrandbits(32) for seed in range(4000)]
    sources = [[bits_of(value, "f32") for value in values[::-1]]]
    ((_, found),) = computed(cvt.Quad(dtype=dtype), {"hi_to_lo": sources, "rbits": noise})
    means = np.mean([numbers(bits, dtype) for bits in found], 0)
    np.testing.assert_allclose(means, values, rtol=0.01, atol=0.01)
