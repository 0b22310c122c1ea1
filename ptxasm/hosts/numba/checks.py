"""The checks that need a whole function, and not one call."""

from ptxasm.hosts.numba import hooks
from ptxasm.hosts.numba.dropped import check_results
from ptxasm.hosts.numba.spaces import check_addresses
from ptxasm.types import global_ptr


def _check_function(function: hooks.Function) -> None:
    check_results(function)
    check_addresses(function, None)


def _check_kernel(kernel: hooks.Function) -> None:
    check_addresses(kernel, global_ptr)


hooks.install(_check_function, _check_kernel)
