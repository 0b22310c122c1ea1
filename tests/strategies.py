"""Random programs, as plain data that an oracle can read, and the snippets built from them."""

from __future__ import annotations

import itertools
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
    ("st.global.v2.s32", "[{}], {{{}, {}}}", "r:u64 r:s32 r:s32"),
    ("mbarrier.init.b64", "[{}], {}", "r:u64 r:s32"),
]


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


@dataclass
class Region:
    """Statements under one guard, or with `loops` a body that repeats while the guard holds."""

    guard: str
    body: list
    loops: bool = False


@dataclass
class Program:
    #: Each name with its type, in the order of declaration. A guard may have `!` before its name.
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
        return {name for name, direction in pairs if direction == "w"}

    def build(self):
        """Through a `Builder`, with guards as its arguments and blocks."""
        builder, written, labels = ptxasm.Builder(), self.written, itertools.count()
        values = {}
        for name, type in self.types.items():
            declare = builder.output if name in written else builder.input
            values[name] = (builder.temp if name in self.temps else declare)(name, type)

        def guard(text):
            return text and (~values[text[1:]] if text[0] == "!" else values[text])

        def emit(body):
            for item in body:
                if isinstance(item, Statement):
                    builder.emit(item.text, guard=guard(item.guard))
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
                    yield f"@{item.guard} {item.text}" if item.guard else item.text
                elif item.loops:
                    label = f"again{next(labels)}"
                    yield from (f"{label}:", *lines(item.body), f"@{item.guard} bra {label};")
                else:
                    yield from (f"@{item.guard} {{", *lines(item.body), "}")

        declarations = [f".reg .{self.types[name]} {name};" for name in sorted(self.temps)]
        return "\n".join([*declarations, *lines(self.body)])

    def parse(self):
        operands = {name: type for name, type in self.types.items() if name not in self.temps}
        return ptxasm.asm(self.text(), types=operands)


@st.composite
def programs(draw, temps=True):
    types = {}
    spread = draw(st.sampled_from([1, 2, 6]))  # Few names repeat; many reach ten and more operands.

    def name(type, unlike=()):
        free = [n for i in range(spread + 1) if (n := f"{type}_{i}") not in unlike]
        types[chosen := draw(st.sampled_from(free))] = type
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
        for slot in slots.split():
            direction, type = slot.split(":")
            operands.append(name(type, operands if direction == "w" else ()))
            directions.append(direction)
        return Statement(
            opcode, punctuation, operands, directions, guard() if kind == "guarded" else None
        )

    def body(depth, most):
        return [item(depth) for _ in range(draw(st.integers(1, most)))]

    statements = body(0, 5)
    program = Program({n: types[n] for n in draw(st.permutations(sorted(types)))}, statements)
    if temps and program.written and draw(st.booleans()):
        program.temps = {draw(st.sampled_from(sorted(program.written)))}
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
