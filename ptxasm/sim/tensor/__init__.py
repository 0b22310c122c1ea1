"""What the families of the tensor cores share."""
