"""Runs a grid of settings, and skips what its folder already holds."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from tsallis_sparse.checks import check_count
from tsallis_sparse.data.dataset import Dataset
from tsallis_sparse.data.load import load
from tsallis_sparse.data.sbm import BlockModel
from tsallis_sparse.step import NodeLoss
from tsallis_sparse.study.runs import FAILURES, failure_record, run
from tsallis_sparse.study.settings import Settings
from tsallis_sparse.study.sources import Generated, Loaded, Source
from tsallis_sparse.study.store import Record, Store

ORIGINAL_ETAS = (0.0, 0.1, 0.2, 0.3, 0.4, 0.5)
ORIGINAL_METHODS = ("shannon", "learned-q")
DEFAULT_SEEDS = 10


def sweep(
    out: str | PathLike[str],
    *,
    nodes: int | Sequence[int] | None = None,
    graph: Any = None,
    eta: float | Sequence[float] = ORIGINAL_ETAS,
    noise: Any = "resample",
    train_count: int | Sequence[int | None] | None = None,
    val_share: float | Sequence[float] = 0.0,
    method: str | Sequence[str] = ORIGINAL_METHODS,
    q: float | Sequence[float | None] | None = None,
    loss: NodeLoss | Sequence[NodeLoss | None] | None = None,
    preset: str | None = None,
    steps: int | None = None,
    seed: int = 0,
    seeds: int = DEFAULT_SEEDS,
    backend: str = "auto",
    device: str | None = None,
) -> list[Record]:
    """Run every combination of the settings given as lists, and return their records.

    Each record is saved in `out/records.jsonl` as its run ends, and is never run again. The
    settings are those of `fit` and `corrupt`, and None in a list stands for the default.

    Args:
        nodes: Sizes of the standard block model, by default 600.
        graph: Instead, Datasets, or paths or names for `load`.
        val_share: The share of training labels held out to choose the best step.
        q: Applies to every method but "shannon".
        seeds: How many, from `seed` up.
    """
    if nodes is not None and graph is not None:
        raise ValueError("give either nodes or graph, not both")
    sources: list[Source] = [
        Loaded("dataset", each) if isinstance(each, Dataset) else Loaded(str(each), load(each))
        for each in ([] if graph is None else _listed(graph))
    ] or [Generated(BlockModel(size)) for size in _listed(600 if nodes is None else nodes)]
    is_matrix = not isinstance(noise, str) and all(
        not isinstance(row, str) and np.ndim(row) == 1 for row in noise
    )
    axes = {
        "train_count": train_count,
        "val_share": val_share,
        "noise": [
            kind if isinstance(kind, str) else tuple(map(tuple, np.asarray(kind, float).tolist()))
            for kind in ([noise] if is_matrix else _listed(noise))
        ],
        "eta": eta,
        "method": method,
        "q": q,
        "loss": loss,
        "preset": preset,
        "steps": steps,
        "backend": backend,
        "device": device,
    }
    runs = grid(sources, seed, seeds, {name: _listed(values) for name, values in axes.items()})
    return run_all(runs, Store(Path(out)))


def grid(
    sources: Sequence[Source], seed: int, seeds: int, axes: dict[str, list[Any]]
) -> list[Settings]:
    """Every combination, checked before any is run, with the runs on one graph side by side."""
    check_count("seeds", seeds, 1)
    runs: dict[str, Settings] = {}
    for source, each_seed, *values in itertools.product(
        sources, range(seed, seed + seeds), *axes.values()
    ):
        fields = dict(zip(axes, values, strict=True))
        if fields["method"] == "shannon":
            fields["q"] = None
        settings = Settings(source, each_seed, **fields).resolved()
        runs.setdefault(settings.key(), settings)
    return list(runs.values())


def part_of(runs: list[Settings], index: int, count: int) -> list[Settings]:
    """Part `index` of `count`, from 1. Graphs are dealt out whole where there are enough."""
    check_count("the number of parts", count, 1)
    check_count("the part", index, 1, count)
    groups = _by_graph(runs)
    if len(groups) < count:
        groups = [[settings] for settings in runs]
    return [settings for group in groups[index - 1 :: count] for settings in group]


def run_all(
    runs: list[Settings], store: Store, done: Callable[[Settings], None] = lambda _: None
) -> list[Record]:
    """`done` hears of each run that the store did not hold at the start."""
    for group in _by_graph([settings for settings in runs if settings.key() not in store.records]):
        graph = None
        for settings in group:
            store.refresh()
            if settings.key() not in store.records:
                try:
                    graph = graph or settings.build_graph()
                    record = run(settings, settings.noisy_data(graph))[0]
                except FAILURES as error:
                    record = failure_record(settings, error)
                store.add(record)
            done(settings)
    return [store.records[settings.key()] for settings in runs]


def _by_graph(runs: list[Settings]) -> list[list[Settings]]:
    return [list(group) for _, group in itertools.groupby(runs, lambda s: (s.source, s.seed))]


def _listed(values: Any) -> list[Any]:
    many = isinstance(values, Iterable) and not isinstance(values, str)
    return [v.item() if isinstance(v, np.generic) else v for v in (values if many else [values])]
