"""The source files below a directory, without those that the project leaves out."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from ptxasm.errors import PtxError
from ptxasm.lint.files.reading import language_of
from ptxasm.lint.files.settings import Patterns, ProjectSettings, settings_in

_NEVER = frozenset((".git", ".hg", ".svn", "__pycache__", "node_modules", "site-packages"))


class Walker:
    def __init__(self, isolated: bool, gitignore: bool, force_exclude: bool) -> None:
        self._isolated, self._gitignore, self._force_exclude = isolated, gitignore, force_exclude
        self.settings_of = cache(self._settings_of)
        #: The source files and the directories that patterns have left out.
        self.excluded: list[Path] = []
        self.errors: list[str] = []

    def files(self, paths: Iterable[Path]) -> list[Path]:
        """Each file once, under its first name."""
        found: dict[str, Path] = {}
        for named in paths:
            excluded, own = len(self.excluded), [*self._files(named)]
            if not own and len(self.excluded) == excluded:
                cause = "there is no LLVM IR, CUDA C++ or Python file in this directory"
                raise PtxError(f"{named}: {cause}")
            for path in own:
                real = os.path.realpath if path.is_symlink() else os.path.abspath
                found.setdefault(real(path), path)
        return [*found.values()]

    def _settings_of(self, directory: Path) -> ProjectSettings:
        """Those of the nearest directory, from this absolute one upwards, that has some."""
        if own := None if self._isolated else settings_in(directory):
            return own
        is_top = directory.parent == directory
        return ProjectSettings(directory, {}) if is_top else self.settings_of(directory.parent)

    def _files(self, path: Path) -> Iterator[Path]:
        """A path that is named is taken whatever the patterns say, unless `force_exclude`."""
        whole, is_directory = absolute(path), path.is_dir()
        exclude = self.settings_of(whole.parent).exclude
        if self._force_exclude and exclude.verdict(whole, is_directory):
            self.excluded.append(path)
        elif not is_directory:
            yield path
        else:
            above = [*whole.parents][::-1]
            tops = [at for at, parent in enumerate((*above, whole)) if (parent / ".git").exists()]
            ignores = map(_gitignore_in, above[tops[-1] :] if tops else ())
            self._named = whole
            yield from self._below(path, whole, [i for i in ignores if not i.verdict(whole, True)])

    def _below(self, path: Path, whole: Path, ignores: list[Patterns]) -> Iterator[Path]:
        try:
            entries = {entry.name: entry for entry in os.scandir(path)}
        except OSError as error:
            self.errors.append(f"{path}: {error.strerror}")
            return
        if "pyvenv.cfg" in entries and whole != self._named:
            return
        settings = self.settings_of(whole)
        if ".gitignore" in entries:
            ignores = [*ignores, _gitignore_in(whole)]
        # The innermost .gitignore that says anything decides.
        used = ignores[::-1] if self._gitignore and settings.respects_gitignore else []
        excludes = not settings.exclude.verdict(self._named, True)
        for name, entry in sorted(entries.items()):
            inner, is_directory = path / name, entry.is_dir(follow_symlinks=False)
            if name in _NEVER or not (is_directory or (entry.is_file() and _is_source(inner))):
                continue
            full = whole / name
            verdicts = (patterns.verdict(full, is_directory) for patterns in used)
            is_ignored = next((verdict for verdict in verdicts if verdict is not None), False)
            if is_ignored or (excludes and settings.exclude.verdict(full, is_directory)):
                self.excluded.append(inner)
            elif is_directory:
                yield from self._below(inner, full, ignores)
            else:
                yield inner


def absolute(path: Path) -> Path:
    """With no `..`, and with its symbolic links as they are."""
    return Path(os.path.abspath(path))


def _is_source(path: Path) -> bool:
    start = b""
    if not path.suffix:
        with suppress(OSError), path.open("rb") as file:
            start = file.read(4096)
    return language_of(path, start) is not None


def _gitignore_in(directory: Path) -> Patterns:
    path = directory / ".gitignore"
    try:
        return Patterns(directory, path.read_text("utf-8-sig", "surrogateescape").splitlines())
    except OSError:
        return Patterns(directory, ())
    except ValueError as error:
        raise PtxError(f"{path}: {error}") from None
