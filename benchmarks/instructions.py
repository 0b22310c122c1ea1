"""The three instructions of the comparison, built and rendered in each of ptxasm's ways."""

from __future__ import annotations

import gc
from collections.abc import Callable
from functools import cache
from itertools import count, cycle

import ptxasm
from benchmarks.timing import Prepared, Work
from ptxasm import Builder, b16, b64, f32, generic_ptr, pred, s32, shared_ptr, u32
from ptxasm.builder import draft
from ptxasm.cache import Cache
from ptxasm.ops import mbarrier, tma, wgmma

# More sets of names than any cache holds, so that none is met twice.
_names = cycle([[f"{letter}{i}" for letter in "abcdeg"] for i in range(10_000)])
_constants = count(1)

MBARRIER = "mbarrier.arrive.expect_tx.shared.b64"
TENSOR_LOAD = (
    "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster"
)
WGMMA = "wgmma.mma_async.sync.aligned.m64n256k16.f32.f16.f16"

TEXTS = {
    "mbarrier": "@p " + MBARRIER + " _, [bar], size;",
    "tensor load": "@p " + TENSOR_LOAD + " [dst], [map, {coords...}], [bar], mask;",
    "wgmma": WGMMA + " {d...}, a, b, p, 1, 1, 0, 0;",
}
NAMED_ACCUMULATORS = TEXTS["wgmma"].replace("d...", ", ".join(f"d{i}" for i in range(128)))


def _mbarrier(constant: int | None = None) -> object:
    bar, size, leader, _, _, _ = next(_names)
    b = Builder()
    arrive = mbarrier.ArriveExpectTx()(b.input(bar, shared_ptr), constant or b.input(size, u32))
    b.emit(arrive, guard=b.input(leader, pred))
    return b.build().render("llvm")


def _tensor_load(constant: int | None = None) -> object:
    dst, tensor_map, coords, bar, mask, leader = next(_names)
    b = Builder()
    load = tma.Load(dim=2, multicast=True)(
        b.input(dst, shared_ptr),
        b.input(tensor_map, generic_ptr),
        [b.input(coords, s32), constant] if constant else b.input(coords, s32, 2),
        b.input(bar, shared_ptr),
        b.input(mask, b16),
    )
    b.emit(load, guard=b.input(leader, pred))
    return b.build().render("llvm")


def _wgmma(constant: int | None = None) -> object:
    acc, left, right, accumulate, _, _ = next(_names)
    b = Builder()
    product = wgmma.MmaAsync(n=256, dtype="f32", atype="f16", btype="f16")
    b.emit(
        product(
            b.output(acc, f32, 128),
            b.input(left, b64),
            constant or b.input(right, b64),
            b.input(accumulate, pred),
        )
    )
    return b.build().render("llvm")


#: A new builder with new names each time. A constant takes the place of one register.
BUILT: dict[str, Callable[..., object]] = {
    "mbarrier": _mbarrier,
    "tensor load": _tensor_load,
    "wgmma": _wgmma,
}

SAME_OP: dict[str, Work] = {
    "mbarrier": lambda: mbarrier.ArriveExpectTx().asm(guard=True).render("llvm"),
    "tensor load": lambda: tma.Load(dim=2, multicast=True).asm(guard=True).render("llvm"),
    "wgmma": lambda: (
        wgmma.MmaAsync(n=256, dtype="f32", atype="f16", btype="f16").asm().render("llvm")
    ),
}


def new_constant(instruction: str) -> Work:
    """One operand is a constant that was never seen, so its statement is checked and printed."""
    build = BUILT[instruction]
    return lambda: build(next(_constants))


def new_shape(instruction: str) -> Prepared:
    """As `new_constant`, and no block of that shape is remembered either."""
    return Prepared(draft._BLOCKS.clear, new_constant(instruction))


def from_text(text: str) -> Work:
    return lambda: ptxasm.asm(text).render("llvm")


def forget() -> None:
    """Empty every cache. Tables that are made once, such as the catalogue's index, stay."""
    for clear in _ways_to_clear():
        clear()


@cache
def _ways_to_clear() -> list[Callable[[], None]]:
    ptxasm.asm(TEXTS["wgmma"]).render()  # Loads the modules that have caches.
    bounded = type(cache(int))
    return [
        found.clear if type(found) is Cache else found.cache_clear
        for found in gc.get_objects()
        if type(found) is Cache
        or (
            type(found) is bounded
            and found.__module__.startswith("ptxasm")
            and found.cache_info().maxsize
        )
    ]
