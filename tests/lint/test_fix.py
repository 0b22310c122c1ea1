"""`--fix` and `--diff`."""

import os
import re
import runpy
import shutil
import subprocess

import pytest
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from ptxasm.cli import main
from ptxasm.lint.files import fixing
from tests.compilers import assemble, cuda_to_ptx, llvm_to_ptx
from tests.lint.running import kinds, saved

# ⟦old⟧«new» marks each change.
CUDA = r"""// größer
#define SPACE ".global"
#define LOAD(t, x, p) asm« volatile»("ld.volatile" SPACE "." #t " %0, [%1];" : "=r"(x) : "l"(p)« : "memory"»)
extern "C" __global__ void k(int *a, int n) {
  int x = 0, y = 0, z;
  asm("{ .reg .pred %«%»p; setp.ne.s32 %«%»p, %1, 0;\n\t"
      "@%«%»p mov.b32 %0, 1; add.s32 %0, %0, %1; }" : "⟦=⟧«+&»r"(x) : "r"(n));
  asm« volatile»("atom.global.add.u32 %0, [%1], 1;" : "=r"(y) : "l"(a) // why
  « : "memory"»);
  asm(R"(mov.u32 %0, %«%»laneid; add.s32 %0, %0, %1;)" : "=«&»" "r"(z) : "r"(y));
  asm volatile("bar.sync 0;"« ::: "memory"»);
  asm volatile("bar.sync 1;" ::«: "memory"»);
  asm volatile("{ .reg .b32 t; mov.u32 t, ⟦%⟧%laneid; }");
  LOAD(u32, y, a); LOAD(s32, a[1], a);
  *a = x + y + z;
}"""
LLVM = r"""target triple = "nvptx64-nvidia-cuda" ; größer
define ptx_kernel void @k(ptr %a, i32 %n) {
  %x = call i32 asm "mov.b32 $0, 1;\0Aadd.s32 $0, $0, $1;", "=«&»r,r"(i32 %n)
  %y = call i32 asm« sideeffect» "atom.add.u32 $0, [$1], $2;", "=r,l,r«,~{memory}»"(ptr %a, i32 %x)
  call void asm sideeffect "bar.sync 0;", "«~{memory}»"()« convergent» #0
  ret void
}
attributes #0 = { nounwind }
"""
PYTHON = r'''import triton  # größer
import triton.language as tl
PAIR = tl.constexpr("=«&»r,r")
@triton.jit
def k(p):
    x = tl.inline_asm_elementwise("mov.b32 $0, 1; add.s32 $0, $0, $1;", PAIR, [tl.load(p)], tl.int32, True, 1)
    tl.inline_asm_elementwise(
        """red.global.add.u32 [$1], $2;""", '=r,l,' "r«,~{memory}»", [p, x],
        dtype=tl.int32, is_pure=⟦True⟧«False», pack=1)
def cute(llvm, t, p):
    R = "r"
    llvm.inline_asm(t, [p], "ld.acquire.gpu.u32 $0, [$1];", f"={R},l«,~{{memory}}»", has_side_effects=True)
    llvm.inline_asm(t, [p], "ld.acquire.gpu.u32 $0, [$1];", "=r,l,~{memory}"«, has_side_effects=True»,
    )
    llvm.inline_asm(t, [p], "ld.acquire.gpu.u32 $0, [$1];", ("=r,l,~{memory}")«, has_side_effects=True»)
SOURCE = "__global__ void k(int *a) { asm volatile(\"bar.sync 0;\"« ::: \"memory\"»); }"
'''
MARKED = {"a.cu": CUDA, "a.ll": LLVM, "a.py": PYTHON}


def versions(marked):
    return (
        re.sub("«.*?»|[⟦⟧]", "", marked),
        re.sub("⟦.*?⟧|[«»]", "", marked),
    )


@pytest.mark.parametrize("name", MARKED)
@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("cp1252", "\r")]
)
def test_only_the_cures_change_a_file(tmp_path, name, encoding, newline):
    before, after = (t.replace("\n", newline).encode(encoding) for t in versions(MARKED[name]))
    path = saved(tmp_path, name, before)
    assert main(["check", "--fix", str(path)]) == 0
    assert path.read_bytes() == after
    assert kinds(path) == []


def test_the_fixed_files_compile(tmp_path):
    cuda, llvm, python = (versions(marked)[1] for marked in MARKED.values())
    names = runpy.run_path(str(saved(tmp_path, "a.py", python)))
    source = ASTSource(names["k"], {"p": "*i32"})
    assert "red.global" in triton.compile(source, target=GPUTarget("cuda", 90, 32)).asm["ptx"]
    for ptx in (cuda_to_ptx(cuda), cuda_to_ptx(names["SOURCE"]), llvm_to_ptx(llvm)):
        assemble(ptx, "sm_90a")


@pytest.mark.skipif(not shutil.which("patch"), reason="needs patch")
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_the_diff_is_a_patch(tmp_path, monkeypatch, capsysbinary, newline):
    before, after = (text.replace("\n", newline).encode("cp1252") for text in versions(CUDA))
    path = saved(tmp_path, "a.cu", before)
    monkeypatch.chdir(tmp_path)
    assert main(["check", "--diff"]) == 1 and path.read_bytes() == before
    subprocess.run(["patch", "--binary", "-p0"], input=capsysbinary.readouterr().out, check=True)
    assert path.read_bytes() == after


def test_links_and_modes_stay(tmp_path):
    before, after = versions(CUDA)
    real, link = saved(tmp_path, "real/a.cu", before), tmp_path / "link.cu"
    real.chmod(0o751)
    link.symlink_to(real)
    assert main(["check", "--fix", str(link)]) == 0
    assert link.is_symlink() and real.read_text() == after and real.stat().st_mode & 0o777 == 0o751
    assert os.listdir(real.parent) == ["a.cu"]


@pytest.mark.parametrize("step", ["fsync", "replace"])
def test_an_interrupted_run_loses_nothing(tmp_path, monkeypatch, step):
    def interrupt(*_):
        raise KeyboardInterrupt

    path = saved(tmp_path, "a.cu", before := versions(CUDA)[0])
    monkeypatch.setattr(os, step, interrupt)
    with pytest.raises(KeyboardInterrupt):
        main(["check", "--fix", str(path)])
    assert path.read_text() == before and os.listdir(tmp_path) == ["a.cu"]


def test_a_file_that_is_edited_meanwhile_is_left(tmp_path, monkeypatch, capsys):
    path, fixed = saved(tmp_path, "a.cu", versions(CUDA)[0]), fixing.fixed
    monkeypatch.setattr(fixing, "fixed", lambda *given: (path.write_text("new"), fixed(*given))[1])
    assert main(["check", "--fix", str(path)]) == 2
    assert path.read_text() == "new" and "has changed" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "marked"),
    [
        ("a.cu", 'asm("bar.sync 0;");  // ptxasm: ignore\nasm("bar.sync 1;"« ::: "memory"»);'),
        # With `%%` the statement without operands would no longer assemble.
        ("a.cu", '#define L "{.reg .b32 t; mov.u32 t, %laneid;}"\nasm(L);\nasm(L "mov.b32 %0, 1;" : "=r"(x));\n'
                 'asm("bar.sync 1;"« ::: "memory"»);'),
        ("a.cu", '#define S(x) #x\nasm("mov.u32 %0, " S(%laneid) ";" : "=r"(x));'),
        ("a.py", 'y = llvm.inline_asm(t, [p], "@$1 mov.b32 $0, 1;", "=r,b")'),
        ("a.py", 'llvm.inline_asm(None, a, "st.u32 [$0], $1;", ",".join(["l"] * 2)« + ",~{memory}"», has_side_effects=True)'),
    ],
)  # fmt: skip
def test_what_cannot_be_cured_safely_stays(tmp_path, name, marked):
    before, after = versions(marked)
    main(["check", "--fix", str(path := saved(tmp_path, name, before))])
    assert path.read_text() == after
