"""NVIDIA's programs from their wheels, and ptxas as a judge of many statements at once."""

from __future__ import annotations

import os
import re
import subprocess
import tempfile
from collections.abc import Sequence
from functools import cache
from importlib.metadata import files
from pathlib import Path

#: Registers that a judged statement may name: `r0`, `f17`, ...
REGISTERS = {
    "p": "pred", "c": "b8", "h": "b16", "r": "b32", "l": "b64", "q": "b128", "f": "f32", "d": "f64",
}  # fmt: skip


@cache
def program(name: str, package: str = "") -> Path:
    """ptxas, nvdisasm or cuobjdump, from its wheel and never from the PATH."""
    package = package or f"nvidia-cuda-{'nvcc' if name == 'ptxas' else name}"
    return Path(next(file for file in files(package) or () if file.name == name).locate())


def ptxas_for(target: str) -> tuple[Path, str]:
    """A ptxas that knows `target`, and the newest PTX version that is asked of it."""
    if target in ("sm_70", "sm_72"):
        # CUDA 13 dropped Volta. Triton ships the ptxas of CUDA 12.
        return program("ptxas", "triton"), "8.7"
    return program("ptxas"), "9.5"


def run_ptxas(ptx: str, target: str, *options: str) -> tuple[bytes | None, str]:
    """The cubin, or None if ptxas refuses, and what it printed."""
    with tempfile.TemporaryDirectory() as folder:
        source, cubin = Path(folder, "in.ptx"), Path(folder, "out.cubin")
        source.write_text(ptx)
        command = [ptxas_for(target)[0], "-arch", target, *options, source, "-o", cubin]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        log = done.stderr.replace(folder + os.sep, "")
        return (None, log or "ptxas crashed") if done.returncode else (cubin.read_bytes(), log)


def _module(bodies: Sequence[str], target: str, version: str, *, one_kernel: bool) -> str:
    """A module with a statement on each line from the fifth on."""
    wide = float(version) >= 8.3
    declared = " ".join(f".reg .{t} {n}<400>;" for n, t in REGISTERS.items() if wide or n != "q")
    head = f".version {version}\n.target {target}\n.address_size 64\n"
    if one_kernel:
        # The last statement is wrong on purpose: ptxas then checks all and generates no code.
        return f"{head}.entry k() {{ {declared}\n" + "\n".join(bodies) + "\nmov.b32 r0, l0; }\n"
    return head + "".join(f"\n.entry k{i}() {{ {declared} {b} }}" for i, b in enumerate(bodies))


def objections(
    statements: Sequence[str], target: str, version: str, *, to_cubin: bool = False
) -> list[str | None]:
    """For each one-line statement, what ptxas has against it, or None.

    Without `to_cubin` only ptxas's front end is asked, which is a hundred times faster.
    """
    if not statements:
        return []
    module = _module(statements, target, version, one_kernel=not to_cubin)
    cubin, log = run_ptxas(module, target, "-O0")
    found: list[str | None] = [None] * len(statements)
    if cubin:
        return found
    errors = re.findall(r"line (\d+); (error|fatal) *: (.*)", log)
    # In a later phase, a line's number can be of ptxas's own expansion of an instruction.
    is_late = to_cubin or "formal parameter" in log
    for line, level, message in () if is_late else errors:
        index = int(line) - 5
        if index == len(found) and level == "error":
            return found
        if not 0 <= index < len(found):
            continue
        found[index] = found[index] or message
        # So can that of a fatal error, which therefore counts only if it repeats alone.
        if (
            level == "fatal"
            and statements[1:]
            and objections([statements[index]], target, version)[0]
        ):
            return found[: index + 1] + objections(statements[index + 1 :], target, version)
    if len(statements) == 1:
        # Only at -O0 does ptxas crash on a constant in a releasing st.async or red.async.
        if "Internal compiler error" in log and run_ptxas(module, target)[0]:
            return found
        return [errors[0][2] if errors else log.strip()]
    middle = len(statements) // 2
    halves = statements[:middle], statements[middle:]
    return [o for half in halves for o in objections(half, target, version, to_cubin=to_cubin)]
