"""The GCN: its plan, its one step, and the trainer that runs it."""
