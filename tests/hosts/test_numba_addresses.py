"""An address knows its space and its alignment, through arithmetic, tuples and calls."""

import re
import textwrap

import numba
import numpy as np
import pytest
from numba import cuda
from numba.cuda import types
from numba.cuda.extending import intrinsic, overload

from ptxasm import PtxError
from ptxasm.hosts.numba import address_of, bind
from tests.hosts.address_cases import (
    FLOATS,
    RIGHT,
    SHARED,
    TYPED,
    WRONG,
    device_functions,
    load_four,
    load_global,
    store_shared,
)
from tests.hosts.address_cases import NAMES as SNIPPETS
from tests.hosts.numba_kernels import ptx_of
from tools import sass

FUNCTIONS = device_functions(cuda.jit(device=True))
fetch, stage, padding = FUNCTIONS["fetch"], FUNCTIONS["stage"], FUNCTIONS["padding"]


@numba.njit
def fetch_jitted(array):
    return load_global(array)


def fetch_overloaded(array):
    raise NotImplementedError


@overload(fetch_overloaded)
def _fetch_overloaded(array):
    return lambda array: load_global(array)


NAMES = {
    **SNIPPETS,
    **FUNCTIONS,
    "fetch_jitted": fetch_jitted,
    "fetch_overloaded": fetch_overloaded,
}


@pytest.mark.parametrize(("body", "message"), WRONG)
def test_a_wrong_address_is_refused(body, message):
    with pytest.raises(PtxError, match=message):
        ptx_of(body, **NAMES)


@pytest.mark.parametrize("body", RIGHT)
def test_a_right_address_is_taken(body):
    assert sass.assemble(ptx_of(body, **NAMES))


def test_tensor_memory_is_addressed_by_an_element():
    assert "tcgen05.dealloc" in ptx_of("free(s[0] + (i << 16), 32)", "sm_100a", **NAMES)


@pytest.mark.parametrize(("type", "is_taken"), [(types.uint64, True), (types.uint32, False)])
def test_an_integer_argument_is_an_address_if_it_is_wide_enough(type, is_taken):
    def kernel(address, offsets):
        store_shared(address + offsets[0], load_global(address + 4))

    if is_taken:
        assert "ld.global" in cuda.compile_ptx(kernel, (type, types.int32[::1]), cc=(9, 0))[0]
    else:
        with pytest.raises(PtxError, match="32 bits cannot hold"):
            cuda.compile_ptx(kernel, (type, types.int32[::1]), cc=(9, 0))


@intrinsic
def hidden(context, array):
    """The same array, by a way that ptxasm cannot follow but NVVM can."""
    return array(array), lambda context, builder, signature, args: args[0]


@pytest.mark.parametrize("space", ["global", "shared", "local", "const"])
@pytest.mark.parametrize("array", ["s", "TABLE"])
def test_a_space_that_cannot_be_followed_does_not_crash_the_compiler(space, array):
    body = f"a = hidden({array}); u[0] = load(a); u[1] = load(a[i:])"
    ptx = ptx_of(body, load=bind(f"ld.{space}.u32 x, [a];"), hidden=hidden, TABLE=NAMES["TABLE"])
    assert sass.assemble(ptx)
    if space == "global":  # The array's generic address, on which the load faults.
        assert re.search(r"cvta\.(shared|const)\.u64", ptx)


@pytest.mark.parametrize("body", TYPED)
def test_bits_that_are_loaded_through_an_integer_address_have_the_array_s_type(body):
    loads = {"load": bind("ld.shared.b32 x, [a];"), "anywhere": bind("ld.b32 x, [a];")}
    assert "cvt.rn.f32" not in ptx_of(FLOATS + body, stage=stage, **loads)


def test_an_integer_address_is_an_integer_to_numba():
    body = f"""
        b = {SHARED}
        u[0] = int(a) + min(a, b) + abs(a + 1) + (a >> 4) + a % 16 + (a - b) + (a, b)[i] + u[a]
        u[1] = cuda.shfl_sync(-1, a + 4, 0) + cuda.popc(a) + (a if i else b) + (0 if i else a)
        f[0] = float(a) + np.float32(a) + a * 0.5 + (a + 0.5) + -a + u[a:][0]
        if a and a != b and a < 5: print(a, a + 1)
        for c in (a, b): cuda.atomic.add(u, 0, c)
    """
    assert sass.assemble(ptx_of(FLOATS + textwrap.dedent(body)))


@pytest.mark.filterwarnings("ignore:.*(Grid size|Host array used)")
def test_right_addresses_give_the_right_values(device):
    @device.numba
    def kernel(pointers, source, out):
        shared, table = cuda.shared.array(40, np.uint32), cuda.shared.array(32, np.uint32)
        i, words = cuda.threadIdx.x, shared[padding(shared) :]
        table[i] = stage(address_of(words, "shared"), i, 4)
        pointers[i] = address_of(source, "global")
        store_shared(table[i], load_global(pointers[i] + 4 * i))
        cuda.syncthreads()
        out[i] = load_four(words[i // 4 * 4 :])[3] + fetch(out[i:])

    source, out = np.arange(32, dtype=np.uint32), np.full(32, 100, np.uint32)
    kernel[1, 32](np.zeros(32, np.uint64), source, out)
    np.testing.assert_array_equal(out, 100 + (np.arange(32) | 3))
