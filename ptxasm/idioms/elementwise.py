"""Work on each element of a fragment, by its row and column."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from numbers import Real

from ptxasm.builder.builder import Builder
from ptxasm.builder.snippet import Asm
from ptxasm.builder.stating import Names, in_order, split_names
from ptxasm.builder.wrapping import as_declared, declare_like
from ptxasm.dialects.names import unused_name
from ptxasm.errors import OperandError
from ptxasm.fragments.fragment import Fragment
from ptxasm.idioms._checks import require_choice, require_instance
from ptxasm.idioms._elements import (
    COLUMN,
    ROW,
    first_place,
    own_lines,
    registers_for,
    require_fragment,
    snippet_of,
    unpacked,
)
from ptxasm.model.arguments import check_names
from ptxasm.model.op import Op
from ptxasm.model.operands import Value
from ptxasm.ops import compare, integer, mov
from ptxasm.types import Type, f32, imm, pred, s32, type_named

_BOUNDS = "rows", "columns", "diagonal"


def coordinates(fragment: Fragment, *, distinct: bool = False) -> Asm:
    """`() -> (rows, columns)`: where each of this thread's elements lies in the matrix.

    With `distinct`, each of its rows and columns comes once, in rising order. That is the order of
    all operands and results that have a value for each row or column.
    """
    require_fragment(fragment, is_shared=True)
    require_choice("distinct", distinct, (False, True))
    b = Builder()
    first = b.temp("first", s32, 2)
    b.emit(first_place(fragment)(*first))
    for axis, name in enumerate(("rows", "columns")):
        lines, which = own_lines(fragment, axis)
        offsets = lines if distinct else [lines[index] for index in which]
        for result, offset in zip(b.output(name, s32, len(offsets)), offsets, strict=True):
            b.emit(integer.Add(type="s32")(result, first[axis], offset))
    return b.build()


def map_elements(
    fragment: Fragment,
    what: Asm | Op | str,
    *,
    per_row: Names = (),
    per_column: Names = (),
    scalars: Names = (),
) -> Asm:
    """`what`, run on each element. It keeps its operands, which become vectors of elements.

    An input that `per_row` or `per_column` names has a value for each of the thread's own rows or
    columns instead, and one of `scalars` stays as it is.
    """
    require_fragment(fragment)
    snippet = snippet_of("what", what)
    kinds = _kinds(snippet, per_row=per_row, per_column=per_column, scalars=scalars)
    b = Builder()
    given: dict[str, Sequence[Value]] = {}
    with ExitStack() as packing:
        for operand in as_declared(snippet):
            if (kind := kinds.get(operand)) == "scalars":
                given[operand] = [declare_like(b, operand)] * fragment.elements
            elif kind:
                lines, which = own_lines(fragment, ROW if kind == "per_row" else COLUMN)
                values = declare_like(b, operand, len(lines))
                given[operand] = [values[index] for index in which]
            else:
                declare = b.input if operand.direction == "read" else b.output
                registers = declare(operand, *registers_for(fragment, operand.type))
                name = unused_name(f"{operand}_{len(given)}", snippet.operands)
                elements = unpacked(b, registers, operand.type, name, operand.direction)
                given[operand] = packing.enter_context(elements)
        for element in range(fragment.elements):
            b.emit(snippet(**{name: values[element] for name, values in given.items()}))
    return in_order(b.build(), snippet.operands)


def map_rows(fragment: Fragment, what: Asm | Op | str, *, scalars: Names = ()) -> Asm:
    """`what`, run on each of the thread's rows. Its operands, but for `scalars`, become vectors.

    Each thread that has a part of a row runs it for that row.
    """
    require_fragment(fragment)
    snippet = snippet_of("what", what)
    kinds, rows = _kinds(snippet, scalars=scalars), len(own_lines(fragment, ROW)[0])
    b = Builder()
    given = {o: declare_like(b, o, None if o in kinds else rows) for o in as_declared(snippet)}
    for row in range(rows):
        b.emit(snippet(**{o: value if o in kinds else value[row] for o, value in given.items()}))
    return in_order(b.build(), snippet.operands)


def _kinds(snippet: Asm, **options: Names) -> Mapping[str, str]:
    """The option that names each operand."""
    kinds: dict[str, str] = {}
    for option, names in options.items():
        check_names("the snippet", listed := split_names(option, names), snippet.operands)
        for name in listed:
            if name in snippet.results:
                raise OperandError(
                    f"{name} is written, so it cannot be in {option}; "
                    "to combine the elements of a row, use reduce_rows"
                )
            if kinds.setdefault(name, option) != option:
                raise OperandError(f"{name} is in both {kinds[name]} and {option}; choose one")
    for operand in snippet.operands:
        if (operand.count or operand.type is imm) and kinds.get(operand) != "scalars":
            raise OperandError(
                f"{operand} is {operand.type_name}, which cannot have a value for each element or "
                "row; use single registers, or name it in scalars if it is only read"
            )
    return kinds


def mask_elements(fragment: Fragment, fill: float, bounds: Names, type: Type | str = f32) -> Asm:
    """`(values, *bounds) -> values`: put `fill` in the elements that are out of bounds.

    `bounds` names the further parameters, which are signed. An element stays if its row is below
    `rows`, its column below `columns`, and its column minus its row at most `diagonal`.
    """
    require_fragment(fragment)
    require_instance("fill", fill, Real)
    names, type = split_names("bounds", bounds), type_named(type)
    require_choice("type", type.name, ("f32", "f64", "f16", "bf16", "s32", "u32"))
    for name in names or ("",):
        require_choice("each of bounds", name, _BOUNDS)
    b = Builder()
    values = b.output("values", *registers_for(fragment, type))
    given = {name: b.input(name, s32) for name in names}
    rows, columns = own_lines(fragment, ROW)[0], own_lines(fragment, COLUMN)[0]
    ends = b.temp("ends", s32, len(rows))
    _find_ends(b, fragment, given, dict(zip(rows, ends, strict=True)))
    each = map_elements(
        fragment, _fill_from_end(type), per_row="end", per_column="column", scalars="fill"
    )
    b.emit(each(value=values, end=ends, column=columns, fill=fill))
    return b.build()


def _find_ends(
    b: Builder, fragment: Fragment, bounds: Mapping[str, Value], ends: Mapping[int, Value]
) -> None:
    """Each row's first masked column, less the thread's own: an element then costs one test."""
    row, column, width, corner, at = b.temp("numbers", s32, 5)
    add, least, most = (op(type="s32") for op in (integer.Add, integer.Min, integer.Max))
    b.emit(first_place(fragment)(row, column))
    # Bounds are clamped first, so that no sum overflows.
    b.emit(most(width, bounds.get("columns", fragment.columns), 0))
    if "diagonal" in bounds:
        b.emit(least(corner, bounds["diagonal"], fragment.columns))
        b.emit(most(corner, corner, -fragment.rows))
        b.emit(add(corner, corner, row))
    is_inside = b.temp("is_inside", pred)
    for offset, end in ends.items():
        b.emit(mov.Mov(type="s32")(end, width))
        if "diagonal" in bounds:
            b.emit(add(at, corner, offset + 1))
            b.emit(least(end, end, at))
        if "rows" in bounds:
            b.emit(add(at, row, offset))
            b.emit(compare.Setp(cmp_op="lt", type="s32")(is_inside, at, bounds["rows"]))
            b.emit(compare.Selp(type="s32")(end, end, 0, is_inside))
        b.emit(integer.Sub(type="s32")(end, end, column))


def _fill_from_end(type: Type) -> Asm:
    b = Builder()
    value, stays = b.output("value", type), b.temp("stays", pred)
    b.emit(
        compare.Setp(cmp_op="gt", type="s32")(stays, b.input("end", s32), b.input("column", s32))
    )
    b.emit(f"selp.{type.register} {value}, {value}, {b.input('fill', type)}, {stays};")
    return b.build()
