"""The machine code in a cubin, for tests that compare what two kernels cost."""

from __future__ import annotations

import re
import subprocess
import tempfile
from pathlib import Path

from tools.ptxas import program, run_ptxas


def assemble(ptx: str) -> bytes:
    """The cubin for the target that `ptx` names."""
    (target,) = re.findall(r"^\.target\s+(\w+)", ptx, re.MULTILINE)
    cubin, log = run_ptxas(ptx, target)
    if cubin is None:
        raise AssertionError(f"ptxas refuses:\n{log}")
    return cubin


def disassemble(cubin: bytes) -> str:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "in.cubin")
        path.write_bytes(cubin)
        command = [program("nvdisasm"), "--print-code", path]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def kernels(cubin: bytes) -> dict[str, list[str]]:
    """Each function's instructions, such as `@P0 STS [R0], R1`, without the `NOP`s that pad it."""
    _, *parts = re.split(r"^\s*\.section\s+\.text\.([^,]+),", disassemble(cubin), flags=re.M)
    lines = (re.findall(r"/\*[0-9a-f]{4,}\*/\s+(.*?)\s*;", body) for body in parts[1::2])
    return {
        name: [line for line in found if line != "NOP"]
        for name, found in zip(parts[::2], lines, strict=True)
    }


def instructions(cubin: bytes) -> list[str]:
    """The instructions of all functions. Its length is what a kernel costs."""
    return [line for lines in kernels(cubin).values() for line in lines]


def count(cubin: bytes, opcode: str) -> int:
    """How many instructions are `opcode`, with any guard and any further modifiers."""
    pattern = re.compile(rf"(@\S+\s+)?{re.escape(opcode)}\b")
    return sum(1 for line in instructions(cubin) if pattern.match(line))
