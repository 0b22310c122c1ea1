"""Plain bits whose type Numba loses on the way to a call are right, or refused."""

import textwrap

import numpy as np
import pytest
from numba import cuda
from numba.cuda.core.errors import TypingError

from ptxasm import PtxError
from ptxasm.hosts.numba import address_of, bind, simulate
from tools.generated import module_from

LANES = np.arange(32)
FLOATS, SIGNED = (LANES - 15.5).astype(np.float32), (LANES - 16).astype(np.int32)
UNSIGNED = SIGNED.astype(np.uint32)
SWAPPED = UNSIGNED[LANES ^ 1]
NAMES = {
    "load": bind("ld.global.b32 d, [p];"),
    "load_float": bind("ld.global.b32 d, [p];", dtypes=np.float32),
    "load_shared": bind("ld.shared.b32 d, [p];"),
    "load_peer": bind("ld.shared::cluster.b32 d, [p];"),
    "in_peer": bind("mapa.shared::cluster.u32 d, p, rank;"),
    "to_global": bind("cvta.to.global.u64 d, p;"),
    "double": bind("add.f32 d, a, a;", types={"a": "b32"}),
    "swap": bind("shfl.sync.bfly.b32 d, x, 1, 31, -1;"),
    "select": bind("selp.b16 d, a, b, p;"),
}
SOURCE = """
@cuda.jit(device=True)
def swap_next(x):
    return swap(x + 1)

def kernel(f, n, u, out):
    i, s = cuda.threadIdx.x, cuda.shared.array(32, np.float32)
    s[i], a = f[i], address_of(f, "global") + 4 * i
"""


def run(body):
    source = SOURCE + textwrap.indent(body, "    ")
    kernel = module_from(source, cuda=cuda, np=np, address_of=address_of, **NAMES).kernel
    simulate(kernel)[1, 32](FLOATS.copy(), SIGNED.copy(), UNSIGNED.copy(), out := np.zeros(32))
    return out


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("out[i] = load_peer(in_peer(s[i:], 0))", FLOATS),
        ("out[i] = load_peer(in_peer(address_of(s, 'shared'), 0) + 4 * i)", FLOATS),
        ("out[i] = load(to_global(n[i:]))", SIGNED),
        ("out[i] = load_float(np.uint64(a))", FLOATS),
        ("out[i] = double(swap(load(np.uint64(a))))", 2 * FLOATS[LANES ^ 1]),
        ("out[i] = np.uint32(load(np.uint64(a))).view(np.float32)", FLOATS),
        ("out[i] = load(np.uint64(address_of(u[i:], 'global')))", UNSIGNED),
        ("out[i] = swap(np.uint32(u[i] ^ 1))", SWAPPED ^ 1),
        ("u[i] = swap(u[i] ^ 1) + 3\nout[i] = u[i]", (SWAPPED ^ 1) + 3),
        ("v = u[i] + 0\nfor k in range(1): v ^= swap(v)\nn[i] = v\nout[i] = n[i]", 1),
        ("out[i] = swap(u[i] + 1) & 0xff", SWAPPED + 1 & 0xFF),
        ("out[i] = swap(u[i] >> 1) + swap(u[i] & 7)", (SWAPPED >> 1) + (SWAPPED & 7)),
        ("out[i] = swap(np.uint32(i) - 5)", (LANES ^ 1) - 5),
        ("out[i] = swap(n[i] * 2 - 1)", SIGNED[LANES ^ 1] * 2 - 1),
    ],
)
def test_the_value_is_right(body, expected):
    np.testing.assert_array_equal(run(body), expected)


@pytest.mark.parametrize(
    ("body", "dtype"),
    [
        ("out[i] = load(np.uint64(a))", "float32"),
        ("out[i] = load(min(a, a + 4))", "float32"),
        ("out[i] = 2 * swap(load(a // 4 * 4))", "float32"),
        ("out[i] = load_shared(np.uint32(address_of(s, 'shared') + 4 * i))", "float32"),
        ("out[i] = load(a if i else address_of(u, 'global') + 4)", "float32"),
        ("out[i] = load(np.uint64(address_of(n, 'global')))", "int32"),
        ("out[i] = swap(u[i] ^ 1)", "uint32"),
        ("u[i] = swap(u[i] + 1) >> 4", "uint32"),
        ("u[i] = max(u[i], swap(u[i] - 1))", "uint32"),
        ("out[i] = swap(np.uint8(u[i]) + 0 << 24)", "uint32"),
        ("out[i] = swap(n[i] & 0xffffffff)", "uint32"),
        ("out[i] = swap_next(u[i])", "uint32"),
        ("out[i] = select(np.uint16(u[i]) + 1, 0, i < 3)", "uint16"),
    ],
)
def test_a_lost_type_is_refused(body, dtype):
    with pytest.raises((PtxError, TypingError), match=rf"dtypes=\{{'d': np.{dtype}\}}"):
        run(body)


@pytest.mark.parametrize("dtype", [np.floating, np.integer, np.complex64])
def test_a_type_that_no_register_has_cannot_be_stated(dtype):
    with pytest.raises(PtxError, match="no PTX register holds"):
        bind("mov.b32 d, a;", dtypes=dtype)


def test_a_choice_between_signs_is_refused_until_its_type_is_stated():
    def run(select):
        def kernel(unsigned, signed, out):
            out[0] = select(unsigned[0], signed[0], False)

        out = np.zeros(1)
        simulate(kernel)[1, 1](np.uint32([1]), np.int32([-16]), out)
        return out[0]

    with pytest.raises(Exception, match=r"may be u32 \(a\) or s32 \(b\)"):
        run(bind("selp.b32 d, a, b, p;"))
    assert run(bind("selp.b32 d, a, b, p;", dtypes=np.int32)) == -16
