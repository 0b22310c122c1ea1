"""The address space, where a program's variables lie in it, and what they hold at the start."""

import re
from collections.abc import Sequence

from ptxasm.model.numbers import content
from ptxasm.sim.module import Storage
from ptxasm.text.expressions import parse_constant
from ptxasm.text.tokens import Tokens
from ptxasm.types import b8

#: Generic addresses are cut into windows: one for each other space, and one for each array.
WINDOW = 1 << 36
#: What `cvta` adds to an address of each space.
BASES = {s: n * WINDOW for n, s in enumerate(("global", "shared", "local", "const", "param"))}
#: The address of each space's variables. The system keeps the start of shared memory. Local memory
#: lies above any parameter, since `ld.param` reads those of a call from there.
STARTS = {"global": 5 * WINDOW, "shared": 1024, "local": 1 << 24, "const": 0, "param": 0}
#: Bits 24 and up of a shared address are the rank of its block in the cluster.
RANK_SHIFT = 24
RANK_BITS = 0xFF << RANK_SHIFT
#: Bytes between two variables that belong to neither, so that an overrun shows.
_GAPS = {"shared": 16, "global": 256, "const": 16}
_ADDRESS = re.compile(r"(?!WARP_SZ)((?:generic\()?[A-Za-z_$][\w$]*\)?)(?:\+(\d+))?")

DYNAMIC = "the dynamic part"
#: Where cooperative groups keep the barriers of a block and of the grid.
RESERVED = Storage("the reserved part", "shared", b8, 288, 16)
GRID_BARRIER = Storage("the grid's barrier", "global", b8, 8, 8)


def little_endian(number: int, bits: int) -> bytes:
    return (number % (1 << bits)).to_bytes(bits // 8, "little")


class Layout:
    """`functions` are those that a pointer can name. Their addresses are even, as C++ needs."""

    def __init__(self, variables: Sequence[Storage] = (), functions: Sequence[str] = ()) -> None:
        #: Each variable's address in its own space, and as `generic(name)`. Then its bytes from the
        #: start of that space.
        self.addresses = {name: 2 * at for at, name in enumerate(functions, 1)}
        self.spans: dict[str, dict[str, range]] = {space: {} for space in STARTS}
        self.sizes = dict.fromkeys(STARTS, 0)
        self.spaces = {variable.name: variable.space for variable in variables}
        unsized = [v for v in variables if v.space == "shared" and not v.size]
        dynamic = Storage(DYNAMIC, "shared", b8, 0, max([16, *(v.alignment for v in unsized)]))
        for variable in (*(v for v in variables if v not in unsized), dynamic):
            space, alignment = variable.space, variable.alignment
            gap = _GAPS.get(space, 0) if self.spans[space] else 0
            free = STARTS[space] + self.sizes[space] + gap
            self.addresses[variable.name] = free + -free % alignment
            start = self.addresses[variable.name] - STARTS[space]
            # A compiler may widen a load of a parameter or the like, up to its alignment.
            padding = 0 if space in ("global", "shared") else -variable.size % alignment
            self.sizes[space] = start + variable.size + padding
            self.spans[space][variable.name] = range(start, self.sizes[space])
        self.addresses.update((variable.name, self.addresses[DYNAMIC]) for variable in unsized)
        for name, address in [*self.addresses.items()]:
            self.spaces[generic := f"generic({name})"] = space = self.spaces.get(name, "global")
            self.addresses[generic] = BASES[space] + address
        self.values = {v.name: self._first_value(v) for v in variables if v.values}

    def specials(self, shared_bytes: int) -> dict[str, int]:
        """The special registers that tell of memory."""
        high, low = divmod(self.addresses.get(GRID_BARRIER.name, 0), 1 << 32)
        total = sum(map(len, self.spans["shared"].values())) + shared_bytes
        sizes = {"%dynamic_smem_size": shared_bytes, "%total_smem_size": total}
        return sizes | {"%envreg1": high, "%envreg2": low}

    def _first_value(self, variable: Storage) -> bytes:
        numbers = (self._number(value, variable) for value in variable.values)
        return b"".join(little_endian(n, variable.type.bits) for n in numbers)[: variable.size]

    def _number(self, text: str, variable: Storage) -> int:
        if text.isdigit() and text[0] != "0" and variable.type.kind != "float":
            return int(text)
        if masked := re.fullmatch(r"0[xX]([fF]{2}0*)\((.*)\)", text):
            return self._number(masked[2], variable) >> 4 * (len(masked[1]) - 2) & 0xFF
        if not (named := _ADDRESS.fullmatch(text)):
            return content(parse_constant(Tokens(text), {}, set()), variable.type)
        # A kernel, or a function of another module, has no address.
        return self.addresses.get(named[1], 0) + int(named[2] or 0)
