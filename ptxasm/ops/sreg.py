"""The special registers, for `mov.Mov`: `sreg.laneid`, `sreg.tid_x`."""

from ptxasm.model import Special, needs
from ptxasm.types import u32, u64

tid_x, tid_y, tid_z = (Special(f"%tid.{axis}", u32, needs(), legacy_bits=(16,)) for axis in "xyz")
laneid = Special("%laneid", u32, needs())
clock = Special("%clock", u32, needs(), volatile=True)
clock64 = Special("%clock64", u64, needs(), volatile=True)

#: Each by the name that it has in PTX.
REGISTERS = {value.name: value for value in list(globals().values()) if isinstance(value, Special)}
