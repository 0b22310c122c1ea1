"""A snippet as a complete `__device__` function, for NVRTC, CuPy or nvcc."""

from ptxasm.hosts.cuda.function import device_function

__all__ = ["device_function"]
