"""`Builder`, and the `Asm` that it builds."""
