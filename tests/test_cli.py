import io
import json
import subprocess
import sys

import pytest

import ptxasm
from ptxasm.cli import main
from ptxasm.cli.describe import class_name
from ptxasm.ops import all_classes
from tests.compilers import cuda_to_ptx


@pytest.fixture
def run(capsys):
    def run(*arguments):
        assert main(arguments) == 0
        return capsys.readouterr().out

    return run


def test_render_an_opcode_alone():
    command = [
        sys.executable,
        "-m",
        "ptxasm",
        "render",
        "mbarrier.init.shared.b64",
        "--guard",
        "--dialect",
        "llvm",
    ]
    out = subprocess.check_output(command, text=True)
    assert '"@$2 mbarrier.init.shared.b64 [$0], $1;", "r,r,b,~{memory}"' in out


def test_render_json_with_types_and_constants(run):
    out = run(
        "render", "add.f32 d, a, k", "--json", "--dialect=cuda", "--type=a=b32", "--constant=k=-1.5"
    )
    plain = {"index": None, "half": None, "tie": None}
    assert json.loads(out) == {
        "template": "add.f32 %0, %1, 0fBFC00000;",
        "constraints": "=f,r",
        "outputs": ["d"],
        "inputs": ["a"],
        "output_registers": [{"operand": "d", "type": "f32", "carrier": "f32", **plain}],
        "input_registers": [{"operand": "a", "type": "b32", "carrier": "b32", **plain}],
        "side_effects": False,
        "convergent": False,
        "code": 'asm("add.f32 %0, %1, 0fBFC00000;" : "=f"(d) : "r"(a));',
    }


def test_guard_covers_all_of_a_text(run):
    out = run("render", "@guard trap; exit", "--guard", "--dialect=ptx")
    assert out == "{\n@!guard_ bra __L0;\n@guard trap;\nexit;\n__L0:\n}\n"


def test_standard_input_as_windows_saves_it(run, monkeypatch):
    saved = b"\xef\xbb\xbf// caf\xe9\r\nadd.s32 d, a, 1;\r\n"
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(saved)))
    assert run("render", "-") == run("render", "add.s32 d, a, 1")


def test_render_a_function(run):
    source = run("render", "add.s32 d, a, 1", "--function", "increment")
    assert "add.s32" in cuda_to_ptx(source + "__global__ void k(int* p) { increment(p[0], p[1]); }")


def test_list_filters_by_pattern_and_target(run):
    assert len(run("list").splitlines()) == len(all_classes())
    assert "wgmma.MmaAsync " in run("list", "mma", "--target", "sm_90a")
    assert "wgmma" not in run("list", "mma", "--target", "sm_100a")
    assert all(line.startswith("mbarrier.") for line in run("list", "mbarrier.*wait*").splitlines())


def test_explain_a_form(run):
    out = " ".join(run("explain", "wgmma.mma_async.sync.aligned.m64n64k16.f32.f16.f16").split())
    for fact in (
        "n 8 to 256 in steps of 8",
        "d read-write, f32[32]",
        "convergent",
        "sm_90a, PTX 8.0",
        "{d...}, a,",
    ):
        assert fact in out


def test_explain_the_start_of_an_opcode_or_any_class(run):
    assert {"tma.Load:", "tma.Store:"} <= set(run("explain", "cp.async.bulk.tensor").split())
    for cls in all_classes()[::7]:
        assert run("explain", class_name(cls)).startswith(class_name(cls) + ":")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["render", "mbarrier.ival.shared.b64"], "did you mean mbarrier.inval"),
        (["render", "wgmma.fence.sync.aligned", "--target", "sm_100a"], "needs sm_90a"),
        (["render", ""], "no instruction"),
        (["render", "not.b32 d, a", "--type", "a"], "NAME=VALUE"),
        (["render", "not.b32 d, a", "--constant", "a=x"], "must be a number"),
        (["render", "trap", "--function", "f()"], "f()"),
        (["explain", "mbarrier.inot"], "did you mean mbarrier.init"),
        (["explain", ""], "unknown instruction"),
        (["list", "--target", "hopper"], "unknown target"),
        (["list", "wgmna.fence"], "did you mean wgmma.fence"),
    ],
)
def test_bad_input_is_a_message_and_status_2(arguments, words, capsys):
    assert main(arguments) == 2
    out, error = capsys.readouterr()
    assert not out and words in error


def test_version(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["--version"])
    assert capsys.readouterr().out == f"ptxasm {ptxasm.__version__}\n"


@pytest.mark.parametrize(
    ("type", "spelled", "immediate"),
    [
        ("u32", "0b11", "3"),
        ("u32", "010", "8"),
        ("u32", "0X1e", "30"),
        ("u32", "7U", "7"),
        ("s32", "-0x10", "-16"),
        ("u32", "1 << 4 | 1", "17"),
        ("u32", "WARP_SZ", "32"),
        ("f32", "0f3FC00000", "0f3FC00000"),
        ("f64", "0d3FF8000000000000", "0d3FF8000000000000"),
        ("f32", "1e1", "0f41200000"),
        ("f32", "-inf", "0fFF800000"),
        ("u64", str(2**64 - 1), str(2**64 - 1)),
    ],
)
def test_a_constant_is_read_as_text_reads_it(run, type, spelled, immediate):
    out = run("render", f"mov.{type} d, N", f"--constant=N={spelled}", "--dialect=ptx")
    assert out == f"mov.{type} d, {immediate};\n"


@pytest.mark.parametrize("spelled", ["", "09", "1 2", "1_0", "0b2", "\u0663", "9" * 5000], ids=len)
def test_what_text_does_not_read_is_no_constant(spelled, capsys):
    assert main(["render", "mov.u32 d, N", f"--constant=N={spelled}"]) == 2
    assert "must be a number" in capsys.readouterr().err
