"""The ensemble behind `auto`: linear models and a GCN, weighed by held-out labels."""
