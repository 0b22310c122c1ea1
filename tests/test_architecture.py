"""The shape of the package: who imports whom, what a first use loads, and what is installed."""

import ast
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import ptxasm
from ptxasm.ops import FAMILIES, classes_in

ROOT = Path(__file__).parent.parent
PACKAGE = ROOT / "ptxasm"

# Each may import those before it.
LAYERS = [
    "errors limits cache", "types targets", "model", "ops flow", "dialects", "builder", "text",
    "descriptors", "idioms intrinsics", "lint", "hosts", "cli", "__init__ __main__",
]  # fmt: skip
RANK = {name: rank for rank, names in enumerate(LAYERS) for name in names.split()}

# Conveniences that reach upwards, each inside a function.
DEFERRED = {
    ("model/op.py", "builder"),
    ("model/op.py", "intrinsics"),
    ("builder/snippet.py", "intrinsics"),
    ("builder/builder.py", "text"),
    ("lint", "hosts"),
}


def imports(path):
    """Each part of ptxasm that a file imports, and whether it does so when it is loaded."""
    tree = ast.parse(path.read_text())
    for node in ast.walk(tree):
        modules = [node.module or ""] if isinstance(node, ast.ImportFrom) else []
        modules += [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        for module in modules:
            if module.startswith("ptxasm."):
                yield module.split(".")[1], node in tree.body


def test_imports_point_one_way():
    wrong = []
    for path in PACKAGE.rglob("*.py"):
        name = path.relative_to(PACKAGE).as_posix()
        own = name.split("/")[0].removesuffix(".py")
        for other, on_loading in imports(path):
            allowed = other == own or RANK[other] < RANK[own]
            if not allowed and (on_loading or (name, other) not in DEFERRED):
                wrong.append((name, other))
    assert wrong == []


def test_the_dialects_know_no_instruction_and_the_catalogue_no_dialect():
    assert not [p for p in (PACKAGE / "dialects").glob("*.py") if "ops" in dict(imports(p))]
    assert {m for p in (PACKAGE / "ops").rglob("*.py") for m, _ in imports(p)} <= {
        "errors", "model", "ops", "targets", "types",
    }  # fmt: skip


def test_no_module_hides_a_public_name():
    assert not {path.stem for path in PACKAGE.iterdir()} & set(ptxasm.__all__)


def test_the_index_of_families_is_true():
    files = {path.stem for path in (PACKAGE / "ops").glob("[a-z]*")}
    assert {name for name in files if classes_in(name)} == set(FAMILIES)
    for family, roots in FAMILIES.items():
        assert {cls.declaration.head.split(".")[0] for cls in classes_in(family)} == set(
            roots.split()
        )


@pytest.mark.parametrize(
    ("code", "families"),
    [
        ("pass", []),
        ("ptxasm.asm('mbarrier.inval.b64 [p]').render('cuda').code", ["ptxasm.ops.mbarrier"]),
    ],
)
def test_a_family_is_loaded_on_first_use(code, families):
    script = f"import sys, ptxasm; {code}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert [module for module in loaded if re.match(r"ptxasm\.ops\.[a-z]", module)] == families
    assert not {"numba", "triton", "llvmlite", "numpy"} & set(loaded)


def test_a_wheel_works_outside_the_checkout(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    shutil.copytree(PACKAGE, source / "ptxasm")
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    pip = [
        sys.executable,
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--no-build-isolation",
        "--no-compile",
    ]
    subprocess.run([*pip, "--target", site, source], check=True, capture_output=True)
    assert (site / "ptxasm/py.typed").exists()
    installed = {path.relative_to(site) for path in (site / "ptxasm").rglob("*.py")}
    assert installed == {path.relative_to(ROOT) for path in PACKAGE.rglob("*.py")}
    command = [sys.executable, site / "bin/ptxasm", "render", "mbarrier.init.b64", "--guard"]
    out = subprocess.check_output(command, cwd=tmp_path, env={"PYTHONPATH": str(site)}, text=True)
    assert '"@$2 mbarrier.init.b64 [$0], $1;", "l,r,b,~{memory}"' in out


def test_mypy_finds_wrong_uses_of_an_op(tmp_path):
    wrong = [
        "tma.Load(dims=2)",
        "tma.Load(dim=2, space='global')",
        "tma.Load(dim=2)(p, p)",
        "mbarrier.Init()(p, '1')",
        "mbarrier.Arrive()(p, 1, p)",
        "tma.Load(dim=2).dim = 3",
    ]
    head = [
        "import ptxasm",
        "from ptxasm.ops import mbarrier, tma",
        "p = ptxasm.Builder().input('p', 'b32')",
    ]
    (user := tmp_path / "user.py").write_text("\n".join([*head, *wrong, "mbarrier.Init()(p, 1)"]))
    command = [
        sys.executable,
        "-m",
        "mypy",
        "--cache-dir",
        tmp_path,
        "--follow-imports=silent",
        user,
    ]
    out = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False).stdout
    lines = {int(line.split(":")[1]) for line in out.splitlines() if ": error:" in line}
    assert lines == set(range(4, 4 + len(wrong)))


def test_the_order_of_imports_does_not_change_the_catalogue():
    script = (
        "from ptxasm.ops import *; [classes_in(family) for family in {}(FAMILIES)];"
        "print([cls.declaration.domains for cls in all_classes()])"
    )
    forwards, backwards = (
        subprocess.check_output([sys.executable, "-c", script.format(order)])
        for order in ("list", "reversed")
    )
    assert forwards == backwards
