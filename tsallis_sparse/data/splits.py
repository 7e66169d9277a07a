"""Seeded splits. They depend on which nodes have a label, never on its value."""

import numpy as np

from tsallis_sparse.checks import check_count
from tsallis_sparse.data.dataset import UNLABELLED, Dataset, observed_mask, trusted
from tsallis_sparse.streams import Stream, random_stream

GENERATED_TRAIN_SHARE = 0.25
LOADED_SHARE = 0.1  # For training, and as much again for validation.


def generated_count(nodes: int, train_count: int | None) -> int:
    return max(1, round(GENERATED_TRAIN_SHARE * nodes)) if train_count is None else train_count


def generated_split(nodes: int, train_count: int | None, seed: int) -> dict[str, np.ndarray | None]:
    count = generated_count(nodes, train_count)
    check_count("the number of training nodes", count, 1, nodes)
    train = _choose(np.ones(nodes, bool), count, random_stream(seed, Stream.SPLIT))
    return {"train_mask": train, "val_mask": None, "test_mask": ~train}


def loaded_split(data: Dataset, train_count: int | None, seed: int) -> Dataset:
    """The file's own split where it has one, or a seeded one, with `train_count` labels."""
    random = random_stream(seed, Stream.SPLIT)
    labelled = data.labels != UNLABELLED
    if not data._has_own_split:
        share = round(LOADED_SHARE * labelled.sum())
        val = _choose(labelled, share, random)
        count = max(1, share) if train_count is None else train_count
        check_count("the number of training nodes", count, 1, labelled.sum() - share)
        train = _choose(labelled & ~val, count, random)
        return trusted(data, train_mask=train, val_mask=val, test_mask=labelled & ~val & ~train)
    if train_count is None:
        return data
    unused = labelled & ~observed_mask(data) & ~data.test_mask
    have = int(data.train_mask.sum())
    check_count("the number of training nodes", train_count, 1, have + unused.sum())
    if train_count <= have:
        return trusted(data, train_mask=_choose(data.train_mask, train_count, random))
    return trusted(data, train_mask=data.train_mask | _choose(unused, train_count - have, random))


def hold_out(data: Dataset, share: float, seed: int = 0) -> Dataset:
    """Move a random `share` of the training nodes into the validation set."""
    have = int(data.train_mask.sum())
    if not (0 < share < 1 and 0 < round(share * have) < have):
        raise ValueError(
            f"a validation share of {share} leaves none of the {have} training labels "
            "for validation, or none for training"
        )
    moved = _choose(data.train_mask, round(share * have), random_stream(seed, Stream.VALIDATION))
    train = data.train_mask & ~moved
    return trusted(data, train_mask=train, val_mask=observed_mask(data) & ~train)


def _choose(pool: np.ndarray, count: int, random: np.random.RandomState) -> np.ndarray:
    """`count` of the pool's nodes. A smaller count gives a subset of a larger one's."""
    candidates = np.arange(len(pool), dtype=np.int32)[pool]
    random.shuffle(candidates)
    chosen = np.zeros_like(pool)
    chosen[candidates[:count]] = True
    return chosen
