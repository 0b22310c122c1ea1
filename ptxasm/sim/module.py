"""A PTX module's directives: its variables, its functions, and where their lines come from."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from math import prod
from pathlib import PurePath
from typing import NamedTuple

from ptxasm import limits
from ptxasm.errors import LimitError, ParseError, PtxError, shown
from ptxasm.types import Type, type_named

_ALIGNMENT = 1 << 24
_NAME = r"[A-Za-z_$%][\w$]*"
_LINKAGE = r"(?:\.(?:visible|extern|weak|common)\s+)*"
_ATTRIBUTE = r"(?:\.attribute\s*\((?:[^()]|\([^()]*\))*\)\s*)?"
# Comments, and the directives that end with their line.
_NOISE = re.compile(r'^[ \t]*\.(loc|file)\s[^\n]*|"[^"\n]*"|//[^\n]*|/\*.*?\*/', re.M | re.S)
_LOCATION = re.compile(r"\.loc\s+(\d+)\s+(\d+)\s+(\d+)(?:.*inlined_at\s+(\d+)\s+(\d+)\s+(\d+))?")
_TOP_LEVEL = re.compile(
    rf"""\.target\s+\w+(?:\s*,\s*\w+)*|\.address_size\s+(?P<bits>\d+)
    |\.version\s+\S+|\.section\s+\S+\s*\{{[^}}]*\}}|\.(?:pragma|alias)\s[^;]*;
    |{_LINKAGE}\.(?P<kind>entry|func)\b\s*{_ATTRIBUTE}(?:\((?P<results>[^)]*)\))?\s*(?P<name>{_NAME})
        \s*(?:\((?P<parameters>[^)]*)\))?(?P<options>(?:\.pragma[^;]*;|[^{{;])*)(?P<opens>[{{;])
    |(?P<variable>{_LINKAGE}\.(?:global|const|shared)\b[^;]*);""",
    re.VERBOSE,
)
_VARIABLE = re.compile(
    rf"""\s*(?P<linkage>{_LINKAGE})\.(?P<space>global|const|shared|local|param)\s*{_ATTRIBUTE}
    (?P<words>(?:\.align\s+\d+\s*|\.\w+\s*)+)(?P<names>[^=]+?)\s*(?:=(?P<values>.*))?""",
    re.VERBOSE | re.S,
)
#: The file and line of an instruction, and those of the outermost call that inlined it.
_Chain = list[tuple[str, ...]]


class Storage(NamedTuple):
    """A variable or a parameter."""

    name: str
    space: str
    type: Type
    #: In bytes. It is 0 for the shared memory whose size a launch gives.
    size: int
    alignment: int
    #: The spelling of each element's first value.
    values: tuple[str, ...] = ()

    def tagged(self, *tags: object) -> "Storage":
        """With a name that no variable of another scope has. `untagged` takes that back."""
        return self._replace(name=f"{self.name}#{tags}")


def untagged(name: str) -> str:
    return name.partition("#")[0]


class Routine(NamedTuple):
    """A kernel or a device function."""

    name: str
    is_kernel: bool
    #: With the results first.
    parameters: list[Storage]
    #: The directives before its body.
    options: str
    #: Where its body lies in the module. None for a function that is only declared.
    body: slice | None

    def option(self, name: str) -> tuple[int, ...] | None:
        match = re.search(rf"\.{name}\s+(\d+(?:\s*,\s*\d+)*)", self.options)
        return match and tuple(map(int, match[1].split(",")))

    @property
    def most_registers(self) -> int:
        """Of a thread at its start, or 0 if ptxas cannot tell. Each SM has four equal files."""
        threads = self.option("maxntid") or self.option("reqntid") or (0,)
        warps = -(-prod(threads) // 32) * (self.option("minnctapersm") or (0,))[0]
        if stated := self.option("maxnreg"):
            return stated[0] + -stated[0] % 8
        return warps and 512 // -(-warps // 4) // 8 * 8


class Module:
    """`text` is the source with blanks for all that the parser is not to see."""

    def __init__(self, source: str) -> None:
        if not isinstance(source, str):
            raise ParseError(f"a module is PTX text, not {shown(source)}")
        if len(source) > limits.FILE_LENGTH:
            raise LimitError(f"a module has at most {limits.FILE_LENGTH} characters")
        self.source = source
        self.routines: dict[str, Routine] = {}
        self.variables: dict[str, Storage] = {}
        #: The stand-in for each name that is longer than the parser takes.
        self.shortened: dict[str, str] = {}
        self._files: dict[str, str] = {}
        #: Where each `.loc` stands, and what it says.
        self._starts: list[int] = []
        self._chains: list[_Chain] = []
        #: The last chain of each file, line and column: `inlined_at` names that one.
        self._latest: dict[tuple[str, ...], _Chain] = {}
        text = _NOISE.sub(self._blanked, source.replace("\ufeff", " ").rstrip("\0"))
        self.text = re.sub(rf"(?<![\w$])[\w$]{{{limits.TOKEN_LENGTH - 8},}}", self._short, text)
        at = 0
        while item := re.compile(r"\S").search(self.text, at):
            try:
                at = self._read_item(item.start())
            except PtxError as error:
                raise self.located(error, item.start()) from None

    def pointed_to(self) -> list[str]:
        """The functions whose address is taken: no `(` follows them, as it does in a call."""
        functions = [name for name, own in self.routines.items() if own.body and not own.is_kernel]
        named = functions and {*re.findall(rf"(?<![\w$])({_NAME})(?![\w$]|[\s,]*\()", self.text)}
        return [name for name in functions if name in named]

    def located(self, error: PtxError, offset: int) -> PtxError:
        error.text, error.offset = self.source, offset
        return error

    def place_of(self, offset: int) -> str:
        """A line of the user's source, and the outermost call if it was inlined, or of the PTX."""
        own = f"line {self.source.count(chr(10), 0, offset) + 1} of the PTX"
        if not (index := bisect_right(self._starts, offset)):
            return own
        lines = (f"{self._files.get(file, '?')}:{line}" for file, line in self._chains[index - 1])
        return ", called from ".join(dict.fromkeys(lines)) or own

    def _blanked(self, match: re.Match[str]) -> str:
        text = match[0]
        if match[1] == "file" and (file := re.search(r'(\d+)\s+"([^"]*)"(?:\s+"([^"]*)")?', text)):
            self._files[file[1]] = str(PurePath(file[2], file[3] or ""))
        elif match[1] == "loc" and (location := _LOCATION.search(text)):
            self._note_location(match.start(), location.groups()[:3], location.groups()[3:])
        return text if text[0] == '"' else " " * len(text)

    def _note_location(self, at: int, own: tuple[str, ...], call: tuple[str, ...]) -> None:
        calls = self._latest.get(call, [call[:2]]) if call[0] else []
        chain = [place for place in (own[:2], *calls) if place[1] != "0"]
        self._latest[own] = chain[:1] + chain[-1:]
        self._starts.append(at)
        self._chains.append(self._latest[own])

    def _short(self, match: re.Match[str]) -> str:
        name = self.shortened.setdefault(match[0], f"{match[0][:100]}${len(self.shortened)}")
        return name.ljust(len(match[0]))

    def _read_item(self, at: int) -> int:
        """Returns where the next one starts."""
        if not (match := _TOP_LEVEL.match(self.text, at)):
            raise ParseError("expected a module's directive, a variable or a function")
        if match["bits"] not in (None, "64"):
            raise ParseError("only .address_size 64 is taken")
        if match["variable"]:
            self.variables.update((own.name, own) for own in declared(match["variable"]))
        body = slice(match.end(), self._closing(match.end())) if match["opens"] == "{" else None
        if (name := match["name"]) and (body or name not in self.routines):
            if name in self.routines and self.routines[name].body:
                raise ParseError(f"{name} is defined twice")
            texts = f"{match['results'] or ''},{match['parameters'] or ''}".split(",")
            formal = [own for text in texts if body and text.strip() for own in declared(text)]
            if any(own.space != "param" for own in formal):
                raise ParseError(f"each parameter of {name} is a .param")
            is_kernel = match["kind"] == "entry"
            self.routines[name] = Routine(name, is_kernel, formal, match["options"], body)
        return body.stop + 1 if body else match.end()

    def _closing(self, start: int) -> int:
        depth = 1
        for brace in re.compile(r"[{}]").finditer(self.text, start):
            depth += 1 if brace[0] == "{" else -1
            if not depth:
                return brace.start()
        raise ParseError("this function's { is never closed")


def declared(text: str) -> Iterator[Storage]:
    """The variables of one declaration, such as `.shared .align 16 .b8 tile[4096]`."""
    if not (match := _VARIABLE.fullmatch(text.rstrip())):
        raise ParseError(f"expected a variable or a .param, but found {shown(text.strip())}")
    # After `.ptr`, an alignment is that of what the parameter points to.
    words = re.findall(r"\.(align(?:\s+\d{1,12})?|\w+)", match["words"].partition(".ptr")[0])
    alignment = next((int(word[5:] or 0) for word in words if word.startswith("align")), None)
    if alignment is not None and (alignment.bit_count() != 1 or alignment > _ALIGNMENT):
        raise ParseError(f".align takes a power of two, up to {_ALIGNMENT}")
    lanes = next((int(word[1]) for word in words if word in ("v2", "v4")), 1)
    type = type_named(next((w for w in words if not re.match(r"align|v\d", w)), "nothing"))
    size = max(type.bits // 8, 1) * lanes
    values = tuple(filter(None, re.sub(r"[{}\s]", "", match["values"] or "").split(",")))
    for spelled in match["names"].split(","):
        if not (named := re.fullmatch(rf"\s*({_NAME})\s*((?:\[\s*\d{{0,12}}\s*\]\s*)*)", spelled)):
            raise ParseError(f"{shown(spelled.strip())} is not a variable's name")
        counts = [int(n or len(values)) for n in re.findall(r"\[\s*(\d*)\s*\]", named[2])]
        if (total := size * prod(counts)) > limits.FILE_LENGTH:
            raise LimitError(f"a variable has at most {limits.FILE_LENGTH} bytes")
        if ".extern" in match["linkage"] and match["space"] != "shared":
            total = 0  # Its bytes are in another module.
        yield Storage(named[1], match["space"], type, total, alignment or size, values)
