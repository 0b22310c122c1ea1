"""Certification: the catalogue's verdicts against those of ptxas."""
