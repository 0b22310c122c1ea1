"""Kernels from generated source, for compilers that read a function's text from its file."""

from __future__ import annotations

import itertools
import sys
import tempfile
from functools import cache
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType

_NUMBERS = itertools.count()


@cache
def _folder() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory()


def module_from(source: str, **names: object) -> ModuleType:
    """Run `source` as a new module that starts with `names` as its globals."""
    name = f"generated_{next(_NUMBERS)}"
    path = Path(_folder().name, f"{name}.py")
    path.write_text(source)
    spec = spec_from_file_location(name, path)
    module = sys.modules[name] = module_from_spec(spec)
    vars(module).update(names)
    spec.loader.exec_module(module)
    return module
