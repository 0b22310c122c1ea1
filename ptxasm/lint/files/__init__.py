"""Finding inline asm and intrinsic calls in source files. The parsers are the `import` extra."""
