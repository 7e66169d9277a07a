"""The reference model of gcn.py, made fast. It computes the same loss and gradients, in float32.

The reference computes Â relu(Â X W1) W2 for every node, and masks the loss. But Â X never changes,
so a `plan` holds it, and keeps only the rows of the second Â that the mask selects and the nodes
that those rows reach. It also moves the D^-1/2 out of Â, so that most matrices hold only ones.
`layers` computes the logits from a plan, with the products of one of the `backends`. `step` adds
the loss, its gradient and Adam, on one device or on `shards`. `build` puts all that together,
`loop` runs it, `inference` predicts, and `trainer` offers the three to a method.
"""
