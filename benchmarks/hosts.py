"""A kernel with 100 bound calls beside the same with hand-written asm, in each host."""

from benchmarks import hosts_cute, hosts_mlir, hosts_numba, hosts_triton

if __name__ == "__main__":
    print("| 100 bound calls | Against hand-written asm | Goal |\n|---|--:|--:|")
    for host in (hosts_numba, hosts_triton, hosts_cute, hosts_mlir):
        for what, ratio in host.ratios().items():
            print(f"| {what} | {ratio:.2f}x | 1.1x |", flush=True)
