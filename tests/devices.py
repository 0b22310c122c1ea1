"""Where a test's kernels run: on the simulator, or on a GPU. The `device` fixture gives each."""

import numpy as np
import pytest
from cuda.core import Device, LaunchConfig, ObjectCode, launch
from numba import cuda

from ptxasm import sim
from ptxasm.hosts import numba, triton
from ptxasm.targets import needs


class Simulator:
    is_simulated = True
    target = "sm_90a"
    #: The most that a block can have.
    shared_bytes = 227 * 1024

    def require(self, targets):
        """Only these targets can run the test. They are written as for `needs`."""
        if not needs(targets).met_by(self.target):
            self.target = next(t for t in needs(targets).targets if t.endswith("a"))

    def array(self, host):
        return host.copy()

    def fetch(self, array):
        return array

    def numba(self, function, **options):
        """What `cuda.jit` gives."""
        return numba.simulate(cuda.jit(function, **options), self.target)

    def triton(self, kernel, *arrays, grid=(1,), **options):
        """Like `compiled`, this takes NumPy arrays, and changes them in place."""
        triton.simulate(kernel, self.target)[grid](*arrays, **options)

    def compiled(self, ptx, cubin, threads, *arrays):
        sim.launch(ptx, 1, threads, *arrays)


class Gpu:
    is_simulated = False

    def __init__(self):
        device = cuda.get_current_device()
        major, minor = device.compute_capability
        self.target = f"sm_{major}{minor}{'a' * (major >= 9)}"
        self.shared_bytes = device.MAX_SHARED_MEMORY_PER_BLOCK_OPTIN

    def require(self, targets):
        if not needs(targets).met_by(self.target):
            pytest.skip(f"needs {targets}")

    def array(self, host):
        return cuda.to_device(host)

    def fetch(self, array):
        return array.copy_to_host()

    def numba(self, function, **options):
        return cuda.jit(function, **options)

    def triton(self, kernel, *arrays, grid=(1,), **options):
        import torch

        tensors = [torch.from_numpy(array).cuda() for array in arrays]
        kernel[grid](*tensors, **options)
        for array, tensor in zip(arrays, tensors, strict=True):
            array[...] = tensor.cpu().numpy()

    def compiled(self, ptx, cubin, threads, *arrays):
        name = ptx.partition(".entry ")[2].partition("(")[0]
        copies = [cuda.to_device(array) for array in arrays]
        cuda.synchronize()
        (device := Device()).set_current()
        kernel = ObjectCode.from_cubin(cubin).get_kernel(name)
        pointers = [np.uint64(copy.__cuda_array_interface__["data"][0]) for copy in copies]
        launch(device.default_stream, LaunchConfig(grid=1, block=threads), kernel, *pointers)
        device.sync()
        for array, copy in zip(arrays, copies, strict=True):
            copy.copy_to_host(array)
