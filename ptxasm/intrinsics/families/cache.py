"""Prefetches and cache control."""

from collections.abc import Iterator

from ptxasm.intrinsics.scheme import Entry, Scheme
from ptxasm.model import needs
from ptxasm.ops import cache

_HOPPER = needs("sm_90+", "8.0")


def entries() -> Iterator[Entry]:
    prefetch = Scheme(cache.Prefetch, "a", needs=_HOPPER)
    yield from prefetch.named("prefetch.{space}.{level}", level=("L1", "L2"))
    priorities = ("L2::evict_last", "L2::evict_normal")
    yield from prefetch.named("prefetch.global.{level}", level=priorities)
    tensormap = Scheme(cache.PrefetchTensormap, "a", spaces=(None, "const", "param"))
    yield from tensormap.named("prefetch.tensormap")
    yield from Scheme(cache.Prefetchu, "a", needs=_HOPPER).named("prefetchu.L1")
    apply = Scheme(cache.ApplyPriority, "a size:i64")
    yield from apply.named("applypriority.{space}.L2.evict.normal")
    yield from Scheme(cache.Discard, "a size:i64").named("discard.{space}.L2")
