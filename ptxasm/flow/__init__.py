"""A block of statements, and what follows from it: directions and early clobbers."""
