"""A block of statements, and what follows from it: directions, early clobbers and numbers."""
