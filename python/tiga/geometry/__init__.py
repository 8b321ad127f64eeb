"""Graphs that follow from the positions of points."""
