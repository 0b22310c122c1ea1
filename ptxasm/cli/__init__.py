"""The command line. Each command is a module with `configure(parser)` and `run(options)`."""

from __future__ import annotations

import argparse
import gc
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from ptxasm import PtxError, __version__

_COMMANDS = ("render", "list", "explain", "check", "import")


def main(argv: Sequence[str] | None = None) -> int:
    # Modules and the catalogue only grow during a run, so the collector need seldom scan them.
    thresholds = gc.get_threshold()
    gc.set_threshold(5000, 1000)
    try:
        return _run(sys.argv[1:] if argv is None else argv)
    finally:
        gc.set_threshold(*thresholds)


def _run(argv: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(prog="ptxasm", description="Checked inline PTX.")
    parser.add_argument("--version", action="version", version=f"ptxasm {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name in [argv[0]] if argv and argv[0] in _COMMANDS else _COMMANDS:
        module = import_module(f"{__name__}.{name}_command")
        summary = module.__doc__ or ""
        command = commands.add_parser(name, help=summary.splitlines()[0], description=summary)
        command.set_defaults(run=module.run)
        module.configure(command)
    options = parser.parse_args(argv)
    try:
        status: int = options.run(options)
        sys.stdout.flush()
    except (PtxError, ModuleNotFoundError) as error:
        print(f"ptxasm: {error}", file=sys.stderr)
        return 2
    except BrokenPipeError:  # As under `| head`. Python would flush again on exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    return status


def printable(text: str) -> str:
    """A file's text must not steer the terminal, or start a line of its own in a log."""
    return text if text.isprintable() else "".join(c if c.isprintable() else "?" for c in text)
