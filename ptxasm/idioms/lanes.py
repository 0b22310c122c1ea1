"""Choosing warps and lanes. All 32 lanes of a warp must reach these together."""

from ptxasm.builder.builder import Builder
from ptxasm.builder.snippet import Asm
from ptxasm.builder.wrapping import declare_like
from ptxasm.dialects.names import unused_name
from ptxasm.idioms._checks import require_instance
from ptxasm.model.op import Op
from ptxasm.ops import integer, logic, mov, sreg, warp
from ptxasm.types import pred, s32, u32

WARP = 32
ALL_LANES = 0xFFFFFFFF


def elect_one() -> Asm:
    """`() -> leader`: true in one lane of the warp, and always in the same one.

    Under `if tid == 0` ptxas puts each tensor copy in a loop over the lanes. Under this, it does
    not.
    """
    b = Builder()
    b.emit(warp.Elect()(b.output("leader", pred), ALL_LANES))
    return b.build()


def elected(what: Asm | Op) -> Asm:
    """`what`, run by one lane of the warp. Results become read-write: the others keep theirs."""
    require_instance("what", what, Asm, Op)
    snippet = what if isinstance(what, Asm) else what.asm()
    b = Builder()
    operands = [declare_like(b, operand) for operand in snippet.operands]
    leader = b.temp(unused_name("leader", snippet.operands), pred)
    b.emit(elect_one()(leader))
    b.emit(snippet(*operands), guard=leader)
    return b.build()


def warp_index() -> Asm:
    """`() -> index`: the warp's number in its block, which ptxas knows to be one value per warp.

    What is computed from it can live in uniform registers, as descriptors must.
    """
    b = Builder()
    index, thread = b.output("index", s32), b.temp("thread", u32)
    b.emit(thread_index()(thread))
    b.emit(logic.Shr(type="u32")(thread, thread, 5))
    b.emit(warp.Shfl(mode="idx")(index, thread, 0, 31, ALL_LANES))
    return b.build()


def thread_index() -> Asm:
    """`() -> thread`: the thread's number in its block, in the order that makes up warps."""
    b = Builder()
    thread = b.output("thread", u32)
    size, position = b.temp("size", u32), b.temp("position", u32)
    read = mov.Mov(type="u32")
    b.emit(read(thread, sreg.tid_z))
    for ntid, tid in (sreg.ntid_y, sreg.tid_y), (sreg.ntid_x, sreg.tid_x):
        b.emit(read(size, ntid))
        b.emit(read(position, tid))
        b.emit(integer.Mad(type="u32")(thread, thread, size, position))
    return b.build()
