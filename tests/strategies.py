"""Random programs, as plain data that an oracle can read, and the snippets built from them."""

from __future__ import annotations

import itertools
import re
from dataclasses import dataclass, field

from hypothesis import assume
from hypothesis import strategies as st

import ptxasm
from ptxasm.errors import FlowError

# An opcode, and for each operand whether it is read or written, its type, and its punctuation.
# This table is written from the manual, and owes nothing to the catalogue.
INSTRUCTIONS = [
    ("add.s32", "{}, {}, {}", "w:s32 r:s32 r:s32"),
    ("xor.b32", "{}, {}, {}", "w:s32 r:s32 r:s32"),
    ("mad.lo.s32", "{}, {}, {}, {}", "w:s32 r:s32 r:s32 r:s32"),
    ("mov.b32", "{}, {}", "w:s32 r:s32"),
    ("add.f32", "{}, {}, {}", "w:f32 r:f32 r:f32"),
    ("setp.lt.s32", "{}, {}, {}", "w:pred r:s32 r:s32"),
    ("setp.eq.s32", "{}|{}, {}, {}", "w:pred w:pred r:s32 r:s32"),
    ("selp.s32", "{}, {}, {}, {}", "w:s32 r:s32 r:s32 r:pred"),
    ("mov.b64", "{}, {{{}, {}}}", "w:u64 r:s32 r:s32"),
    ("mov.b64", "{{{}, {}}}, {}", "w:s32 w:s32 r:u64"),
    ("mov.b128", "{}, {{{}, {}}}", "w:b128 r:u64 r:u64"),
    ("mov.b128", "{{{}, {}}}, {}", "w:u64 w:u64 r:b128"),
    ("cvt.u8.s32", "{}, {}", "w:u8 r:s32"),
    ("cvt.s32.u8", "{}, {}", "w:s32 r:u8"),
    ("ld.global.s32", "{}, [{}]", "w:s32 r:u64"),
    ("ld.global.v2.s32", "{{{}, {}}}, [{}]", "w:s32 w:s32 r:u64"),
    ("st.global.v2.s32", "[{}], {{{}, {}}}", "r:u64 r:s32 r:s32"),
    ("mbarrier.init.b64", "[{}], {}", "r:u64 r:s32"),
]
#: The vectors that a program may have, by the type of their elements, with their lengths.
VECTORS = {"s32": {"s32_pair": 2, "s32_other": 2, "s32_three": 3}, "u64": {"u64_pair": 2}}


def variable(name):
    """The vector of an element, or else the name itself."""
    return name.partition("[")[0]


def registers_of(name, type):
    count = VECTORS.get(type, {}).get(name)
    return [f"{name}[{index}]" for index in range(count)] if count else [name]


@dataclass
class Statement:
    opcode: str
    punctuation: str
    operands: list[str]
    directions: list[str]
    guard: str | None = None

    @property
    def text(self):
        return f"{self.opcode} {self.punctuation.format(*self.operands)};"

    @property
    def source(self):
        """As `text`, with a whole vector by its name."""
        return re.sub(r"\{(\w+_(?:pair|other))\[0\], \1\[1\]\}", r"{\1...}", self.text)


@dataclass
class Region:
    """Statements under one guard, or with `loops` a body that repeats while the guard holds."""

    guard: str
    body: list
    loops: bool = False


@dataclass
class Program:
    #: Each register with its type, in the order of declaration. A vector has all of its elements.
    types: dict[str, str] = field(default_factory=dict)
    body: list = field(default_factory=list)
    temps: set[str] = field(default_factory=set)

    def statements(self, body=None):
        for item in self.body if body is None else body:
            yield from self.statements(item.body) if isinstance(item, Region) else [item]

    @property
    def written(self):
        pairs = (
            pair for s in self.statements() for pair in zip(s.operands, s.directions, strict=True)
        )
        variables = {variable(name) for name, direction in pairs if direction == "w"}
        return {name for name in self.types if variable(name) in variables}

    @property
    def variables(self):
        """Each scalar and vector, with its type and its length or None."""
        return {
            variable(name): (type, VECTORS.get(type, {}).get(variable(name)))
            for name, type in self.types.items()
        }

    def build(self):
        """Through a `Builder`, with guards as its arguments and blocks."""
        builder, written, labels = (
            ptxasm.Builder(),
            set(map(variable, self.written)),
            itertools.count(),
        )
        values = {}
        for name, (type, count) in self.variables.items():
            declare = builder.output if name in written else builder.input
            values[name] = (builder.temp if name in self.temps else declare)(name, type, count)

        def guard(text):
            return text and (~values[text[1:]] if text[0] == "!" else values[text])

        def emit(body):
            for item in body:
                if isinstance(item, Statement):
                    builder.emit(item.source, guard=guard(item.guard))
                elif item.loops:
                    builder.place(start := builder.label(f"again{next(labels)}"))
                    emit(item.body)
                    builder.branch(start, guard=guard(item.guard))
                else:
                    with builder.guard(guard(item.guard)):
                        emit(item.body)

        emit(self.body)
        return builder.build()

    def text(self):
        labels = itertools.count()

        def lines(body):
            for item in body:
                if isinstance(item, Statement):
                    yield f"@{item.guard} {item.source}" if item.guard else item.source
                elif item.loops:
                    label = f"again{next(labels)}"
                    yield from (f"{label}:", *lines(item.body), f"@{item.guard} bra {label};")
                else:
                    yield from (f"@{item.guard} {{", *lines(item.body), "}")

        declarations = [f".reg .{self.types[name]} {name};" for name in sorted(self.temps)]
        return "\n".join([*declarations, *lines(self.body)])

    def parse(self):
        operands = {
            name: f"{type}[{count}]" if count else type
            for name, (type, count) in self.variables.items()
            if name not in self.temps
        }
        return ptxasm.asm(self.text(), types=operands)


@st.composite
def programs(draw, temps=True):
    types = {}
    vectors = VECTORS if draw(st.booleans()) else {}
    spread = draw(st.sampled_from([1, 2, 6]))  # Few names repeat; many reach ten and more operands.

    def name(type, unlike=()):
        names = [f"{type}_{i}" for i in range(spread + 1)]
        names += [f"{v}[{i}]" for v, count in vectors.get(type, {}).items() for i in range(count)]
        return declared(draw(st.sampled_from([n for n in names if n not in unlike])), type)

    def declared(chosen, type):
        types.update(dict.fromkeys(registers_of(variable(chosen), type), type))
        return chosen

    def guard():
        return draw(st.sampled_from(["", "!"])) + name("pred")

    def item(depth):
        kind = draw(
            st.sampled_from(["plain"] * 3 + ["guarded"] * 2 + ["block", "loop"] * (depth < 2))
        )
        if kind == "block":
            return Region(guard(), body(depth + 1, 3))
        if kind == "loop":
            again = guard()
            if draw(st.booleans()):
                return Region(again, body(depth + 1, 2), loops=True)
            counter = name("s32")
            step = Statement("add.s32", "{}, {}, {}", [counter, counter, name("s32")], list("wrr"))
            test = Statement(
                "setp.lt.s32", "{}, {}, {}", [again.lstrip("!"), counter, counter], list("wrr")
            )
            return Region(again, [*body(depth + 1, 2), step, test], loops=True)
        opcode, punctuation, slots = draw(st.sampled_from(INSTRUCTIONS))
        operands, directions = [], []
        # Where braces hold two registers, the first one's number among the operands.
        braces = punctuation.partition("{{")[0].count("{}") if "{{" in punctuation else None
        whole = braces is not None and vectors and draw(st.booleans())
        for index, slot in enumerate(slots.split()):
            direction, type = slot.split(":")
            if whole and index - braces in (0, 1):
                operands.append(declared(f"{type}_pair[{index - braces}]", type))
            else:
                operands.append(name(type, operands if direction == "w" else ()))
            directions.append(direction)
        return Statement(
            opcode, punctuation, operands, directions, guard() if kind == "guarded" else None
        )

    def body(depth, most):
        return [item(depth) for _ in range(draw(st.integers(1, most)))]

    statements = body(0, 5)
    program = Program({n: types[n] for n in draw(st.permutations(sorted(types)))}, statements)
    scalars = sorted(name for name in program.written if name == variable(name))
    if temps and scalars and draw(st.booleans()):
        program.temps = {draw(st.sampled_from(scalars))}
    return program


@st.composite
def built(draw, temps=True):
    """A program with its snippet, made in either way."""
    program = draw(programs(temps))
    try:
        return program, program.parse() if draw(st.booleans()) else program.build()
    except FlowError as error:
        assume("temporary" not in error.message)
        raise


def snippets():
    return built().map(lambda pair: pair[1])
