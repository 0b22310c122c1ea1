"""Compile time of 100 bound calls in numba-cuda-mlir: python -m benchmarks.hosts_numba_mlir

Each side makes its ten functions anew for each run.
"""

from __future__ import annotations

from numba_cuda_mlir.numba_cuda.types import int32

from benchmarks.bound_calls import Ratios, compile_time_ratios, report
from ptxasm.hosts.numba import bind
from tools.numba_mlir_kernels import handwritten, kernel_of, ptx_of


def _by_hand(opcode: str) -> object:
    return handwritten(f"{opcode} $0, $1, $2;", "=r,r,r", int32, int32, int32, pure=True)


def _compile(lines: str, **names: object) -> None:
    ptx_of(kernel_of(f"x, y = a[i], b[i]\n{lines}\nb[i] = x", **names), "int32 int32")


def ratios() -> dict[str, Ratios]:
    return {"numba-cuda-mlir compile time": compile_time_ratios(bind, _compile, _by_hand)}


if __name__ == "__main__":
    report(ratios)
