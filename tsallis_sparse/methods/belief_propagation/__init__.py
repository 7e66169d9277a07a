"""Belief propagation on a block model whose parameters are learned from the graph."""
