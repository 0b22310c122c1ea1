"""Asynchronous copies of one thread."""

from collections.abc import Iterator

from ptxasm.intrinsics.scheme import Entry, Scheme
from ptxasm.ops import cp_async


def entries() -> Iterator[Entry]:
    for cop, size in ("ca", 4), ("ca", 8), ("ca", 16), ("cg", 16):
        for suffix, arguments in ("", "dst src"), ("s", "dst src src_size"):
            copy = Scheme(cp_async.Copy, arguments, fixed={"cp_size": size})
            yield from copy.named(f"cp.async.{cop}.shared.global.{size}.{suffix}", cop=cop)
    yield from Scheme(cp_async.CommitGroup).named("cp.async.commit.group")
    yield from Scheme(cp_async.WaitGroup, "n").named("cp.async.wait.group")
    yield from Scheme(cp_async.WaitAll).named("cp.async.wait.all")
    arrive = Scheme(cp_async.MbarrierArrive, "addr")
    yield from arrive.named("cp.async.mbarrier.arrive.{noinc}.{space}", space=(None, "shared"))
