"""A few lines as a CuTe DSL kernel, compiled without a GPU."""

from __future__ import annotations

import tempfile
import textwrap
from typing import NamedTuple

import cutlass
from cutlass import cute
from cutlass._mlir import ir
from cutlass._mlir.dialects import llvm
from cutlass.cute.runtime import make_ptr

from tools.generated import module_from

_SOURCE = """
@cute.kernel
def kernel(a: cute.Pointer, b: cute.Pointer):
    i, _, _ = cute.arch.thread_idx()
{body}

@cute.jit
def launch(a: cute.Pointer, b: cute.Pointer):
    kernel(a, b).launch(grid=(1, 1, 1), block=(128, 1, 1))
"""


class Compiled(NamedTuple):
    ptx: str
    cubin: bytes


def launcher(body: str, **names: object):
    """`body` sees the pointers `a` and `b`, the index `i` among 128 threads, and `raw`."""
    source = _SOURCE.format(body=textwrap.indent(textwrap.dedent(body).strip("\n"), "    "))
    return module_from(source, cutlass=cutlass, cute=cute, raw=raw, **names).launch


def compiled(function, types: str = "Float32 Float32", target: str = "sm_90a") -> Compiled:
    space = cutlass.AddressSpace.gmem
    pointers = [make_ptr(getattr(cutlass, t), 0, space, assumed_align=16) for t in types.split()]
    with tempfile.TemporaryDirectory() as folder:
        options = f"--gpu-arch {target} --keep-ptx --keep-cubin --dump-dir {folder}"
        result = cute.compile(function, *pointers, options=options)
        return Compiled(result.__ptx__, result.__cubin__)


def raw(template: str, constraints: str, arguments: list, *results: type, pure: bool = False):
    """Hand-written asm, as CuTe DSL's own library writes it."""
    values = [(x.toint() if isinstance(x, cute.Pointer) else x).ir_value() for x in arguments]
    types = [numeric.mlir_type for numeric in results]
    returned: ir.Type = llvm.StructType.get_literal(types) if types[1:] else next(iter(types), None)
    whole = llvm.inline_asm(returned, values, template, constraints, has_side_effects=not pure)
    if len(results) < 2:
        return results[0](whole) if results else None
    return [results[k](llvm.extractvalue(type, whole, [k])) for k, type in enumerate(types)]
