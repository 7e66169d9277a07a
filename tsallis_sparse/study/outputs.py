"""What a user gets back from a run."""

import json
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path

import numpy as np

from tsallis_sparse._util.arrays import Float, Int
from tsallis_sparse._util.files import naming, staged, write_file
from tsallis_sparse._util.spreadsheet import Columns, csv_lines, write_csv
from tsallis_sparse.data.dataset import Dataset, partition_of
from tsallis_sparse.data.normalized import Normalized
from tsallis_sparse.data.partition import Partition
from tsallis_sparse.data.scores import by_class
from tsallis_sparse.fitting import Result
from tsallis_sparse.study.store import Record

PREDICTIONS, SUSPECTS = "predictions.csv", "suspects.csv"
_ROUNDS, _NEIGHBOURS_WEIGHT = 5, 0.95  # Of the smoothing.
_BATCH = 2**17  # Rows.


def rank_suspects(data: Dataset, result: Result) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Training nodes, the most suspect first, with their suspicion and their likeliest other class.

    A model that has memorised a wrong label is sure of it, but the node's neighbours are not.
    So the predictions are smoothed first. Suspicion runs from 0, where the given label has all
    of the smoothed score, to 1, where another class has; above 0.5 another class leads.
    """
    nodes = np.flatnonzero(data.train_mask)
    nodes = nodes if data.checks is None else np.setdiff1d(nodes, data.checks.nodes)
    graph = Normalized(data.adjacency, data.partition)
    scores = graph.smooth(result.probabilities, _ROUNDS, _NEIGHBOURS_WEIGHT)[nodes]
    scores /= scores.sum(axis=1, keepdims=True)
    given = np.arange(len(nodes)), data.labels[nodes]
    support = scores[given]
    scores[given] = -1
    suspicion = (1 + scores.max(axis=1, initial=0) - support) / 2
    order = np.argsort(-suspicion, kind="stable")
    return nodes[order], suspicion[order], scores.argmax(axis=1)[order]


def write_outputs(folder: Path, data: Dataset, result: Result, record: Record) -> list[Path]:
    """Where the graph is partitioned every process must call it, and the first alone writes."""
    partition = partition_of(data)
    split = np.full(data.num_nodes, "", object)
    masks = {"train": data.train_mask, "val": data.val_mask, "test": data.test_mask}
    for name, mask in masks.items():
        if mask is not None:
            split[mask] = name
    predictions = prediction_columns(data, data.class_names, result.probabilities)
    predictions |= {"label": named_classes(data.class_names, data.labels), "split": split}
    nodes, suspicion, alternatives = rank_suspects(data, result)
    ranks = _ranks_among_all(suspicion, partition)
    suspects = suspect_columns(data, nodes, alternatives)
    suspects |= {"rank": ranks + 1, "suspicion": suspicion.round(4)}
    scores = {
        name: [None if np.isnan(value) else value for value in column.round(4).tolist()]
        for name, column in by_class(data, result.predictions).items()
    }
    lines = {
        PREDICTIONS: _merged_lines(predictions, np.asarray(partition.rows), partition),
        SUSPECTS: _merged_lines(suspects, ranks, partition),
    }
    if partition.processes.index > 0:
        deque(chain(*lines.values()), maxlen=0)  # They are sent as they are made.
        return []
    with staged(folder) as unfinished:
        for name, own in lines.items():
            with (
                naming(path := unfinished / name),
                path.open("w", newline="", encoding="utf-8") as file,
            ):
                file.writelines(own)
        write_csv(unfinished / "classes.csv", {"class": data.class_names, **scores})
        result.model.save(unfinished / "model.npz")
        write_file(unfinished / "record.json", f"{json.dumps(record, indent=1)}\n".encode())
    return [folder / name for name in (*lines, "classes.csv", "model.npz", "record.json")]


def _ranks_among_all(suspicion: np.ndarray, partition: Partition) -> np.ndarray:
    """From 0, of this process's suspects, which are in order already."""
    first = partition.before(len(suspicion))
    order = np.argsort(-partition.joined(suspicion), kind="stable")
    return np.flatnonzero((first <= order) & (order < first + len(suspicion)))


def _merged_lines(columns: Columns, places: np.ndarray, partition: Partition) -> Iterator[str]:
    """The header, then all processes' rows by their ascending `places`, a batch at a time.

    Only the first process gets the rows.
    """
    yield from csv_lines([columns])
    own = csv_lines(zip(*columns.values(), strict=True))
    if partition.is_whole:
        yield from own
        return
    for first in range(0, int(partition.total(len(places))), _BATCH):
        batch = places[slice(*np.searchsorted(places, [first, first + _BATCH]))].tolist()
        sent = json.dumps(list(zip(batch, own, strict=False))).encode() if batch else b""
        received = partition.processes.gather_at_first(np.frombuffer(sent, np.uint8))
        rows = (row for each in received if len(each) for row in json.loads(each.tobytes()))
        yield from (line for _, line in sorted(rows))


def prediction_columns(
    data: Dataset, class_names: Sequence[str], probabilities: Float[np.ndarray, "nodes classes"]
) -> Columns:
    return {
        "id": data.node_ids,
        "predicted": named_classes(class_names, probabilities.argmax(axis=1)),
        "confidence": probabilities.max(axis=1).round(4),
    }


def suspect_columns(data: Dataset, nodes: np.ndarray, alternatives: np.ndarray) -> Columns:
    return {
        "rank": range(1, len(nodes) + 1),
        "id": data.node_ids[nodes],
        "label": named_classes(data.class_names, data.labels[nodes]),
        "alternative": named_classes(data.class_names, alternatives),
    }


def named_classes(class_names: Sequence[str], labels: Int[np.ndarray, " rows"]) -> np.ndarray:
    return np.array([*class_names, ""], object)[labels]  # Label -1 reads as empty.


def write_tables(folder: Path, tables: dict[str, Columns]) -> list[Path]:
    with staged(folder) as unfinished:
        for name, columns in tables.items():
            write_csv(unfinished / name, columns)
    return [folder / name for name in tables]
