"""Whole runs by size and noise, and each method's paired gain over tuned cross-entropy."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import product
from pathlib import Path
from statistics import fmean, median
from typing import Any, NamedTuple

from tsallis_sparse._util.functions import name_of
from tsallis_sparse._util.messages import DoubtWarning, warn
from tsallis_sparse.measure.statistics import half_width, share_half_width
from tsallis_sparse.measure.workloads import SPLIT_FIELDS, WEIGHT_DECAYS, Workload
from tsallis_sparse.settings import DECLARED, Architecture, Role
from tsallis_sparse.study import sweep
from tsallis_sparse.study.runs import Run
from tsallis_sparse.study.scale.grid import block_model
from tsallis_sparse.study.sources import Generated
from tsallis_sparse.study.store import Record, Store

BASELINE = "shannon"
# The best validation step serves it better than the rule that adaptive-q keeps its step by.
BASELINE_SETTINGS = {"method": BASELINE, "keep_best": True}
CELL = ["nodes", "noise", "eta", "method", "architecture"]  # These tell its rows apart.
_VAL_SHARE = 0.2
_ETAS = {"resample": [0.0, 0.4, 0.8, 0.9], "pair": [0.2, 0.4]}  # Of the default map.
_OTHER_ETAS = [0.2, 0.4]
_SEEDS_UP_TO = {3_000: 16, 30_000: 6, 300_000: 3}  # By nodes. A larger graph gets one.


class Cell(NamedTuple):
    nodes: int
    noise: Any  # As `corrupt` takes it.
    eta: float
    architecture: Architecture | str = "gcn"


def cells_of(
    sizes: Sequence[int], noises: Sequence[Any] | None, etas: Sequence[float] | None, is_cut: bool
) -> list[Cell]:
    """Without η each kind of noise has its own list. A map that `is_cut` ends in a single cell."""
    levels = [
        (noise, eta)
        for noise in noises or (["resample"] if etas else _ETAS)
        for eta in etas or _ETAS.get(_noise_name(noise), _OTHER_ETAS)
    ]
    cells = [Cell(nodes, *level) for nodes, level in product(sizes, levels)]
    return cells[: -len(levels)] + cells[-1:] if is_cut else cells


class Study:
    """Its runs are checked when it is made. All of one seed share the graph and the labels.

    `entrants` holds each method's own settings by its name. The baseline is always among them.
    `seeds` holds their number at each size that does not take the usual one.
    """

    def __init__(
        self,
        base: Workload,
        cells: Sequence[Cell],
        entrants: Mapping[str, Mapping[str, object]],
        settings: Mapping[str, Any],
        seeds: Mapping[int, int],
    ) -> None:
        self._base, self._entrants, self._seeds = base, entrants, seeds
        self._settings = base.given(*SPLIT_FIELDS) | base.settings | dict(settings)
        if not {"split", "val_share"} & self._settings.keys():
            self._settings["val_share"] = _VAL_SHARE
        self.cells = [cell for cell in cells if seeds.get(cell.nodes) != 0]
        self._runs = [self._runs_of(cell) for cell in self.cells]

    def rows(self, folder: Path, visit: Callable[[Cell], None]) -> Iterator[Record]:
        """One for each cell and method. The runs are saved in the folder, as a sweep's."""
        for cell, runs in zip(self.cells, self._runs, strict=True):
            visit(cell)
            every = sorted((r for own in runs.values() for r in own), key=lambda r: r.settings.seed)
            with warnings.catch_warnings():  # Too much noise or decay does this, as the map shows.
                warnings.filterwarnings("ignore", r"\S+ never predicts", DoubtWarning)
                made = sweep.run_all(every, Store(folder), side_by_side=False)
            by_key = {record["key"]: record for record in made}
            chosen = {name: _chosen(by_key[r.key] for r in own) for name, own in runs.items()}
            for name, by_seed in chosen.items():
                if by_seed:
                    baseline = {} if name == BASELINE else chosen[BASELINE]
                    yield self._named(cell, name) | _summary(by_seed, baseline)

    def labels(self, nodes: int) -> int:
        """For training, with any share of them that is held out."""
        source = Generated(block_model(self._base.varied(nodes=nodes)))
        return source.split_sizes(self._runs[0][BASELINE][0].settings)[0]

    def _named(self, cell: Cell, method: str) -> Record:
        task = {
            "nodes": cell.nodes,
            "labels": self.labels(cell.nodes),
            "noise": _noise_name(cell.noise),
        }
        model = {"architecture": str(cell.architecture), "method": method}
        return task | {"eta": cell.eta} | model | {"tuned": method == BASELINE}

    def _runs_of(self, cell: Cell) -> dict[str, list[Run]]:
        source = Generated(block_model(self._base.varied(nodes=cell.nodes)))
        usual = next((seeds for most, seeds in _SEEDS_UP_TO.items() if cell.nodes <= most), 1)
        shared: Record = self._settings | {"noise": cell.noise, "eta": cell.eta}
        shared["architecture"] = cell.architecture

        def runs(given: Mapping[str, object], **lists: Sequence[object]) -> list[Run]:
            axes = {name: [value] for name, value in given.items()} | lists
            return sweep.grid([source], self._base.seed, self._seeds.get(cell.nodes, usual), axes)

        plain = {n: value for n, value in shared.items() if DECLARED[n].role is not Role.METHOD}
        decays = sorted({*WEIGHT_DECAYS, shared.get("weight_decay", 0.0)})
        baseline = runs(plain | BASELINE_SETTINGS, weight_decay=decays)
        others = {name: runs(shared | dict(own)) for name, own in self._entrants.items()}
        return {BASELINE: baseline} | {n: own for n, own in others.items() if n != BASELINE}


def _noise_name(noise: Any) -> str:
    return noise if isinstance(noise, str) else name_of(noise) if callable(noise) else "matrix"


def _chosen(records: Iterable[Record]) -> dict[int, Record]:
    """By seed, the first run with the best validation accuracy, charged with the time of all."""
    tried: dict[int, list[Record]] = {}
    for record in records:
        if record["status"] == "ok":
            tried.setdefault(record["seed"], []).append(record)
        else:
            warn("{method} on {nodes:,} nodes failed for {architecture}: {error}".format(**record))
    chosen = {}
    for seed, own in tried.items():
        seconds = [record.get("run_seconds") for record in own]  # Older records have none.
        best = max(own, key=lambda record: record["val_accuracy"])
        chosen[seed] = best | {"run_seconds": sum(filter(None, seconds)) if all(seconds) else None}
    return chosen


def _summary(runs: Mapping[int, Record], baseline: Mapping[int, Record]) -> Record:
    """Intervals are Student's over the seeds. One seed gives a gain none."""
    values, first = [run["test_accuracy"] for run in runs.values()], next(iter(runs.values()))
    mean, seeds = fmean(values), len(values)
    half = half_width(values) if seeds > 1 else share_half_width(mean, first["test_nodes"])
    seconds = [run["run_seconds"] for run in runs.values() if run["run_seconds"]]
    row: Record = {"test_accuracy": mean, "test_accuracy_interval": half, "seeds": seeds}
    row |= {"run_seconds": median(seconds) if seconds else None, "accuracies": values}
    row |= dict.fromkeys(("gain", "gain_low", "gain_high"))
    gains = [runs[s]["test_accuracy"] - baseline[s]["test_accuracy"] for s in runs if s in baseline]
    if gains:
        row["gain"] = fmean(gains)
    if len(gains) > 1:
        row["gain_low"], row["gain_high"] = (fmean(gains) + s * half_width(gains) for s in (-1, 1))
    return row
