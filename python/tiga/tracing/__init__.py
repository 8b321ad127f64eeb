"""Runs users' functions on symbolic values, and turns what they compute into programs."""

from tiga.tracing import activations, axes, elementwise, reductions

__all__ = ["activations", "axes", "elementwise", "reductions"]  # these fill the table of functions
