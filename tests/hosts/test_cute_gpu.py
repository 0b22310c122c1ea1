"""The kernels of test_cute.py, run and compared with NumPy."""

import numpy as np
import pytest

from tests.hosts.cute_cases import CASES


@pytest.mark.parametrize("name", CASES)
def test_a_case_equals_numpy(device, name):
    case = CASES[name]
    source, result = (np.dtype(type.lower()) for type in case.types.split())
    random = np.random.default_rng(0)
    numbers = random.normal(size=128) if source.kind == "f" else random.integers(-999, 999, 128)
    a, b = numbers.astype(source), np.zeros(512, result)
    device.compiled(*case.compiled(device.target), 128, a, b)
    expected = case.expected(a)
    np.testing.assert_array_equal(b[: len(expected)], expected)
    assert not b[len(expected) :].any()
