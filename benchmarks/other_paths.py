"""Every other way in, on small and large inputs, and how time and memory grow with a block."""

from __future__ import annotations

import contextlib
import gc
import io
import tempfile
import tracemalloc
from collections.abc import Callable
from itertools import count
from pathlib import Path

import ptxasm
from benchmarks.instructions import NAMED_ACCUMULATORS, forget
from benchmarks.timing import Work, microseconds
from ptxasm.cli import main as command
from ptxasm.descriptors import MatrixDescriptor
from ptxasm.ops import integer, load

_NUMBERS = count()


def chain_text(length: int) -> str:
    """Loads, arithmetic, guards and branches, each with registers of its own."""
    lines = []
    for i in range(length // 5):
        lines += [
            f"ld.global.s32 $v{i}, [p+{4 * i}];",
            f"setp.lt.s32 $q{i}, $v{i}, limit;",
            f"@$q{i} {{ mul.lo.s32 $w{i}, $v{i}, {i}; add.s32 sum, sum, $w{i}; }}",
            f"@!$q{i} max.s32 most, most, $v{i};",
        ]
    return "\n".join(lines)


def chain_built(length: int) -> ptxasm.Asm:
    b = ptxasm.Builder()
    address, total = b.input("p", "global_ptr"), b.output("total", "s32")
    for i in range(length // 2):
        value = b.temp(f"v{i}", "s32")
        b.emit(load.Ld(space="global", type="s32")(value, address + 4 * i))
        b.emit(integer.Add(type="s32")(total, total, value))
    return b.build()


def _cold(work: Callable[[int], object]) -> Work:
    """`work` gets a new number each time, and every cache is emptied first."""
    return lambda: (forget(), work(next(_NUMBERS)))


def _from_text(text: str, dialect: str = "llvm") -> Work:
    return _cold(lambda n: ptxasm.asm(f"{text} // {n}").render(dialect).code)


def _peak_bytes(work: Work) -> int:
    gc.collect()  # Empties the free lists, from which a short block would draw unseen.
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def growth() -> None:
    print("| A block from | 200 instructions, ms | 2,000, ms | Time | Memory | Goal |")
    print("|---|--:|--:|--:|--:|--:|")
    ways: dict[str, Callable[[int], Work]] = {
        "Text": lambda length: _from_text(chain_text(length)),
        "A builder": lambda length: _cold(lambda _: chain_built(length).render("llvm").code),
    }
    for name, way in ways.items():
        works = {"short": way(200), "long": way(2000)}
        times = microseconds(works, rounds=12)
        memory = _peak_bytes(works["long"]) / _peak_bytes(works["short"])
        print(
            f"| {name} | {times['short'] / 1e3:.1f} | {times['long'] / 1e3:.1f} "
            f"| {times['long'] / times['short']:.1f}x | {memory:.1f}x | 12x |"
        )


def _quietly(*arguments: str) -> Work:
    def work(_: int) -> None:
        with contextlib.redirect_stdout(io.StringIO()):
            command(arguments)

    return _cold(work)


def ways_in() -> None:
    inputs = {
        "One load": "@p ld.global.f32 x, [a];",
        "wgmma, 128 names": NAMED_ACCUMULATORS,
        "2,000 instructions": chain_text(2000),
    }
    rows: dict[str, dict[str, Work]] = {}
    with tempfile.TemporaryDirectory() as folder:
        for index, (name, text) in enumerate(inputs.items()):
            snippet = ptxasm.asm(text)
            llvm, source = snippet.render("llvm"), Path(folder, f"{index}.cu")
            source.write_text(f"__device__ void f() {{\n{snippet.render('cuda').code}\n}}\n")
            works = {f"Text to `{d}`": _from_text(text, d) for d in ptxasm.DIALECTS}
            for way in (ptxasm.lift, ptxasm.check):
                works[f"`{way.__name__}`"] = _cold(
                    lambda n, w=way, r=llvm: w(f"{r.template} // {n}", r.constraints)
                )
            works["`render` command"] = _quietly("render", text)
            works["`check` command"] = _quietly("check", str(source))
            for way_name, time in microseconds(works, rounds=5).items():
                rows.setdefault(way_name, {})[name] = time
    print(f"| Way in, ms | {' | '.join(inputs)} |\n|---|--:|--:|--:|")
    for way_name, times in rows.items():
        print(f"| {way_name} | {' | '.join(f'{time / 1e3:.2f}' for time in times.values())} |")

    others = {
        "`list` command": _quietly("list"),
        "`explain ld` command": _quietly("explain", "ld"),
        "A descriptor's value": lambda: MatrixDescriptor(
            leading=16, stride=1024, swizzle=128
        ).encode(1024),
        "A descriptor's `Asm`": _cold(
            lambda n: MatrixDescriptor(leading=16 + n % 999 * 16, stride=1024, swizzle=128).asm()
        ),
    }
    print("\n| Way in | ms |\n|---|--:|")
    for name, time in microseconds(others, rounds=5).items():
        print(f"| {name} | {time / 1e3:.3f} |")


def main() -> None:
    growth()
    print()
    ways_in()


if __name__ == "__main__":
    main()
