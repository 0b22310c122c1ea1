"""Arithmetic on numbers of several words. A chain of carries stays within one `Asm`."""

from typing import Literal

from ptxasm.model import Effect, Rules, instruction
from ptxasm.ops._arithmetic import Binary, Ternary

Limb = Literal["u32", "s32", "u64", "s64"]


@instruction("add cc.{type}", Effect.WRITES_CARRY)
class AddCc(Binary):
    """`a + b`, which sets the carry."""

    type: Limb


@instruction("sub cc.{type}", Effect.WRITES_CARRY)
class SubCc(Binary):
    """`a - b`, which sets the borrow."""

    type: Limb


@instruction("mad {mode} cc.{type}", Effect.WRITES_CARRY)
class MadCc(Ternary):
    """Half of `a * b`, plus `c`, which sets the carry."""

    type: Limb
    mode: Literal["lo", "hi"] = "lo"


def _passed_on(cc: bool) -> Rules:
    return [Effect.WRITES_CARRY] if cc else []


class _Continued(Binary):
    type: Limb
    cc: bool = False

    def rules(self) -> Rules:
        return _passed_on(self.cc)


@instruction("addc {cc}.{type}", Effect.READS_CARRY)
class Addc(_Continued):
    """`a + b` plus the carry. `cc` sets the carry anew."""


@instruction("subc {cc}.{type}", Effect.READS_CARRY)
class Subc(_Continued):
    """`a - b` less the borrow. `cc` sets the borrow anew."""


@instruction("madc {mode} {cc}.{type}", Effect.READS_CARRY)
class Madc(Ternary):
    """Half of `a * b`, plus `c` and the carry. `cc` sets the carry anew."""

    type: Limb
    mode: Literal["lo", "hi"] = "lo"
    cc: bool = False

    def rules(self) -> Rules:
        return _passed_on(self.cc)
