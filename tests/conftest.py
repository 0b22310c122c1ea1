import functools

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@functools.cache
def _why_no_gpu():
    from cuda.bindings import driver

    try:
        (status,) = driver.cuInit(0)
    except Exception as error:
        return f"no CUDA driver: {str(error).splitlines()[0]}"
    return None if status == driver.CUresult.CUDA_SUCCESS else f"no GPU: {status.name}"


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and (why := _why_no_gpu()):
        pytest.skip(why)


@pytest.fixture(params=["simulator", pytest.param("gpu", marks=pytest.mark.gpu)])
def device(request):
    """A test that takes this runs on both."""
    from tests.devices import Gpu, Simulator  # It imports the hosts, which most tests do not need.

    return Gpu() if request.param == "gpu" else Simulator()
