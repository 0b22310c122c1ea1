"""The manual's code runs, and its links lead somewhere."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from tools import reference

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def blocks(page, *languages):
    found = re.findall(r"^```([^\n]*)\n(.*?)^```", page.read_text(), re.M | re.S)
    return [code for language, code in found if language in languages]


def pages_with(language):
    return pytest.mark.parametrize(
        "page", [p for p in PAGES if blocks(p, language)], ids=lambda p: p.stem
    )


def run(code, folder):
    # Triton and CuTe DSL read a kernel's source from its file.
    (script := folder / "page.py").write_text(code)
    done = subprocess.run(
        [sys.executable, script],
        capture_output=True,
        text=True,
        cwd=folder,
        timeout=300,
        check=False,
    )
    assert done.returncode == 0, done.stderr


@pages_with("python")
def test_the_python_runs(page, tmp_path):
    run("\n".join(blocks(page, "python")), tmp_path)


@pytest.mark.gpu
@pages_with("python gpu")
def test_the_python_that_needs_a_gpu_runs(page, tmp_path):
    if "import cutlass" in page.read_text():
        pytest.importorskip("cutlass")
    run("\n".join(blocks(page, "python", "python gpu")), tmp_path)


@pages_with("console")
def test_commands_print_what_is_shown(page):
    for block in blocks(page, "console"):
        for command, shown in re.findall(
            r"^\$ (?:python -m )?ptxasm (.*)\n((?:(?!\$ ).*\n)*)", block, re.M
        ):
            arguments = shlex.split(command)
            if arguments[0] in ("render", "list", "explain"):
                done = subprocess.run(
                    [sys.executable, "-m", "ptxasm", *arguments],
                    capture_output=True,
                    text=True,
                    check=False,
                )
                assert done.stdout + done.stderr == shown


def test_links_lead_to_files_and_the_readme_lists_each_page():
    for page in PAGES:
        for link in re.findall(
            r"\]\((?!http)([^)#\s]+)",
            re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.S),
        ):
            assert (page.parent / link).exists(), f"{page.name}: {link}"
    readme = PAGES[0].read_text()
    assert [p.name for p in (ROOT / "docs").glob("*.md") if f"docs/{p.name}" not in readme] == []


def test_the_reference_is_what_the_declarations_say():
    written = {page.name: page.read_text() for page in reference.FOLDER.iterdir()}
    assert written == reference.pages(), "run: python -m tools.reference"
