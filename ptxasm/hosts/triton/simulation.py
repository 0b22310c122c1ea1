"""`simulate`: run a Triton or Gluon kernel's PTX on the CPU."""

from __future__ import annotations

import copy
import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from numbers import Integral
from typing import Any

import attrs
import numpy as np
import triton
from numpy.typing import NDArray
from triton.runtime import Autotuner, Heuristics, JITFunction, TensorWrapper

from ptxasm.errors import LimitError, PtxError, shown
from ptxasm.hosts._simulator import capability, check_options, simulator
from ptxasm.hosts.triton.hooks import compiled_without_driver
from ptxasm.hosts.triton.tensors import ArrayTensor, as_tensor, descriptor_parameters

_SCALARS = {
    "i1": "bool", "u1": "bool",
    **{f"fp{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"i{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"u{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
}  # fmt: skip
#: Triton would not launch with more, and the addresses in its descriptors would soon wrap.
_SHARED_BYTES = 227 * 1024


def simulate(kernel: Any, target: str = "sm_90a", **options: Any) -> SimulatedProgram:
    """A Triton or Gluon kernel, to launch on NumPy arrays without a GPU.

    `simulate(kernel)[grid](*args, **named)` compiles it for `target` as a launch would, runs the
    PTX, and returns the compiled kernel. Of an autotuner's configurations it takes the first that
    is not pruned. The `options` are those of `ptxasm.sim.launch`: `seed`, `ignore`, `steps` and
    `strict`.
    """
    major, minor, _ = capability(target)
    check_options(options)
    inner = kernel
    while isinstance(inner, Autotuner | Heuristics):
        inner = inner.fn
    if not isinstance(inner, JITFunction):
        raise PtxError(
            f"simulate takes a @triton.jit or @gluon.jit kernel, not {shown(inner)}",
            "unset TRITON_INTERPRET" if hasattr(inner, "rewrite") else "",
        )
    return SimulatedProgram(kernel, 10 * major + minor, options)


@attrs.frozen(eq=False)
class SimulatedProgram:
    """Launched as a kernel is: `[grid]`, with a tuple or a function of the arguments."""

    kernel: Any
    capability: int
    options: Mapping[str, Any]

    def __getitem__(self, grid: Any) -> Callable[..., Any]:
        return partial(self._launch, grid)

    def __call__(self, *args: object, **named: object) -> None:
        raise PtxError("give the launch its grid first: simulate(kernel)[grid](*args)")

    def _launch(self, grid: Any, /, *args: Any, **named: Any) -> Any:
        launch = simulator().launch
        args, named = _for_triton(args), {name: _for_triton(v) for name, v in named.items()}
        kernel = _configured(self.kernel, args, named)
        given = _bound(kernel, args, named)
        compiled = compiled_without_driver(kernel, self.capability, args, named)
        facts = compiled.metadata
        if self.capability <= 103 and facts.shared > _SHARED_BYTES:
            cause = f"the kernel needs {facts.shared} bytes of shared memory, and a GPU up to "
            cure = "use smaller blocks or fewer stages"
            raise LimitError(f"{cause}sm_103 gives a block at most {_SHARED_BYTES}", cure)
        x, y, z = _three_axes(grid(given) if callable(grid) else grid)
        blocks = x * facts.num_ctas, y, z
        descriptors = iter(getattr(facts, "tensordesc_meta", None) or ())
        types = tuple(compiled.src.signature.values())
        values = list(_flattened(types, tuple(given.values()), descriptors))
        values += [
            _scratch(math.prod(blocks) * facts.global_scratch_size),
            _scratch(math.prod(blocks) * facts.profile_scratch_size),
        ]
        if all(blocks):
            cluster, ptx = facts.num_ctas if facts.num_ctas > 1 else None, compiled.asm["ptx"]
            if triton.__version__.startswith("3.6.") and not kernel.is_gluon():
                # It feeds its products from `cp.async` with no fence, and a user cannot add one.
                ptx = re.sub(r"cp\.async\.wait_group\s+\d+;", r"\g<0> fence.proxy.async;", ptx)
            launch(
                ptx, blocks, 32 * facts.num_warps, *values, kernel=facts.name,
                shared_bytes=facts.shared, cluster=cluster, **self.options,
            )  # fmt: skip
        return compiled


def _for_triton(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return as_tensor(value)
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, tuple):
        return getattr(type(value), "_make", tuple)(map(_for_triton, value))
    return value


def _configured(kernel: Any, args: Sequence[Any], named: dict[str, Any]) -> Any:
    """The function under the decorators, whose choices are added to `named`."""
    while not isinstance(kernel, JITFunction):
        positional = dict(zip(kernel.arg_names, args, strict=False))
        if isinstance(kernel, Heuristics):
            for name, heuristic in kernel.values.items():
                named[name] = heuristic(positional | named)
        else:
            tuner = copy.copy(kernel)
            tuner.nargs = positional
            config = (tuner.prune_configs(named) if tuner.configs[1:] else tuner.configs)[0]
            if twice := sorted(named.keys() & config.all_kwargs()):
                raise PtxError(f"the autotuner chooses {twice[0]}; leave it out of the launch")
            named |= config.all_kwargs()
            if config.pre_hook:
                config.pre_hook(positional | named)
        kernel = kernel.fn
    return kernel


def _bound(kernel: Any, args: Sequence[Any], named: Mapping[str, Any]) -> dict[str, Any]:
    """Each parameter's value. The other keywords are options."""
    own = {name: value for name, value in named.items() if name in kernel.arg_names}
    try:
        given = kernel.signature.bind(*args, **own)
    except TypeError as error:
        raise PtxError(f"wrong arguments for {kernel.__name__}: {error}") from None
    given.apply_defaults()
    return dict(given.arguments)


def _three_axes(grid: Any) -> tuple[int, ...]:
    sizes = tuple(grid) if isinstance(grid, tuple | list) else ()
    if not 1 <= len(sizes) <= 3 or not all(isinstance(n, Integral) and int(n) >= 0 for n in sizes):
        raise PtxError(f"a grid is a tuple of one to three integers from 0, not {shown(grid)}")
    return (*map(int, sizes), 1, 1)[:3]


def _flattened(type: Any, value: Any, descriptors: Iterator[Any]) -> Iterator[object]:
    """A value for each of the kernel's `.param`."""
    if isinstance(type, tuple):
        for pair in zip(type, value, strict=True):
            yield from _flattened(*pair, descriptors)
    elif type.startswith("tensordesc"):
        yield from descriptor_parameters(value, _array_of(value.base), next(descriptors, None))
    elif type.startswith("*"):
        yield None if value is None else _array_of(value)
    elif type == "bf16":  # Triton's launcher cuts the low bits off.
        yield np.float32(value).tobytes()[2:]
    elif type != "constexpr":
        yield np.asarray(value).astype(_SCALARS[type]).tobytes()


def _array_of(tensor: object) -> NDArray[Any]:
    while isinstance(tensor, TensorWrapper):
        tensor = tensor.base
    if not isinstance(tensor, ArrayTensor):
        raise PtxError(f"simulate takes NumPy arrays, not {shown(tensor)}")
    return tensor.array


def _scratch(size: int) -> NDArray[Any] | None:
    """A launch aligns a whole array, as an allocator would, but not a slice of one."""
    return np.full(size, 0xFF, np.uint8) if size else None
