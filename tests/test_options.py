"""`parameters`, `undefined` and `pure`, in text, in the Builder and on the command line."""

import json
import pickle
import subprocess
import sys
from typing import get_args

import numpy as np
import pytest

import ptxasm
from ptxasm import Builder, Effect, PtxError, asm, types
from ptxasm.cli import main
from ptxasm.sim import evaluate
from tests.test_docs import ROOT

LOAD = "@p ld.global.nc.f32 x, [a];"


@pytest.mark.parametrize("names", ["lo hi", "lo, hi", ["lo", "hi"], ("lo", "hi")])
def test_parameters_put_the_nibbles_of_a_cast_in_place(names):
    cast = asm("cvt.rn.satfinite.e2m1x2.f32 d, hi, lo;", parameters=names)
    assert cast.parameters == cast.render().inputs == ("lo", "hi")
    # In FP4, 1.0 is 2 and 6.0 is 7.
    assert evaluate(cast, np.float32([1]), np.float32([6])) == 0x72


def test_a_guard_and_updated_operands_take_their_places_and_results_keep_theirs():
    text = "@p add.s32 x, x, a; @p sub.s32 y, y, a; mov.s32 z, a;"
    snippet = asm(text, parameters="p y a x")
    for own in snippet, pickle.loads(pickle.dumps(snippet)):
        assert (own.parameters, own.results) == (("p", "y", "a", "x"), ("x", "y", "z"))
        assert own.render().outputs == own.results
        results = evaluate(own, np.array([True, False]), *np.int32([[10], [1], [20]]))
        assert [list(result) for result in results] == [[21, 20], [9, 10], [1, 1]]
    assert snippet != asm(text)
    fixed = snippet.specialize({"a": 1})
    assert (fixed.parameters, fixed.results) == (("p", "y", "x"), ("x", "y", "z"))


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("add.s32 d, one, tow;", {"parameters": "one two"}, "tow is read.*did you mean two"),
        ("add.s32 d, a, b;", {"parameters": ""}, "a is read, but parameters has no name"),
        ("add.s32 d, a, b;", {"parameters": "a b c"}, "no operand 'c'"),
        ("add.s32 d, a, b;", {"parameters": "d a b"}, "d is only written"),
        ("add.s32 d, a, b;", {"parameters": "a b a"}, "'a' twice"),
        ("add.s32 d, a, b;", {"parameters": {"a", "b"}}, "takes names"),
        ("add.s32 d, a, b;", {"parameters": ["a", 1]}, "takes names"),
        (LOAD, {"parameters": "a p"}, "x is read before it is written, or can stay unwritten"),
        (LOAD, {"undefined": True}, "takes names"),
        (LOAD, {"undefined": "a"}, "results has no operand 'a'"),
        (LOAD + "\nneg.f32 y, x;", {"undefined": "x"}, "line 2.*neg.f32 can read it"),
        ("@p add.s32 x, x, 1;", {"undefined": "x"}, "add.s32 can read it"),
        ("mov.b32 v[1], 0;", {"undefined": "v"}, "some of its registers are never written"),
        (LOAD, {"pure": 1}, "True or False"),
    ],
)
def test_bad_options(text, options, message):
    asm(LOAD, pure=True)  # The cache must not take 1 for True.
    with pytest.raises(PtxError, match=message):
        asm(text, **options)


def test_an_undefined_result_is_no_parameter_in_text_or_in_the_builder():
    b = Builder()
    b.output("x", "f32", undefined=True)
    b.input("a", "global_ptr"), b.input("p", "pred")
    b.emit(LOAD)
    assert b.build() == asm(LOAD, undefined="x")
    assert b.build().render().constraints == "=f,l,b,~{memory}"
    assert b.build(parameters="p a", pure=True).render().constraints == "=f,b,l"
    assert asm(LOAD + "@p neg.f32 y, x;", undefined="x y").parameters == ("a", "p")


def test_undefined_and_pure_hold_in_a_snippet_that_is_nested_or_pickled():
    inner = pickle.loads(pickle.dumps(asm(LOAD, undefined="x", pure=True)))
    b = Builder()
    b.emit(inner(b.output("y", "f32"), b.input("a", "global_ptr"), b.input("p", "pred")))
    assert b.build().render().constraints == "=f,l,b"
    b.emit("st.global.f32 [a], y;")
    assert b.build().render().side_effects


@pytest.mark.parametrize(
    "text",
    [
        "ld.global.f32 x, [a];",
        "ld.global.nc.v2.f32 {x, y}, [a]; add.f32 z, x, y;",
        "ld.const.u32 x, [a];",
        "ldu.global.u32 x, [a];",
        ".keep x; neg.f32 y, x;",
    ],
)
def test_pure_changes_only_the_flags(text):
    plain, pure = asm(text).render(), asm(text, pure=True).render()
    assert plain.side_effects and not pure.side_effects
    assert pure.template == plain.template
    assert pure.constraints == plain.constraints.removesuffix(",~{memory}")
    assert Effect.SIDE in asm(text).effects


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("st.global.f32 [a], x;", "changes memory"),
        ("atom.global.add.u32 x, [a], 1;", "changes memory"),
        ("mbarrier.try_wait.parity.shared.b64 x, [a], 0;", "waits"),
        ("wgmma.wait_group.sync.aligned 0; .keep x; neg.f32 y, x;", "waits"),
        ("ld.acquire.gpu.global.u32 x, [a];", "orders memory"),
        ("ld.relaxed.gpu.global.u32 x, [a];", "can change"),
        ("ld.volatile.global.u32 x, [a];", "can change"),
        ("multimem.ld_reduce.relaxed.sys.global.add.u32 x, [a];", "can change"),
        ("ld.shared.u32 x, [a];", "can change"),
        ("ld.u32 x, [a];", "can change"),
        ("shfl.sync.idx.b32 x, a, 0, 31, -1;", "together"),
        ("ldmatrix.sync.aligned.m8n8.x1.shared.b16 {x}, [a];", "together"),
        ("mov.u32 x, %clock;", "another result each time"),
        ("again: sub.u32 x, x, 1; setp.ne.u32 $p, x, 0; @$p bra again;", "a loop"),
        ("prefetch.global.L2 [a];", "side effect"),
        ("ld.global.u32 $t, [a];", "no result"),
        (".unchecked future.op;", "orders memory"),
    ],
)
def test_nothing_else_can_be_stated_pure(text, reason):
    with pytest.raises(PtxError, match=f"cannot be pure: .*{reason}"):
        asm(text, pure=True)


def test_render_takes_the_options(capsys):
    options = "--guard", "--undefined", "d", "--parameters", "guard,a", "--pure", "--json"
    assert main(["render", "ld.global.nc.f32", *options]) == 0
    rendered = json.loads(capsys.readouterr().out)
    assert (rendered["constraints"], rendered["inputs"]) == ("=f,b,l", ["guard", "a"])
    assert main(["render", "neg.f32", "--function", "f", "--returns", "float"]) == 0
    assert "float f(" in capsys.readouterr().out
    assert main(["render", "neg.f32", "--returns", "float"]) != 0


@pytest.mark.parametrize(
    ("pattern", "found"),
    [("*e2m1*", "cvt.Pair"), ("e2m1*", "mma.Mma"), ("L2::128B", "load.Ld"), (".bfly", "warp.Shfl")],
)
def test_list_searches_qualifiers(capsys, pattern, found):
    assert main(["list", pattern]) == 0
    names = [line.split()[0] for line in capsys.readouterr().out.splitlines()]
    assert found in names and "integer.Add" not in names


def test_the_literals_have_every_name():
    assert set(get_args(ptxasm.TypeName)) == types._BY_NAME.keys() - {"label"}
    assert get_args(ptxasm.DialectName) == ptxasm.DIALECTS


def test_a_type_checker_finds_a_wrong_dialect_and_passes_computed_types(tmp_path):
    (script := tmp_path / "user.py").write_text(
        "import ptxasm\n"
        'types = {"v": "f32[4]"}\n'
        'snippet = ptxasm.asm("", types=types, parameters=["v"])\n'
        'ptxasm.Builder().input("x", f"b{len(types)}")\n'
        "[snippet.render(dialect) for dialect in ptxasm.DIALECTS]\n"
        'snippet.render("lvm")\n'
    )
    command = [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent", script]
    done = subprocess.run(command, capture_output=True, text=True, cwd=ROOT, check=False)
    assert [line.split(":")[1] for line in done.stdout.splitlines() if "error:" in line] == ["6"]
