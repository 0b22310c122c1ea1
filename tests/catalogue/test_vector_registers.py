"""`.reg .v2` and `.v4`, which the parser turns into scalars, and the sink for a whole vector."""

import numpy as np
import pytest

import ptxasm
from ptxasm import PtxError
from ptxasm.ops import atomic
from ptxasm.sim import evaluate, launch
from tools.ptxas import objections, run_ptxas

MODULE = """.version 8.1
.target sm_90
.address_size 64
.entry k(.param .u64 data) {
    .reg .u64 p; .reg .v4 .f32 %v<2>; .reg .v2 .f32 w;
    ld.param.u64 p, [data];
    ld.global.v4.f32 %v0, [p];
    mov.v4.f32 %v1, {%v0.w, %v0.b, %v0 .y, %v0.r};
    st.global.v4.f32 [p], %v1;
    mov.v2.f32 w, {%v0.x, %v0.y};
    atom.global.add.v2.f32 _, [p+16], w;
}
"""


def test_a_module_on_the_simulator():
    assert run_ptxas(MODULE, "sm_90")[0]
    data = np.array([1, 2, 3, 4, 50, 60], np.float32)
    launch(MODULE, 1, 1, data)
    assert data.tolist() == [4, 3, 2, 1, 51, 62]


def test_text_has_whole_vectors_and_components():
    swap = ptxasm.asm(".reg .v2 .u16 v, w; mov.b32 v, a; mov.v2.u16 w, {v.g, v.x}; mov.b32 d, w;")
    assert evaluate(swap, np.uint32(0x12345678)) == 0x56781234
    assert ".v2 ." not in swap.render("llvm").template


def test_an_inner_scalar_hides_a_vector():
    text = ".reg .v2 .u32 v; mov.b64 v, a; { .reg .u32 v; mov.u32 v, 5; add.u32 d, v, 1; }"
    assert evaluate(ptxasm.asm(text + "add.u32 d, d, v.y;"), np.uint64(7 << 32)) == 13


def test_existing_asm_is_checked_and_lifted():
    asm = "{ .reg .v2 .u32 v; mov.b64 v, $1; sub.u32 $0, v.y, v.x; }", "=r,l"
    assert not ptxasm.check(*asm)
    assert evaluate(ptxasm.lift(*asm), np.uint64((9 << 32) + 2)) == 7
    assert ptxasm.check("{ .reg .v2 .u32 v; mov.u32 v.x, $1; mov.b64 $0, v; }", "=l,r")


def test_a_statement_that_check_cannot_read_may_write_a_vector():
    assert len(ptxasm.check("{ .reg .v2 .b32 v; newer (v); mov.b64 $0, v; }", "=l")) == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (".reg .v2 .pred v;", "no predicates"),
        (".reg .v4 .f64 v;", "at most 128 bits"),
        (".reg .v8 .f32 v;", "takes one type"),
        (".reg .v2 .u32 v; mov.u32 v, r0;", "mov.u32 takes"),
        (".reg .v2 .u32 v; mov.v4.u32 {v, v}, %tid;", "only v.x or v.y"),
        (".reg .v2 .u32 v; mov.v2.u32 v.xy, {r0, r1};", "only v.x or v.y"),
        (".reg .v2 .u32 v; mov.v4.u32 v, %tid;", "4 registers, not 2"),
        (".reg .v2 .u32 v; mov.b64 v, l0; ld.shared.u32 r0, [v.x];", "cannot be an address"),
        ("atom.global.add.v2.f32 {_, _}, [l0], {f0, f1};", "one _ for the whole vector"),
        ("atom.global.add.v2.f32 {_}, [l0], {f0, f1};", "takes"),
        ("ld.global.v2.f32 _, [l0];", "takes"),
    ],
)
def test_what_ptxas_refuses_is_refused(text, message):
    assert objections([f"{{ {text} }}"], "sm_90", "8.1") != [None]
    with pytest.raises(PtxError, match=message):
        ptxasm.asm(text)


def test_a_component_past_the_end_is_refused():
    with pytest.raises(PtxError, match=r"only v\.x or v\.y"):
        ptxasm.asm(".reg .v2 .u32 v; mov.u32 v.z, a;")


def test_the_sink_of_a_vector_atom_in_python():
    b = ptxasm.Builder()
    p, x = b.input("p", "global_ptr"), b.input("x", "f32", 2)
    b.emit(atomic.Atom(op="add", type="f32", vec=2)(ptxasm.sink, p, x))
    assert b.build().render("llvm").template == "atom.global.add.v2.f32 _, [$0], {$1, $2};"
