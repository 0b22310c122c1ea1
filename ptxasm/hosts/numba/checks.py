"""The checks that need a whole function, and not one call."""

from ptxasm.hosts.numba.dropped import check_results
from ptxasm.hosts.numba.open_results import check_open_results
from ptxasm.hosts.numba.private import Function
from ptxasm.hosts.numba.sources import argument
from ptxasm.hosts.numba.spaces import check_addresses
from ptxasm.hosts.numba.tracing import CallGraph
from ptxasm.types import Type, global_ptr


def check_function(function: Function) -> None:
    check_results(function)
    _check_arguments(function, None)


def check_kernel(kernel: Function) -> None:
    """What is left to check once a function turns out to be a kernel."""
    _check_arguments(kernel, global_ptr)


def _check_arguments(function: Function, memory: Type | None) -> None:
    """`memory` is where the function's own array arguments are, if that is known."""
    arguments = [argument(type, memory, n) for n, type in enumerate(function.argument_types)]
    traces = list(CallGraph(function, arguments).root.reached(set()))
    check_addresses(traces)
    for trace in traces:
        check_open_results(trace)
