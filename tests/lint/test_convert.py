"""`ptxasm import`: what it prints is run, and compared with the statement that it came from."""

import json
import re

import numpy as np
import pytest

import ptxasm
from ptxasm.cli import main
from ptxasm.sim import evaluate
from tests.lint.running import SAMPLES, saved


def imported(tmp_path, capsys, name, code):
    assert main(["import", "--json", str(saved(tmp_path, name, code))]) == 0
    (call,) = json.loads(capsys.readouterr().out)
    assert call["error"] is None
    return call["text"], eval(call["code"], {"ptxasm": ptxasm})


@pytest.mark.parametrize(
    ("name", "code"),
    [
        ("a.cu", 'asm("sub.s32 %0, %2, %1;" : "=r"(d) : "r"((int)a), "r"(static_cast<int>(b)));'),
        ("a.cu", 'asm("sub.s32 %0, %2, %1;" : "=r"(a) : "r"(a), "r"(f(b)), "r"(unused));'),
        ("a.py", 'd = tl.inline_asm_elementwise("sub.s32 $0, $2, $1;", "=r,r,r", [a.to(tl.int32), b], t, 1, 1)'),
        ("a.py", 'llvm.inline_asm(t, [Int32(a).ir_value(loc=loc), cutlass.Int32(b)], "sub.s32 $0, $0, $1;", "=r,r,0")'),
        ("a.py", 'inline_ptx("sub.s32 {$w0}, {$r1}, {$r0};", write_only_types=[t], read_only_args=[a, b])'),
        ("a.ll", 'define i32 @f(i32 %a, i32 %b) {\n%d = call i32 asm "sub.s32 $0, $2, $1;", "=r,r,r"(i32 %a, i32 %b)\nret i32 %d }'),
    ],
)  # fmt: skip
def test_names_and_order_are_the_sources(tmp_path, capsys, name, code):
    _, snippet = imported(tmp_path, capsys, name, code)
    assert snippet.parameters == ("a", "b")
    assert evaluate(snippet, np.int32([3]), np.int32([10])) == [7]


@pytest.mark.parametrize(
    ("code", "text"),
    [
        ('asm("ld.shared.v2.f32 {%0, %1}, [%2+%3];" : "=f"(v[0]), "=f"(v[1]) : "r"(s->p), "n"(N));',
         "ld.shared.v2.f32 {v...}, [s_p+N];"),
        ('asm("add.f32 %0, %1, %2;" : "=f"(d) : "f"(v[1]), "f"(v[3]));', "add.f32 d, v1, v3;"),
        ('asm("{.reg .b32 t; mov.b32 t, %1; not.b32 %0, t;}" : "=r"(in) : "r"(t));',
         ".reg .b32 t; mov.b32 t, t_; not.b32 in_, t;"),
        ('asm("ld.shared.u32 %0, [tile+%1]; // \\"\\\\" : "=r"(x) : "n"(8));', "ld.shared.u32 x, [&tile+8];"),
        ('asm("{.reg .b8 x, y; cvt.u8.u32 x, %1; mov.b16 %0, {x, y};}" : "=h"(d) : "r"(a));',
         ".reg .b8 x, y; cvt.u8.u32 x, a; mov.b16 d, {x, any_bits};"),
        ('asm volatile("" : "+f"(a[0]), "+f"(a[1]) :: "memory");', ".keep {a...};"),
        ('asm volatile("st.global.b32 [%2], {%0};" : "+r"(a[0]), "+r"(a[1]) : "l"(p));',
         "st.global.b32 [p], {a[0]};\n.keep {a[1]};"),
        (r'asm("not.b32\40%0,\040%1\73\xa" : "=r"(d) : "r"(a));', "not.b32 d, a;"),
    ],
)  # fmt: skip
def test_the_text(tmp_path, capsys, code, text):
    assert imported(tmp_path, capsys, "a.cu", code)[0] == text


def test_a_dummy_result_is_left_out(tmp_path, capsys):
    code = 'tl.inline_asm_elementwise("st.global.u32 [$2], $1;", "=r,r,l", [x, p], t, False, 1)'
    _, snippet = imported(tmp_path, capsys, "a.py", code)
    assert (snippet.parameters, snippet.results) == (("x", "p"), ())


@pytest.mark.parametrize("suffix", ["cu", "ll", "py"])
def test_each_printed_call_can_be_pasted(capsys, suffix):
    assert main(["import", str(SAMPLES / f"kernels.{suffix}")]) == 0
    calls = re.findall(r"^ptxasm\.asm\(.*?\)\n\n", capsys.readouterr().out, re.M | re.S)
    assert [type(eval(call, {"ptxasm": ptxasm})) for call in calls] == [ptxasm.Asm] * 3
