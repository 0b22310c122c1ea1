"""Tensor copies to and from other devices.

They are as in `tma`, but an endpoint's id and offset take the place of the map's address.
`fabric` tells of endpoints, and of what the barrier counts.
"""

from typing import Literal, cast

from ptxasm.model import COPY, Instruction, Operand, Operands, bracket, instruction
from ptxasm.model.slots import LayoutEntry, Group
from ptxasm.ops._copies import SM107, box_at
from ptxasm.ops._memory import Operation
from ptxasm.ops.fabric import _BYTES, _HINT, _SENDING, _UNITS
from ptxasm.ops.fabric import _barrier, _bytes, _handle, _Hinted, _Sending
from ptxasm.ops.tma import _OVERRIDES, _Tensor

_BOX = "{dim}d.shared::cta.{load_mode}"
_SEND = f"{{multimem}}.{_BOX}.{_UNITS}.{_SENDING}.{_OVERRIDES}.relaxed.sys"


class _Remote(_Tensor):
    load_mode: Literal["tile"] | None = None
    override_address: Literal[True] = True


def _at_endpoint(box: LayoutEntry, handle: Group) -> Group:
    tensor_map, _address, *extent = cast(Group, box).slots
    return bracket(tensor_map, *handle.slots, *extent)


@instruction(
    f"fabric.try_get.async.tensor {_BOX}.{_BYTES}.{_HINT}.{_OVERRIDES}.relaxed.sys.b128",
    COPY,
    SM107,
)
class TryGet(_Remote, _Hinted):
    """Copy a box of a tensor at a unicast endpoint to shared memory."""

    def __call__(
        self,
        dst: Operand,
        tensor_map: Operand,
        le_id: Operand,
        data_off: Operand,
        coords: Operands,
        mbar: Operand,
        *,
        tensor_size: Operands | None = None,
        lower_stride: Operands | None = None,
        upper_stride: Operand | None = None,
        cache_policy: Operand | None = None,
    ) -> Instruction:
        box = self._box(tensor_map, coords, None, tensor_size, lower_stride, upper_stride)
        return self.operands(
            box_at(dst, "shared::cta"),
            _at_endpoint(box, _handle(le_id, data_off)),
            _barrier(mbar),
            self._policy(cache_policy),
        )


class _ToRemote(_Remote, _Sending):
    def __call__(
        self,
        tensor_map: Operand,
        le_id: Operand,
        data_off: Operand,
        coords: Operands,
        src: Operand,
        size: Operand,
        mbar: Operand,
        *,
        counter_off: Operand | None = None,
        tensor_size: Operands | None = None,
        lower_stride: Operands | None = None,
        upper_stride: Operand | None = None,
        cache_policy: Operand | None = None,
    ) -> Instruction:
        box = self._box(tensor_map, coords, None, tensor_size, lower_stride, upper_stride)
        return self.operands(
            _at_endpoint(box, _handle(le_id, data_off, counter_off if self.counted else None)),
            box_at(src, "shared::cta"),
            _bytes(size),
            _barrier(mbar),
            self._policy(cache_policy),
        )


@instruction(f"fabric.try_put.async.tensor {_SEND}.b128", COPY, SM107)
class TryPut(_ToRemote):
    """Copy shared memory to a box of a tensor at an endpoint. `size` is the box's, in bytes."""


@instruction(f"fabric.try_red.async.tensor {_SEND}.{{op}}", COPY, SM107)
class TryRed(_ToRemote):
    """Combine `size` bytes of shared memory into a box of a tensor, in the map's element type."""

    op: Operation
