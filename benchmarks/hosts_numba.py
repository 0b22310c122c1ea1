"""Compile time of a kernel with 100 bound calls, over that of the same with hand-written asm.

Run `python -m benchmarks.hosts_numba`. Each side makes its functions anew for each run, so `bind`
and `device_function` are timed too. Numba goes as far as PTX, and NVRTC to a cubin.
"""

from __future__ import annotations

from itertools import count

from numba import cuda
from numba.cuda import types

from benchmarks.bound_calls import Ratios, processor_time_ratios, report
from ptxasm.hosts.cuda import device_function
from ptxasm.hosts.numba import bind
from tools.handwritten import numba_asm
from tools.nvrtc import compile_cpp

_ROUNDS = 25  # of four calls each
_TEXTS = {
    "choose": "lop3.b32 d, a, b, c, 0xEA;",
    "load": "@p ld.global.u32 x, [a];",
    "store": "st.shared.u32 [a], x;",
    "swap": "shfl.sync.bfly.b32 d, a, 1, 31, -1;",
}
_GUARDED = "{ .reg .pred p; setp.ne.b32 p, $2, 0; @p ld.global.u32 $0, [$1]; }"
_CPP_BY_HAND = f"""
__device__ __forceinline__ void choose(unsigned& d, unsigned a, unsigned b, unsigned c) {{
  asm("lop3.b32 %0, %1, %2, %3, 0xEA;" : "=r"(d) : "r"(a), "r"(b), "r"(c));
}}
__device__ __forceinline__ void load(unsigned& x, const void* a, bool p) {{
  asm volatile("{_GUARDED.replace("$", "%")}" : "+r"(x) : "l"(a), "r"((int)p) : "memory");
}}
__device__ __forceinline__ void store(void* a, unsigned x) {{
  asm volatile("st.shared.u32 [%0], %1;"
               :: "r"((unsigned)__cvta_generic_to_shared(a)), "r"(x) : "memory");
}}
__device__ __forceinline__ void swap(unsigned& d, unsigned a) {{
  asm volatile("shfl.sync.bfly.b32 %0, %1, 1, 31, -1;" : "=r"(d) : "r"(a));
}}
"""

# No literal comes twice, so that no cache of ptxasm's or of a compiler's helps.
_fresh = count(1)


def _numba(functions: dict[str, object], load: str) -> None:
    lines = ["def kernel(u):", "s = cuda.shared.array(32, types.uint32)", "x = y = u[0]; p = x > 1"]
    lines += [
        f"x = choose(x, {next(_fresh)}, y); x = {load}; store(s, x); x = swap(x)"
        for _ in range(_ROUNDS)
    ]
    scope = {"cuda": cuda, "types": types, **functions}
    exec("\n    ".join([*lines, "u[0] = x"]), scope)
    cuda.compile_ptx(scope["kernel"], (types.uint32[::1],), cc=(9, 0, "a"))


def _numba_bound() -> None:
    _numba({name: bind(text) for name, text in _TEXTS.items()}, "load(x, u, p)")


def _numba_by_hand() -> None:
    functions = {
        "choose": numba_asm("lop3.b32 $0, $1, $2, $3, 0xEA;", "=r,r,r,r", side_effects=False),
        "load": numba_asm(_GUARDED, "=r,l,r,0,~{memory}"),
        "store": numba_asm("st.shared.u32 [$0], $1;", "r,r,~{memory}"),
        "swap": numba_asm("shfl.sync.bfly.b32 $0, $1, 1, 31, -1;", "=r,r", convergent=True),
    }
    _numba(functions, "load(u, p, x)")


def _nvrtc(functions: str) -> None:
    calls = "".join(
        f"choose(x, x, {next(_fresh)}, y); load(x, u, p); store(s, x); swap(x, x);\n"
        for _ in range(_ROUNDS)
    )
    compile_cpp(
        f"{functions}__global__ void kernel(unsigned* u) {{ __shared__ unsigned s[32];\n"
        f"unsigned x = u[0], y = x; bool p = x > 1;\n{calls}u[0] = x; }}"
    )


def ratios() -> dict[str, Ratios]:
    return {
        "Numba compile time": processor_time_ratios(_numba_bound, _numba_by_hand, 15),
        "NVRTC compile time": processor_time_ratios(
            lambda: _nvrtc("".join(device_function(text, name) for name, text in _TEXTS.items())),
            lambda: _nvrtc(_CPP_BY_HAND),
            60,
        ),
    }


if __name__ == "__main__":
    report(ratios)
