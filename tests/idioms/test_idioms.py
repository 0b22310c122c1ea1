"""Each idiom through every compiler, and what its code and its interface must be."""

import re

import numpy as np
import pytest

import ptxasm
from ptxasm import Effect, PtxError, idioms
from ptxasm.descriptors import InstructionDescriptor, MatrixDescriptor, SharedDescriptor
from ptxasm.fragments import fragments_of
from ptxasm.hosts.numba import bind
from ptxasm.ops import barrier, load, mbarrier, tma, wgmma
from tests.compilers import assemble, compiled
from tests.hosts.numba_kernels import ptx_of
from tools import sass


def product(type="bf16", **fields):
    return wgmma.MmaAsync(n=16, dtype="f32", atype=type, btype=type, **fields)


def shape(kind="f16", type="bf16", **fields):
    return InstructionDescriptor(
        kind=kind, cta_group=1, m=128, n=64, atype=type, btype=type, **fields
    )


TILE = MatrixDescriptor(leading=16, stride=1024, swizzle=128)
SHARED = SharedDescriptor(leading=16, stride=1024, swizzle=128)
SUMS = fragments_of(product())["d"]

# Each snippet, the oldest target that it is tried on, and its `parameters -> results`.
CASES = {
    "wait_phase": (idioms.wait_phase(scope="cluster"), "sm_90", "barrier parity ->"),
    "wait_phase spinning": (idioms.wait_phase(suspend=False), "sm_80", "barrier parity ->"),
    "poll_phase": (idioms.poll_phase(), "sm_80", "barrier parity -> done"),
    "ring_position": (idioms.ring_position(3), "sm_75", "count -> stage parity"),
    "wait_full": (idioms.wait_full(4), "sm_90", "barriers count -> stage"),
    "wait_empty": (idioms.wait_empty(5), "sm_90", "barriers count -> stage"),
    "arrive_remote": (idioms.arrive_remote(), "sm_90", "barrier rank ->"),
    "cluster_barrier": (idioms.cluster_barrier(), "sm_90", "->"),
    "elect_one": (idioms.elect_one(), "sm_90", "-> leader"),
    "elected": (idioms.elected(tma.Store(dim=2)), "sm_90", "tensor_map coords src ->"),
    "warp_index": (idioms.warp_index(), "sm_75", "-> index"),
    "guarded_load": (
        idioms.guarded_load(load.LdGlobalNc(type="f32", vec=4, cache_hint=True)),
        "sm_80", "address fallback cache_policy guard -> value",
    ),
    "guarded_load of a byte": (
        idioms.guarded_load(load.Ld(type="s8", space="shared")),
        "sm_75", "address fallback guard -> value",
    ),
    "pack_floats": (idioms.pack_floats("e4m3"), "sm_89", "values -> packed"),
    "pack_floats to FP4": (idioms.pack_floats("e2m1"), "sm_100a", "values -> packed"),
    "unpack_floats": (idioms.unpack_floats("e5m2", "f16"), "sm_89", "packed -> values"),
    "unpack_floats of FP4": (idioms.unpack_floats("e2m1"), "sm_100a", "packed -> values"),
    "unpack_floats to pairs": (
        idioms.unpack_floats("e3m2", "f16x2"), "sm_100a", "packed -> values",
    ),
    "opaque_zeros": (idioms.opaque_zeros(8), "sm_75", "-> zeros"),
    "wgmma_group": (
        idioms.wgmma_group(product(), TILE, TILE, steps=4), "sm_90a", "acc a b accumulate -> acc",
    ),
    "wgmma_group from registers": (
        idioms.wgmma_group(product(a_in_registers=True), None, TILE, steps=2, transpose_b=True),
        "sm_90a", "acc a b accumulate -> acc",
    ),
    "wgmma_wait": (idioms.wgmma_wait(product(), 1), "sm_90a", "acc -> acc"),
    "wgmma_wait for A, after two values": (
        idioms.wgmma_wait(product(a_in_registers=True), a_steps=2, after=2),
        "sm_90a", "acc a after -> acc a",
    ),
    "coordinates": (idioms.coordinates(SUMS), "sm_75", "-> rows columns"),
    "map_elements": (
        idioms.map_elements(SUMS, "mul.f32 x, x, k;", per_row="k"), "sm_75", "x k -> x",
    ),
    "map_rows": (idioms.map_rows(SUMS, "rcp.rn.f32 y, x;"), "sm_75", "x -> y"),
    "reduce_rows": (idioms.reduce_rows(SUMS, "max.f32 d, a, b;"), "sm_75", "values -> reduced"),
    "mask_elements": (
        idioms.mask_elements(SUMS, 0.0, "diagonal rows"), "sm_75", "values diagonal rows -> values",
    ),
    "as_factor": (idioms.as_factor(SUMS, product(a_in_registers=True)), "sm_80", "acc -> a"),
    "store_accumulators": (
        idioms.store_accumulators(32, "f16", swizzle=32), "sm_90", "tile acc ->",
    ),
    "store_accumulators as f32": (idioms.store_accumulators(16, "f32"), "sm_90", "tile acc ->"),
    "tcgen05_product": (
        idioms.tcgen05_product(shape(), SHARED, SHARED, steps=4), "sm_100a", "d a b accumulate ->",
    ),
    "tcgen05_product from tensor memory": (
        idioms.tcgen05_product(shape(), None, SHARED, steps=2), "sm_100a", "d a b accumulate ->",
    ),
    "tcgen05_load": (idioms.tcgen05_load(4), "sm_100a", "address -> values"),
    "read_cancel_reply": (idioms.read_cancel_reply(), "sm_100a", "reply -> granted x y z"),
}  # fmt: skip


def code(snippet):
    return snippet.render("ptx").code


def test_every_idiom_has_a_case():
    # scale_columns gives a number, and test_scaled_product.py checks it.
    assert {name.split()[0] for name in CASES} == set(idioms.__all__) - {"scale_columns"}


@pytest.mark.parametrize("name", CASES)
def test_it_has_its_interface_and_compiles_in_every_dialect(name):
    snippet, target, interface = CASES[name]
    assert [*snippet.parameters, "->", *snippet.results] == interface.split()
    for dialect in ptxasm.DIALECTS:
        compiled(snippet, dialect, target)


def numba_argument(parameter):
    if parameter.type.space:
        one = {"shared::cta": "s", "tmem": "u[0]"}.get(parameter.type.space, "f")
    else:
        one = "f[0]" if parameter.type is ptxasm.f32 else "u[0]"
    return f"({f'{one}, ' * parameter.count})" if parameter.count else one


@pytest.mark.parametrize("name", CASES)
def test_it_compiles_twice_in_a_numba_kernel(name):
    snippet, target, _ = CASES[name]
    call = f"idiom({', '.join(map(numba_argument, snippet.parameters))})"
    first = snippet.results[:1]
    if first:
        index = "[0]" * (len(snippet.results) > 1) + "[0]" * bool(first[0].count)
        call = f"{'h' if first[0].type is ptxasm.f16 else 'f'}[i] = {call}{index}"
    ptx = ptx_of(f"{call}\ncuda.syncthreads()\n{call}", target, idiom=bind(snippet))
    assemble(ptx, target)
    opcode = re.findall(r"(?m)^(?:@\S+ )?([a-z][\w.:]+)[ ;]", code(snippet))[-1]
    assert opcode in ptx


def arithmetic(snippet, **registers):
    """The registers after the snippet's integer instructions, up to its first label."""
    operations = {
        "and": lambda a, b: a & b, "xor": lambda a, b: a ^ b, "shr": lambda a, b: a >> b,
        "mad": lambda a, b, c: a * b + c, "mul": lambda a, b: a * b >> 64, "cvt": lambda a: a,
    }  # fmt: skip
    for line in code(snippet).splitlines():
        if line.endswith(":"):
            break
        if found := re.fullmatch(
            r"([a-z]+)(?:\.hi|\.lo)?\.[a-z](\d+)\S* (\w+), (.*);", line.strip()
        ):
            name, bits, result, sources = found.groups()
            values = [registers[s] if s in registers else int(s, 0) for s in sources.split(", ")]
            registers[result] = operations[name](*values) % 2 ** int(bits)
    return registers


@pytest.mark.parametrize("stages", [1, 2, 3, 4, 5, 6, 7, 12, 641, 32767])
def test_a_ring_position_is_a_division(stages):
    snippet, random = idioms.ring_position(stages), np.random.default_rng(0)
    last_lap = 2**32 // stages * stages
    for count in [*range(30), last_lap - 1, 2**32 - 1, *random.integers(0, 2**32, 30).tolist()]:
        registers = arithmetic(snippet, count=count)
        assert (registers["stage"], registers["parity"]) == (count % stages, count // stages % 2)
    assert not sass.count(assemble(compiled(snippet, "llvm"), "sm_90a"), "MUFU")


def waited_on(snippet, count):
    registers = arithmetic(snippet, barriers=1024, count=count)
    names = re.search(r"try_wait\S+ \w+, \[(\w+)\], (\w+);", code(snippet)).groups()
    return tuple(registers[name] for name in names)


def test_four_barriers_each_waited_on_once_all_wait_on_parity_0():
    waits = [waited_on(idioms.wait_full(4), count) for count in range(6)]
    assert waits == [(1024, 0), (1032, 0), (1040, 0), (1048, 0), (1024, 1), (1032, 1)]


def test_a_producer_waits_for_the_lap_before():
    waits = [waited_on(idioms.wait_empty(2), count) for count in range(5)]
    assert waits == [(1024, 1), (1032, 1), (1024, 0), (1032, 0), (1024, 1)]


@pytest.mark.parametrize("idiom", [idioms.arrive_remote, idioms.cluster_barrier])
def test_only_relaxed_goes_without_a_fence(idiom):
    cubins = (assemble(compiled(s, "llvm"), "sm_90a") for s in (idiom(), idiom(relaxed=True)))
    assert [sass.count(cubin, "MEMBAR") > 0 for cubin in cubins] == [True, False]


def test_an_elected_result_is_kept_by_the_other_lanes():
    snippet = idioms.elected(ptxasm.asm("atom.global.add.u32 leader, [a], 1;"))
    assert snippet.parameters == ("leader", "a")
    assert re.search(r"elect.sync _\|(\w+), \S+;\s*@\1 atom", code(snippet))


@pytest.mark.parametrize(
    "text",
    [
        "elect.sync _|p, -1;",
        "add.s32 $t, a, 1; shfl.sync.idx.b32 d, $t, 0, 31, -1;",
        "vote.sync.any.pred p, q, mask;",
        "bar.warp.sync -1;",
        "barrier.sync 1, 32;",
        "barrier.cluster.arrive; barrier.cluster.wait;",
    ],
)
def test_what_waits_for_other_lanes_cannot_be_elected(text):
    with pytest.raises(ptxasm.PtxError, match="waits for other lanes"):
        idioms.elected(ptxasm.asm(text))


def test_zeros_are_not_merged():
    assert Effect.SIDE in idioms.opaque_zeros(2).effects


@pytest.mark.parametrize(
    ("layout", "options", "units"),
    [
        ({"leading": 16, "stride": 1024, "swizzle": 128}, {}, 2),
        ({"leading": 2048, "stride": 128, "swizzle": 0}, {}, 256),
        ({"leading": 4096, "stride": 1024, "swizzle": 128}, {"transpose_b": True}, 128),
        ({"leading": 128, "stride": 4096, "swizzle": 0}, {"transpose_b": True}, 16),
    ],
)
def test_each_step_moves_along_k_and_only_the_first_can_drop_the_sums(layout, options, units):
    hopper = idioms.wgmma_group(
        product(a_in_registers=True), None, MatrixDescriptor(**layout), steps=3, **options
    )
    blackwell = idioms.tcgen05_product(shape(**options), None, SharedDescriptor(**layout), steps=3)
    for text in code(hopper), code(blackwell):
        assert re.findall(r"add.u64 \w+, \w+, (\d+);", text) == [str(units)] * 2
        products = [line for line in text.splitlines() if ".mma" in line]
        assert ["accumulate" in line for line in products] == [True, False, False]
    assert re.findall(r"\[a(\+\d+)?\]", code(blackwell)) == ["", "+8", "+16"]


def test_a_wgmma_group_is_fenced_and_committed():
    opcodes = re.findall(r"wgmma\.(\w+)", code(CASES["wgmma_group"][0]))
    assert opcodes == ["fence", *["mma_async"] * 4, "commit_group"]


def test_the_first_value_is_packed_lowest():
    text = code(idioms.pack_floats("e2m1"))
    pairs = re.findall(r"cvt\S+ (\w+), values(\d), values(\d);", text)
    assert [pair[1:] for pair in pairs] == [("1", "0"), ("3", "2"), ("5", "4"), ("7", "6")]
    assert f"mov.b32 packed, {{{', '.join(pair[0] for pair in pairs)}}};" in text


def test_a_refused_cancellation_is_not_decoded():
    assert re.search(
        r"@granted \S+get_first_ctaid\S+ {x, y, z, _}", code(idioms.read_cancel_reply())
    )


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: idioms.wait_phase(scope="gpu"), "scope is 'cta' or 'cluster', not 'gpu'"),
        (lambda: idioms.wait_full(0), "stages is 1 to"),
        (lambda: idioms.wait_empty(4.0), "stages is 1 to"),
        (lambda: idioms.cluster_barrier(relaxed="no"), "relaxed is False or True"),
        (lambda: idioms.elected("trap;"), "instance of Asm or Op"),
        (lambda: idioms.elected(barrier.BarSync()), "elect"),
        (lambda: idioms.guarded_load(mbarrier.Init()), "instance of Ld or LdGlobalNc"),
        (lambda: idioms.pack_floats("fp8"), "format is 'e4m3'"),
        (lambda: idioms.pack_floats("e2m1").require("sm_90a"), "sm_100"),
        (lambda: idioms.unpack_floats("e4m3", "bf16"), "dtype is 'f32'"),
        (lambda: idioms.opaque_zeros(None), "count is"),
        (lambda: idioms.opaque_zeros(0), "count is"),
        (lambda: idioms.opaque_zeros(4, "pred"), "type is 'f32'"),
        (lambda: idioms.wgmma_group(product(), TILE, TILE, steps=5), "give steps=4"),
        (lambda: idioms.wgmma_group(product(), TILE, SHARED), "instance of MatrixDescriptor"),
        (lambda: idioms.wgmma_group(product(), None, TILE), "instance of MatrixDescriptor"),
        (lambda: idioms.wgmma_group(product(a_in_registers=True), TILE, TILE), "give None"),
        (lambda: idioms.wgmma_group(product("tf32"), TILE, TILE, transpose_b=True), "K-major"),
        (lambda: idioms.wgmma_wait(128), "instance of MmaAsync"),
        (lambda: idioms.store_accumulators(8, "bf16"), "16 to 256 in steps of 16"),
        (lambda: idioms.store_accumulators(32, "bf16", swizzle=128), "multiple of 64"),
        (lambda: idioms.tcgen05_product(shape(), TILE, SHARED), "instance of SharedDescriptor"),
        (lambda: idioms.tcgen05_product(shape(sparse=True), SHARED, SHARED), "dense"),
        (lambda: idioms.tcgen05_product(shape(transpose_a=True), None, SHARED), "K-major"),
        (lambda: idioms.tcgen05_load(3), "columns is 1, 2, 4"),
    ],
)
def test_bad_arguments_are_refused(make, message):
    with pytest.raises(PtxError, match=message):
        make()
