"""What ptxas says about a kernel: registers, spills, and the notes that Numba does not show.

A note such as C7510 (wgmma serialised) or C7508 (setmaxnreg ignored) is the only sign that a
correct kernel will be slow.
"""

from __future__ import annotations

import re
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import attrs
from cuda.pathfinder import find_nvidia_binary_utility

from ptxasm.errors import PtxError
from ptxasm.hosts.numba.hooks import CUDADispatcher, dispatch, verbose_linker


@attrs.frozen(kw_only=True)
class Report:
    """ptxas's account of one kernel. Sizes are in bytes; all but `shared` are for one thread."""

    registers: int
    stack: int
    spill_stores: int
    spill_loads: int
    shared: int  # static only
    notes: tuple[str, ...]  # numbered notes, such as "(C7508) Potential ...", and warnings
    log: str = attrs.field(repr=False)
    cubin: bytes = attrs.field(repr=False)


def kernel_report(kernel: Any, *args: object) -> Report:
    """The report for a `@cuda.jit` kernel on the current GPU.

    With `args`, the kernel is compiled for them. Without, it must have been compiled already,
    for one signature.
    """
    if not isinstance(kernel, CUDADispatcher):
        raise PtxError(f"expected a @cuda.jit kernel, not a {type(kernel).__name__}")
    if not args and len(kernel.overloads) == 1:
        (compiled,) = kernel.overloads.values()
    elif args or not kernel.py_func.__code__.co_argcount:
        compiled = dispatch(kernel, args)
    else:
        raise PtxError(
            f"{kernel.__name__} is compiled for {len(kernel.overloads)} signatures; "
            "pass its arguments too, to choose one"
        )
    linker = verbose_linker(compiled.library)
    cubin = bytes(linker.link("cubin").code)
    return _parse(linker.get_info_log() + linker.get_error_log(), cubin, compiled.entry_name)


def ptx_report(ptx: str, *, entry: str | None = None) -> Report:
    """The report for PTX, such as `cuda.compile_ptx` gives, on its `.target`. Needs no GPU.

    `entry` names the kernel if there are several. ptxas sees the whole program here, as it does
    under `@cuda.jit`, unless that has `lto=False`.
    """
    target = re.search(r"(?m)^\s*\.target\s+(sm_\w+)", ptx) if isinstance(ptx, str) else None
    if target is None:
        raise PtxError("expected the text of a PTX module, with its .target line")
    ptxas = find_nvidia_binary_utility("ptxas") or shutil.which("ptxas")
    if ptxas is None:
        raise PtxError("ptxas was not found; install it with `pip install nvidia-cuda-nvcc`")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "kernel.ptx").write_text(ptx, encoding="utf-8")
        command = [ptxas, "-v", f"-arch={target[1]}", "kernel.ptx", "-o", "kernel.cubin"]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
        if done.returncode:
            raise PtxError(f"ptxas refused the module:\n{done.stderr.strip()}")
        return _parse(done.stdout + done.stderr, Path(folder, "kernel.cubin").read_bytes(), entry)


def _parse(log: str, cubin: bytes, entry: str | None) -> Report:
    _, *parts = re.split(r"Compiling entry function '([^']+)'", log)
    sections = dict(zip(parts[::2], parts[1::2], strict=True))
    if not sections:
        raise PtxError("the module has no kernel; compile it with device=False")
    if entry is None and len(sections) == 1:
        (entry,) = sections
    if entry is None or entry not in sections:
        raise PtxError(f"entry must name one of the kernels: {', '.join(sorted(sections))}")

    def figure(unit: str) -> int:
        found = re.search(rf"(\d+) {unit}", sections[entry])
        return int(found[1]) if found else 0  # ptxas leaves out what a kernel does not use

    # Notes come before the sections, and only some say which kernel they are about.
    others = [f"'{name}'" for name in sections if name != entry]
    notes = re.findall(r"(?:\(C\d+\)|\bwarning\s*:).*", log)
    return Report(
        registers=figure("registers"),
        stack=figure("bytes stack frame"),
        spill_stores=figure("bytes spill stores"),
        spill_loads=figure("bytes spill loads"),
        shared=figure("bytes smem"),
        notes=tuple(note.strip() for note in notes if not any(name in note for name in others)),
        log=log,
        cubin=cubin,
    )
