"""Sparse products, one file a back end, and the host work that feeds them."""
