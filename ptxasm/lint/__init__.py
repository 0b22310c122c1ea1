"""Existing code into the model: inline asm, NVVM intrinsics, and the files that hold them."""
