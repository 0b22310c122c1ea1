"""The command line. Each command is a module with `configure(parser)` and `run(options)`."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from ptxasm import PtxError, __version__

_COMMANDS = ("render", "list", "explain", "check", "import")


def main(argv: Sequence[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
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
