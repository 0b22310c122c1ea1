"""Arithmetic on numbers of several words. A chain of carries stays within one `Asm`."""

from typing import Literal

from ptxasm.model import Effect, Op, Rules, instruction
from ptxasm.ops._arithmetic import Binary, Ternary

Limb = Literal["u32", "s32", "u64", "s64"]


class _Sum(Binary):
    type: Limb


class _Product(Ternary):
    type: Limb
    mode: Literal["lo", "hi"] = "lo"


class _Continued(Op):
    cc: bool = False

    def rules(self) -> Rules:
        return [Effect.WRITES_CARRY] if self.cc else []


@instruction("add cc.{type}", Effect.WRITES_CARRY)
class AddCc(_Sum):
    """`a + b`, which sets the carry."""


@instruction("sub cc.{type}", Effect.WRITES_CARRY)
class SubCc(_Sum):
    """`a - b`, which sets the borrow."""


@instruction("mad {mode} cc.{type}", Effect.WRITES_CARRY)
class MadCc(_Product):
    """Half of `a * b`, plus `c`, which sets the carry."""


@instruction("addc {cc}.{type}", Effect.READS_CARRY)
class Addc(_Continued, _Sum):
    """`a + b` plus the carry. `cc` sets the carry anew."""


@instruction("subc {cc}.{type}", Effect.READS_CARRY)
class Subc(_Continued, _Sum):
    """`a - b` less the borrow. `cc` sets the borrow anew."""


@instruction("madc {mode} {cc}.{type}", Effect.READS_CARRY)
class Madc(_Continued, _Product):
    """Half of `a * b`, plus `c` and the carry. `cc` sets the carry anew."""
