"""The names that NumPy and ml_dtypes give the elements. torch, JAX and Numba use them too."""

from ptxasm.boundary.elements import F32, F64, PREDICATE, Element, integer

NUMPY_NAMES = {
    PREDICATE: "bool",
    Element("e4m3", 8): "float8_e4m3fn", Element("e5m2", 8): "float8_e5m2",
    Element("f16", 16): "float16", Element("bf16", 16): "bfloat16", F32: "float32", F64: "float64",
    **{integer(bits): f"uint{bits}" for bits in (8, 16, 32, 64)},
    **{integer(bits, signed=True): f"int{bits}" for bits in (8, 16, 32, 64)},
}  # fmt: skip
