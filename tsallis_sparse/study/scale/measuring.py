"""A run of `scale`: the timings, the accuracy, and the predictions. It resumes."""

import json
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from statistics import fmean, stdev

from tsallis_sparse._util.files import check_writable
from tsallis_sparse._util.intervals import t_quantile
from tsallis_sparse._util.messages import warn
from tsallis_sparse._util.worker import WorkerError
from tsallis_sparse.study.floor import Work
from tsallis_sparse.study.scale.forms import REFERENCE
from tsallis_sparse.study.scale.grid import Grid, Point
from tsallis_sparse.study.scale.laws import laws
from tsallis_sparse.study.scale.prediction import predict
from tsallis_sparse.study.scale.processes import by_processes
from tsallis_sparse.study.scale.saved import SCALING, read_scaling, write_scaling
from tsallis_sparse.study.scale.turns import Contender, Turns, start_worker
from tsallis_sparse.study.store import Record

ShowProgress = Callable[[float, str], None]
_SEEDS_UP_TO = {3_000: 10, 30_000: 3}  # By nodes. A larger graph gets one.
_OVERHEAD_NODES = 600_000  # A point's fixed cost, in nodes, for the time remaining.
_TIMED_COLUMNS = "step_seconds", "step_seconds_low", "step_seconds_high", "peak_bytes"


class Measuring:
    def __init__(
        self,
        out: Path,
        grid: Grid,
        names: Sequence[str],
        device: str | None,
        seed: int,
        seeds: int | None,
        time_limit: float,
    ) -> None:
        self._out, self._grid, self._seed, self._seeds = out, grid, seed, seeds
        self._time_limit = time_limit
        self._saved = _opened(out, device)
        self._device = self._saved["environment"]["device"]
        by_name = {n: Contender(n, self._device, seed, time_limit) for n in (*names, REFERENCE)}
        self._contenders, self._reference = [by_name[n] for n in names], by_name[REFERENCE]
        self._settings = seed, time_limit, self._saved["environment"]["versions"]

    def run(
        self, sizes_to_predict: Sequence[int], processes: Sequence[int], show: ShowProgress
    ) -> Record:
        self._saved |= {"accuracy": [], "predictions": [], "processes": []}
        fitted = [p for p in self._grid.points if self._grid.has_base_graph(p) and self._seeds != 0]
        total = sum(point.nodes + _OVERHEAD_NODES for point in [*self._grid.points, *fitted])
        done = 0

        def visit(points: list[Point], doing: str) -> Iterator[Point]:
            nonlocal done
            for point in points:
                show(
                    done / total, f"{doing} {point.nodes:,} nodes, {point.method}, η {point.eta:g}"
                )
                yield point
                done += point.nodes + _OVERHEAD_NODES

        with ExitStack() as stack:
            for contender in (*self._contenders, self._reference):
                stack.enter_context(closing(contender))
            self._time(visit(self._grid.points, "timing"))
        self._fit(visit(fitted, "training on"))
        limit = self._saved["environment"]["device_bytes"]
        for contender in self._contenders:
            with closing(contender):
                found = [predict(self._grid, contender, nodes, limit) for nodes in sizes_to_predict]
            self._saved["predictions"] += found
        if processes:
            show(done / (total + 1), "timing several processes")
            self._saved["processes"] = self._by_processes(processes)
        self._save()
        return {name: value for name, value in self._saved.items() if name != "measured"}

    def _time(self, points: Iterator[Point]) -> None:
        turns, measured = (
            Turns(self._grid, self._contenders, self._reference),
            self._saved["measured"],
        )
        is_tried_out = False
        for point in points:
            keys = {
                c: json.dumps([c.name, c.digest, point, self._settings]) for c in self._contenders
            }
            # One that is new has all timed again, because only times taken in turn compare.
            is_due = not all(key in measured for key in keys.values())
            if is_due:
                if not is_tried_out:
                    turns.try_out()
                is_tried_out, rows = True, turns.measure(point)
                measured |= {key: rows[contender.name] for contender, key in keys.items()}
            for contender, key in keys.items():
                contender.rows[point] = measured[key]
            if is_due:
                self._save()

    def _fit(self, points: Iterator[Point]) -> None:
        with ExitStack() as stack:
            worker = None
            for point in points:
                usual = next((n for most, n in _SEEDS_UP_TO.items() if point.nodes <= most), 1)
                settings = {"method": point.method, "device": self._device, "seed": self._seed}
                settings["seeds"] = self._seeds or usual
                worker = worker or stack.enter_context(start_worker("runner", self._device))
                try:
                    records = worker.call("fits", str(self._out / "accuracy"), point, settings)
                except WorkerError as error:
                    worker, records = None, [{"status": "failed", "error": str(error)}]
                for cause in {record["error"] for record in records if record["status"] != "ok"}:
                    warn(f"a run of {point.method} on {point.nodes:,} nodes failed: {cause}")
                if finished := [record for record in records if record["status"] == "ok"]:
                    self._saved["accuracy"].append(_accuracy(point, finished))

    def _by_processes(self, counts: Sequence[int]) -> list[Record]:
        point, measured = self._grid.along("nodes")[-1], self._saved["measured"]
        if (key := json.dumps([sorted(counts), point, self._settings])) not in measured:
            measured[key] = by_processes(point, counts, self._seed, self._time_limit)
        return measured[key]

    def _save(self) -> None:
        points: list[Record] = []
        fits: list[Record] = []
        for contender in self._contenders:
            rows = contender.rows
            if wrong := [row for row in rows.values() if row["status"] == "wrong"]:
                rows = dict.fromkeys(rows, wrong[0])  # It loses its times at other points too.
            points += [self._row(contender, point, row) for point, row in rows.items()]
            fits += laws(self._grid, contender.name, rows)
        self._saved |= {"base": self._grid.base._asdict(), "points": points, "fits": fits}
        write_scaling(self._out, self._saved)

    def _row(self, contender: Contender, point: Point, measured: Record) -> Record:
        row = {"contender": contender.name, **point._asdict(), "status": measured["status"]}
        row |= dict.fromkeys(
            (*_TIMED_COLUMNS, "test_accuracy", "test_accuracy_interval", "seeds", "cause")
        )
        row |= {name: value for name, value in measured.items() if name != "work"}
        if row["status"] != "ok":
            return row
        row |= {"step_seconds_low": min(row["samples"]), "step_seconds_high": max(row["samples"])}
        row["edges_a_second"] = row["edges"] / row["step_seconds"]
        # The floor belongs to the point, so it is that of the contender with the least to do.
        works = [each.rows.get(point, {}).get("work") for each in self._contenders]
        if floors := [Work(*work).seconds(Work(*self._saved["rates"])) for work in works if work]:
            row |= {"floor_seconds": min(floors), "times_floor": row["step_seconds"] / min(floors)}
        for fitted in self._saved["accuracy"] if self._grid.has_base_graph(point) else ():
            if all(fitted[name] == row[name] for name in ("nodes", "eta", "method")):
                row |= fitted
        return row


def _opened(out: Path, device: str | None) -> Record:
    """What the folder holds, if this machine measured it."""
    check_writable(out)
    saved = read_scaling(out) if (out / SCALING).exists() else {"measured": {}}
    with start_worker("runner", device) as worker:
        try:
            now = worker.call("describe", device)
        except WorkerError as error:
            raise ValueError(str(error).removeprefix("ValueError: ")) from None
        before = saved.get("environment", now)
        if (before["device"], before["hardware"]) != (now["device"], now["hardware"]):
            raise ValueError(
                f"{out} holds times from another machine or device; name another --out, and put "
                "the two side by side with report"
            )
        return saved | {
            "environment": now,
            "rates": saved.get("rates") or worker.call("rates", now["device"]),
        }


def _accuracy(point: Point, records: list[Record]) -> Record:
    """The interval is Student's t over the seeds, or with one seed binomial over its test nodes."""
    values = [record["test_accuracy"] for record in records]
    mean, seeds = fmean(values), len(values)
    if seeds > 1:
        half = float(t_quantile(seeds - 1)) * stdev(values) / math.sqrt(seeds)
    else:
        half = 1.96 * math.sqrt(mean * (1 - mean) / records[0]["test_nodes"])
    task = {"nodes": point.nodes, "eta": point.eta, "method": point.method}
    return task | {"test_accuracy": mean, "test_accuracy_interval": half, "seeds": seeds}
