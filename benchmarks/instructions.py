"""The three instructions of the comparison, built and rendered in each of ptxasm's ways."""

from __future__ import annotations

from itertools import cycle

import ptxasm
from benchmarks.timing import Work
from ptxasm import Builder, b16, b64, f32, generic_ptr, pred, s32, shared_ptr, u32
from ptxasm.builder import draft
from ptxasm.model import call
from ptxasm.ops import mbarrier, tma, wgmma
from ptxasm.text.opcodes import ops_for

# More sets of names than any cache holds, so that none is met twice.
_NAMES = [[f"{letter}{i}" for letter in "abcdeg"] for i in range(10_000)]
_names = cycle(_NAMES)

MBARRIER = "mbarrier.arrive.expect_tx.shared.b64"
TENSOR_LOAD = (
    "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster"
)
WGMMA = "wgmma.mma_async.sync.aligned.m64n256k16.f32.f16.f16"

TEXTS = {
    "mbarrier": "@{0} " + MBARRIER + " _, [{1}], {2};",
    "tensor load": "@{0} " + TENSOR_LOAD + " [{1}], [{2}, {{{3}...}}], [{4}], {5};",
    "wgmma": WGMMA + " {{{0}...}}, {1}, {2}, {3}, 1, 1, 0, 0;",
}


def _mbarrier() -> object:
    bar, size, leader, _, _, _ = next(_names)
    b = Builder()
    arrive = mbarrier.ArriveExpectTx()(b.input(bar, shared_ptr), b.input(size, u32))
    b.emit(arrive, guard=b.input(leader, pred))
    return b.build().render("llvm")


def _tensor_load() -> object:
    dst, tensor_map, coords, bar, mask, leader = next(_names)
    b = Builder()
    load = tma.Load(dim=2, multicast=True)(
        b.input(dst, shared_ptr),
        b.input(tensor_map, generic_ptr),
        b.input(coords, s32, 2),
        b.input(bar, shared_ptr),
        b.input(mask, b16),
    )
    b.emit(load, guard=b.input(leader, pred))
    return b.build().render("llvm")


def _wgmma() -> object:
    acc, left, right, accumulate, _, _ = next(_names)
    b = Builder()
    product = wgmma.MmaAsync(n=256, dtype="f32", atype="f16", btype="f16")
    b.emit(
        product(
            b.output(acc, f32, 128),
            b.input(left, b64),
            b.input(right, b64),
            b.input(accumulate, pred),
        )
    )
    return b.build().render("llvm")


NEW_BUILDER: dict[str, Work] = {"mbarrier": _mbarrier, "tensor load": _tensor_load, "wgmma": _wgmma}

SAME_OP: dict[str, Work] = {
    "mbarrier": lambda: mbarrier.ArriveExpectTx().asm(guard=True).render("llvm"),
    "tensor load": lambda: tma.Load(dim=2, multicast=True).asm(guard=True).render("llvm"),
    "wgmma": lambda: (
        wgmma.MmaAsync(n=256, dtype="f32", atype="f16", btype="f16").asm().render("llvm")
    ),
}


def same_text(instruction: str) -> Work:
    text = TEXTS[instruction].format(*"abcdeg")
    return lambda: ptxasm.asm(text).render("llvm")


def new_text(instruction: str, suffix: str = "") -> Work:
    """The names are new, but the instruction has been met."""
    texts = cycle(
        [TEXTS[instruction].format(*(name + suffix for name in names)) for names in _NAMES]
    )
    return lambda: ptxasm.asm(next(texts)).render("llvm")


def new_opcode(instruction: str) -> Work:
    """Nothing is known of the opcode, the statement or the block."""
    render = new_text(instruction, "x")

    def work() -> object:
        forget()
        return render()

    return work


def forget(*, opcodes: bool = True) -> None:
    if opcodes:
        ops_for.cache_clear()
    call._STATEMENTS.clear()
    draft._BLOCKS.clear()
