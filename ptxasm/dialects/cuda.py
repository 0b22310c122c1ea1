"""CUDA C++: `%N`, `+r`, and predicates that travel in 32-bit registers."""

from __future__ import annotations

from collections.abc import Sequence

from ptxasm.dialects.lowering import Dialect, Lowering
from ptxasm.dialects.names import CPP_KEYWORDS, avoiding
from ptxasm.flow.numbering import MARK, Port
from ptxasm.types import pred

_UNSIGNED = {16: "unsigned short", 32: "unsigned", 64: "unsigned long long"}


class Cuda(Dialect):
    ties = False

    def template(self, marked: str, has_operands: bool) -> str:
        # nvcc and NVRTC leave `%%` as it is in a statement without operands.
        return marked.replace("%", "%%").replace(MARK, "%") if has_operands else marked

    def code(self, lowering: Lowering, names: Sequence[str]) -> str:
        output_names, input_names = lowering.numbering.port_names(_variables(lowering, names))
        before, after, outputs = [], [], []
        constraints = lowering.constraints.split(",")
        for index, port in enumerate(lowering.outputs):
            variable = output_names[index]
            if port.type is not port.variable.ref.type:
                carrier = f"__out{index}"
                first = f" = {_value(port, variable)}" if port.variable.direction != "write" else ""
                before.append(f"{_UNSIGNED[port.type.bits]} {carrier}{first};")
                after.append(f"{variable} = {carrier}{' != 0' * (port.variable.ref.type is pred)};")
                variable = carrier
            elif port.type.kind == "half":
                variable = f"reinterpret_cast<{_UNSIGNED[port.type.bits]}&>({variable})"
            outputs.append(f'"{constraints[index]}"({variable})')
        inputs = [
            f'"{port.type.letter}"({_value(port, name)})'
            for port, name in zip(lowering.inputs, input_names, strict=True)
        ]

        template = lowering.template
        if not outputs and not inputs and "%" in template:
            # clang always undoes `%%`. With an operand, all compilers agree.
            template, inputs = template.replace("%", "%%"), ['"n"(0)']
        sections = [", ".join(outputs), ", ".join(inputs), '"memory"' * lowering.memory]
        while len(sections) > 1 and not sections[-1]:
            sections.pop()
        opening = "asm volatile(" if lowering.side_effects else "asm("
        lines = template.replace('"', '\\"').split("\n")
        text = ('\\n"\n' + " " * len(opening) + '"').join(lines)
        colon = " :" if len(lines) == 1 else "\n" + " " * len(opening) + ":"
        operands = "".join(f"{colon} {section}".rstrip() for section in sections)
        statement = f'{opening}"{text}"{operands});'
        if not before:
            return statement
        body = "\n".join([*before, statement, *after])
        return "{\n  " + body.replace("\n", "\n  ") + "\n}"


def _variables(lowering: Lowering, names: Sequence[str]) -> list[str]:
    """`names`, with keywords changed. Temporaries are no variables, so they take no name away."""
    operands = list({names[port.variable.position] for port in lowering.outputs + lowering.inputs})
    spelled = dict(zip(operands, avoiding(CPP_KEYWORDS, operands), strict=True))
    return [spelled.get(name, name) for name in names]


def _value(port: Port, variable: str) -> str:
    type = port.variable.ref.type
    if type is pred:
        return f"{variable} ? 1u : 0u"
    if type.bits == 8:
        return f"static_cast<unsigned short>({variable})"
    if type.kind == "half":
        return f"reinterpret_cast<const {_UNSIGNED[type.bits]}&>({variable})"
    return variable
