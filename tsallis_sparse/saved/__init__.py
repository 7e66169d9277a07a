"""The trained model: its predictors, its checks of a new graph, and its file.

The GCN itself is defined in gcn.py.
"""
