"""A kernel with 100 bound calls beside the same with hand-written asm, in each host."""

from benchmarks import hosts_cute, hosts_mlir, hosts_numba, hosts_triton
from benchmarks.bound_calls import report

if __name__ == "__main__":
    report(hosts_numba.ratios, hosts_triton.ratios, hosts_cute.ratios, hosts_mlir.ratios)
