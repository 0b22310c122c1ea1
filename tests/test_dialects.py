import pytest

import ptxasm
from ptxasm import Builder, PtxError, asm, u32
from ptxasm.model.form import FormKind
from ptxasm.ops import integer, tma, wgmma
from tests.compilers import _machine, compiled, cuda_to_ptx
from tools import sass

SNIPPETS = {
    "tensor load": lambda: tma.Load(dim=2, multicast=True).asm(guard=True),
    "wgmma": lambda: wgmma.MmaAsync(n=256, dtype="f32", atype="f16", btype="f16").asm(),
    "predicates in and out": lambda: asm("@g setp.lt.and.f64 p|q, a, b, !c;"),
    "128 bits": lambda: asm("@g atom.global.exch.b128 old, [p], new_value;"),
    "8 bits": lambda: asm("ld.global.s8 a, [p]; @g ld.global.u8 b, [p+1]; st.global.u8 [p], c;"),
    "halves": lambda: asm("fma.rn.f16 d, a, a, a; fma.rn.bf16x2 e, b, b, e;"),
    "a pragma": lambda: asm(
        'L: .pragma "nounroll"; add.u32 i, i, 1; setp.lt.u32 $p, i, n; @$p bra L;'
    ),
}


@pytest.mark.parametrize("dialect", ptxasm.DIALECTS)
@pytest.mark.parametrize("name", SNIPPETS)
def test_code_reaches_a_cubin_through_the_real_compiler(name, dialect):
    snippet = SNIPPETS[name]()
    ptx = compiled(snippet, dialect)
    forms = [statement.form for statement, _ in snippet.block.steps]
    assert all(form.opcode in ptx for form in forms if form.kind is not FormKind.LABEL)


@pytest.mark.parametrize(
    ("dialect", "constraints", "outputs", "inputs"),
    [
        ("llvm", "=q,l,q,b,0,~{memory}", "old", "p new_value g old"),
        ("mlir", "=q,l,q,b,0,~{memory}", "old", "p new_value g old"),
        (
            "libnvvm",
            "=l,=l,l,l,l,r,0,1,~{memory}",
            "old.lo old.hi",
            "p new_value.lo new_value.hi g old.lo old.hi",
        ),
        ("cuda", "+q,l,q,r,~{memory}", "old", "p new_value g"),
        ("ptx", "", "old", "p new_value g"),
    ],
)
def test_each_dialect_passes_values_in_its_own_way(dialect, constraints, outputs, inputs):
    rendered = SNIPPETS["128 bits"]().render(dialect)
    assert (rendered.constraints, " ".join(rendered.outputs), " ".join(rendered.inputs)) == (
        constraints,
        outputs,
        inputs,
    )


def test_convergence_reaches_the_llvm_call():
    assert (
        asm("bar.sync 0;").render("llvm").code
        == 'call void asm sideeffect "bar.sync 0;", "~{memory}"() convergent'
    )


def test_a_name_that_cpp_reserves_gets_an_underscore():
    code = asm("add.s32 int, new, new_;").render("cuda").code
    assert code == 'asm("add.s32 %0, %1, %2;" : "=r"(int_) : "r"(new__), "r"(new_));'
    assert "add.s32" in cuda_to_ptx(
        f"__global__ void k(int new__, int new_, int* p) {{ int int_; {code} *p = int_; }}"
    )


def test_plain_ptx_keeps_registers_apart_whose_names_would_meet():
    assert (
        asm("add.s32 v[0], v0, inlined_at;").render("ptx").code == "add.s32 v0, v0_, inlined_at_;"
    )


@pytest.mark.parametrize(
    "name", ['a"); evil("', "a b", "a\n", "é", "1a", "", "%r2", "$1", "__t0", "_", None, b"a"]
)
def test_a_name_cannot_carry_code(name):
    with pytest.raises(PtxError, match="cannot be a name"):
        Builder().input(name, u32)
    if name != "$1":
        with pytest.raises(PtxError, match="module variable"):
            ptxasm.symbol(name)


def test_an_unknown_dialect_is_refused():
    with pytest.raises(PtxError, match="use llvm, libnvvm, cuda, mlir or ptx"):
        asm("trap;").render("gcc")


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("mov.u64 table, &table;", "mov.u64 table_, table;"),
        ("ld.global.u32 v[0], [&v0+4];", "ld.global.u32 v0_, [v0+4];"),
        ("mov.u64 t, &t; mov.u64 u, &t_;", "mov.u64 t__, t;\nmov.u64 u, t_;"),
    ],
)
def test_a_register_in_plain_ptx_hides_no_variable_of_the_module(text, code):
    assert asm(text).render("ptx").code == code


@pytest.mark.parametrize("dialect", ptxasm.DIALECTS)
@pytest.mark.parametrize("name", ["t", "new"])
def test_an_inner_temporary_takes_no_name_from_an_operand(name, dialect):
    def code(temporary):
        inner = Builder()
        d, a, t = inner.output("d", u32), inner.input("a", u32), inner.temp(temporary, u32)
        inner.emit(integer.Add(type="u32")(t, a, 1))
        inner.emit(integer.Add(type="u32")(d, t, 1))
        b = Builder()
        b.emit(inner.build()(b.output("d", u32), b.input("a", u32)))
        b.input(name, u32)
        b.emit(f"add.u32 d, d, {name};")
        return b.build().render(dialect).code

    assert code(name) == code(name + "_") == code("other")


def _between_two_branches(code):
    """The optimised PTX of a kernel that runs MLIR `code` between branches on one condition."""
    import llvmlite.binding as llvm
    from cutlass._mlir import ir
    from cutlass._mlir.dialects import llvm as llvm_dialect

    store = "llvm.store volatile %v, %p : i32, !llvm.ptr"
    kernel = f"""llvm.func ptx_kernelcc @k(%p: !llvm.ptr, %v: i32) {{
        %c = llvm.load volatile %p : !llvm.ptr -> i1
        llvm.cond_br %c, ^before, ^middle
        ^before: {store}  llvm.br ^middle
        ^middle: {code}
        llvm.cond_br %c, ^after, ^end
        ^after: {store}  llvm.br ^end
        ^end: llvm.return
    }}"""
    with ir.Context():
        text = llvm_dialect.translate_module_to_llvmir(ir.Module.parse(kernel).operation)
    machine, module = _machine("sm_90a"), llvm.parse_assembly(text)
    module.triple = machine.triple
    passes = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=3))
    passes.getModulePassManager().run(module, passes)
    return machine.emit_assembly(module)


@pytest.mark.parametrize("text", ["bar.sync 0;", "bar.warp.sync -1;", "wgmma.fence.sync.aligned;"])
def test_convergent_mlir_is_not_copied_into_the_arms_of_a_branch(text):
    code = asm(text).render("mlir").code
    assert _between_two_branches(code.splitlines()[-1]).count(text) == 2  # The asm alone is.
    ptx = _between_two_branches(code)
    assert ptx.count(text) == 1
    assert not [line for line in sass.instructions(sass.assemble(ptx)) if "VOTE" in line]
    assert _between_two_branches(f"{code}\n{code}").count(text) == 2


def test_a_constant_of_128_bits_is_passed_whole_or_refused():
    text = "atom.global.exch.b128 d, [p], c;"
    assert f"{{0, {2**36}}}" in asm(text).specialize({"c": 2**100}).render().template
    with pytest.raises(PtxError, match="64 bits, not 128"):
        asm(text, types={"c": "imm"})
    with pytest.raises(PtxError, match="takes no offset"):
        Builder().input("c", "b128") + 0
