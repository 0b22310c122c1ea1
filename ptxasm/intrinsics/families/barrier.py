"""Barriers. LLVM spells the aligned ones `bar`, which is the same instruction."""

from collections.abc import Iterator

from ptxasm.intrinsics.scheme import Entry, Scheme
from ptxasm.ops import barrier


def entries() -> Iterator[Entry]:
    for word, operands in ("all", "a"), ("count", "a b"):
        yield from Scheme(barrier.BarSync, operands).named(f"barrier.cta.sync.aligned.{word}")
        yield from Scheme(barrier.Sync, operands).named(f"barrier.cta.sync.{{aligned}}.{word}")
        for cls, aligned in (barrier.BarRed, "aligned"), (barrier.Red, "{aligned}"):
            red = Scheme(cls, f"{operands} c", "d")
            yield from red.named(f"barrier.cta.red.{{op}}.{aligned}.{word}")
    yield from Scheme(barrier.BarArrive, "a b").named("barrier.cta.arrive.aligned.count")
    yield from Scheme(barrier.Arrive, "a b").named("barrier.cta.arrive.{aligned}.count")
    yield from Scheme(barrier.WarpSync, "membermask").named("bar.warp.sync")
    arrive = Scheme(barrier.ClusterArrive)
    yield from arrive.named("barrier.cluster.arrive.{sem}.{aligned}", sem=(None, "relaxed"))
    yield from arrive.named("barrier.cluster.arrive.{aligned}", sem="release")
    for sem in None, "acquire":
        yield from Scheme(barrier.ClusterWait).named("barrier.cluster.wait.{aligned}", sem=sem)

    # The names before LLVM 21, which libNVVM still has.
    yield from Scheme(barrier.BarSync, fixed={"a": 0}, exported=False).named("barrier0")
    red = Scheme(barrier.BarRed, "c:i32", "d:i32", fixed={"a": 0}, exported=False)
    yield from red.named("barrier0.{op}")
    for name, sync, operands in (
        ("bar.sync", barrier.BarSync, "a"),
        ("barrier.n", barrier.BarSync, "a"),
        ("barrier", barrier.BarSync, "a b"),
        ("barrier.sync", barrier.Sync, "a"),
        ("barrier.sync.cnt", barrier.Sync, "a b"),
    ):
        yield from Scheme(sync, operands, exported=False).named(name)
