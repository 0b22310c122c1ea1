"""The 100 calls whose compile time the benchmarks of most hosts measure."""

from __future__ import annotations

import gc
import resource
from collections.abc import Callable
from typing import Any, NamedTuple

from benchmarks.instructions import forget
from benchmarks.timing import Work

_OPCODES = [
    "add.s32", "sub.s32", "mul.lo.s32", "mul.hi.s32", "min.s32",
    "max.s32", "and.b32", "or.b32", "xor.b32", "shl.b32",
]  # fmt: skip
_CALLS = [index % len(_OPCODES) for index in range(100)]


class Ratios(NamedTuple):
    """Of the processor's time to that with hand-written asm."""

    #: The process has compiled a kernel with the same snippets before.
    again: float
    #: Every cache of ptxasm's is empty.
    first: float


def processor_time_ratios(ours: Work, by_hand: Work, rounds: int) -> Ratios:
    """The three take turns, and the best round of each counts."""
    ours()  # `forget` knows only the caches that are loaded.
    times = []
    for _ in range(rounds):
        forget()
        times.append([_processor_time(work) for work in (ours, ours, by_hand)])
    first, again, hand_written = map(min, zip(*times, strict=True))
    return Ratios(again / hand_written, first / hand_written)


def _processor_time(work: Work) -> float:
    """That of all threads, and of child processes such as ptxas."""

    def used() -> float:
        usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
        return sum(usage.ru_utime + usage.ru_stime for usage in usages)

    gc.collect()  # Neither pays for the other's garbage.
    start = used()
    work()
    return used() - start


def compile_time_ratios(
    bind: Callable[[str], Any],
    compile: Callable[..., object],
    by_hand: str | Callable[[str], Any],
    rounds: int = 15,
) -> Ratios:
    """`compile` takes lines that update `x` from `y`, and `by_hand` is one for an `{opcode}`.

    Where asm needs a function around it, `by_hand` makes that from an opcode.

    The ten snippets are bound anew in every round.
    """
    bound_lines = "\n".join(f"x = f{k}(x, y)" for k in _CALLS)

    def bound() -> None:
        compile(bound_lines, **{f"f{k}": bind(f"{op} d, x, y;") for k, op in enumerate(_OPCODES)})

    def raw() -> None:
        if isinstance(by_hand, str):
            compile("\n".join(by_hand.format(opcode=_OPCODES[k]) for k in _CALLS))
        else:
            compile(bound_lines, **{f"f{k}": by_hand(op) for k, op in enumerate(_OPCODES)})

    return processor_time_ratios(bound, raw, rounds)


def report(*hosts: Callable[[], dict[str, Ratios]]) -> None:
    print("| 100 bound calls | Against hand-written asm | Caches empty | Goal |\n|---|--:|--:|--:|")
    for ratios in hosts:
        for what, (again, first) in ratios().items():
            print(f"| {what} | {again:.2f}x | {first:.2f}x | 1.1x |", flush=True)
