"""Graphs, labels and noise: built and checked once, on the host."""
