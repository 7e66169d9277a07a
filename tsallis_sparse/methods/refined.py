"""Train, smooth the predictions over the graph, and train again on every node's best class.

The smoothing's two numbers were chosen from 2, 5 or 10 rounds and a weight of 0.8, 0.9 or 0.95, on
SBMs and on LastFM Asia, with seeds from 1000 up, which no table uses.
"""

import numpy as np

from tsallis_sparse.data.dataset import Dataset
from tsallis_sparse.engine.predictors import Fit
from tsallis_sparse.engine.trainer import Trainer
from tsallis_sparse.methods import method
from tsallis_sparse.methods.fixed_q import fixed_q


@method(first_stage=fixed_q.first_stage, q=0.3, stages=2, every_node=True)
def refined(trainer: Trainer, data: Dataset, rounds: int = 5, weight: float = 0.95) -> Fit:
    """Its defaults were chosen on seeds that no result uses; see docs/reference/methods.md."""
    first = trainer.train(data.train_mask, data.labels)
    guesses = trainer.graph.smooth(first.probabilities, rounds, weight).argmax(axis=1)
    del first  # At 100,000,000 nodes it holds gigabytes.
    return trainer.train(np.ones(data.num_nodes, bool), guesses)
