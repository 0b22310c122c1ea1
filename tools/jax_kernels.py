"""Kernels of Pallas and Mosaic GPU, compiled to PTX for an H100 that is not there."""

from __future__ import annotations

import itertools
import os
import tempfile
import textwrap
from functools import cache
from pathlib import Path
from unittest import mock

import jax
import jax.numpy as jnp
from jax._src.interpreters.mlir import make_ir_context
from jax.experimental import pallas as pl
from jax.experimental import topologies
from jax.experimental.mosaic import gpu as mgpu
from jax.experimental.pallas import mosaic_gpu as plgpu
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import arith, llvm

from tools.generated import module_from

# The compiler needs neither a driver nor CUDA's libraries.
jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_enable_x64", True)
os.environ["JAX_SKIP_CUDA_CONSTRAINTS_CHECK"] = "1"

_H100 = """
    platform_name: "CUDA" dnn_version_info { major: 9 }
    gpu_device_info {
      cuda_compute_capability { major: 9 } core_count: 132 fpus_per_core: 128 clock_rate_ghz: 1.98
      threads_per_warp: 32 threads_per_block_limit: 1024 threads_per_core_limit: 2048
      shared_memory_per_block: 49152 shared_memory_per_block_optin: 232448
      shared_memory_per_core: 233472 registers_per_core_limit: 65536
      registers_per_block_limit: 65536
      block_dim_limit_x: 2147483647 block_dim_limit_y: 65535 block_dim_limit_z: 65535
      memory_bandwidth: 3352320000000 l2_cache_size: 52428800 device_memory_size: 84978434048
    }
"""
_NUMBERS = itertools.count()
_NAMES = {
    "jax": jax, "jnp": jnp, "pl": pl, "plgpu": plgpu, "mgpu": mgpu, "ir": ir, "arith": arith,
    "llvm": llvm,
}  # fmt: skip


@cache
def _mesh():
    topology = topologies.get_topology_desc("h100", "cuda", target_config=_H100, topology="1x1x1")
    return jax.sharding.Mesh(topology.devices, "devices")


def _function(parameters: str, body: str, names: dict[str, object]):
    # With a name of its own, no cache holds the kernel, and so its PTX is always written.
    name, lines = f"kernel{next(_NUMBERS)}", textwrap.dedent(body).strip("\n")
    source = f"def {name}({parameters}):\n{textwrap.indent(lines, '    ')}"
    return getattr(module_from(source, **_NAMES | names), name)


def pallas(body: str, b, semantics: str = "Lane", **names: object):
    """`body` sees the refs `a` and `b` in global memory. `b` is an array like the result."""
    params = plgpu.CompilerParams(lowering_semantics=getattr(plgpu.LoweringSemantics, semantics))
    result = jax.ShapeDtypeStruct(b.shape, b.dtype)
    return plgpu.kernel(_function("a, b", body, names), out_type=result, compiler_params=params)


def mosaic(body: str, a, b, **names: object):
    """`body` sees the memrefs `a` and `b`, and `s`, which is like `a` in shared memory."""
    source, result = (jax.ShapeDtypeStruct(x.shape, x.dtype) for x in (a, b))
    function = _function("ctx, a, b, s", body, names)
    with make_ir_context(), ir.Location.unknown():
        mgpu.dialect.register_dialect(ir.Context.current)
        return mgpu.as_gpu_kernel(function, (1, 1, 1), (128, 1, 1), source, result, source)


def ptx_of(kernel, a) -> str:
    """`a` is an array like the argument."""
    sharding = jax.sharding.NamedSharding(_mesh(), jax.sharding.PartitionSpec())
    lowered = jax.jit(kernel).lower(jax.ShapeDtypeStruct(a.shape, a.dtype, sharding=sharding))
    with tempfile.TemporaryDirectory() as folder:
        with mock.patch.dict(os.environ, MOSAIC_GPU_DUMP_TO=folder):
            lowered.compile()
        (path,) = Path(folder).glob("*.ptx")
        return path.read_text()
