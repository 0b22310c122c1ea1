"""`launch`: modules, arguments, memory spaces, atomics, and clear errors."""

import subprocess
import sys

import numpy as np
import pytest

from ptxasm import LimitError, PtxError
from ptxasm.sim import Hazard, NotModelledError, launch, tensor_map
from tools.nvrtc import compile_cpp
from tools.ptxas import run_ptxas

HEAD = ".version 8.0\n.target sm_90a\n.address_size 64\n"
EACH = np.arange(64)


def module(body, before=""):
    """`body` sees the pointer `p`, its thread `i`, the address `at` of word `i`, `x` and `q`."""
    return f"""{HEAD}{before}
.visible .entry k(.param .u64 a) {{
    .reg .b64 p, at; .reg .b32 i, x; .reg .pred q;
    ld.param.u64 p, [a]; mov.u32 i, %tid.x; mad.wide.u32 at, i, 4, p;
    {body}
}}"""


def cpp(source, *options):
    return compile_cpp(source, "compute_90", *options)[0]


def kernel(parameters, body, before="", *options):
    head = f'{before}\nextern "C" __global__ void k({parameters}) {{ int i = threadIdx.x;'
    return cpp(f"{head}\n{body}\n}}", *options)


@pytest.mark.parametrize("seed", [0, 1])
def test_every_thread_of_a_grid_knows_where_it_is(seed):
    body = """
        int block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
        int thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + i;
        a[block * 30 + thread] = block * 100 + thread;"""
    a = np.zeros((24, 30), np.int32)
    launch(kernel("int* a", body), (4, 2, 3), (5, 3, 2), a, cluster=(2, 2), seed=seed)
    np.testing.assert_array_equal(a, np.arange(24)[:, None] * 100 + np.arange(30))


@pytest.mark.parametrize("seed", [0, 1])
def test_loops_of_different_lengths_come_together_again(seed):
    body = """
        int n = a[i], steps = 0;
        while (n != 1) { n = n & 1 ? 3 * n + 1 : n / 2; ++steps; }
        a[i] = steps; a[64 + i] = __activemask();"""

    def steps(n):
        return 0 if n == 1 else 1 + steps(3 * n + 1 if n & 1 else n // 2)

    a = np.arange(1, 129, dtype=np.int32)
    launch(kernel("int* a", body), 1, 64, a, seed=seed)
    assert a.tolist() == [*map(steps, range(1, 65)), *[-1] * 64]


@pytest.mark.parametrize("options", [(), ("-G",)])
def test_calls_tables_and_every_space(options):
    before = """
        struct Pair { float x; short n; };
        __constant__ int squares[4] = {0, 1, 4, 9};
        __device__ int offset = -7;
        __device__ int* pointer = &offset;
        __device__ __noinline__ Pair scaled(Pair p, const int* by) {
            return Pair{p.x * *by, short(p.n + 1)};
        }"""
    body = """
        __shared__ int tile[64];
        int own[8];
        for (int n = 0; n < 8; ++n) own[n] = n * i;
        tile[i] = i; __syncthreads();
        const int* any = i % 3 == 0 ? &tile[63 - i] : i % 3 == 1 ? &own[i % 8] : pointer;
        Pair q = scaled(scaled(p, any), &squares[i % 4]);
        a[i] = q.x + q.n;"""
    a = np.zeros(64, np.float32)
    pair = np.array((1.5, 3), np.dtype([("x", "f4"), ("n", "i2")], align=True)).tobytes()
    launch(kernel("float* a, Pair p", body, before, *options), 1, 64, a, pair)
    by = np.choose(EACH % 3, [63 - EACH, EACH % 8 * EACH, -7])
    np.testing.assert_array_equal(a, 1.5 * by * (EACH % 4) ** 2 + 5)


def test_a_branch_by_index():
    body = """
        rem.u32 x, i, 3;
        ways: .branchtargets zero, one, two;
        brx.idx x, ways;
        two: mov.u32 x, 20; bra done;
        zero: ret;
        one: mov.u32 x, 10;
        done: st.global.u32 [at], x;"""
    a = np.zeros(64, np.uint32)
    launch(module(body), 1, 64, a)
    np.testing.assert_array_equal(a, EACH % 3 * 10)


KEEPER = """.func NAME(.param .b32 n) {
    .shared .b32 s; .reg .b32 x; .reg .pred q; ld.param.b32 x, [n]; setp.ne.u32 q, x, 0;
    @q st.shared.b32 [s], x; ld.shared.b32 x, [s]; st.global.b32 [a], x; ret; }
"""
KEEP = "{ .param .b32 n; st.param.b32 [n], %d; call %s, (n); }"


@pytest.mark.parametrize(
    "body",
    [
        "{ .shared .b32 s; st.shared.b32 [s], 7; mov.b32 x, s; }"
        "{ .shared .b32 s; st.shared.b32 [s], 1; } ld.shared.b32 x, [x];",
        ".local .b32 l; st.local.b32 [l], 7; { .local .b32 l; st.local.b32 [l], 1; }"
        "ld.local.b32 x, [l];",
        "{ .local .b32 seven; st.local.b32 [seven], 1; } ld.global.b32 x, [seven];",
        "{ .shared .b32 i[2]; st.shared.b32 [i+4], 7; ld.shared.b32 x, [i+4]; } add.u32 x, x, i;",
        # Each function has one `s` for all its calls, and its `a` is not the kernel's parameter.
        KEEP % (7, "f") + KEEP % (1, "g") + KEEP % (0, "f") + "{ .param .b32 y; call (y), get;"
        "ld.param.b32 x, [y]; }",
    ],
)
def test_a_variable_belongs_to_its_scope(body):
    before = f""".global .b32 a, seven = 7; {KEEPER.replace("NAME", "f")}
        {KEEPER.replace("NAME", "g")} .func (.param .b32 y) get {{
            .reg .b32 x; ld.global.b32 x, [a]; st.param.b32 [y], x; ret; }}"""
    ptx = module(body + "st.global.b32 [p], x;", before)
    assert run_ptxas(ptx, "sm_90a")[0]
    launch(ptx, 1, 1, a := np.zeros(1, np.int32))
    assert a[0] == 7


@pytest.mark.parametrize("is_first", [False, True])
def test_a_collective_waits_for_the_lanes_that_give_its_own_mask(is_first):
    whole = "shfl.sync.bfly.b32 x, x, 16, 31, -1;"
    half = "shfl.sync.bfly.b32 x, x, 1, 31, 0xFFFF;" + whole
    one, other, guard = (half, whole, "@!q") if is_first else (whole, half, "@q")
    body = f"""mov.b32 x, i; setp.lt.u32 q, i, 16; {guard} bra other; {one} bra end;
        other: {other} end: st.global.b32 [at], x;"""
    launch(module(body), 1, 32, a := np.zeros(32, np.int32))
    assert a.tolist() == [*range(16, 32), *EACH[:16] ^ 1]


def test_a_list_of_branch_targets_belongs_to_its_scope():
    ways = """{ ways: .branchtargets even, odd; brx.idx i, ways;
        even: add.u32 x, x, N; bra end; odd: add.u32 x, x, 2 * N; end: }"""
    body = f"mov.u32 x, 0; {ways.replace('N', '1')} {ways.replace('N', '10')} st.u32 [at], x;"
    launch(module(body), 1, 2, a := np.zeros(2, np.int32))
    assert a.tolist() == [11, 22]


def test_a_pointer_to_a_member_function():
    before = """struct S {
            int v; __device__ int add() { return v + 3; } __device__ int mul() { return v * 3; } };
        __device__ __noinline__ int call(S& s, int (S::*member)()) { return (s.*member)(); }"""
    ptx = kernel("int* a", "S s{10}; a[i] = call(s, i ? &S::add : &S::mul);", before)
    launch(ptx, 1, 2, a := np.zeros(2, np.int32))
    assert a.tolist() == [30, 13]


@pytest.mark.parametrize(("type", "dtype"), [("float4", "f4"), ("uchar4", "u1")])
def test_the_bytes_by_which_a_compiler_widens_a_load_are_not_read(type, dtype):
    ptx = kernel(f"{type}* a", "int j = (i + 33) % 64; a[i].w = a[j].x + a[j].y + a[j].z;")
    a = (np.arange(256) % 50).astype(dtype).reshape(64, 4)
    launch(ptx, 1, 64, a)
    np.testing.assert_array_equal(a[:, 3], np.roll(a[:, :3].sum(1), -33))
    with pytest.raises(Hazard, match="global-race"):
        launch(ptx.replace("used_bytes_mask", "other"), 1, 64, a + 1)


def test_first_values_and_a_variable_of_another_module():
    before = ".global .u32 own = WARP_SZ; .extern .global .u32 other;"
    body = "ld.global.u32 x, [NAME]; st.global.u32 [p], x;"
    launch(module(body.replace("NAME", "own"), before), 1, 1, a := np.zeros(1, np.int32))
    assert a[0] == 32
    with pytest.raises(Hazard, match="byte 0 of other, which has 0"):
        launch(module(body.replace("NAME", "other"), before), 1, 1, a)


def test_a_barrier_is_the_same_with_and_without_cta():
    body = """setp.lt.u32 q, i, 16; @q bra other; barrier.sync 0; bra end;
        other: barrier.cta.sync 0; end: st.global.u32 [at], i;"""
    launch(module(body), 1, 64, a := np.zeros(64, np.int32))
    np.testing.assert_array_equal(a, EACH)


def test_a_grid_can_count_clusters():
    head = "__block_size__((4, 1, 1), (2, 1, 1))"
    source = f'extern "C" __global__ void {head} k(int* a) {{ a[blockIdx.x] = gridDim.x; }}'
    launch(cpp(source), 4, 4, a := np.zeros(8, np.int32))
    assert a.tolist() == [8] * 8


def test_scalars_and_a_null_pointer():
    parameters = "double* a, int* none, signed char c, unsigned long long n, float f, double d"
    body = "if (!i) { a[0] = !none; a[1] = c; a[2] = n >> 40; a[3] = f; a[4] = d; }"
    a = np.zeros(5)
    launch(kernel(parameters, body), 1, 1, a, None, -3, 2**63, 0.1, np.float64(0.1))
    assert a.tolist() == [1, -3, 2**23, np.float32(0.1), 0.1]


def test_a_tuple_is_a_struct_and_a_list_is_a_table():
    before = """struct Part { const short* x; char by; };
        struct All { char first; Part own; const Part* others; double* out; float last; };"""
    body = """const Part& p = i < 2 ? all.others[i] : all.own;
        all.out[i] = all.first + p.x[1] * p.by + all.last;"""
    xs, out = np.int16([[0, 10], [0, 20], [0, 30]]), np.zeros(3)
    own, *others = [(x, np.int8(by)) for x, by in zip(xs, (2, 3, -4), strict=True)]
    struct = np.int8(1), own, others, out, np.float32(0.5)
    launch(kernel("All all", body, before), 1, 3, struct)
    assert out.tolist() == [61.5, -118.5, 21.5]
    with pytest.raises(PtxError, match=r"48 bytes .* which has 40"):
        launch(kernel("All all", body, before), 1, 3, struct[:-1])


def test_a_gap_that_a_tuple_does_not_show_must_be_given():
    ptx = kernel("P p, float* a", "a[i] = p.v.x;", "struct P { int n; float4 v; };")
    vector, a = tuple(np.float32([1, 2, 3, 4])), np.zeros(1, np.float32)
    with pytest.raises(PtxError, match=r"32 bytes .* which has 20.*bytes\(n\)"):
        launch(ptx, 1, 1, (np.int32(5), vector), a)
    launch(ptx, 1, 1, (np.int32(5), bytes(12), vector), a)
    assert a[0] == 1


@pytest.mark.parametrize("alignment", [64, 128])
def test_a_tensor_map_is_aligned_as_its_struct_is(alignment):
    before = f"struct P {{ int first; alignas({alignment}) char map[128]; int last; }};"
    a = np.zeros(4, np.int32)
    struct = np.int32(5), tensor_map(a, (4,)), np.int32(7)
    launch(kernel("P p, int* a", "a[i] = p.first * p.last;", before), 1, 1, struct, a)
    assert a[0] == 35


@pytest.mark.parametrize("given", [None, np.ones(1), np.array(1.0), [np.float64(1)]])
def test_a_pointer_is_no_double(given):
    with pytest.raises(PtxError, match="8 bytes of f64, and cannot take"):
        launch(module("").replace(".u64 a", ".f64 a"), 1, 1, given)


def test_a_list_that_holds_itself_is_refused():
    items = []
    items.append(items)
    with pytest.raises(PtxError, match="argument 0 holds itself"):
        launch(module(""), 1, 1, items)


def test_a_failed_assertion_gives_its_text():
    ptx = kernel("int* a", "assert(a[i] < 40); a[i] += 1;")
    launch(ptx, 1, 32, a := EACH.astype(np.int32))
    np.testing.assert_array_equal(a[:32], EACH[:32] + 1)
    with pytest.raises(Hazard, match=r"trap: thread 40 .* the assertion 'a\[i\] < 40'"):
        launch(ptx, 1, 64, a)


def test_printf_writes_as_c_does(capsys):
    body = r"""
        const char* names[] = {"even", "odd"};
        a[i] = printf("%2d|%-5s|%lld|%c|%6.2f|%#x|%hhd|%p|%u%%\n", i - 1, names[i % 2],
                      (i - 1ll) << 40, 'a' + i, i / 4.f, 255, 255, (void*)32, -1);"""
    launch(kernel("int* a", body), 1, 2, a := np.zeros(2, np.int32))
    assert a.tolist() == [9, 9]
    assert capsys.readouterr().out.splitlines() == [
        "-1|even |-1099511627776|a|  0.00|0xff|-1|0x20|4294967295%",
        " 0|odd  |0|b|  0.25|0xff|-1|0x20|4294967295%",
    ]


def test_each_thread_prints_its_own_string(capsys):
    body = r"""char s[3] = {char('a' + i), char(i ? '!' : 0), 0}; printf("%s ", s);"""
    launch(kernel("", body), 1, 3)
    assert capsys.readouterr().out == "a b! c! "


def test_printf_comes_out_once_and_before_a_hazard(capsys):
    body = r'__shared__ int s[2]; s[0] = 1; printf("here\n"); a[i] = s[a[1]];'
    with pytest.raises(Hazard, match="uninitialized"):
        launch(kernel("int* a", body), 1, 1, np.ones(2, np.int32))
    assert capsys.readouterr().out == "here\n"


def test_a_hazard_names_the_call_that_it_was_inlined_at():
    before = """__device__ void put(int* p) { *p = 1; }
        __device__ void mark(int* p) { put(p); }"""
    ptx = kernel("int* a", "mark(a + i);\nmark(a + i + 8);\nmark(a + i + 16);", before, "-lineinfo")
    for size, line in (0, 4), (8, 5), (16, 6):
        with pytest.raises(Hazard, match=rf"kernel.cu:1, called from \S*kernel.cu:{line}\)"):
            launch(ptx, 1, 1, np.zeros(size, np.int32))


def test_a_constant_table_does_not_run_into_the_next():
    before = "__constant__ int one[4] = {1, 2, 3, 4}, two[4] = {50, 60, 70, 80};"
    ptx, a = kernel("int* a", "a[i] = one[i] + two[i % 4];", before), np.zeros(8, np.int32)
    launch(ptx, 1, 4, a)
    assert a[:4].tolist() == [51, 62, 73, 84]
    with pytest.raises(Hazard, match=r"thread 4 .*byte 16 of one, which has 16"):
        launch(ptx, 1, 5, a)


def test_dynamic_shared_memory_has_the_size_of_the_launch():
    body = "extern __shared__ int s[]; s[i] = i; __syncthreads(); a[i] = s[63 - i];"
    ptx, a = kernel("int* a", body), np.zeros(64, np.int32)
    launch(ptx, 1, 64, a, shared_bytes=256)
    np.testing.assert_array_equal(a, 63 - EACH)
    with pytest.raises(Hazard, match=r"out-of-bounds: thread 63 .*shared_bytes"):
        launch(ptx, 1, 64, a, shared_bytes=252)


@pytest.mark.parametrize("seed", [0, 1, 2])
def test_atomics_take_turns(seed):
    body = """
        int t = blockIdx.x * 64 + i;
        found[t] = atomicAdd(a, 1);
        atomicMax(a + 1, t * 7 % 100); atomicXor(a + 2, t * t); atomicInc((unsigned*)a + 3, 49);
        found[192 + t] = atomicExch(a + 4, t + 1); found[384 + t] = !atomicCAS(a + 5, 0, t + 1);
        int old = a[6], seen;
        do { seen = old; old = atomicCAS(a + 6, seen, seen + t); } while (old != seen);
        atomicAdd(f + t % 5, 0.5f);"""
    a, found, f = np.zeros(7, np.int32), np.zeros((3, 192), np.int32), np.zeros(5, np.float32)
    launch(kernel("int* a, int* found, float* f", body), 3, 64, a, found, f, seed=seed)
    t = np.arange(192)
    assert a[:4].tolist() == [192, 99, np.bitwise_xor.reduce(t * t), 192 % 50]
    assert sorted(found[0]) == [*t] and sorted([*found[1], a[4]]) == [*t, 192]
    assert np.flatnonzero(found[2]).tolist() == [a[5] - 1] and a[6] == t.sum()
    np.testing.assert_array_equal(f, np.bincount(t % 5) / 2)


@pytest.mark.parametrize(
    ("old", "added"),
    [(2.0**-130, 2.0**-126), (2.0**-126, 2.0**-130), (3 * 2.0**-127, -(2.0**-126))],
)
def test_an_atomic_sum_flushes_subnormals_only_in_global_memory(old, added):
    body = """
        .shared .f32 s; .reg .f32 old, added; .reg .b64 generic;
        ld.global.v2.f32 {old, added}, [p]; red.add.f32 [p], added;
        st.shared.f32 [s], old; cvta.shared.u64 generic, s; red.add.f32 [generic], added;
        ld.shared.f32 old, [s]; st.global.f32 [p+4], old;"""

    def flushed(number):
        return number if abs(number) >= 2.0**-126 else 0

    launch(module(body), 1, 1, a := np.float32([old, added]))
    assert a.tolist() == [flushed(flushed(old) + flushed(added)), old + added]


@pytest.mark.parametrize("view", [slice(1, 3), slice(1, 2), slice(1, 8, 2), slice(0, 6, 2)])
def test_an_atomic_may_touch_the_whole_word_of_a_narrow_element(view):
    body = """unsigned long long at = (unsigned long long)(a + i * step);
        atomicOr((unsigned*)(at & ~3ull), 5 << at % 4 * 8);"""
    ptx, whole, expected = kernel("short* a, int step", body), *np.zeros((2, 8), np.int16)
    expected[view], step = 5, view.step or 1
    launch(ptx, 1, len(whole[view]), whole[view], step)
    np.testing.assert_array_equal(whole, expected)
    with pytest.raises(Hazard, match="out-of-bounds"):
        launch(ptx, 1, len(whole[view]) + 2, whole[view], step)


@pytest.mark.parametrize("seed", [0, 1])
def test_a_barrier_of_the_grid_works_across_batches(seed):
    body = """
        if (!i) { a[1 + blockIdx.x] = blockIdx.x; __threadfence(); atomicAdd(a, 1);
                  while (atomicAdd(a, 0) < gridDim.x); __threadfence(); }
        __syncthreads();
        if (i == 5) a[100 + blockIdx.x] = a[gridDim.x - blockIdx.x];"""
    a = np.zeros(170, np.int32)
    launch(kernel("int* a", body), 70, 1024, a, seed=seed)
    np.testing.assert_array_equal(a[100:], np.arange(70)[::-1])


@pytest.mark.parametrize("seed", [0, 1])
def test_barriers_count_votes_and_let_exited_threads_be(seed):
    body = """
        if (i >= 70) return;
        a[i] = __syncthreads_count(i % 3 == 0) + 100 * __syncthreads_and(i < 70)
             + 1000 * __syncthreads_or(i > 70);"""
    a = np.zeros(128, np.int32)
    launch(kernel("int* a", body), 1, 128, a, seed=seed)
    assert a.tolist() == [124] * 70 + [0] * 58


COPY = "int* a, int* b, int step", "b[i * step] = a[i] + 1;"


def test_views_of_one_array_alias_and_nothing_between_their_elements_is_touched():
    whole = np.arange(256, dtype=np.int32)
    launch(kernel(*COPY), 1, 64, whole[:64], whole[255:127:-2], -2)
    np.testing.assert_array_equal(whole[255:127:-2], EACH + 1)
    np.testing.assert_array_equal(whole[254:127:-2], 254 - 2 * EACH)
    with pytest.raises(Hazard, match="between its elements"):
        launch(kernel(*COPY), 1, 64, whole[:64], whole[128::2], 1)
    with pytest.raises(Hazard, match="global-race"):
        launch(kernel(*COPY), 1, 64, whole, whole[2:], 1)


@pytest.mark.parametrize("step", [2, -1, 1 << 24])
def test_no_kernel_reaches_the_host_s_memory_beside_its_array(step):
    whole = np.zeros(1024, np.int32)
    with pytest.raises(Hazard, match=r"out-of-bounds.*argument 1"):
        launch(kernel(*COPY), 1, 64, np.ones(64, np.int32), whole[512:576], step)
    assert not whole.any()


def test_a_host_s_own_address_leads_nowhere():
    a = np.zeros(64, np.int32)
    with pytest.raises(Hazard, match="in no array"):
        launch(kernel(*COPY), 1, 64, a, a.ctypes.data, 1)


def test_an_address_from_an_earlier_launch_names_no_other_array():
    save = kernel("unsigned long long *a", "a[i] = (unsigned long long)(a + 1);")
    follow = kernel("unsigned long long *a", "*(unsigned long long *)a[i] = 7;")
    first = np.zeros(2, np.uint64)
    launch(save, 1, 1, first)
    second = first.copy()
    with pytest.raises(Hazard) as raised:
        launch(follow, 1, 1, second)
    assert raised.value.kind == "out-of-bounds" and second[1] == 0
    launch(follow, 1, 1, first)
    assert first[1] == 7


def test_a_read_only_array_is_not_written():
    frozen = np.frombuffer(bytes(256), np.int32)
    with pytest.raises(Hazard, match="read-only"):
        launch(kernel(*COPY), 1, 64, frozen, frozen, 1)


def test_a_slice_is_as_misaligned_as_on_a_device():
    ptx = module("ld.global.v2.u32 {i, x}, [p];")
    launch(ptx, 1, 1, np.zeros(8, np.int32)[2:])
    with pytest.raises(Hazard, match="misaligned"):
        launch(ptx, 1, 1, np.zeros(8, np.int32)[1:])


def test_an_endless_loop_is_an_error():
    a = np.zeros(64, np.int32)
    polls = "ld.volatile.global.u32 x, [at]; setp.eq.u32 q, x, 0; @q bra again;"
    for rest in "bra again;", "add.u32 i, i, 1; bra again;", f"add.u32 i, i, 1; {polls}":
        with pytest.raises(Hazard, match=r"deadlock: .* never ends"):
            launch(module(f"again: {rest} st.global.u32 [at], i;"), 1, 64, a, steps=20_000)
    body = "again: add.u32 i, i, 64; setp.ne.u32 q, i, 1; @q bra again;"
    with pytest.raises(LimitError, match=r"still in a loop after 5000 steps \(bra at line 8"):
        launch(module(body), 1, 64, a, steps=5000)


@pytest.mark.parametrize(
    "body",
    [
        # The count reaches the test only in the next turn, through a carry, or through an index.
        "mov.u32 x, 0; again: setp.lt.u32 q, x, 2; shr.u32 x, i, 12; add.u32 i, i, 1;@q bra again;",
        "mov.u32 x, 0; again: add.cc.u32 i, i, 1 << 19; addc.u32 x, x, 0; setp.lt.u32 q, x, 1;"
        "@q bra again;",
        "ways: .branchtargets again, end; again: add.u32 i, i, 1; shr.u32 x, i, 13;"
        "brx.idx x, ways; end:",
        # One warp spins with a barrier in its loop, and the other comes to it five times.
        "setp.lt.u32 q, i, 32; @q bra again;" + "bar.sync 0;" * 5 + "st.volatile.global.u32 [p], 7;"
        "ret; again: bar.sync 0; ld.volatile.global.u32 x, [p]; setp.eq.u32 q, x, 0; @q bra again;",
    ],
)
def test_a_loop_whose_test_changes_late_is_not_endless(body):
    a = np.zeros(64, np.int32)
    launch(module(f"{body} st.volatile.global.u32 [p], 7;"), 1, 64, a)
    assert a[0] == 7


@pytest.mark.parametrize("directives", [".maxntid 384 .minnctapersm 1", ".maxnreg 168"])
@pytest.mark.parametrize("seed", range(3))
def test_warpgroups_share_the_registers_that_ptxas_gives_their_block(directives, seed):
    def ptx(fewer, more):
        body = f"""setp.lt.u32 q, i, 128; @q setmaxnreg.dec.sync.aligned.u32 {fewer};
            @!q setmaxnreg.inc.sync.aligned.u32 {more}; bar.sync 0; st.global.u32 [at], i;"""
        return module(body).replace(".u64 a)", f".u64 a) {directives}")

    assert "Used 168 registers" in run_ptxas(ptx(40, 232), "sm_90a", "-v")[1]
    a = np.zeros(384, np.int32)
    for counts in (40, 232), (24, 240):
        launch(ptx(*counts), 1, 384, a, seed=seed)
    assert a.tolist() == list(range(384))
    with pytest.raises(Hazard, match=r"^deadlock.*240 registers, 2048 too many.*the 168 of"):
        launch(ptx(40, 240), 1, 384, a, seed=seed)


@pytest.mark.parametrize("seed", range(3))
def test_no_seed_needs_more_steps(seed):
    body = """mov.u32 x, 0; again: add.u32 x, x, 1; setp.lt.u32 q, x, 100; @q bra again;
        st.global.u32 [at], x;"""
    a = np.zeros(1024, np.int32)
    launch(module(body), 1, 1024, a, steps=320, seed=seed)
    assert (a == 100).all()


def test_a_long_loop_is_not_taken_for_an_endless_one():
    body = """mov.u32 i, 0;
        again: ld.volatile.global.u32 x, [at]; add.u32 i, i, x; setp.lt.u32 q, i, 3000;
        @q bra again; st.global.u32 [at], i;"""
    a = np.ones(64, np.int32)
    launch(module(body), 1, 64, a)
    assert (a == 3000).all()


@pytest.mark.parametrize(
    ("ptx", "message"),
    [
        (b"", "a module is PTX text"),
        ("", "has no .entry"),
        ("add.s32 a, b, c;", "line 1, column 1: expected a module's directive"),
        (module("")[:-1], "never closed"),
        (
            module("addd.s32 x, x, 1;"),
            r"line 8, column 5: unknown instruction addd.s32; did you mean add",
        ),
        (module("add.s32 x, y, 1;"), "line 8, column 16: y is not declared"),
        (module("add.s32 x, p, 1;"), "line 8.* it takes s32, but p is b64"),
        (module("add.s32 x, x, 1"), "missing semicolon"),
        (module("bra nowhere;"), "nowhere is not declared"),
        (module("@x ret;"), "a guard is a predicate"),
        (module("@x call f, ();", ".func f { ret; }"), "a guard is a predicate"),
        (module("call f, (x);", ".func f(.param .b32 n) { ret; }"), "line 8.* a .param, but not x"),
        (module("call f, (1);", ".func f(.param .b32 n) { ret; }"), "then its .param arguments"),
        (module("mov.u64 p, g;", ".global .f32 g = 1;"), "the integer 1 is not a f32"),
        (module(".shared .b9 s;"), "line 8.*unknown type"),
        (module("", ".shared .b8 s[99999999999];"), "a variable has at most"),
        (module("", ".shared .align .b32 s;"), ".align takes a power of two"),
        (module("", ".global .align 999999999999 .b32 g;"), ".align takes a power of two"),
        (module("").replace(".param .u64", ".global .u64"), "each parameter of k is a .param"),
        (module(".shared .b8 s[99999999]; mov.u32 x, s;"), "bytes of shared memory"),
        (module(".local .b8 l[199999999]; mov.u64 p, l;"), "bytes of local memory"),
        (module("") + module("").replace(" k(", " other("), "has k and other; name one"),
        (module("") + module(""), "k is defined twice"),
        (module("").replace("size 64", "size 32"), "only .address_size 64"),
    ],
)
def test_bad_ptx_is_refused(ptx, message):
    with pytest.raises(PtxError, match=message):
        launch(ptx, 1, 1, None)


def test_calls_that_nest_too_deeply_are_refused():
    calls = "".join(f".func f{n} {{ call f{n - 1}; }}\n" for n in range(1, 2000))
    with pytest.raises(LimitError, match="nest too deeply"):
        launch(module("call f1999;", ".func f0 { ret; }\n" + calls), 1, 1, None)


def test_a_module_as_windows_saves_it():
    a = np.zeros(64, np.int32)
    launch("\ufeff" + module("st.global.u32 [at], i; // Stores.").replace("\n", "\r\n"), 1, 64, a)
    np.testing.assert_array_equal(a, EACH)


@pytest.mark.parametrize(
    ("body", "before", "lacked"),
    [
        ("multimem.st.global.b32 [at], i;", "", "multimem.st.global.b32 at line 8"),
        ("mov.u32 x, %pm0;", "", "%pm0"),
        ("alloca.u64 at, 8;", "", "alloca.u64 at line 8"),
        ("call f;", ".func f { call f; }", "a recursive call of f"),
        ("call f, ();", ".extern .func f();", "an external call of f"),
    ],
)
def test_what_is_not_modelled_says_so(body, before, lacked):
    with pytest.raises(NotModelledError, match=lacked):
        launch(module(body, before), 1, 1, np.zeros(1, np.int32))


A = np.zeros(64, np.int32)


@pytest.mark.parametrize(
    ("sizes", "args", "options", "message"),
    [
        ((1, 64), (A, A), {}, "k has 3 parameters, but 2 are given"),
        ((1, 64), (A, A, A), {}, "argument 2 .* 4 bytes of u32, and cannot take an array"),
        ((1, 64), (A, A, 1.5), {}, "argument 2 .* the float 1.5 is not a u32"),
        ((1, 64), (A, A, np.float32(1)), {}, "argument 2 .* the float 1.0 is not a u32"),
        ((1, 64), (A, A, 2**32), {}, "does not fit in 32 bits"),
        ((1, 64), (A, [1], 1), {}, "argument 1 .* cannot take 1; .* tuple for a struct"),
        ((1, 64), (A, A.astype(object), 1), {}, "argument 1 holds Python objects"),
        ((1, 64), (A, A.astype(">i4"), 1), {}, "argument 1 is big-endian"),
        ((1, (1, 1, 65)), (A, A, 1), {}, "a block's z is at most 64"),
        (((1, 65536), 1), (A, A, 1), {}, "y and z are at most 65535"),
        ((0, 64), (A, A, 1), {}, "grid is one to three whole numbers"),
        ((1, (64, 64)), (A, A, 1), {}, "at most 1024 threads"),
        ((2**31, 64), (A, A, 1), {}, "at most .* threads"),
        ((3, 64), (A, A, 1), {"cluster": 2}, "divides the grid"),
        ((1, 64), (A, A, 1), {"kernel": "kk"}, "no kernel kk, but k; did you mean k"),
        ((1, 64), (A, A, 1), {"seed": -1}, "seed is a whole number"),
        ((1, 64), (A, A, 1), {"shared_bytes": 2**40}, "bytes of shared memory"),
        ((1, 64), (A, A, 1), {"ignore": "race"}, "ignore is a set of 'race'"),
    ],
)
def test_wrong_arguments_are_refused(sizes, args, options, message):
    with pytest.raises(PtxError, match=message):
        launch(kernel(*COPY), *sizes, *args, **options)


def test_the_rest_of_the_package_does_not_load_the_simulator():
    code = "import sys, ptxasm, ptxasm.cli, ptxasm.hosts.cuda; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"ptxasm.sim", "numpy", "ml_dtypes"} & set(loaded)
