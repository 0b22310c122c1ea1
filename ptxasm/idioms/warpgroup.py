"""Groups of Hopper's `wgmma`, and the accumulators that pass through them."""

from collections.abc import Iterator

from ptxasm.builder.builder import Builder
from ptxasm.builder.snippet import Asm
from ptxasm.descriptors import MatrixDescriptor
from ptxasm.errors import OperandError
from ptxasm.idioms._checks import require_choice, require_instance
from ptxasm.idioms._steps import STEPS, descriptors
from ptxasm.model.operands import Value
from ptxasm.ops import mov, wgmma
from ptxasm.types import Type, f32, pred, type_named


def _accumulators(b: Builder, product: wgmma.MmaAsync | wgmma.MmaAsyncSparse) -> Value:
    slot = product.slots[0]
    assert slot.type is not None
    return b.output("acc", slot.type, slot.count)


def _fragments(b: Builder, product: wgmma.MmaAsync, steps: int) -> Iterator[Value]:
    slot = product.slots[1]
    assert slot.type is not None and slot.count is not None
    registers = b.input("a", slot.type, slot.count * steps)
    return (registers[at : at + slot.count] for at in range(0, len(registers), slot.count))


def wgmma_group(
    product: wgmma.MmaAsync,
    a: MatrixDescriptor | None,
    b: MatrixDescriptor,
    *,
    steps: int = 1,
    transpose_a: bool = False,
    transpose_b: bool = False,
) -> Asm:
    """`(acc, a, b, accumulate) -> acc`: a fence, `steps` products along K, and a commit.

    The operands `a` and `b` are the tiles' addresses. If the product takes A from registers, give
    None for its layout, and four registers for each step. Where `accumulate` is false, the old
    `acc` is dropped. The result may be read only after `wgmma_wait`.
    """
    require_instance("product", product, wgmma.MmaAsync)
    require_instance("b", b, MatrixDescriptor)
    require_choice("steps", steps, STEPS)
    require_choice("transpose_a", transpose_a, (False, True))
    require_choice("transpose_b", transpose_b, (False, True))
    if not product.a_in_registers:
        require_instance("a", a, MatrixDescriptor)
    elif a is not None or transpose_a:
        raise OperandError("an A in registers has no layout; give None, and no transpose_a")
    if (transpose_a or transpose_b) and product.atype not in ("f16", "bf16"):
        raise OperandError(f"wgmma transposes f16 and bf16; tiles of {product.atype} are K-major")

    code = Builder()
    acc = _accumulators(code, product)
    if a is None:
        lefts = _fragments(code, product, steps)
    else:
        lefts = descriptors(code, "a", a, steps, transpose_a * product.k)
    rights = descriptors(code, "b", b, steps, transpose_b * product.k)
    accumulate = code.input("accumulate", pred)
    flags = {name: 1 for name, on in (("trans_a", transpose_a), ("trans_b", transpose_b)) if on}
    code.emit(wgmma.Fence()())
    for step in range(steps):
        code.emit(product(acc, next(lefts), next(rights), True if step else accumulate, **flags))
    code.emit(wgmma.CommitGroup()())
    return code.build()


def wgmma_wait(product: wgmma.MmaAsync | wgmma.MmaAsyncSparse, pending: int = 0) -> Asm:
    """`(acc) -> acc`: wait until at most `pending` groups are in flight.

    The accumulators pass through it, so that the compiler cannot move a use above the wait.
    """
    require_instance("product", product, wgmma.MmaAsync, wgmma.MmaAsyncSparse)
    require_choice("pending", pending, range(1 << 31))
    b = Builder()
    b.emit(wgmma.WaitGroup()(pending))
    b.keep(_accumulators(b, product))
    return b.build()


def opaque_zeros(count: int, type: Type | str = f32) -> Asm:
    """`() -> zeros`: accumulators that the host's optimiser cannot see through, move or merge.

    From constant zeros, ptxas may serialise a loop of wgmma.
    """
    type = type_named(type)
    require_choice("type", type.name, ("f32", "f64", "s32", "u32", "b32", "f16x2"))
    require_instance("count", count, int)
    b = Builder()
    zeros = b.output("zeros", type, count)
    for register in zeros:
        b.emit(mov.Mov(type="b64" if type.bits == 64 else "b32")(register, 0))
    b.keep(zeros)
    return b.build()
