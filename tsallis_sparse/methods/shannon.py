"""Cross-entropy, which is the Tsallis loss at q = 1."""

from tsallis_sparse.data.dataset import Dataset
from tsallis_sparse.engine.trainer import Fit, Trainer
from tsallis_sparse.methods import method


@method(q=1.0, takes_q=False)
def shannon(trainer: Trainer, data: Dataset) -> Fit:
    return trainer.train(data.train_mask, data.labels)
