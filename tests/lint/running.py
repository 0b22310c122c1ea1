"""`check` on a file, for the tests of the readers."""

from pathlib import Path

from ptxasm.lint.files.checking import Criteria, check_source
from ptxasm.lint.files.source import Source

SAMPLES = Path(__file__).parent / "samples"


def saved(directory, name, text):
    (path := directory / name).parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def checked(path):
    return check_source(Source.read(path), Criteria())


def kinds(path):
    report = checked(path)
    return [(report.source.line_of(at), finding.kind) for at, finding, _ in report.findings]


def errors(path):
    return [f.kind for _, f, _ in checked(path).findings if f.severity == "error"]


def skipped(path):
    report = checked(path)
    return [(report.source.line_of(at), why.name) for at, why in report.skipped]
