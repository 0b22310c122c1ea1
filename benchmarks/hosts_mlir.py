"""Compile time of 100 bound calls in plain MLIR: python -m benchmarks.hosts_mlir"""

from __future__ import annotations

from cutlass._mlir.dialects import llvm

from benchmarks.bound_calls import Ratios, compile_time_ratios, report
from ptxasm.hosts.mlir import bind
from tools.mlir_kernels import kernel, ptx_of
from tools.sass import assemble

_BY_HAND = 'x = llvm.inline_asm(x.type, [x, y], "{opcode} $0, $1, $2;", "=r,r,r")'


def _compile(lines: str, **names: object) -> None:
    def body(k):
        exec(lines, scope := {"llvm": llvm, "x": k.x, "y": k.i, **names})
        return scope["x"]

    assemble(ptx_of(kernel(body, "i32 i32")))


def ratios() -> dict[str, Ratios]:
    return {
        "MLIR compile time, to a cubin": compile_time_ratios(bind, _compile, _BY_HAND, rounds=60)
    }


if __name__ == "__main__":
    report(ratios)
