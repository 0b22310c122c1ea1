"""Fences."""

from collections.abc import Iterator

from ptxasm.intrinsics.scheme import Entry, Scheme
from ptxasm.ops import fence


def entries() -> Iterator[Entry]:
    membar, sc = Scheme(fence.Membar), Scheme(fence.Fence)
    yield from membar.named("membar.{level}")
    yield from sc.named("membar.{scope}", sem="sc", scope={"cta": "cta", "gl": "gpu", "sys": "sys"})
    yield from sc.named("fence.sc.cluster", sem="sc", scope="cluster")
    yield from Scheme(fence.MbarrierInit).named("fence.mbarrier_init.release.cluster")
    yield from Scheme(fence.ProxyAlias).named("fence.proxy.alias")
    spaces = {"shared_cta": "shared::cta", "shared_cluster": "shared::cluster", "global": "global"}
    yield from Scheme(fence.ProxyAsync).named(
        "fence.proxy.async.{space}", space={"": None, **spaces}
    )
    tensormap = "fence.proxy.tensormap_generic"
    yield from Scheme(fence.ProxyTensormapRelease).named(tensormap + ".release.{scope}")
    yield from Scheme(fence.ProxyTensormapAcquire, "addr size").named(
        tensormap + ".acquire.{scope}"
    )
    for sem, space in ("acquire", "cluster"), ("release", "cta"):
        ending = f"{sem}.sync_restrict.space.{space}.scope.cluster"
        yield from Scheme(fence.SyncRestrict).named(f"fence.{ending}", sem=sem)
        proxy = Scheme(fence.ProxyAsyncSyncRestrict)
        yield from proxy.named(f"fence.proxy.async_generic.{ending}", sem=sem)
