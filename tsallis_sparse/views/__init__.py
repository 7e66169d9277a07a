"""Low-rank views of a graph's nodes, and the linear models that read them."""
