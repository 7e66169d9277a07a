"""The Tsallis loss at a constant q. It is the control for a learned one."""

from tsallis_sparse.data.dataset import Dataset
from tsallis_sparse.engine.trainer import Fit, Trainer
from tsallis_sparse.methods import method


@method(q=0.3)
def fixed_q(trainer: Trainer, data: Dataset) -> Fit:
    return trainer.train(data.train_mask, data.labels)
