"""The Tsallis loss, balanced by class, with a q that held-out labels set as training goes."""

import numpy as np

from tsallis_sparse.data.dataset import Dataset, has_validation, partition_of
from tsallis_sparse.data.parts import all_labels, own_part
from tsallis_sparse.data.splits import hold_out
from tsallis_sparse.engine.build import Stage
from tsallis_sparse.engine.trainer import Trainer
from tsallis_sparse.methods import one_stage

SHARE, MOST_HELD_OUT, FEWEST_LABELS = 0.2, 5_000, 3


@one_stage(q=-3.0, adapts_q=True, own_loss=True, keep_margin=1.25, revision=1)
def adaptive_q(trainer: Trainer, data: Dataset) -> Stage:
    train, held_out = split_for_q(data, trainer.settings.seed)
    return Stage(train, data.labels, adapt_q_on=held_out)


def split_for_q(data: Dataset, seed: int) -> tuple[np.ndarray, np.ndarray | None]:
    """The training and validation masks. Without the second, a part of the first stands in."""
    if not has_validation(data):
        labels = partition_of(data).count(data.train_mask)
        if labels < FEWEST_LABELS:
            raise ValueError(
                f"adaptive-q needs validation labels, or at least {FEWEST_LABELS} training labels "
                f"to hold some out of, and there are {labels}; use method shannon"
            )
        drawn = hold_out(all_labels(data), min(SHARE, MOST_HELD_OUT / labels), seed)
        data = own_part(drawn, partition_of(data))
    return data.train_mask, data.val_mask
