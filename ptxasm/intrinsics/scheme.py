"""How a family declares its intrinsics: one scheme of names for each op class and signature."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple

from ptxasm.model import Op
from ptxasm.model.operands import Operand
from ptxasm.targets import ANY, Needs

Fields = Mapping[str, object]

#: NVVM's number for each state space. None is generic.
SPACES = {
    None: 0, "generic": 0, "global": 1, "shared": 3, "shared::cta": 3, "const": 4, "local": 5,
    "shared::cluster": 7, "param": 101,
}  # fmt: skip


class Flag(NamedTuple):
    """A constant argument that chooses qualifiers. Its value is an index into `choices`."""

    type: str
    choices: Sequence[Fields]


def flag(field: str, type: str = "i1", values: Sequence[object] = (False, True)) -> dict[str, Flag]:
    """A flag that sets one field, and has its name."""
    return {field: Flag(type, [{field: value} for value in values])}


class Scheme(NamedTuple):
    """What the intrinsics of one pattern of names have in common."""

    cls: type[Op]
    #: Slots and flags in the intrinsic's order. `slot:type` gives an LLVM type other than the
    #: slot's own, which is also how to declare an argument that some forms do not use.
    arguments: str = ""
    results: str = ""
    flags: Mapping[str, Flag] = {}
    #: Operands that the name stands for.
    fixed: Mapping[str, Operand] = {}
    #: What an argument is where the instruction leaves its operand out.
    implied: Mapping[str, int] = {}
    #: The spaces that a suffix such as `.p3` can choose.
    spaces: Sequence[str | None] = ()
    #: Whether an op may give it as its intrinsic. Older names and those of libNVVM are only read.
    exported: bool = True
    #: What LLVM needs to lower it, where that is more than the instruction needs.
    needs: Needs = ANY

    def named(self, pattern: str, **fields: Any) -> Iterator[Entry]:
        """An entry for each name that `pattern` can spell. Some may have no legal instruction.

        `{field}` runs over a tuple of values, a dict from spellings to values, or the field's whole
        domain. Other fields have the value given, or else their default.
        """
        holes = re.findall(r"\{(\w+)\}", pattern)
        spellings = [
            _spellings(hole, fields.get(hole) or tuple(self.cls.declaration.domains[hole]))
            for hole in holes
        ]
        template = re.sub(r"\{\w+\}", "{}", pattern)
        for chosen in product(*spellings):
            words = template.format(*[spelling for spelling, _ in chosen]).split(".")
            values = {hole: value for hole, (_, value) in zip(holes, chosen, strict=True)}
            yield Entry(".".join(filter(None, words)), self, {**fields, **values})


def _spellings(field: str, values: Any) -> list[tuple[str, object]]:
    if isinstance(values, dict):
        return list(values.items())
    return [
        (field if value is True else re.sub("::|_", ".", str(value or "")), value)
        for value in values
    ]


class Entry(NamedTuple):
    """One intrinsic. Where several share a name, reading it gives the first."""

    #: Without `llvm.nvvm.` and without a suffix for the pointer's type.
    name: str
    scheme: Scheme
    fields: Fields

    def fields_with(self, flags: Mapping[str, int]) -> dict[str, object]:
        """The op's fields for these values of the flags. One that is not given is 0."""
        fields = dict(self.fields)
        for name, flag in self.scheme.flags.items():
            fields.update(flag.choices[flags.get(name, 0)])
        return fields
