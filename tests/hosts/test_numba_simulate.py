"""`simulate` passes what a Numba launch takes, and names the user's lines."""

import enum
import inspect
import math
import subprocess
import sys
from collections import namedtuple

import ml_dtypes
import numpy as np
import pytest
from numba import cuda
from numba.cuda.extending import overload
from numpy.testing import assert_array_equal

from examples import numba_tma_copy
from ptxasm import PtxError, sim
from ptxasm.hosts.numba import bind, configure, simulate, tensor_map
from ptxasm.hosts.numba.runtime import simulation

Pair = namedtuple("Pair", "array number")
Colour = enum.IntEnum("Colour", "RED GREEN")


def test_each_kind_of_scalar():
    def kernel(out, scalars, half, pair, z, colour):
        out[0], out[1], out[2], out[3], out[4], out[5] = scalars
        out[6], out[7], out[8] = half, pair.array[1] + pair.number, z.real - z.imag
        out[9] = colour == Colour.GREEN

    scalars = -3, 0.1, True, np.int8(-5), np.uint64(2**63), np.float32(1.5)
    others = np.float16(0.25), Pair(np.arange(3), 7), np.complex64(5 + 2j), Colour.GREEN
    simulate(kernel)[1, 1](out := np.zeros(10), scalars, *others)
    assert_array_equal(out, [*map(float, scalars), 0.25, 8, 3, 1])


def test_views_of_one_array_share_its_memory():
    def kernel(source, target, nothing, single):
        x, y = cuda.grid(2)
        target[x, y] = source[x, y] + nothing.size + single[()]

    whole = np.arange(48).reshape(6, 8)
    expected = whole.copy()
    expected[::-2, :4] = whole[:4, 5:].T + 100
    simulate(kernel)[(3, 1), (1, 4)](whole[:4, 5:].T, whole[::-2, :4], whole[:0], np.array(100))
    assert_array_equal(whole, expected)


def test_records_are_changed_in_place():
    def kernel(records, first):
        i = cuda.threadIdx.x
        records[i].mass *= records[i].charge
        if i == 0:
            first.charge = 9

    records = np.array(
        [(2, 1.5), (-3, 2)], np.dtype([("charge", "i1"), ("mass", "f8")], align=True)
    )
    other = records.copy()
    simulate(kernel)[1, 2](cuda.InOut(records), other[1])
    assert records.tolist() == [(2, 3), (-3, -6)] and other["charge"].tolist() == [2, 9]


def test_an_input_does_not_come_back():
    def kernel(given, out):
        given[0, 1] += 1
        out[0] = given[0, 1]

    given, out = np.asfortranarray([[1, 2], [3, 4]]), np.zeros(1)
    simulate(kernel)[1, 1](cuda.In(given), out)
    assert (given[0, 1], out[0]) == (2, 3)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_what_numba_has_in_cpp_is_linked(dtype):
    def kernel(x):
        rows = x.reshape(2, 2)
        rows[0, 0] = rows[0, 1] * rows[1, 0] + math.floor(rows[1, 1])

    simulate(kernel)[1, 1](x := np.array([0, 3, 5, 2.5], dtype))
    assert x[0] == 17


@pytest.mark.parametrize("seed", range(3))
def test_a_grid_synchronises(seed):
    def kernel(rows, meets):
        i, grid = cuda.grid(1), cuda.cg.this_grid()
        for row in range(1, len(rows)):
            rows[row, i] = rows[row - 1, 119 - i] + 1
            if meets:
                grid.sync()

    rows = np.tile(np.arange(120), (4, 1))
    simulate(kernel, seed=seed)[3, 40](rows, True)
    assert_array_equal(rows[3], rows[0, ::-1] + 3)
    with pytest.raises(sim.Hazard, match="global-race"):
        simulate(kernel, seed=seed)[3, 40](np.zeros_like(rows), False)


def twice(x):
    raise NotImplementedError


@overload(twice)
def _twice(x):
    return lambda x: 2 * x


@cuda.jit(device=True)
def neighbour(shared, i):
    return twice(shared[63 - i])  # the read


def racing(x):
    shared, i = cuda.shared.array(64, np.int64), cuda.threadIdx.x
    shared[i] = x[i]  # the write
    if len(x) == 64:
        cuda.syncthreads()
    x[i] = neighbour(shared, i)


def line_of(function, mark):
    lines, first = inspect.getsourcelines(function)
    return first + next(k for k, line in enumerate(lines) if mark in line)


def test_device_functions_and_overloads_need_no_driver():
    simulate(racing)[1, 64](x := np.arange(64))
    assert_array_equal(x, 2 * np.arange(64)[::-1])


def test_a_hazard_names_the_lines_of_a_kernel_and_of_a_device_function():
    with pytest.raises(sim.Hazard) as caught:
        simulate(racing)[1, 64](np.arange(65))
    for line in line_of(racing, "the write"), line_of(neighbour.py_func, "the read"):
        assert f"test_numba_simulate.py:{line}" in str(caught.value)


def test_a_kernel_is_compiled_once_for_each_target_and_types(monkeypatch):
    compiled, compile = [], simulation.ptx_without_driver
    monkeypatch.setattr(
        simulation, "ptx_without_driver", lambda *args: compiled.append(args) or compile(*args)
    )

    @cuda.jit
    def step(x):
        x[0] += 1

    x = np.zeros(1)
    for target, array in [("sm_80", x), ("sm_80", x), ("sm_100a", x), ("sm_80", np.float32(x))]:
        simulate(step, target)[1, 1](array)
    assert x[0] == 3 and len(compiled) == 3
    assert ".target sm_100a" in simulate(step, "sm_100a").ptx(x)


def test_the_target_is_checked():
    elect = bind("elect.sync _|p, -1;")

    def kernel(x):
        x[cuda.threadIdx.x] = elect()

    simulate(kernel)[1, 32](x := np.zeros(32))
    assert x.sum() == 1
    with pytest.raises(PtxError, match="sm_90"):
        simulate(kernel, "sm_80")[1, 32](x)


def test_a_cluster_is_given_to_simulate_or_to_configure():
    rank = bind("mov.u32 r, %cluster_ctarank;")

    def kernel(x):
        x[cuda.blockIdx.x] += rank()

    simulate(kernel, cluster=4)[4, 1](x := np.zeros(4))
    configure(simulate(kernel), 4, 1, cluster=2)(x)
    assert x.tolist() == [0, 2, 2, 4]


class OnDevice:
    _numba_type_ = cuda.types.float32[::1]


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda: simulate(3), "takes a @cuda.jit kernel or a function"),
        (lambda: simulate(neighbour), "takes a @cuda.jit kernel or a function"),
        (lambda: simulate(racing, "h100"), "unknown target"),
        (lambda: simulate(racing, sed=1), "did you mean seed"),
        (lambda: simulate(cuda.jit(racing, debug=True, opt=False)), "drop debug=True"),
        (lambda: simulate(racing)(1), "shape first"),
        (lambda: simulate(racing)[1], r"\[grid, block\]"),
        (lambda: simulate(racing)[1, 1](), "takes 1 arguments, not 0"),
        (lambda: simulate(racing)[1, 1](object()), "no type for an argument"),
        (lambda: simulate(racing)[1, 1]([1, 2]), "cannot pass"),
        (lambda: simulate(racing)[1, 1](OnDevice()), "copy it to the host"),
        (lambda: tensor_map(np.zeros(8), (8,)).__cuda_array_interface__, "only `simulate`"),
    ],
)
def test_a_wrong_use_is_refused(use, message):
    with pytest.raises(PtxError, match=message):
        use()


def test_a_kernel_must_acquire_its_tensor_maps(monkeypatch):
    monkeypatch.setattr(numba_tma_copy, "acquire_map", bind("prefetch.tensormap [map];"))
    source, target = np.arange(16, dtype=np.float32).reshape(4, 4), np.zeros((4, 4), np.float32)
    maps = [tensor_map(a, (numba_tma_copy.ROWS, numba_tma_copy.COLUMNS)) for a in (source, target)]
    with pytest.raises(sim.Hazard, match="has not acquired from the host"):
        simulate(numba_tma_copy.copy)[1, 32](*maps)
    simulate(numba_tma_copy.copy, strict=False)[1, 32](*maps)
    np.testing.assert_array_equal(target, source)


def test_lanes_that_store_unlike_sums_race():
    partner = bind("shfl.sync.bfly.b32 d, x, lane, 31, -1;")

    def total(x, steps):
        sums, own = cuda.shared.array(1, np.int32), x[cuda.threadIdx.x]
        for step in range(steps):
            own = np.int32(own + partner(own, 1 << step))
        sums[0] = own
        cuda.syncthreads()
        x[cuda.threadIdx.x] = sums[0]

    simulate(total)[1, 32](x := np.arange(32, dtype=np.int32), 5)
    assert (x == 496).all()
    with pytest.raises(sim.Hazard, match="another value"):
        simulate(total)[1, 32](np.arange(32, dtype=np.int32), 4)


def test_the_hosts_load_no_simulator():
    script = (
        "import sys; sys.modules['ml_dtypes'] = None\n"
        "import ptxasm.hosts.numba, ptxasm.hosts.triton; print('ptxasm.sim' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"
