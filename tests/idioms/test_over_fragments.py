"""The idioms over fragments, on the simulator. Matrices go in and out by `Fragment.place`."""

import ml_dtypes
import numpy as np
import pytest
from numba import cuda

import ptxasm
from ptxasm import PtxError, idioms, sim
from ptxasm.fragments import fragments_of
from ptxasm.hosts.numba import bind
from ptxasm.ops import floating, matrix, mma, tcgen05, wgmma


def warp_product(shape="m16n8k16", type="bf16", sums="f32", **more):
    return mma.Mma(shape=shape, dtype=sums, atype=type, btype=type, ctype=sums, **more)


def group_product(n=24, type="bf16", **more):
    return wgmma.MmaAsync(n=n, dtype="f32", atype=type, btype=type, **more)


MMA, WGMMA = fragments_of(warp_product())["d"], fragments_of(group_product())["d"]
HALVES = fragments_of(warp_product(type="f16"))["a"]
SUMS = {
    "mma": MMA,
    "mma transposed": MMA.transposed(),
    "mma.m8n8k4": fragments_of(warp_product("m8n8k4", "f16"))["d"],
    "wgmma": WGMMA,
    **{
        shape: fragments_of(tcgen05.Ld(shape=shape, num=4))["r"]
        for shape in ("32x32b", "16x64b", "16x128b", "16x256b")
    },
    "16x32bx2": fragments_of(tcgen05.Ld(shape="16x32bx2", num=4), 4)["r"],
}
SCALES = fragments_of(next(iter(mma.MmaBlockScale.forms())))["scale_a_data"]
each_layout = pytest.mark.parametrize("fragment", SUMS.values(), ids=SUMS)


def places(fragment):
    """Rows and columns, by element and thread. A second warp or warpgroup repeats the first."""
    threads, elements = 2 * list(range(fragment.threads)), range(fragment.elements)
    return np.array([[fragment.place(t, e) for t in threads] for e in elements]).transpose(2, 0, 1)


def spread(fragment, values):
    return tuple(values[tuple(places(fragment))])


def own(lines):
    return np.array([np.unique(of_thread) for of_thread in lines.T]).T


def random(fragment, dtype=np.float32):
    """Whole numbers, so that sums are exact."""
    shape = fragment.rows, fragment.columns
    return np.random.default_rng(0).integers(-50, 50, shape).astype(dtype)


def packed(elements):
    words = np.ascontiguousarray(np.transpose(elements)).view(np.uint32)
    return tuple(words.T)


@pytest.mark.parametrize(
    "fragment",
    [
        *SUMS.values(),
        SCALES,
        fragments_of(matrix.Ldmatrix(num=4, trans=True))["r"],
        fragments_of(tcgen05.Ld(shape="16x32bx2", num=2), 7)["r"],
    ],
)
def test_a_numba_kernel_knows_its_coordinates(fragment, device):
    each, once = (bind(idioms.coordinates(fragment, distinct=flag)) for flag in (False, True))

    def kernel(out):
        thread = cuda.threadIdx.x + 8 * (cuda.threadIdx.y + 4 * cuda.threadIdx.z)
        (rows, columns), (own_rows, own_columns) = each(), once()
        for i, value in enumerate(rows + columns + own_rows + own_columns):
            out[i, thread] = value

    rows, columns = places(fragment)
    expected = np.concatenate([rows, columns, own(rows), own(columns)])
    out = device.array(np.zeros_like(expected))
    device.numba(kernel)[1, (8, 4, fragment.threads // 16)](out)
    np.testing.assert_array_equal(device.fetch(out), expected)


@each_layout
def test_each_element_gets_its_row_s_and_its_column_s_operand(fragment):
    x, (rows, columns) = random(fragment), places(fragment)
    gain, bias = np.float32(np.arange(fragment.rows) + 2), np.float32(np.arange(fragment.columns))
    text = "fma.rn.f32 y, x, gain, bias; add.f32 x, y, k;"
    snippet = idioms.map_elements(fragment, text, per_row="gain", per_column=["bias"], scalars="k")
    plain = ptxasm.asm(text)
    assert (snippet.parameters, snippet.results) == (plain.parameters, plain.results)
    given = spread(fragment, x), tuple(gain[own(rows)]), tuple(bias[own(columns)]), np.float32(7)
    found = dict(zip(snippet.results, sim.evaluate(snippet, *given), strict=True))
    expected = x * gain[:, None] + bias
    np.testing.assert_array_equal(found["y"], spread(fragment, expected))
    np.testing.assert_array_equal(found["x"], spread(fragment, expected + 7))


def test_a_snippet_may_have_guards_and_labels():
    text = "again: shr.u32 x, x, 1; setp.gt.u32 $more, x, limit; @$more bra again;"
    x = np.uint32(random(MMA) + 100)
    found = sim.evaluate(idioms.map_elements(MMA, text, scalars="limit"), spread(MMA, x), 7)
    np.testing.assert_array_equal(found, spread(MMA, x >> (np.log2(x).astype(int) - 2)))


def test_narrow_elements_stay_packed_and_wide_ones_have_a_register_each():
    x = random(HALVES, np.float16)
    snippet = idioms.map_elements(HALVES, "cvt.f32.f16 wide, x; neg.f16 x, x;")
    found = sim.evaluate(snippet, packed(spread(HALVES, x)))
    found = dict(zip(snippet.results, found, strict=True))
    np.testing.assert_array_equal(found["wide"], spread(HALVES, x))
    np.testing.assert_array_equal(found["x"], packed(spread(HALVES, -x)))


def test_rows_are_mapped_once_each():
    snippet = idioms.map_rows(WGMMA, "mad.lo.s32 a, a, k, b;", scalars="k")
    a, b = np.arange(8, dtype=np.int32).reshape(2, 2, 2)
    np.testing.assert_array_equal(sim.evaluate(snippet, tuple(a), 3, tuple(b)), 3 * a + b)


@each_layout
@pytest.mark.parametrize(
    ("combine", "dtype", "oracle"),
    [
        (floating.Add(type="f32"), np.float32, np.sum),
        ("max.s32 a, b, a;", np.int32, np.max),
        ("add.f64 d, a, b;", np.float64, np.sum),
        ("min.f16 a, a, b;", np.float16, np.min),
    ],
)
def test_rows_are_reduced_at_once_or_in_two_stages(fragment, combine, dtype, oracle):
    x = random(fragment, dtype)
    expected = oracle(x, axis=1)[own(places(fragment)[0])]
    whole, first, second = (
        idioms.reduce_rows(fragment, combine, over=over) for over in ("all", "registers", "lanes")
    )
    np.testing.assert_array_equal(sim.evaluate(whole, spread(fragment, x)), expected)
    parts = sim.evaluate(first, spread(fragment, x))
    np.testing.assert_array_equal(sim.evaluate(second, parts), expected)
    assert "shfl" not in first.render("ptx").code


def test_packed_rows_are_reduced():
    x = random(HALVES, np.float16)
    found = sim.evaluate(idioms.reduce_rows(HALVES, "max.f16 d, a, b;"), packed(spread(HALVES, x)))
    np.testing.assert_array_equal(found, x.max(1)[own(places(HALVES)[0])])


@each_layout
@pytest.mark.parametrize("bounds", ["diagonal", "columns", "rows", "columns diagonal rows"])
def test_a_mask_fills_what_is_out_of_bounds(fragment, bounds):
    x, snippet = random(fragment), idioms.mask_elements(fragment, -np.inf, bounds)
    row, column = np.indices(x.shape)
    assert snippet.parameters == ("values", *bounds.split())
    for n in -(2**31), -70, -9, -1, 0, 1, 3, 11, 23, 64, 2**31 - 1:
        numbers = {"rows": n, "columns": n, "diagonal": n if " " not in bounds else 2 - abs(n) % 7}
        stays = {
            "rows": row < numbers["rows"],
            "columns": column < numbers["columns"],
            "diagonal": column - row <= numbers["diagonal"],
        }
        expected = np.where(np.all([stays[name] for name in bounds.split()], 0), x, -np.inf)
        given = (np.int32(numbers[name]) for name in bounds.split())
        found = sim.evaluate(snippet, spread(fragment, x), *given)
        np.testing.assert_array_equal(found, spread(fragment, expected))


@pytest.mark.parametrize(("type", "dtype"), [("f16", np.float16), ("bf16", ml_dtypes.bfloat16)])
@pytest.mark.parametrize("fill", [0, np.float32(1.5), -np.inf])
def test_packed_elements_are_masked(type, dtype, fill):
    x = random(HALVES, dtype)
    snippet = idioms.mask_elements(HALVES, fill, "diagonal", type)
    expected = np.where(np.tri(16, dtype=bool), x, dtype(fill))
    found = sim.evaluate(snippet, packed(spread(HALVES, x)), 0)
    np.testing.assert_array_equal(found, packed(spread(HALVES, expected)))


@pytest.mark.parametrize(
    ("fragment", "op", "dtype"),
    [
        (MMA, warp_product("m16n8k8"), ml_dtypes.bfloat16),
        (SUMS["16x256b"], warp_product(type="f16"), np.float16),
        (SUMS["16x128b"], warp_product("m16n8k8", "tf32"), np.float32),
        (fragments_of(group_product(48))["d"], group_product(a_in_registers=True), "bfloat16"),
    ],
)
def test_sums_become_the_steps_of_a(fragment, op, dtype):
    x, a = random(fragment), fragments_of(op)["a"]
    steps = np.hsplit(x.astype(dtype), fragment.columns // a.columns)
    expected = [word for step in steps for word in packed(spread(a, step))]
    found = sim.evaluate(idioms.as_factor(fragment, op), spread(fragment, x))
    np.testing.assert_array_equal(np.array(found).view(np.uint32), expected)


@pytest.mark.parametrize(
    ("name", "dtype"), [("bf16", ml_dtypes.bfloat16), ("e4m3", ml_dtypes.float8_e4m3fn)]
)
def test_sums_become_cells_of_tensor_memory(name, dtype):
    fragment = fragments_of(tcgen05.Ld(num=16))["r"]
    x = random(fragment) / 7
    snippet = idioms.as_factor(fragment, tcgen05.St(num=4), name)
    found = np.array(sim.evaluate(snippet, spread(fragment, x)))
    np.testing.assert_array_equal(found.T[:32], x.astype(dtype).view(np.uint32))


MULTIPLY = "mul.f32 x, x, k;"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: idioms.coordinates(warp_product()), "such as fragments_of"),
        (lambda: idioms.coordinates(MMA, distinct=1), "distinct is False or True"),
        (lambda: idioms.map_elements(MMA, None), "Asm, Op or str"),
        (lambda: idioms.map_elements(MMA, MULTIPLY, per_row="kk"), "kk"),
        (lambda: idioms.map_elements(MMA, MULTIPLY, per_row="x"), "use reduce_rows"),
        (lambda: idioms.map_elements(MMA, MULTIPLY, per_row="k", scalars="k"), "choose one"),
        (lambda: idioms.map_elements(MMA, idioms.pack_floats("e4m3")), "single registers"),
        (lambda: idioms.map_elements(HALVES, "neg.f16x2 x, x;"), "one value of 16 bits"),
        (lambda: idioms.map_rows(SCALES, MULTIPLY), "more than once"),
        (lambda: idioms.reduce_rows(MMA, "neg.f32 d, a;"), "two values and gives one"),
        (lambda: idioms.reduce_rows(MMA, "mul.wide.u32 d, a, b;"), "all of one type"),
        (lambda: idioms.reduce_rows(MMA, "and.pred d, a, b;"), "16, 32 or 64 bits"),
        (lambda: idioms.reduce_rows(MMA, MULTIPLY, over="warps"), "over is 'all'"),
        (lambda: idioms.reduce_rows(WGMMA.transposed(), MULTIPLY), "several warps"),
        (lambda: idioms.mask_elements(MMA, 0.0, "causal"), "'rows', 'columns' or 'diagonal'"),
        (lambda: idioms.mask_elements(MMA, 0.0, ()), "bounds"),
        (lambda: idioms.mask_elements(MMA, "0", "rows"), "fill is"),
        (lambda: idioms.mask_elements(MMA, 0.5, "rows", "s32"), "fill"),
        (lambda: idioms.as_factor(WGMMA, group_product()), "a_in_registers=True"),
        (lambda: idioms.as_factor(WGMMA, group_product(a_in_registers=True)), "does not divide"),
        (lambda: idioms.as_factor(WGMMA, warp_product()), "other threads"),
        (lambda: idioms.as_factor(MMA, warp_product("m16n8k8", "tf32")), "other threads"),
        (lambda: idioms.as_factor(SUMS["32x32b"], warp_product()), "other threads"),
        (lambda: idioms.as_factor(HALVES, warp_product()), "sums of f32"),
        (lambda: idioms.as_factor(MMA, warp_product(), "f16"), "leave dtype out"),
        (lambda: idioms.as_factor(SUMS["32x32b"], tcgen05.St(num=2)), "dtype is 'f16'"),
        (lambda: idioms.wgmma_wait(group_product(), a_steps=2), "leave a_steps out"),
        (lambda: idioms.wgmma_wait(group_product(), after=True), "after, unless"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(PtxError, match=message):
        call()
