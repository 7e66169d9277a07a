"""The Tsallis loss with q = 0.3 + sigmoid(q_raw), trained with the weights from q_raw = -1.4."""

import math

from tsallis_sparse._util.constants import LOWEST_LEARNED_Q
from tsallis_sparse.data.dataset import Dataset
from tsallis_sparse.engine.build import Stage
from tsallis_sparse.engine.trainer import Trainer
from tsallis_sparse.methods import one_stage


@one_stage(q=LOWEST_LEARNED_Q + 1 / (1 + math.exp(1.4)), learns_q=True)
def learned_q(trainer: Trainer, data: Dataset) -> Stage:
    return Stage(data.train_mask, data.labels)
