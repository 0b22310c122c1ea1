import pickle
import random
import re
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ptxasm
from ptxasm import PtxError, check, lift
from ptxasm.ops import FAMILIES, classes_in
from tests.lint.test_check import FAULTS, SOUND
from tests.strategies import snippets

DIALECTS = ("llvm", "libnvvm", "cuda", "mlir")


def essence(rendered):
    return rendered.template, rendered.constraints, rendered.side_effects, rendered.convergent


def assert_round_trip(snippet, dialect):
    first = snippet.render(dialect)
    host = {"dialect": dialect, "side_effects": first.side_effects}
    assert list(map(str, check(first.template, first.constraints, **host))) == []
    assert essence(lift(first.template, first.constraints, **host).render(dialect)) == essence(
        first
    )


@settings(max_examples=200)
@given(snippets(), st.sampled_from(DIALECTS))
def test_a_rendering_is_sound_and_lifts_to_itself(snippet, dialect):
    assert_round_trip(snippet, dialect)


@pytest.mark.parametrize("family", FAMILIES)
def test_so_is_that_of_each_instruction(family):
    for index, cls in enumerate(classes_in(family)):
        op = next(iter(cls.forms()))
        needs_company = ptxasm.Effect.READS_CARRY in op.form.traits.effects
        if not needs_company and all(slot.type.name != "label" for slot in op.slots):
            assert_round_trip(op.asm(), "llvm")
            assert_round_trip(op.asm(guard=True), DIALECTS[1 + index % 2])


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("wgmma.wait_group.sync.aligned 0; .keep {acc...};", {"types": {"acc": "f32[4]"}}),
        (".keep x; mov.b32 x, y;", {}),
        (".keep x; mov.b32 y, 1; add.s32 z, x, y;", {}),
        ("add.s32 y, x, 1; .keep x;", {}),
        (".keep x;", {"types": {"x": "pred"}}),
        ("add.s32 v[1], a, 1;", {"types": {"v": "s32[3]"}}),
        ("ld.global.u32 x, [p+off];", {"types": {"off": "imm"}}),
        ("ld.shared.u32 x, [&tile$1+8];", {}),
        ("min.bf16x2 d, a, zero;", {"constants": {"zero": 0}}),
        ("mov.u32 $t, %tid.x;", {}),
        ("add.cc.u32 lo, a, b; addc.u32 hi, c, 0;", {}),
        ('L: .pragma "nounroll"; @p bra L; exit;', {}),
    ],
)
def test_so_is_that_of_what_random_programs_lack(text, options, dialect):
    assert_round_trip(ptxasm.asm(text, **options), dialect)


@pytest.mark.parametrize(
    ("template", "constraints", "cured"),
    [
        ("@$2 add.s32 $0, $1, 1;", "=r,r,b", "=r,r,b,0"),
        ("add.s32 $0, $0, $1", "=r,r", "=r,r,0"),
        ("add.s32 $0, $0, $1;", "+r,r", "=r,r,0"),
        ("mov.b32 $0, 1; add.s32 $0, $0, $1;", "=r,r", "=&r,r"),
        ("st.global.u32 [$0], $1;", "l,r", "l,r,~{memory}"),
        (".reg .b32 %r1; mov.b32 %r1, $1; mov.b32 $0, %r1;", "=r,r", "=r,r"),
    ],
)
def test_a_curable_fault_is_cured(template, constraints, cured):
    assert check(template, constraints)
    rendered = lift(template, constraints, side_effects=False).render()
    assert rendered.constraints == cured
    assert check(rendered.template, cured, side_effects=rendered.side_effects) == []


@pytest.mark.parametrize(("kind", "words", "template", "constraints", "options"), FAULTS)
def test_any_fault_is_cured_or_refused_in_the_words_of_check(
    kind, words, template, constraints, options
):
    try:
        rendered = lift(template, constraints, **options).render()
    except PtxError as error:
        assert words in error.message
    else:
        assert kind not in ("written-input", "index", "unused-operand", "width", "not-checked")
        assert (
            check(rendered.template, rendered.constraints, side_effects=rendered.side_effects) == []
        )


def test_a_refusal_points_into_the_template():
    with pytest.raises(PtxError) as caught:
        lift("mov.u32 %0, %%tid.x;\nadd.s32 %0, %%tid.x, %7;", "=r", dialect="cuda")
    assert (caught.value.line, caught.value.column) == (2, 22)
    assert "%%tid.x, %7" in caught.value.excerpt


def test_cuda_moves_to_llvm_with_names_and_telling_types():
    snippet = lift(
        "ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%0, %1}, [%2+%3];", "=r,=r,r,n",
        dialect="cuda", names="frag[0] frag[1] tile skip", constants={"skip": 32},
    )  # fmt: skip
    assert snippet == ptxasm.asm("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {frag...}, [tile+32];")
    assert [(p, p.type) for p in snippet.parameters] == [("tile", ptxasm.shared_ptr)]
    assert pickle.loads(pickle.dumps(snippet)) == snippet


def test_the_names_of_a_rendering_give_the_same_rendering():
    first = ptxasm.asm("@p[1] add.s32 v[0], v[1], x; selp.b32 y, x, 0, p[0];").render()
    assert (
        lift(first.template, first.constraints, names=first.outputs + first.inputs).render()
        == first
    )


def test_a_lifted_snippet_composes():
    step = lift("add.s32 $0, $2, $1;", "=r,r,0", names=["total", "x"], types={"x": "u32"})
    builder = ptxasm.Builder()
    total, x = builder.output("total", "s32"), builder.input("x", "u32")
    builder.emit(step(total, x))
    builder.emit(step(total, 5), guard=builder.input("p", "pred"))
    rendered = builder.build().render()
    assert rendered.template == "add.s32 $0, $0, $1;\n@$2 add.s32 $0, $0, 5;"
    assert rendered.constraints == "=&r,r,b,0"


def test_stated_effects_are_kept_and_needed_ones_added():
    zero, load = ("mov.b32 $0, 0;", "=r"), ("ld.global.u32 $0, [$1];", "=r,l")
    assert not lift(*zero).render().side_effects
    assert lift(*zero, side_effects=True).render().side_effects
    assert lift(*load, side_effects=False).render().side_effects
    assert essence(lift("", "+f,r,~{memory}", dialect="cuda").render()) == (
        "", "=f,r,0,~{memory}", True, False,
    )  # fmt: skip


def test_an_unknown_instruction_needs_asking_for():
    template, constraints = "@$3 frob.b32 $0, [$1], $2;", "=r,l,r,b"
    with pytest.raises(PtxError, match="unchecked=True"):
        lift(template, constraints)
    rendered = lift(template, constraints, unchecked=True).render()
    assert essence(rendered) == (template, "=r,l,r,b,0,~{memory}", True, True)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"names": "d a"}, "3 operand"),
        ({"names": "d a a"}, "two operands are called a"),
        ({"names": "d a 1x"}, "cannot be a name"),
        ({"names": "v[0] v[1] b"}, "all in or all out"),
        ({"names": "v[1] a b"}, "name each"),
        ({"names": 3}, "list of strings"),
        ({"types": {"op1": "u64"}}, "cannot be u64"),
        ({"types": {"x": "u32"}}, "no operand 'x'"),
        ({"constants": {"op1": 3}}, 'no "n" operand'),
        ({"constants": {"op2": "3; trap"}}, "integer"),
    ],
)
def test_bad_names_types_and_constants(options, words):
    with pytest.raises(PtxError, match=words):
        lift("add.s32 $0, $1, $2;", "=r,r,n", **options)


def mutated(rng, text, pieces):
    parts = re.findall(r"\w+|.", text, re.DOTALL) or [""]
    for _ in range(rng.choice([0, 1, 1, 2, 5])):
        at = rng.randrange(len(parts))
        parts[at] = rng.choice(["", parts[at] + rng.choice(pieces), rng.choice(pieces), *parts[:3]])
    return "".join(parts)


def fuzz(seed, count):
    rng = random.Random(seed)
    seeds = [case[-3:] for case in FAULTS + SOUND]
    in_text = [*'$%{}[]();:,.@!|&+-=_<>/*"\\ \n\0\ufeffé²٣', "$0", "$1", "%0", "%1", "%%", "$$"]
    in_text += ["${0}", "${:uid}", "%=", "...", "9" * 5000, "L:", "t", "1.5", ".reg .pred ", "bra "]
    in_text += [template for template, _, _ in seeds[::7]]
    in_constraints = [*",=&+~{}bchrlqfdnC019²", ",0", ",r", ",n", "=r,", "9" * 5000]
    lifted = 0
    for _ in range(count):
        template, constraints, options = rng.choice(seeds)
        template = mutated(rng, template, in_text)
        constraints = (
            mutated(rng, constraints, in_constraints) if rng.random() < 0.3 else constraints
        )
        dialect = options.get("dialect", "llvm") if rng.random() < 0.9 else rng.choice(DIALECTS)
        unchecked = rng.random() < 0.2
        try:
            findings = check(template, constraints, dialect=dialect)
            try:
                snippet = lift(template, constraints, dialect=dialect, unchecked=unchecked)
            except PtxError:
                assert findings
            else:
                lifted += 1
                rendered = snippet.render(dialect)
                again = check(rendered.template, rendered.constraints, dialect=dialect)
                assert unchecked or again == []
        except Exception as error:
            raise AssertionError((template[:300], constraints[:99], dialect, unchecked)) from error
    return lifted


@pytest.mark.parametrize(
    ("template", "constraints"),
    [
        ("add.s32 $0, ${0}0, 1;", "=r,0"),
        ("mov.b32 $0, $0t;", "=r"),
        ("@$0 { trap; }", "d"),
        ("mov.u32 $0, 1;", "n"),
        ("{.reg .b32 t; mov.b32 t..., $0;}", "r"),
    ],
)
def test_damage_that_is_rare_among_the_random(template, constraints):
    assert check(template, constraints)
    with pytest.raises(PtxError):
        lift(template, constraints)


def test_damaged_asm_gives_findings_from_check_and_only_our_errors_from_lift():
    assert 300 < fuzz(seed=1, count=3000) < 2700


@pytest.mark.parametrize(
    "arguments", [(None, ""), ("trap;", None), (b"trap;", ""), ("trap;", ["r"])]
)
def test_what_is_no_string(arguments):
    assert [finding.kind for finding in check(*arguments)] == ["syntax"]
    with pytest.raises(PtxError, match="strings"):
        lift(*arguments)


def test_the_importers_load_on_first_use():
    loaded = "any(name.startswith('ptxasm.lint') for name in sys.modules)"
    code = f"import sys, ptxasm; assert not {loaded}; ptxasm.lift; assert {loaded}"
    subprocess.run([sys.executable, "-c", code], check=True)
