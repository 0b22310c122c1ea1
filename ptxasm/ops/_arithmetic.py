"""What the arithmetic families share: operand shapes, and the wording of a common refusal."""

from ptxasm.errors import listed
from ptxasm.model import Instruction, Op, Operand, Result, Rules, needs, read, write

RUBIN = needs("sm_107f", "9.4")


class Unary(Op):
    type: str

    def __call__(self, d: Result, a: Operand) -> Instruction:
        return self.operands(write(d, self.type), read(a, self.type))


class Binary(Op):
    type: str

    def __call__(self, d: Result, a: Operand, b: Operand) -> Instruction:
        return self.operands(write(d, self.type), read(a, self.type), read(b, self.type))


class Ternary(Op):
    type: str

    def __call__(self, d: Result, a: Operand, b: Operand, c: Operand) -> Instruction:
        return self.operands(write(d, self.type), *(read(x, self.type) for x in (a, b, c)))


def only_for(qualifier: str | bool | None, type: str, types: str) -> Rules:
    """Refuse `qualifier`, if it is there, unless `type` is one of the words in `types`."""
    if qualifier and type not in types.split():
        yield f".{qualifier} is for {listed(['.' + name for name in types.split()])}, not .{type}"
