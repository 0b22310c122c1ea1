"""What a team uses: severities, silencing, settings, .gitignore and the forms of output."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from ptxasm.cli import main
from tests.lint.running import checked, kinds, saved

ERROR = 'asm("mov.b32 %0, %1;" : "=r"(x));'
ADVICE = 'asm("bar.sync 0;");'


@pytest.fixture
def project(tmp_path, monkeypatch):
    (tmp_path / ".git").mkdir()
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def run(capsys):
    def run(*arguments):
        status = main(["check", *arguments])
        return status, "".join(capsys.readouterr())

    return run


def files_with_findings(run, *arguments):
    return sorted({f["file"] for f in json.loads(run("--json", *arguments)[1])["findings"]})


def test_advice_is_counted_but_neither_listed_nor_failing(project, run):
    saved(project, "a.cu", ADVICE)
    status, out = run()
    assert status == 0 and "1 piece(s) of advice" in out and "[memory-clobber]" not in out
    status, out = run("--advice")
    assert status == 0 and "a.cu:1: advice: " in out
    assert json.loads(run("--json")[1])["findings"][0]["severity"] == "advice"


def test_the_caret_stands_under_the_fault(project, run):
    saved(project, "a.cu", f"\n\t/* 注 \x1b */ {ERROR}")
    status, out = run()
    _, source, caret, *_ = out.splitlines()
    assert status == 1 and "\x1b" not in out
    assert caret.index("^") == source.index("%1") + 1  # 注 is two columns wide.


@pytest.mark.parametrize(
    ("name", "code", "left"),
    [
        ("a.cu", f"{ERROR} // ptxasm: ignore\n{ERROR}", [2]),
        ("a.cu", f"// ptxasm: ignore[index] it is generated\n{ERROR}\n{ERROR}", [3]),
        ("a.cu", f"{ERROR} // ptxasm: ignore[width, tie]", [1]),
        ("a.cu", 'asm("mov.b32 %0, %1;"\n : "=r"(x)); /* ptxasm: ignore[index] */', []),
        ("a.cu", f"{ERROR}\n{ERROR}\n// ptxasm: ignore-file[index]", []),
        ("a.py", 'llvm.inline_asm(  # ptxasm: ignore[index]\n t, [], "mov.b32 $0, $1;", "=r")', []),
        ("a.ll", 'define void @f() {\ncall void asm "frob.b32;", ""() ; ptxasm: ignore\nret void }', []),
    ],
)  # fmt: skip
def test_a_comment_silences(tmp_path, name, code, left):
    path = saved(tmp_path, name, code)
    assert [line for line, _ in kinds(path)] == left
    assert checked(path).silenced + len(left) == max(code.count("%1"), 1)


def test_which_files_a_directory_gives(project, run):
    read = ["a.cu", "b.impl", "c.inl", "d.CUH", "e.cu.jinja", "src/keep.h", "vector"]
    left = ["a.txt", "build/a.cu", "src/a.h", "third/a.cu", "env/a.cu", "LICENSE"]
    for name in read + left:
        saved(project, name, "#pragma once\n" * (name == "vector") + ERROR)
    saved(project, "env/pyvenv.cfg", "")
    saved(project, ".gitignore", "\ufeffbuild/\r\n*.h\r\n")
    saved(project, "src/.gitignore", "!keep.h")
    saved(project, "pyproject.toml", '[tool.ptxasm]\nexclude = ["third"]')
    (project / "loop").symlink_to(project)
    assert files_with_findings(run) == read
    assert files_with_findings(run, "src") == ["src/keep.h"]
    assert "3 path(s) excluded" in run()[1] and "third: excluded" in run("--show-skipped")[1]
    assert "build/a.cu" in files_with_findings(run, "--no-respect-gitignore")
    assert "third/a.cu" in files_with_findings(run, "--isolated")
    # What is named is read.
    assert files_with_findings(run, *left) == sorted(left)
    assert files_with_findings(run, "build", "third") == ["build/a.cu", "third/a.cu"]
    assert run("--force-exclude", "third/a.cu")[0] == 0


def test_the_nearest_settings_hold(project, run):
    for name in ("a.cu", "old/a.cu", "own/a.cu", "plain/a.cu"):
        saved(project, name, 'asm("wgmma.fence.sync.aligned;");')
    settings = 'target = "sm_80"\nper-file-ignores = { "old/*" = ["target"] }'
    saved(project, "pyproject.toml", f"[tool.ptxasm]\n{settings}")
    saved(project, "own/ptxasm.toml", 'target = "sm_80"\nignore = ["target"]')
    saved(project, "plain/pyproject.toml", '[project]\ndependencies = ["ptxasm"]')
    assert files_with_findings(run) == ["a.cu", "plain/a.cu"]
    assert files_with_findings(run, "--target", "sm_90a") == []


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ("exclud = []", "did you mean exclude?"),
        ('exclude = "a"', "exclude is a list of strings"),
        ('ignore = ["nothing"]', "no kind"),
        ('target = "sm_9"', "unknown target"),
        ("ptx = 8.6", "ptx is a string"),
        ("exclude = [", "pyproject.toml: "),
    ],
)
def test_bad_settings_stop_the_run(project, run, settings, words):
    path = saved(project, "a.cu", ADVICE)
    saved(project, "pyproject.toml", f"[tool.ptxasm]\n{settings}")
    status, out = run("--fix")
    assert status == 2 and words in out and "pyproject.toml" in out and path.read_text() == ADVICE


def test_github_and_sarif(project, run):
    saved(project, "a, b.cu", f"{ADVICE}\n{ERROR}")
    status, out = run("--output-format", "github")
    start = "::error file=a%2C b.cu,line=2,col=18,title=ptxasm (index)::there is no operand %251 "
    assert status == 1 and out.startswith(start)
    log = json.loads(run("--output-format", "sarif", "--advice")[1])
    results = log["runs"][0]["results"]
    assert [(r["ruleId"], r["level"]) for r in results] == [
        ("memory-clobber", "note"),
        ("index", "error"),
    ]
    assert results[1]["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": "a%2C%20b.cu"},
        "region": {"startLine": 2, "startColumn": 18},
    }


def test_the_hooks_command_runs(project, run):
    hook = (Path(__file__).parents[2] / ".pre-commit-hooks.yaml").read_text()
    command = hook.partition("entry: ptxasm check")[2].splitlines()[0].split()
    saved(project, "a.cu", ERROR)
    assert run(*command, "a.cu")[0] == 1


def test_a_small_file_loads_only_what_it_needs(tmp_path):
    path = saved(tmp_path, "a.cu", 'asm("ld.global.u32 %0, [%1];" : "=r"(x) : "l"(p));')
    script = "import sys; from ptxasm.cli import main; main(sys.argv[1:]); print(*sys.modules)"
    out = subprocess.check_output([sys.executable, "-c", script, "check", path], text=True)
    loaded = {name.rpartition(".")[2] for name in out.split() if name.startswith("ptxasm.")}
    assert {"load", "cuda_cpp"} <= loaded
    assert not loaded & {"python_source", "llvm_ir", "fixing", "converting", "boundary"}
