"""A symbolic machine, as the oracle for directions, ties, early clobbers and guards.

It runs a program as its author meant it, and a rendering as a hostile compiler could: with garbage
in every plain output, and with any registers shared that the constraints let it share. Values are
expression trees, so a wrong slot shows. It shares no code with ptxasm.
"""

import contextlib
import re
import zlib

from tests.strategies import INSTRUCTIONS, Statement

_OPERAND = r"[^\s,{}\[\]|]+(?:\[\d+\])?"
_TURNS = 6  # A loop that goes round more often counts as endless.


def _holds(value, seed):
    """An arbitrary but fixed truth for a predicate's value."""
    return zlib.crc32(f"{seed}{value}".encode()) >> 7 & 1 == 1


def _execute(opcode, operands, directions, registers, trace):
    pairs = list(zip(operands, directions, strict=True))
    sources = tuple(registers[name] for name, direction in pairs if direction == "r")
    results = [name for name, direction in pairs if direction == "w"]
    if opcode == "mov.b32":
        registers[results[0]] = sources[0]
    elif opcode == "mov.b128" and len(results) == 1:
        same = all(
            s[0] == half and s[1] == sources[0][1]
            for s, half in zip(sources, ("lo", "hi"), strict=True)
        )
        registers[results[0]] = sources[0][1] if same else ("pair", *sources)
    elif opcode == "mov.b128":
        registers[results[0]], registers[results[1]] = halves(sources[0])
    elif results:
        digest = zlib.crc32(repr((opcode, sources)).encode())
        registers.update({name: (opcode, index, digest) for index, name in enumerate(results)})
    else:
        trace.append((opcode, sources))


def halves(value):
    return value[1:] if value[0] == "pair" else (("lo", value), ("hi", value))


def run_program(program, values, seed):
    """The final value of each name, and the stores in order."""
    registers, trace = dict(values), []

    def holds(guard):
        return guard is None or _holds(registers[guard.lstrip("!")], seed) != guard.startswith("!")

    def run(body):
        for item in body:
            if isinstance(item, Statement):
                if holds(item.guard):
                    _execute(item.opcode, item.operands, item.directions, registers, trace)
            elif item.loops:
                run(item.body)
                for _ in range(_TURNS):
                    if holds(item.guard):
                        run(item.body)
                if holds(item.guard):
                    raise TimeoutError
            elif holds(item.guard):
                run(item.body)

    run(program.body)
    return registers, trace


def finished_runs(program, values):
    """For some choices of which predicates hold: that choice's seed, and what the program gives."""
    for seed in range(8):
        with contextlib.suppress(TimeoutError):
            yield seed, *run_program(program, values, seed)


def run_template(template, registers, seed):
    """Runs PTX whose operands are already register names, and returns the stores."""
    lines = [line for line in template.split("\n") if line[0] not in "{}."]
    trace, jumps, at = [], 0, 0
    while at < len(lines):
        line, at = lines[at], at + 1
        if line.endswith(":"):
            continue
        negated, guard, opcode, rest = re.fullmatch(r"(?:@(!?)(\S+) )?(\S+) (.*);", line).groups()
        if guard and _holds(registers[guard], seed) == bool(negated):
            continue
        operands = re.findall(_OPERAND, rest)
        if opcode == "bra":
            at, jumps = lines.index(f"{rest}:"), jumps + 1
            assert jumps < 5000, "the rendering loops where the program ends"
        elif opcode in ("setp.ne.b32", "cvt.u8.u16", "cvt.u16.u8", "selp.b32"):  # Bridges.
            assert (
                operands[1:-1] == ["1", "0"]
                if opcode == "selp.b32"
                else operands[2:] in ([], ["0"])
            )
            registers[operands[0]] = registers[
                operands[-1] if opcode == "selp.b32" else operands[1]
            ]
        elif opcode.startswith(("mov.", "cvt.u8.u8")) and len(operands) == 2:
            registers[operands[0]] = registers[operands[1]]
        else:
            shape = re.sub(_OPERAND, "x", rest)
            slots = next(
                s for o, p, s in INSTRUCTIONS if o == opcode and p.format(*"xxxx") == shape
            )
            _execute(opcode, operands, [slot[0] for slot in slots.split()], registers, trace)
    return trace


def run_rendered(rendered, sigil, values, seed, share):
    """Allocates registers by the constraints alone, runs, and returns the outputs and stores.

    With `share`, an output without `&` lives in the register of an input wherever that is allowed:
    any input for a plain output, and one that holds the same value for a read-write output.
    """
    names = rendered.outputs + rendered.inputs
    constraints = [c for c in rendered.constraints.split(",") if not c.startswith("~")]
    assert len(constraints) == len(names)

    def value_of(name):
        base, _, half = name.partition(".")
        return halves(values[base])[half == "hi"] if half else values[base]

    first = {}
    for number, (name, constraint) in enumerate(zip(names, constraints, strict=True)):
        if not constraint.startswith("="):
            first[int(constraint) if constraint.isdigit() else number] = value_of(name)
    home = {number: f"R{number}" for number in range(len(names))}
    inputs = [n for n in range(len(rendered.outputs), len(names)) if not constraints[n].isdigit()]
    for number in range(len(rendered.outputs)) if share else ():
        for other in inputs[::share] if "&" not in constraints[number] else ():
            if (
                constraints[other] == constraints[number][-1]
                and first.get(number, first[other]) == first[other]
            ):
                home[number] = home[other]
                inputs.remove(other)
                break
    registers = {home[n]: ("garbage", n) for n in home} | {home[n]: v for n, v in first.items()}
    template = re.sub(re.escape(sigil) + r"(\d+)", lambda m: home[int(m[1])], rendered.template)
    trace = run_template(template, registers, seed)
    results = {name: registers[home[number]] for number, name in enumerate(rendered.outputs)}
    return results, trace
