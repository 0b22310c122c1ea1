"""The attention of examples/numba_attention.py beside torch's cuDNN and flash back ends.

`python -m benchmarks.attention` needs an H100 or H200, and torch. All three get the same random
bf16 inputs, are checked against float32 first, and take turns as in `benchmarks.gemm`. Each case
has about 16,384 tokens with a hidden size of 2,048. A causal one counts half the operations.
"""

import argparse
import itertools

from benchmarks.gemm import measure, report
from examples import numba_attention

TOKENS, HIDDEN = 16384, 2048
CHECKED_QUERIES = 128  # Of each head. All their scores would not fit in memory.


def operations(heads, length, d, causal):
    """Two products, with a multiplication and an addition for each term."""
    return 4 * heads * length**2 * d // (2 if causal else 1)


def rivals(heads, length, d, causal):
    """For each rival, a function that launches it, after one launch has been checked."""
    import torch
    from torch.nn.attention import SDPBackend, sdpa_kernel

    q, k, v = torch.randn(3, heads, length, d, device="cuda", dtype=torch.bfloat16)
    out, batch = torch.full_like(q, float("nan")), (q[None], k[None], v[None])
    prepared = numba_attention.prepare(q, k, v, out, causal)

    def ours():
        prepared()
        return out

    def through(backend):
        def launch():
            with sdpa_kernel(backend):
                return torch.nn.functional.scaled_dot_product_attention(*batch, is_causal=causal)[0]

        return launch

    launches = {
        "cuDNN": through(SDPBackend.CUDNN_ATTENTION),
        "ptxasm": ours,
        "flash": through(SDPBackend.FLASH_ATTENTION),
    }
    keys = torch.arange(length, device=q.device)
    rows = torch.linspace(0, length - 1, CHECKED_QUERIES, device=q.device).long()
    scores = q[:, rows].float() @ k.float().mT / d**0.5
    weights = scores.masked_fill((keys > rows[:, None]) & causal, -float("inf")).softmax(-1)
    # Each weight is rounded to bf16, and so is the result.
    expected, bound = weights @ v.float(), 2**-7 * (weights @ v.float().abs()) + 1e-6
    for name, launch in launches.items():
        found = launch()
        if not (found.isfinite().all() and ((found[:, rows] - expected).abs() <= bound).all()):
            raise AssertionError(f"{name} does not agree with float32")
    return launches


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("lengths", type=int, nargs="*", default=[4096, 16384])
    parser.add_argument("--rounds", type=int, default=20)
    arguments = parser.parse_args()
    if min(*arguments.lengths, arguments.rounds) < 1:
        parser.error("lengths and rounds are 1 or more")
    import torch

    print(f"{torch.cuda.get_device_name()}, median of {arguments.rounds} rounds (worst to best)")
    for length, d, causal in itertools.product(arguments.lengths, (64, 128), (False, True)):
        case = max(TOKENS // length, 1) * HIDDEN // d, length, d, causal
        label = f"{case[0]} x {length} x {d}{' causal' * causal}"
        rates = report(label, operations(*case), measure(rivals(*case), arguments.rounds))
        print(
            f"{label} ptxasm is {rates['ptxasm'] / rates['cuDNN']:.1%} of cuDNN "
            f"and {rates['ptxasm'] / rates['flash']:.2f} times flash"
        )


if __name__ == "__main__":
    main()
