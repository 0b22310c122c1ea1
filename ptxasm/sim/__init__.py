"""Runs snippets and compiled kernels on the CPU."""
