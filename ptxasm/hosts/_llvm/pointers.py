"""A pointer of LLVM as the integer address that a slot takes."""

from __future__ import annotations

from llvmlite import ir

from ptxasm.boundary.addresses import POINTER_IN, SPACES, Address, conversion
from ptxasm.hosts._llvm.call import resized
from ptxasm.types import Type, const_ptr, generic_ptr, global_ptr, local_ptr


def address_in(
    builder: ir.IRBuilder, pointer: ir.Value, wanted: Type, memory: Type | None = None
) -> ir.Value:
    """`memory` is where a generic pointer leads, if that is known."""
    own = POINTER_IN[pointer.type.addrspace]
    space = conversion(Address(own, memory), wanted)
    # A global address is its own generic one. NVVM crashes on this cast of what it finds is shared.
    if space and (own, space) != (generic_ptr, global_ptr):
        number, type = SPACES[space].number, pointer.type
        is_typed = hasattr(type, "pointee")
        cast = type.pointee.as_pointer(number) if is_typed else ir.PointerType(None, number)
        if memory is None and space in (local_ptr, const_ptr):
            pointer = _if_in(builder, pointer, space)
        pointer = builder.addrspacecast(pointer, cast)
    return resized(builder, builder.ptrtoint(pointer, ir.IntType(64)), wanted.bits)


def _if_in(builder: ir.IRBuilder, pointer: ir.Value, space: Type) -> ir.Value:
    """`pointer` if it leads into `space`, else one that faults.

    NVVM crashes on a cast of what it finds is elsewhere. Where it finds either, it drops this test.
    """
    name, address = f"llvm.nvvm.isspacep.{space.space}", ir.IntType(8).as_pointer()
    test = builder.module.globals.get(name) or ir.Function(
        builder.module, ir.FunctionType(ir.IntType(1), [address]), name
    )
    is_there = builder.call(test, [builder.bitcast(pointer, address)])
    return builder.select(is_there, pointer, builder.inttoptr(ir.IntType(64)(-1024), pointer.type))
