"""`device_function` through NVRTC."""

import re

import numpy as np
import pytest

import ptxasm
from ptxasm import PtxError
from ptxasm.hosts.cuda import device_function
from tests.hosts import forms
from tests.hosts.baselines import BASELINES, assert_no_longer
from tools.nvrtc import CompileError, compile_cpp
from tools.ptxas import program

_BY_SIZE = {1: "bool", 8: "char", 16: "short", 32: "int", 64: "long", 128: "uint4"}


def kernel_of(body, name="kernel"):
    """`body` sees the global arrays `u` and `f`, the shared array `s` and its thread `i`."""
    shared = "__shared__ __align__(128) unsigned s[256];" * bool(re.search(r"\bs\b", body))
    thread = "int i = threadIdx.x;" * bool(re.search(r"\bi\b", body))
    head = f'extern "C" __global__ void {name}(unsigned* u, float* f)'
    return f"{head} {{\n{shared}{thread}\n{body}\n}}\n"


def source_of(body, **snippets):
    return "".join(device_function(what, name) for name, what in snippets.items()) + kernel_of(body)


def ptx_of(body, target="sm_90a", **snippets):
    return compile_cpp(source_of(body, **snippets), target)[0]


def call_of(name, form):
    arguments = []
    for index, operand in enumerate(o for o in form.snippet.operands if o not in form.constants):
        type = operand.type
        if type.space not in (None, "tmem", "param") and operand.direction == "read":
            arguments.append("s" if type.space.startswith("shared") else "u")
            continue
        cpp = {"f32": "float", "f64": "double"}.get(type.name) or _BY_SIZE[type.bits]
        if type.kind == "int":
            cpp = f"{'signed' if type.name[0] == 's' else 'unsigned'} {cpp}"
            cpp += " long" * (type.bits == 64)
        cast = f"{cpp}(*)[{operand.count}]" if operand.count else f"{cpp}*"
        arguments.append(f"*({cast})(u + {256 * index})")
    constants = f"<{', '.join(map(str, form.constants.values()))}>" if form.constants else ""
    return f"{name}{constants}({', '.join(arguments)}); __threadfence();"


def check_forms(chosen, target):
    named = {f"form{index}": form for index, form in enumerate(chosen)}
    body = "\n".join(call_of(name, form) for name, form in named.items())
    source = source_of(body, **{name: form.snippet for name, form in named.items()})
    ptx, cubin = compile_cpp(source, target)
    assert [form.opcode for form in chosen if form.opcode not in ptx] == []
    assert cubin.startswith(b"\x7fELF")


@pytest.mark.parametrize("target", forms.by_target())
def test_a_form_of_every_family(target):
    check_forms(forms.by_target()[target], target)


def test_sass_is_no_longer_than_by_hand():
    source = "".join(
        device_function(case.text, name)
        + kernel_of(case.cpp.replace("bound", name), f"ours_{name}")
        + kernel_of(case.cpp_by_hand, f"by_hand_{name}")
        for name, case in BASELINES.items()
    )
    assert_no_longer(compile_cpp(source)[1])


@pytest.mark.parametrize("target", forms.MAIN_TARGETS)
class TestFaults:
    def test_stale_load(self, target):
        body = "unsigned x, y; load(x, u); u[i] = 5; load(y, u); f[0] = x + y;"
        ptx = ptx_of(body, target, load="ld.global.u32 x, [a];")
        assert re.findall(r"(ld|st)\.global", ptx) == ["ld", "st", "ld", "st"]

    def test_copied_barrier(self, target):
        body = "bool c = u[0]; if (c) f[i] = 1; meet(); if (c) u[i] = 2;"
        assert ptx_of(body, target, meet="bar.sync 0;").count("bar.sync") == 1

    def test_an_atomic_runs_once_even_if_its_result_is_unused(self, target):
        ptx = ptx_of("unsigned x; add(x, u, 1);", target, add="atom.global.add.u32 x, [a], n;")
        assert ptx.count("atom.global.add") == 1

    def test_early_clobber(self, target):
        body = "int y = u[i], x = y; add(x, y); u[i] = x;"
        ptx = ptx_of(body, target, add="add.s32 x, x, 1; add.s32 x, x, y;")
        ((x, y),) = re.findall(r"add\.s32 (%r\d+), \1, (%r\d+);\s*// end", ptx)
        assert x != y

    def test_used_twice(self, target):
        text = "{ .reg .pred p; L: sub.s32 n, n, 3; setp.gt.s32 p, n, 0; @p bra L; }"
        ptx = ptx_of("down(u[0]); down(u[1]);", target, down=text)
        assert ptx.count("sub.s32") == 2


def test_a_pointer_is_converted_and_an_integer_is_not():
    store = "st.shared.u32 [a], x;"
    assert "cvta.to.shared" in ptx_of("store(*(unsigned**)u, 1);", store=store)
    assert "cvta.to.shared" not in ptx_of("store(u[0], 1);", store=store)


def test_bits_pass_through_floats_and_halves_unconverted():
    body = """move(f[i], f[0]); move(((volatile float*)f)[1], 5);
        negate(((__half*)u)[0], ((__half*)u)[1]); both(((__half2*)u)[1], ((__half2*)u)[2]);"""
    source = source_of(body, move="mov.b32 d, a;", negate="neg.f16 d, a;", both="neg.f16x2 d, a;")
    headers = program("cuda_fp16.h", "nvidia-cuda-runtime").parent
    ptx, _ = compile_cpp("#include <cuda_fp16.h>\n" + source, "sm_90a", f"-I{headers}")
    assert ptx.count("neg.f16") == 2
    assert not re.search(r"cvt\.\S*f(16|32)", ptx)


@pytest.mark.parametrize(
    ("text", "call", "message"),
    [
        ("setmaxnreg.inc.sync.aligned.u32 n;", "bound<25>();", "n takes 24 to 256 in steps of 8"),
        ("cp.async.ca.shared.global [d], [a], n;", "bound<12>(s, u);", "n takes 4, 8 or 16"),
        ("st.shared.u32 [a+n], 1;", "bound<(1LL << 32)>(s);", "n takes -2147483648 to"),
        ("neg.f16x2 d, a;", "bound(u[0], f[0]);", "a is f16x2, so it takes an integer or struct"),
        ("red.global.max.s32 [a], x;", "bound(u, f[0]);", "x is s32, so it takes an integer"),
        ("add.f32 d, a, a;", "bound(f[0], u[0]);", "a is f32, so it takes f32"),
        ("@p st.global.u32 [a], 1;", "bound(u, f[0]);", "p is pred"),
        ("red.global.max.s32 [a], x;", "bound(f, 1);", "takes what a points to for s32"),
        ("ldmatrix.sync.aligned.m8n8.x1.b16 {d}, [a];", "bound(u[0], u[1]);", "a is generic_ptr"),
        ("mov.b32 d, a;", "bound(u[0], 1.0);", "a is b32"),
        ("mov.b64 d, a;", "bound(u[0], 1);", "d is b64"),
        ("add.u32 d, a, 1;", "bound(f[0], 1);", "d is u32, so it takes an integer of 32 bits"),
        ("st.shared.u32 [a], 1;", "bound(f[0]);", "a is shared_ptr, so it takes a pointer or"),
        (ptxasm.asm("st.shared.u32 [a], 1;", types={"a": "b64"}), "bound(s);", "a is b64"),
    ],
)
def test_refusals_name_the_operand(text, call, message):
    with pytest.raises(CompileError, match=message):
        ptx_of(call, bound=text)


def test_a_half_is_not_converted_to_an_integer():
    headers = program("cuda_fp16.h", "nvidia-cuda-runtime").parent
    source = source_of("store(u, __half(f[0]));", store="st.global.v2.u16 [a], {x, x};")
    with pytest.raises(CompileError, match="x is u16"):
        compile_cpp("#include <cuda_fp16.h>\n" + source, "sm_90a", f"-I{headers}")


def test_a_constant_of_an_empty_class_is_an_integer():
    body = "struct Three { __device__ operator int() const { return 3; } }; store(u, Three());"
    assert re.search(r"%r\d+, 3;", ptx_of(body, store="st.global.u32 [a], x;"))


@pytest.mark.parametrize("pointer", ["s", "s + i"])
def test_a_shared_array_in_a_global_slot_keeps_its_address_and_so_faults(pointer):
    assert "cvta.shared" in ptx_of(f"store({pointer}, 1);", store="st.global.u32 [a], x;")


@pytest.mark.parametrize(
    ("space", "pointer"), [("shared", "u"), ("shared", "l + i"), ("local", "s"), ("local", "u")]
)
def test_a_pointer_into_another_space_becomes_an_address_that_faults(space, pointer):
    body = f"{'unsigned l[4];' * ('l' in pointer)} store({pointer}, 1);"
    ptx = ptx_of(body, store=f"st.{space}.u32 [a], x;")
    assert str(0x7F000000) in ptx and "cvta.to" not in ptx


@pytest.mark.parametrize(
    "name", ["", "1st", "a b", "f(){}", "int", "é", "__x", "x\n", "a" * 256, 3]
)
def test_bad_names(name):
    with pytest.raises(PtxError, match="cannot be a function's name"):
        device_function("bar.sync 0;", name)


def test_operands_may_be_called_as_keywords_and_as_the_function():
    ptx = ptx_of("n<3>(u[0], u[1], u[2]);", n="lop3.b32 int, ptxasm, new, new, n;")
    assert re.search(r"lop3\.b32 %r\d+, %r\d+, (%r\d+), \1, 3;", ptx)


def test_old_and_new_cpp_standards():
    source = source_of("load(u[0], s);", load="ld.shared.b32 x, [a];")
    for standard in ("c++11", "c++20"):
        assert "ld.shared.b32" in compile_cpp(source, "sm_90a", f"-std={standard}")[0]


def test_results_agree_with_numpy(device):
    body = """
        store(s + i, u[i]); meet();
        unsigned x = 7; load(x, s + 31 - i, i % 2 == 0);
        unsigned sum = u[i]; twice(sum, sum);
        unsigned picked; choose<0xCA>(picked, u[i], 0xFF00, i);
        uint4 wide; pack(wide, (long long)u[i] << 32, i);
        u[32 + i] = x; u[64 + i] = sum; u[96 + i] = picked; u[128 + i] = wide.y + 2 * wide.z;
        count(u + 160, u[i]);
        swap(f[i], f[i]);
    """
    source = source_of(
        body,
        store="st.shared.u32 [a], x;",
        meet="bar.sync 0;",
        load="@p ld.shared.u32 x, [a];",
        twice="add.u32 x, x, 1; add.u32 x, x, y;",
        choose="lop3.b32 d, a, b, c, lut;",
        pack="mov.b128 q, {lo, hi};",
        count="red.global.add.u32 [a], n;",
        swap="shfl.sync.bfly.b32 d, a, 1, 31, -1;",
    )
    rng, lanes = np.random.default_rng(0), np.arange(32, dtype=np.uint32)
    given, floats = rng.integers(1 << 20, size=32, dtype=np.uint32), rng.random(32, np.float32)
    u, f = np.pad(given, (0, 129)), floats.copy()
    device.compiled(*compile_cpp(source, device.target), 32, u, f)
    expected = [
        given,
        np.where(lanes % 2 == 0, given[::-1], 7),
        2 * given + 1,
        given & 0xFF00 | ~given & lanes,
        given + 2 * lanes,
        [given.sum()],
    ]
    np.testing.assert_array_equal(u, np.concatenate(expected))
    np.testing.assert_array_equal(f, floats[lanes ^ 1])
