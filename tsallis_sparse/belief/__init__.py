"""Belief propagation on a block model whose parameters are learned from the graph."""

from tsallis_sparse.belief.learning import learn_beliefs

__all__ = ["learn_beliefs"]
