"""Plain bits that may be a float or an integer are refused, and right once their type is stated."""

import cutlass
import numpy as np
import pytest
import triton.language as tl
from ml_dtypes import bfloat16, float8_e5m2
from numba import cuda
from numba.cuda.core.errors import TypingError
from triton.compiler import CompilationError
from triton.experimental.gluon import language as gl

from ptxasm import PtxError, sim
from ptxasm.hosts import cute, numba, triton
from ptxasm.hosts.cuda import device_function
from tools import cute_kernels, triton_kernels
from tools.nvrtc import CompileError, compile_cpp

FLOATS = np.arange(128, dtype=np.float32) / 2 - 9
X, Y = FLOATS.astype(bfloat16), (-FLOATS).astype(bfloat16)
PAIR = "mov.b32 $pair, {x, y};"
LOAD = "ld.global.b32 d, [p];"


@pytest.mark.parametrize(
    ("text", "arguments", "expected"),
    [
        (PAIR + "shl.b32 d, $pair, 16;", (X, Y), X),
        (PAIR + "shl.b32 d, $pair, n;", (X, Y, np.uint32([16])), X),
        (PAIR + "shf.l.wrap.b32 d, 0, $pair, 16;", (X, Y), X),
        (PAIR + "prmt.b32 d, $pair, 0, 0x1044;", (X, Y), X),
        (PAIR + "and.b32 d, $pair, mask;", (X, Y, 0xFFFF0000), Y),
        (PAIR + "and.b32 d, $pair, mask;", (X, Y, np.uint32([0xFFFF0000])), Y),
        (PAIR + "and.b32 d, $pair, 0x7fff0000;", (X, Y), abs(Y)),
        (PAIR + "mul.lo.u32 $t, $pair, 65536; mov.b32 d, $t;", (X, Y), X),
        ("mov.b32 d, {low, x};", (0, X), X),
        ("mov.b32 d, {low, x};", (0.0, X), X),
        ("mov.b16 $low, 0; mov.b32 d, {$low, x};", (X,), X),
        ("mov.b16 $h, x; cvt.u32.u16 $t, $h; shl.b32 d, $t, 16;", (X,), X),
        ("cvt.rn.bf16x2.f32 $pair, 1.0, x; shl.b32 d, $pair, 16;", (FLOATS,), X),
    ],
)
def test_a_bfloat_above_other_bits(text, arguments, expected):
    with pytest.raises(PtxError, match=r"operand d: .* an f32 or a pair.*dtypes"):
        sim.evaluate(text, *arguments)
    np.testing.assert_array_equal(sim.evaluate(text, *arguments, dtypes=np.float32), expected)


@pytest.mark.parametrize(
    ("text", "given", "dtype"),
    [
        ("mov.b32 {_, d}, x;", FLOATS, bfloat16),
        ("mov.b16 d, {0, x};", FLOATS[14:26].astype(float8_e5m2), np.float16),
    ],
)
def test_a_float_that_is_the_top_half_of_another(text, given, dtype):
    with pytest.raises(PtxError, match=r"operand d: .*dtypes"):
        sim.evaluate(text, given)
    assert sim.evaluate(text, given, dtypes=dtype).tolist() == given.tolist()


@pytest.mark.parametrize(
    ("text", "arguments", "example"),
    [
        ("selp.b32 d, a, b, 1;", (FLOATS, np.int32([1])), "np.float32"),
        ("selp.b32 d, a, b, 1;", (np.uint32([1]), np.int32([1])), "..."),
        ("shr.b64 d, a, 52;", (np.float64([1]),), "..."),
    ],
)
def test_a_refusal_shows_only_a_type_that_may_be_meant(text, arguments, example):
    with pytest.raises(PtxError) as refusal:
        sim.evaluate(text, *arguments)
    assert refusal.value.message.endswith(f"dtypes={{'d': {example}}})")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("mov.b64 d, {x, -1};", np.int64(5 - 2**32)),
        ("mov.b32 $high, -1; mov.b64 d, {x, $high};", np.int64(5 - 2**32)),
        ("mov.b64 d, {x, 0f3F800000};", np.uint64(0x3F800000_00000005)),
    ],
)
def test_a_constant_in_one_half_gives_a_sign_but_makes_no_double(text, expected):
    (found,) = sim.evaluate(text, np.uint32([5]))
    assert (found.dtype, found) == (expected.dtype, expected)


@pytest.mark.parametrize(
    ("text", "low", "high"),
    [
        ("mov.b32 d, {x, y};", X, Y),
        (PAIR + "and.b32 d, $pair, 0x7fff7fff;", abs(X), abs(Y)),
        (PAIR + "prmt.b32 d, $pair, $pair, 0x1032;", Y, X),
        (PAIR + "selp.b32 d, $pair, 0, 1;", X, Y),
        ("mov.b16 $unused, y; mov.b32 d, {x, 0};", X, np.zeros_like(X)),
    ],
)
def test_a_pair_of_bfloats_is_an_integer(text, low, high):
    found = sim.evaluate(text, x=X, y=Y)
    assert found.dtype == np.uint32
    np.testing.assert_array_equal(found, np.stack([low, high], 1).view(np.uint32)[:, 0])


@pytest.mark.parametrize(
    "text",
    [
        "ld.global.b16 $h, [p]; mov.b32 d, {0, $h};",
        "{ .reg .b32 t; ld.global.b16 t, [p]; shl.b32 d, t, 16; }",
        "and.b64 $p, p, -4; ld.global.b32 $pair, [$p]; shl.b32 d, $pair, 16;",
    ],
)
def test_a_loaded_bfloat_above_zeros(text):
    def run(**options):
        f, out = triton.bind(text, **options), np.zeros(64)
        kernel = triton_kernels.kernel("tl.store(b + i, f(a + 2 * i))", size=64, f=f)
        triton.simulate(kernel)[(1,)](X, out)
        return out

    with pytest.raises(CompilationError, match="an f32 or a pair"):
        run()
    np.testing.assert_array_equal(run(dtypes=tl.float32), X[::2])


@pytest.mark.parametrize(
    "text",
    [
        "{ .reg .b32 t; ld.global.b16 t, [p]; shl.b32 d, t, 16; }",
        "ld.global.b16 $h, [p]; cvt.u32.u16 $t, $h; shl.b32 d, $t, 16;",
    ],
)
def test_a_bfloat_that_is_loaded_through_an_integer_address(text):
    def run(**options):
        f, out = triton.bind(text, **options), np.zeros(128)
        kernel = triton_kernels.kernel("tl.store(b + i, f((a + i).to(tl.int64)))", size=128, f=f)
        triton.simulate(kernel)[(1,)](X, out)
        return out

    with pytest.raises(CompilationError, match="has no element type"):
        run()
    np.testing.assert_array_equal(run(dtypes=tl.float32), X)


@pytest.mark.parametrize(
    "loads",
    [
        "ld.global.v2.b32 {$low, $high}, [p];",
        "ld.global.b32 $low, [p]; ld.global.b32 $high, [p+4];",
    ],
)
def test_a_double_that_is_loaded_in_halves_is_a_double(loads):
    def run(halves):
        f, out = triton.bind(f"{loads} mov.b64 d, {{{halves}}};"), np.zeros(128)
        kernel = triton_kernels.kernel("tl.store(b + i, f(a + i))", size=128, f=f)
        triton.simulate(kernel)[(1,)](FLOATS.astype(np.float64), out)
        return out

    np.testing.assert_array_equal(run("$low, $high"), FLOATS)
    with pytest.raises(CompilationError, match="shifted"):
        run("$high, $low")


def test_a_guarded_load_of_two_bfloats_is_an_integer():
    f, out = triton.bind("mov.b32 d, 0; @q ld.global.b32 d, [p];"), np.zeros(64, np.int64)
    kernel = triton_kernels.kernel("tl.store(b + i, f(a + 2 * i, i < 9))", size=64, f=f)
    triton.simulate(kernel)[(1,)](X, out)
    np.testing.assert_array_equal(out, X.view(np.uint32) * (np.arange(64) < 9))


def loaded_in_triton(text, dtype):
    f = triton.bind(text, dtypes=dtype and tl.float32, threads="per_element")
    out = np.zeros(128)
    kernel = triton_kernels.kernel("tl.store(b + i, f((a + i).to(tl.int64)))", size=128, f=f)
    triton.simulate(kernel)[(1,)](FLOATS.copy(), out)
    return out


def loaded_in_cute(text, dtype):
    f, out = cute.bind(text, dtypes=dtype and cutlass.Float32), np.zeros(128)
    function = cute_kernels.launcher("b[i] = cutlass.Float64(f((a + i).toint()))", f=f)
    sim.launch(cute_kernels.compiled(function, "Float32 Float64").ptx, 1, 128, FLOATS.copy(), out)
    return out


def loaded_in_numba(text, dtype):
    f, out, address_of = numba.bind(text, dtypes=dtype), np.zeros(128), numba.address_of

    def kernel(a, table, b):
        i = cuda.threadIdx.x
        table[i] = address_of(a, "global") + 4 * i
        b[i] = f(table[i])

    numba.simulate(kernel)[1, 128](FLOATS.copy(), np.zeros(128, np.uint64), out)
    return out


@pytest.mark.parametrize("loaded", [loaded_in_triton, loaded_in_cute, loaded_in_numba])
@pytest.mark.parametrize(
    "text",
    [
        LOAD,
        "add.u64 $p, p, 0; mov.b32 $t, 0; ld.global.b32 $u, [$p]; or.b32 d, $t, $u;",
        "setp.ne.u64 $q, p, 0; mov.u32 d, 0; @$q ld.global.b32 d, [p];",
        "atom.global.exch.b32 d, [p], 0;",
        "atom.global.cas.b32 d, [p], 0, 0;",
    ],
)
def test_a_load_through_an_integer_address(loaded, text):
    with pytest.raises((PtxError, CompilationError, TypingError), match="has no element type"):
        loaded(text, None)
    np.testing.assert_array_equal(loaded(text, np.float32), FLOATS)


@pytest.mark.parametrize("loaded", [loaded_in_triton, loaded_in_cute, loaded_in_numba])
def test_a_typed_load_through_an_integer_address_needs_nothing(loaded):
    np.testing.assert_array_equal(loaded("ld.global.f32 d, [p];", None), FLOATS)


@pytest.mark.parametrize(
    "text",
    [
        "st.global.b32 [flag], n; ld.global.b32 d, [p];",
        "red.global.add.s32 [flag], n; ld.global.b32 d, [p];",
        "st.global.b32 [flag], n; ld.global.b32 $t, [p]; xor.b32 d, $t, n;",
    ],
)
def test_what_stands_beside_such_a_load_does_not_give_it_a_type(text):
    def run(dtypes):
        f, out = numba.bind(text, parameters="flag n p", dtypes=dtypes), np.zeros(128)
        address_of = numba.address_of

        def kernel(a, table, flags, b):
            i = cuda.threadIdx.x
            table[i] = address_of(a, "global") + 4 * i
            b[i] = f(flags[i:], flags[i], table[i])

        numba.simulate(kernel)[1, 128](FLOATS, np.zeros(128, np.uint64), np.zeros(128, "i4"), out)
        return out

    with pytest.raises(TypingError, match="has no element type"):
        run(None)
    np.testing.assert_array_equal(run(np.float32), FLOATS)


@pytest.mark.parametrize("loaded", [loaded_in_triton, loaded_in_cute, loaded_in_numba])
@pytest.mark.parametrize(
    "text", ["atom.global.or.b32 d, [p], 0;", "atom.global.cas.b32 d, [p], 0, 1;"]
)
def test_an_atomic_on_flags_gives_an_integer(loaded, text):
    np.testing.assert_array_equal(loaded(text, None), FLOATS.view(np.uint32))


@pytest.mark.parametrize("storage", [np.uint8, np.float16])
@pytest.mark.parametrize("stored", [np.float32, np.int32])
def test_a_store_elsewhere_gives_no_type_to_a_load_from_storage(storage, stored):
    words, size = np.arange(128, dtype=np.uint32) << 25, 4 // np.dtype(storage).itemsize

    def run(dtypes):
        text = "st.global.b32 [q], x; ld.global.b32 d, [p];"
        f, out = numba.bind(text, dtypes=dtypes), np.zeros(128)

        def kernel(a, others, b):
            i = cuda.threadIdx.x
            b[i] = f(q=others[i:], x=others[i], p=a[size * i :])

        numba.simulate(kernel)[1, 128](words.view(storage), np.zeros(128, stored), out)
        return out

    with pytest.raises(TypingError, match="stored elsewhere"):
        run(None)
    np.testing.assert_array_equal(run(np.uint32), words)


def test_a_device_function_learns_from_its_caller_where_an_address_leads():
    f, address_of = numba.bind(LOAD), numba.address_of

    @cuda.jit(device=True)
    def load(p):
        return f(p)

    def known(a, b):
        b[0] = load(np.uint64(address_of(a, "global")) + np.uint64(4))

    def unknown(a, b):
        b[0] = load(a.ctypes.data + 4)

    numba.simulate(known)[1, 1](np.uint32([7, 8]), out := np.zeros(1))
    assert out == [8]
    with pytest.raises(TypingError, match="has no element type"):
        numba.simulate(unknown)[1, 1](FLOATS, out)


def test_a_surface_does_not_tell_what_it_holds():
    def compiled(dtypes):
        f = triton.bind("suld.b.1d.b32.trap {d}, [surface, {x}];", dtypes=dtypes)
        body = "tl.store(b + i, f(a.to(tl.int64), 4 * i).to(tl.float32))"
        return triton_kernels.compiled(triton_kernels.kernel(body, f=f)).asm["ptx"]

    with pytest.raises(CompilationError, match="has no element type"):
        compiled(None)
    assert ["cvt.rn.f32.u32" in compiled(type) for type in (tl.float32, tl.uint32)] == [False, True]


@pytest.mark.skipif(not hasattr(gl, "inline_asm"), reason="takes Gluon's memory descriptors")
def test_a_gluon_buffer_tells_what_it_holds():
    body = """
        layout: tl.constexpr = tl.SwizzledSharedLayout(1, 1, 1, [0])
        tile = tl.allocate_shared_memory(tl.float32, [128], layout, tl.load(a + i))
        tl.store(b + i, f(i, tile))
    """
    f, out = triton.bind("mad.lo.u32 $p, i, 4, tile; ld.shared.b32 d, [$p];"), np.zeros(128)
    triton.simulate(triton_kernels.kernel(body, "gluon", 128, f=f))[(1,)](FLOATS, out)
    np.testing.assert_array_equal(out, FLOATS)


def added_in_cpp(addend):
    source = device_function("mov.b32 $t, v; add.f32 d, u, $t;", "add", parameters="u v")
    source += f"""extern "C" __global__ void kernel(float* f) {{
        add(f[threadIdx.x], f[threadIdx.x], {addend}); }}"""
    sim.launch(compile_cpp(source)[0], 1, 128, out := FLOATS.copy())
    return out


@pytest.mark.parametrize("addend", ["1", "1L", "1LL", "(int)threadIdx.x"])
def test_cpp_refuses_an_int_for_bits_that_are_read_as_a_float(addend):
    with pytest.raises(CompileError, match="the asm reads v as f32"):
        added_in_cpp(addend)


@pytest.mark.parametrize("addend", ["1.0f", "0x3f800000u"])
def test_cpp_takes_a_float_or_its_unsigned_bits(addend):
    np.testing.assert_array_equal(added_in_cpp(addend), FLOATS + 1)


def test_a_whole_number_that_is_read_as_a_lane_of_floats():
    text = "mov.b64 $x, {x, x}; mov.b64 $k, {k, k}; mul.f32x2 $x, $x, $k; mov.b64 {d, _}, $x;"
    np.testing.assert_array_equal(sim.evaluate(text, FLOATS, 3), 3 * FLOATS)


def test_extended_integers_of_two_signs():
    text, short, chosen = "selp.b32 d, a, b, p;", np.int16([-2, -2]), np.bool_([1, 0])
    assert sim.evaluate(text, np.uint16([65535]), short, chosen).tolist() == [65535, -2]
    with pytest.raises(PtxError, match=r"it may be u32 \(a\) or s32 \(b\)"):
        sim.evaluate(text, np.uint32([2**31]), short, chosen)


def test_a_snippet_may_read_its_argument_in_either_format():
    text = "mov.b16 $h, x; cvt.f32.f16 d, $h; @is_bfloat cvt.f32.bf16 d, $h;"
    np.testing.assert_array_equal(sim.evaluate(text, X, True), X)
    np.testing.assert_array_equal(sim.evaluate(text, np.float16(FLOATS), False), FLOATS)


def test_a_float_constant_fills_bits_that_are_read_as_packed_floats():
    text = "mov.b32 $k, k; mov.b32 $x, {x, x}; mul.bf16x2 $x, $x, $k; mov.b32 {d, _}, $x;"
    np.testing.assert_array_equal(sim.evaluate(text, 2.0, X), 2 * X)
