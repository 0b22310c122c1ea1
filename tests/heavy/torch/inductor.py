"""`torch.compile` without a GPU: Inductor writes Triton for CPU tensors, and it is simulated."""

import re
from contextlib import ExitStack, contextmanager
from unittest import mock

import ml_dtypes  # noqa: F401  It gives NumPy its names for torch's narrow floats.
import numpy as np
import torch
import torch._functorch.config
import torch._inductor.config
import torch.utils._triton
import triton
from triton.backends.compiler import GPUTarget

from ptxasm.hosts.triton import simulate
from tools.generated import module_from

# Dynamo and Inductor ask this as they are imported.
torch.utils._triton.has_triton = lambda: True

_INTEGERS = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
_BLOCK = 128


def as_array(tensor):
    """The same memory."""
    bits = tensor.detach().view(_INTEGERS[tensor.dtype.itemsize]).numpy()
    return bits.view(np.dtype(str(tensor.dtype).removeprefix("torch.")))


class Driver:
    def get_current_target(self):
        return GPUTarget("cuda", 90, 32)

    def get_current_device(self):
        return 0


class Kernel:
    """Stands for the autotuner that Inductor wraps around the source that it wrote."""

    def __init__(self, name, source, runs):
        plain = re.sub(r"@triton_heuristics\..*?\n\)\n", "", source, count=1, flags=re.S)
        plain = plain.replace("triton_helpers.set_driver_to_cpu()", "")
        self.function, self.runs = getattr(module_from(plain), name), runs

    def run(self, *arguments, stream):
        arguments = [as_array(a) if isinstance(a, torch.Tensor) else a for a in arguments]
        if "XBLOCK" in self.function.arg_names:
            grid, named = (triton.cdiv(arguments[-1], _BLOCK),), {"XBLOCK": _BLOCK}
        else:
            arguments, grid, named = arguments[:-3], tuple(arguments[-3:]), {}
        self.runs.append(simulate(self.function)[grid](*arguments, **named))


@contextmanager
def simulated_inductor():
    """Gives a list, which gets each compiled kernel that runs."""
    runs = []
    with ExitStack() as stack:
        for patch in (
            mock.patch.object(triton.runtime.driver, "_active", Driver()),
            mock.patch(
                "torch._inductor.async_compile.AsyncCompile.triton",
                lambda _, name, source, device_str: Kernel(name, source, runs),
            ),
            torch._inductor.config.patch(
                cpu_backend="triton", compile_threads=1, fx_graph_cache=False
            ),
            torch._functorch.config.patch(enable_autograd_cache=False),
        ):
            stack.enter_context(patch)
        torch.compiler.reset()
        yield runs
