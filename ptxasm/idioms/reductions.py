"""Reducing the rows of a fragment."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

from ptxasm.builder.builder import Builder
from ptxasm.builder.snippet import Asm
from ptxasm.errors import OperandError
from ptxasm.flow.steps import move_opcode
from ptxasm.fragments.fragment import Fragment
from ptxasm.idioms._checks import require_choice
from ptxasm.idioms._elements import (
    COLUMN,
    ROW,
    own_lines,
    registers_for,
    require_fragment,
    snippet_of,
    unpacked,
)
from ptxasm.idioms.lanes import ALL_LANES, WARP
from ptxasm.model.op import Op
from ptxasm.model.operands import Value
from ptxasm.ops import mov, warp
from ptxasm.types import Type, b32, fits


def reduce_rows(
    fragment: Fragment,
    combine: Asm | Op | str,
    *,
    over: Literal["all", "registers", "lanes"] = "all",
) -> Asm:
    """`(values) -> reduced`: a value for each of the thread's rows, in all lanes that share it.

    `combine` makes one value of two, in any order. With `over="registers"` each thread reduces
    only its own part. `over="lanes"` takes such parts and finishes, so a loop needs no shuffle.
    """
    require_fragment(fragment)
    require_choice("over", over, ("all", "registers", "lanes"))
    pair = _as_pair(snippet_of("combine", combine))
    type = pair.results[0].type
    distances = [1 << bit for bit, step in enumerate(fragment.thread_steps) if step[COLUMN]]
    if over != "registers" and max(distances, default=0) >= WARP:
        raise OperandError(
            "several warps share each row of this fragment, and shuffles stay within one; "
            'reduce with over="registers", and go through shared memory'
        )
    rows, which = own_lines(fragment, ROW)
    b = Builder()
    shape = (type, len(rows)) if over == "lanes" else registers_for(fragment, type)
    values, reduced = b.input("values", *shape), b.output("reduced", type, len(rows))
    spare = list(b.temp("parts", type, fragment.elements.bit_length()))
    with unpacked(b, values, type, "elements", "read") as elements:
        owners = range(len(rows)) if over == "lanes" else which
        for row, total in enumerate(reduced):
            own = [value for value, owner in zip(elements, owners, strict=True) if owner == row]
            _fold(b, pair, own, total, spare)
    for distance in distances if over != "registers" else ():
        for total in reduced:
            b.emit(_exchange(type, distance)(total, spare[0]))
            b.emit(pair(total, total, spare[0]))
    return b.build()


def _as_pair(combine: Asm) -> Asm:
    """`(d, a, b)`, whether or not `combine` works in place."""
    parameters, results = combine.parameters, combine.results
    is_binary = (len(parameters), len(results)) == (2, 1)
    if not is_binary or any(o.count or not fits(o.type, results[0].type) for o in combine.operands):
        found = ", ".join(f"{o}: {o.type_name}" for o in parameters)
        made = ", ".join(f"{o}: {o.type_name}" for o in results)
        raise OperandError(
            "combine takes two values and gives one, all of one type, as `max.f32 d, a, b;` does; "
            f"this is ({found}) -> ({made})"
        )
    (result,), b = results, Builder()
    type = result.type
    if type.bits not in (16, 32, 64):
        raise OperandError(f"combine works on values of 16, 32 or 64 bits, not on {type}")
    total = b.output("d", type)
    given = {name: b.input(own, type) for name, own in zip(parameters, "ab", strict=True)}
    if result in given:
        b.emit(f"{move_opcode(type)} {total}, {given[result]};")
    b.emit(combine(**{**given, result: total}))
    return b.build()


def _fold(
    b: Builder, pair: Asm, values: Sequence[Value], total: Value, spare: Sequence[Value]
) -> None:
    """In a tree, whose branches do not wait for one another."""
    if len(values) == 1:
        return b.emit(f"{move_opcode(total.type)} {total}, {values[0]};")
    middle, halves = len(values) // 2, []
    for part, into in (values[:middle], total), (values[middle:], spare[0]):
        if len(part) > 1:
            _fold(b, pair, part, into, spare[1:])
        halves.append(into if len(part) > 1 else part[0])
    b.emit(pair(total, *halves))


def _exchange(type: Type, distance: int) -> Asm:
    """`(own) -> other`: the value of the lane whose number differs by the bit `distance`."""
    b = Builder()
    own, other = b.input("own", type), b.output("other", type)
    shuffle, words = warp.Shfl(mode="bfly"), b.temp("words", b32, 2)
    if type.bits == 32:
        b.emit(shuffle(other, own, distance, WARP - 1, ALL_LANES))
    elif type.bits == 64:
        b.emit(mov.Unpack(type="b64")(words, own))
        for word in words:
            b.emit(shuffle(word, word, distance, WARP - 1, ALL_LANES))
        b.emit(mov.Pack(type="b64")(other, words))
    else:
        b.emit(mov.Pack(type="b32")(words[0], [own, own]))
        b.emit(shuffle(words[0], words[0], distance, WARP - 1, ALL_LANES))
        b.emit(mov.Unpack(type="b32")([other, b.temp("twin", type)], words[0]))
    return b.build()
