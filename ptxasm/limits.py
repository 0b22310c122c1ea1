"""Limits on input, far above real use, so that a runaway input is refused quickly."""

TEXT_LENGTH = 2_000_000
TOKEN_LENGTH = 255
NESTING = 64
VECTOR_LENGTH = 1024
REGISTERS = 32_768
STATEMENTS = 32_768
#: LLVM and MLIR repeat the type of all outputs for each one, so their `code` grows as the square.
OUTPUTS_IN_CODE = 2048
CONSTRAINTS = 2 * REGISTERS
FINDINGS = 100
FILE_LENGTH = 200_000_000
#: The forms of one statement, from the arms of `#if` or the branches of Python around it.
VARIANTS = 256

#: What one cache may hold.
CACHE_BYTES = 8_000_000
