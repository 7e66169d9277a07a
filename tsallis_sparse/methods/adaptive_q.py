"""The Tsallis loss, balanced by class, with a q that held-out labels set as training goes.

A run counts as locked in if both of these hold on the training and validation labels:
- The predicted class shares are over 0.2 from the labels' in total variation.
- Predictions of the classes that are predicted too often match their labels under 0.75 times as
  often as the other predictions do. Noise alone can cause the first sign, but it leaves right
  predictions equally often matched in every class.
"""

import numpy as np

from tsallis_sparse.data.dataset import Dataset, has_validation, observed_mask, partition_of
from tsallis_sparse.data.parts import all_labels, own_part
from tsallis_sparse.data.splits import hold_out
from tsallis_sparse.engine.build import Stage
from tsallis_sparse.engine.comparing import held_out_hits, paired_lead
from tsallis_sparse.engine.predictors import Fit
from tsallis_sparse.engine.trainer import Trainer
from tsallis_sparse.methods import method

SHARE, MOST_HELD_OUT = 0.2, 5_000
# These three were chosen on seeds from 3000 up.
MARGIN = 1.25  # Paired standard errors.
DRIFT = 0.2  # In total variation.
HIT_RATIO = 0.75


def _stage(trainer: Trainer, data: Dataset) -> Stage:
    """Without validation labels, a part of the training labels stands in for them."""
    if not has_validation(data):
        labels = partition_of(data).count(data.train_mask)
        if not 0 < round(SHARE * labels) <= labels - data.num_classes:  # None can be spared.
            return Stage(data.train_mask, data.labels, settings={"q": 1.0})
        drawn = hold_out(
            all_labels(data), min(SHARE, MOST_HELD_OUT / labels), trainer.settings.seed
        )
        data = own_part(drawn, partition_of(data))
    return Stage(data.train_mask, data.labels, adapt_q_on=data.val_mask)


@method(first_stage=_stage, q=-3.0, adapts_q=True, own_loss=True, keep_margin=MARGIN, revision=1)
def adaptive_q(trainer: Trainer, data: Dataset) -> Fit:
    """A run that locks in is repeated from q = 1, and that one answers if it is clearly better."""
    stage, log = _stage(trainer, data), trainer.log
    first = trainer.run(stage)
    if stage.adapt_q_on is None or not is_locked_in(first.probabilities, data):
        return first
    kept = log.best_step, log.kept_q
    second = trainer.run(stage._replace(settings={"q": 1.0, "keep_margin": 0.0}))
    held_out = np.asarray(stage.adapt_q_on)
    hits = [held_out_hits(fit.probabilities, data.labels, held_out) for fit in (second, first)]
    if paired_lead(hits[0], hits[1], partition_of(data)) > MARGIN:
        return second._replace(details={"restart": "kept"})
    log.best_step, log.kept_q = kept
    return first._replace(details={"restart": "dropped"})


def is_locked_in(probabilities: np.ndarray, data: Dataset) -> bool:
    """Whether a few classes have swallowed the others' nodes.

    Noise alone also moves the labels' class shares away from those of right predictions. But these
    then match their labels about as often in every class, which a class that swallows does not.
    """
    known, total = observed_mask(data), partition_of(data).total
    labels, guesses = data.labels[known], probabilities[known].argmax(axis=1)
    labelled, guessed, hit = (
        total(np.bincount(classes, minlength=data.num_classes))
        for classes in (labels, guesses, guesses[guesses == labels])
    )
    swollen = guessed > labelled
    drift = (guessed - labelled)[swollen].sum() / labelled.sum()

    def hit_rate(classes: np.ndarray) -> float:
        return (hit[classes].sum() + 1) / (guessed[classes].sum() + 2)  # A half, without guesses.

    return bool(drift > DRIFT and hit_rate(swollen) < HIT_RATIO * hit_rate(~swollen))
