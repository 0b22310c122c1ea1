"""What launching a Numba kernel takes: clusters, tensor maps and what ptxas said."""
