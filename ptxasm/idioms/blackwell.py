"""Products in tensor memory, and taking over the work of other clusters."""

from collections.abc import Iterator

from ptxasm.builder.builder import Builder
from ptxasm.builder.snippet import Asm
from ptxasm.descriptors import InstructionDescriptor, SharedDescriptor
from ptxasm.errors import OperandError
from ptxasm.idioms._checks import require_choice, require_instance
from ptxasm.idioms._steps import STEP_BYTES, STEPS, descriptors
from ptxasm.model.operands import Value, sink
from ptxasm.ops import fence, launch, load, mov, tcgen05
from ptxasm.types import Type, b128, f32, pred, shared_ptr, tmem_ptr, type_named, u32

_ELEMENT_BYTES = {"tf32": 4, "f16": 2, "ti16": 2, "f8f6f4": 1, "i8": 1}
_COLUMN_BYTES = 4


def tcgen05_product(
    shape: InstructionDescriptor, a: SharedDescriptor | None, b: SharedDescriptor, *, steps: int = 1
) -> Asm:
    """`(d, a, b, accumulate)`: one thread starts `steps` products along K, into tensor memory.

    The operands `a` and `b` are the tiles' addresses. With None for its layout, A is in tensor
    memory. Where `accumulate` is false, the old `d` is dropped. `tcgen05.Commit` reports the end.
    """
    require_instance("shape", shape, InstructionDescriptor)
    require_instance("b", b, SharedDescriptor)
    require_choice("steps", steps, STEPS)
    if a is not None:
        require_instance("a", a, SharedDescriptor)
    elif shape.transpose_a:
        raise OperandError("an A in tensor memory is K-major; leave transpose_a out")
    k = STEP_BYTES // _ELEMENT_BYTES[shape.kind]
    if shape.sparse or shape.ws or shape.k not in (None, k):
        raise OperandError(
            f"this is for dense products with k={k} and without ws; use the classes of "
            "ptxasm.ops.tcgen05 for others"
        )
    if any(tile is not None and tile.leading_mode != "offset" for tile in (a, b)):
        raise OperandError('this is for tiles with leading_mode="offset"')
    for name, tile, transposed in ("a", a, shape.transpose_a), ("b", b, shape.transpose_b):
        if tile and (tile.swizzle == "128_atom32") != (transposed and shape.kind == "tf32"):
            raise OperandError(
                f'a transposed tile of tf32, and no other, has swizzle="128_atom32", but {name} is '
                f"a {'transposed' if transposed else 'K-major'} one of kind::{shape.kind} "
                f"with swizzle={tile.swizzle!r}"
            )

    code = Builder()
    d = code.input("d", tmem_ptr)
    if a is None:
        start, columns = code.input("a", tmem_ptr), STEP_BYTES // _COLUMN_BYTES
        lefts: Iterator[Value] = (start + columns * step for step in range(steps))
    else:
        lefts = descriptors(code, "a", a, steps, shape.transpose_a * k)
    rights = descriptors(code, "b", b, steps, shape.transpose_b * k)
    accumulate = code.input("accumulate", pred)
    product = tcgen05.Mma(cta_group=shape.cta_group, kind=shape.kind, a_in_tmem=a is None)
    for step in range(steps):
        code.emit(
            product(d, next(lefts), next(rights), shape.encode(), True if step else accumulate)
        )
    return code.build()


def tcgen05_load(columns: int, type: Type | str = f32) -> Asm:
    """`(address) -> values`: each lane reads `columns` of its own row of tensor memory, and waits.

    Warp i of a warpgroup gives an address in row 32i, which is `base + (32 * i << 16)`.
    """
    type = type_named(type)
    require_choice("type", type.name, ("f32", "s32", "u32", "b32"))
    require_choice("columns", columns, (1, 2, 4, 8, 16, 32, 64, 128))
    b = Builder()
    values = b.output("values", type, columns)
    b.emit(tcgen05.Ld(num=columns)(values, b.input("address", tmem_ptr)))
    b.emit(tcgen05.WaitLd()())
    return b.build()


def read_cancel_reply() -> Asm:
    """`(reply) -> (granted, x, y, z)`: decode what `launch.TryCancel` left in shared memory.

    Wait on its mbarrier first. The coordinates are those of the first block of the cluster whose
    work is now this one's, or zeros if none was granted. A fence follows the read, so that a
    barrier is enough before the next request reuses `reply`.
    """
    b = Builder()
    reply, handle = b.input("reply", shared_ptr), b.temp("handle", b128)
    granted, block = b.output("granted", pred), [b.output(axis, u32) for axis in "xyz"]
    b.emit(load.Ld(type="b128", space="shared")(handle, reply))
    b.emit(launch.IsCanceled()(granted, handle))
    for axis in block:
        b.emit(mov.Mov(type="u32")(axis, 0))
    b.emit(launch.GetFirstCtaid()([*block, sink], handle), guard=granted)
    b.emit(fence.ProxyAsync(space="shared::cta")())
    return b.build()
