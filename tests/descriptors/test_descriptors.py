"""Checks of descriptors, and their form in a kernel."""

import pickle
import random
import re
import subprocess

import attrs
import numpy
import pytest

from ptxasm import DIALECTS, PtxError, shared_ptr
from ptxasm.descriptors import (
    BlockScaleDescriptor,
    InstructionDescriptor,
    MatrixDescriptor,
    SharedDescriptor,
)
from tests.compilers import assemble, compiled, cuda_to_ptx
from tools.ptxas import program

WGMMA = MatrixDescriptor(leading=16, stride=1024, swizzle=128)
TCGEN05 = SharedDescriptor(leading=16, stride=1024, swizzle=128)
F16 = InstructionDescriptor(kind="f16", cta_group=1, m=128, n=64, atype="f16", btype="f16")
FP8 = attrs.evolve(F16, kind="f8f6f4", atype="e4m3", btype="e4m3")
I8 = attrs.evolve(F16, kind="i8", atype="s8", btype="s8", dtype="s32")
FP4 = BlockScaleDescriptor(
    kind="mxf4nvf4", cta_group=1, m=128, n=64, atype="e2m1", btype="e2m1", stype="ue4m3"
)
MXFP8 = attrs.evolve(FP4, kind="mxf8f6f4", atype="e4m3", btype="e2m3", stype="ue8m0")


def evaluate(snippet, **values):
    """Run a snippet's PTX, which is a few instructions on unsigned integers."""
    operations = {
        "and.b32": lambda a, b: a & b,
        "or.b32": lambda a, b: a | b,
        "shr.u32": lambda a, b: a >> b,
        "shl.b32": lambda a, b: a << b & 0xFFFFFFFF,
        "mov.b32": lambda a: a,
        "mov.b64": lambda low, high: low | high << 32,
    }
    rendered = snippet.render("llvm")
    registers = {f"${i}": values.get(n) for i, n in enumerate(rendered.outputs + rendered.inputs)}
    for statement in rendered.template.split(";"):
        words = re.findall(r"[\w.$]+", statement)
        if words and words[0] != ".reg":
            opcode, result, *sources = words
            numbers = (registers[s] if s in registers else int(s, 0) for s in sources)
            registers[result] = operations[opcode](*numbers)
    return registers["$0"]


def test_the_tile_worked_out_from_the_manual():
    assert WGMMA.encode(1024) == 0x4000004000010040
    assert WGMMA.encode(numpy.uint32(1024)) == evaluate(WGMMA.asm(), address=1024)


@pytest.mark.parametrize(
    ("base", "fields", "bits"),
    [
        (WGMMA, {"base_offset": 5}, {49, 51}),
        (TCGEN05, {"base_offset": 3}, {49, 50}),
        (TCGEN05, {"leading_mode": "address"}, {52}),
        (TCGEN05, {"lut_offset": 24}, {53}),
        (FP8, {"k": 64}, {29}),
        (I8, {"kind": "ti16", "atype": "s1z4m11", "btype": "s1z4m11"}, {8, 11}),
        (MXFP8, {"k": 64}, {31}),
        (MXFP8, {"scale_a_lanes": 128}, {26}),
        (FP4, {"stype": "ue5m3"}, {24}),
        (FP4, {"sparse": True, "target": "sm_107a"}, {2, 12}),
        (FP4, {"sparse": True, "target": "sm_107a", "k": 192}, {2, 12, 31}),
        (attrs.evolve(FP4, cta_group=2, m=256), {"k": 128}, {3}),
    ],
)
def test_bits_that_cutlass_does_not_set_are_the_manuals(base, fields, bits):
    address = [0] * hasattr(base, "swizzle")
    changed = base.encode(*address) ^ attrs.evolve(base, **fields).encode(*address)
    assert {bit for bit in range(64) if changed >> bit & 1} == bits


@pytest.mark.parametrize("cls", [MatrixDescriptor, SharedDescriptor])
def test_a_kernel_computes_the_same_tile_descriptor(cls):
    rng = random.Random(0)
    for _ in range(40):
        address, leading, stride = (16 * rng.randrange(1 << 14) for _ in range(3))
        swizzle = rng.choice((0, 32, 64, 128))
        fields = {"leading": leading, "stride": stride, "base_offset": swizzle and rng.randrange(8)}
        tile, blank = cls(swizzle=swizzle, **fields), cls(leading=48, stride=48, swizzle=swizzle)
        in_cluster = address | rng.randrange(16) << 24
        assert evaluate(tile.asm(), address=in_cluster) == tile.encode(address)
        assert evaluate(blank.asm(*fields), address=address, **fields) == tile.encode(address)


def test_a_kernel_computes_the_same_instruction_descriptor():
    assert evaluate(F16.asm()) == F16.encode()
    for n in range(8, 257, 8):
        assert evaluate(F16.asm("n"), n=n) == attrs.evolve(F16, n=n).encode()
    for a in range(4):
        ids = {"scale_a_id": a, "scale_b_id": 3 - a}
        assert evaluate(MXFP8.asm(*ids), **ids) == attrs.evolve(MXFP8, **ids).encode()


@pytest.mark.parametrize("tile", [WGMMA, TCGEN05])
@pytest.mark.parametrize("offset", [0, 32, 16384, -1024])
def test_advancing_is_encoding_the_later_address(tile, offset):
    assert tile.encode(2048) + tile.advance(offset) == tile.encode(2048 + offset)


@pytest.mark.parametrize("dialect", DIALECTS)
def test_the_kernel_form_is_an_ordinary_pure_snippet(dialect):
    snippet = WGMMA.asm()
    assert [(p.name, p.type) for p in snippet.parameters] == [("address", shared_ptr)]
    assert not snippet.render(dialect).side_effects
    assert "and.b32" in compiled(snippet, dialect)
    assert pickle.loads(pickle.dumps(WGMMA)).asm() == snippet


def test_the_kernel_form_is_as_short_as_hand_written_code(tmp_path):
    def sass_length(code):
        source = f"""extern "C" __global__ void k(unsigned* in, unsigned long long* out) {{
            unsigned address = in[threadIdx.x]; unsigned long long descriptor;
            {code}
            *out = descriptor; }}"""
        (cubin := tmp_path / "k.cubin").write_bytes(assemble(cuda_to_ptx(source), "sm_90a"))
        sass = subprocess.check_output([program("nvdisasm"), "-c", cubin], text=True)
        return len(re.findall(r"/\*\w{4}\*/", sass.partition("EXIT")[0]))

    by_hand = sass_length("descriptor = (address & 0x3FFFF) >> 4 | 0x4000004000010000;")
    assert 5 < sass_length(WGMMA.asm().render("cuda").code) <= by_hand


@pytest.mark.parametrize(
    ("base", "fields", "message"),
    [
        (WGMMA, {"leading": 8}, "leading is a multiple of 16, not 8"),
        (WGMMA, {"stride": 1 << 18}, "stride is 0 to 262128"),
        (WGMMA, {"stride": 1024.0}, "stride is a whole number"),
        (WGMMA, {"swizzle": 1}, "swizzle is 0, 32, 64 or 128, not 1"),
        (WGMMA, {"swizzle": False}, "not False"),
        (WGMMA, {"swizzle": [128]}, r"not \[128\]"),
        (WGMMA, {"swizzle": "128_atom32"}, "swizzle is 0, 32, 64 or 128"),
        (WGMMA, {"swizzle": 0, "base_offset": 1}, "for a swizzled tile"),
        (TCGEN05, {"swizzle": 64, "leading_mode": "address"}, "needs swizzle=128"),
        (F16, {"kind": "mxf4"}, "BlockScaleDescriptor"),
        (FP4, {"kind": "f16"}, "InstructionDescriptor"),
        (F16, {"atype": "e4m3"}, "atype is 'f16' or 'bf16' for kind::f16"),
        (F16, {"atype": "bf16", "btype": "bf16", "dtype": "f16"}, "bf16 accumulates in f32"),
        (F16, {"m": 256}, "m is 64 or 128 .* cta_group=1"),
        (F16, {"cta_group": 2, "n": 8}, "n is 16 to 256 in steps of 16"),
        (F16, {"n": 264}, "n is 8 to 256"),
        (F16, {"k": 32}, "k is 16"),
        (F16, {"negate_a": -1}, "negate_a is False or True"),
        (F16, {"max_shift": 8}, "needs ws=True"),
        (F16, {"ws": True, "n": 32}, "n is 64, 128 or 256"),
        (F16, {"target": "sm_90a"}, "not available on sm_90a"),
        (I8, {"n": 40}, "n is 8, 16, 24, 32, 48"),
        (I8, {"negate_b": True}, "cannot negate"),
        (I8, {"target": "sm_103a"}, "needs sm_100a or sm_110a"),
        (FP8, {"transpose_b": True, "n": 8}, "transposed 8-bit B"),
        (FP8, {"k": 64, "target": "sm_100a"}, "k=64 is not available"),
        (FP4, {"m": 64}, "m is 128"),
        (FP4, {"kind": "mxf4"}, "stype is 'ue8m0'"),
        (FP4, {"scale_a_id": 1}, "scale_a_id is 0 or 2"),
        (FP4, {"transpose_a": True}, "cannot transpose"),
        (FP4, {"sparse": True}, "give the target"),
        (FP4, {"sparse": True, "target": "sm_1"}, "unknown target"),
        (FP4, {"k": 96, "target": "sm_100a"}, "needs sm_103a or sm_107a"),
        (MXFP8, {"k": 64, "transpose_b": True}, "e2m3 cannot be transposed"),
    ],
)
def test_a_bad_field_is_refused(base, fields, message):
    with pytest.raises(PtxError, match=message):
        attrs.evolve(base, **fields)


@pytest.mark.parametrize(
    ("method", "arguments", "message"),
    [
        (WGMMA.encode, [1032], "address is a multiple of 16, not 1032"),
        (WGMMA.encode, [-16], "address is 0 to 262128"),
        (WGMMA.encode, [0x7F0000000400], "address is 0 to 262128"),
        (WGMMA.encode, ["tile"], r"use asm\(\)"),
        (WGMMA.advance, [8], "offset is a multiple of 16"),
        (WGMMA.advance, [-8], "multiple of 16"),
        (WGMMA.asm, ["swizzle"], "'leading', 'stride' or 'base_offset', not 'swizzle'"),
        (WGMMA.asm, ["stride", "stride"], "twice"),
        (F16.asm, ["sparsity_selector"], "needs sparse=True"),
    ],
)
def test_a_bad_argument_is_refused(method, arguments, message):
    with pytest.raises(PtxError, match=message):
        method(*arguments)
