"""Snippets on a plain `IRBuilder`, through LLVM's own back end."""

import re

import llvmlite.binding as llvm
import pytest
from llvmlite import ir

from ptxasm import PtxError
from ptxasm.hosts.llvmlite import bind
from tests.compilers import llvm_to_ptx
from tests.hosts.forms import MAIN_TARGETS
from tools import sass

I1, I32, I64, I128 = (ir.IntType(bits) for bits in (1, 32, 64, 128))


class Kernel:
    """A kernel being built, of a generic pointer `p`, an i32 `n` and an i1 `c`."""

    def __init__(self):
        self.module = ir.Module()
        self.module.triple = "nvptx64-nvidia-cuda"
        type = ir.FunctionType(ir.VoidType(), [ir.PointerType(), I32])
        function = ir.Function(self.module, type, "k")
        function.calling_convention = "ptx_kernel"
        self.p, self.n = function.args
        self.b = ir.IRBuilder(function.append_basic_block())
        self.c = self.b.icmp_signed(">", self.n, I32(0))
        self.shared = ir.GlobalVariable(self.module, I32, "s", addrspace=3)
        self.shared.initializer = ir.Constant(I32, ir.Undefined)

    def keep(self, *values):
        for value in values:
            self.b.store(value, self.p)
            bind("membar.cta;")(self.b)

    def ptx(self, target="sm_90a"):
        self.b.ret_void()
        module = llvm.parse_assembly(str(self.module))
        llvm.initialize_all_targets()
        machine = llvm.Target.from_triple(self.module.triple).create_target_machine(cpu=target)
        passes = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(3))
        passes.getModulePassManager().run(module, passes)
        ptx = llvm_to_ptx(str(module), target)
        sass.assemble(ptx)
        return ptx


@pytest.fixture
def k():
    return Kernel()


@pytest.mark.parametrize("target", MAIN_TARGETS)
class TestFaults:
    def test_stale_load(self, k, target):
        load = bind("ld.global.u32 x, [a];")
        k.b.store(load(k.b, k.p), k.p)
        k.b.store(load(k.b, k.p), k.p)
        assert re.findall(r"(ld|st)\.global", k.ptx(target)) == ["ld", "st", "ld", "st"]

    def test_copied_barrier(self, k, target):
        with k.b.if_then(k.c):
            k.b.store(I32(1), k.p)
        bind("bar.sync 0;")(k.b)
        with k.b.if_then(k.c):
            k.b.store(I32(2), k.p)
        assert k.ptx(target).count("bar.sync") == 1

    def test_an_atomic_runs_once_even_if_its_result_is_unused(self, k, target):
        bind("atom.global.add.u32 x, [a], n;")(k.b, k.p, 1)
        assert k.ptx(target).count("atom.global.add") == 1

    def test_early_clobber(self, k, target):
        k.keep(bind("add.s32 x, x, 1; add.s32 x, x, y;")(k.b, k.n, k.n))
        ((x, y),) = re.findall(r"add\.s32 (%r\d+), \1, (%r\d+);", k.ptx(target))
        assert x != y

    def test_used_twice(self, k, target):
        down = bind("{ .reg .pred p; L: sub.s32 n, n, 3; setp.gt.s32 p, n, 0; @p bra L; }")
        k.keep(down(k.b, down(k.b, k.n)))
        assert k.ptx(target).count("sub.s32") == 2


@pytest.mark.parametrize("dialect", ["llvm", "libnvvm"])
def test_results_have_the_same_types_in_both_dialects(k, dialect):
    text = "@g ld.global.b128 q, [a]; ld.global.v2.f32 {v...}, [a]; cvt.rn.f16.f32 h, v[0];"
    text += "setp.eq.f32 p, v[1], 0.0; ld.global.u8 byte, [a];"
    q, v, h, p, byte = bind(text, dialect=dialect)(k.b, I128(5), g=k.c, a=k.p)
    values = [q, *v, h, p, byte]
    assert [str(value.type) for value in values] == ["i128", "float", "float", "half", "i1", "i8"]
    k.keep(*values)
    assert "ld.global.b128" in k.ptx()


def test_numbers_become_immediates_and_pointers_are_converted(k):
    bind("st.shared.v2.f32 [a+n], {v...};")(k.b, k.p, I32(8), (1.0, ir.FloatType()(2.0)))
    bind("st.f32 [a], x;")(k.b, k.shared, 0.5)
    ptx = k.ptx()
    assert re.search(r"cvta\.to\.shared.*\+8\].*cvta\.shared.*\], 0f3F000000;", ptx, re.DOTALL)


def test_refusals(k):
    store, b = bind("st.global.u32 [a], x;"), k.b
    cases = {
        r"operand x: it takes u32, not u64": (k.p, b.zext(k.n, I64)),
        r"operand x: it takes u32, not f32": (k.p, ir.FloatType()(1.0)),
        "operand x: it takes an LLVM value or a Python number": (k.p, "1"),
        "operand a: .* is in shared": (b.addrspacecast(k.shared, I32.as_pointer()), 1),
        "operand a: .* is in local": (b.alloca(I32), 1),
        "x is missing": (k.p,),
    }
    for message, arguments in cases.items():
        with pytest.raises(PtxError, match=message):
            store(b, *arguments)
    with pytest.raises(PtxError, match=r"operand n: .* known when the kernel is compiled"):
        bind("cp.async.wait_group n;")(b, k.n)
    with pytest.raises(PtxError, match="the first argument is an IRBuilder"):
        store(k.p, 1)
    with pytest.raises(PtxError, match="it needs sm_90a"):
        bind("wgmma.fence.sync.aligned;", target="sm_100a")
    with pytest.raises(PtxError, match="llvm or libnvvm"):
        bind("bar.sync 0;", dialect="cuda")
