"""Runs a grid of settings, and skips what its folder already holds."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import fields
from functools import partial
from operator import call
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from tsallis_sparse._util.checks import check_count
from tsallis_sparse._util.constants import DEFAULT_SEEDS, ORIGINAL_ETAS, ORIGINAL_METHODS
from tsallis_sparse._util.functions import named
from tsallis_sparse._util.threads import ahead_map, usable_cores
from tsallis_sparse.architectures import find_architecture
from tsallis_sparse.data.dataset import Dataset
from tsallis_sparse.data.sbm import BlockModel
from tsallis_sparse.methods import MethodLike, find_method
from tsallis_sparse.resolving import takes_settings
from tsallis_sparse.settings import DECLARED, Architecture, refuse_others
from tsallis_sparse.study.runs import FAILURES, Digests, Run
from tsallis_sparse.study.sources import Generated, Loaded, Source
from tsallis_sparse.study.store import Record, Store

MAX_RUNS = 200_000  # A grid is checked, and held in memory, before its first run.
_SMALL_WORK = 3e8  # About 1,500 nodes of the standard experiment.
_SIDE_BY_SIDE = 3  # Threads. More would only wait for the interpreter.
AXES = [name for name in DECLARED if name != "seed"]
_MODEL_NAMES = [field.name for field in fields(BlockModel)]


@takes_settings(AXES)
def sweep(
    out: str | PathLike[str],
    *,
    nodes: int | Sequence[int] | None = None,
    graph: object = None,
    eta: float | Sequence[float] = ORIGINAL_ETAS,
    method: MethodLike | Sequence[MethodLike] | Mapping[str, MethodLike] = ORIGINAL_METHODS,
    seed: int = 0,
    seeds: int = DEFAULT_SEEDS,
    **settings: object,
) -> list[Record]:
    """Run every combination of the settings given as lists, and return a record (a dict) for each.

    Each record is saved in `out/records.jsonl` as its run ends, and is never run again. None in a
    list stands for the default. `q` and `loss` apply to the methods that take them. A dict in
    place of a list gives graphs, and your own losses, methods and architectures, their names.

    Args:
        out: The folder. `tsallis-sparse report` makes a page of it.
        nodes: Sizes of the block model, by default 600. The other arguments of `sbm` apply too.
        graph: Instead, Datasets, or paths or names for `load`.
        seed, seeds: The first seed, and how many there are.

    >>> [run["eta"] for run in ts.sweep("runs", eta=[0, 0.4], method="shannon", steps=5, seeds=1)]
    [0.0, 0.4]
    """
    refuse_others(settings, [*AXES, *_MODEL_NAMES], "sweep")
    model = {name: settings.pop(name) for name in _MODEL_NAMES if name in settings}
    if graph is not None and (nodes is not None or model):
        raise ValueError(f"give either {next(iter(model), 'nodes')} or graph, not both")
    sources: list[Source]
    if isinstance(graph, Mapping):
        sources = [Loaded.of(each, str(name)) for name, each in graph.items()]
    elif graph is not None:
        is_one = hasattr(graph, "edge_index") or hasattr(graph, "senders")  # Both are iterable.
        sources = [Loaded.of(each) for each in ([graph] if is_one else listed(graph))]
    else:
        model["nodes"] = 600 if nodes is None else nodes
        shapes = itertools.product(*map(listed, model.values()))
        sources = [Generated(BlockModel(**dict(zip(model, s, strict=True)))) for s in shapes]
    given = settings | {"eta": eta, "method": method}
    given["architecture"] = architectures_of(settings.get("architecture"))
    runs = grid(sources, seed, seeds, {name: listed(values) for name, values in given.items()})
    return run_all(runs, Store(Path(out)))


def grid(
    sources: Sequence[Source], seed: int, seeds: int, axes: Mapping[str, Sequence[object]]
) -> list[Run]:
    """Every combination, checked before any is run, with the runs on one graph side by side."""
    check_count("seed", seed, 0)
    check_count("--seeds", seeds, 1, MAX_RUNS)
    size = len(sources) * seeds * math.prod(map(len, axes.values()))
    check_count("the number of runs (--seeds times the lists' lengths)", size, 0, MAX_RUNS)
    names = [name for name in AXES if name in axes]
    digests: Digests = {}  # For this grid only: later, a function may capture other values.
    runs: dict[str, Run] = {}
    points = itertools.product(*(axes[name] for name in names))
    for source, each_seed, values in itertools.product(sources, range(seed, seed + seeds), points):
        given = dict(zip(names, values, strict=True), seed=each_seed)
        run = Run.of(source, _applicable(given), digests)
        runs.setdefault(run.key, run)
    return list(runs.values())


def part_of(runs: list[Run], index: int, count: int) -> list[Run]:
    """Part `index` of `count`, from 1. Graphs are dealt out whole where there are enough."""
    check_count("the number of parts", count, 1)
    check_count("the part", index, 1, count)
    groups = _by_graph(runs)
    if len(groups) < count:
        groups = [[run] for run in runs]
    return [run for group in groups[index - 1 :: count] for run in group]


def run_all(
    runs: list[Run],
    store: Store,
    done: Callable[[Run], None] = lambda _: None,
    side_by_side: bool = True,
) -> list[Record]:
    """`done` hears of each run that the store did not hold at the start.

    Small runs go side by side, which raises their times.
    """
    records = dict(store.records)  # A line deleted meanwhile is for the next sweep to run again.
    pending = [run for run in runs if run.key not in records]
    for is_small, span in itertools.groupby(pending, _is_small):
        batch = list(span)
        shares = side_by_side and is_small and len(batch) > _SIDE_BY_SIDE and usable_cores() > 1
        threads = _SIDE_BY_SIDE if shares else 0
        with closing(ahead_map(call, _jobs(batch, store), threads)) as made:
            for run, record in zip(batch, made, strict=True):
                records[run.key] = store.add(record | {"side_by_side": True} if shares else record)
                done(run)
    return [records[run.key] for run in runs]


def _jobs(runs: list[Run], store: Store) -> Iterator[Callable[[], Record]]:
    """For each run, what makes its record. A graph is built once, when it is first needed."""
    for group in _by_graph(runs):
        graph = None
        for run in group:
            if run.key in store.records:  # Another sweep has made it meanwhile.
                yield store.records[run.key].copy
                continue
            try:
                graph = graph or run.source.build(run.settings)
            except FAILURES as error:
                yield run.failure(error).copy
            else:
                yield partial(_record, run, graph)


def _record(run: Run, graph: Dataset) -> Record:
    try:
        return run.execute(run.task(graph))[0]
    except FAILURES as error:
        return run.failure(error)


def _is_small(run: Run) -> bool:
    """Whether its steps use one core, and take about as long as the Python around them."""
    settings, shape = run.settings, run.described
    widths = settings.hidden * (shape["features"] + shape["classes"]) * settings.layers
    is_ours = settings.method.is_built_in and settings.method.is_plain and settings.loss is None
    is_ours = is_ours and settings.is_fused
    is_local = settings.device == "cpu" and settings.shards == 1
    return is_ours and is_local and shape["nodes"] * widths * settings.steps <= _SMALL_WORK


def _applicable(given: dict[str, Any]) -> dict[str, object]:
    """Without the settings that are meant for the grid's other methods."""
    method = find_method(given.get("method") or ORIGINAL_METHODS[-1])
    applies = {"q": method.takes_q, "loss": not method.own_loss}
    applies["balanced"] = method.takes_balanced and not (applies["loss"] and given.get("loss"))
    return {name: value for name, value in given.items() if applies.get(name, True)}


def _by_graph(runs: list[Run]) -> list[list[Run]]:
    return [list(g) for _, g in itertools.groupby(runs, lambda r: (r.source, r.settings.seed))]


def architectures_of(given: object) -> list[Architecture]:
    """One or many, of which a dict names the user's own. Each file is loaded once."""
    if isinstance(given, Mapping):
        return [find_architecture(each, str(name)) for name, each in given.items()]
    many = [given] if hasattr(given, "logits") else listed(given)  # It may be a named tuple.
    return [find_architecture("gcn" if each is None else each) for each in many]


def listed(values: object) -> list[Any]:
    """One value or many, as a list. A dict names its functions, and a matrix is one value."""
    if isinstance(values, Mapping):
        return [named(str(k), v) if callable(v) else v for k, v in values.items()]
    if not isinstance(values, Iterable) or isinstance(values, str):
        values = [values]
    many = [value.item() if isinstance(value, np.generic) else value for value in values]
    is_matrix = all(
        isinstance(row, list | tuple | np.ndarray) and np.ndim(row) == 1 for row in many
    )
    return [many] if many and is_matrix else many
