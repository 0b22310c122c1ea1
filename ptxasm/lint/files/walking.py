"""The source files below a directory, without those that the project leaves out."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from ptxasm.errors import PtxError
from ptxasm.lint.files.reading import language_of
from ptxasm.lint.files.settings import Patterns, SettingsFinder

_NEVER = frozenset((".git", ".hg", ".svn", "__pycache__", "node_modules", "site-packages"))


class Walker:
    def __init__(self, settings: SettingsFinder, *, gitignore: bool = True) -> None:
        self._settings, self._gitignore = settings, gitignore
        #: The source files and the directories that patterns have left out.
        self.excluded: list[Path] = []
        self.errors: list[str] = []

    def files(self, path: Path, *, force_exclude: bool = False) -> Iterator[Path]:
        """A path that is named is taken whatever the patterns say, unless `force_exclude`."""
        whole, is_directory = absolute(path), path.is_dir()
        exclude = self._settings.of(whole.parent).exclude
        if force_exclude and exclude.verdict(whole, is_directory):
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
        settings = self._settings.of(whole)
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
