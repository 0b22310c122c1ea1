"""PTX text with names for operands."""
