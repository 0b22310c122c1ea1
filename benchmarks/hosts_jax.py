"""Compile time of 100 bound calls in Mosaic GPU and Pallas: python -m benchmarks.hosts_jax

Each call is on an array of which a thread holds two elements.
"""

from __future__ import annotations

import numpy as np
from jax.experimental.pallas import mosaic_gpu as plgpu
from jaxlib.mlir.dialects import llvm, vector

from benchmarks.bound_calls import Ratios, compile_time_ratios, report
from ptxasm.hosts.jax import bind
from tools.jax_kernels import mosaic, pallas, ptx_of

_ARRAY = np.zeros((2, 256), np.int32)
_LAYOUT = plgpu.Layout.WG_STRIDED((256,), vec_size=2)


def _on_fragments(opcode: str):
    def on_registers(x, y):
        pairs = ([vector.extract(v, [], [at]) for v in (x, y)] for at in range(2))
        text = f"{opcode} $0, $1, $2;"
        return vector.from_elements(
            x.type, [llvm.inline_asm(p[0].type, p, text, "=r,r,r") for p in pairs]
        )

    return lambda x, y: x._pointwise(on_registers, y)


def _in_pallas(opcode: str):
    result, f = plgpu.ShapeDtypeStruct((256,), np.int32, _LAYOUT), _on_fragments(opcode)
    inline = plgpu.inline_mgpu(arg_types=(_LAYOUT, _LAYOUT), return_type=result)(
        lambda _, *xs: f(*xs)
    )
    return lambda x, y, layout: inline(x, y)


def _compile_mosaic(lines: str, **names: object) -> None:
    load = "mgpu.FragmentedArray.load_strided(mgpu.memref_slice(a, k), is_signed=True, vec_size=2)"
    body = f"x, y = ({load} for k in range(2))\n{lines}\nx.store_untiled(b)"
    ptx_of(mosaic(body, _ARRAY, _ARRAY[0], **names), _ARRAY)


def _compile_pallas(lines: str, **names: object) -> None:
    lines = lines.replace("y)", "y, layout=layout)")
    body = f"x, y = (plgpu.layout_cast(a[k], layout) for k in range(2))\n{lines}\nb[...] = x"
    ptx_of(pallas(body, _ARRAY[0], "Warpgroup", layout=_LAYOUT, **names), _ARRAY)


def ratios() -> dict[str, Ratios]:
    return {
        "Mosaic GPU compile time": compile_time_ratios(bind, _compile_mosaic, _on_fragments),
        "Pallas compile time": compile_time_ratios(bind, _compile_pallas, _in_pallas),
    }


if __name__ == "__main__":
    report(ratios)
