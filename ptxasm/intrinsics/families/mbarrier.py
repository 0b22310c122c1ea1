"""Barriers in shared memory: the names of sm_80, then those with a scope and a space."""

from collections.abc import Iterator

from ptxasm.intrinsics.scheme import Entry, Scheme
from ptxasm.model import needs
from ptxasm.ops import mbarrier

_SPACES = {"": None, "shared": "shared"}
_SCOPES = ("cta", "cluster")
_HOPPER = needs("sm_90+", "8.0")
_ARRIVALS = (
    ("mbarrier.arrive", mbarrier.Arrive, mbarrier.ArriveExpectTx),
    ("mbarrier.arrive.drop", mbarrier.ArriveDrop, mbarrier.ArriveDropExpectTx),
)


def entries() -> Iterator[Entry]:
    yield from Scheme(mbarrier.Init, "addr count").named("mbarrier.init.{space}", space=_SPACES)
    yield from Scheme(mbarrier.Inval, "addr").named("mbarrier.inval.{space}", space=_SPACES)
    for name, cls, _ in _ARRIVALS:
        yield from Scheme(cls, "addr", "state").named(name + ".{space}", space=_SPACES)
        counted = Scheme(cls, "addr count", "state")
        yield from counted.named(name + ".noComplete.{space}", space=_SPACES, no_complete=True)
    test = Scheme(mbarrier.TestWait, "addr state", "wait_complete")
    yield from test.named("mbarrier.test.wait.{space}", space=_SPACES)
    yield from Scheme(mbarrier.PendingCount, "state", "count").named("mbarrier.pending.count")
    yield from _signals()
    yield from _waits()


def _signals() -> Iterator[Entry]:
    for word, space, state in ("cta", "shared", "state"), ("cluster", "shared::cluster", ""):
        for name, arrive, expecting in _ARRIVALS:
            counted = Scheme(arrive, "addr count", state, implied={"count": 1}, needs=_HOPPER)
            yield from _ordered(counted, name, "release", word, space)
            expect = Scheme(expecting, "addr tx_count", state)
            yield from _ordered(expect, name + ".expect.tx", "release", word, space)
        for verb, cls in ("expect", mbarrier.ExpectTx), ("complete", mbarrier.CompleteTx):
            count, name = Scheme(cls, "addr tx_count"), f"mbarrier.{verb}.tx.scope"
            yield from count.named(
                f"{name}.{{scope}}.space.{word}", sem="relaxed", scope=_SCOPES, space=space
            )
            yield from count.named(f"{name}.cta.space.{word}", space=space)


def _waits() -> Iterator[Entry]:
    for name, cls, phase in (
        ("test.wait", mbarrier.TestWait, "state"),
        ("test.wait.parity", mbarrier.TestWaitParity, "phase_parity"),
        ("try.wait", mbarrier.TryWait, "state"),
        ("try.wait.parity", mbarrier.TryWaitParity, "phase_parity"),
        ("try.wait.tl", mbarrier.TryWait, "state suspend_time_hint"),
        ("try.wait.parity.tl", mbarrier.TryWaitParity, "phase_parity suspend_time_hint"),
    ):
        wait = Scheme(cls, f"addr {phase}", "wait_complete")
        yield from _ordered(wait, f"mbarrier.{name}", "acquire", "cta", "shared")


def _ordered(scheme: Scheme, name: str, usual: str, word: str, space: str) -> Iterator[Entry]:
    """The four orderings of an arrival or a wait. `usual` is the one that names leave out."""
    yield from scheme.named(f"{name}.scope.cta.space.{word}", space=space)
    sem = {"": usual, "relaxed": "relaxed"}
    pattern = f"{name}.{{sem}}.scope.{{scope}}.space.{word}"
    yield from scheme.named(pattern, sem=sem, scope=_SCOPES, space=space)
