"""How an instruction is declared. A file of the catalogue imports all that it needs from here."""

from ptxasm.model.call import Instruction
from ptxasm.model.effects import (
    ATOMIC,
    BARRIER,
    COLLECTIVE,
    COPY,
    FENCE,
    HINT,
    ISSUE,
    LOAD,
    MEMORY,
    PURE,
    STORE,
    UPDATE,
    VOLATILE,
    WAIT,
    Effect,
)
from ptxasm.model.form import Agree, Given, Refusal, Rule, Rules
from ptxasm.model.given import constant_in, sink_in, symbol_in, type_in
from ptxasm.model.modifiers import selector_of, sign_of
from ptxasm.model.op import NoOperands, Op, instruction
from ptxasm.model.operands import Operand, Operands, Result, Results, Special
from ptxasm.model.slots import (
    Slot,
    address,
    bracket,
    constant,
    control,
    leading,
    members,
    pair,
    read,
    shared_address,
    update,
    write,
)
from ptxasm.targets import needs

__all__ = [
    "ATOMIC", "BARRIER", "COLLECTIVE", "COPY", "FENCE", "HINT", "ISSUE", "LOAD", "MEMORY", "PURE",
    "STORE", "UPDATE", "VOLATILE", "WAIT",
    "Agree", "Effect", "Given", "Instruction", "NoOperands", "Op", "Operand", "Operands",
    "Refusal", "Result", "Results", "Rule", "Rules", "Slot", "Special",
    "address", "bracket", "constant", "constant_in", "control", "instruction", "leading", "members",
    "needs", "pair", "read", "selector_of", "shared_address", "sign_of", "sink_in", "symbol_in",
    "type_in", "update", "write",
]  # fmt: skip
