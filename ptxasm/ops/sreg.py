"""The special registers, for `mov.Mov` and `cvt.Cvt`: `sreg.laneid`, `sreg.tid_x`, `sreg.pm[3]`."""

from typing import Any

import attrs

from ptxasm.model import Special, needs
from ptxasm.targets import ANY, Needs
from ptxasm.types import Type, b32, pred, u32, u64

#: Every special register, by its name in PTX.
REGISTERS: dict[str, Special] = {}

_COLOURS = dict(zip("rgba", "xyzw", strict=True))
_CLUSTERS, _RESERVED = needs("sm_90+", "7.8"), needs("sm_80+", "7.6")


def _register(name: str, type: Type = u32, since: Needs = ANY, **options: Any) -> Special:
    return REGISTERS.setdefault(f"%{name}", Special(f"%{name}", type, since, **options))


def _grid_axes(name: str) -> list[Special]:
    return [_register(f"{name}.{axis}", legacy_bits=(16,)) for axis in "xyzw"]


def _cluster_axes(name: str) -> list[Special]:
    return [_register(f"{name}.{axis}", u32, _CLUSTERS) for axis in "xyzw"]


def named(name: str) -> Special | None:
    """The register that text calls so. `.r`, `.g`, `.b` and `.a` are `.x` to `.w`."""
    vector, dot, axis = name.partition(".")
    return REGISTERS.get(vector + dot + _COLOURS.get(axis, axis))


def whole(name: str) -> list[Special]:
    """The four components of a vector such as `%tid`, or nothing for any other name."""
    axes = (REGISTERS.get(f"{name}.{axis}") for axis in "xyzw")
    return [attrs.evolve(axis, legacy_bits=()) for axis in axes if axis]


# Where a thread is in its launch. The fourth component, w, is unused.
tid_x, tid_y, tid_z, tid_w = _grid_axes("tid")
ntid_x, ntid_y, ntid_z, ntid_w = _grid_axes("ntid")
ctaid_x, ctaid_y, ctaid_z, ctaid_w = _grid_axes("ctaid")
nctaid_x, nctaid_y, nctaid_z, nctaid_w = _grid_axes("nctaid")
gridid = _register("gridid", u64, legacy_bits=(16, 32))
current_graph_exec = _register("current_graph_exec", u64, needs(ptx="8.0"))

is_explicit_cluster = _register("is_explicit_cluster", pred, _CLUSTERS)
clusterid_x, clusterid_y, clusterid_z, clusterid_w = _cluster_axes("clusterid")
nclusterid_x, nclusterid_y, nclusterid_z, nclusterid_w = _cluster_axes("nclusterid")
cluster_ctaid_x, cluster_ctaid_y, cluster_ctaid_z, cluster_ctaid_w = _cluster_axes("cluster_ctaid")
cluster_nctaid_x, cluster_nctaid_y, cluster_nctaid_z, cluster_nctaid_w = _cluster_axes(
    "cluster_nctaid"
)
cluster_ctarank = _register("cluster_ctarank", u32, _CLUSTERS)
cluster_nctarank = _register("cluster_nctarank", u32, _CLUSTERS)

laneid = _register("laneid")
lanemask_eq, lanemask_le, lanemask_lt, lanemask_ge, lanemask_gt = (
    _register(f"lanemask_{relation}") for relation in ("eq", "le", "lt", "ge", "gt")
)

# Where it is on the chip. That can change when it is preempted.
warpid, smid = _register("warpid", volatile=True), _register("smid", volatile=True)
nwarpid, nsmid = _register("nwarpid"), _register("nsmid")
_DOMAINS = needs("sm_100+", "9.5")
locality_domain_id = _register("locality_domain_id", u32, _DOMAINS, volatile=True)
locality_domain_supplemental_sm = _register(
    "locality_domain_supplemental_sm", u32, _DOMAINS, volatile=True
)

# Clocks and performance counters.
clock, clock_hi = _register("clock", volatile=True), _register("clock_hi", volatile=True)
clock64 = _register("clock64", u64, volatile=True)
globaltimer = _register("globaltimer", u64, volatile=True)
globaltimer_lo = _register("globaltimer_lo", volatile=True)
globaltimer_hi = _register("globaltimer_hi", volatile=True)
pm = tuple(_register(f"pm{index}", volatile=True) for index in range(8))
pm_64 = tuple(_register(f"pm{index}_64", u64, volatile=True) for index in range(8))

envreg = tuple(_register(f"envreg{index}", b32) for index in range(32))

# Shared memory, in bytes.
total_smem_size, dynamic_smem_size = _register("total_smem_size"), _register("dynamic_smem_size")
aggr_smem_size = _register("aggr_smem_size", u32, needs("sm_90+", "8.1"))
reserved_smem_offset_begin = _register("reserved_smem_offset_begin", b32, _RESERVED)
reserved_smem_offset_end = _register("reserved_smem_offset_end", b32, _RESERVED)
reserved_smem_offset_cap = _register("reserved_smem_offset_cap", b32, _RESERVED)
reserved_smem_offset_0 = _register("reserved_smem_offset_0", b32, _RESERVED)
reserved_smem_offset_1 = _register("reserved_smem_offset_1", b32, _RESERVED)

# Only for a kernel that has the .minperctamemory directive.
perctamemoryoffset = _register("perctamemoryoffset", u64, needs("sm_80+", "9.4"))
perctamemorysize = _register("perctamemorysize", u32, needs("sm_80+", "9.4"))
