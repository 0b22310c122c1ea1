"""Compile time of 100 bound calls in CuTe DSL: python -m benchmarks.hosts_cute"""

from __future__ import annotations

from benchmarks.bound_calls import Ratios, compile_time_ratios, report
from ptxasm.hosts.cute import bind
from tools.cute_kernels import compiled, launcher

_BY_HAND = 'x = raw("{opcode} $0, $1, $2;", "=r,r,r", [x, y], cutlass.Int32, pure=True)'


def _compile(lines: str, **names: object) -> None:
    compiled(launcher(f"x, y = a[i], b[i]\n{lines}\nb[i] = x", **names), "Int32 Int32")


def ratios() -> dict[str, Ratios]:
    return {"CuTe DSL compile time": compile_time_ratios(bind, _compile, _BY_HAND)}


if __name__ == "__main__":
    report(ratios)
