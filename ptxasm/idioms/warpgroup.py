"""Groups of Hopper's `wgmma`, and the accumulators that pass through them."""

from collections.abc import Iterator

from ptxasm.builder.builder import Builder
from ptxasm.builder.snippet import Asm
from ptxasm.descriptors import MatrixDescriptor
from ptxasm.errors import OperandError
from ptxasm.fragments import Fragment
from ptxasm.idioms._checks import require_choice, require_instance
from ptxasm.idioms._elements import ROW, own_lines
from ptxasm.idioms._steps import STEPS, descriptors
from ptxasm.model.operands import Value
from ptxasm.ops import compare, control, mov, wgmma
from ptxasm.types import Type, f32, pred, type_named

_Product = wgmma.MmaAsync | wgmma.MmaAsyncSparse
_ROWS = 64
#: Bits that no arithmetic makes of numbers.
_RARE_NAN = 0x7FC12345


def _accumulators(b: Builder, product: _Product) -> Value:
    slot = product.slots[0]
    assert slot.type is not None
    return b.output("acc", slot.type, slot.count)


def _factor(product: _Product, steps: int) -> tuple[Type, int]:
    slot = product.slots[1]
    assert slot.type is not None and slot.count is not None
    return slot.type, slot.count * steps


def _fragments(b: Builder, product: wgmma.MmaAsync, steps: int) -> Iterator[Value]:
    registers = b.input("a", *_factor(product, steps))
    count = len(registers) // steps
    return (registers[at : at + count] for at in range(0, len(registers), count))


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

    Past the width of a swizzle, a K-major tile goes on in a box that starts `leading` bytes later.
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
        lefts = descriptors(code, "a", a, steps, transpose_a * product.k, _ROWS)
    rights = descriptors(code, "b", b, steps, transpose_b * product.k, product.n)
    accumulate = code.input("accumulate", pred)
    flags = {name: 1 for name, on in (("trans_a", transpose_a), ("trans_b", transpose_b)) if on}
    code.emit(wgmma.Fence()())
    for step in range(steps):
        code.emit(product(acc, next(lefts), next(rights), True if step else accumulate, **flags))
    code.emit(wgmma.CommitGroup()())
    return code.build()


def wgmma_wait(
    product: _Product, pending: int = 0, *, a_steps: int = 0, after: Fragment | int = 0
) -> Asm:
    """`(acc) -> acc`: wait until at most `pending` groups are in flight.

    The accumulators pass through it, so that the compiler cannot move a use above the wait. With
    `a_steps`, the registers of A for so many steps do too: `(acc, a) -> (acc, a)`.

    ptxas moves a wait above the arithmetic that was meant to overlap the product. With `after`, a
    last parameter of that name takes so many f32, or one for each of the thread's rows of that
    fragment, and the wait stays below all that they are computed from.
    """
    require_instance("product", product, wgmma.MmaAsync, wgmma.MmaAsyncSparse)
    require_choice("pending", pending, range(1 << 31))
    require_choice("a_steps", a_steps, range(STEPS.stop))
    count = len(own_lines(after, ROW)[0]) if isinstance(after, Fragment) else after
    require_choice("after, unless it is a Fragment,", count, range(257))
    if a_steps and not product.a_in_registers:
        raise OperandError("this product reads A from shared memory; leave a_steps out")
    b = Builder()
    held = [_accumulators(b, product)]
    if a_steps:
        held.append(b.output("a", *_factor(product, a_steps)))
    if count:
        _depend_on(b, b.input("after", f32, count))
    b.emit(wgmma.WaitGroup()(pending))
    b.keep(*held)
    return b.build()


def _depend_on(b: Builder, values: Value) -> None:
    """ptxas keeps a wait below a profiler's event, and an event below what its guard needs."""
    never = b.temp("never", pred)
    b.emit(compare.Setp(cmp_op="eq", type="b32")(never, values[0], _RARE_NAN))
    for value in list(values)[1:]:
        b.emit(compare.Setp(cmp_op="eq", bool_op="and", type="b32")(never, value, _RARE_NAN, never))
    b.emit(control.Pmevent()(0), guard=never)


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
