"""ptxasm beside pyptx and TVM."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile

from benchmarks import instructions, peers
from benchmarks.timing import microseconds

_FIRST_RENDER = {
    "op": "from ptxasm.ops import mbarrier; mbarrier.ArriveExpectTx().asm(guard=True).render()",
    "text": f"import ptxasm; ptxasm.asm('@p {instructions.MBARRIER} _, [b], n;').render()",
    "pyptx": "import pyptx",
}
_TIMED = "import os, time; start = time.perf_counter(); {}; print(time.perf_counter() - start)"


def start_up() -> dict[str, float]:
    """Microseconds in a new process, with bytecode cached and without the interpreter's start."""
    best = dict.fromkeys(_FIRST_RENDER, float("inf"))
    with tempfile.TemporaryDirectory() as bytecode:
        environment = {"PYTHONPATH": os.pathsep.join(sys.path), "PYTHONPYCACHEPREFIX": bytecode}
        for _ in range(20):
            for name, code in _FIRST_RENDER.items():
                # Without `site`, no other package's hook has imported half of what is needed.
                command = [sys.executable, "-S", "-c", _TIMED.format(code)]
                seconds = float(subprocess.check_output(command, env=environment))
                best[name] = min(best[name], seconds * 1e6)
    return best


def _row(path: str, instruction: str, ours: float, peer: str, theirs: float, goal: float) -> None:
    times = f"{ours:,.{int(ours < 100)}f} | {peer} {theirs:,.0f}"
    print(f"| {path} | {instruction} | {times} | {theirs / ours:.1f} | {goal} |")


def main() -> None:
    pyptx, tvm = peers.pyptx_instructions(), peers.tvm_instructions()
    print("| Path | Instruction | ptxasm, µs | Peer, µs | Times faster | Goal |")
    print("|---|---|--:|--:|--:|--:|")
    for name in instructions.TEXTS:
        paths = {
            "New builder": (instructions.NEW_BUILDER[name], "pyptx", 2),
            "Same op": (instructions.SAME_OP[name], "pyptx", 10),
            "Same text": (instructions.same_text(name), "pyptx", 10),
            "New text": (instructions.new_text(name), "TVM", 2),
            "New text and opcode": (instructions.new_opcode(name), "TVM", 2),
        }
        works = {path: work for path, (work, _, _) in paths.items()}
        times = microseconds({**works, "pyptx": pyptx[name], "TVM": tvm[name]})
        for path, (_, peer, goal) in paths.items():
            _row(path, name, times[path], peer, times[peer], goal)
    times = start_up()
    for way in ("op", "text"):
        _row("Import and first render", f"mbarrier {way}", times[way], "pyptx", times["pyptx"], 1.5)


if __name__ == "__main__":
    main()
