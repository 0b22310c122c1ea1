"""What the source around a piece of asm tells, beyond its template and constraints."""

from __future__ import annotations

from typing import NamedTuple


class Setting(NamedTuple):
    side_effects: bool = True
    #: Whether the memory clobber alone keeps asm from being dropped or merged. In MLIR it does not.
    clobber_keeps: bool = False
    #: False for an LLVM call that could have the attribute `convergent`, and lacks it.
    convergent: bool = True
    #: Whether it is a C++ statement without any colon, whose `%` no compiler looks at.
    basic: bool = False
    #: Whether nothing uses its results.
    discarded: bool = False
    #: Whether the host demands a result, so that asm with none has a dummy.
    needs_result: bool = False
