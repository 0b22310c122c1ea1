"""How tensor copies and tensor cores permute shared memory."""

from ptxasm.sim.semantics import Array


def swizzled(addresses: Array, span: int, atom: int = 16) -> Array:
    """Where the bytes lie that would be at these shared addresses without a swizzle.

    Pieces of `atom` bytes change places within each `span` bytes, by the number of their 128-byte
    line. That number is the address's own, wherever the tile starts. A span of 0 moves nothing.
    """
    return addresses ^ (addresses >> 7 & max(span // atom - 1, 0)) * atom
