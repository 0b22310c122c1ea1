"""Intrinsics against what LLVM and libNVVM make of them. The names come from LLVM itself."""

import json
import re
import subprocess
import sys
from functools import cache

import pytest

from ptxasm import PtxError, from_intrinsic
from ptxasm.cli import main
from ptxasm.intrinsics.families import FAMILIES, entries_by_name, entries_in, family_of
from ptxasm.intrinsics.lookup import entry_named
from ptxasm.intrinsics.signature import arguments_of, results_of
from ptxasm.ops import tma
from tests.compilers import assemble, libnvvm_to_ptx
from tests.intrinsics.lowering import (
    around,
    call,
    llvm_names,
    op_of,
    root_of,
    through_llvm,
    traced,
    uses,
)

NVVM = "llvm.nvvm."
G2S = NVVM + "cp.async.bulk.tensor.g2s.tile.2d"

# The start of LLVM's names, how many of them are covered, and how many have no instruction now.
COVERAGE = {
    r"read\.ptx\.sreg|is_explicit_cluster": (90, 0),
    "rcp": (14, 0),
    "bar|barrier": (25, 0),
    "shfl": (16, 16),
    "vote": (4, 4),
    "redux": (16, 0),
    "match|elect|activemask": (6, 0),
    "mma": (390, 0),
    "wmma": (366, 48),
    "ldmatrix|stmatrix": (27, 0),
    r"cp\.async(?!\.bulk)": (15, 0),
    r"cp\.async\.bulk(?!\.tensor)": (9, 0),
    r"cp\.async\.bulk\.tensor": (118, 0),
    "mbarrier": (79, 0),
    "applypriority|discard|prefetchu?": (14, 0),
    "fence|membar": (22, 0),
    "wgmma": (3, 0),
}


@cache
def covered(start):
    """LLVM's names that are taken, and the refusals of the others."""
    taken, refusals = [], []
    for name in llvm_names():
        if re.match(rf"({start})(\.|$)", name.removeprefix(NVVM)):
            try:
                from_intrinsic(name)
                taken.append(name)
            except PtxError as error:
                refusals.append(str(error))
    return taken, refusals


def signature(name, snippet):
    """Our idea of the intrinsic's types, which LLVM's verifier then checks."""
    scheme, op = entry_named(name).scheme, op_of(snippet)
    return [[place.type for place in of(scheme, op)] for of in (arguments_of, results_of)]


def target_of(needs):
    return next(t for t in ("sm_100a", "sm_90a", "sm_120a") if needs.met_by(t))


def instruction(snippet, numbers):
    """As `traced`, from the snippet's template, where input N comes from the cell `numbers[N]`."""
    rendered = snippet.render("llvm")
    cells = [f"out{n}" for n in range(len(rendered.outputs))] + [f"in{n}" for n in numbers]
    assert len(numbers) == len(rendered.inputs)
    opcode, _, operands = rendered.template.rstrip(";").partition(" ")
    leaves = re.findall(r"[^\s,|{}\[\]]+", operands)
    return sorted(opcode.split(".")), [cells[int(x[1:])] if x[0] == "$" else x for x in leaves]


def used(places):
    """The positions of the arguments that reach the instruction, in the intrinsic's order."""
    return sorted(int(place[2:]) for place in places if place.startswith("in"))


@pytest.mark.parametrize("start", COVERAGE)
def test_each_of_llvms_names_is_covered_unless_ptx_removed_its_instruction(start):
    taken, refusals = covered(start)
    assert (len(taken), len(refusals)) == COVERAGE[start]
    assert all("has no legal instruction any more" in refusal for refusal in refusals)


@pytest.mark.parametrize("start", COVERAGE)
def test_llvm_puts_each_argument_in_the_same_slot(start):
    for name, constants in (use for taken in covered(start)[0] for use in uses(taken)):
        snippet = from_intrinsic(name, constants)
        back = snippet.intrinsic
        target = target_of((back or snippet).needs)
        ptx = through_llvm(call(name, *signature(name, snippet), constants), target)
        if name.endswith("warpsize"):
            assert "WARP_SZ" in ptx or ", 32;" in ptx
            assert snippet.render().template == "mov.u32 $0, 32;"
            continue
        theirs = traced(ptx, root_of(snippet))
        numbers = used(theirs[1])
        assert comparable(theirs) == comparable(instruction(snippet, numbers)), name
        if name.endswith((".smid", ".warpid")):
            assert back is None
            continue
        # And back: the call that we write for the snippet is lowered in the same way.
        assert (
            traced(through_llvm(around(snippet, back.code, numbers), target), root_of(snippet))
            == theirs
        )
        assert from_intrinsic(back) == snippet


def comparable(found):
    """LLVM moves any integer special register as `.u32` or `.b32`."""
    qualifiers, places = found
    if "mov" in qualifiers:
        qualifiers = sorted(re.sub(r"^u(?=\d)", "b", word) for word in qualifiers)
    return qualifiers, places


OLD_NAMES = [
    "barrier0", "barrier0.popc", "barrier0.and", "barrier0.or", "bar.sync", "barrier.n", "barrier",
    "barrier.sync", "barrier.sync.cnt",
]  # fmt: skip


@pytest.mark.parametrize("name", OLD_NAMES)
def test_names_that_llvm_upgrades(name):
    snippet = from_intrinsic(NVVM + name)
    theirs = through_llvm(call(NVVM + name, *signature(NVVM + name, snippet), {}), "sm_90a")
    ours = through_llvm(around(snippet, snippet.render("llvm").code), "sm_90a")
    assemble(ours, "sm_90a")
    assert traced(ours, root_of(snippet)) == traced(theirs, root_of(snippet))


def test_barrier0_passes_truth_as_an_integer():
    lines = from_intrinsic(NVVM + "barrier0.and").render("ptx").code.splitlines()[-4:-1]
    assert lines == [
        "setp.ne.u32 __t0, c, 0;", "bar.red.and.pred __t1, 0, __t0;", "selp.u32 d, 1, 0, __t1;"
    ]  # fmt: skip


def of_libnvvm():
    hmma = [name for name in entries_by_name("wmma") if name.startswith("hmma")]
    return [
        "shfl.sync.i32",
        "vote.sync",
        "match.all.sync.i32",
        "match.all.sync.i64",
        "rcp.approx.f",
        *hmma,
    ]


@pytest.mark.parametrize("bare", of_libnvvm())
def test_libnvvm_puts_each_argument_in_the_same_slot(bare):
    for name, constants in uses(NVVM + bare):
        snippet = from_intrinsic(name, constants)
        types, returned = signature(name, snippet)
        if ".p" in name:
            element = "float" if ".f32" in name else "i32"
            types[0] = f"{element} addrspace({name[-1]})*"
            name += element.replace("float", "f32")
            assert from_intrinsic(name, constants) == snippet
        returned = ["i32", "i1"] if bare == "vote.sync" else returned
        text = call(name, types, returned, constants, typed_pointers=True)
        qualifiers, places = traced(libnvvm_to_ptx(text, "sm_90a"), root_of(snippet))
        if bare == "vote.sync":  # A ballot is the first member, and any other vote the second.
            assert places[0] == ("out0" if "ballot" in qualifiers else "out1")
            places[0] = "out0"
        assert (qualifiers, places) == instruction(snippet, used(places)), (name, constants)


def test_constants_by_position_or_name():
    assert from_intrinsic(G2S).parameters == ("dst", "mbar", "tensor_map", "coords")
    full = from_intrinsic(G2S, {7: 1, "cache_hint": True, "cta_group": 2})
    assert full.parameters == ("dst", "mbar", "tensor_map", "coords", "cta_mask", "cache_policy")
    assert op_of(full) is tma.Load(
        dim=2, load_mode="tile", multicast=True, cache_hint=True, cta_group=2
    )
    part = from_intrinsic(G2S, {3: 64, 5: 0})
    assert part.render("ptx").code.endswith("[dst], [tensor_map, {64, coords_1}], [mbar];")


@pytest.mark.parametrize(
    ("name", "constants", "ending"),
    [
        ("applypriority.global.L2.evict.normal", None, "[a], 128;"),
        ("cp.async.wait.group", None, "wait_group 0;"),
        ("wgmma.wait_group.sync.aligned", {0: 2}, "aligned 2;"),
        ("mma.sp.m16n8k16.row.col.bf16", {"f": 3}, "e, 3;"),
        ("shfl.sync.idx.f32", {0: -1, 1: 1, 3: 31}, "d, 0f3F800000, b, 31, -1;"),
        ("ldmatrix.sync.aligned.m8n8.x1.b16", None, ".shared.b16 {r0}, [p];"),
        ("wmma.m8n8k4.load.a.row.f64", None, ".m8n8k4.f64 {r0}, [p];"),
        ("wmma.m8n8k4.load.a.row.f64.p1f64", None, ".global.f64 {r0}, [p];"),
    ],
)
def test_constants_and_defaults(name, constants, ending):
    assert from_intrinsic(NVVM + name, constants).render("ptx").code.endswith(ending)


@pytest.mark.parametrize(
    ("name", "constants", "message"),
    [
        (NVVM + "mma.m16n8k16.row.col.f32.f16", None, "no legal instruction any more: .* D and C"),
        (NVVM + "mma.m16n8k16.row.col.f16.f32", None, "no legal instruction any more: .* D and C"),
        (NVVM + "shfl.down.f32", None, "use the .sync intrinsic"),
        (NVVM + "shfl.sync.dwon.f32", None, r"did you mean llvm.nvvm.shfl.sync.down.f32\?"),
        (NVVM + "mbarier.init.shared", None, r"did you mean llvm.nvvm.mbarrier.init.shared\?"),
        (NVVM + "read.ptx.sreg.laneidx", None, r"did you mean llvm.nvvm.read.ptx.sreg.laneid\?"),
        ("barrier0", None, r"did you mean llvm.nvvm.barrier0\?"),
        (NVVM + "tex.1d.v4f32.s32", None, "with ptxasm.asm instead"),
        (NVVM + "cp.async.bulk.tensor.g2s.im2col.2d", None, "needs 3 dimensions"),
        (NVVM + "ldmatrix.sync.aligned.m8n8.x1.b16.p1", None, r"or .p3 \(shared\), not .p1"),
        (NVVM + "barrier0.p3", None, "takes no suffix"),
        (NVVM + "x" * 300, None, "at most 255"),
        ("", None, "unknown intrinsic"),
        (None, None, "name is text"),
        (G2S, [1], "constants is a dict"),
        (G2S, {10: 1}, "no argument 10 .* 9 cta_group"),
        (G2S, {True: 1}, "no argument True"),
        (G2S, {"cache_hnt": 1}, "did you mean cache_hint"),
        (G2S, {"cta_group": 3}, "cta_group is 0 to 2, not 3"),
        (G2S, {"multicast": 1.0}, "multicast is 0 or 1, not 1.0"),
        (G2S, {"multicast": "1"}, "is a number"),
        (G2S, {7: 1, "multicast": 1}, "by position and by name"),
        (NVVM + "shfl.sync.up.i32", {"a": 1.5}, "is an i32"),
        (NVVM + "discard.L2", {1: 64}, "takes 128"),
    ],
)
def test_refusals(name, constants, message):
    with pytest.raises(PtxError, match=message):
        from_intrinsic(name, constants)


def test_the_import_command(tmp_path, capsys):
    tensor = "ptr addrspace(3) %s, ptr addrspace(3) %s, ptr %g, i32 %x, i32 64, i16 -1, i64 0"
    calls = [
        f"call void @{G2S}({tensor}, i1 true, i1 false)",
        "call void @llvm.nvvm.cp.async.wait.group(i32 2)",
        "call i32 @llvm.nvvm.ldmatrix.sync.aligned.m8n8.x1.b16(ptr %g)",
        "call void @llvm.nvvm.cp.async.wait.group(i32 %x)",
        "call void @llvm.nvvm.mbarrier.init(ptr %g)",
    ]
    head = "define void @k(ptr addrspace(3) %s, ptr %g, i32 %x) {"
    (path := tmp_path / "k.ll").write_text("\n".join([head, *calls, "ret void", "}"]))
    assert main(["import", str(path), "--json"]) == 0
    copy, wait, load, variable, short = json.loads(capsys.readouterr().out)
    assert copy["ops"] == ["tma.Load(dim=2, load_mode='tile', multicast=True)"]
    assert copy["ptx"].endswith("[tensor_map, {coords_0, 64}], [mbar], -1;")
    assert wait["ptx"] == "cp.async.wait_group 2;"
    assert load["ops"] == ["matrix.Ldmatrix(num=1, space=None)"]
    assert variable["error"].endswith("argument 0 (n) must be a constant")
    assert short["error"].endswith("takes 2 arguments, not 1")
    assert main(["import", str(path)]) == 0
    assert "cp_async.WaitGroup()\n    cp.async.wait_group 2;\n" in capsys.readouterr().out


def test_a_name_loads_only_its_family():
    script = f"import sys, ptxasm; ptxasm.from_intrinsic('{G2S}').intrinsic; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert re.findall(r"ptxasm\.(?:ops|intrinsics.families)\.([a-z]\w*)", loaded) == [
        "tma",
        "tma",
    ]


def test_the_index_of_families_is_true():
    assert all(family_of(e.name) == family for family in FAMILIES for e in entries_in(family))
