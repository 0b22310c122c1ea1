"""Products in tensor memory, and taking over the work of other clusters."""

import itertools
from collections.abc import Callable, Iterator

import attrs

from ptxasm.builder.builder import Builder
from ptxasm.builder.snippet import Asm
from ptxasm.descriptors import BlockScaleDescriptor, InstructionDescriptor, SharedDescriptor
from ptxasm.errors import OperandError
from ptxasm.idioms._checks import require_choice, require_instance
from ptxasm.idioms._steps import STEP_BYTES, STEPS, descriptors
from ptxasm.model.op import Op
from ptxasm.model.operands import Operand, Value, sink
from ptxasm.ops import fence, launch, load, mov, tcgen05
from ptxasm.types import Type, b64, b128, f32, pred, shared_ptr, tmem_ptr, type_named, u32

#: The room for one element of A or B.
_ELEMENT_BITS = {
    "tf32": 32, "f16": 16, "ti16": 16, "f8f6f4": 8, "i8": 8,
    "mxf8f6f4": 8, "mxf4": 4, "mxf4nvf4": 4,
}  # fmt: skip
_COLUMN_BYTES = 4
#: An atom of scales has 4 along K for each of 128 rows. It fills 4 columns of tensor memory.
_ATOM_ROWS, _ATOM_SCALES, _ATOM_COLUMNS = 128, 4, 4
_ATOM_BYTES = _ATOM_ROWS * _ATOM_SCALES
#: To `tcgen05.cp` an atom is 32 rows of 16 bytes, one after another.
_ATOM = SharedDescriptor(leading=16, stride=8 * 16, swizzle=0)


def tcgen05_product(
    shape: InstructionDescriptor | BlockScaleDescriptor,
    a: SharedDescriptor | None,
    b: SharedDescriptor,
    *,
    steps: int = 1,
) -> Asm:
    """`(d, a, b, accumulate)`: one thread starts `steps` products along K, into tensor memory.

    The operands `a` and `b` are the tiles' addresses. With None for its layout, A is in tensor
    memory. Where `accumulate` is false, the old `d` is dropped. `tcgen05.Commit` reports the end.

    A block-scaled product is `(d, a, b, a_scales, b_scales, columns, accumulate)`. It first copies
    its scales from shared memory to `scale_columns(shape, steps)` columns of tensor memory.
    """
    require_instance("shape", shape, InstructionDescriptor, BlockScaleDescriptor)
    require_instance("b", b, SharedDescriptor)
    require_choice("steps", steps, STEPS)
    if a is not None:
        require_instance("a", a, SharedDescriptor)
    elif shape.transpose_a:
        raise OperandError("an A in tensor memory is K-major; leave transpose_a out")
    k = 8 * STEP_BYTES // _ELEMENT_BITS[shape.kind]
    if shape.sparse or getattr(shape, "ws", False) or shape.k not in (None, k):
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
    controls: Callable[[int], tuple[Operand, ...]]
    if isinstance(shape, BlockScaleDescriptor):
        controls = _copy_scales(code, shape, steps)
        product: Op = tcgen05.MmaBlockScale(
            cta_group=shape.cta_group,
            kind=shape.kind,
            scale_vectorsize="block16" if shape.stype == "ue4m3" else "block32",
            a_in_tmem=a is None,
        )
    else:
        controls = lambda step: (shape.encode(),)  # noqa: E731
        product = tcgen05.Mma(cta_group=shape.cta_group, kind=shape.kind, a_in_tmem=a is None)
    accumulate = code.input("accumulate", pred)
    for step in range(steps):
        operands = [d, next(lefts), next(rights), *controls(step), True if step else accumulate]
        code.emit(product(*operands))
    return code.build()


def scale_columns(shape: BlockScaleDescriptor, steps: int = 1) -> int:
    """How many columns of tensor memory `tcgen05_product` fills with scales."""
    require_instance("shape", shape, BlockScaleDescriptor)
    require_choice("steps", steps, STEPS)
    return _atoms_along_k(shape, steps) * (1 + _atoms_along_n(shape)) * _ATOM_COLUMNS


def _scales_of_a_step(shape: BlockScaleDescriptor) -> int:
    """A `ue4m3` scale is for 16 elements, as in NVFP4, and a `ue8m0` one for 32."""
    return 8 * STEP_BYTES // _ELEMENT_BITS[shape.kind] // (16 if shape.stype == "ue4m3" else 32)


def _atoms_along_k(shape: BlockScaleDescriptor, steps: int) -> int:
    return -(-steps * _scales_of_a_step(shape) // _ATOM_SCALES)


def _atoms_along_n(shape: BlockScaleDescriptor) -> int:
    return -(-shape.n // _ATOM_ROWS)


def _copy_scales(
    code: Builder, shape: BlockScaleDescriptor, steps: int
) -> Callable[[int], tuple[Operand, ...]]:
    """Emit the copies. Returns what gives a step's `idesc`, and where its two scales then are."""
    is_usual = shape.stype != "ue5m3" and shape.scale_a_lanes == 32
    if (
        shape.m != _ATOM_ROWS * shape.cta_group
        or shape.scale_a_id
        or shape.scale_b_id
        or not is_usual
    ):
        raise OperandError(
            f"this is for ue4m3 or ue8m0 scales of {_ATOM_ROWS} rows to a block, and works out "
            "their ids itself",
            "use the classes of ptxasm.ops.tcgen05 for others",
        )
    atoms, across = _atoms_along_k(shape, steps), _atoms_along_n(shape)
    sources = code.input("a_scales", shared_ptr), code.input("b_scales", shared_ptr)
    columns, start = code.input("columns", tmem_ptr), code.temp("scales_descriptor", b64)
    copy = tcgen05.Cp(cta_group=shape.cta_group, shape="32x128b", multicast="warpx4")

    def place(atom: int, part: int) -> Value:
        """A's atom is followed by B's, for each 128 of its rows."""
        return columns + (atom * (1 + across) + part) * _ATOM_COLUMNS

    for source, parts in zip(sources, (range(1), range(1, 1 + across)), strict=True):
        code.emit(_ATOM.asm()(source, start))
        for index, (part, atom) in enumerate(itertools.product(parts, range(atoms))):
            code.emit(copy(place(atom, part), start + _ATOM.advance(index * _ATOM_BYTES)))

    def controls(step: int) -> tuple[Operand, ...]:
        atom, byte = divmod(step * _scales_of_a_step(shape), _ATOM_SCALES)
        idesc = attrs.evolve(shape, scale_a_id=byte, scale_b_id=byte).encode()
        return idesc, place(atom, 0), place(atom, 1)

    return controls


def tcgen05_load(columns: int, type: Type | str = f32, *, rows: int = 32) -> Asm:
    """`(address) -> values`: each lane reads `columns` of its own row of tensor memory, and waits.

    Warp i of a warpgroup gives an address in row 32i, which is `base + (32 * i << 16)`. With
    `rows=16` a warp reads half of its rows, laid out as the accumulators of `wgmma` are.
    """
    type = type_named(type)
    require_choice("type", type.name, ("f32", "s32", "u32", "b32"))
    require_choice("rows", rows, (16, 32))
    require_choice(
        "columns", columns, tuple(1 << n for n in (range(8) if rows == 32 else range(3, 9)))
    )
    b = Builder()
    values = b.output("values", type, rows * columns // 32)
    op = tcgen05.Ld(num=columns) if rows == 32 else tcgen05.Ld(shape="16x256b", num=columns // 8)
    b.emit(op(values, b.input("address", tmem_ptr)))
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
