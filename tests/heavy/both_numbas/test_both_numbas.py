"""With numba-cuda and numba-cuda-mlir both installed, one bound function serves either."""

import subprocess
import sys

import numpy as np
import pytest
from numba import cuda, types

from ptxasm import PtxError, sim
from ptxasm.hosts.numba import bind, simulate
from tools.numba_mlir_kernels import kernel_of, ptx_of

NAMES = {
    "store": bind("st.shared.f32 [a], x;"),
    "meet": bind("bar.sync 0;"),
    "load": bind("@p ld.shared.b32 x, [a];"),
    "bits": bind("mov.b32 d, x;", dtypes=types.float32),
}
REVERSE = """
    s = cuda.shared.array(128, np.float32)
    store(s[i:], a[i])
    meet()
    b[i] = bits(load(x=zeros(1)[0], a=address_of(s, "shared") + 4 * (127 - i), p=i < 70))
"""


def with_numba_cuda(body, a, b):
    simulate(kernel_of(body, cuda=cuda, **NAMES))[1, 128](a, b)


def with_mlir(body, a, b):
    parts = (part for x in (a, b) for part in (x, x, 0, x.size, 1))
    sim.launch(ptx_of(kernel_of(body, **NAMES)), 1, 128, *parts)


@pytest.mark.parametrize("run", [with_numba_cuda, with_mlir] * 2)
def test_the_same_functions_give_the_same_values_and_refusals(run):
    a, b = np.arange(128, dtype=np.float32) / 4, np.ones(128, np.float32)
    run(REVERSE, a, b)
    np.testing.assert_array_equal(b, a[::-1] * (np.arange(128) < 70))
    with pytest.raises(PtxError, match="is in global memory"):
        run("store(a, 1.0)", a, b)
    with pytest.raises(PtxError, match="is lost"):
        run("load(1.0, cuda.shared.array(4, np.float32), True)", a, b)


def test_an_unknown_release_of_numba_cuda_mlir_leaves_numba_cuda_working():
    code = """
from numba import cuda, types
from numba_cuda_mlir import cuda as other, mlir_compiler, mlir_lowering
del mlir_lowering.MLIRLower.lower_to_mlir
from ptxasm.hosts.numba import bind
f = bind("bar.sync 3;")
print(cuda.compile_ptx(lambda: f(), (), cc=(9, 0))[0])
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert "bar.sync 3" in done.stdout and "numba-cuda-mlir cannot call ptxasm" in done.stderr
