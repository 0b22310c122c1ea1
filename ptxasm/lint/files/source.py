"""What the readers find in a file, and the files themselves."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from ptxasm import limits
from ptxasm.errors import LimitError, ParseError, PtxError
from ptxasm.lint.findings import Position

CPP_SUFFIXES = (
    ".cu", ".cuh", ".h", ".hh", ".hpp", ".hxx", ".inl", ".ipp", ".c", ".cc", ".cpp", ".cxx",
)  # fmt: skip


class InlineAsm(NamedTuple):
    """An asm statement or call."""

    line: int
    dialect: str
    template: str
    constraints: str
    side_effects: bool
    #: The `n` operands whose values are in the source, under the names that `lift` gives them.
    constants: Mapping[str, int]
    #: Offsets in the template, each with the line of the file that the text from there on is in.
    template_lines: Sequence[tuple[int, int]] = ()
    operand_lines: Sequence[int] = ()
    #: The width of each operand's value, or 0 where that is not known.
    value_bits: Sequence[int] = ()

    def line_of(self, place: Position) -> int:
        if place.offset is not None and self.template_lines:
            after = bisect_right(self.template_lines, place.offset, key=lambda piece: piece[0])
            return self.template_lines[after - 1][1]
        if place.operand is not None and place.operand < len(self.operand_lines):
            return self.operand_lines[place.operand]
        return self.line


class IntrinsicCall(NamedTuple):
    line: int
    name: str
    #: The arguments that are integer constants, by position.
    constants: Mapping[int, int]
    #: The type of each argument, as LLVM spells it.
    types: Sequence[str]


class Skipped(NamedTuple):
    """An asm statement whose text only the preprocessor knows."""

    line: int


def broken(path: Path, line: int | str, cause: str) -> ParseError:
    return ParseError(f"{path}:{line}: {cause}")


def parser_module(name: str) -> Any:
    try:
        return import_module(name)
    except ImportError:
        raise PtxError(f"reading files takes {name}; run pip install 'ptxasm[import]'") from None


def source_files(paths: Iterable[Path]) -> Iterator[Path]:
    """The paths, with each directory replaced by the LLVM IR and C++ files below it."""
    suffixes = (".ll", *CPP_SUFFIXES)
    for path in paths:
        if not path.is_dir():
            yield path
        elif found := [p for p in path.rglob("*") if p.suffix.lower() in suffixes and p.is_file()]:
            yield from sorted(found)
        else:
            raise PtxError(f"{path}: there is no LLVM IR or CUDA C++ file in this directory")


def read_source(path: Path) -> str:
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            text = file.read(limits.FILE_LENGTH + 1)
    except OSError as error:
        raise PtxError(f"{path}: {error.strerror}") from None
    if len(text) > limits.FILE_LENGTH:
        raise LimitError(f"{path}: a file has at most {limits.FILE_LENGTH} characters")
    if (at := text.find("\0")) >= 0:
        line = text.count("\n", 0, at) + 1
        raise broken(path, line, "this is binary or UTF-16; save it as UTF-8 text")
    return text
