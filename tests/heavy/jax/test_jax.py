"""Snippets in Pallas and in Mosaic GPU, compiled by JAX's own compiler and run on the simulator."""

import inspect
import re
from functools import partial
from unittest import mock

import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
from jax.experimental.pallas import mosaic_gpu as plgpu
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import llvm, vector

from ptxasm import PtxError, sim
from ptxasm.hosts import mlir
from ptxasm.hosts.jax import bind
from tests.hosts import result_cases, value_matrix
from tests.test_docs import ROOT, blocks
from tools import sass
from tools.generated import module_from
from tools.jax_kernels import mosaic, pallas, ptx_of

SEMANTICS = pytest.mark.parametrize("semantics", ["Lane", "Warpgroup"])
ROW = plgpu.Layout.WG_STRIDED((128,), vec_size=1)
LOAD = "x = mgpu.FragmentedArray.load_strided(a, is_signed=True, vec_size=1)\n"


def run(kernel, a, b):
    """A kernel has no parameter for an argument that it never reads."""
    ptx = ptx_of(kernel, a)
    arrays = (a, b) if "_param_1" in ptx else (b,)
    # Mosaic GPU declares one byte, and counts on the launch's dynamic memory to follow it.
    ptx = re.sub(r"(\.b8 __dynamic_shmem__\d+);", r"\1[8192];", ptx)
    sim.launch(ptx, 1, 128, *arrays)
    return b


def on_arrays(lines, a, b, layout, semantics="Lane", **names):
    """`x` is `a` in `layout`, and `y` goes to `b`."""
    load = "x = plgpu.load(a, (), layout=layout, optimized=False)"
    if "idx" not in inspect.signature(plgpu.load).parameters:
        load = load.replace("(), ", "")
    body = f"{load}\n{lines}\nb[...] = y"
    return pallas(body, b, semantics, layout=layout, **names)


def numbers(shape, dtype):
    return np.random.default_rng(0).uniform(-100, 100, shape).astype(dtype)


def strided(shape, length):
    return plgpu.Layout.WG_STRIDED(shape, vec_size=length)


@SEMANTICS
def test_arrays_scalars_and_numbers(semantics):
    a, b = numbers(512, np.int32), np.zeros(512, np.int32)
    lines = "y = f(x, z=7, y=a[3], layout=layout)"
    f = bind("mad.lo.s32 d, x, y, z;")
    run(on_arrays(lines, a, b, strided(a.shape, 2), semantics, f=f), a, b)
    np.testing.assert_array_equal(b, a * a[3] + 7)


@SEMANTICS
def test_scalars_alone(semantics):
    a, b = numbers(128, np.int32), np.zeros(128, np.int32)
    lines = "y = x + f(a[1], 5) + blocks().astype(jnp.int32)"
    names = {"f": bind("sub.s32 d, x, y;"), "blocks": bind("mov.u32 d, %nctaid.x;")}
    run(on_arrays(lines, a, b, ROW, semantics, **names), a, b)
    np.testing.assert_array_equal(b, a + a[1] - 5 + 1)


@pytest.mark.parametrize(("count", "length"), [(1, 1), (3, 1), (4, 2), (8, 4)])
def test_packed_elements_stay_in_their_places(count, length):
    a, b = numbers(128 * count, np.float16), np.zeros(128 * count, np.float16)
    kernel = on_arrays(
        "y = f(x, 2.0, a[5], layout=layout)", a, b, strided(a.shape, length),
        f=bind("fma.rn.f16x2 d, x, y, z;"),
    )  # fmt: skip
    np.testing.assert_array_equal(run(kernel, a, b), (2 * np.float64(a) + a[5]).astype(np.float16))


@pytest.mark.parametrize(
    ("text", "source", "result"),
    [
        ("cvt.rn.bf16x2.f32 d, hi, lo;", np.float32, ml_dtypes.bfloat16),
        ("cvt.rn.satfinite.e4m3x2.f32 d, hi, lo;", np.float32, ml_dtypes.float8_e4m3fn),
        ("cvt.rn.f16x2.e4m3x2 d, x;", ml_dtypes.float8_e4m3fn, np.float16),
        ("cvt.s32.s8 d, x;", np.int8, np.int32),
        ("cvt.s8.s32 d, x;", np.int32, np.int8),
    ],
)
def test_a_conversion_in_the_layout_of_wgmma(text, source, result):
    a, b = numbers((64, 16), source), np.zeros((64, 16), np.float32)
    lines = "y = f(x, layout=layout)\nassert y.dtype == result\ny = y.astype(b.dtype)"
    run(on_arrays(lines, a, b, plgpu.Layout.WGMMA, f=bind(text), result=result), a, b)
    np.testing.assert_array_equal(b, a.astype(result).astype(np.float32))


def test_predicates_and_several_results():
    a, b = numbers(256, np.int32), np.zeros(256, np.int32)
    lines = """
total, negative = f(x, layout=layout)
y = jnp.where(negative, total, pick(x, -x, x > 50, layout=layout))"""
    f, pick = bind("add.s32 s, x, 3; setp.lt.s32 n, x, 0;"), bind("selp.b32 d, u, v, c;")
    run(on_arrays(lines, a, b, strided(a.shape, 2), f=f, pick=pick), a, b)
    np.testing.assert_array_equal(b, np.where(a < 0, a + 3, np.where(a > 50, a, -a)))


@SEMANTICS
def test_an_array_is_cast_only_if_it_may_have_another_layout(semantics):
    a, b = numbers((64, 16), np.int32), np.zeros((64, 16), np.int32)
    lines = """
x = plgpu.layout_cast(x, layout)
y = f(f(x, x, layout=layout), x, layout=layout)
y = f(y, jnp.full(x.shape, 3, x.dtype), layout=layout)"""
    kernel = on_arrays(lines, a, b, plgpu.Layout.WGMMA, semantics, f=bind("add.s32 d, x, y;"))
    with mock.patch.object(plgpu, "layout_cast", side_effect=plgpu.layout_cast) as cast:
        np.testing.assert_array_equal(run(kernel, a, b), 3 * a + 3)
    assert cast.call_count == 2  # The kernel's own, and that of the threes.


@pytest.mark.parametrize("source", ["plgpu.layout_cast(x, layout)", "f(x, layout=layout)"])
def test_an_array_in_another_layout_is_cast(source):
    a, b = numbers((64, 32), np.int16), np.zeros((64, 32), np.int32)
    lines = f"y = f({source}, layout=plgpu.Layout.WGMMA).astype(b.dtype)"
    kernel = on_arrays(lines, a, b, plgpu.Layout.WGMMA_UPCAST_2X, f=bind("not.b16 d, x;"))
    np.testing.assert_array_equal(run(kernel, a, b), a if "f(" in source else ~a)


def test_a_stated_pack():
    a, b = numbers(512, np.int8), np.zeros(512, np.int8)
    f = bind("not.b32 d, x;", pack=4)
    run(on_arrays("y = f(x, layout=layout)", a, b, strided(a.shape, 4), f=f), a, b)
    np.testing.assert_array_equal(b, ~a)


ADD = "red.global.add.s32 [p], v;"


@SEMANTICS
def test_an_effect_runs_once_for_each_element(semantics):
    a, b = numbers((64, 16), np.int32), np.zeros(1, np.int32)
    lines = "f(b, x, layout=layout)"
    body = on_arrays(lines + "\nreturn", a, b, plgpu.Layout.WGMMA, semantics, f=bind(ADD))
    assert run(body, a, b) == a.sum()


@SEMANTICS
@pytest.mark.parametrize(("threads", "runs"), [("one", 1), ("all", 128)])
def test_an_effect_on_scalars_runs_where_it_is_told(semantics, threads, runs):
    a, b = numbers(128, np.int32), np.zeros(4, np.int32)
    kernel = pallas("f(b.at[2:], a[7])", b, semantics, f=bind(ADD, threads=threads))
    assert list(run(kernel, a, b)) == [0, 0, runs * a[7], 0]


def test_one_thread_acts_after_all_and_before_all():
    a, b = numbers(128, np.int32), np.zeros(128, np.int32)
    body = LOAD + "x.store_untiled(s)\nf(s)\n(x + first(s)).store_untiled(b)"
    text = "ld.shared.s32 $last, [p+508]; red.shared.add.s32 [p], $last;"
    names = {"f": bind(text, threads="one"), "first": bind("ld.shared.s32 d, [p];")}
    np.testing.assert_array_equal(run(mosaic(body, a, b, **names), a, b), a + a[0] + a[127])


def test_an_effect_within_single_thread_runs_once():
    a, b = numbers(128, np.int32), np.zeros(1, np.int32)
    body = "with mgpu.single_thread(mgpu.ThreadSubset.WARPGROUP):\n    f(b, 5)"
    assert run(mosaic(body, a, b, f=bind(ADD)), a, b) == 5


def test_within_inline_mgpu():
    a, b = numbers(128, np.float32), np.zeros(128, np.float32)
    result, f = plgpu.ShapeDtypeStruct(a.shape, a.dtype, ROW), bind("neg.f32 d, x;")
    negated = plgpu.inline_mgpu(arg_types=(ROW,), return_type=result)(lambda _, x: f(x))
    for semantics in "Lane", "Warpgroup":
        kernel = on_arrays("y = negated(x)", a, b, ROW, semantics, negated=negated)
        np.testing.assert_array_equal(run(kernel, a, np.zeros_like(b)), -a)


I8 = "mgpu.c(1, ir.IntegerType.get_signless(8))"
ALONE = "with mgpu.single_thread(mgpu.ThreadSubset.WARPGROUP):\n    "
SPLAT = "mgpu.FragmentedArray.splat(mgpu.c(1, x.mlir_dtype), {}, is_signed=True{})"
COPIES = SPLAT.format((64,), ", layout=mgpu.WGMMA_ROW_LAYOUT")


@pytest.mark.parametrize(
    ("text", "options", "call", "message"),
    [
        (ADD, {}, "f(b, 1)", "must not be repeated.*scalar.*threads='one'"),
        ("st.global.s32 [p], v;", {}, "f(b, 1)", "must not be repeated"),
        (ADD, {}, f"f(b, {SPLAT.format((128,), '')})", "several threads hold each element"),
        (ADD, {}, f"f(b, {COPIES})", "several threads hold each element"),
        ("atom.global.add.s32 d, [p], 1;", {}, "f(b)", "who runs it: threads='all'"),
        ("atom.global.add.s32 d, [p], 1;", {"threads": "one"}, "f(b)", "d to only one thread"),
        ("bar.sync 0;", {"threads": "one"}, "f()", "threads that bar.sync waits for"),
        (ADD, {"threads": "one"}, "f(b, x)", "would skip elements"),
        (ADD, {"threads": "each"}, "f(b, x)", "threads is 'one' or 'all'"),
        (ADD, {}, ALONE + "f(b, x)", "would skip elements"),
        (ADD, {"threads": "one"}, ALONE + "f(b, 1)", "has chosen the thread"),
        ("bar.sync 0;", {}, ALONE + "f()", "leaves out threads"),
        ("add.s32 d, x, y;", {}, f"f(x, {COPIES})", "one shape and one layout"),
        ("add.s32 d, x, y;", {}, f"f(x, {SPLAT.format((2, 128), '')})", "does not fit"),
        ("add.s32 d, x, y;", {}, f"f(x, {I8})", "operand y: .*has no sign"),
        ("add.s32 d, x, y;", {}, "f(x, 'one')", "operand y: it takes a FragmentedArray"),
        ("add.s32 d, x, y;", {}, "f(x, x, layout=1)", "layout is for Pallas"),
        ("add.f32 d, x, y;", {}, "f(x, 1.0)", "operand x: it takes f32, not s32"),
        ("@c ld.global.b32 d, [p];", {}, "f(0, a, x > 0)", r"u32 or s32.*dtypes=\{'d': jnp.int32"),
        ("ld.shared.s32 d, [p];", {}, "f(a)", "shared::cta address.*is in global"),
        ("ld.global.s32 d, [p];", {}, "f(s)", "global address.*is in shared"),
        ("ld.global.f32 d, [p];", {}, "f(a)", "it points to u32"),
        ("tcgen05.fence::before_thread_sync;", {}, "f()", "not available on sm_90a"),
        ("prmt.b32 d, x, x, 0x0123;", {"pack": 3}, "f(x)", "pack is a power of two"),
    ],
)
def test_a_bad_call_is_refused(text, options, call, message):
    a = np.zeros(128, np.int32)
    with pytest.raises(PtxError, match=message):
        mosaic(LOAD + call, a, a, f=bind(text, **options))


@pytest.mark.parametrize(
    ("text", "call", "message"),
    [
        ("neg.f16 d, x;", "f(x)", "needs the layout"),
        ("add.f16 d, x, y;", "f(x, x[:1], layout=layout)", "need one shape"),
        ("add.f16 d, x, y;", "f(x, 'one', layout=layout)", "operand y: it takes an array"),
        (
            "mov.b32 {$l, $h}, x; mov.b32 d, {$h, $l};",
            "f(x, layout=layout)",
            "element 0 comes from",
        ),
    ],
)
def test_a_bad_call_in_pallas_is_refused(text, call, message):
    a = np.zeros(256, np.float16)
    f = bind(text, pack=2 if "mov" in text else None)
    with pytest.raises(PtxError, match=message):
        ptx_of(on_arrays(f"y = {call}", a, a, strided(a.shape, 2), f=f), a)


ADD_SQUARE = "mad.lo.s32 acc, x, x, acc;"


@SEMANTICS
@pytest.mark.parametrize("call", ["f(x, x, layout=layout)", "f(acc=a[0], x=a[1])", "f(*[a[0], 3])"])
def test_pallas_refuses_a_dropped_update(semantics, call):
    a = numbers(128, np.int32)
    with pytest.raises(PtxError, match="returns a new acc"):
        ptx_of(on_arrays(f"{call}\ny = x", a, a, ROW, semantics, f=bind(ADD_SQUARE)), a)


@pytest.mark.parametrize("call", ["f(x, x)", "f(acc=x, x=3)", "for _ in 'ab': f(*[x, x])"])
def test_mosaic_refuses_a_dropped_update(call):
    a = numbers(128, np.int32)
    with pytest.raises(PtxError, match="returns a new acc"):
        mosaic(LOAD + call, a, a, f=bind(ADD_SQUARE))


def test_an_update_may_be_kept_or_dropped_on_purpose():
    a, f = numbers(128, np.int32), bind(ADD_SQUARE)
    for kernel in (
        on_arrays("_ = f(x, x, layout=layout)\ny = f(x, x, layout=layout)", a, a, ROW, f=f),
        mosaic(LOAD + "_ = f(x, x)\nf(x, x).store_untiled(b)", a, a, f=f),
    ):
        np.testing.assert_array_equal(run(kernel, a, np.zeros_like(a)), a * a + a)


def test_a_call_outside_a_kernel_is_refused():
    f = bind("neg.f32 d, x;")
    for argument in 1.0, jnp.float32(1):
        with pytest.raises(PtxError, match="is called in a kernel"):
            f(argument)
    assert list(inspect.signature(f).parameters) == ["x", "layout"]
    assert f.snippet.results == ("d",)


ON_VALUES = [name for name, case in result_cases.CASES.items() if "p" not in case.call]


@pytest.mark.parametrize("name", ON_VALUES)
def test_the_type_and_value_of_a_result(name):
    """There are no arrays of pointers, so the cases with `p` are left to the next test."""
    case, types = result_cases.CASES[name], result_cases.NUMPY
    a = result_cases.source_values(case)
    inputs = np.stack([a, result_cases.swapped(a)])
    b = np.zeros(128, types[case.stored if case.expected else "f32"])
    body = f"""
        x, y = (plgpu.layout_cast(a[row], layout) for row in range(2))
        n = plgpu.layout_cast(jax.lax.broadcasted_iota(jnp.int32, (128,), 0), layout)
        q = n < 70
        r = {case.call[:-1]}, layout=layout)
        assert r.dtype == result
        b[...] = r.astype(b.dtype)
    """
    f = bind(case.what, dtypes=case.dtypes and types[case.dtypes])
    kernel = pallas(body, b, f=f, layout=ROW, result=types.get(case.result))
    if case.expected:
        np.testing.assert_array_equal(run(kernel, inputs, b), case.expected(a))
    else:
        with pytest.raises(PtxError, match=case.result):
            ptx_of(kernel, inputs)


@pytest.mark.parametrize("dtype", [np.float32, np.int32, np.uint32])
def test_loaded_bits_have_the_type_of_their_ref(dtype):
    a, b = numbers(128, np.int32).astype(dtype), np.zeros(128, np.float64)
    lines = """
n = plgpu.layout_cast(jax.lax.broadcasted_iota(jnp.uint32, (128,), 0), layout)
y = f(base=a, i=127 - n, layout=layout)
assert y.dtype == a.dtype
y = y.astype(b.dtype) + x.astype(b.dtype)"""
    f = bind("mad.wide.u32 $p, i, 4, base; ld.global.b32 d, [$p];")
    run(on_arrays(lines, a, b, ROW, f=f), a, b)
    np.testing.assert_array_equal(b, np.float64(a[::-1]) + a)


def test_an_input_is_only_read_by_a_snippet_that_stores_elsewhere():
    a, b = numbers(128, np.int32), np.zeros(1, np.int32)
    f = bind("ld.global.s32 $x, [source+8]; st.global.s32 [target], $x;", threads="one")
    assert run(pallas("f(a, b)", b, f=f), a, b) == a[2]


def test_the_matrix_of_values():
    found = set()
    bound = {slot: bind(value_matrix.snippet(slot)) for slot in value_matrix.SLOTS}

    def probe(splat, a):
        def one(name):
            type = ir.Type.parse(
                "i1" if name == "pred" else name.replace("s", "i").replace("u", "i")
            )
            return splat(type, None if "f" in name else name[0] == "s")

        for name in value_matrix.ARGUMENTS:
            value = a if name == "global" else tuple(map(one, name.split(",")))
            found.update((name, s) for s in value_matrix.taken_by(lambda s, v=value: bound[s](v)))

    body = """
        layout = mgpu.WGStridedFragLayout((256,), 2)
        splat = mgpu.FragmentedArray.splat
        probe(lambda type, sign: splat(mgpu.c(1, type), (256,), layout, is_signed=sign), a)
    """
    mosaic(body, np.zeros(128, np.int32), np.zeros(128, np.int32), probe=probe)
    assert value_matrix.differences("jax", found) == ([], [])


BY_HAND = {
    "ex2.approx.ftz.f32 d, x;": (np.float32, """
        each = lambda v: llvm.inline_asm(v.type, [v], "ex2.approx.ftz.f32 $0, $1;", "=f,f")
        y = x._pointwise(lambda v: mgpu.utils.vector_concat([
            vector.broadcast(ir.VectorType.get((1,), x.mlir_dtype), each(e))
            for e in (llvm.extractelement(v, mgpu.c(k, i32)) for k in range(2))
        ]))"""),
    "tanh.approx.f16x2 d, x;": (np.float16, """
        y = x._pointwise(lambda v: llvm.bitcast(v.type, llvm.inline_asm(
            i32, [llvm.bitcast(i32, v)], "tanh.approx.f16x2 $0, $1;", "=r,r"
        )))"""),
    "shfl.sync.bfly.b32 d, x, 1, 31, -1;": (np.float16, """
        y = x._pointwise(lambda v: llvm.bitcast(v.type, llvm.inline_asm(
            i32, [llvm.bitcast(i32, v)], "shfl.sync.bfly.b32 $0, $1, 1, 31, -1;", "=r,r",
            has_side_effects=True,
        )))"""),
}  # fmt: skip


@pytest.mark.parametrize("text", BY_HAND)
def test_no_longer_than_by_hand(text):
    dtype, by_hand = BY_HAND[text]
    a = np.zeros(1024, dtype)
    head = """
        from jaxlib.mlir.dialects import vector
        i32 = ir.IntegerType.get_signless(32)
        x = mgpu.FragmentedArray.load_strided(a, vec_size=2)"""
    tail = "\n        y.store_untiled(b)"
    ours = "\n        y = f(x)"
    f = bind(text)
    if "shfl" in text:  # On a register's vector, through the plain host.
        f, ours = mlir.bind(text, dtypes="vector<2xf16>"), "\n        y = x._pointwise(f)"
    lengths = [
        len(sass.instructions(sass.assemble(ptx_of(mosaic(head + b + tail, a, a, f=f), a))))
        for b in (ours, by_hand)
    ]
    assert 0 < lengths[0] <= lengths[1]


@SEMANTICS
def test_pallas_is_no_longer_than_by_hand(semantics):
    def each(_, x):
        def on_register(v):
            halves = [vector.extract(v, [], [at]) for at in range(2)]
            text = "ex2.approx.ftz.f32 $0, $1;"
            halves = [llvm.inline_asm(half.type, [half], text, "=f,f") for half in halves]
            return vector.from_elements(v.type, halves)

        return x._pointwise(on_register)

    a = np.float32(np.arange(1024) % 5)
    layout = strided(a.shape, 2)
    result = plgpu.ShapeDtypeStruct(a.shape, a.dtype, layout)
    by_hand = plgpu.inline_mgpu(arg_types=(layout,), return_type=result)(each)
    lengths = []
    for f in partial(bind("ex2.approx.ftz.f32 d, x;"), layout=layout), by_hand:
        ptx = ptx_of(on_arrays("y = f(f(x))", a, a, layout, semantics, f=f), a)
        sim.launch(ptx, 1, 128, a, b := np.zeros_like(a))
        np.testing.assert_allclose(b, 2**2**a, rtol=1e-5)
        lengths.append(len(sass.instructions(sass.assemble(ptx))))
    assert 0 < lengths[0] <= lengths[1]


def test_a_barrier_is_not_copied_into_the_arms_of_a_branch():
    a = np.zeros(128, np.int32)
    body = """
        i = mgpu.thread_idx()
        low = arith.cmpi(arith.CmpIPredicate.ult, i, mgpu.c(3, i.type))
        with mgpu.when(low):
            fence()
        meet()
        with mgpu.when(low):
            fence()
    """
    names = {"fence": bind("fence.acq_rel.gpu;"), "meet": bind("bar.sync 3;", threads="all")}
    assert ptx_of(mosaic(body, a, a, **names), a).count("bar.sync 3") == 1
    bindings = mlir.bindings.bindings_named("jaxlib.mlir")
    with mock.patch.multiple(bindings, has_convergent=False, for_libnvvm=True):  # With no mark.
        assert ptx_of(mosaic(body, a, a, **names), a).count("bar.sync 3") == 2


def test_the_manual_s_kernel():
    page = module_from("\n".join(blocks(ROOT / "docs" / "mlir.md", "python jax")))
    a, b = np.float32(np.arange(512) % 61 - 30), np.zeros(512, np.uint16)
    run(page.kernel, a, b)
    np.testing.assert_array_equal(b.view(ml_dtypes.bfloat16).astype(np.float32), np.exp2(a))


@SEMANTICS
def test_a_vector_beside_another_result(semantics):
    a, b = numbers(256, np.float32), np.zeros(256, np.float32)
    f = bind("min.f32 v[0], x, 0.0; max.f32 v[1], x, 0.0; setp.lt.f32 p, x, 0.0;")
    lines = "(low, high), p = f(x, layout=layout)\ny = jnp.where(p, low, 2 * high)"
    run(on_arrays(lines, a, b, strided(a.shape, 2), semantics, f=f), a, b)
    np.testing.assert_array_equal(b, np.where(a < 0, a, 2 * a))


@SEMANTICS
def test_within_a_warp_one_thread_of_that_warp_runs_it(semantics):
    a, b = np.zeros(128, np.int32), np.zeros(128, np.int32)
    body = "plgpu.warp_map(lambda warp: pl.when(warp > 0)(lambda: add(b, warp)))\nadd(b, 100)"
    add = bind("red.global.add.s32 [p], v;", threads="one")
    assert run(pallas(body, b, semantics, add=add), a, b)[0] == 1 + 2 + 3 + 100


@SEMANTICS
def test_a_swizzled_ref_is_the_address_of_its_first_tile(semantics):
    a, b = numbers((64, 32), np.float32), np.zeros((64, 32), np.float32)
    lines = """
tiled = plgpu.TilingTransform((8, 16)), plgpu.SwizzleTransform(64)
result = plgpu.ShapeDtypeStruct(x.shape, x.dtype, layout)

@plgpu.inline_mgpu(arg_types=(layout, plgpu.RefType(tiled)), return_type=result)
def less_first(_, x, s):
    return x - f(s)

def staged(s):
    s[...] = x
    return less_first(x, s.at[8:, 16:])

y = pl.run_scoped(staged, plgpu.SMEM(x.shape, x.dtype, transforms=tiled))"""
    f = bind("ld.shared.b32 d, [p];")
    run(on_arrays(lines, a, b, plgpu.Layout.WGMMA, semantics, f=f), a, b)
    np.testing.assert_array_equal(b, a - a[8, 16])


@SEMANTICS
def test_a_barrier_of_pallas_is_refused_and_one_in_shared_memory_works(semantics):
    a, b = np.zeros(128, np.int32), np.zeros(128, np.int32)
    body = """
def meet(bar):
    init(bar)
    arrive(bar)
    b[0] = is_done(bar).astype(b.dtype)

pl.run_scoped(meet, memory)"""
    names = {
        "init": bind("mbarrier.init.shared.b64 [bar], 1;", threads="one"),
        "arrive": bind("mbarrier.arrive.shared.b64 _, [bar];", threads="one"),
        "is_done": bind("mbarrier.test_wait.parity.shared.b64 p, [bar], 0;"),
    }
    with pytest.raises(PtxError, match=r"operand bar: Pallas gives no address.*uint64"):
        run(pallas(body, b, semantics, memory=plgpu.Barrier(), **names), a, b)
    run(pallas(body, b, semantics, memory=plgpu.SMEM((1,), jnp.uint64), **names), a, b)
    assert b[0] == 1
