"""What the instructions that read and write memory share."""

from collections.abc import Mapping
from typing import Annotated, Literal

from ptxasm.errors import either
from ptxasm.model import Effect, Instruction, Op, Operand, Refusal, Rules, Slot, address, needs
from ptxasm.model import read
from ptxasm.types import type_named

SINCE = {
    "shared::cta": needs(ptx="7.8"),
    "shared::cluster cluster": needs("sm_90+", "7.8"),
    "param::entry b128": needs(ptx="8.3"),
    "L1::evict_normal L1::evict_unchanged L1::evict_first L1::evict_last L1::no_allocate": needs(
        ptx="7.4"
    ),
    "L2::64B L2::128B": needs("sm_75+", "7.4"),
    "L2::256B L2::cache_hint": needs("sm_80+", "7.4"),
    "mmio": needs(ptx="8.2"),
}

Space = Literal["global", "shared", "shared::cta", "shared::cluster"] | None
Scope = Literal["cta", "cluster", "gpu", "sys"]
Operation = Literal["add", "min", "max", "and", "or", "xor"]
Vec = Annotated[int, (2, 4, 8)] | None
WordType = Literal["b32", "b64", "u32", "u64", "s32", "s64", "f32", "f64"]
ScalarType = Literal["b8", "b16", "u8", "u16", "s8", "s16", WordType]
DataType = Literal[ScalarType, "b128"]

MBARRIER_BYTES = 8
TENSOR_MAP_ALIGNMENT = 64
#: The spaces in which an address can be global.
GLOBAL = ("global", None)
#: The types of each asynchronous reduction into the shared memory of a cluster.
CLUSTER_TYPES = {"add": "u32 s32 u64", "min max": "u32 s32", "inc dec": "u32", "and or xor": "b32"}
#: Where `multimem` and `fabric` instructions reduce 8-bit floats.
FP8_REDUCTIONS = needs("sm_100f sm_110f sm_120a sm_121a", "8.6")


def mbarrier_at(mbar: Operand, space: str | None) -> Slot:
    return address(mbar, space, alignment=MBARRIER_BYTES)


def reduction_rules(op: str, type: str, table: Mapping[str, str]) -> Rules:
    """Refuse a type that `table` does not list for the operation."""
    types = next(types for ops, types in table.items() if op in ops.split()).split()
    if type not in types:
        yield f"here .{op} takes {either(types)}, not .{type}"


def scope_rules(sem: str | None, scope: str | None) -> Rules:
    if sem in (None, "weak", "volatile"):
        if scope:
            yield f"the scope .{scope} needs an ordering, such as .relaxed"
    elif not scope:
        yield f".{sem} needs a scope: .cta, .cluster, .gpu or .sys"


class _Cached(Op):
    """The data and the cache qualifiers of `ld`, `ld.global.nc` and `st`."""

    type: DataType
    vec: Vec = None
    l1_eviction: (
        Literal["evict_normal", "evict_unchanged", "evict_first", "evict_last", "no_allocate"]
        | None
    ) = None
    l2_eviction: Literal["evict_normal", "evict_first", "evict_last"] | None = None
    cache_hint: bool = False

    @property
    def bits(self) -> int:
        return type_named(self.type).bits * (self.vec or 1)

    def cache_rules(self, space: str | None, cop: str | None) -> Rules:
        if space not in GLOBAL:
            if self.cache_hint or self.l1_eviction or self.l2_eviction:
                yield "cache hints and eviction priorities are for .global or generic addresses"
        elif cop and (self.l1_eviction or self.l2_eviction):
            yield f"give the cache operator .{cop} or an eviction priority, not both"
        if self.vec == 8 and self.bits != 256:
            manual = "ld and st have .v8 only for 32-bit types."
            yield Refusal(".v8 is for 32-bit types", manual=manual)
        if self.vec and self.type == "b128":
            yield ".b128 comes in no vectors"
        if self.bits == 256:
            if space not in GLOBAL:
                yield "256 bits at once are for .global or generic addresses"
            yield "a 256-bit access", needs("sm_100+", "8.8")
        elif self.l2_eviction:
            yield "an L2 eviction priority needs 256 bits: .v8 of 32 or .v4 of 64"


class _Ordered(_Cached):
    """The place of `ld` and `st` in the memory model."""

    scope: Scope | None = None
    mmio: bool = False

    def order_rules(self, sem: str | None, space: str | None, cop: str | None) -> Rules:
        yield from scope_rules(sem, self.scope)
        if self.mmio:
            if self.scope != "sys" or space not in GLOBAL or self.vec:
                yield ".mmio is for one value at a .global or generic address, with the scope .sys"
            if sem != "relaxed":
                yield f".mmio with .{sem}", needs("sm_75+", "9.3")
            yield Effect.ONCE
        if sem not in (None, "weak"):
            if cop:
                yield f".{sem} takes no cache operator"
            if space == "local" and sem == "volatile":
                yield ".volatile in .local", needs(ptx="9.1")
            elif space not in GLOBAL and not str(space).startswith("shared"):
                yield f".{sem} is for global or shared memory, not .{space}"
        if (self.mmio or sem == "volatile") and (
            self.cache_hint or self.l1_eviction or self.l2_eviction
        ):
            yield ".volatile and .mmio take no cache hint or eviction priority"
        yield from self.cache_rules(space, cop)
        if self.type == "b128" and self.scope == "sys":
            yield ".sys with .b128", needs(ptx="8.4")


class _AsyncRelease(Op):
    """The qualifiers of an asynchronous store or reduction in global memory."""

    scope: Literal["gpu", "sys"]
    space: Literal["global"] | None = "global"


class _AsyncMmio(_AsyncRelease):
    mmio: bool = False
    type: str

    def __call__(self, a: Operand, b: Operand) -> Instruction:
        return self.operands(address(a, self.space, self.type), read(b, self.type))

    def rules(self) -> Rules:
        if self.mmio and self.scope != "sys":
            yield ".mmio needs the scope .sys"
