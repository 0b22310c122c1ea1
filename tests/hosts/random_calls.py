"""Seeded snippets of several instructions, each with arguments in the ways that users give them."""

import random
from contextlib import suppress
from functools import cache
from importlib import import_module
from itertools import count
from typing import NamedTuple

import numpy as np

from ptxasm import Builder, PtxError
from ptxasm.boundary.elements import lane_count, lane_of, whole
from ptxasm.builder.wrapping import declare_like
from ptxasm.model import Op
from ptxasm.ops import bits, compare, logic, mov
from ptxasm.sim.evaluation import DTYPES
from ptxasm.types import bits_type, global_ptr, pred, type_named

TARGET, PTX = "sm_100a", "8.7"
FAMILIES = ("integer", "logic", "bits", "compare", "floating", "functions", "mixed", "cvt", "carry")
#: These keep the type of what they are given, which is where hosts can go wrong.
MOVES = (mov.Mov, mov.Pack, mov.Unpack, mov.Vector, compare.Selp, logic.And, logic.Xor, bits.Prmt)


class Call(NamedTuple):
    """An argument is an array, a number that is a constant in the kernel, or a tuple of those."""

    snippet: object
    arguments: dict
    #: For some results, the name of the type that is stated.
    dtypes: dict
    shape: tuple
    pack: int | None = None
    #: Where it packs: the arguments with one element in all lanes, and the bits of each result.
    alone: tuple[dict, dict] | None = None


def values(rng, name, shape):
    """No NaN, whose bits a host's conversion may change."""
    dtype, generator = DTYPES[name], np.random.default_rng(rng.getrandbits(32))
    if name == "pred":
        return np.asarray(generator.random(shape) < 0.5)
    if dtype.kind not in "iu":
        return np.asarray(generator.normal(0, 4, shape)).astype(dtype)
    if rng.random() < 0.3:
        return np.asarray(generator.integers(-3, 40, shape)).astype(dtype)
    return np.asarray(generator.integers(0, 2**64, shape, np.uint64)).astype(dtype)


def constant(rng, name):
    if name == "pred":
        return rng.random() < 0.5
    if name[0] in "fb":
        return rng.choice([0.0, -0.0, 1.0, -2.5, 0.1, 300.0])
    width = 8 * DTYPES[name].itemsize
    return rng.choice([0, 1, 5, -1, -7, 2 ** (width - 1) - 1, 2 ** (width - 1), 2**width - 1])


@cache
def _forms(cls):
    # ptxas can crash on a `mov` with one register in braces.
    return [op for op in cls.forms() if op.supports(TARGET, PTX) and getattr(op, "count", 0) != 1]


@cache
def _classes(family):
    found = vars(import_module(f"ptxasm.ops.{family}")).values()
    declared = (c for c in found if isinstance(c, type) and issubclass(c, Op))
    return [cls for cls in declared if "declaration" in vars(cls) and _forms(cls)]


class _Writer:
    def __init__(self, rng):
        self.rng, self.builder, self.serials, self.known = rng, Builder(), count(), []

    def declare(self, role, type, length=None):
        if type.kind != "pred" and self.rng.random() < 0.15:
            type = bits_type(type.bits)
        return getattr(self.builder, role)(f"{role[0]}{next(self.serials)}", type, length)

    def source(self, slot):
        rng, fitting = self.rng, [value for value in self.known if slot.takes(value.type)]
        if slot.values is not None:
            return rng.choice(slot.values)
        if slot.members:
            return -1
        if slot.immediate and rng.random() < 0.12:
            return constant(rng, whole(slot.type).name)
        if fitting and rng.random() < 0.75:
            return rng.choice(fitting[-3:])
        self.known.append(self.declare("input", slot.type))
        return self.known[-1]

    def target(self, slot, role):
        written = [v for v in self.known if v.ref.role != "input" and slot.takes(v.type)]
        if written and self.rng.random() < 0.15:
            return self.rng.choice(written)
        return self.declare(role, slot.type)

    def add(self, op, *, is_last, may_guard):
        rng, operands, written = self.rng, {}, []
        guard = self.declare("input", pred) if may_guard and rng.random() < 0.2 else None
        role = "output" if is_last or guard is not None or rng.random() < 0.4 else "temp"
        for slot in op.slots:
            is_read = slot.direction == "read"
            if slot.optional and rng.random() < 0.6:
                continue
            if slot.count and rng.random() < 0.5:
                own = list(self.declare("input" if is_read else role, slot.type, slot.count))
            else:
                own = [
                    self.source(slot) if is_read else self.target(slot, role)
                    for _ in range(slot.count or 1)
                ]
            operands[slot.name] = own if slot.count else own[0]
            written += own * (not is_read)
        if guard is not None and rng.random() < 0.3:
            self.builder.branch(after := self.builder.label(f"l{next(self.serials)}"), guard)
            self.builder.emit(op(**operands))
            self.builder.place(after)
        else:
            negated = guard is not None and rng.random() < 0.3
            self.builder.emit(op(**operands), ~guard if negated else guard)
        self.known += written


def _snippet(rng, families):
    writer, length = _Writer(rng), rng.choice([1, 2, 3, 4, 6])
    for index in range(length):
        cls = rng.choice(MOVES if rng.random() < 0.45 else _classes(rng.choice(families)))
        may_guard = cls.declaration.family != "warp"
        writer.add(rng.choice(_forms(cls)), is_last=index == length - 1, may_guard=may_guard)
    return writer.builder.build()


def counted(snippet):
    """The same, and each run adds 1 at `counter`."""
    builder = Builder()
    builder.emit(snippet(**{o: declare_like(builder, o) for o in snippet.operands}))
    builder.input("counter", global_ptr)
    builder.emit("red.global.add.u32 [counter], 1;")
    return builder.build()


def _names(width, available):
    return [name for name in available if name != "pred" and 8 * DTYPES[name].itemsize == width]


def _register(rng, type, available, array):
    """One register's argument: mostly of its own type, and else of any that could be meant."""
    own, lane, chance = whole(type), lane_of(type), rng.random()
    if type.bits == 128 and chance < 0.8:
        name = rng.choice(_names(64, available))
        return array(name), array(name)
    if lane and lane.name in available and chance < 0.5:
        lanes = [array(lane.name) for _ in range(lane_count(type))]
        return (*lanes[:-1], constant(rng, lane.name) if chance < 0.1 else lanes[-1])
    if chance > 0.85:
        name = rng.choice([own.name, lane.name if lane else own.name])
        return constant(rng, "f32" if type.kind == "bits" and chance > 0.97 else name)
    if type.kind in ("bits", "int") and chance > 0.7:
        name = rng.choice([n for n in available if DTYPES[n].kind in "iub"])
        narrow = array(name if DTYPES[name].itemsize * 8 <= own.bits else f"{name[0]}{own.bits}")
        return narrow.astype(DTYPES[name])
    if own.name in ("pred", "f32") and chance > 0.75:
        return array(rng.choice(["s32", "u8", "s64"]) if type is pred else "f64")
    if type.kind == "bits" and chance < 0.15 and own.bits > 8:
        parts = rng.choice([2, 4] if own.bits > 16 else [2])
        name = rng.choice(_names(own.bits // parts, available))
        return tuple(array(name) for _ in range(parts))
    if own.is_integer:
        fitting = _names(own.bits, available)
        return array(rng.choice([n for n in fitting if type.kind == "bits" or n[0] in "su"]))
    return array(own.name)


def _shaped(rng, shape, broadcasts):
    def array(name):
        own = rng.choice([(), tuple(rng.choice((size, 1)) for size in shape)])
        return values(rng, name, own if broadcasts and rng.random() < 0.25 else shape)

    return array


def plain_call(rng, available, shape, *, in_tensors=False):
    """`available` names the host's types."""
    snippet = None
    while not (snippet and snippet.results and snippet.supports(TARGET, PTX)):
        with suppress(PtxError):
            snippet = _snippet(rng, FAMILIES + ("warp",) * (not in_tensors))
    array, arguments, dtypes = _shaped(rng, shape, in_tensors), {}, {}
    for p in snippet.parameters:
        # The registers of a vector are mostly given alike.
        usual = rng.random()
        ways = [
            random.Random(rng.choice([usual] * 9 + [rng.random()])) for _ in range(p.count or 1)
        ]
        each = [_register(way, p.type, available, array) for way in ways]
        arguments[p.name] = tuple(each) if p.count else each[0]
    for result in snippet.results:
        lane, width = lane_of(result.type), min(result.type.bits, 64)
        if lane and lane.name in available and rng.random() < 0.4:
            dtypes[result.name] = lane.name
        elif result.type.kind == "bits" and rng.random() < 0.4:
            width = max(8, width // rng.choice([1, 1, 2, 4]))
            dtypes[result.name] = rng.choice(_names(width, available))
    # Only an array tells `evaluate` how many threads there are.
    if not (in_tensors or any(isinstance(a, np.ndarray) for a in arguments.values())):
        return plain_call(rng, available, shape)
    return Call(snippet, arguments, dtypes, shape)


_PAIRS = {
    "f32": "f32", "pred": "pred", "f16": "f16x2", "bf16": "bf16x2", "s16": "s16x2",
    "e4m3": "e4m3x2",
}  # fmt: skip
#: Each works on two elements. A wide operand has a register for each, such as `{a0}` and `{a1}`,
#: and `{p}` is one predicate for both.
_ON_PAIRS = [
    ("f32 f32 f32", "add.f32 {d0}, {a0}, {b0}; add.f32 {d1}, {a1}, {b1};"),
    ("f32 f32", "mul.f32 {d1}, {a1}, 0.5; mul.f32 {d0}, {a0}, 0.5;"),
    ("f32 f32", "mov.b32 {d0}, {a1}; mov.b32 {d1}, {a0};"),
    ("f32 f32 f32 pred", "selp.b32 {d0}, {a0}, {b0}, {c0}; selp.b32 {d1}, {a1}, {b1}, {c1};"),
    ("f32 f32", "mov.b64 {w}, {{{a0}, {a1}}}; add.f32x2 {w}, {w}, {w};"
     "mov.b64 {{{d0}, {d1}}}, {w};"),
    ("f32 f32 pred", "mov.b32 {d0}, {a0}; @{b0} neg.f32 {d0}, {a0}; neg.f32 {d1}, {a1};"
     "@!{b1} mov.b32 {d1}, {a1};"),
    ("e4m3 f32", "cvt.rn.satfinite.e4m3x2.f32 {d}, {a1}, {a0};"),
    ("e4m3 f32", "cvt.rn.satfinite.e4m3x2.f32 {d}, {a0}, {a1};"),
    ("e4m3 f16", "cvt.rn.satfinite.e4m3x2.f16x2 {d}, {a};"),
    ("f16 e4m3", "cvt.rn.f16x2.e4m3x2 {d}, {a};"),
    ("e4m3 e4m3 e4m3", "and.b16 {d}, {a}, {b};"),
    ("s16 s16 s16", "max.s16x2 {d}, {a}, {b};"),
    ("s16 s16 s16", "add.s16x2 {d}, {a}, {b};"),
    ("s16 s16 s16", "xor.b32 {d}, {a}, {b};"),
    ("s16 f16", "mov.b32 {{{l}, {h}}}, {a}; cvt.rzi.s16.f16 {l}, {l}; cvt.rzi.s16.f16 {h}, {h};"
     "mov.b32 {d}, {{{l}, {h}}};"),
]  # fmt: skip
_ON_HALVES = [
    ("H H H", "sub.Hx2 {d}, {a}, {b};"),
    ("H H H H", "fma.rn.Hx2 {d}, {a}, {b}, {c};"),
    ("H H", "neg.Hx2 {d}, {a};"),
    ("H H", "mov.b32 {d}, {a};"),
    ("H H", "and.b32 {d}, {a}, 0x7fff7fff;"),
    ("H H", "xor.b32 {d}, {a}, 0x8000;"),
    ("H H s16", "and.b32 {d}, {a}, {b};"),
    ("H H H s16", "lop3.b32 {d}, {a}, {b}, {c}, 0xe4;"),
    ("H H H", "mov.b32 {d}, {a}; @{p} mul.Hx2 {d}, {d}, {b};"),
    ("H H H", "selp.b32 {d}, {a}, {b}, {p};"),
    ("H H pred", "mov.b32 {d}, {a}; @{b1} neg.Hx2 {d}, {d};"),
    ("H H H pred", "selp.b32 {d}, {a}, {b}, {c0};"),
    ("H H", "mov.b32 {{{l}, {h}}}, {a}; mov.b32 {d}, {{{h}, {l}}};"),
    ("H f32", "cvt.rn.Hx2.f32 {d}, {a1}, {a0};"),
    ("H f32", "cvt.rn.Hx2.f32 {d}, {a0}, {a1};"),
    ("f32 H", "mov.b32 {{{l}, {h}}}, {a}; cvt.f32.H {d0}, {l}; cvt.f32.H {d1}, {h};"),
    ("pred H H", "setp.lt.Hx2 {d0}|{d1}, {a}, {b};"),
    ("s16 H H", "set.lt.u32.Hx2 {d}, {a}, {b};"),
]
_ON_PAIRS += [
    (lanes.replace("H", half), text.replace("H", half))
    for half in ("f16", "bf16")
    for lanes, text in _ON_HALVES
]


#: Logic after a swap cannot be followed, so a swap comes last.
_SWAPS = ("{{{h}, {l}}}", "{d0}, {a1}")
#: These treat the elements unequally, and with `dtypes` they may pass as they are written.
_TRICKS = (*_SWAPS, "0x8000", "{d}, {a0}, {a1}")


def _packed_snippet(rng, pack):
    """With the type of each operand's elements, and whether `dtypes` may be stated."""
    builder, lanes, known = Builder(), {"p": "pred"}, []

    def declare(role, lane):
        name, length = f"{role[0]}{len(lanes)}", pack if _PAIRS[lane] == lane else pack // 2
        type, lanes[name] = type_named(_PAIRS[lane]), lane
        type = bits_type(type.bits) if lane != "pred" and rng.random() < 0.25 else type
        getattr(builder, role)(name, type, length if length > 1 else None)
        known.append(name)
        return name

    def registers(letter, name, pair):
        if _PAIRS[lanes[name]] == lanes[name]:
            return {f"{letter}{k}": f"{name}[{2 * pair + k}]" for k in (0, 1)}
        return {letter: f"{name}[{pair}]" if pack > 2 else name}

    for name, type in ("l", "b16"), ("h", "b16"), ("w", "b64"):
        builder.temp(name, type)
    steps = [rng.choice(_ON_PAIRS)]
    for _ in range(rng.choice([0, 1, 2, 3])):
        last = steps[-1][0].split()[0]
        if not any(move in steps[-1][1] for move in _SWAPS):
            steps.append(rng.choice([step for step in _ON_PAIRS if last in step[0].split()[1:]]))
    if any("{p}" in text for _, text in steps):
        builder.input("p", pred)
    for index, (signature, text) in enumerate(steps):
        result, *sources = signature.split()
        names = []
        for lane in sources:
            fitting = [name for name in known if lanes[name] == lane and name not in names]
            names.append(fitting[-1] if fitting and rng.random() < 0.85 else declare("input", lane))
        role = "output" if index == len(steps) - 1 or rng.random() < 0.3 else "temp"
        names.insert(0, declare(role, result))
        for pair in range(pack // 2):
            spelled = {name: name for name in "lhwp"}
            for letter, name in zip("dabc", names, strict=False):
                spelled |= registers(letter, name, pair)
            builder.emit(text.format(**spelled))
    return builder.build(), lanes, not any(trick in text for _, text in steps for trick in _TRICKS)


def packed_call(rng, shape):
    """Tensors of lanes, as Triton takes them. What it means is what it does to one element."""
    snippet, pack = None, rng.choice([2, 2, 4, 8])
    while snippet is None:
        with suppress(PtxError):
            snippet, lanes, may_state = _packed_snippet(rng, pack)
    array, arguments, alone, is_implied = _shaped(rng, shape, True), {}, {}, False
    for p in snippet.parameters:
        lane, dtype = lanes[p], DTYPES[lanes[p]]
        given = values(rng, lane, ()) if p == "p" and rng.random() < 0.8 else array(lane)
        if arguments and lane != "e4m3" and rng.random() < 0.25:
            given = constant(rng, lane)
        arguments[p.name], one = given, np.asarray(given).astype(dtype)
        together = lane_count(type_named(_PAIRS[lane])) * (p.count or 1)
        alone[p.name] = (one,) * together if together > 1 else one
        is_implied |= pack == 2 and np.ndim(given) > 0 and lane_of(p.type) is not None
    dtypes = {r.name: lanes[r] for r in snippet.results if may_state and rng.random() < 0.4}
    widths = {r.name: 8 * DTYPES[lanes[r]].itemsize for r in snippet.results}
    stated = None if is_implied and rng.random() < 0.7 else pack
    return Call(snippet, arguments, dtypes, shape, stated, (alone, widths))


def seeded(host, seed):
    return random.Random(f"{host} {seed}")
