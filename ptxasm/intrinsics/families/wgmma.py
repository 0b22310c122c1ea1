"""The fences of `wgmma`. LLVM has no intrinsic for the product itself."""

from collections.abc import Iterator

from ptxasm.intrinsics.scheme import Entry, Scheme
from ptxasm.ops import wgmma


def entries() -> Iterator[Entry]:
    yield from Scheme(wgmma.Fence).named("wgmma.fence.sync.aligned")
    yield from Scheme(wgmma.CommitGroup).named("wgmma.commit_group.sync.aligned")
    yield from Scheme(wgmma.WaitGroup, "n:i64").named("wgmma.wait_group.sync.aligned")
