"""List the instructions of the catalogue."""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from fnmatch import fnmatchcase
from itertools import chain, product

from ptxasm.cli.describe import class_name, reach, syntax_of
from ptxasm.errors import PtxError, did_you_mean, shown
from ptxasm.model import Op
from ptxasm.ops import all_classes


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "pattern",
        nargs="?",
        default="",
        help="part of an opcode, a qualifier or a class name; * and ? match anything",
    )
    parser.add_argument("--target", help="only what this target has, such as sm_90a")


def run(options: argparse.Namespace) -> int:
    pattern = options.pattern.lower()
    matching = [cls for cls in all_classes() if _matches(cls, pattern)]
    if not matching:
        heads = {cls.declaration.head for cls in all_classes()}
        raise PtxError(
            f"no instruction matches {shown(options.pattern)}", did_you_mean(pattern, heads)
        )
    width = max(len(class_name(cls)) for cls in matching)
    for cls in matching:
        if (needs := reach(cls)).met_by(options.target):
            print(f"{class_name(cls):{width}}  {syntax_of(cls)}  ({needs})")
    return 0


def _matches(cls: type[Op], pattern: str) -> bool:
    """A pattern with wildcards must match a whole name. Any other may stand anywhere in it."""
    if not set("*?[").intersection(pattern):
        pattern = f"*{pattern}*"
    texts = chain((syntax_of(cls), class_name(cls)), _qualifiers(cls))
    return any(fnmatchcase(text.lower(), pattern) for text in texts)


def _qualifiers(cls: type[Op]) -> Iterator[str]:
    """Each that the class declares, with its dot and without."""
    declaration = cls.declaration
    for piece in declaration.pattern.pieces:
        # A number that a property works out has no list of values.
        if not piece.numeric or all(field in declaration.domains for field in piece.fields):
            for word in filter(None, map(piece.spell, product(*piece.domains))):
                yield from (word, f".{word}")
