"""The same three instructions in the peers, each from its operands through to text."""

from __future__ import annotations

from contextlib import ExitStack

from benchmarks.instructions import MBARRIER, TENSOR_LOAD, WGMMA
from benchmarks.timing import Work

_OPEN = ExitStack()


def pyptx_instructions() -> dict[str, Work]:
    from pyptx import ptx, reg
    from pyptx._trace import trace_scope
    from pyptx.emitter.emitter import _emit_statement
    from pyptx.types import b16, b64, f16, f32, pred, s32, u32, u64

    # The trace and the registers are made ahead, which is in pyptx's favour.
    context = _OPEN.enter_context(trace_scope())
    address, size, mask, guard = map(reg.scalar, (u32, u32, b16, pred))
    tensor_map, x, descriptor = map(reg.scalar, (u64, s32, b64))
    accumulators = reg.array(f32, 128)

    def rendered(emit: Work) -> Work:
        return lambda: (emit(), _emit_statement(context.statements.pop()))[1]

    return {
        "mbarrier": rendered(
            lambda: ptx.mbarrier.arrive_expect_tx(address, size, pred=guard)
        ),
        "tensor load": rendered(
            lambda: ptx.cp.async_.bulk.tensor_2d(
                dst=address, src=tensor_map, coord=(x, x), mbar=address, multicast_mask=mask,
                pred=guard,
            )
        ),
        "wgmma": rendered(
            lambda: ptx.wgmma.mma_async(
                shape=(64, 256, 16), dtype_d=f32, dtype_a=f16, dtype_b=f16, d=accumulators,
                a=descriptor, b=descriptor, scale_d=guard,
            )
        ),
    }  # fmt: skip


def tvm_instructions() -> dict[str, Work]:
    from tvm.backend.cuda.codegen.registry import CODEGEN_REGISTRY
    from tvm.script import tirx
    from tvm.tirx import Var, decl_buffer

    # The variables are made ahead, which is in TVM's favour.
    address, handle, word = Var("a", "uint32"), Var("h", "handle"), Var("w", "int32")
    mask, descriptor, guard = Var("m", "uint16"), Var("d", "uint64"), Var("p", "bool")
    buffer = decl_buffer((128,), "float32", scope="local")
    accumulators = [buffer[i] for i in range(128)]

    def rendered(opcode: str, *operands: object, pred: object = None) -> Work:
        def work() -> object:
            call = tirx.ptx[opcode](*operands, pred=pred)
            return CODEGEN_REGISTRY[call.op.name](call.args)

        return work

    load = address, handle, word, word, address, mask
    return {
        "mbarrier": rendered(MBARRIER, address, address, pred=guard),
        "tensor load": rendered(TENSOR_LOAD, *load, pred=guard),
        "wgmma": rendered(WGMMA, *accumulators, descriptor, descriptor, guard, 1, 1, 0, 0),
    }
