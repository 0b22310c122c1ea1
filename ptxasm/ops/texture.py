"""Reading textures. `a` is a texture object, and nothing may write its data while the kernel runs.

The coordinates `c` are padded to two or four, and the padding is ignored. Those of an array come
after its `layer`, which text writes first in the same braces.
"""

from typing import Literal

from ptxasm.model import LOAD, PURE, Effect, Given, Instruction, Op, Operand, Operands, Result
from ptxasm.model import Results, Rules, Slot, bracket, control, instruction, needs, pair, write
from ptxasm.ops._images import _Image, coordinates, handle
from ptxasm.types import b32, f32, pred, s32, u64

_FETCH = LOAD | Effect.MOVABLE
_SAMPLED = ("2dms", "a2dms")
_CUBES = ("cube", "acube")
_SIZES = ("width", "height", "depth")


def _axes(geom: str) -> int:
    """The length of a vector of offsets or gradients."""
    return 1 if "1d" in geom else 2 if "2d" in geom else 4


def _offsets(e: Operands | None, geom: str) -> Slot | None:
    if geom in _CUBES:
        return None
    return control(e, s32, _axes(geom), values=range(-8, 8), optional=True)


class _Fetch(_Image):
    def check(self, given: Given) -> Rules:
        yield from super().check(given)
        if "p" in given:
            yield "the predicate of a texture fetch", needs(ptx="7.1")


@instruction("tex {mipmap} {geom}.{vec}.{dtype}.{ctype}", _FETCH)
class Tex(_Fetch):
    """Sample a texture at `c`, moved by the texels `e`, and give its four components.

    `lod` is the mipmap level, or `dpdx` and `dpdy` choose it. With `f`, each texel is first
    compared with that depth. `p` tells whether the data was resident. In a multi-sample texture,
    `c` starts with the sample. `padded` makes any coordinates four.
    """

    geom: Literal["1d", "2d", "3d", "a1d", "a2d", "cube", "acube", "2dms", "a2dms"]
    dtype: Literal["f32", "u32", "s32", "f16", "f16x2"] = "f32"
    ctype: Literal["f32", "s32"] = "f32"
    mipmap: Literal["base", "level", "grad"] | None = None
    padded: bool = False

    @property
    def vec(self) -> Literal["v2", "v4"]:
        return "v2" if self.dtype == "f16x2" else "v4"

    def __call__(
        self,
        d: Results,
        a: Operand,
        c: Operands,
        *,
        layer: Operand | None = None,
        lod: Operand | None = None,
        dpdx: Operands | None = None,
        dpdy: Operands | None = None,
        e: Operands | None = None,
        f: Operand | None = None,
        p: Result | None = None,
    ) -> Instruction:
        is_paired = self.dtype == "f16x2"  # ptxas fails on a sink for a pair.
        texels = write(d, self.dtype, 2 if is_paired else 4, sink=not is_paired)
        length, bare = 4 if self.padded else None, self.mipmap != "grad"
        position = coordinates(layer, c, self.ctype, self.geom, length, bare=bare)
        return self.operands(
            pair(texels, write(p, pred, optional=True)),
            bracket(handle(a), *position),
            self.mipmap == "level" and control(lod, self.ctype),
            self.mipmap == "grad" and control(dpdx, f32, _axes(self.geom)),
            self.mipmap == "grad" and control(dpdy, f32, _axes(self.geom)),
            _offsets(e, self.geom),
            self.ctype == "f32" and self.geom != "3d" and control(f, f32, optional=True),
        )

    def rules(self) -> Rules:
        if self.geom in _CUBES and self.ctype != "f32":
            yield f".{self.geom} has .f32 coordinates"
        if self.geom in _SAMPLED and self.ctype != "s32":
            yield f".{self.geom} has .s32 coordinates"
        if self.geom in _SAMPLED and self.mipmap in ("level", "grad"):
            yield f".{self.geom} has no mipmaps"
        if self.geom not in ("1d", "2d", "a1d") and self.padded:
            yield f".{self.geom} has four coordinates without `padded`"


@instruction("tld4 {comp}.{geom}.v4.{dtype}.f32", _FETCH)
class Tld4(_Fetch):
    """The component `comp` of the four texels around `c`, anticlockwise from the lower left.

    The other operands are those of `Tex`.
    """

    comp: Literal["r", "g", "b", "a"]
    geom: Literal["2d", "a2d", "cube", "acube"] = "2d"
    dtype: Literal["f32", "u32", "s32"] = "f32"

    def __call__(
        self,
        d: Results,
        a: Operand,
        c: Operands,
        *,
        layer: Operand | None = None,
        e: Operands | None = None,
        f: Operand | None = None,
        p: Result | None = None,
    ) -> Instruction:
        return self.operands(
            pair(write(d, self.dtype, 4, sink=True), write(p, pred, optional=True)),
            bracket(handle(a), *coordinates(layer, c, "f32", self.geom)),
            _offsets(e, self.geom),
            control(f, f32, optional=True),
        )


@instruction("txq {level} {query}.b32", PURE)
class Txq(_Image):
    """An attribute of a texture. With `level`, a size of the mipmap level `lod`."""

    query: Literal[
        "width", "height", "depth", "channel_data_type", "channel_order", "normalized_coords",
        "array_size", "num_mipmap_levels", "num_samples", "force_unnormalized_coords",
        "filter_mode", "addr_mode_0", "addr_mode_1", "addr_mode_2",
    ]  # fmt: skip
    level: bool = False

    def __call__(self, d: Result, a: Operand, lod: Operand | None = None) -> Instruction:
        return self.operands(write(d, b32), bracket(handle(a)), self.level and control(lod, s32))

    def rules(self) -> Rules:
        if self.level and self.query not in _SIZES:
            yield "a level has only a .width, a .height and a .depth"


@instruction("istypep {type}", PURE)
class Istypep(Op):
    """Whether `a` is the handle of a texture, a sampler or a surface."""

    type: Literal["texref", "samplerref", "surfref"]

    def __call__(self, p: Result, a: Operand) -> Instruction:
        return self.operands(write(p, pred), control(a, u64, immediate=False))
