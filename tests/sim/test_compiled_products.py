"""Products that Triton and Gluon compile by themselves agree with NumPy, and are quiet."""

from functools import partial

import numpy as np
import pytest

from ptxasm.hosts.triton import simulate
from tests.hosts.triton_cases import empty_cache  # noqa: F401
from tests.sim.gluon_products import copy, fifth, warpgroup
from tests.sim.triton_products import attention, matmul, persistent, scaled
from tools.triton_kernels import VERSION


def case(target, instruction, function, *args, **options):
    """`instruction` is what the kernel is there to run."""
    name = "-".join(map(str, (target, function.__name__, *args, *options)))
    return pytest.param(target, instruction, function, args, options, id=name)


CASES = [
    case("sm_80", "x4.trans", matmul, "bf16", (64, 32, 32), "a"),
    case("sm_80", "m16n8k32", matmul, "s8", (32, 32, 64), "b", num_stages=2),
    case("sm_80", "m16n8k16", attention, "f16", (64, 32, 32)),
    case("sm_90a", "k16.f16.f16.f16", matmul, "f16", (64, 32, 32), "ab", np.float16),
    case("sm_90a", "k8.f32.tf32", matmul, "tf32", (128, 32, 16), "b", num_warps=8),
    case("sm_90a", "k32.f32.e4m3", matmul, "e4m3", (64, 32, 64), "b", IMPRECISE=32),
    case("sm_90a", "setmaxnreg", persistent, "e4m3", (128, 32, 64), specialize=True),
    case("sm_90a", "wgmma", attention, "bf16", (64, 32, 64)),
    case("sm_90a", "wgmma", warpgroup, "f16", (64, 64, 32), 32, "ab"),
    case("sm_90a", "k32.s32", warpgroup, "s8", (64, 32, 128), 128, in_registers=True),
    case("sm_100a", "16x32bx2", matmul, "e5m2", (64, 64, 64), "b"),
    case("sm_100a", "setmaxnreg", persistent, "f16", (128, 32, 64), specialize=True),
    case("sm_100a", "tcgen05.st", attention, "f16", (128, 32, 32), specialize=True),
    case("sm_100a", "kind::mxf8f6f4", scaled, "e4m3", "e2m1", (128, 32, 128), num_stages=2),
    case("sm_100a", "kind::mxf4nvf4", scaled, "e2m1", "e2m1", (128, 64, 128), 16, num_stages=2),
    case("sm_100a", "cta_group::2", fifth, "f16", (128, 64, 32), 32, "ab", pair=True),
    case("sm_100a", "cta_group::2", fifth, "tf32", (256, 32, 16), 64, in_tmem=True, pair=True),
    case("sm_100a", "pack::16b", fifth, "f16", (128, 32, 32), 64, total=np.float16),
    case("sm_100a", "16x256b", copy, 32, 128, "16x256b"),
    case("sm_120a", "scale_vec::1X", scaled, "e4m3", "e5m2", (32, 32, 64)),
    case("sm_120a", "scale_vec::2X", scaled, "e2m1", "e2m1", (32, 32, 128)),
]


@pytest.mark.filterwarnings("ignore:TRITON_DEFAULT_FP_FUSION")
@pytest.mark.parametrize(("target", "instruction", "function", "args", "options"), CASES)
def test_a_product_equals_numpy(target, instruction, function, args, options):
    is_new = function in (copy, fifth) or (function is persistent and target == "sm_100a")
    if is_new and VERSION < (3, 8):
        pytest.skip("Triton cannot compile it")
    for seed in range(3):
        compiled = function(partial(simulate, target=target, seed=seed), *args, **options)
    assert instruction in compiled.asm["ptx"]
