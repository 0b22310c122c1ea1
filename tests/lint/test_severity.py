"""Each severity against a compiler: an error does go wrong, and advice does not. Nothing is run."""

import re
import runpy

import llvmlite.binding as llvm
import pytest
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

import ptxasm
from tests.compilers import _machine, cuda_to_ptx
from tests.lint.running import checked, saved
from tools.nvrtc import CompileError
from tools.ptxas import run_ptxas


def findings(tmp_path, name, source):
    return {f.kind: f.severity for _, f, _ in checked(saved(tmp_path, name, source)).findings}


def kernel(body):
    return f'extern "C" __global__ void k(int *a, int *b, int n) {{ int x = 7, y = 0; {body} }}'


def assembles(source):
    try:
        return run_ptxas(cuda_to_ptx(source), "sm_90a")[0] is not None
    except CompileError:
        return False


@pytest.mark.parametrize(
    ("kind", "statement"),
    [
        ("index", '"mov.b32 %0, %1;" : "=r"(x)'),
        ("width", '"mov.b64 %0, 1;" : "=r"(x)'),
        ("width", '"ld.u32 %0, [%1];" : "=r"(x) : "r"(n) : "memory"'),
        ("constraint", '"mov.b32 %0, 1;" : "=x"(x)'),
        ("syntax", '"mov.b32 %0, 1;;" : "=r"(x)'),
        ("instruction", '"{.reg .pred p; elect.one.sync %0|p, -1;}" : "=r"(x)'),
        ("undeclared", '"@p mov.b32 %0, 1;" : "+r"(x)'),
        ("unscoped", '".reg .b32 t; mov.b32 t, 1; mov.b32 %0, t;" : "=r"(x)'),
    ],
)
def test_errors_that_do_not_assemble(tmp_path, kind, statement):
    source = kernel(
        f'_Pragma("unroll") for (int i = 0; i < 2; i++) {{ asm volatile({statement}); a[i] = x; }}'
    )
    assert findings(tmp_path, "a.cu", source) == {kind: "error"}
    assert not assembles(source)


# Each pattern is in the PTX of the first body, and shows its fault. The second has the cure.
@pytest.mark.parametrize(
    ("kind", "body", "wrong", "right", "sign"),
    [
        ("guarded-output", 'asm("{.reg .pred p; setp.eq.s32 p, %1, 0; @p mov.b32 %0, 1;}" : "@@r"(x) : "r"(n)); *a = x;',
         "=", "+", r"\A(?!.*, 7;)"),
        ("read-output", 'asm("add.s32 %0, %0, 1;" : "@@r"(x)); *a = x;', "=", "+", r"\A(?!.*, 7;)"),
        ("early-clobber", 'for (int i = 0; i < n; i++) { asm("mov.b32 %0, 1; xor.b32 %0, %0, %1;" : "@@r"(y) : "r"(x)); x = y; } *a = x;',
         "=", "=&", r"xor.b32 (%r\d+), \1, \1;"),
        ("early-clobber", 'x = y = *a; asm("not.b32 %0, %0; xor.b32 %0, %0, %1;" : "@@r"(x) : "r"(y)); *a = x;',
         "+", "+&", r"xor.b32 (%r\d+), \1, \1;"),
        ("written-input", 'x = y = *a; asm volatile("not.b32 %0, %0;" : @@r"(x)); *b = y;',
         ': "', '"+', r"not.b32 (%r\d+), .*st.global.\w+\s+\S+ \1;"),
        ("side-effects", 'asm @@("atom.add.u32 %0, [%1], 1;" : "=r"(x) : "l"(a));', "", "volatile", r"\A(?!.*atom)"),
        ("side-effects", 'asm @@("ld.acquire.gpu.u32 %0, [%1];" : "=r"(x) : "l"(a)); *b = 1;', "", "volatile", r"\A(?!.*acquire)"),
        ("capture", 'asm("{.reg .b32 @@1, @@2; mov.b32 @@1, 1; mov.b32 @@2, 1; xor.b32 %0, @@2, %1;}" : "=r"(x) : "r"(n)); *a = x;',
         "%%r", "t", r"xor.b32 %r\d, (%r\d), %r[12];"),
    ],
)  # fmt: skip
def test_errors_that_give_wrong_code(tmp_path, kind, body, wrong, right, sign):
    for filling in (wrong, right):
        source = kernel(body.replace("@@", filling))
        assert (findings(tmp_path, "a.cu", source).get(kind) == "error") == (filling == wrong)
        assert bool(re.search(sign, cuda_to_ptx(source), re.DOTALL)) == (filling == wrong)


def test_lift_cures_an_early_clobber():
    cured = ptxasm.lift("mov.b32 %0, 1; xor.b32 %0, %0, %1;", "=r,r", dialect="cuda", names="y x")
    body = f"for (int i = 0; i < n; i++) {{ {cured.render('cuda').code} x = y; }} *a = x;"
    assert not re.search(r"xor.b32 (%r\d+), \1, \1;", cuda_to_ptx(kernel(body)))


@pytest.mark.parametrize(
    ("kind", "body", "order"),
    [
        ("memory-clobber", '*a = 1; asm volatile("ld.global.u32 %0, [%1];" : "=r"(x) : "l"(a)); *a = 2; *b = x;',
         r"st\.global.*ld\.global.*st\.global.*st\.global"),
        ("memory-clobber", 'x = *a; asm volatile("bar.sync 0;"); *b = x + *a;', r"ld\.global.*bar\.sync.*ld\.global"),
        ("side-effects", 'asm("atom.add.u32 %0, [%1], 1;" : "=r"(x) : "l"(a) : "memory");', "atom"),
        ("side-effects", 'asm("shfl.sync.bfly.b32 %0, %1, 1, 31, -1;" : "=r"(x) : "r"(*a)); if (b[1]) *b = x;', "shfl.*bra"),
        ("unused-operand", 'asm("mov.b32 %0, 5;" : "=r"(x) : "r"(n)); *a = x;', r"(%r\d+), 5;.*\1;"),
        ("unset", 'asm volatile("add.cc.u32 %0, %1, %1;" : "=r"(x) : "r"(n)); asm volatile("addc.u32 %0, 0, 0;" : "=r"(y)); *a = y;',
         r"add\.cc.*addc"),
        ("instruction", 'asm("{.reg .f64 t; rcp.rn.ftz.f64 t, 1.0; cvt.rni.s32.f64 %0, t;}" : "=r"(x)); *a = x;', "rcp"),
    ],
)  # fmt: skip
def test_advice_does_no_harm(tmp_path, kind, body, order):
    assert findings(tmp_path, "a.cu", kernel(body)) == {kind: "advice"}
    assert re.search(order, cuda_to_ptx(kernel(body)), re.DOTALL) and assembles(kernel(body))


def module(body):
    head = 'target triple = "nvptx64-nvidia-cuda"\ndeclare void @f()\ndeclare void @g()\n'
    return f"{head}define ptx_kernel void @k(ptr %a, ptr %b, i32 %n, i1 %c) {{\n{body}\nret void }}"


def optimised(source):
    parsed, machine = llvm.parse_assembly(source), _machine("sm_90a")
    builder = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(3))
    builder.getModulePassManager().run(parsed, builder)
    return machine.emit_assembly(parsed)


@pytest.mark.parametrize("attribute", ["", "convergent"])
def test_llvm_copies_a_barrier_that_is_not_convergent(tmp_path, attribute):
    source = module(f"""br i1 %c, label %one, label %meet
        one: call void @f()
        br label %meet
        meet: call void asm sideeffect "bar.sync 0;", "~{{memory}}"() {attribute}
        br i1 %c, label %two, label %end
        two: call void @g()
        br label %end
        end:""")
    assert findings(tmp_path, "a.ll", source) == ({} if attribute else {"convergent": "error"})
    assert optimised(source).count("bar.sync") == (1 if attribute else 2)


@pytest.mark.parametrize(
    "text", ["ld.shared.u32 $0, [$1];", "mov.u32 $0, %clock;", "activemask.b32 $0;"]
)
def test_llvm_merges_pure_asm_across_a_barrier(tmp_path, text):
    call = f'call i32 asm "{text}", "=r,r"(i32 %n) nounwind memory(none)'
    barrier = 'call void asm sideeffect "bar.sync 0;", "~{memory}"() convergent'
    source = module(
        f"%x = {call}\nstore i32 %x, ptr %a\n{barrier}\n%y = {call}\nstore i32 %y, ptr %b"
    )
    assert findings(tmp_path, "a.ll", source)["side-effects"] == "error"
    assert optimised(source).count(text.split()[0]) == 1


def test_llvm_takes_a_float_for_an_integer(tmp_path):
    source = module(
        '%x = call float asm "add.s32 $0, $1, 1;", "=f,r"(i32 %n)\nstore float %x, ptr %a'
    )
    assert findings(tmp_path, "a.ll", source) == {"width": "advice"}
    assert run_ptxas(optimised(source), "sm_90a")[0]


@pytest.mark.parametrize("is_pure", [True, False])
def test_triton_drops_a_pure_store_whatever_its_clobber(tmp_path, is_pure):
    source = f"""import triton, triton.language as tl
@triton.jit
def k(p):
    tl.inline_asm_elementwise("st.global.u32 [$1], 1;", "=r,l,~{{memory}}", [p], tl.int32, {is_pure}, 1)
"""
    assert findings(tmp_path, "a.py", source) == ({"side-effects": "error"} if is_pure else {})
    kernel = ASTSource(runpy.run_path(str(tmp_path / "a.py"))["k"], {"p": "*i32"})
    ptx = triton.compile(kernel, target=GPUTarget("cuda", 90, 32)).asm["ptx"]
    assert ("st.global" in ptx) != is_pure
