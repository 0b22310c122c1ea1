"""What declarations tell the hosts, against the opcode's own words, the manual and ptxas."""

import itertools
import re

import pytest

from ptxasm import Effect, asm
from ptxasm.cli.describe import class_name
from ptxasm.model.search import representatives
from ptxasm.model.slots import alignment_of
from ptxasm.ops import all_classes
from tools import sass

ORDER = Effect.ACQUIRES | Effect.RELEASES
MEETS = Effect.MEETS_WARP | Effect.MEETS_WARPS
ACCESS = Effect.LOADS | Effect.STORES
every_class = pytest.mark.parametrize("cls", all_classes(), ids=class_name)


def forms(cls):
    return itertools.islice(representatives(cls), 150)


def statement(text):
    return asm(text).block.steps[-1][0]


def facts(text, field):
    return [getattr(slot, field) for slot in statement(text).form.slots]


@every_class
def test_whatever_has_an_address_loads_or_stores_unless_it_is_a_hint(cls):
    for op in forms(cls):
        addresses = [slot for slot in op.slots if slot.address]
        if re.search(r"prefetch|applypriority|createpolicy|^fence", op.opcode):
            assert not op.effects & ACCESS
        elif addresses and any(slot.direction == "write" for slot in op.slots):
            assert Effect.LOADS in op.effects
        elif addresses:
            assert Effect.STORES in op.effects
        if op.effects & (ACCESS | ORDER | Effect.WAITS):
            assert Effect.SIDE | Effect.CLOBBER in op.effects


@every_class
def test_effects_agree_with_the_words_of_the_opcode(cls):
    for op in forms(cls):
        words = set(re.split(r"\.|::", op.opcode))
        waits = any("wait" in word for word in words) and "barrier" not in words
        assert (Effect.WAITS in op.effects) == waits
        is_collective = bool(words & {"sync", "aligned", "bar", "barrier"})
        assert (Effect.MEETS_WARP in op.effects) == is_collective
        assert (Effect.MEETS_WARPS in op.effects) == bool(
            re.match(r"wgmma|setmaxnreg|barrier\.cluster", op.opcode)
        )
        stated = {
            "acquire": Effect.ACQUIRES, "release": Effect.RELEASES, "acq_rel": ORDER, "sc": ORDER,
            "relaxed": Effect.NONE, "weak": Effect.NONE, "volatile": Effect.NONE,
        }  # fmt: skip
        for word in words & stated.keys():
            assert op.effects & ORDER == stated[word]


@every_class
def test_an_access_holds_the_type_of_its_opcode_and_is_aligned_to_its_size(cls):
    for op in forms(cls):
        if not re.match(r"(multimem\.)?(ldu?|ld_reduce|st|atom|red)\.(?!bulk)", op.opcode):
            continue
        count, type = re.search(r"(?:\.v(\d))?\.(\w+)$", op.opcode).groups()
        address = next(slot for slot in op.form.slots if slot.address)
        width, packed = re.fullmatch(r"(?:e\dm\d|[a-z]+(\d+))(?:x(\d))?", type).groups()
        assert address.alignment == int(width or 8) * int(packed or 1) * int(count or 1) // 8
        assert address.holds.name == (type if width or packed else "b8")


@every_class
def test_barriers_masks_hints_and_constants_are_alike_everywhere(cls):
    for op in forms(cls):
        for slot in op.slots:
            if slot.name in ("mbar", "bar") or (slot.address and op.opcode.startswith("mbarrier")):
                assert (slot.alignment, slot.holds) == (8, None)
            if slot.name == "tensor_map":
                assert slot.alignment == 64
            steers = slot.name in ("membermask", "cache_policy", "cta_mask")
            if not slot.register or (steers and slot.direction == "read"):
                assert slot.use == "control"
            assert len(slot.lanes) in (0, slot.count or 1)


@pytest.mark.parametrize(
    ("text", "order"),
    [
        ("atom.global.add.u32 d, [p], 1;", Effect.NONE),
        ("red.global.add.u32 [p], 1;", Effect.NONE),
        ("multimem.red.global.add.u32 [p], 1;", Effect.NONE),
        ("mbarrier.expect_tx.shared.b64 [p], 16;", Effect.NONE),
        ("mbarrier.arrive.shared.b64 _, [p];", Effect.RELEASES),
        ("mbarrier.arrive_drop.expect_tx.shared.b64 _, [p], 16;", Effect.RELEASES),
        ("mbarrier.try_wait.parity.shared.b64 d, [p], 0;", Effect.ACQUIRES),
        ("barrier.cluster.arrive;", Effect.RELEASES),
        ("barrier.cluster.wait;", Effect.ACQUIRES),
        ("griddepcontrol.wait;", Effect.ACQUIRES),
        ("bar.arrive 1, 64;", Effect.RELEASES),
        ("bar.sync 0;", ORDER),
        ("bar.warp.sync -1;", ORDER),
        ("fence.gpu;", ORDER),
        ("membar.gl;", ORDER),
    ],
)
def test_the_ordering_that_no_qualifier_states(text, order):
    assert asm(text).effects & ORDER == order


def test_an_arrival_waits_for_no_other_warp():
    assert asm("bar.arrive 1, 64;").effects & MEETS == Effect.MEETS_WARP


@pytest.mark.parametrize("opcode", ["bar.sync", "barrier.sync"])
def test_only_a_barrier_of_32_threads_needs_no_other_warp(opcode):
    assert asm(f"{opcode} 1, 32;").effects & MEETS == Effect.MEETS_WARP
    assert asm(f"{opcode} 1, 64;").effects & MEETS == MEETS
    open_count = asm(f"{opcode} 1, n;")
    assert open_count.effects & MEETS == MEETS
    assert open_count.specialize({"n": 32}).effects & MEETS == Effect.MEETS_WARP


@pytest.mark.parametrize(
    ("text", "alignments"),
    [
        ("cp.async.ca.shared.global [d], [s], 4;", [4, 4]),
        ("cp.async.ca.shared.global [d], [s], 16;", [16, 16]),
        ("cp.async.ca.shared.global", [16, 16]),
        ("cp.async.bulk.global.shared::cta.bulk_group [d], [s], 32;", [16, 16]),
        ("cp.async.bulk.tensor.1d.global.shared::cta.bulk_group [m, {x}], [s];", [64, 128]),
        ("ldmatrix.sync.aligned.m8n8.x1.shared.b16 {d}, [p];", [16]),
        ("wmma.load.a.sync.aligned.row.m16n16k16.f16 {d...}, [p];", [32]),
        ("discard.global.L2 [p], 128;", [128]),
    ],
)
def test_the_alignments_of_the_manual(text, alignments):
    found = statement(text)
    slots = found.form.slots
    needed = [alignment_of(slot, slots, found.arguments) for slot in slots]
    assert [alignment for alignment in needed if alignment > 1] == alignments


def folded(text):
    """What ptxas computes for `d`, from constants."""
    body = f".reg .b64 p; .reg .b32 d; ld.param.u64 p, [a]; {text} st.global.b32 [p], d;"
    head = ".version 8.0\n.target sm_80\n.address_size 64\n"
    code = sass.instructions(sass.assemble(head + f".entry k(.param .u64 a) {{ {body} }}"))
    (number,) = re.findall(r"MOV\S* R\d+, (?:RZ, RZ, )?(-?0x\w+)", "\n".join(code))
    return int(number, 16) % 2**32


@pytest.mark.parametrize(
    ("text", "elements", "width"),
    [
        ("mov.b32 d, {1, 2};", [1, 2], 16),
        ("cvt.rn.f16x2.f32 d, 1.0, 2.0;", [0x3C00, 0x4000], 16),
    ],
)
def test_lanes_are_where_ptxas_puts_the_sources(text, elements, width):
    lanes = itertools.chain(*facts(text, "lanes"))
    assert folded(text) == sum(e << width * lane for e, lane in zip(elements, lanes, strict=True))


@pytest.mark.parametrize(
    ("text", "lanes"),
    [
        ("mov.b64 {a, b, c, d}, x;", [(0, 1, 2, 3), ()]),
        ("cvt.rs.satfinite.e4m3x4.f32 d, {x...}, r;", [(), (3, 2, 1, 0), ()]),
        ("cvt.pack.sat.u8.s32.b32 d, a, b, c;", [(), (1,), (0,), ()]),
        ("mov.v2.b32 {a, b}, {c, d};", [(), ()]),
    ],
)
def test_the_lanes_of_the_manual(text, lanes):
    assert facts(text, "lanes") == lanes


@pytest.mark.parametrize(
    ("text", "uses"),
    [
        ("xor.b32 d, a, b;", "bitwise bitwise"),
        ("not.b64 d, a;", "bitwise"),
        ("lop3.b32 d, a, b, c, 0x96;", "bitwise bitwise bitwise control"),
        ("redux.sync.or.b32 d, a, m;", "bitwise control"),
        ("shl.b32 d, a, n;", "shifted control"),
        ("shf.l.wrap.b32 d, a, b, n;", "shifted shifted control"),
        ("prmt.b32 d, a, b, c;", "shifted shifted control"),
        ("bfi.b32 d, a, b, at, n;", "shifted shifted control control"),
        ("brev.b32 d, a;", "shifted"),
        ("popc.b32 d, a;", "control"),
        ("cnot.b32 d, a;", "control"),
        ("match.any.sync.b32 d, a, m;", "control control"),
        ("shfl.sync.idx.b32 d, a, lane, c, m;", "value control control control"),
        ("selp.b32 d, a, b, p;", "value value control"),
        ("slct.b32.f32 d, a, b, c;", "value value control"),
        ("atom.cas.b32 d, [p], a, b;", "value control value"),
        ("fma.rn.f32 d, a, b, c;", "value value value"),
    ],
)
def test_what_becomes_of_each_source(text, uses):
    slots = statement(text).form.slots
    assert [slot.use for slot in slots if slot.direction == "read"] == uses.split()
