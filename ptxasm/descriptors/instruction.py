"""The `idesc` of `tcgen05.mma`: the shape and the exact types of a product."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import ClassVar, Literal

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
from ptxasm.ops import tcgen05
from ptxasm.ops._copies import SM107
from ptxasm.ops.tcgen05._idesc import DTYPES, SCALED, STYPES, UNSCALED, Kind, fields_of
from ptxasm.targets import Requirement, needs, require

_BYTES = ("e4m3", "e5m2", "s8", "u8")


@attrs.frozen(kw_only=True)
class _Product(Descriptor):
    size: ClassVar[int] = 32
    _kinds: ClassVar[Mapping[str, Kind]]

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
        require_one_of("kind", self.kind, UNSCALED | SCALED)
        other = "BlockScaleDescriptor" if self.kind in SCALED else "InstructionDescriptor"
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
    def _kind(self) -> Kind:
        return self._kinds[self.kind]

    @property
    def _dense_k(self) -> int:
        return next(iter(self._kind.depths)) if self.k is None else self.k // (1 + self.sparse)

    @property
    def _is_deep(self) -> bool:
        return self._kind.depths[self._dense_k] != 0

    @property
    def _bits(self) -> Mapping[str, tuple[int, int]]:
        return fields_of(self.kind)

    def _shared_fields(self) -> dict[str, Field]:
        return {
            "sparse": flag(self._bits["sparse"][0]),
            "atype": Field(*self._bits["atype"], codes=self._kind.inputs),
            "btype": Field(*self._bits["btype"], codes=self._kind.inputs),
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

    _kinds: ClassVar[Mapping[str, Kind]] = UNSCALED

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
            "sparsity_selector": number(*self._bits["sparsity_selector"]),
            "saturate": flag(3),
            "dtype": Field(*self._bits["dtype"], codes=DTYPES),
            "m": Field(*self._bits["m"], unit=16),
            "_dense_k": Field(29, codes=self._kind.depths),
            "max_shift": Field(30, 2, codes={0: 0, 8: 1, 16: 2, 32: 3}),
        }

    def asm(self, *variable: str) -> Asm:
        if "sparsity_selector" in variable:
            self._require_selectors()
        return super().asm(*variable)

    def _check(self) -> None:
        types = {self.atype, self.btype}
        require_one_of("ws", self.ws, (False, True))
        require_one_of("dtype", self.dtype, self._kind.others, f" for kind::{self.kind}")
        _refuse("bf16" in types and self.dtype != "f32", "bf16 accumulates in f32")
        _refuse(self.saturate and self.kind != "i8", "saturate is for kind::i8")
        _refuse(self.kind == "i8" and (self.negate_a or self.negate_b), "kind::i8 cannot negate")
        if self.sparsity_selector:
            self._require_selectors()
        _refuse(self.max_shift and not self.ws, "max_shift needs ws=True")
        _refuse(self._is_deep and not types <= {*_BYTES}, f"k={self.k} is for e4m3 and e5m2")
        if self.ws:
            _refuse(self.cta_group != 1, "ws=True needs cta_group=1")
            self._check_shape((32, 64, 128), (64, 128) if self.sparse else (64, 128, 256))
            return
        rows = (64 * self.cta_group, 128 * self.cta_group)
        self._check_shape(rows[1:] if self._is_deep else rows, self._columns())

    def _require_selectors(self) -> None:
        _refuse(not self.sparse, "sparsity_selector needs sparse=True")
        _refuse(not self._kind.has_selector, f"sparsity_selector is always 0 for kind::{self.kind}")

    def _columns(self) -> Sequence[int]:
        if self.cta_group == 2:
            return _steps(32 if self.dtype == "s32" else 16)
        if self.kind == "i8":
            return sorted({8, 24, *_steps(16)})
        return _steps(16 if self._is_deep or (self.kind, self.m) == ("ti16", 128) else 8)

    def _requirements(self) -> Iterator[Requirement]:
        yield f"kind::{self.kind}", tcgen05.Mma(cta_group=1, kind=self.kind).needs
        if self._is_deep:
            yield f"k={self.k}", SM107


@attrs.frozen(kw_only=True)
class BlockScaleDescriptor(_Product):
    """The `idesc` of `tcgen05.MmaBlockScale` and `MmaSparseBlockScale`. D is f32."""

    _kinds: ClassVar[Mapping[str, Kind]] = SCALED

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
            "scale_b_id": number(*self._bits["scale_b_id"]),
            "stype": Field(*self._bits["stype"], codes=STYPES),
            "scale_a_lanes": Field(26, codes={32: 0, 128: 1}),
            "m": Field(*self._bits["m"], unit=128),
            "scale_a_id": number(*self._bits["scale_a_id"]),
            "_dense_k": Field(3 if is_fp4 else 31, codes=self._kind.depths),
            **({"_has_second_sparsity": flag(12)} if is_fp4 else {}),
        }

    @property
    def _has_second_sparsity(self) -> bool:
        return self.sparse and SM107.met_by(self.target)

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
        op = tcgen05.MmaSparseBlockScale if self.sparse else tcgen05.MmaBlockScale
        yield (
            f"this kind::{self.kind}",
            op(cta_group=1, kind=self.kind, scale_vectorsize="block32").needs,
        )
        if self._is_deep:
            yield f"k={self.k}", needs("sm_103a sm_107a") if self.k == 96 else SM107
        if self.stype == "ue5m3":
            yield "stype='ue5m3'", SM107
        if self.scale_a_lanes == 128:
            yield "scale_a_lanes=128", SM107
