"""Calls on an llvmlite `IRBuilder`, for the Numba and llvmlite adapters."""
