"""Low-rank features, propagated over the graph, for `auto`, `denoised`, `belief` and the audit."""
