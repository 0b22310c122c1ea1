"""Products of a warp. A name has only the types that cannot be told from the others."""

from collections.abc import Iterator

from ptxasm.intrinsics.scheme import Entry, Scheme
from ptxasm.model import needs
from ptxasm.ops import mma

REMOVED = {
    r"mma\.m16n8k16\.row\.col\.(f32\.f16|f16\.f32)": (
        "PTX now wants one type for D and C in this shape; use .f32.f32 or .f16.f16"
    )
}

_HALF = ("f16", "f32")
_FP8 = ("e4m3", "e5m2")
_NARROW = (*_FP8, "e3m2", "e2m3", "e2m1")
_SCALES = "scale_a_data selector_a scale_b_data selector_b"
_DENSE, _SPARSE = Scheme(mma.Mma, "a b c", "d"), Scheme(mma.MmaSparse, "a b c e f", "d")


def entries() -> Iterator[Entry]:
    yield from _products(_DENSE, "mma.{shape}.row.col")
    yield from _products(_SPARSE, "mma.{variant}.{shape}.row.col")
    yield from _DENSE.named(
        "mma.m8n8k4.{alayout}.{blayout}.{dtype}.{ctype}",
        shape="m8n8k4", atype="f16", btype="f16", dtype=_HALF, ctype=_HALF,
    )  # fmt: skip
    for rnd in None, "rn":
        yield from _DENSE.named("mma.{shape}.row.col.f64", rnd=rnd, **_types("f64", "f64"))
    yield from _DENSE._replace(needs=needs("sm_80+", "7.0")).named(
        "mma.{bit_op}.popc.{shape}.row.col.b1", bit_op=("xor", "and"), **_types("b1", "s32")
    )
    yield from _scaled(Scheme(mma.MmaBlockScale, f"a b c {_SCALES}", "d"), "mma")
    sparse = Scheme(mma.MmaSparseBlockScale, f"a b c e f {_SCALES}", "d")
    yield from _scaled(sparse, "mma.sp.ordered.metadata")


def _types(factor: str, accumulator: str) -> dict[str, str]:
    return {"atype": factor, "btype": factor, "dtype": accumulator, "ctype": accumulator}


def _products(scheme: Scheme, head: str) -> Iterator[Entry]:
    for sums in _HALF:
        yield from scheme.named(f"{head}.{sums}.{sums}", **_types("f16", sums))
        tail, types = f"{sums}.{{atype}}.{{btype}}.{sums}", {"dtype": sums, "ctype": sums}
        in_llvm = scheme is _DENSE or sums == "f32"
        fp8 = scheme._replace(exported=in_llvm)
        yield from fp8.named(f"{head}.{tail}", atype=_FP8, btype=_FP8, **types)
        yield from scheme._replace(needs=needs("sm_120f", "8.7")).named(
            f"{head}.kind.f8f6f4.{tail}",
            shape=("m16n8k32", "m16n8k64"), kind="f8f6f4", atype=_NARROW, btype=_NARROW, **types,
        )  # fmt: skip
    for factor in "bf16", "tf32":
        yield from scheme.named(f"{head}.{factor}", **_types(factor, "f32"))
    for a, other in ("s8", "u8"), ("u8", "s8"), ("s4", "u4"), ("u4", "s4"):
        types = _types(a, "s32")
        yield from scheme.named(f"{head}.{{satfinite}}.{a}", **types)
        yield from scheme.named(f"{head}.{{satfinite}}.{a}.{other}", **types | {"btype": other})


def _scaled(scheme: Scheme, head: str) -> Iterator[Entry]:
    for kind, factors, scale_vec, stype in (
        ("mxf8f6f4", _NARROW, {"": None, "scale.1x": "1X"}, "ue8m0"),
        ("mxf4", ("e2m1",), {"": None, "scale.2x": "2X"}, "ue8m0"),
        ("mxf4nvf4", ("e2m1",), {"scale.2x": "2X"}, "ue8m0"),
        ("mxf4nvf4", ("e2m1",), {"scale.4x": "4X"}, "ue4m3"),
        ("mxf4nvf4", ("e2m1",), {"scale.4x": "4X"}, "ue8m0"),
    ):
        is_newer_than_llvm_22 = "scale.4x" in scale_vec and stype == "ue8m0"
        yield from scheme._replace(exported=not is_newer_than_llvm_22).named(
            f"{head}.block.scale.{{shape}}.row.col.{kind}.{{scale_vec}}"
            f".f32.{{atype}}.{{btype}}.f32.{stype}",
            kind=kind, scale_vec=scale_vec, atype=factors, btype=factors, stype=stype,
        )  # fmt: skip
