"""Ops and snippets as intrinsics, in text and through llvmlite."""

import pickle
import re
from collections import Counter
from functools import cache

import pytest
from llvmlite import ir

import ptxasm
from ptxasm import Builder, PtxError, from_intrinsic
from ptxasm.hosts._llvm.call import register_type
from ptxasm.hosts.llvmlite import bind
from ptxasm.intrinsics.families import FAMILIES, entries_in
from ptxasm.ops import barrier, carry, integer, matrix, mbarrier, mma, tma, warp
from ptxasm.ops import cache as caches
from tests.compilers import assemble
from tests.intrinsics.lowering import (
    around,
    llvm_names,
    op_of,
    root_of,
    through_llvm,
    traced,
    uses,
)

NVVM = "llvm.nvvm."


@cache
def exported_snippets():
    """A snippet for every entry that an op can give, synonyms too."""
    snippets = []
    for entry in (e for family in FAMILIES for e in entries_in(family) if e.scheme.exported):
        if not entry.scheme.flags:
            try:
                op = entry.scheme.cls(**entry.fields)
            except PtxError:
                continue
            if op.intrinsic:
                snippets.append(op.asm())
        try:
            snippets += [from_intrinsic(*use) for use in uses(NVVM + entry.name)]
        except PtxError:
            continue
    return [
        snippet for snippet in snippets if "imm" not in repr([p.type for p in snippet.operands])
    ]


def test_only_names_that_llvm_has_are_given_out():
    names = {re.sub(r"\.p\d+$", "", snippet.intrinsic) for snippet in exported_snippets()}
    assert len(names) > 1200
    assert names - set(llvm_names()) == set()


def test_llvm_lowers_an_intrinsic_wherever_its_needs_say():
    detail = r"row|col|[1-5]d|envreg\d+|[su](?=[48])|e[2-5]m[1-3]|reduce\.\w+|\.p\d|stride\.|\.x\d"
    alike = {(re.sub(detail, "", (i := s.intrinsic)), i.needs): s for s in exported_snippets()}
    lowered = 0
    for (_, needs), snippet in alike.items():
        code = around(snippet, snippet.intrinsic.code)
        for target in {needs.targets[0], "sm_80", "sm_100f", "sm_120a"} & set(needs.targets):
            assert f".target {target}" in through_llvm(code, target, needs.ptx_for(target))
            lowered += 1
    assert lowered > 1000


@pytest.mark.parametrize(
    ("what", "name"),
    [
        (mbarrier.Init(), "mbarrier.init.shared"),
        (mbarrier.Init(space="shared::cta"), "mbarrier.init.shared"),
        (mbarrier.Arrive(), "mbarrier.arrive.shared"),
        (
            mbarrier.Arrive(sem="relaxed", scope="cta"),
            "mbarrier.arrive.relaxed.scope.cta.space.cta",
        ),
        (tma.Load(dim=2, multicast=True), "cp.async.bulk.tensor.g2s.tile.2d"),
        (matrix.Ldmatrix(num=4), "ldmatrix.sync.aligned.m8n8.x4.b16.p3"),
        (barrier.Sync(aligned=True), "barrier.cta.sync.aligned.all"),
        (warp.Redux(op="add", type="u32"), "redux.sync.add"),
        ("mov.b32 d, %tid.x;", "read.ptx.sreg.tid.x"),
        ("bar.sync 1, 64;", "barrier.cta.sync.aligned.count"),
        ("shfl.sync.up.b32 d|p, a, 1, 0, -1;", "shfl.sync.up.i32p"),
        ("cp.async.ca.shared.global [d], [s], 8, n;", "cp.async.ca.shared.global.8.s"),
        (mbarrier.Init(layout="v1"), None),
        (tma.Load(dim=2, override_address=True), None),
        (integer.Add(type="s32"), None),
        (carry.Addc(type="u32"), None),
        ("mov.b32 d, a;", None),
        ("mov.u16 d, %tid.x;", None),
        ("mov.u32 d, %smid;", None),
        ("@p mbarrier.inval.shared.b64 [a];", None),
        ("mbarrier.inval.shared.b64 [a+8];", None),
        ("vote.sync.all.pred d, !p, m;", None),
        ("rcp.rn.f32 x, x;", None),
        ("shfl.sync.up.b32 d, a, b, b, m;", None),
        ("{ .reg .b64 t; mbarrier.arrive.shared.b64 t, [a]; }", None),
        ("bar.sync 0; bar.sync 1;", None),
        ("cp.async.ca.shared.global.L2::128B [d], [s], 8;", None),
    ],
)
def test_which_intrinsic(what, name):
    what = ptxasm.asm(what) if isinstance(what, str) else what
    assert what.intrinsic == (name and NVVM + name)


def test_a_guarded_op_has_no_intrinsic():
    assert mbarrier.Init().asm(guard=True).intrinsic is None


def test_an_intrinsic_tells_its_flags_and_can_be_pickled():
    intrinsic = pickle.loads(pickle.dumps(tma.Load(dim=2, multicast=True).intrinsic))
    assert intrinsic.constants == {6: 0, 7: 1, 8: 0, 9: 0}
    assert op_of(from_intrinsic(intrinsic)).multicast


def shuffled_product():
    """The vectors of an mma, made of elements in another order and of a constant."""
    builder = Builder()
    d, x = builder.output("d", "f32", 4), builder.input("x", "b32", 6)
    op = mma.Mma(shape="m16n8k16", atype="bf16", btype="bf16")
    builder.emit(op(list(d)[::-1], x[2:], x[:2], [1.5, 0.0, 0.0, 0.0]))
    return builder.build()


SNIPPETS = {
    "flags": lambda: tma.Load(dim=2, multicast=True).asm(),
    "halves": lambda: mma.Mma(
        shape="m16n8k8", atype="f16", btype="f16", dtype="f16", ctype="f16"
    ).asm(),
    "shuffled": shuffled_product,
    "sink": lambda: mbarrier.Arrive().asm(),
    "one of two results": lambda: warp.Elect().asm(),
    "float": lambda: ptxasm.asm("shfl.sync.up.b32 d, a, 1, 0, m;", types={"a": "f32", "d": "f32"}),
    "wide address": lambda: mbarrier.Init().asm(types={"addr": "b64"}),
}


def emitted(snippet, **options):
    """A module in which `bind` emits the snippet between the cells that `traced` follows."""
    module = ir.Module()
    function = ir.Function(module, ir.FunctionType(ir.VoidType(), []), "k")
    function.calling_convention = "ptx_kernel"
    builder, counts = ir.IRBuilder(function.append_basic_block()), Counter()

    def cell(role, type):
        counts[role] += 1
        return ir.GlobalVariable(module, type, f"{role}{counts[role] - 1}", addrspace=1)

    def load(type):
        return builder.load(cell("in", register_type(type)))

    arguments = [
        [load(p.type) for _ in range(p.count)] if p.count else load(p.type)
        for p in snippet.parameters
    ]
    results = bind(snippet, **options)(builder, *arguments)
    for value in results if isinstance(results, tuple) else [results] * len(snippet.results):
        builder.store(value, cell("out", value.type))
    builder.ret_void()
    return str(module)


@pytest.mark.parametrize("case", SNIPPETS)
def test_the_intrinsic_stands_in_for_the_inline_asm(case):
    snippet = SNIPPETS[case]()
    bound = emitted(snippet, intrinsics=True)
    assert NVVM in bound and " asm " not in bound and NVVM not in emitted(snippet)
    texts = [around(snippet, what.code) for what in (snippet.render("llvm"), snippet.intrinsic)]
    found = []
    for text in *texts, bound:
        ptx = through_llvm(text, "sm_90a", "8.7")
        assemble(ptx.replace(".pred out", ".u8 out"), "sm_90a")  # PTX has no global predicates.
        qualifiers, places = traced(ptx, root_of(snippet))
        found.append((set(qualifiers) - {"tile"}, places))
    assert found[0] == found[1] == found[2]


def test_tags_let_two_calls_share_a_function():
    snippet = mbarrier.Arrive().asm()
    intrinsic = snippet.intrinsic
    text = around(snippet, intrinsic.tagged_code(1) + "\n" + intrinsic.tagged_code(2))
    ptx = through_llvm(f"{intrinsic.declaration}\n{text}", "sm_90a")
    assert ptx.count("mbarrier.arrive") == 2
    with pytest.raises(PtxError, match="a tag has"):
        intrinsic.tagged_code("a b")


def test_bind_falls_back_to_inline_asm():
    prefetch = caches.Prefetch().asm()  # LLVM has this only from sm_90.
    for snippet, target in (
        (mbarrier.Init().asm(guard=True), None),
        (prefetch, None),
        (prefetch, "sm_80"),
    ):
        text = emitted(snippet, intrinsics=True, target=target)
        assert NVVM not in text and root_of(snippet) in through_llvm(text, "sm_80")
    assert NVVM in emitted(prefetch, intrinsics=True, target="sm_90a")
    with pytest.raises(PtxError, match="libNVVM lacks"):
        bind(prefetch, dialect="libnvvm", intrinsics=True)


def test_bind_passes_numbers_as_constant_arguments_and_keeps_a_call_convergent():
    function = ir.Function(ir.Module(), ir.FunctionType(ir.VoidType(), []), "k")
    builder = ir.IRBuilder(function.append_basic_block())
    wait = bind("wgmma.wait_group.sync.aligned n;", intrinsics=True)
    wait(builder, 1), wait(builder, 0), builder.ret_void()
    assert re.findall(r"\(i64 (\d)\) convergent", str(function)) == ["1", "0"]
    assert through_llvm(str(function.module), "sm_90a").count("wgmma.wait_group") == 2
