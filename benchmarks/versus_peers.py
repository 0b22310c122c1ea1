"""ptxasm beside pyptx and TVM."""

from __future__ import annotations

from benchmarks import instructions, peers
from benchmarks.timing import Prepared, Work, microseconds


def main() -> None:
    pyptx, tvm = peers.pyptx_instructions(), peers.tvm_instructions()
    print("| Path | Instruction | ptxasm, µs | Peer, µs | Times faster | Goal |")
    print("|---|---|--:|--:|--:|--:|")
    for name, text in instructions.TEXTS.items():
        paths: dict[str, tuple[Work | Prepared, str, int]] = {
            "New shape": (instructions.new_shape(name), "pyptx", 1),
            "New constant": (instructions.new_constant(name), "pyptx", 1),
            "Known shape": (instructions.BUILT[name], "pyptx", 2),
            "Same op": (instructions.SAME_OP[name], "pyptx", 10),
            "Same text": (instructions.from_text(text), "pyptx", 10),
            "Text, caches empty": (_cold(text), "TVM", 2),
        }
        if name == "wgmma":
            paths["The same, 128 names"] = _cold(instructions.NAMED_ACCUMULATORS), "TVM", 2
        for path, (work, peer, goal) in paths.items():
            rival = pyptx[name] if peer == "pyptx" else tvm[name]
            ours, theirs = microseconds({"ptxasm": work, peer: rival}).values()
            times = f"{ours:,.{int(ours < 100)}f} | {peer} {theirs:,.0f}"
            print(f"| {path} | {name} | {times} | {theirs / ours:.1f} | {goal} |", flush=True)


def _cold(text: str) -> Prepared:
    return Prepared(instructions.forget, instructions.from_text(text))


if __name__ == "__main__":
    main()
