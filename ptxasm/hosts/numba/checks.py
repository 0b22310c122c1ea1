"""The checks that need a whole function, and not one call."""

from ptxasm.hosts.numba.dropped import check_results
from ptxasm.hosts.numba.private import Function
from ptxasm.hosts.numba.spaces import check_addresses
from ptxasm.types import global_ptr


def check_function(function: Function) -> None:
    check_results(function)
    check_addresses(function, None)


def check_kernel(kernel: Function) -> None:
    """What is left to check once a function turns out to be a kernel."""
    check_addresses(kernel, global_ptr)
