"""Where a program's variables lie, and what they hold at the start."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence

import numpy as np

from ptxasm.model.numbers import content
from ptxasm.sim.memory import LOCAL_MARK, WINDOW_BITS, WINDOWS, GlobalMemory, Region
from ptxasm.sim.module import Storage
from ptxasm.sim.program import Program
from ptxasm.sim.semantics import Array
from ptxasm.text.expressions import parse_constant
from ptxasm.text.tokens import Tokens

#: The system keeps the start of shared memory for itself.
_SHARED_START = 1024
#: Bytes between two shared variables that belong to neither, so that an overrun shows.
_GAP = 16


class Segment:
    """Variables side by side."""

    def __init__(self, name: str, start: int = 0, gap: int = 0) -> None:
        self.name, self.start, self.size, self._gap = name, start, start, gap
        self.spans: dict[str, range] = {}

    def add(self, name: str, size: int, alignment: int) -> int:
        start = -(-(self.size + self._gap * bool(self.spans)) // alignment) * alignment
        self.spans[name], self.size = range(start, start + size), start + size
        return start

    def describe(self, offset: int) -> str:
        names = (f" (byte {offset - s.start} of {n})" for n, s in self.spans.items() if offset in s)
        return f"{self.name} memory at {offset:#x}{next(names, '')}"

    def belongs(self) -> Array:
        belongs = np.zeros(self.size, bool)
        for span in self.spans.values():
            belongs[span.start : span.stop] = True
        return belongs


class Variables:
    """`addresses` has each variable's address in its own space."""

    def __init__(
        self,
        program: Program,
        memory: GlobalMemory,
        shared_bytes: int = 0,
        find: Callable[[str], Storage | None] = lambda name: None,
    ) -> None:
        self.shared, self.local = Segment("shared", _SHARED_START, _GAP), Segment("local")
        self.const, self.param = Segment("const"), Segment("param")
        self.addresses = {name: at for at, name in enumerate(program.functions, 1)}
        self.spaces: dict[str, str] = {}
        self.dynamic_bytes = shared_bytes
        variables = {v.name: v for v in (*program.parameters, *program.variables.values())}
        pending = list(variables.values())
        for variable in pending:  # A first value can name another variable.
            for name in re.findall(r"(?<!\w)[A-Za-z_$][\w$]*", " ".join(variable.values)):
                if name not in variables and (found := find(name)):
                    pending.append(variables.setdefault(name, found))
        regions: dict[str, Region] = {}
        dynamic = [v for v in pending if v.space == "shared" and not v.size]
        for variable in pending:
            name, self.spaces[variable.name] = variable.name, variable.space
            if variable.space == "global":
                regions[name] = allocation = memory.allocate(name, variable.size)
                self.addresses[name] = allocation.address
            elif variable not in dynamic:
                start = getattr(self, variable.space).add(name, variable.size, variable.alignment)
                self.addresses[name] = start + LOCAL_MARK * (variable.space == "local")
        if dynamic or shared_bytes:
            alignment = max([16, *(variable.alignment for variable in dynamic)])
            start = self.shared.add("the dynamic part", shared_bytes, alignment)
            self.addresses.update((variable.name, start) for variable in dynamic)
        self.regions = {
            space.name: Region(space.size, space.describe, is_shared=False)
            for space in (self.const, self.param)
        }
        for variable in pending:
            if variable.space in ("global", "const"):
                region = regions.get(variable.name) or self.regions["const"]
                start = 0 if variable.space == "global" else self.addresses[variable.name]
                self.fill(region, start, self._first_value(variable))
        for region in self.regions.values():
            region.is_writable = False
        self.shared_belongs = self.shared.belongs() if len(self.shared.spans) > 1 else None

    @staticmethod
    def fill(region: Region, start: int, data: bytes) -> None:
        region.data[start : start + len(data)] = np.frombuffer(data, np.uint8)

    def _first_value(self, variable: Storage) -> bytes:
        size = variable.type.bits // 8
        numbers: Sequence[int] = [self._number(value, variable) for value in variable.values]
        data = b"".join((number % (1 << 8 * size)).to_bytes(size, "little") for number in numbers)
        return data[: variable.size].ljust(variable.size, b"\0")

    def _number(self, text: str, variable: Storage) -> int:
        if text.isdigit() and text[0] != "0":
            return int(text)
        if masked := re.fullmatch(r"0[xX]([fF]{2}0*)\((.*)\)", text):
            return self._number(masked[2], variable) >> 4 * (len(masked[1]) - 2) & 0xFF
        if not (named := re.fullmatch(r"(generic\()?([A-Za-z_$][\w$]*)\)?(?:\+(\d+))?", text)):
            return content(parse_constant(Tokens(text), {}, set()), variable.type)
        if named[2] not in self.addresses:
            return 0  # A kernel, or a function of another module.
        window = WINDOWS.get(self.spaces.get(named[2], ""), 0) * bool(named[1])
        return (window << WINDOW_BITS) + self.addresses[named[2]] + int(named[3] or 0)
