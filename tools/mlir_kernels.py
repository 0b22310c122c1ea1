"""Kernels of plain MLIR, made with CuTe DSL's bindings and compiled by LLVM."""

from __future__ import annotations

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import llvmlite.binding
from cutlass._mlir import ir
from cutlass._mlir.dialects import llvm
from cutlass._mlir.passmanager import PassManager

_KERNEL = """llvm.func ptx_kernelcc @k(%a: !llvm.ptr<1>, %b: !llvm.ptr<1>) {{
    %i = llvm.call_intrinsic "llvm.nvvm.read.ptx.sreg.tid.x"() : () -> i32
    %p = llvm.getelementptr %a[%i] : (!llvm.ptr<1>, i32) -> !llvm.ptr<1>, {0}
    %x = llvm.load %p : !llvm.ptr<1> -> {0}
    %to = llvm.getelementptr %b[%i] : (!llvm.ptr<1>, i32) -> !llvm.ptr<1>, {1}
    llvm.return
}}"""


def kernel(body: Callable[[Any], Any], types: str) -> str:
    """LLVM IR that stores `body(k)` to `b[k.i]`. `k.p` points to `a[k.i]`, which is `k.x`."""
    with ir.Context(), ir.Location.unknown():
        module = ir.Module.parse(_KERNEL.format(*types.split()))
        *ops, end = module.body.operations[0].regions[0].blocks[0].operations
        i, p, x, to = (op.result for op in ops)
        with ir.InsertionPoint(end):
            llvm.store(body(SimpleNamespace(i=i, p=p, x=x)), to)
        PassManager.parse("builtin.module(convert-arith-to-llvm)").run(module.operation)
        return llvm.translate_module_to_llvmir(module.operation)


def ptx_of(text: str) -> str:
    binding = llvmlite.binding
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    target = binding.Target.from_triple("nvptx64-nvidia-cuda")
    machine = target.create_target_machine(cpu="sm_90a", features="+ptx87")
    module = binding.parse_assembly(text)
    module.triple = machine.triple
    options = binding.create_pipeline_tuning_options(speed_level=3)
    passes = binding.create_pass_builder(machine, options)
    passes.getModulePassManager().run(module, passes)
    return machine.emit_assembly(module)
