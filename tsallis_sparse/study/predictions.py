"""What a user gets back from a run: predictions, and the labels most likely to be wrong."""

import json
from pathlib import Path

import numpy as np

from tsallis_sparse.data.dataset import Dataset
from tsallis_sparse.fitting import Result
from tsallis_sparse.methods import smooth
from tsallis_sparse.ops.normalized import Normalized
from tsallis_sparse.spreadsheet import write_csv
from tsallis_sparse.study.store import Record


def rank_suspects(data: Dataset, result: Result) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Training nodes, the most suspect first, with their suspicion and their likeliest other class.

    A model that has memorised a wrong label is sure of it, but the node's neighbours are not.
    So the predictions are smoothed first. Suspicion runs from 0, where the given label has all
    of the smoothed score, to 1, where another class has; above 0.5 another class leads.
    """
    nodes = np.flatnonzero(data.train_mask)
    scores = smooth(Normalized(data.adjacency), result.probabilities)[nodes]
    scores /= scores.sum(axis=1, keepdims=True)
    given = np.arange(len(nodes)), data.labels[nodes]
    support = scores[given]
    scores[given] = -1
    suspicion = (1 + scores.max(axis=1, initial=0) - support) / 2
    order = np.argsort(-suspicion, kind="stable")
    return nodes[order], suspicion[order], scores.argmax(axis=1)[order]


def write_predictions(folder: Path, data: Dataset, result: Result, record: Record) -> list[Path]:
    paths = [folder / name for name in ("predictions.csv", "suspects.csv", "record.json")]
    names = np.array([*data.class_names, ""], object)  # Label -1 reads as empty.
    split = np.full(data.num_nodes, "", object)
    for name, mask in (
        ("train", data.train_mask),
        ("val", data.val_mask),
        ("test", data.test_mask),
    ):
        if mask is not None:
            split[mask] = name
    confidence = result.probabilities.max(axis=1).round(4)
    columns = data.node_ids, names[result.predictions], confidence, names[data.labels], split
    write_csv(
        paths[0], ["id", "predicted", "confidence", "label", "split"], zip(*columns, strict=True)
    )
    nodes, suspicion, others = rank_suspects(data, result)
    columns = (
        np.arange(len(nodes)) + 1,
        data.node_ids[nodes],
        names[data.labels[nodes]],
        names[others],
        suspicion.round(4),
    )
    write_csv(
        paths[1], ["rank", "id", "label", "alternative", "suspicion"], zip(*columns, strict=True)
    )
    paths[2].write_text(json.dumps(record, indent=1) + "\n")
    return paths
