"""How the step's cost and the accuracy grow with the graph. `scaling.py` is its door."""
