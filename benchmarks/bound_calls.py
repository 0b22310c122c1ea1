"""The 100 calls whose compile time the benchmarks of most hosts measure."""

from __future__ import annotations

import gc
import resource
from collections.abc import Callable
from typing import Any

from benchmarks.timing import Work

_OPCODES = [
    "add.s32", "sub.s32", "mul.lo.s32", "mul.hi.s32", "min.s32",
    "max.s32", "and.b32", "or.b32", "xor.b32", "shl.b32",
]  # fmt: skip
_CALLS = [index % len(_OPCODES) for index in range(100)]


def processor_time_ratio(ours: Work, by_hand: Work, rounds: int) -> float:
    """The two take turns, and the best round of each counts."""
    times = [(_processor_time(ours), _processor_time(by_hand)) for _ in range(rounds)]
    best_ours, best_by_hand = map(min, zip(*times, strict=True))
    return best_ours / best_by_hand


def _processor_time(work: Work) -> float:
    """That of all threads, and of child processes such as ptxas."""

    def used() -> float:
        usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
        return sum(usage.ru_utime + usage.ru_stime for usage in usages)

    gc.collect()  # Neither pays for the other's garbage.
    start = used()
    work()
    return used() - start


def compile_time_ratio(
    bind: Callable[[str], Any],
    compile: Callable[..., object],
    by_hand: str | Callable[[str], Any],
    rounds: int = 15,
) -> float:
    """`compile` takes lines that update `x` from `y`, and `by_hand` is one for an `{opcode}`.

    Where asm needs a function around it, `by_hand` makes that from an opcode.

    Parsing and binding the ten snippets counts in every round.
    """
    bound_lines = "\n".join(f"x = f{k}(x, y)" for k in _CALLS)

    def bound() -> None:
        compile(bound_lines, **{f"f{k}": bind(f"{op} d, x, y;") for k, op in enumerate(_OPCODES)})

    def raw() -> None:
        if isinstance(by_hand, str):
            compile("\n".join(by_hand.format(opcode=_OPCODES[k]) for k in _CALLS))
        else:
            compile(bound_lines, **{f"f{k}": by_hand(op) for k, op in enumerate(_OPCODES)})

    return processor_time_ratio(bound, raw, rounds)


def report(ratios: dict[str, float]) -> None:
    for what, ratio in ratios.items():
        print(f"{what}: {ratio:.2f}x that of hand-written asm")
