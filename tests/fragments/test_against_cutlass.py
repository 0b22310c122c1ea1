"""Fragments beside the layouts in the traits of CUTLASS's atoms."""

import subprocess
from importlib.metadata import distribution
from itertools import product

import numpy as np
import pytest

from ptxasm.fragments import fragments_of
from ptxasm.ops import matrix, mma, tcgen05, wgmma
from tests.catalogue.second_source import include_options


def dense(arch, shape, factor, total, layouts="TN", **fields):
    name = {"b1": "U1"}.get(factor, factor.upper())
    types = f"{total.upper()}{name}{name}{total.upper()}"
    size = shape[1:].replace("n", "x").replace("k", "x")
    op = mma.Mma(shape=shape, atype=factor, btype=factor, dtype=total, ctype=total, **fields)
    return op, f"SM{arch}_{size}_{types}_{layouts}"


_MAJOR = {"T": "row", "N": "col"}
_FP8 = {"atype": "e4m3", "btype": "e4m3"}
_FP4 = {"atype": "e2m1", "btype": "e2m1", "kind": "mxf4nvf4"}
_FP8_ATOM = "<float_e4m3_t, float_e4m3_t, float"
_FP4_ATOM = "<float_e2m1_t, float_e2m1_t, float"
PRODUCTS = [
    *(
        dense(70, "m8n8k4", "f16", total, a + b, alayout=_MAJOR[a], blayout=_MAJOR[b])
        for total, a, b in product(("f16", "f32"), "TN", "TN")
    ),
    *(dense(80, f"m16n8k{k}", "f16", total) for k in (8, 16) for total in ("f16", "f32")),
    *(dense(80, f"m16n8k{k}", "bf16", "f32") for k in (8, 16)),
    *(dense(80, f"m16n8k{k}", "tf32", "f32") for k in (4, 8)),
    dense(80, "m8n8k4", "f64", "f64"),
    *(dense(90, f"m16n8k{k}", "f64", "f64") for k in (4, 8, 16)),
    *(dense(80, shape, "s8", "s32") for shape in ("m8n8k16", "m16n8k16", "m16n8k32")),
    *(dense(80, shape, "u4", "s32") for shape in ("m8n8k32", "m16n8k32", "m16n8k64")),
    *(
        dense(80, shape, "b1", "s32", "TN_XORPOPC", bit_op="xor")
        for shape in ("m8n8k128", "m16n8k128", "m16n8k256")
    ),
    dense(89, "m16n8k32", "e4m3", "f32"),
    (
        mma.MmaBlockScale(shape="m16n8k32", kind="mxf8f6f4", **_FP8),
        f"SM120::BLOCKSCALED::SM120_16x8x32_TN_VS{_FP8_ATOM}, float_ue8m0_t, 32>",
    ),
    (
        mma.MmaBlockScale(shape="m16n8k64", scale_vec="4X", stype="ue4m3", **_FP4),
        f"SM120::BLOCKSCALED::SM120_16x8x64_TN_VS{_FP4_ATOM}, float_ue4m3_t, 16>",
    ),
    (
        mma.MmaSparse(shape="m16n8k64", kind="f8f6f4", **_FP8),
        f"SM120::SPARSE::SM120_SPARSE_16x8x64_TN{_FP8_ATOM}>",
    ),
    (
        mma.MmaSparseBlockScale(shape="m16n8k128", scale_vec="2X", **_FP4),
        f"SM120::BLOCKSCALED::SPARSE::SM120_SPARSE_16x8x128_TN_VS{_FP4_ATOM}, float_ue8m0_t, 64>",
    ),
]
_TRAITS = {"a": "A", "b": "B", "c": "C", "e": "E", "scale_a_data": "SFA", "scale_b_data": "SFB"}
OPERANDS = [
    (op, name, f"MMA_Traits<{atom}>::{_TRAITS[name]}Layout")
    for op, atom in PRODUCTS
    for name in fragments_of(op)
    # Its B of this atom is wrong: threads overlap, and none has the last 12 rows.
    if name != "d" and (name, atom) != ("b", "SM80_16x8x32_S32U4U4S32_TN")
]
for type, total in ("tf32", "f32"), ("f16", "f16"), ("s8", "s32"):
    fields = {"atype": type, "btype": type, "dtype": total, "a_in_registers": True}
    whole, sparse = wgmma.MmaAsync(n=24, **fields), wgmma.MmaAsyncSparse(n=256, **fields)
    OPERANDS += [
        (whole, "d", "SM90::GMMA::CLayout_64xN<24>"),
        (whole, "a", f"SM90::GMMA::ALayout_64x{whole.k}"),
        (sparse, "d", "SM90::GMMA::CLayout_64xN<256>"),
        (sparse, "a", f"SM90::GMMA::ALayout_64x{sparse.k}"),
        (sparse, "sp_meta", f"SM90::GMMA::ELayout_64x{sparse.k}"),
    ]

ROWS = [
    row
    for n in (1, 2, 4)
    for row in (
        (matrix.Ldmatrix(num=n), f"SM75_U32x{n}_LDSM_N"),
        (matrix.Ldmatrix(num=n, trans=True), f"SM75_U16x{2 * n}_LDSM_T"),
        (matrix.Stmatrix(num=n), f"SM90_U32x{n}_STSM_N"),
        (matrix.Stmatrix(num=n, trans=True), f"SM90_U16x{2 * n}_STSM_T"),
        (matrix.Stmatrix(num=n, trans=True, shape="m16n8", type="b8"), f"SM100_U8x{4 * n}_STSM_T"),
        (
            matrix.Ldmatrix(num=n, shape="m8n16", type="b8x16", src_fmt="b4x16_p64"),
            f"SM100_SU4_DU8x16_x{n}_LDSM_N",
        ),
    )
] + [
    (matrix.Ldmatrix(num=n, shape="m16n16", type="b8", trans=True), f"SM100_U8x{8 * n}_LDSM_T")
    for n in (1, 2)
]
CELLS = [
    (cls(shape=shape, num=n, **{flag: packed}), f"SM100_TMEM_{verb}_{name}{n}x" + "_16b" * packed)
    for cls, flag, verb in ((tcgen05.Ld, "pack", "LOAD"), (tcgen05.St, "unpack", "STORE"))
    for shape in ("32x32b", "16x64b", "16x128b", "16x256b", "16x32bx2")
    for name in [shape.replace("x", "dp", 1).removesuffix("x2")]
    for n, packed in product((1, 4), (False, True))
]


def sides(op, atom):
    """The layouts of a copy's registers and of its memory."""
    names = ("Src", "Dst") if isinstance(op, matrix.Stmatrix | tcgen05.St) else ("Dst", "Src")
    return [f"Copy_Traits<{atom}>::{name}Layout" for name in names]


@pytest.fixture(scope="module")
def tables(tmp_path_factory):
    """Each layout as a table, of an offset for each thread and value."""
    names = [name for *_, name in OPERANDS] + [name for row in ROWS for name in sides(*row)]
    for op, atom in CELLS:
        names += [sides(op, atom)[0], f"Copy_Traits<{atom}>::ValID"]
    headers = ["mma_traits_sm90_gmma_sparse", "mma_traits_sm120_sparse", "copy_traits_sm100"]
    source = "#include <cute/tensor.hpp>\n"
    source += "".join(f"#include <cute/atom/{header}.hpp>\n" for header in headers)
    source += """
        using namespace cute;
        template <class L> void show() {
            printf("%d", int(size<0>(L{})));
            auto flat = flatten(L{});  // One of them nests its strides unlike its shape.
            for (int i = 0; i < size(flat); i++) printf(" %d", int(flat(i)));
            puts("");
        }
    """
    source += "int main() {" + "".join(f"show<{name}>();\n" for name in names) + "}"
    include = distribution("nvidia-cutlass").locate_file("cutlass_library/source/include")
    program = tmp_path_factory.mktemp("cutlass") / "layouts"
    command = ["g++", "-std=c++17", "-w", f"-I{include}", *include_options(), "-o", program]
    subprocess.run([*command, "-xc++", "-"], input=source, text=True, check=True)
    lines = [np.array(line.split(), int) for line in subprocess.check_output(program).splitlines()]
    return {name: line[1:].reshape(-1, line[0]).T for name, line in zip(names, lines, strict=True)}


def places(fragment):
    """The rows, and the columns, by thread and element."""
    threads, elements = range(fragment.threads), range(fragment.elements)
    return np.array([[fragment.place(t, e) for e in elements] for t in threads]).transpose(2, 0, 1)


@pytest.mark.parametrize(("op", "name", "layout"), OPERANDS, ids=str)
def test_an_operand_of_a_product(op, name, layout, tables):
    fragment, theirs = fragments_of(op)[name], tables[layout]
    if name in ("b", "scale_b_data"):  # CUTLASS has N first.
        fragment = fragment.transposed()
    ours, height = places(fragment), fragment.rows
    if name.startswith("scale"):  # It always selects the first bytes.
        ours = ours[..., : fragment.columns]
    if len(theirs) == 8:  # It describes one of four products.
        ours, height = ours[:, [0, 1, 2, 3, 16, 17, 18, 19]], 8
    # It has a value for each dense element, where several share a scale or what is stored.
    shared = theirs.shape[1] // ours.shape[2]
    column, row = divmod(theirs[:, ::shared], height)
    assert np.array_equal(ours, [row, column // shared])


@pytest.mark.parametrize(("op", "atom"), ROWS, ids=str)
def test_rows_of_shared_memory(op, atom, tables):
    fragment = fragments_of(op)["r"]
    registers, memory = (tables[name] for name in sides(op, atom))
    row, column = places(fragment)
    ours = memory[row, column * fragment.bits]
    if op.shape == "m16n16":  # Its atom goes on to exchange halves of each two registers.
        ours = ours.reshape(32, -1, 2, 2, 2).swapaxes(2, 3).reshape(32, -1)
    assert np.array_equal(ours, registers[:, :: fragment.bits])


@pytest.mark.parametrize(("op", "atom"), CELLS, ids=str)
def test_cells_of_tensor_memory(op, atom, tables):
    offset = op.num * (2 if atom.endswith("_16b") else 1) if op.shape == "16x32bx2" else None
    fragment = fragments_of(op, offset)["r"]
    addresses = tables[f"Copy_Traits<{atom}>::ValID"].T.ravel()
    lane, bit = divmod(addresses[tables[sides(op, atom)[0]][:, :: fragment.bits]], 32 << 16)
    assert np.array_equal(places(fragment), [lane, bit // 32])
