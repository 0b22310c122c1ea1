"""Tensor copies. Shared addresses come first, and the mask and the policy are always passed."""

from collections.abc import Iterator

from ptxasm.intrinsics.scheme import Entry, Scheme, flag
from ptxasm.ops import tma

_TENSOR = "cp.async.bulk.tensor"
_HINT = flag("cache_hint")
_CLUSTER = flag("multicast") | _HINT | flag("cta_group", "i32", (None, 1, 2))


def entries() -> Iterator[Entry]:
    for modes, box in (
        (("tile", "tile::gather4"), "tensor_map coords"),
        (("im2col", "im2col::w", "im2col::w::128"), "tensor_map coords im2col_info"),
    ):
        cluster = "cta_mask:i16 cache_policy:i64 multicast cache_hint cta_group"
        load = Scheme(tma.Load, f"dst mbar:shared {box} {cluster}", flags=_CLUSTER)
        yield from load.named(_TENSOR + ".g2s.{load_mode}.{dim}d", load_mode=modes)
        load = Scheme(tma.Load, f"dst mbar {box} cache_policy:i64 cache_hint", flags=_HINT)
        yield from load.named(
            _TENSOR + ".g2s.cta.{load_mode}.{dim}d", load_mode=modes, space="shared::cta"
        )
        prefetch = Scheme(tma.Prefetch, f"{box} cache_policy:i64 cache_hint", flags=_HINT)
        yield from prefetch.named(_TENSOR + ".prefetch.{load_mode}.{dim}d", load_mode=modes)

    store = Scheme(tma.Store, "src tensor_map coords cache_policy:i64 cache_hint", flags=_HINT)
    written = {"tile": "tile", "im2col": "im2col_no_offs"}
    scatter = {"tile.scatter4": "tile::scatter4"}
    yield from store.named(_TENSOR + ".s2g.{load_mode}.{dim}d", load_mode=written | scatter)
    reduce = store._replace(cls=tma.Reduce)
    yield from reduce.named(_TENSOR + ".reduce.{op}.{load_mode}.{dim}d", load_mode=written)
