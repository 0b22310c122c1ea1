"""The shape of the package: who imports whom, what a first use loads, and what is installed."""

import ast
import re
import shutil
import subprocess
import sys
from collections import defaultdict
from importlib.util import resolve_name
from pathlib import Path

import pytest

import ptxasm
from ptxasm import errors
from ptxasm.ops import FAMILIES, classes_in

ROOT = Path(__file__).parent.parent
PACKAGE = ROOT / "ptxasm"

# Each may import those before it.
LAYERS = [
    "errors limits", "cache", "types targets", "model", "ops flow", "dialects", "builder", "text",
    "descriptors fragments", "idioms intrinsics", "lint boundary", "sim", "hosts", "__init__",
    "cli", "__main__",
]  # fmt: skip
RANK = {name: rank for rank, names in enumerate(LAYERS) for name in names.split()}

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


def sources():
    paths = PACKAGE.rglob("*.py")
    return {path.relative_to(PACKAGE).as_posix(): path.read_text() for path in paths}


def imports(name, source):
    """Each part of ptxasm that a file imports, with when: "loading", "calling" or "typing"."""

    def visit(node, when):
        modules = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        if isinstance(node, ast.ImportFrom):
            package = ".".join(["ptxasm", *name.split("/")[:-1]])
            module = resolve_name("." * node.level + (node.module or ""), package)
            modules = [f"{module}.{alias.name}" for alias in node.names]
        for top, *inner in (module.split(".") for module in modules):
            if top == "ptxasm":
                yield inner[0] if inner and inner[0] in RANK else "__init__", when
        if isinstance(node, FUNCTIONS):
            when = "calling"
        for child in ast.iter_child_nodes(node):
            is_typing = isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"
            yield from visit(child, "typing" if is_typing and child in node.body else when)

    return set(visit(ast.parse(source), "loading"))


def upward_imports(name, source):
    own = name.split("/")[0].removesuffix(".py")
    return {
        (other, when)
        for other, when in imports(name, source)
        if other != own and RANK[other] >= RANK[own]
    }


def test_imports_point_one_way():
    found = {(name, *up) for name, text in sources().items() for up in upward_imports(name, text)}
    assert found == {
        # `op.asm()` and `Builder.emit(text)` hand their work to a later part.
        ("model/op.py", "builder", "calling"),
        ("builder/builder.py", "text", "calling"),
        # The types that `op.asm()` and `op.intrinsic` return.
        ("model/op.py", "builder", "typing"),
        ("model/op.py", "dialects", "typing"),
    }


@pytest.mark.parametrize(
    ("source", "found"),
    [
        ("from ptxasm import hosts", ("hosts", "loading")),
        ("from ptxasm import limits, hosts as h", ("hosts", "loading")),
        ("import ptxasm.hosts.cuda", ("hosts", "loading")),
        ("from .. import hosts", ("hosts", "loading")),
        ("from . import op; from ..hosts.cuda import bind", ("hosts", "loading")),
        ("try:\n  from ptxasm import hosts\nfinally: pass", ("hosts", "loading")),
        ("def f():\n  from ptxasm import hosts", ("hosts", "calling")),
        ("if TYPE_CHECKING:\n  from ptxasm import hosts", ("hosts", "typing")),
        ("from ptxasm import Builder", ("__init__", "loading")),
    ],
)
def test_every_spelling_of_an_import_is_seen(source, found):
    assert upward_imports("model/new.py", source) == {found}


def test_only_a_handful_of_imports_are_inside_functions():
    inside = {
        (name, node.lineno)
        for name, source in sources().items()
        for function in ast.walk(ast.parse(source))
        if isinstance(function, FUNCTIONS)
        for node in ast.walk(function)
        if isinstance(node, (ast.Import, ast.ImportFrom))
    }
    assert len(inside) <= 5, sorted(inside)


def test_classes_have_different_names():
    """Ops are apart, as they always go by their family's name too."""
    files = defaultdict(list)
    for name, source in sources().items():
        for node in () if name.startswith("ops/") else ast.parse(source).body:
            if isinstance(node, ast.ClassDef) and not node.name.startswith("_"):
                files[node.name].append(name)
    files.pop("Bound", None)  # What `bind` returns has this name in each host.
    assert {name: found for name, found in files.items() if found[1:]} == {}


def test_the_errors_are_exported():
    classes = {name: cls for name, cls in vars(errors).items() if name.endswith("Error")}
    assert {name: getattr(ptxasm, name) for name in ptxasm.__all__ if "Error" in name} == classes


def test_the_dialects_know_no_instruction_and_the_catalogue_no_dialect():
    def used_by(part):
        files = [file for file in sources().items() if file[0].startswith(part)]
        return {other for file in files for other, _ in imports(*file)}

    assert "ops" not in used_by("dialects/")
    assert used_by("ops/") <= {"errors", "limits", "model", "ops", "targets", "types"}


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
    assert (site / f"ptxasm-{ptxasm.__version__}.dist-info").exists()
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
