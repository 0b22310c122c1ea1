"""Changing a tensor map on the device."""

from typing import Literal

from ptxasm.model import BARRIER, LOAD, STORE, Given, Instruction, Op, Operand, Result, Rules
from ptxasm.model import Slot, address, constant, constant_in, instruction, needs, read, type_in
from ptxasm.model import write
from ptxasm.ops._memory import TENSOR_MAP_ALIGNMENT, Scope
from ptxasm.types import generic_ptr, pred, u32, u64

_BLACKWELL = needs("sm_100f sm_110f sm_120f", "8.6")
_REPLACE = needs("sm_90a", "8.3") | _BLACKWELL
_CLASSES = _REPLACE & needs(ptx="9.5")
_PATTERN = "tensormap.replace tile.{field}.{space}.b1024."
_CODES = {
    "elemtype": range(16),
    "interleave_layout": range(3),
    "swizzle_mode": range(5),
    "swizzle_atomicity": range(4),
    "fill_mode": range(2),
}


def _map_at(pointer: Operand, space: str | None) -> Slot:
    return address(pointer, space, alignment=TENSOR_MAP_ALIGNMENT)


class _Replacement(Op):
    space: Literal["global", "shared::cta"] | None = "shared::cta"


@instruction(
    "tensormap.replace tile.{field}.alloc_{alloc_class}.{space}.b1024.{type}",
    STORE,
    _REPLACE,
    {"alloc_small alloc_large alloc_same": _CLASSES},
)
class Replace(_Replacement):
    """Set a tensor map's base address or rank. For the rank, `new_val` is one less than it.

    A new address also sets the map's `alloc_class`, which `same` keeps. None does as `small`.
    """

    field: Literal["global_address", "rank"]
    alloc_class: Literal["small", "large", "same"] | None = None

    def rules(self) -> Rules:
        if self.field == "rank" and self.alloc_class:
            yield "an allocation class goes with .global_address"

    @property
    def type(self) -> Literal["b32", "b64"]:
        return "b32" if self.field == "rank" else "b64"

    def __call__(self, addr: Operand, new_val: Operand) -> Instruction:
        return self.operands(
            _map_at(addr, self.space),
            read(new_val, u32, values=range(5))
            if self.field == "rank"
            else read(new_val, generic_ptr, immediate=True),
        )


@instruction(_PATTERN + "{type}", STORE, _REPLACE)
class ReplaceDim(_Replacement):
    """Set a tensor map's size or stride in the dimension `ord`, of which 0 is the innermost.

    That one has no `global_stride`, so there `ord` is 0 to 3, and 0 is the stride of dimension 1.
    """

    field: Literal["box_dim", "global_dim", "global_stride", "element_stride"]

    @property
    def type(self) -> Literal["b32", "b64"]:
        return "b64" if self.field == "global_stride" else "b32"

    def __call__(self, addr: Operand, ord: Operand, new_val: Operand) -> Instruction:
        # ptxas takes a fifth stride too, and then overwrites another field of the map.
        return self.operands(
            _map_at(addr, self.space),
            constant(ord, u32, range(4 if self.field == "global_stride" else 5)),
            read(new_val, u64 if self.type == "b64" else u32),
        )


@instruction(_PATTERN + "b32", STORE, _REPLACE, {"swizzle_atomicity": _BLACKWELL})
class ReplaceEnum(_Replacement):
    """Set a tensor map's element type or one of its modes to a constant.

    The codes of `elemtype` are PTX's own, and differ from those of `CUtensorMapDataType`.
    """

    field: Literal[
        "elemtype", "interleave_layout", "swizzle_mode", "swizzle_atomicity", "fill_mode"
    ]

    def __call__(self, addr: Operand, new_val: Operand) -> Instruction:
        return self.operands(_map_at(addr, self.space), constant(new_val, u32, _CODES[self.field]))

    def check(self, given: Given) -> Rules:
        code = constant_in(given, "new_val")
        if self.field == "elemtype" and code in (13, 14, 15):
            yield f"the element type {code}", _BLACKWELL & needs(ptx="8.7")
        if self.field == "swizzle_mode" and code == 4:
            yield "the 96-byte swizzle", needs("sm_103a sm_107a", "8.8")


@instruction("tensormap.query.alloc_class_large {space}.b1024", LOAD, _CLASSES)
class QueryAllocClassLarge(Op):
    """Whether a tensor map's `alloc_class` is `large`.

    ptxas fails on an address of 32 bits here, so a map in shared memory takes a generic one.
    """

    space: Literal["global", "param", "const"] | None = None

    def __call__(self, p: Result, addr: Operand) -> Instruction:
        return self.operands(write(p, pred), _map_at(addr, self.space))

    def check(self, given: Given) -> Rules:
        if (type := type_in(given, "addr")) and type.bits != 64:
            yield "here an address has 64 bits"


@instruction(
    "tensormap.cp_fenceproxy global.shared::cta.tensormap::generic.release.{scope}.sync.aligned",
    BARRIER | LOAD | STORE,
    needs("sm_90+", "8.3"),
)
class CpFenceproxy(Op):
    """As a warp, copy a tensor map from shared to global memory and release it to tensor copies.

    Their thread acquires it with `fence.proxy.tensormap::generic.acquire`.
    """

    scope: Scope = "gpu"

    def __call__(self, dst: Operand, src: Operand, size: Operand = 128) -> Instruction:
        return self.operands(
            _map_at(dst, "global"), _map_at(src, "shared::cta"), constant(size, u32, (128,))
        )
