"""Reciprocals."""

from collections.abc import Iterator

from ptxasm.intrinsics.scheme import Entry, Scheme
from ptxasm.ops import functions


def entries() -> Iterator[Entry]:
    rcp, types = Scheme(functions.Rcp, "a", "d"), {"f": "f32", "d": "f64"}
    yield from rcp.named("rcp.{rnd}.{ftz}.{type}", rnd=("rn", "rz", "rm", "rp"), type=types)
    yield from rcp.named("rcp.approx.ftz.{type}", rnd="approx", ftz=True, type=types)
    # Only libNVVM has this one.
    yield from rcp._replace(exported=False).named("rcp.approx.f", rnd="approx", type="f32")
