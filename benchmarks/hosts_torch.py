"""Compile time of 100 bound calls under torch.compile: python -m benchmarks.hosts_torch

It needs the `torch`, `triton` and `sim` extras. The time is that of Dynamo, Inductor and Triton.
"""

from __future__ import annotations

import tempfile
import textwrap

import torch
from torch._higher_order_ops import inline_asm_elementwise
from triton import knobs

from benchmarks.bound_calls import Ratios, compile_time_ratios, report
from ptxasm.hosts.torch import bind
from tests.heavy.torch.inductor import simulated_inductor
from tools.generated import module_from

_BY_HAND = 'x = by_hand(x, y, asm_str="{opcode} $0, $1, $2;", constraints="=r,r,r", dtype=x.dtype)'


def _compile(lines: str, **names: object) -> None:
    source = f"def model(x, y):\n{textwrap.indent(lines, '    ')}\n    return x\n"
    model = module_from(source, by_hand=inline_asm_elementwise, **names).model
    with tempfile.TemporaryDirectory() as folder, knobs.cache.scope(), simulated_inductor():
        knobs.cache.dir = folder
        torch.compile(model, fullgraph=True)(*(torch.ones(128, dtype=torch.int32) for _ in "xy"))


def ratios() -> dict[str, Ratios]:
    return {"torch.compile time": compile_time_ratios(bind, _compile, _BY_HAND)}


if __name__ == "__main__":
    report(ratios)
