"""One page an architecture, each with the three functions that `gcn` has."""
