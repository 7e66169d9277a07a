"""The Tsallis loss at a constant q. It is the control for a learned one."""

from tsallis_sparse.data.dataset import Dataset
from tsallis_sparse.engine.build import Stage
from tsallis_sparse.engine.trainer import Trainer
from tsallis_sparse.methods import one_stage


@one_stage(q=0.3)
def fixed_q(trainer: Trainer, data: Dataset) -> Stage:
    return Stage(data.train_mask, data.labels)
