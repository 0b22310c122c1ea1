"""Fences, which order a thread's memory accesses within a proxy or between two."""

from typing import Literal

from ptxasm.model import FENCE, MEMORY, Effect, Instruction, NoOperands, Op, Operand, Rules
from ptxasm.model import address, constant, instruction, needs
from ptxasm.ops._memory import TENSOR_MAP_ALIGNMENT, Scope
from ptxasm.types import u32

_ONE_WAY, _NEWEST = needs("sm_90+", "8.6"), needs("sm_90+", "9.4")
_ALIAS, _ASYNC, _TENSORMAP = needs(ptx="7.5"), needs("sm_90+", "8.0"), needs("sm_90+", "8.3")


@instruction(
    "fence {sem}.{scope}",
    MEMORY,
    since={"cluster": needs("sm_90+", "7.8"), "acquire release": _ONE_WAY},
)
class Fence(NoOperands):
    """Order this thread's accesses as the threads of `scope` see them. No `sem` is `acq_rel`."""

    scope: Scope
    sem: Literal["sc", "acq_rel", "acquire", "release"] | None = None

    def rules(self) -> Rules:
        return () if self.sem else [FENCE]


@instruction("membar {level}", FENCE)
class Membar(NoOperands):
    """The older name of `fence.sc`. The level `gl` is the scope `gpu`."""

    level: Literal["cta", "gl", "sys"]

    @property
    def scope(self) -> Scope:
        return "gpu" if self.level == "gl" else self.level


@instruction("fence mbarrier_init.release.cluster", MEMORY | Effect.CROSSABLE, _ASYNC)
class MbarrierInit(NoOperands):
    """Release this thread's `mbarrier.init`s, and nothing else, to the cluster."""


class _Restricted(NoOperands):
    sem: Literal["acquire", "release"]

    @property
    def space(self) -> Literal["shared::cta", "shared::cluster"]:
        return "shared::cta" if self.sem == "release" else "shared::cluster"


@instruction("fence {sem}.sync_restrict::{space}.cluster", MEMORY, _ONE_WAY)
class SyncRestrict(_Restricted):
    """Release only the CTA's shared memory, or acquire only the cluster's."""


@instruction("fence.proxy alias.{sem}.{scope}", MEMORY, _ALIAS, {"acquire release": _NEWEST})
class ProxyAlias(NoOperands):
    """Order accesses that reach one location through different virtual addresses.

    With `sem` it also synchronises with other threads, in the scope `sys`.
    """

    sem: Literal["acquire", "release"] | None = None

    def rules(self) -> Rules:
        return () if self.sem else [FENCE]

    @property
    def scope(self) -> Literal["sys"] | None:
        return "sys" if self.sem else None


@instruction("fence alias.sync_restrict::read.release.sys", MEMORY, needs("sm_90+", "9.5"))
class AliasReleaseReads(NoOperands):
    """Release only this thread's reads, before accesses through another virtual address."""


@instruction("membar.proxy {proxykind}", FENCE, _ALIAS, {"async": _ASYNC})
class MembarProxy(NoOperands):
    """The older name of `fence.proxy`."""

    proxykind: Literal["alias", "async"]


@instruction("fence.proxy async.{space}", FENCE, _ASYNC)
class ProxyAsync(NoOperands):
    """Order ordinary accesses with those of bulk copies and tensor cores, in `space` or in all."""

    space: Literal["global", "shared::cta", "shared::cluster"] | None = None


@instruction("fence.proxy async::generic.{sem}.sync_restrict::{space}.cluster", MEMORY, _ONE_WAY)
class ProxyAsyncSyncRestrict(_Restricted):
    """As `SyncRestrict`, from ordinary accesses to later asynchronous ones."""


@instruction(
    "fence.proxy async::generic.release.sync_restrict::shared::cluster::read.{scope}",
    MEMORY,
    _NEWEST,
)
class ProxyAsyncReleaseReads(NoOperands):
    """Order this thread's own reads of the cluster's shared memory before asynchronous accesses."""

    scope: Literal["cta", "cluster"] = "cluster"


@instruction("fence.proxy {proxykinds}.alias.{sem}.sys", MEMORY, needs("sm_100+", "9.3"))
class ProxyFabric(NoOperands):
    """Order accesses into or out of the fabric proxy. `proxykinds` reads `to::from`."""

    proxykinds: Literal["generic::fabric", "fabric::generic", "fabric::fabric"]
    sem: Literal["acquire", "release"]


@instruction("fence.proxy tensormap::generic.release.{scope}", MEMORY, _TENSORMAP)
class ProxyTensormapRelease(NoOperands):
    """Release ordinary writes to a tensor map, for a `ProxyTensormapAcquire` to take up."""

    scope: Scope


@instruction("fence.proxy tensormap::generic.acquire.{scope}", MEMORY, _TENSORMAP)
class ProxyTensormapAcquire(Op):
    """Let tensor copies see a changed tensor map. `addr` is generic and lies in global memory."""

    scope: Scope

    def __call__(self, addr: Operand, size: Operand = 128) -> Instruction:
        return self.operands(
            address(addr, None, alignment=TENSOR_MAP_ALIGNMENT), constant(size, u32, (128,))
        )
