"""Which reader a file gets."""

from __future__ import annotations

import re
from importlib import import_module
from pathlib import Path
from typing import Literal

from ptxasm.lint.files.cuda_cpp import read_cuda
from ptxasm.lint.files.foreign import without_foreign
from ptxasm.lint.files.sites import AsmSite, IntrinsicCall, Skip
from ptxasm.lint.files.source import Source, Unparsable
from ptxasm.lint.traced import Stretch, Traced

Language = Literal["cpp", "template", "python", "llvm", "other"]

_SUFFIXES: dict[Language, str] = {
    "cpp": ".cu .cuh .cuhpp .cuinl .h .hh .hp .hpp .hxx .h++ .c .cc .cp .cpp .cxx .c++ .cppm .ixx "
    ".inl .impl .inc .incl .ipp .tpp .tcc .txx .icc .def .hip .cl",
    "python": ".py .pyi .pyw",
    "llvm": ".ll",
    "other": ".mlir .ttir .ttgir .ipynb .rs .jl .mojo",
}
_LANGUAGES = {suffix: name for name, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}
_TEMPLATES = (".in", ".j2", ".jinja", ".jinja2", ".tmpl", ".tpl", ".template")
_PYTHON_SCRIPT = re.compile(rb"#!.*python")
_HEADER = re.compile(rb"^#[ \t]*(include[ \t]*[<\"]|pragma once|ifndef \w+\s+#[ \t]*define)", re.M)
_OTHER_ASM = re.compile(
    r"inline_asm\b|inline_ptx\b|inline_asm_elementwise\(|\basm ?(?:!|volatile ?)?\("
)


def language_of(path: Path, start: bytes = b"") -> Language | None:
    """By the suffix, or for a file with none by its `start`."""
    suffix = path.suffix.lower()
    if suffix in _TEMPLATES:
        return "template" if language_of(path.with_suffix("")) == "cpp" else None
    if not suffix and b"\0" not in start:
        return "python" if _PYTHON_SCRIPT.match(start) else "cpp" if _HEADER.search(start) else None
    return _LANGUAGES.get(suffix)


def read_sites(source: Source) -> list[AsmSite | IntrinsicCall]:
    """All that a file has, in its order. A file of no known language is taken for C++."""
    language = language_of(source.path, source.data[:4096])
    # A run on a few C++ files, as before a commit, need not load the other readers.
    if language == "llvm":
        return [*import_module(f"{__package__}.llvm_ir").read_llvm(source)]
    if language == "other":
        found = [AsmSite.of(*m.span(), Skip.LANGUAGE) for m in _OTHER_ASM.finditer(source.text)]
    elif language == "python":
        found = import_module(f"{__package__}.python_source").read_python(source)
    else:
        try:
            found = read_cuda(Traced([Stretch(source.text, 0)]), is_template=language == "template")
        except Unparsable as error:
            raise source.broken(error.at, error.cause) from None
    return [*map(without_foreign, sorted(found, key=lambda site: site.start))]
