"""Inline asm in source files: finding, checking and fixing it. This needs the `import` extra."""
