"""Bulk copies. The barrier is the second argument, and comes after the size in PTX."""

from collections.abc import Iterator

from ptxasm.intrinsics.scheme import Entry, Scheme, flag
from ptxasm.ops import bulk

_FLAGS = flag("multicast") | flag("cache_hint")
_HINT = "cache_policy:i64 cache_hint"


def entries() -> Iterator[Entry]:
    multicast = "dst mbar:shared src size cta_mask:i16 cache_policy:i64 multicast cache_hint"
    for name, cls, arguments, fields in (
        ("global.to.shared.cluster", bulk.Load, multicast, {}),
        ("global.to.shared.cta", bulk.Load, f"dst mbar src size {_HINT}", {"space": "shared::cta"}),
        ("shared.cta.to.cluster", bulk.CopyToCluster, "dst mbar:shared src size", {}),
        ("shared.cta.to.global", bulk.Store, f"dst src size {_HINT}", {}),
        (
            "shared.cta.to.global.bytemask",
            bulk.Store,
            f"dst src size {_HINT} byte_mask",
            {"cp_mask": True},
        ),
        ("prefetch.L2", bulk.Prefetch, f"src size {_HINT}", {}),
        ("commit.group", bulk.CommitGroup, "", {}),
        ("wait.group.{read}", bulk.WaitGroup, "n", {}),
    ):
        flags = {word: _FLAGS[word] for word in arguments.split() if word in _FLAGS}
        yield from Scheme(cls, arguments, flags=flags).named(f"cp.async.bulk.{name}", **fields)
