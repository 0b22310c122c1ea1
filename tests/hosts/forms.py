"""A form of each instruction of the catalogue, and the targets on which to compile it."""

import functools
from itertools import islice
from typing import NamedTuple

from ptxasm import Asm, Effect, PtxError, imm
from ptxasm.ops import FAMILIES, classes_in

MAIN_TARGETS = ("sm_90a", "sm_100a")


class Form(NamedTuple):
    family: str
    opcode: str
    snippet: Asm
    #: A legal number for each `imm` operand.
    constants: dict

    @property
    def targets(self):
        return [t for t in MAIN_TARGETS if self.snippet.supports(t)] or self.snippet.targets[-1:]


def _form(family, op):
    """None for one that cannot stand alone, as a branch or a reader of the carry."""
    try:
        # Through an integer address or from a surface, loaded bits need a type.
        types = {"d": "u8"} if op.opcode in ("ld.global.b8", "suld.b.1d.b8.trap") else None
        # Unguarded, an exit would leave ptxas nothing after it to compile.
        snippet = op.asm(guard=Effect.STOPS in op.effects, types=types)
        values = {slot.name: slot.values for slot in op.slots}
        constants = {p.name: (values[p] or [1])[-1] for p in snippet.parameters if p.type is imm}
        return Form(family, op.opcode, snippet, constants)
    except PtxError:
        return None


@functools.cache
def of_each_class(family):
    firsts = (
        next(filter(None, (_form(family, op) for op in islice(cls.forms(), 8))), None)
        for cls in classes_in(family)
    )
    return [form for form in firsts if form]


@functools.cache
def by_target():
    """For each family a form on sm_90a and on sm_100a, or if it has neither, on another target."""
    chosen = {}
    for family in FAMILIES:
        found = {t: form for form in reversed(of_each_class(family)) for t in form.targets}
        assert found, f"{family} has no form that stands alone"
        for target in [t for t in MAIN_TARGETS if t in found] or list(found)[:1]:
            chosen.setdefault(target, []).append(found[target])
    return chosen
