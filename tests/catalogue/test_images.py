"""Textures and surfaces. LLVM's intrinsics are the second source for the order of operands."""

import re

import pytest

import ptxasm
from ptxasm import Effect, PtxError
from ptxasm.flow.block import register_name
from ptxasm.ops import surface, texture
from tests.compilers import llvm_to_ptx
from tools.ptxas import run_ptxas

TEXELS = "{float, float, float, float}"
# An intrinsic's result, and its parameters under the catalogue's names. `c:2` is `c[0], c[1]`.
INTRINSICS = [
    ("tex.unified.1d.v4f32.s32", TEXELS, "i64 a, i32 c:1", texture.Tex(geom="1d", ctype="s32")),
    (
        "tex.unified.2d.array.level.v4f32.f32",
        TEXELS,
        "i64 a, i32 layer, float c:2, float lod",
        texture.Tex(geom="a2d", mipmap="level"),
    ),
    (
        "tex.unified.3d.grad.v4f32.f32",
        TEXELS,
        "i64 a, float c:3, float dpdx:3, float dpdy:3",
        texture.Tex(geom="3d", mipmap="grad"),
    ),
    (
        "tex.unified.cube.array.v4f32.f32",
        TEXELS,
        "i64 a, i32 layer, float c:3",
        texture.Tex(geom="acube"),
    ),
    ("tld4.unified.g.2d.v4f32.f32", TEXELS, "i64 a, float c:2", texture.Tld4(comp="g")),
    (
        "suld.1d.array.v2i32.zero",
        "{i32, i32}",
        "i64 a, i32 layer, i32 b:1",
        surface.Suld(geom="a1d", vec=2, clamp="zero"),
    ),
    (
        "sust.b.2d.v2i32.clamp",
        "void",
        "i64 a, i32 b:2, i32 c:2",
        surface.Sust(geom="2d", vec=2, clamp="clamp"),
    ),
]


def as_llvm_writes(intrinsic, result, parameters):
    """The statement, with each source under the name of its parameter."""
    named = []
    for type, name, count in re.findall(r"(\w+) (\w+):?(\d?)", parameters):
        named += [(type, f"{name}[{i}]") for i in range(int(count))] if count else [(type, name)]
    arguments = ", ".join(f"{type} %p{index}" for index, (type, _) in enumerate(named))
    call = f"call {result} @llvm.nvvm.{intrinsic}({arguments})"
    body = f"{call}\nret void" if result == "void" else f"%d = {call}\nret {result} %d"
    ptx = llvm_to_ptx(f"define {result} @f({arguments}) {{\n{body}\n}}")
    loads = re.findall(r"ld\.param\S+\s+(%\w+), \[f_param_(\d+)\]", ptx)
    names = {register: named[int(index)][1] for register, index in loads}
    statement = " ".join(re.search(r"\b(tex|tld4|suld|sust)\.[^;]*;", ptx)[0].split())
    results = (f"d[{index}]" for index in range(4))
    return re.sub(r"%\w+", lambda match: names.get(match[0]) or next(results), statement)


@pytest.mark.parametrize(("intrinsic", "result", "parameters", "op"), INTRINSICS)
def test_each_operand_stands_where_llvm_puts_it(intrinsic, result, parameters, op):
    theirs = as_llvm_writes(intrinsic, result, parameters)
    snippet = ptxasm.asm(theirs)
    ((statement, _),) = snippet.block.steps
    assert statement.form.op is op
    for slot, argument in statement.arguments.items():
        ref = argument[0] if type(argument) is tuple else argument
        assert register_name(snippet.block.declared, snippet.names, ref).partition("[")[0] == slot


def test_the_layer_has_a_type_of_its_own_in_the_braces_of_the_coordinates():
    fetch = ptxasm.asm("tex.a2d.v4.f32.f32 {d...}|ok, [t, {i, x, y, 0.0}], {-1, 1};")
    rendered = fetch.render("llvm")
    assert rendered.template == (
        "tex.a2d.v4.f32.f32 {$0, $1, $2, $3}|$4, [$5, {$6, $7, $8, 0f00000000}], {-1, 1};"
    )
    assert rendered.constraints == "=f,=f,=f,=f,=b,l,r,f,f,~{memory}"
    assert fetch.needs.ptx == "7.1"


def test_a_variable_of_the_module_is_a_handle():
    snippet = ptxasm.asm("tex.1d.v4.s32.s32 {x, _, _, _}, [&image, x]; txq.width.b32 x, [&image];")
    body = f".reg .b32 x; {snippet.render('ptx').code}"
    module = ".version 8.0\n.target sm_80\n.address_size 64\n.global .texref image;\n"
    assert run_ptxas(f"{module}.entry k() {{ {body} }}", "sm_80")[0]


def test_effects():
    memory = Effect.LOADS | Effect.STORES | Effect.ONCE
    assert texture.Tex(geom="2d").effects & memory == Effect.LOADS
    assert surface.Suld(geom="2d").effects & memory == Effect.LOADS
    assert surface.Sust(geom="2d").effects & memory == Effect.STORES
    reduction = surface.Sured(op="add", geom="1d", type="u32")
    assert reduction.effects & memory == Effect.STORES | Effect.ONCE
    assert not texture.Txq(query="width").effects | surface.Suq(query="width").effects


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("tex.2d.v4.f32.f32 {d...}, [t, {x, y}], {8, 0};", "-8 to 7, not 8"),
        ("tex.3d.v4.f32.f32 {d...}, [t, {x, y, z}];", "4 registers, not 3"),
        ("tex.a1d.v4.f32.f32 {d...}, [t, {c...}];", r"\[a, \{layer, c x 1\}\]"),
        ("tex.cube.v4.f32.s32 {d...}, [t, {c...}];", "has .f32 coordinates"),
        ("tex.2d.v4.f32.f32 {d...}, [t, sampler, {x, y}];", "takes"),
        ("txq.width.b32 d, [&image+4];", "takes no offset"),
        ("txq.width.b32 d, [t+4];", "takes no offset"),
        ("suld.b.1d.b32 d, [s, {x}];", "needs its clamp"),
        ("sured.b.add.1d.s64.trap [s, {x}], v;", "not .s64"),
    ],
)
def test_refusals(text, message):
    with pytest.raises(PtxError, match=message):
        ptxasm.asm(text)
