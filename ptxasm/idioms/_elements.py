"""What the idioms over fragments share: a thread's own rows and columns, and packed elements."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from ptxasm.builder.builder import Builder
from ptxasm.builder.snippet import Asm
from ptxasm.errors import OperandError, shown
from ptxasm.fragments.fragment import Fragment
from ptxasm.idioms._checks import require_instance
from ptxasm.idioms.lanes import WARP, thread_index
from ptxasm.model.op import Op
from ptxasm.model.operands import Value
from ptxasm.ops import bits, integer, mov, sreg
from ptxasm.text.reader import asm
from ptxasm.types import Type, b32, bf16, bf16x2, f16, f16x2, s32, u32

ROW, COLUMN = 0, 1
_PAIRS = {f16: f16x2, bf16: bf16x2}


def snippet_of(name: str, what: Asm | Op | str) -> Asm:
    require_instance(name, what, Asm, Op, str)
    return what if isinstance(what, Asm) else asm(what) if isinstance(what, str) else what.asm()


def require_fragment(fragment: Fragment, *, is_shared: bool = False) -> None:
    """With `is_shared`, a place may have several holders."""
    if not isinstance(fragment, Fragment):
        raise OperandError(
            f'fragment is a Fragment, such as fragments_of(op)["d"], not {shown(fragment)}'
        )
    if any(all(step) for step in fragment.thread_steps):
        raise OperandError("each step of a fragment's threads goes either down or across")
    if not is_shared and fragment.threads * fragment.elements > fragment.rows * fragment.columns:
        raise OperandError(
            "this fragment holds each place more than once, as metadata and scales do; "
            "only `coordinates` takes it"
        )


def own_lines(fragment: Fragment, axis: int) -> tuple[list[int], list[int]]:
    """Thread 0's rows or columns in rising order, and for each element which of them it is in."""
    lines = [fragment.place(0, element)[axis] for element in range(fragment.elements)]
    distinct = sorted(set(lines))
    return distinct, [distinct.index(line) for line in lines]


def first_place(fragment: Fragment) -> Asm:
    """`() -> (row, column)`: how far this thread's elements are from those of thread 0."""
    b = Builder()
    place = b.output("row", s32), b.output("column", s32)
    thread, field = b.temp("thread", u32), b.temp("field", u32)
    if fragment.threads > WARP:
        b.emit(thread_index()(thread))
    else:
        b.emit(mov.Mov(type="u32")(thread, sreg.laneid))
    for axis, total in enumerate(place):
        b.emit(mov.Mov(type="s32")(total, 0))
        steps, bit = [step[axis] for step in fragment.thread_steps], 0
        while bit < len(steps):  # Steps that double are one field of the thread's number.
            width = 1
            while steps[bit + width : bit + width + 1] == [steps[bit] << width]:
                width += 1
            if steps[bit]:
                b.emit(bits.Bfe(type="u32")(field, thread, bit, width))
                b.emit(integer.Mad(type="s32")(total, field, steps[bit], total))
            bit += width
    return b.build()


def registers_for(fragment: Fragment, type: Type) -> tuple[Type, int]:
    """The type and count of a vector of elements. Those as narrow as the fragment's are packed."""
    if type.bits == fragment.bits < 32:
        return _PAIRS.get(type, b32), fragment.registers
    if fragment.bits < 32 and type.bits == 32 and type.kind in ("half", "packed"):
        raise OperandError(
            f"a {type} is a whole register, but each element is worked on alone; "
            f"write the snippet for one value of {fragment.bits} bits"
        )
    return type, fragment.elements


@contextmanager
def unpacked(
    b: Builder, registers: Value, type: Type, name: str, direction: str
) -> Iterator[Sequence[Value]]:
    """The elements in `registers`, one by one. `name` is free for a temporary."""
    share = registers.type.bits // type.bits
    if share == 1:
        yield list(registers)
        return
    elements = b.temp(name, type, share * len(registers))
    words = [(word, elements[share * i : share * (i + 1)]) for i, word in enumerate(registers)]
    for word, parts in words if direction != "write" else ():
        b.emit(mov.Unpack(type="b32", count=share)(parts, word))
    yield list(elements)
    for word, parts in words if direction != "read" else ():
        b.emit(mov.Pack(type="b32", count=share)(word, parts))
