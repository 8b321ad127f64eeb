"""Tiga's own tensors, which defer their work so that it can be fused."""
