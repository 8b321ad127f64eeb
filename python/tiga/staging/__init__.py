"""Captures loops, compositions of kernels and whole jobs as programs of the core."""
