"""A project's settings: `[tool.ptxasm]` of pyproject.toml, or all of ptxasm.toml."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast

from ptxasm.errors import PtxError, did_you_mean, listed, shown
from ptxasm.lint.files.source import from_extra
from ptxasm.lint.findings import check_kinds
from ptxasm.targets import require

_TYPES = {
    "exclude": list, "ignore": list, "per-file-ignores": dict, "target": str, "ptx": str,
    "advice": bool, "respect-gitignore": bool,
}  # fmt: skip
_WORDS = {list: "a list of strings", dict: "a table", str: "a string", bool: "true or false"}


class Patterns:
    """Patterns as in .gitignore, for the paths below a directory."""

    def __init__(self, root: Path, lines: Sequence[str]) -> None:
        self._root = root.as_posix().rstrip("/") + "/"
        self._spec = from_extra("pathspec").GitIgnoreSpec.from_lines(lines) if lines else None

    def verdict(self, path: Path, is_directory: bool = False) -> bool | None:
        """True if an absolute path is matched, False if `!` takes it back, and else None."""
        if self._spec is None or not (name := path.as_posix()).startswith(self._root):
            return None
        relative = name.removeprefix(self._root) + "/" * is_directory
        return cast(bool | None, self._spec.check_file(relative).include)


class ProjectSettings:
    def __init__(self, root: Path, table: dict[str, Any]) -> None:
        for key, value in table.items():
            if key not in _TYPES:
                correction = did_you_mean(key, _TYPES) or f"use {listed(_TYPES)}"
                raise PtxError(f"{shown(key)} is no setting", correction)
            _check_type(key, value, _TYPES[key])
        self.target: str | None = table.get("target")
        self.ptx: str | None = table.get("ptx")
        require((), self.target, self.ptx)
        self.advice: bool = table.get("advice", False)
        self.respects_gitignore: bool = table.get("respect-gitignore", True)
        self.exclude = Patterns(root, table.get("exclude", ()))
        self._ignore: list[str] = table.get("ignore", [])
        check_kinds(self._ignore)
        self._per_file: list[tuple[Patterns, list[str]]] = []
        for pattern, kinds in table.get("per-file-ignores", {}).items():
            _check_type(pattern, kinds, list)
            check_kinds(kinds)
            self._per_file.append((Patterns(root, [pattern]), kinds))

    def ignored_in(self, path: Path) -> list[str]:
        """The kinds that are left out for an absolute path."""
        lists = (kinds for patterns, kinds in self._per_file if patterns.verdict(path))
        return self._ignore + [kind for kinds in lists for kind in kinds]


def settings_in(directory: Path) -> ProjectSettings | None:
    for path in (directory / "ptxasm.toml", directory / "pyproject.toml"):
        try:
            text = path.read_text("utf-8-sig", "replace")
        except OSError:
            continue
        is_own = path.name == "ptxasm.toml"
        if not is_own and "ptxasm" not in text:  # Another's broken file is no reason to stop.
            continue
        try:
            table = from_extra("tomllib" if sys.version_info >= (3, 11) else "tomli").loads(text)
            table = table if is_own else table.get("tool", {}).get("ptxasm")
            if table is not None:
                _check_type("tool.ptxasm", table, dict)
                return ProjectSettings(directory, table)
        except (ValueError, PtxError) as error:
            raise PtxError(f"{path}: {error}") from None
    return None


def _check_type(key: str, value: Any, wanted: type) -> None:
    items = value if isinstance(value, list) else ()
    if not isinstance(value, wanted) or not all(isinstance(item, str) for item in items):
        raise PtxError(f"{key} is {_WORDS[wanted]}, not {shown(value)}")
