"""The `idesc` of `tcgen05.mma`: the shape and the exact types of a product."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import ClassVar, Literal, NamedTuple

import attrs

from ptxasm.builder.snippet import Asm
from ptxasm.descriptors.layout import (
    Descriptor,
    DescriptorError,
    Field,
    flag,
    number,
    require_one_of,
)
from ptxasm.targets import Requirement, needs, require

_SM107 = needs("sm_107f")
_NARROW = {"e4m3": 0, "e5m2": 1, "e2m3": 3, "e3m2": 4, "e2m1": 5}
_DENSE = "sparsity_selector needs sparse=True"
_BYTES = ("e4m3", "e5m2", "s8", "u8")


class _Kind(NamedTuple):
    #: The code of each type of A and B.
    inputs: Mapping[str, int]
    #: The types of D, or for a block-scaled kind those of the scales.
    others: Sequence[str]
    #: The code of each dense K. The first is the usual one, and a sparse K is twice as long.
    depths: Mapping[int, int]


# The 4-bit kinds have the high bit of K's code in bit 3, and the low one in bit 31.
_FP4_DEPTHS = {64: 0, 96: 1 << 28, 128: 1}
_UNSCALED = {
    "tf32": _Kind({"tf32": 2}, ("f32",), {8: 0}),
    "f16": _Kind({"f16": 0, "bf16": 1}, ("f16", "f32"), {16: 0}),
    "f8f6f4": _Kind(_NARROW, ("f16", "f32"), {32: 0, 64: 1}),
    "i8": _Kind({"u8": 0, "s8": 1}, ("s32",), {32: 0}),
    "ti16": _Kind({"s1z4m11": 3}, ("s32",), {16: 0}),
}
_SCALED = {
    "mxf8f6f4": _Kind(_NARROW, ("ue8m0",), {32: 0, 64: 1}),
    "mxf4": _Kind({"e2m1": 1}, ("ue8m0",), _FP4_DEPTHS),
    "mxf4nvf4": _Kind({"e2m1": 1}, ("ue4m3", "ue8m0", "ue5m3"), _FP4_DEPTHS),
}


@attrs.frozen(kw_only=True)
class _Product(Descriptor):
    size: ClassVar[int] = 32
    _kinds: ClassVar[Mapping[str, _Kind]]

    kind: str
    #: As in the instruction. It is not encoded, but decides which shapes exist.
    cta_group: Literal[1, 2]
    #: The rows of D, counting both blocks of a pair.
    m: int
    n: int
    #: Leave it out for the usual K of the kind.
    k: int | None = None
    atype: str
    btype: str
    sparse: bool = False
    negate_a: bool = False
    negate_b: bool = False
    #: A is M-major, or B is N-major. Neither is by default: both are K-major.
    transpose_a: bool = False
    transpose_b: bool = False
    #: If given, what this target lacks is refused. ptxas cannot see that.
    target: str | None = None

    def __attrs_post_init__(self) -> None:
        require_one_of("kind", self.kind, _UNSCALED | _SCALED)
        other = "BlockScaleDescriptor" if self.kind in _SCALED else "InstructionDescriptor"
        _refuse(self.kind not in self._kinds, f"the class for kind::{self.kind} is {other}")
        require_one_of("cta_group", self.cta_group, (1, 2))
        require_one_of("sparse", self.sparse, (False, True))
        where = f" for kind::{self.kind}"
        require_one_of("atype", self.atype, self._kind.inputs, where)
        require_one_of("btype", self.btype, self._kind.inputs, where)
        if self.k is not None:
            depths = [k * (1 + self.sparse) for k in self._kind.depths]
            require_one_of("k", self.k, [k for k in depths if k < 256], where)
        self._check()
        self.encode()
        if self.target is not None:
            require(self._requirements(), self.target, None)

    def encode(self) -> int:
        """The descriptor, which `tcgen05.Mma` and its kin take as a constant."""
        return self._pack()

    def asm(self, *variable: str) -> Asm:
        """Code that makes the descriptor, with a parameter for each field that `variable` names."""
        return self._asm(variable)

    @property
    def _kind(self) -> _Kind:
        return self._kinds[self.kind]

    @property
    def _dense_k(self) -> int:
        return next(iter(self._kind.depths)) if self.k is None else self.k // (1 + self.sparse)

    @property
    def _is_deep(self) -> bool:
        return self._kind.depths[self._dense_k] != 0

    def _shared_fields(self) -> dict[str, Field]:
        return {
            "sparse": flag(2),
            "atype": Field(7, 3, codes=self._kind.inputs),
            "btype": Field(10, 2 if self.kind.startswith("mxf4") else 3, codes=self._kind.inputs),
            "negate_a": flag(13),
            "negate_b": flag(14),
            "transpose_a": flag(15),
            "transpose_b": flag(16),
            "n": number(17, 6, unit=8),
        }

    def _check(self) -> None:
        raise NotImplementedError

    def _check_shape(self, rows: Sequence[int], columns: Sequence[int]) -> None:
        where = f" for this kind::{self.kind} product with cta_group={self.cta_group}"
        require_one_of("m", self.m, rows, where)
        require_one_of("n", self.n, columns, where)
        if self.transpose_b and self.btype in _BYTES:
            require_one_of("n", self.n, _steps(16 * self.cta_group), " for a transposed 8-bit B")

    def _requirements(self) -> Iterator[Requirement]:
        raise NotImplementedError


def _steps(step: int) -> range:
    return range(step, 257, step)


def _refuse(condition: object, message: str) -> None:
    if condition:
        raise DescriptorError(message)


@attrs.frozen(kw_only=True)
class InstructionDescriptor(_Product):
    """The `idesc` of `tcgen05.Mma`, `MmaSparse`, `MmaWs` and `MmaWsSparse`."""

    _kinds: ClassVar[Mapping[str, _Kind]] = _UNSCALED

    kind: Literal["tf32", "f16", "f8f6f4", "i8", "ti16"]
    dtype: Literal["f16", "f32", "s32"] = "f32"
    saturate: bool = False
    sparsity_selector: int = 0
    #: The instruction is `tcgen05.mma.ws`, which has other shapes.
    ws: bool = False
    max_shift: Literal[0, 8, 16, 32] = 0

    def layout(self) -> Mapping[str, Field]:
        return {
            **self._shared_fields(),
            "sparsity_selector": number(0, 2),
            "saturate": flag(3),
            "dtype": Field(4, 2, codes={"f16": 0, "f32": 1, "s32": 2}),
            "m": Field(24, 5, unit=16),
            "_dense_k": Field(29, codes=self._kind.depths),
            "max_shift": Field(30, 2, codes={0: 0, 8: 1, 16: 2, 32: 3}),
        }

    def asm(self, *variable: str) -> Asm:
        _refuse("sparsity_selector" in variable and not self.sparse, _DENSE)
        return super().asm(*variable)

    def _check(self) -> None:
        types = {self.atype, self.btype}
        require_one_of("ws", self.ws, (False, True))
        require_one_of("dtype", self.dtype, self._kind.others, f" for kind::{self.kind}")
        _refuse("bf16" in types and self.dtype != "f32", "bf16 accumulates in f32")
        _refuse(self.saturate and self.kind != "i8", "saturate is for kind::i8")
        _refuse(self.kind == "i8" and (self.negate_a or self.negate_b), "kind::i8 cannot negate")
        _refuse(self.sparsity_selector and not self.sparse, _DENSE)
        _refuse(self.max_shift and not self.ws, "max_shift needs ws=True")
        _refuse(self._is_deep and not types <= {*_BYTES}, f"k={self.k} is for e4m3 and e5m2")
        if self.ws:
            _refuse(self.cta_group != 1, "ws=True needs cta_group=1")
            self._check_shape((32, 64, 128), (64, 128) if self.sparse else (64, 128, 256))
            return
        rows = (64 * self.cta_group, 128 * self.cta_group)
        self._check_shape(rows[1:] if self._is_deep else rows, self._columns())

    def _columns(self) -> Sequence[int]:
        if self.cta_group == 2:
            return _steps(32 if self.dtype == "s32" else 16)
        if self.kind == "i8":
            return sorted({8, 24, *_steps(16)})
        return _steps(16 if self._is_deep or (self.kind, self.m) == ("ti16", 128) else 8)

    def _requirements(self) -> Iterator[Requirement]:
        from ptxasm.ops import tcgen05

        yield f"kind::{self.kind}", tcgen05.Mma(cta_group=1, kind=self.kind).needs
        if self._is_deep:
            yield f"k={self.k}", _SM107


@attrs.frozen(kw_only=True)
class BlockScaleDescriptor(_Product):
    """The `idesc` of `tcgen05.MmaBlockScale` and `MmaSparseBlockScale`. D is f32."""

    _kinds: ClassVar[Mapping[str, _Kind]] = _SCALED

    kind: Literal["mxf8f6f4", "mxf4", "mxf4nvf4"]
    #: The type of the scales. NVFP4 has ue4m3, and the MX formats ue8m0.
    stype: Literal["ue8m0", "ue4m3", "ue5m3"]
    #: The byte of each word of tensor memory at which the scales start.
    scale_a_id: int = 0
    scale_b_id: int = 0
    scale_a_lanes: Literal[32, 128] = 32

    def layout(self) -> Mapping[str, Field]:
        is_fp4 = self.kind != "mxf8f6f4"
        return {
            **self._shared_fields(),
            "scale_b_id": number(4, 2),
            "stype": Field(23, 2, codes={"ue4m3": 0, "ue8m0": 1, "ue5m3": 2}),
            "scale_a_lanes": Field(26, codes={32: 0, 128: 1}),
            "m": Field(27, 2, unit=128),
            "scale_a_id": number(29, 2),
            "_dense_k": Field(3 if is_fp4 else 31, codes=self._kind.depths),
            **({"_has_second_sparsity": flag(12)} if is_fp4 else {}),
        }

    @property
    def _has_second_sparsity(self) -> bool:
        return self.sparse and _SM107.met_by(self.target)

    def _check(self) -> None:
        where = f" for kind::{self.kind}"
        require_one_of("stype", self.stype, self._kind.others, where)
        if self.kind == "mxf8f6f4":
            for transposed, type in (self.transpose_a, self.atype), (self.transpose_b, self.btype):
                is_narrow = transposed and type not in _BYTES
                _refuse(
                    is_narrow and self._is_deep, f"with k={self.k}, {type} cannot be transposed"
                )
        else:
            _refuse(self.transpose_a or self.transpose_b, f"kind::{self.kind} cannot transpose")
            _refuse(
                self.sparse and self.target is None,
                f"a sparse kind::{self.kind} is encoded differently on sm_107a, so give the target",
            )
            _refuse(self._dense_k == 128 and self.cta_group == 1, "a dense k=128 needs cta_group=2")
            if self._dense_k != 96:  # Three scales for a row can start at any byte.
                require_one_of("scale_a_id", self.scale_a_id, (0, 2), where)
                require_one_of("scale_b_id", self.scale_b_id, (0, 2), where)
        has_halves = self.cta_group == 2 and not (self.sparse or self._is_deep)
        rows = (128, 256) if has_halves else (128 * self.cta_group,)
        self._check_shape(rows, _steps(8 * self.cta_group))

    def _requirements(self) -> Iterator[Requirement]:
        from ptxasm.ops import tcgen05

        op = tcgen05.MmaSparseBlockScale if self.sparse else tcgen05.MmaBlockScale
        yield (
            f"this kind::{self.kind}",
            op(cta_group=1, kind=self.kind, scale_vectorsize="block32").needs,
        )
        if self._is_deep:
            yield f"k={self.k}", needs("sm_103a sm_107a") if self.k == 96 else _SM107
        if self.stype == "ue5m3":
            yield "stype='ue5m3'", _SM107
        if self.scale_a_lanes == 128:
            yield "scale_a_lanes=128", _SM107
