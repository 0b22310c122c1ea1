"""Collectives of a warp. The mask comes first in all but `redux`, and last in PTX."""

from collections.abc import Iterator

from ptxasm.intrinsics.scheme import Entry, Scheme, flag
from ptxasm.ops import warp

REMOVED = {
    r"shfl\.(up|down|bfly|idx)\.[if]32p?|vote\.(all|any|uni|ballot)": (
        "sm_70 and later have it only with .sync and a mask of lanes; use the .sync intrinsic"
    )
}


def entries() -> Iterator[Entry]:
    for word, type in ("i32", "i32"), ("f32", "float"):
        for suffix, results in ("", f"d:{type}"), ("p", f"d:{type} p"):
            shfl = Scheme(warp.Shfl, f"membermask a:{type} b c", results)
            yield from shfl.named(f"shfl.sync.{{mode}}.{word}{suffix}")
    yield from Scheme(warp.Vote, "membermask a", "d").named("vote.{mode}.sync")

    redux = Scheme(warp.Redux, "src membermask", "dst")
    yield from redux.named("redux.sync.{op}", op=("add", "min", "max"), type="s32")
    yield from redux.named("redux.sync.add", op="add", type="u32")
    yield from redux.named("redux.sync.u{op}", op=("min", "max"), type="u32")
    yield from redux.named("redux.sync.{op}", op=("and", "or", "xor"), type="b32")
    nan = {"": False, "NaN": True}
    yield from redux.named("redux.sync.f{op}.{abs}.{nan}", op=("min", "max"), nan=nan, type="f32")

    widths = {"i32": "b32", "i64": "b64"}
    match_all = Scheme(warp.MatchAll, "membermask a", "d p")
    yield from match_all.named("match.all.sync.{type}p", type=widths)
    yield from Scheme(warp.MatchAny, "membermask a", "d").named(
        "match.any.sync.{type}", type=widths
    )
    yield from Scheme(warp.Elect, "membermask", "d p").named("elect.sync")
    yield from Scheme(warp.Activemask, "", "d").named("activemask")

    # libNVVM takes the mode as an argument. Of a vote's two results, the mode defines one.
    mode = flag("mode", "i32", ("idx", "up", "down", "bfly"))
    shfl = Scheme(warp.Shfl, "membermask mode a b c", "d p", mode, exported=False)
    yield from shfl.named("shfl.sync.i32")
    mode = flag("mode", "i32", ("all", "any", "uni", "ballot"))
    yield from Scheme(warp.Vote, "membermask mode a", "d", mode, exported=False).named("vote.sync")
    yield from match_all._replace(exported=False).named("match.all.sync.{type}", type=widths)
