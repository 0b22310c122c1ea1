"""Reads of special registers."""

from collections.abc import Iterator

from ptxasm.intrinsics.scheme import Entry, Scheme
from ptxasm.ops import mov, sreg
from ptxasm.types import pred, u32

# Those that LLVM 22 lacks, and those whose reads it merges although their values can change.
_NOT_EXPORTED = (
    "%clock_hi", "%current_graph_exec", "%globaltimer_hi", "%perctamemory", "%reserved_smem",
    "%pm4", "%pm5", "%pm6", "%pm7", "%smid", "%warpid", "%locality_domain",
)  # fmt: skip


def entries() -> Iterator[Entry]:
    for name, register in sreg.REGISTERS.items():
        # LLVM has dots for underscores, except in the sizes of shared memory.
        word = name[1:] if "smem" in name else name[1:].replace("_", ".")
        full = name[1:] if register is sreg.is_explicit_cluster else f"read.ptx.sreg.{word}"
        type = u32 if register is sreg.gridid else register.type
        exported = not name.startswith(_NOT_EXPORTED) and register not in sreg.pm_64
        read = Scheme(mov.Mov, "", "d", fixed={"a": register}, exported=exported)
        alike = [] if type is pred else [f"{kind}{type.bits}" for kind in "bus"]
        for spelled in dict.fromkeys([type.name, *alike]):
            yield Entry(full, read, {"type": spelled})
    warp_size = Scheme(mov.Mov, "", "d", fixed={"a": 32}, exported=False)
    yield from warp_size.named("read.ptx.sreg.warpsize", type="u32")
