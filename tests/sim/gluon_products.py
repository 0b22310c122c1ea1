"""Products in Gluon, for layouts that Triton does not choose by itself."""

import numpy as np
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia import blackwell, hopper
from triton.experimental.gluon.language.nvidia.hopper import mbarrier

from tests.sim.triton_products import numbers


@gluon.jit
def _places(pointer, ROWS: gl.constexpr, COLUMNS: gl.constexpr, layout: gl.constexpr):
    rows = gl.arange(0, ROWS, gl.SliceLayout(1, layout))
    columns = gl.arange(0, COLUMNS, gl.SliceLayout(0, layout))
    return pointer + rows[:, None] * COLUMNS + columns[None, :]


@gluon.jit
def _staged(pointer, ROWS: gl.constexpr, COLUMNS: gl.constexpr, layout: gl.constexpr):
    blocked: gl.constexpr = gl.BlockedLayout([1, 4], [8, 4], [4, 1], [1, 0], layout.cga_layout)
    values = gl.load(_places(pointer, ROWS, COLUMNS, blocked))
    return gl.allocate_shared_memory(values.dtype, [ROWS, COLUMNS], layout, values)


@gluon.jit
def _hopper(a, b, c, SHAPE: gl.constexpr, A: gl.constexpr, B: gl.constexpr, IN_REGS: gl.constexpr):
    bits: gl.constexpr = A.element_bitwidth
    sums: gl.constexpr = gl.NVMMADistributedLayout([3, 0], [4, 1], [16, SHAPE[1], 256 // bits])
    x, y = _staged(a, SHAPE[0], SHAPE[2], A), _staged(b, SHAPE[2], SHAPE[1], B)
    if IN_REGS:
        x = x.load(gl.DotOperandLayout(0, sums, 32 // bits))
    hopper.fence_async_shared()
    total = hopper.warpgroup_mma(x, y, gl.load(_places(c, SHAPE[0], SHAPE[1], sums)), is_async=True)
    gl.store(_places(c, SHAPE[0], SHAPE[1], sums), hopper.warpgroup_mma_wait(0, (total,)))


@gluon.jit
def _in_tensor_memory(pointer, ROWS: gl.constexpr, COLUMNS: gl.constexpr, layout: gl.constexpr):
    cells = blackwell.allocate_tensor_memory(pointer.dtype.element_ty, [ROWS, COLUMNS], layout)
    cells.store(gl.load(_places(pointer, ROWS, COLUMNS, cells.get_reg_layout())))
    return cells


@gluon.jit
def _blackwell(
    a, b, c, SHAPE: gl.constexpr, A: gl.constexpr, B: gl.constexpr, D: gl.constexpr,
    IN_TMEM: gl.constexpr, VARIANT: gl.constexpr,
):  # fmt: skip
    x = (
        _in_tensor_memory(a, SHAPE[0], SHAPE[2], A)
        if IN_TMEM
        else _staged(a, SHAPE[0], SHAPE[2], A)
    )
    y, total = _staged(b, SHAPE[2], SHAPE[1], B), _in_tensor_memory(c, SHAPE[0], SHAPE[1], D)
    done = mbarrier.allocate_mbarrier()
    mbarrier.init(done, 1)
    blackwell.fence_async_shared(cluster=D.two_ctas)
    blackwell.tcgen05_mma(x, y, total, mbarriers=[done])
    mbarrier.wait(done, 0)
    layout: gl.constexpr = total.get_reg_layout(instr_variant=VARIANT)
    gl.store(_places(c, SHAPE[0], SHAPE[1], layout), total.load(layout))


def _product(kernel, type, shape, *layouts, total=np.float32, **options):
    m, n, k = shape
    a, b, c = numbers(0, (m, k), type), numbers(1, (k, n), type), numbers(2, (m, n), "s8")
    expected = a.astype(float) @ b.astype(float) + c
    c = c.astype(np.int32 if type == "s8" else total)
    compiled = kernel[(1,)](a, b, c, gl.constexpr(shape), *layouts, **options)
    np.testing.assert_array_equal(c, expected)
    return compiled


def _tiles(type, swizzle, transposed, pair=False):
    bits = 8 * numbers(0, 1, type).itemsize
    return [
        gl.NVMMASharedLayout(swizzle, bits, transposed=flag, cga_layout=[basis] * pair)
        for flag, basis in (("a" in transposed, [1, 0]), ("b" not in transposed, [0, 1]))
    ]


def warpgroup(run, type, shape, swizzle, transposed="", in_registers=False, **options):
    """With `transposed`, the operands that it names do not have K as their inner axis."""
    tiles = _tiles(type, swizzle, transposed)
    return _product(run(_hopper), type, shape, *tiles, in_registers, **options)


def fifth(
    run, type, shape, swizzle, transposed="", in_tmem=False, variant="32x32b", pair=False,
    total=np.float32,
):  # fmt: skip
    a, b = _tiles(type, swizzle, transposed, pair)
    rows, blocks = min(shape[0] >> pair, 128), {"cga_layout": [[1, 0]] * pair, "two_ctas": pair}
    d = blackwell.TensorMemoryLayout((rows, shape[1]), 4 // np.dtype(total).itemsize, **blocks)
    if in_tmem:
        a = blackwell.TensorMemoryLayout((rows, shape[2]), 1, **blocks)
    layouts = a, b, d, in_tmem, variant
    return _product(run(_blackwell), type, shape, *layouts, total=total, num_ctas=1 + pair)


@gluon.jit
def _copy(a, c, COLUMNS: gl.constexpr, A: gl.constexpr, VARIANT: gl.constexpr):
    layout: gl.constexpr = blackwell.TensorMemoryLayout((128, COLUMNS), 1)
    tile = _staged(a, 128, COLUMNS, A)
    cells = blackwell.allocate_tensor_memory(gl.float32, [128, COLUMNS], layout)
    done = mbarrier.allocate_mbarrier()
    mbarrier.init(done, 1)
    blackwell.fence_async_shared()
    blackwell.tcgen05_copy(tile, cells)
    blackwell.tcgen05_commit(done)
    mbarrier.wait(done, 0)
    registers: gl.constexpr = cells.get_reg_layout(instr_variant=VARIANT)
    gl.store(_places(c, 128, COLUMNS, registers), cells.load(registers))


def copy(run, columns, swizzle, variant="32x32b"):
    a = np.arange(128 * columns, dtype=np.float32).reshape(128, columns)
    c = np.zeros_like(a)
    compiled = run(_copy)[(1,)](a, c, columns, gl.NVMMASharedLayout(swizzle, 32), variant)
    np.testing.assert_array_equal(c, a)
    return compiled
