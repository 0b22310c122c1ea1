"""A fragment as a table or a picture: which thread and register hold each element."""

from __future__ import annotations

from collections import defaultdict
from colorsys import hls_to_rgb
from html import escape
from itertools import product

from ptxasm.fragments.fragment import Fragment, Place

# In pixels.
_FONT, _LETTER, _LINE, _MARGIN = 12, 7.5, 14, 8


def _holders(fragment: Fragment, name: str) -> dict[Place, list[tuple[int, str]]]:
    """For each place, its threads with their registers."""
    found = defaultdict(list)
    for thread, element in product(range(fragment.threads), range(fragment.elements)):
        register, part = divmod(element, fragment.per_register)
        suffix = f".{part}" if fragment.per_register > 1 else ""
        found[fragment.place(thread, element)].append((thread, f"{name}{register}{suffix}"))
    return found


def _caption(fragment: Fragment, name: str) -> list[str]:
    registers = f"{fragment.registers} register{'s' * (fragment.registers > 1)}"
    lines = [
        f"{name}: {fragment.rows} x {fragment.columns} elements of {fragment.bits} bits, "
        f"in {registers} of each of {fragment.threads} threads"
    ]
    if fragment.per_register > 1:
        return [*lines, f"T5 {name}0.1 is thread 5, register 0, element 1 from the low bits"]
    return [*lines, f"T5 {name}0 is thread 5, register 0"]


def as_table(fragment: Fragment, name: str) -> str:
    holders, columns = _holders(fragment, name), range(fragment.columns)
    table = [["", *map(str, columns)]]
    for row in range(fragment.rows):
        cells = (", ".join(f"T{t} {r}" for t, r in holders[row, column]) for column in columns)
        table.append([str(row), *(cell or "-" for cell in cells)])
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = ("  ".join(map(str.ljust, line, widths)).rstrip() for line in table)
    return "\n".join([*_caption(fragment, name), "", *lines])


def as_svg(fragment: Fragment, name: str, title: str) -> str:
    """Neighbouring lanes differ in hue, and thread 0 is darker."""
    holders, caption = _holders(fragment, name), [title, *_caption(fragment, name)]
    labels = {
        place: [text for thread, register in own for text in (f"T{thread}", register)]
        for place, own in holders.items()
    }
    wide = round(_LETTER * max(len(text) for own in labels.values() for text in own)) + _MARGIN
    high = _LINE * max(map(len, labels.values())) + _MARGIN // 2
    left, top = 4 * _MARGIN, _LINE * (len(caption) + 2) + _MARGIN
    width = _MARGIN + max(
        left + wide * fragment.columns, _MARGIN + round(_LETTER * max(map(len, caption)))
    )
    height = top + high * fragment.rows + _MARGIN
    parts = [f'<rect width="{width}" height="{height}" fill="white"/>']
    parts += [_text(_MARGIN, _LINE * (i + 1) + 4, line, "start") for i, line in enumerate(caption)]
    for column in range(fragment.columns):
        parts.append(_text(left + wide * column + wide // 2, top - 4, str(column)))
    for row in range(fragment.rows):
        parts.append(_text(left - 4, top + high * row + (high + _FONT) // 2 - 2, str(row), "end"))
    for (row, column), own in sorted(holders.items()):
        x, y = left + wide * column, top + high * row
        parts.append(
            f'<rect x="{x}" y="{y}" width="{wide}" height="{high}" fill="{_colour(own[0][0])}" '
            'stroke="white"/>'
        )
        for line, text in enumerate(labels[row, column], 1):
            parts.append(_text(x + wide // 2, y + _LINE * line - 1, text))
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" font-family="monospace" font-size="{_FONT}">'
    )
    return "\n".join([head, *parts, "</svg>"])


def _text(x: int, y: int, text: str, anchor: str = "middle") -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}">{escape(text)}</text>'


def _colour(thread: int) -> str:
    channels = hls_to_rgb(thread * 3 / 8 % 1, 0.87 if thread else 0.66, 0.75)
    return "#" + "".join(f"{round(255 * channel):02x}" for channel in channels)
