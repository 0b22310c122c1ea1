import json
import re
import sys
from importlib.metadata import files
from pathlib import Path

import pytest
import tree_sitter
import tree_sitter_cuda

import ptxasm
from ptxasm import limits
from ptxasm.cli import main
from ptxasm.lint.files.reading import read_sites
from ptxasm.lint.files.sites import IntrinsicCall
from ptxasm.lint.files.source import Source
from tests.lint.running import SAMPLES, checked, kinds, saved, skipped

CUDA, LLVM, PYTHON = (SAMPLES / f"kernels.{suffix}" for suffix in ("cu", "ll", "py"))
EXPECTED = {
    CUDA: [
        (16, "guarded-output"),
        (27, "early-clobber"),
        (31, "unused-operand"),
        (36, "instruction"),
    ],
    LLVM: [(12, "early-clobber"), (19, "width"), (21, "instruction")],
    PYTHON: [(13, "early-clobber"), (22, "side-effects"), (22, "memory-clobber"), (32, "escape")],
}


@pytest.mark.parametrize("sample", EXPECTED)
@pytest.mark.parametrize(
    ("encoding", "newline", "comment"),
    [
        ("utf-8", "\n", ""),
        ("utf-8-sig", "\r\n", "注释 комментарий \u2028 🙂"),
        ("utf-8", "\r", "تعليق"),
        ("cp1252", "\r\n", "größer"),
        ("gbk", "\n", "注释"),
    ],
)
def test_a_file_as_people_save_it(tmp_path, sample, encoding, newline, comment):
    text = sample.read_text().replace("A comment", comment).replace("The guard", comment)
    path = saved(tmp_path, sample.name, text.replace("\n", newline).encode(encoding))
    assert kinds(path) == EXPECTED[sample]


def test_what_is_not_literal_ptx_is_counted_as_skipped():
    assert checked(CUDA).statements == 4
    assert skipped(CUDA) == [(2, "STRING"), (39, "MACRO"), (41, "FOREIGN"), (42, "FOREIGN")]


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ('asm("mov.b32 %[to], %[from];" : [to] "=r"(x) : [from] "r"(y));', []),
        ('if (f(x)) asm("trap");', [(1, "syntax")]),
        ('LOOP(i) asm("trap");', [(1, "syntax")]),
        ('asm /* ( */ __volatile__ ("mov.u32 %0, %%clock;" : "=r"(x[f(")")]) :);', []),
        ('asm("mov.b32 %0, 1; \\\n mov.b32 %1, 1;" : "=r"(x));', [(2, "index")]),
        ('asm("mov.b32 %0, 1; // é \\x41\\?\\n" : "=r"(x));', []),
        ('asm("mov.b32 %0, %1;" : "=" "r"(x) : "r"(y));', []),
        ('NV_IF_TARGET(NV_IS_DEVICE, (asm("mov.b32 %0, %1;" : "=r"(x));))', [(1, "index")]),
        ('asm("{ .reg .b32 t;");\nasm("mov.b32 t, 1;");\nasm("}");\nasm("mov.b32 t, 1;");',
         [(1, "not-checked"), (2, "not-checked"), (3, "not-checked"), (4, "undeclared")]),
    ],
)  # fmt: skip
def test_spellings_of_a_statement(tmp_path, code, expected):
    path = saved(tmp_path, "a.cuh", code)
    assert kinds(path) == expected
    assert not skipped(path)


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("a.cu", 'void f() {\n asm("trap;" : "=r"(x);\n}', "a.cu:2: this asm statement has no"),
        ("a.cu", 'void f() {\n asm("trap;"\n "exit; :: "r"(x));\n}', "a.cu:3: this string"),
        ("a.cu", 'void f() {\n asm("trap;"\n : (x));\n}', "a.cu:2: this is not of the form"),
        ("a.cu", 'int x;\n/* asm("trap;");', "a.cu:2: this comment"),
        ("a.cu", 'asm("trap;");'.encode("utf-16"), "a.cu:1: this is binary or UTF-16"),
        ("a.ll", "define void @f() {\n  ret void\n  frob\n}", "a.ll:3: expected"),
        ("a.ll", 'define void @f() {\n  call void asm "", "r"()\n  ret void\n}', "a.ll:2: "),
        ("a.py", "x = 1\ntl.inline_asm_elementwise(", "a.py:2: "),
        ("a.cu", 'asm("trap;");  // ptxasm: ignore[nothing]', "a.cu:1: 'nothing' is no kind"),
    ],
)
def test_a_broken_file_gets_its_line(tmp_path, capsys, name, text, words):
    assert main(["check", str(saved(tmp_path, name, text)), str(LLVM)]) == 2
    output = capsys.readouterr()
    assert words in output.err and "kernels.ll:12: " in output.out


def test_other_bad_input(tmp_path, capsys, monkeypatch):
    assert main(["check", str(tmp_path / "missing.cu")]) == 2
    assert main(["check", str(tmp_path)]) == 2
    assert main(["check", str(CUDA), "--target", "sm_9"]) == 2
    assert main(["check", str(CUDA), "--ignore", "nothing"]) == 2
    monkeypatch.setattr(limits, "FILE_LENGTH", 10)
    assert main(["check", str(CUDA)]) == 2
    monkeypatch.undo()
    monkeypatch.setitem(sys.modules, "llvmlite.binding", None)
    assert main(["import", str(LLVM)]) == 2
    errors = capsys.readouterr().err.splitlines()
    causes = ["No such file", "no LLVM IR", "unknown target", "no kind", "at most 10", "[import]"]
    assert [cause in error for cause, error in zip(causes, errors, strict=True)] == [True] * 6


def test_the_check_command(tmp_path, capsys):
    assert main(["check", "--advice", "--output-format=concise", str(SAMPLES)]) == 1
    *lines, summary, _, _ = capsys.readouterr().out.splitlines()
    expected = [(str(path), *finding) for path in EXPECTED for finding in EXPECTED[path]]
    assert [line.partition(": ")[0] for line in lines] == [f"{p}:{n}" for p, n, _ in expected]
    assert summary.startswith("9 error(s) and 2 piece(s) of advice in 11 asm statement(s) of 3")

    assert main(["check", "--json", str(SAMPLES)]) == 1
    report = json.loads(capsys.readouterr().out)
    assert [(f["file"], f["line"], f["kind"]) for f in report["findings"]] == expected

    path = str(saved(tmp_path, "a.cu", 'asm("wgmma.fence.sync.aligned;");'))
    assert main(["check", path]) == 0
    assert main(["check", path, "--target", "sm_80"]) == 1
    assert main(["check", path, "--target", "sm_80", "--ignore", "target"]) == 0


def test_intrinsics_keep_the_names_that_the_file_gives_them():
    source = Source.read(LLVM)
    calls = [call for call in read_sites(source) if isinstance(call, IntrinsicCall)]
    assert [(source.line_of(call.start), call.name, call.constants) for call in calls] == [
        (11, "llvm.nvvm.read.ptx.sreg.tid.x", {}),
        (16, "llvm.nvvm.barrier0", {}),
        (20, "llvm.nvvm.frobnicate", {1: 1, 2: -7}),
    ]


def test_an_invalid_module_with_debug_information_does_not_abort(tmp_path):
    body = '%a = add i32 %b, 1\n%b = call i32 asm "mov.b32 $0, $1;", "=r"()\nret void'
    flags = '!llvm.module.flags = !{!0}\n!0 = !{i32 2, !"Debug Info Version", i32 3}'
    path = saved(tmp_path, "a.ll", f"define void @f() {{\n{body}\n}}\n{flags}")
    assert kinds(path) == [(3, "index")]


def test_the_import_command_lists_asm_as_ops(tmp_path, capsys):
    path = saved(tmp_path, "a.ll", re.sub(r"call .*@llvm.nvvm.*", "add i32 0, 0", LLVM.read_text()))
    assert main(["import", str(path), "--json"]) == 0
    calls = {call["line"]: call for call in json.loads(capsys.readouterr().out)}
    assert [op.partition("(")[0] for op in calls[12]["ops"]] == ["mov.Mov", "integer.Add"]
    assert calls[17]["ptx"] == "@op2 st.global.u32 [op0+-4], op1;"
    assert main(["import", str(path)]) == 0
    assert "a.ll:21: asm: not known: " in capsys.readouterr().out


def test_the_import_command_lists_intrinsics_with_their_constants(tmp_path, capsys):
    shuffle = "call i32 @llvm.nvvm.shfl.sync.bfly.i32(i32 -1, i32 %x, i32 16, i32 31)"
    path = saved(tmp_path, "a.ll", LLVM.read_text().replace("ret void", f"{shuffle}\nret void"))
    assert main(["import", str(path), "--json"]) == 0
    calls = {call["line"]: call for call in json.loads(capsys.readouterr().out)}
    assert "%tid.x" in calls[11]["ptx"]
    assert "llvm.nvvm.frobnicate" in calls[20]["error"]
    assert re.fullmatch(r"shfl.sync.bfly.b32 \w+, \w+, 16, 31, -1;", calls[22]["ptx"])


def test_rendered_code_is_found_sound_in_a_file(tmp_path):
    texts = ["@p ld.global.u8 x, [a];", "mov.u32 $t, %tid.x;", 'L: .pragma "nounroll"; @p bra L;']
    code = "\n".join(ptxasm.asm(text).render("cuda").code for text in texts)
    assert checked(saved(tmp_path, "a.cu", code))[1:4] == ([], 3, [])


def header(package, name):
    return Path(next(file for file in files(package) if str(file).endswith(name)).locate())


def test_the_statements_are_those_of_a_parse_of_the_whole_header():
    path = header("nvidia-cuda-cccl", "generated/cp_async_bulk_tensor.h")
    language = tree_sitter.Language(tree_sitter_cuda.language())
    root = tree_sitter.Parser(language).parse(path.read_bytes()).root_node
    query = tree_sitter.QueryCursor(tree_sitter.Query(language, "(gnu_asm_expression) @asm"))
    lines = sorted(node.start_point[0] + 1 for node in query.captures(root)["asm"])
    source = Source.read(path)
    assert len(lines) > 50 and [source.line_of(site.start) for site in read_sites(source)] == lines
    assert kinds(path) == []


@pytest.mark.parametrize(
    ("attributes", "expected"),
    [("", [(2, "convergent")]), ("convergent", []), ("#0", []), ("#1", [(2, "convergent")])],
)
def test_a_barrier_in_llvm_needs_convergent(tmp_path, attributes, expected):
    call = f'call void asm sideeffect "bar.sync 0;", "~{{memory}}"() {attributes}'
    groups = "attributes #0 = { nounwind convergent }\nattributes #1 = { nounwind }"
    assert (
        kinds(saved(tmp_path, "a.ll", f"define void @f() {{\n{call}\nret void }}\n{groups}"))
        == expected
    )


@pytest.mark.parametrize("triple", ["", 'target triple = "x86_64-pc-linux-gnu"'])
def test_llvm_for_a_cpu_is_skipped(tmp_path, triple):
    call = 'call void asm sideeffect "mfence", "~{dirflag},~{memory}"()'
    path = saved(tmp_path, "a.ll", f"{triple}\ndefine void @f() {{\n{call}\nret void }}")
    assert (kinds(path), skipped(path)) == ([], [(3, "FOREIGN")])


def test_binary_data_without_asm_is_no_error(tmp_path):
    assert main(["check", str(saved(tmp_path, "table.inc", bytes(range(256))))]) == 0


def test_a_language_that_is_not_read_is_counted(tmp_path):
    path = saved(tmp_path, "a.mlir", '\n%0 = llvm.inline_asm "trap", "" : () -> i32')
    assert skipped(path) == [(2, "LANGUAGE")]
