"""The kernels of test_cute.py, run and compared with NumPy."""

import numpy as np
import pytest

from tests.hosts.cute_cases import CASES

pytestmark = pytest.mark.gpu


def run(case, cubin):
    """Random input `a`, and `b` after the cubin's one kernel."""
    import torch
    from cuda.bindings import driver

    source, result = (np.dtype(type.lower()) for type in case.types.split())
    random = np.random.default_rng(0)
    numbers = random.normal(size=128) if source.kind == "f" else random.integers(-999, 999, 128)
    a = numbers.astype(source)
    arrays = [torch.from_numpy(x.view(np.uint8)).cuda() for x in (a, np.zeros(512, result))]
    _, library = driver.cuLibraryLoadData(cubin, None, None, 0, None, None, 0)
    _, (kernel,) = driver.cuLibraryEnumerateKernels(1, library)
    pointers = np.array([array.data_ptr() for array in arrays], np.uint64)
    parameters = pointers.ctypes.data + 8 * np.arange(2, dtype=np.uint64)
    _, function = driver.cuKernelGetFunction(kernel)
    (status,) = driver.cuLaunchKernel(function, 1, 1, 1, 128, 1, 1, 0, 0, parameters.ctypes.data, 0)
    assert status == driver.CUresult.CUDA_SUCCESS
    return a, arrays[1].cpu().numpy().view(result)


def check(case, cubin):
    a, b = run(case, cubin)
    expected = case.expected(a)
    np.testing.assert_array_equal(b[: len(expected)], expected)
    assert not b[len(expected) :].any()


@pytest.mark.parametrize("name", CASES)
def test_a_case_equals_numpy(name):
    import torch

    pytest.importorskip("cutlass")
    major, minor = torch.cuda.get_device_capability()
    check(CASES[name], CASES[name].compiled(f"sm_{major}{minor}{'a' * (major >= 9)}").cubin)
