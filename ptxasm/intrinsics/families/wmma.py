"""Products on opaque fragments. The stride is the last argument, except in libNVVM's names."""

from collections.abc import Iterator

from ptxasm.intrinsics.scheme import Entry, Flag, Scheme, flag
from ptxasm.ops import wmma

REMOVED = {
    r"wmma\.m\d+n\d+k16\.mma(\.row|\.col){2}(\.f16|\.f32){2}\.satfinite": (
        "PTX 6.5 removed .satfinite for floats; use the name without it"
    )
}

_SPACES = (None, "global", "shared")
_HALF = ("f16", "f32")
_LAYOUTS = ("row", "col")


def entries() -> Iterator[Entry]:
    for stride in "", "stride":
        load = Scheme(wmma.Load, f"p {stride}", "r", spaces=_SPACES)
        yield from load.named(f"wmma.{{shape}}.load.{{matrix}}.{{layout}}.{stride}.{{type}}")
        store = Scheme(wmma.Store, f"p r {stride}", spaces=_SPACES)
        yield from store.named(f"wmma.{{shape}}.store.d.{{layout}}.{stride}.{{type}}")

    product = Scheme(wmma.Mma, "a b c", "d")
    head = "wmma.{shape}.mma.{alayout}.{blayout}"
    yield from product.named(head + ".{dtype}.{ctype}", dtype=_HALF, ctype=_HALF)
    for factor, sums, pattern in (
        *((factor, "f32", f"{head}.{factor}") for factor in ("bf16", "tf32")),
        *((type, "s32", f"{head}.{type}.{{satfinite}}") for type in ("s8", "u8", "s4", "u4")),
        ("f64", "f64", head + ".{rnd}.f64"),
        ("b1", "s32", "wmma.{shape}.mma.{bit_op}.popc.{alayout}.{blayout}.b1"),
    ):
        yield from product.named(pattern, atype=factor, btype=factor, dtype=sums, ctype=sums)
    yield from _of_libnvvm()


def _of_libnvvm() -> Iterator[Entry]:
    """These take the layouts as arguments, and halves in pairs as `i32`."""
    shape, layout = ("m16n16k16", "m32n8k16", "m8n32k16"), flag("layout", "i32", _LAYOUTS)
    registers = {"f16": "i32", "f32": "float"}
    for type, held in registers.items():
        load = Scheme(
            wmma.Load, "p stride layout", f"r:{held}", layout, spaces=_SPACES, exported=False
        )
        if type == "f16":
            yield from load.named(
                "hmma.{shape}.ld.{matrix}", shape=shape, matrix=("a", "b"), type=type
            )
        yield from load.named(f"hmma.{{shape}}.ld.c.{type}", shape=shape, matrix="c", type=type)
        store = load._replace(cls=wmma.Store, arguments=f"p stride layout r:{held}", results="")
        yield from store.named(f"hmma.{{shape}}.st.c.{type}", shape=shape, type=type)

        layouts = Flag("i32", [{"alayout": a, "blayout": b} for a in _LAYOUTS for b in _LAYOUTS])
        flags = {"layouts": layouts} | flag("satfinite", "i32")
        for ctype, added in registers.items():
            arguments = f"layouts satfinite a:i32 b:i32 c:{added}"
            product = Scheme(wmma.Mma, arguments, f"d:{held}", flags, exported=False)
            yield from product.named(
                f"hmma.{{shape}}.mma.{type}.{ctype}", shape=shape, dtype=type, ctype=ctype
            )
