"""Tools for developing ptxasm. They are not installed with it."""
