"""Descriptors beside those that CUTLASS's headers make for the same tile or product."""

import subprocess
from importlib.metadata import distribution
from itertools import product

import pytest

from ptxasm.descriptors import (
    BlockScaleDescriptor,
    InstructionDescriptor,
    MatrixDescriptor,
    SharedDescriptor,
)
from tests.catalogue.second_source import include_options

_TYPES = {
    "f16": "half_t", "bf16": "bfloat16_t", "tf32": "tfloat32_t", "f32": "float", "s32": "int32_t",
    "s8": "int8_t", "u8": "uint8_t", "e4m3": "float_e4m3_t", "e5m2": "float_e5m2_t",
    "e2m3": "float_e2m3_t", "e3m2": "float_e3m2_t", "e2m1": "float_e2m1_unpacksmem_t",
    "ue8m0": "float_ue8m0_t", "ue4m3": "float_ue4m3_t",
}  # fmt: skip
_ATOMS = {0: "INTER", 32: "SW32", 64: "SW64", 128: "SW128", "128_atom32": "SW128_32B"}


def tile(cls, major, swizzle, leading, stride, address):
    """The first 128 by 32 bytes of K, in a tile that CUTLASS lays out as 128 by 64 elements."""
    space, make = ("GMMA", "gmma") if cls is MatrixDescriptor else ("UMMA", "umma")
    type, k = ("tfloat32_t", 8) if swizzle == "128_atom32" else ("bfloat16_t", 16)
    atom = f"{space}::Layout_{major}_{_ATOMS[swizzle]}_Atom<{type}>{{}}"
    pointer = f"make_smem_ptr(({type}*){address})"
    whole = f"make_tensor({pointer}, tile_to_shape({atom}, Shape<_128, _64>{{}}))"
    first = f"local_tile({whole}, Shape<_128, _{k}>{{}}, make_coord(_0{{}}, _0{{}}))"
    ours = cls(leading=leading, stride=stride, swizzle=swizzle).encode(address)
    return ours, f"{space}::make_{make}_desc<{space}::Major::{major}>({first})"


def _template_arguments(ours):
    majors = [f"UMMA::Major::{'MN' if t else 'K'}" for t in (ours.transpose_a, ours.transpose_b)]
    signs = [f"UMMA::ScaleIn::{'Neg' if n else 'One'}" for n in (ours.negate_a, ours.negate_b)]
    return ", ".join([str(ours.m), str(ours.n), *majors, *signs])


def unscaled(kind, atype, btype, *, cta_group=1, m=128, n=64, **fields):
    ours = InstructionDescriptor(
        kind=kind, atype=atype, btype=btype, cta_group=cta_group, m=m, n=n, **fields
    )
    types = ", ".join(_TYPES[type] for type in (atype, btype, ours.dtype))
    shift = f"MaxShift{ours.max_shift}" if ours.max_shift else "NoShift"
    rest = f"UMMA::Saturate::{ours.saturate}, {int(ours.sparse)}, UMMA::MaxShift::{shift}"
    made = f"UMMA::make_runtime_instr_desc<{types}, {_template_arguments(ours)}, {rest}>"
    return ours.encode(), f"{made}({ours.sparsity_selector}) >> 32"


def scaled(kind, atype, btype, stype="ue8m0", *, cta_group=1, m=128, n=64, **fields):
    ours = BlockScaleDescriptor(
        kind=kind, atype=atype, btype=btype, stype=stype, cta_group=cta_group, m=m, n=n, **fields
    )
    inputs = [_TYPES[t] if kind == "mxf8f6f4" else "float_e2m1_t" for t in (atype, btype)]
    arguments = [*inputs, "float", _TYPES[stype], _template_arguments(ours), str(int(ours.sparse))]
    made = f"UMMA::make_instr_desc_block_scaled<{', '.join(arguments)}>()"
    ids = f"{ours.scale_a_id}u << 30, {ours.scale_b_id}u << 30"
    deep = f"with_k_size({made}, {int(ours.k == 96)})"
    return ours.encode(), f"UMMA::make_runtime_instr_desc_block_scaled({deep}, {ids}) >> 32"


# The offsets follow from the tile: its atoms of 8 rows by `swizzle` bytes run down M first.
_TILES = [
    ("K", 0, 2048, 128), ("K", 32, 16, 256), ("K", 64, 16, 512), ("K", 128, 16, 1024),
    ("MN", 0, 2048, 128), ("MN", 32, 256, 2048), ("MN", 64, 512, 2048), ("MN", 128, 1024, 2048),
]  # fmt: skip
_NARROW = ("e4m3", "e5m2", "e2m3", "e3m2", "e2m1")
_FLAGS = ("negate_a", "negate_b", "transpose_a", "transpose_b", "sparse")
CASES = [
    *(tile(MatrixDescriptor, *t, 1024 + 30720 * i) for i, t in enumerate(_TILES)),
    *(tile(SharedDescriptor, *t, 1024 + 30720 * i) for i, t in enumerate(_TILES)),
    tile(SharedDescriptor, "MN", "128_atom32", 512, 2048, 4096),
    unscaled("tf32", "tf32", "tf32", m=64, n=8),
    unscaled("f16", "f16", "f16", dtype="f16", cta_group=2, m=256, n=256),
    *(unscaled("f16", "bf16", "bf16", **{flag: True}) for flag in _FLAGS),
    unscaled("f16", "f16", "f16", sparse=True, sparsity_selector=1),
    *(unscaled("f16", "f16", "f16", ws=True, m=32, max_shift=shift) for shift in (8, 16, 32)),
    *(unscaled("f8f6f4", a, b) for a, b in product(_NARROW, _NARROW)),
    unscaled("i8", "s8", "u8", dtype="s32", saturate=True, n=24),
    unscaled("i8", "u8", "s8", dtype="s32"),
    *(scaled("mxf8f6f4", a, b) for a, b in zip(_NARROW, _NARROW[::-1], strict=True)),
    *(scaled("mxf8f6f4", "e4m3", "e5m2", **{flag: True}) for flag in _FLAGS),
    scaled("mxf8f6f4", "e4m3", "e4m3", scale_a_id=1, scale_b_id=3, cta_group=2, m=256, n=256),
    scaled("mxf4", "e2m1", "e2m1", scale_a_id=2),
    scaled("mxf4", "e2m1", "e2m1", k=96, scale_b_id=1),
    scaled("mxf4", "e2m1", "e2m1", sparse=True, target="sm_100a"),
    scaled("mxf4nvf4", "e2m1", "e2m1", "ue4m3", n=192),
    scaled("mxf4nvf4", "e2m1", "e2m1", scale_b_id=2),
]


@pytest.fixture(scope="module")
def cutlass_values(tmp_path_factory):
    """What a host program prints for each expression. A pointer's value is its shared address."""
    prints = "".join(f'printf("%llu ", (unsigned long long)({code}));\n' for _, code in CASES)
    source = f"""
        #define CUTE_CVTA_GENERIC_TO_SHARED_ACTIVATED 1
        unsigned long __cvta_generic_to_shared(const void* p) {{ return (unsigned long)p; }}
        #include <cute/tensor.hpp>
        #include <cute/atom/mma_traits_sm90_gmma.hpp>
        #include <cute/atom/mma_traits_sm100.hpp>
        using namespace cute;
        using cutlass::detail::float_e2m1_unpacksmem_t;
        template <class D> D with_k_size(D d, int k) {{ d.k_size_ = k; return d; }}
        int main() {{ {prints} }}
    """
    include = distribution("nvidia-cutlass").locate_file("cutlass_library/source/include")
    program = tmp_path_factory.mktemp("cutlass") / "descriptors"
    command = ["g++", "-std=c++17", "-w", f"-I{include}", *include_options(), "-o", program]
    subprocess.run([*command, "-xc++", "-"], input=source, text=True, check=True)
    return [int(word) for word in subprocess.check_output(program).split()]


@pytest.mark.parametrize("index", range(len(CASES)))
def test_value_is_that_of_cutlass(index, cutlass_values):
    ours, expression = CASES[index]
    assert hex(ours) == hex(cutlass_values[index]), expression
