"""What the arithmetic families share: operand shapes, and the wording of a common refusal."""

from typing import ClassVar

from ptxasm.errors import either
from ptxasm.model import Instruction, Op, Operand, Refusal, Result, Rules, control, needs, read
from ptxasm.model import write
from ptxasm.model.slots import BitUse

RUBIN = needs("sm_107f", "9.4")


class _Uniform(Op):
    """The result and all sources have one type."""

    type: str
    _use: ClassVar[BitUse] = "value"

    def _operands(self, d: Result, *sources: Operand) -> Instruction:
        return self.operands(
            write(d, self.type), *(read(x, self.type, use=self._use) for x in sources)
        )


class Unary(_Uniform):
    def __call__(self, d: Result, a: Operand) -> Instruction:
        return self._operands(d, a)


class Binary(_Uniform):
    def __call__(self, d: Result, a: Operand, b: Operand) -> Instruction:
        return self._operands(d, a, b)


class Ternary(_Uniform):
    def __call__(self, d: Result, a: Operand, b: Operand, c: Operand) -> Instruction:
        return self._operands(d, a, b, c)


class Shift(_Uniform):
    def __call__(self, d: Result, a: Operand, b: Operand) -> Instruction:
        data = read(a, self.type, use="shifted")
        return self.operands(write(d, self.type), data, control(b, "u32"))


def only_for(qualifier: str | bool | None, type: str, types: str, manual: str = "") -> Rules:
    """Refuse `qualifier`, if it is there, unless `type` is one of the words in `types`."""
    if qualifier and type not in types.split():
        yield Refusal(f".{qualifier} is for {either(types.split())}, not .{type}", manual=manual)
