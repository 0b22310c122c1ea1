"""Snippets beside correct hand-written asm, for the tests that bound asm costs nothing.

In the kernels `u` and `f` are global arrays of uint32 and float32, `s` is a shared array of uint32,
and `i` is the thread's index.
"""

from typing import NamedTuple

from tools import sass


class Baseline(NamedTuple):
    text: str
    #: Numba: the call of `bound`, the same with `raw`, and the latter's template and constraints.
    python: str
    python_by_hand: str
    llvm: tuple
    #: C++: the call of `bound`, and the same by hand.
    cpp: str
    cpp_by_hand: str


_MMA = "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32"
_SHARED = "(unsigned)__cvta_generic_to_shared"

BASELINES = {
    "arithmetic": Baseline(
        "fma.rn.f32 d, a, b, c;",
        "f[i] = bound(f[i], f[0], 2.0)",
        "f[i] = raw(f[i], f[0])",
        ("fma.rn.f32 $0, $1, $2, 0f40000000;", "=f,f,f"),
        "bound(f[i], f[i], f[0], 2.0f);",
        'asm("fma.rn.f32 %0, %1, %2, 0f40000000;" : "=f"(f[i]) : "f"(f[i]), "f"(f[0]));',
    ),
    "immediate": Baseline(
        "lop3.b32 d, a, b, c, lut;",
        "u[i] = bound(u[i], 15, u[0], 0xEA)",
        "u[i] = raw(u[i], u[0])",
        ("lop3.b32 $0, $1, 15, $2, 0xEA;", "=r,r,r"),
        "bound<0xEA>(u[i], u[i], 15, u[0]);",
        'asm("lop3.b32 %0, %1, 15, %2, 0xEA;" : "=r"(u[i]) : "r"(u[i]), "r"(u[0]));',
    ),
    "special_register": Baseline(
        "mov.u32 lane, %laneid;",
        "u[i] = bound()",
        "u[i] = raw()",
        ("mov.u32 $0, %laneid;", "=r"),
        "bound(u[i]);",
        'asm("mov.u32 %0, %%laneid;" : "=r"(u[i]));',
    ),
    "guarded_load": Baseline(
        "@p ld.global.u32 x, [a];",
        "u[i] = bound(u[0], u[64:], i < 7)",
        "u[i] = raw(u[64:], i < 7, u[0])",
        (
            "{ .reg .pred p; setp.ne.b32 p, $2, 0; @p ld.global.u32 $0, [$1]; }",
            "=r,l,r,0,~{memory}",
        ),
        "unsigned x = u[0]; bound(x, u + 64, i < 7); u[i] = x;",
        'unsigned x = u[0]; asm volatile("{ .reg .pred p; setp.ne.b32 p, %2, 0; '
        '@p ld.global.u32 %0, [%1]; }" : "+r"(x) : "l"(u + 64), "r"((int)(i < 7)) : "memory");'
        "u[i] = x;",
    ),
    "shared_store": Baseline(
        "st.shared.u32 [a+8], x;",
        "bound(s[i:], u[i])",
        "raw(s[i:], u[i])",
        ("st.shared.u32 [$0+8], $1;", "r,r,~{memory}"),
        "bound(s + i, u[i]);",
        f'asm volatile("st.shared.u32 [%0+8], %1;" :: "r"({_SHARED}(s + i)), "r"(u[i]) '
        ': "memory");',
    ),
    "vector_load": Baseline(
        "ld.global.v2.f32 {v...}, [a];",
        "x = bound(f); f[i] = x[0] * x[1]",
        "x = raw(f); f[i] = x[0] * x[1]",
        ("ld.global.v2.f32 {$0, $1}, [$2];", "=f,=f,l,~{memory}"),
        "float x[2]; bound(x, f); f[i] = x[0] * x[1];",
        'float x, y; asm volatile("ld.global.v2.f32 {%0, %1}, [%2];" : "=f"(x), "=f"(y) : "l"(f) '
        ': "memory"); f[i] = x * y;',
    ),
    "atomic": Baseline(
        "atom.global.add.u32 old, [a], x;",
        "u[i] = bound(u, i)",
        "u[i] = raw(u, i)",
        ("atom.global.add.u32 $0, [$1], $2;", "=r,l,r,~{memory}"),
        "bound(u[i], u, i);",
        'asm volatile("atom.global.add.u32 %0, [%1], %2;" : "=r"(u[i]) : "l"(u), "r"(i) '
        ': "memory");',
    ),
    "shuffle": Baseline(
        "shfl.sync.bfly.b32 d, a, lane, 31, 0xffffffff;",
        "u[i] = bound(u[i], 16)",
        "u[i] = raw(u[i])",
        ("shfl.sync.bfly.b32 $0, $1, 16, 31, 0xffffffff;", "=r,r"),
        "bound(u[i], u[i], 16);",
        'asm volatile("shfl.sync.bfly.b32 %0, %1, 16, 31, 0xffffffff;" : "=r"(u[i]) : "r"(u[i]));',
    ),
    "predicate_result": Baseline(
        "elect.sync _|p, 0xffffffff;",
        "if bound(): u[0] = 1",
        "if raw(): u[0] = 1",
        ("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.b32 $0, 1, 0, p; }", "=r"),
        "bool p; bound(p); if (p) u[0] = 1;",
        'unsigned p; asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; '
        'selp.b32 %0, 1, 0, p; }" : "=r"(p)); if (p) u[0] = 1;',
    ),
    "wait_loop": Baseline(
        "again: mbarrier.try_wait.parity.shared.b64 done, [bar], phase; @!done bra again;",
        "bound(s, u[0])",
        "raw(s, u[0])",
        (
            "{ .reg .pred p; L: mbarrier.try_wait.parity.shared.b64 p, [$0], $1; @!p bra L; }",
            "r,r,~{memory}",
        ),
        "bool done; bound(done, s, u[0]);",
        'asm volatile("{ .reg .pred p; L: mbarrier.try_wait.parity.shared.b64 p, [%0], %1; '
        f'@!p bra L; }}" :: "r"({_SHARED}(s)), "r"(u[0]) : "memory");',
    ),
    "asynchronous_copy": Baseline(
        "cp.async.cg.shared.global [dst], [src], 16;",
        "bound(s, u)",
        "raw(s, u)",
        ("cp.async.cg.shared.global [$0], [$1], 16;", "r,l,~{memory}"),
        "bound(s, u);",
        'asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" '
        f':: "r"({_SHARED}(s)), "l"(u) : "memory");',
    ),
    "tensor_cores": Baseline(
        _MMA + " {d...}, {a...}, {b}, {c, c, c, c};",
        "x = bound((u[i], u[1]), u[2], f[0]); f[i] = x[0] * x[1] * x[2] * x[3]",
        "x = raw(u[i], u[1], u[2], f[0]); f[i] = x[0] * x[1] * x[2] * x[3]",
        (_MMA + " {$0, $1, $2, $3}, {$4, $5}, {$6}, {$7, $7, $7, $7};", "=f,=f,=f,=f,r,r,r,f"),
        "float x[4]; bound(x, {u[i], u[1]}, u[2], f[0]); f[i] = x[0] * x[1] * x[2] * x[3];",
        f'float x[4]; asm volatile("{_MMA} {{%0, %1, %2, %3}}, {{%4, %5}}, {{%6}}, '
        '{%7, %7, %7, %7};" : "=f"(x[0]), "=f"(x[1]), "=f"(x[2]), "=f"(x[3]) '
        ': "r"(u[i]), "r"(u[1]), "r"(u[2]), "f"(f[0])); f[i] = x[0] * x[1] * x[2] * x[3];',
    ),
}


def assert_no_longer(cubin):
    """The cubin has the kernels `ours_NAME` and `by_hand_NAME` for each baseline."""
    lengths = {name: len(code) for name, code in sass.kernels(cubin).items()}
    for name in BASELINES:
        assert 4 < lengths[f"ours_{name}"] <= lengths[f"by_hand_{name}"], name
