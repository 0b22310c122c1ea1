"""What each instruction does. A module has the name of its family in `ptxasm.ops`."""
