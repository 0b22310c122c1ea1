"""What `bind` makes of a Numba kernel's values, without a GPU."""

import pickle
import re
import subprocess
import sys

import numpy as np
import pytest
from numba import cuda
from numba.cuda import types
from numba.cuda.core.errors import NumbaError, TypingError

import ptxasm
from ptxasm import PtxError
from ptxasm.errors import TargetError
from ptxasm.hosts.numba import bind
from ptxasm.ops import wgmma
from tests.hosts.forms import MAIN_TARGETS
from tests.hosts.numba_kernels import SIGNATURE, kernel_of, ptx_of
from tools import sass

init = bind("@leader mbarrier.init.shared.b64 [bar], count;")
store = bind("st.shared.u32 [a], x;")
load = bind("ld.global.u32 x, [a];")
subtract = bind("sub.s32 d, a, b;")


def assembled(body, target="sm_90a", **names):
    ptx = ptx_of(body, target, **names)
    sass.assemble(ptx)
    return ptx


@pytest.mark.parametrize("target", MAIN_TARGETS)
class TestFaults:
    def test_stale_load(self, target):
        ptx = assembled("x = load(u); u[i] = 5; f[0] = x + load(u)", target, load=load)
        assert re.findall(r"(ld|st)\.global", ptx) == ["ld", "st", "ld", "st"]

    def test_copied_barrier(self, target):
        body = "c = u[0] > 0\nif c: f[i] = 1\nmeet()\nif c: u[i] = 2"
        assert assembled(body, target, meet=bind("bar.sync 0;")).count("bar.sync") == 1

    def test_an_atomic_runs_once_even_if_its_result_is_unused(self, target):
        ptx = assembled("add(u, 1)", target, add=bind("atom.global.add.u32 x, [a], n;"))
        assert ptx.count("atom.global.add") == 1

    def test_early_clobber(self, target):
        add = bind("add.s32 x, x, 1; add.s32 x, x, y;")
        ptx = assembled("y = u[i]; u[i] = add(y, y)", target, add=add)
        ((x, y),) = re.findall(r"add\.s32 (%r\d+), \1, (%r\d+);\s*// end", ptx)
        assert x != y

    def test_used_twice(self, target):
        down = bind("{ .reg .pred p; L: sub.s32 n, n, 3; setp.gt.s32 p, n, 0; @p bra L; }")
        assert assembled("u[0] = down(u[0]) + down(u[1])", target, down=down).count("sub.s32") == 2


def test_pure_asm_is_merged_and_a_clock_is_not():
    body = "u[0] = lane(); u[1] = clock(); u[2] = lane(); u[3] = clock()"
    ptx = ptx_of(body, lane=bind("mov.u32 d, %laneid;"), clock=bind("mov.u32 d, %clock;"))
    assert (ptx.count("%laneid"), ptx.count("%clock")) == (1, 2)


def test_literals_and_constants_become_immediates_in_order_or_by_name():
    body = """
        u[0] = sub(1, N); u[1] = sub(a=3, b=4); u[2] = sub(b=3, a=4); u[3] = sub(5, b=-6)
        u[4] = sub(*PAIR)
    """
    ptx = ptx_of(body, sub=subtract, N=2, PAIR=(7, 8))
    assert re.findall(r"sub\.s32 %r\d+, (.*);", ptx) == ["1, 2", "3, 4", "4, 3", "5, -6", "7, 8"]


def test_a_loop_counter_is_not_taken_for_its_first_value():
    ptx = ptx_of("n = 0\nwhile n < u[0]:\n  init(s, n, True)\n  n += 1", init=init)
    assert re.search(r"^\s*mbarrier\.init\.shared\.b64 \[%r\d+\], %r\d+;", ptx, re.MULTILINE)


def test_addresses_are_converted_to_the_slot_and_integers_are_not():
    body = """
        store(s[2:], 1); store(address_of(s, "shared") + 16, 2); store(np.uint32(i), 3)
        anywhere(s, 4); anywhere(u, 5)
    """
    ptx = ptx_of(body, store=store, anywhere=bind("st.u32 [a], x;"))
    (base,) = re.findall(r"mov\.u\d+\s+(%\w+), \w*smem", ptx)
    at = dict(pair[::-1] for pair in re.findall(r"st(?:\.shared)?\.u32 \[(%\w+)\], (\d)", ptx))
    assert re.search(rf"(%\w+), {base}, 8;\s+cvt\.u32\.u64\s+{at['1']}, \1;", ptx)
    assert re.search(rf"cvt\.u32\.u64\s+(%\w+), {base};\s+add\.s32\s+{at['2']}, \1, 16;", ptx)
    assert re.search(rf"mov\.u32\s+{at['3']}, %tid", ptx)
    assert re.search(rf"cvta\.shared\.u64\s+{at['4']},", ptx)
    assert re.search(rf"ld\.param\.u64\s+{at['5']},", ptx)


def test_a_pointer_is_an_address():
    def function(pointer):
        store(pointer, 1)

    ptx, _ = cuda.compile_ptx(function, (types.CPointer(types.uint32),), device=True, cc=(9, 0))
    assert "cvta.to.shared" in ptx


def test_results_have_the_types_and_the_order_of_the_snippet():
    several = bind(
        "mov.b64 {v...}, x; setp.eq.u64 p, x, 0; cvt.rn.f16.f32 h, y; cvt.rn.bf16.f32 b, y;"
        "cvt.rzi.s8.f32 n, y; mov.b128 q, {x, x};"
    )
    expected = [
        types.boolean, types.float16, types.bfloat16, types.int8, types.UniTuple(types.int64, 2),
    ]  # fmt: skip

    def function(x, y):
        return several(x, y)

    _, found = cuda.compile_ptx(function, (types.int64, types.float64), device=True, cc=(9, 0))
    assert isinstance(found[0], types.UniTuple)
    assert list(found[1:]) == expected


def test_128_accumulators_stay_in_registers_through_a_loop():
    b = ptxasm.Builder()
    acc = b.output("acc", ptxasm.f32, 128)
    b.emit("wgmma.fence.sync.aligned;")
    mma = wgmma.MmaAsync(n=256, dtype="f32", atype="f16", btype="f16")
    descriptor = b.input("descriptor", ptxasm.b64)
    for _ in range(2):
        b.emit(mma(acc, descriptor, descriptor, True))
    b.emit("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;")
    body = "acc = zeros(128)\nfor k in range(u[0]): acc = step(acc, l[0])\nf[i] = acc[0] + acc[127]"
    ptx = ptx_of(body, step=bind(b.build()))
    cubin, log = sass.run_ptxas(ptx, "sm_90a")
    code = "\n".join(sass.instructions(cubin))
    assert ".local" not in ptx
    assert "HGMMA" in code
    assert not re.search(r"\b(LDL|STL)\b", code)
    assert "serialized" not in log


def test_zeros_are_opaque():
    ptx = ptx_of(
        "z = zeros(2, np.uint32); u[0] = z[0] ^ z[1]; d[0] = zeros(1, dtype=np.float64)[0]"
    )
    assert "xor" in ptx
    assert re.search(r"mov\.b64 %fd\d+, 0;", ptx)


@pytest.mark.parametrize(
    ("text", "call", "message"),
    [
        (init, "(s, 0, True)", "operand count .* 1 to 1048575, not 0"),
        (init, "(s, 1.0, True)", "operand count.* the float 1.0 is not a u32"),
        (init, "(s, 1, f[0])", "operand leader: it takes pred, not f32"),
        (init, "(s, (1, 2), True)", "operand count: it takes one u32, not a tuple"),
        (init, "(s, 1)", "leader is missing"),
        (init, "(s, 1, True, 4)", "but 4 are given"),
        (init, "(s, 1, leeder=True)", "did you mean leader"),
        (init, "(None, 1, True)", "operand bar: no PTX register holds none"),
        (store, "(u, 1)", "operand a: it takes a shared::cta address, but this one is in global"),
        (store, "(x=1, a=u[i:][2:])", "operand a: .* is in global"),
        (store, "(cuda.local.array(4, np.uint32), 1)", "operand a: .* is in local"),
        (store, "(TABLE, 1)", "operand a: .* is in const"),
        (load, "(s[4:])", "operand a: it takes a global address, but this one is in shared"),
        (subtract, "(u, 1)", r"operand a: .* address_of\(array, space\)"),
        (subtract, "(1 << 32, 1)", "operand a.* does not fit in 32 bits"),
        ("add.f32 d, a, a;", "(i + 1)", "operand a: it takes f32, not s64"),
        ("add.f32 d, a, a;", "(u[0])", "operand a: it takes f32, not u32"),
        ("neg.bf16 d, a;", "(h[0])", "operand a: it takes bf16, not f16"),
        ("neg.f16x2 d, a;", "(f[0])", "operand a: it takes f16x2, not f32"),
        ("st.shared.b32 [a], x;", "(s, d[0])", "operand x: it takes b32, not f64"),
        (
            "st.shared.v2.u32 [a], {v...};",
            "(s, (1, 2, 3))",
            "operand v: .* 2 u32, not a tuple of 3",
        ),
        ("st.shared.v2.u16 [a], {v...};", "(s, (i, 70000))", "operand v.*: 70000 does not fit"),
        ("cp.async.wait_group n;", "(i)", "operand n: .* known when the kernel is compiled"),
        ("mov.b128 {a, b}, q;", "(d[0])", "operand q: .* two values of 64 bits"),
    ],
)
def test_a_refusal_names_the_operand_and_the_line(text, call, message):
    bound = bind(text) if isinstance(text, str) else text
    with pytest.raises(PtxError, match=message) as caught:
        ptx_of(f"bound{call}", bound=bound, TABLE=np.arange(4, dtype=np.uint32))
    assert isinstance(caught.value, TypingError)
    assert 'File "<string>", line 4' in str(caught.value)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("zeros(i)", "count is a literal"),
        ("zeros(0)", "count is a literal"),
        ("zeros(5000)", "at most 1024"),
        ("zeros(4, np.int8)", "dtype is float32, float64, int32 or uint32"),
        ("address_of(s)", "takes array and space"),
        ("address_of(s, 'sharde')", "space is the constant 'shared'"),
        ("address_of(s[0], 'shared')", "for an element, slice"),
        ("address_of(u, 'shared')", "is in global memory"),
    ],
)
def test_refusals_of_the_helpers(body, message):
    with pytest.raises(PtxError, match=message) as caught:
        ptx_of(body)
    assert isinstance(caught.value, NumbaError)
    assert re.search(r'<string>(", line | \()4', str(caught.value))


def test_an_array_that_may_be_shared_is_taken():
    assert "st.shared" in ptx_of("store(s if u[0] else u, 1)", store=store)


def test_the_target_is_checked():
    fence = bind(wgmma.Fence())
    with pytest.raises(TargetError, match="not available on sm_100a: it needs sm_90a"):
        ptx_of("fence()", "sm_100a", fence=fence)
    # This is what `@cuda.jit` shows on an H100, for which it then builds sm_90a.
    assert "wgmma.fence" in ptx_of("fence()", "sm_90", fence=fence)


@pytest.mark.parametrize("options", [{}, {"inline": "always"}])
def test_device_functions_take_shared_arrays_literals_and_bound_asm(options):
    @cuda.jit(device=True, **options)
    def start(barrier, count, then):
        init(barrier, count, True)
        then()

    ptx = assembled("start(s, 7, meet)", start=start, meet=bind("bar.sync 0;"))
    assert re.search(r"mbarrier\.init\.shared\.b64 \[%r\d+\], 7;.*bar\.sync", ptx, re.DOTALL)


@pytest.mark.filterwarnings("ignore:.*Could not find source")
@pytest.mark.parametrize("options", [{"lineinfo": True}, {"debug": True, "opt": False}])
def test_debug_builds(options):
    kernel = kernel_of("init(s, 3, i == 0); u[i] = sub(i, 1)", init=init, sub=subtract)
    assert "mbarrier.init" in cuda.compile_ptx(kernel, SIGNATURE, cc=(9, 0), **options)[0]


def test_a_call_from_python_is_refused():
    with pytest.raises(PtxError, match=r"inside a @cuda\.jit function"):
        subtract(1, 2)


def test_bound_asm_can_be_pickled():
    assert "sub.s32" in ptx_of("u[0] = sub(i, 1)", sub=pickle.loads(pickle.dumps(subtract)))


def test_a_missing_extra_says_how_to_install_it():
    code = "import sys; sys.modules['numba_cuda'] = None; import ptxasm.hosts.numba"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "pip install '.[numba]'" in done.stderr
