"""Runs snippets and compiled kernels on the CPU, and reports their races and deadlocks."""

from ptxasm.boundary.common import extra

with extra("sim"):
    from ptxasm.sim.evaluation import evaluate
    from ptxasm.sim.hazards import Hazard
    from ptxasm.sim.launching import launch
    from ptxasm.sim.semantics import NotModelledError
    from ptxasm.sim.tensor_maps import tensor_map

__all__ = ["Hazard", "NotModelledError", "evaluate", "launch", "tensor_map"]
