"""The checks that need a whole function, and not one call."""

from ptxasm.hosts.numba.dropped import check_results
from ptxasm.hosts.numba.open_results import check_open_results
from ptxasm.hosts.numba.private import Function
from ptxasm.hosts.numba.sources import argument
from ptxasm.hosts.numba.spaces import check_addresses
from ptxasm.hosts.numba.tracing import CallGraph
from ptxasm.types import global_ptr


def check_function(function: Function, is_kernel: bool) -> None:
    """A kernel's checks are the stricter: its arrays are global, and no caller can tell more."""
    check_results(function)
    memory = global_ptr if is_kernel else None
    arguments = [argument(type, memory, n) for n, type in enumerate(function.argument_types)]
    traces = list(CallGraph(function, arguments).root.reached(set()))
    check_addresses(traces)
    for trace in traces:
        check_open_results(trace, is_kernel)
