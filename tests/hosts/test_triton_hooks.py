"""A private part of Triton that has moved is an error, and no kernel is stale."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from triton.compiler import CompilationError

import ptxasm
from ptxasm import PtxError
from ptxasm.hosts.triton import bind, hooks
from tests.hosts.triton_cases import MAP, RED, empty_cache  # noqa: F401
from tools.generated import module_from
from tools.triton_kernels import compiled, kernel


def python(code, **options):
    command = [sys.executable, "-c", code]
    return subprocess.run(command, capture_output=True, text=True, check=False, **options)


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ("del triton.runtime.jit.BoundConstexprFunction", "BoundConstexprFunction"),
        ("del triton.runtime.jit.DependenciesFinder.record_reference", "record_reference"),
        ("triton.compiler.code_generator.CodeGenerator.visit_Expr = lambda *_: 0", "_is_unused"),
    ],
)
def test_a_hook_that_has_moved_stops_the_import(change, named):
    code = f"import triton.experimental.gluon; {change}; import ptxasm.hosts.triton"
    last = python(code).stderr.partition("HookError: ")[2]
    assert named in last and "that ptxasm's triton extra names" in last


@pytest.mark.parametrize("size", [32, 512])
def test_a_layout_mark_that_triton_would_ignore_is_an_error(monkeypatch, size):
    monkeypatch.setattr(hooks, "_KEEPS_LAYOUT", "former_name")
    monkeypatch.setattr(hooks.Site, "_markable", set())
    function = kernel("f(b + i, 1)", size=size, f=bind(RED, threads="per_element"))
    with pytest.raises(CompilationError, match=r"attribute former_name of tt\.\w+, which Triton"):
        compiled(function, "i32 i32")


@pytest.mark.parametrize("call", ["f(", "m.f("])
def test_a_name_that_is_bound_anew_gives_no_stale_kernel(call):
    sine = "sin.approx.f32 d, x;"
    module = module_from("", f=bind(sine))
    function = kernel(MAP.replace("f(", call), f=module.f, m=module)
    scope = vars(module) if "." in call else function.fn.__globals__
    first = compiled(function)
    scope["f"] = bind(sine)
    assert compiled(function).hash == first.hash
    scope["f"] = bind("cos.approx.f32 d, x;")
    with pytest.raises(PtxError, match=r"f was bound anew.*define the kernel anew"):
        compiled(function)


def test_the_cache_key_follows_all_of_ptxasm(tmp_path):
    copy = shutil.copytree(Path(ptxasm.__file__).parent, tmp_path / "ptxasm")

    def key():
        code = "from ptxasm.hosts.triton import bind; print(bind('not.b32 d, x;').cache_key)"
        return python(code, cwd=tmp_path).stdout

    before = key()
    with (copy / "dialects/llvm.py").open("a") as file:
        file.write("\n")
    after = key()
    assert before.startswith("asm_") and after.startswith("asm_") and after != before
