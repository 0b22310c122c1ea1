"""Calling snippets from kernels. An adapter only converts values; each needs its own extra."""
