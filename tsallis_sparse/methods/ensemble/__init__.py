"""The ensemble behind `auto`: linear models and a GCN, weighed by held-out labels.

1. Embed. The features are scaled and reduced to at most 128 columns. Without features, a node's
   edges stand in for them.
2. Propagate. Those columns go through the graph in five ways: the node's own row, 1 hop, 2 hops,
   personalized PageRank, and the own row beside 1 hop. Each result is rotated to its principal
   components.
3. Fit. A ridge regression and a linear discriminant read the first 2K, 32 and 128 components of
   each. They learn the labels as given, then as the best of them corrects them, then twice from the
   mixture's own guesses.
4. Mix. The weights are those under which the validation labels are likeliest, allowing for label
   noise. With fewer than 50 validation labels, five folds of the training labels join them. Where
   the GCN holds most of the weight, or clearly beats the mixture, it answers alone.
"""
