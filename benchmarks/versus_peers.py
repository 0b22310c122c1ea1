"""ptxasm beside pyptx and TVM."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile

from benchmarks import instructions, peers
from benchmarks.timing import microseconds

_FIRST_RENDER = {
    "op": "from ptxasm.ops import mbarrier; mbarrier.ArriveExpectTx().asm(guard=True).render('llvm')",
    "text": "import ptxasm; ptxasm.asm('@p mbarrier.arrive.expect_tx.shared.b64 _, [b], n;').render('llvm')",
    "pyptx": "import pyptx",
}


def start_up() -> dict[str, float]:
    """Milliseconds in a new process, with bytecode cached and without the interpreter's start."""
    best = dict.fromkeys(_FIRST_RENDER, float("inf"))
    with tempfile.TemporaryDirectory() as bytecode:
        # Without `site`, no other package's start-up hook has imported half of what is needed.
        environment = {"PYTHONPATH": os.pathsep.join(sys.path), "PYTHONPYCACHEPREFIX": bytecode}
        for _ in range(20):
            for name, code in _FIRST_RENDER.items():
                timed = f"import os, time; s = time.perf_counter(); {code}; print(time.perf_counter() - s)"
                seconds = subprocess.check_output(
                    [sys.executable, "-S", "-c", timed], env=environment
                )
                best[name] = min(best[name], float(seconds) * 1e3)
    return best


def main() -> None:
    pyptx, tvm = peers.pyptx_instructions(), peers.tvm_instructions()
    print(
        "| Path | Instruction | ptxasm, us | Peer, us | Times faster | Goal |\n|---|---|--:|--:|--:|--:|"
    )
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
            ratio = times[peer] / times[path]
            print(
                f"| {path} | {name} | {times[path]:.1f} | {peer} {times[peer]:.0f} | {ratio:.1f} | {goal} |"
            )
    times = start_up()
    for way in ("op", "text"):
        print(
            f"| Import and first render | mbarrier {way} | {times[way] * 1e3:.0f} "
            f"| pyptx {times['pyptx'] * 1e3:.0f} | {times['pyptx'] / times[way]:.1f} | 1.5 |"
        )


if __name__ == "__main__":
    main()
