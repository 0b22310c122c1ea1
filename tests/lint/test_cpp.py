"""The reader of C++: macros, `#if`, asm for other processors, and what stands around a statement."""

import pytest

from tests.lint.running import checked, errors, kinds, saved, skipped

BAD = '"mov.b32 %0, %1;" : "=r"(x)'
MMA = (
    'asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%%0,%%1,%%2,%%3}, {%%4,%%5,%%6,%%7},'
    ' {%%8,%%9}, {%%0,%%1,%%2,%%3};" : "+f"(%s), "+f"(%s), "+f"(%s), "+f"(%s)'
    ' : "r"(%s), "r"(%s), "r"(%s), "r"(%s), "r"(%s), "r"(%s));'
)


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ('#define T ".b32"\nasm("mov" T " %0, 1;" : "=r"(x));', []),
        ('#define T ".b64"\nasm("mov" T " %0, 1;" : "=r"(x));', [(2, "width")]),
        ('#define T ".b64"\n#undef T\n#define T ".b32"\nasm("mov" T " %0, 1;" : "=r"(x));', []),
        ('#define S(x) #x\n#define X(x) S(x)\n#define N 3\nasm("mov.b32 %0, %" X(N) ";" : "=r"(x));',
         [(4, "index")]),
        ('#define TWO(a, i) "=r"(a[i]), "=r"(a[i + 1])\nasm("mov.b64 {%0,%1}, 0;" : TWO(v, 2));', []),
        ('#define C_u32 "r"\n#define C(t) C_##t\nasm("mov.b32 %0, 1;" : "=" C(u32)(x));', []),
        ('#define M(t, c) asm("mov." #t " %0, 1;" : "=" #c(x))\nM(b32, r);\nM(b64, l);', []),
        ('#define M(t, c) asm("mov." #t " %0, 1;" : "=" #c(x))\nM(b32, r);\nM(b64, r);', [(1, "width")]),
        ('#define M(t) asm("mov." #t " %0, 1;" : "=r"(x))\n#define N(t) M(t)\nN(b32);', []),
        (f"#define PTX(...) asm volatile(__VA_ARGS__)\nPTX({BAD}, \"=r\"(y) : \"r\"(z));",
         [(2, "unused-operand"), (2, "read-output")]),
        (f"#define ASM asm volatile\nASM({BAD});", [(2, "index")]),
        (f"#if 0\n#else\nasm({BAD});\n#endif", [(3, "index")]),
        (f"#if A\nasm({BAD});\n#elif B\nasm({BAD});\n#endif", [(2, "index"), (4, "index")]),
        ('asm(\n#if A\n"mov.b32 %0, 1;"\n#else\n"mov.b32 %0, %1;"\n#endif\n: "=r"(x));', [(5, "index")]),
        ('#ifdef A\nasm("mov.b32 %0, 1;"\n#else\nasm("mov.b32 %0, %1;"\n#endif\n: "=r"(x));', [(4, "index")]),
        ('#if defined(_WIN64) || defined(__LP64__)\n#define P "l"\n#else\n#define P "r"\n#endif\n'
         'asm("ld.global.nc.u32 %0, [%1];" : "=r"(x) : P(p));', []),
        # The same condition falls the same way, and two others may well belong together.
        ('#ifdef W\n#define T "b64"\n#else\n#define T "b32"\n#endif\nasm("mov." T " %0, 1;" :\n'
         '#if !defined(W)\n"=r"(x)\n#else\n"=l"(x)\n#endif\n);', []),
        ('#if W > 1\n#define T "b64"\n#else\n#define T "b32"\n#endif\nasm("mov." T " %0, 1;" :\n'
         '#if W < 2\n"=r"(x)\n#else\n"=l"(x)\n#endif\n);', []),
        (f'auto s = R"(__global__ void k() {{\nasm({BAD}); }})";', [(2, "index")]),
        ('asm(".reg .b32 shared_t;");\nasm("mov.b32 shared_t, 1;");', [(1, "unscoped"), (2, "not-checked")]),
    ],
)  # fmt: skip
def test_macros_and_conditions(tmp_path, code, expected):
    path = saved(tmp_path, "a.cu", code)
    assert (sorted(kinds(path)), skipped(path)) == (sorted(expected), [])


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        (f"#if 0\ndon't asm({BAD}\n#endif", "DISABLED"),
        (f"#if 1\n#else\nasm({BAD});\n#endif", "DISABLED"),
        (f"#if 0 && A\n#ifdef B\nasm({BAD});\n#endif\n#endif", "DISABLED"),
        ('asm("mov" ELSEWHERE " %0, 1;" : "=r"(x));', "MACRO"),
        ('#define A B\n#define B A\nasm(A);', "MACRO"),
        ('#define F(x) F\n#define G(x) G(x) G(x)\nasm(F(1)(2) G(1));', "MACRO"),
        ("#define A0 \"x\"\n" + "".join(f"#define A{n + 1} A{n} A{n}\n" for n in range(40)) + "asm(A40);", "MACRO"),
        ('#define OPEN asm("trap;"', "MACRO"),
        ('asm("fadd.s f0, f0, f1");', "FOREIGN"),
        ('asm("fadd.s %0, %1, %2;" : "=f"(a) : "f"(b), "f"(c));', "FOREIGN"),
        ('asm("add.d %0, %1, %2" : "=r"(a) : "r"(b), "r"(c));', "FOREIGN"),
        ('asm("vadd.f32 q0, q0, q1;\\n" ::: "q0");', "FOREIGN"),
        ('asm("vmax.f32 q0, q0, q1;");', "FOREIGN"),
        ('asm("ld1 {v0.4s}, [%0], #16" : "+r"(p));', "FOREIGN"),
        ('asm("mov %0, %1;" : "=r"(a) : "r"(b));', "FOREIGN"),
        ('asm("fence.i");', "FOREIGN"),
        ('asm("fence rw, rw" ::: "memory");', "FOREIGN"),
        ('asm("rdtsc" : "=a"(lo), "=d"(hi));', "FOREIGN"),
        ('asm("v_add_f32 %0, %1, %2;" : "=v"(a) : "v"(b), "v"(c));', "FOREIGN"),
        ('asm("s_waitcnt vmcnt(0);");', "FOREIGN"),
        ('asm(".section .text\\n.globl f\\nf: ret");', "FOREIGN"),
        ('asm("" : "+m"(x));', "FOREIGN"),
        ('asm goto("jmp %l0" :::: done);', "FOREIGN"),
    ],
)  # fmt: skip
def test_what_is_skipped_says_why(tmp_path, code, reason):
    path = saved(tmp_path, "a.cu", code)
    assert (kinds(path), [why for _, why in skipped(path)]) == ([], [reason])


@pytest.mark.parametrize(
    "code",
    [
        'asm("elect.one;");',
        'asm("xor .b32 %0, %1, %2;" : "=r"(x) : "r"(y));',
        'asm("mvo.b32 %0, 1;" : "=r"(x));',
        'asm("dp2a.s32.s32 %0, %1, %1, %1" : "=r"(x) : "r"(y));',
        'asm("mov.b32 %0, 1;" : "=x"(x));',
        'asm("ex2 %0, %1;" : "=f"(x) : "f"(y));',
        'asm("barrier.cluster.sync;");',
    ],
)
def test_wrong_ptx_does_not_pass_for_foreign(tmp_path, code):
    assert errors(saved(tmp_path, "a.cu", code))


def test_too_many_variants_are_told(tmp_path):
    arms = "".join(f'#if A{n}\n"trap;"\n#endif\n' for n in range(40))
    path = saved(tmp_path, "a.cu", f'asm("exit;"\n{arms});')
    assert (checked(path).statements, skipped(path)) == (1, [(1, "VARIANTS")])


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ("d[0] d[1] d[2] d[3] a[0] a[1] a[2] a[3] b[0] b[1]", []),
        ("d[0] d[1] d[2] d[3] a[0] a[1] a[1] a[3] b[0] b[1]", ["error"]),
        ("d0 d1 d2 d3 a.x a.y a.z a.w b0 b0", ["error"]),
        ("d[0] d[1] d[1] d[3] a[0] a[1] a[2] a[3] b[0] b[1]", ["error"]),
        ("d[0] d[1] d[2] d[3] a[0] a[0] a[1] a[1] b[0] b[1]", ["advice"]),
        ("d[0] d[1] d[2] d[3] a[0] zero a[1] zero ones ones", []),
        ("d[0] d[1] d[2] d[3] a[0] 0u a[1] 0u uint32_t(1) uint32_t(1)", []),
        ("d[0] d[1] d[2] d[3] a[0] a[1] a[2] a[3] a[0] a[1]", []),
    ],
)
def test_one_variable_twice_in_a_fragment(tmp_path, values, expected):
    report = checked(saved(tmp_path, "a.cu", MMA % tuple(values.split())))
    assert [(f.kind, f.severity) for _, f, _ in report.findings] == [
        ("repeated-operand", severity) for severity in expected
    ]


def test_one_number_twice_in_a_fragment(tmp_path):
    code = (MMA % tuple("abcdefghij")).replace("%5", "%4")
    assert errors(saved(tmp_path, "a.cu", code)) == ["repeated-operand"]


@pytest.mark.parametrize(
    ("before", "is_error"),
    [
        ("int v = 0;", True),
        ("int v; v = 1;", True),
        ("int v; for (;;)", True),
        ("} void g(int &v) {", True),
        ("} void g(int v, int w) {", True),
        ("int v;", False),
        ("unsigned int u, v, w;", False),
    ],
)
def test_a_guard_loses_only_a_value_that_there_is(tmp_path, before, is_error):
    text = "{.reg .pred p; setp.eq.s32 p, %1, 0; @p mov.b32 %0, 1;}"
    code = f'void f() {{ {before} asm("{text}" : "=r"(v) : "r"(c)); use(v); }}'
    assert errors(saved(tmp_path, "a.cu", code)) == ["guarded-output"] * is_error


@pytest.mark.parametrize(
    ("before", "after", "is_error"),
    [("long a = p;", "", False), ("long a = p;", "use(a);", True), ("long &a = p;", "", True)],
)
def test_an_unwritten_output_matters_if_it_is_used(tmp_path, before, after, is_error):
    code = f'{{ {before} asm volatile("prefetch.L1 [%1];" : "=l"(a) : "l"(a)); {after} }}'
    assert errors(saved(tmp_path, "a.cu", code)) == ["unused-operand"] * is_error
