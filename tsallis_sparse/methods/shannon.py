"""Cross-entropy, which is the Tsallis loss at q = 1."""

from tsallis_sparse.data.dataset import Dataset
from tsallis_sparse.engine.build import Stage
from tsallis_sparse.engine.trainer import Trainer
from tsallis_sparse.methods import one_stage


@one_stage(q=1.0, takes_q=False)
def shannon(trainer: Trainer, data: Dataset) -> Stage:
    return Stage(data.train_mask, data.labels)
