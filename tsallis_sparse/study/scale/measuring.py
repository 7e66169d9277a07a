"""A run of `scale`: the timings, the accuracy, and the predictions. It resumes."""

import json
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from tsallis_sparse._util.files import check_writable
from tsallis_sparse._util.memory import room_check
from tsallis_sparse.engine import backends
from tsallis_sparse.measure.contender import Timing, environment
from tsallis_sparse.measure.floor import Work
from tsallis_sparse.measure.rivals import BUILT_IN, JRAPH
from tsallis_sparse.measure.worker import Worker, WorkerError
from tsallis_sparse.measure.workloads import Workload
from tsallis_sparse.settings import Architecture
from tsallis_sparse.study.scale import accuracy_law
from tsallis_sparse.study.scale.accuracy import CELL, Cell, Study
from tsallis_sparse.study.scale.grid import Grid, block_model, coordinates
from tsallis_sparse.study.scale.prediction import predict
from tsallis_sparse.study.scale.processes import by_processes
from tsallis_sparse.study.scale.saved import FINDINGS, SCALING, read_scaling, write_scaling
from tsallis_sparse.study.scale.timings import Series, time_point, try_out
from tsallis_sparse.study.store import Record

ShowProgress = Callable[[float, str], None]
_OVERHEAD_NODES = 600_000  # A point's fixed cost, in nodes, for the time remaining.
_TIMED_COLUMNS = "step_seconds", "step_seconds_low", "step_seconds_high", "peak_bytes"
_TRAINED_COLUMNS = ["test_accuracy", "test_accuracy_interval", "seeds", "run_seconds"]
_TRAINED_COLUMNS += ["gain", "gain_low", "gain_high"]


class Measuring:
    def __init__(
        self,
        out: Path,
        grid: Grid,
        study: Study,
        names: Sequence[str],
        architectures: Sequence[Architecture],
        device: str | None,
        time_limit: float,
    ) -> None:
        self._out, self._grid, self._study = out, grid, study
        self._time_limit = time_limit
        self._saved = _opened(out, device)
        self._device = self._saved["environment"]["device"]
        series = partial(Series, device=self._device, time_limit=time_limit)
        self._reference, self._contenders = series(JRAPH), list[Series]()
        usual: Sequence[str] = BUILT_IN
        if any(each.name != "gcn" for each in architectures):
            usual = [backends.choose_backend("auto", self._device).name]
        for each in architectures:
            if each.name == "gcn":
                own = [self._reference if n == JRAPH else series(n) for n in names or usual]
            else:
                usable = [name for name in names if name in backends.NAMES]
                own = [series(name, other=each) for name in usable or usual]
            self._contenders += own
        self._settings = time_limit, self._saved["environment"]["versions"]

    def run(
        self,
        sizes_to_predict: Sequence[int],
        target: float | None,
        processes: Sequence[int],
        show: ShowProgress,
    ) -> Record:
        saved, study = self._saved, self._study
        saved |= {name: [] for name in FINDINGS}
        places: list[Workload | Cell] = [*self._grid.points, *study.cells]
        total = sum(place.nodes + _OVERHEAD_NODES for place in places)
        done = 0

        def visit(doing: str, place: Workload | Cell) -> None:
            nonlocal done
            show(done / total, f"{doing} {place.nodes:,} nodes, η {place.eta:g}")
            done += place.nodes + _OVERHEAD_NODES

        with ExitStack() as stack:
            for contender in (*self._contenders, self._reference):
                stack.enter_context(contender)
            self._time(partial(visit, "timing"))
        limit = saved["environment"]["device_bytes"]
        for contender in self._contenders:
            with contender:
                saved["predictions"] += [
                    predict(self._grid, contender, n, limit) for n in sizes_to_predict
                ]
        if processes:
            show(done / (total + 1), "timing several processes")
            saved["processes"] = self._by_processes(processes)
        # Last, because these run in this process, which then holds the device.
        rows = saved["accuracy"] = list(
            study.rows(self._out / "accuracy", partial(visit, "training on"))
        )
        classes = block_model(self._grid.base).classes
        if sizes_to_predict:
            saved["accuracy_predictions"] += accuracy_law.predictions(
                rows, classes, sizes_to_predict, study.labels
            )
        if target is not None:
            saved["labels_needed"] += accuracy_law.labels_needed(rows, classes, target)
        self._save()
        return {name: value for name, value in saved.items() if name != "measured"}

    def _time(self, visit: Callable[[Workload], None]) -> None:
        measured, is_tried_out = self._saved["measured"], False
        for contender in self._contenders:
            keys = [key for p in self._grid.points if (key := self._key(contender, p)) in measured]
            if _may_have_changed(contender.name, [measured[key] for key in keys]):
                for key in keys:
                    del measured[key]
        for point in self._grid.points:
            visit(point)
            # One that is new has all timed again, because only times taken in turn compare.
            if is_due := any(self._key(c, point) not in measured for c in self._contenders):
                if not is_tried_out:
                    try_out(self._grid, self._contenders, self._reference)
                is_tried_out = True
                rows = time_point(self._grid, point, self._contenders, self._reference)
                for contender, row in zip(self._contenders, rows, strict=True):
                    stamps = _stamps(contender.name, row.get("files", []))
                    measured[self._key(contender, point)] = row | {"files": stamps}
            for contender in self._contenders:
                contender.rows[point] = measured[self._key(contender, point)]
            if is_due:
                self._save()

    def _key(self, contender: Series, point: Workload) -> str:
        other = [contender.other.name, contender.other.digest] if contender.other else []
        return json.dumps([contender.name, _values(point), self._settings, *other])

    def _by_processes(self, counts: Sequence[int]) -> list[Record]:
        point, measured = self._grid.along("nodes")[-1], self._saved["measured"]
        if (key := json.dumps([sorted(counts), _values(point), self._settings])) not in measured:
            measured[key] = by_processes(point, counts, self._time_limit)
        return measured[key]

    def _save(self) -> None:
        points: list[Record] = []
        fits: list[Record] = []
        for contender in self._contenders:
            rows = contender.rows
            if wrong := contender.wrong_row():  # It loses its times at other points too.
                rows = dict.fromkeys(rows, wrong)
            points += [self._row(contender, point, row) for point, row in rows.items()]
            fits += [] if wrong else contender.laws(self._grid)
        self._saved |= {"base": coordinates(self._grid.base), "points": points, "fits": fits}
        write_scaling(self._out, self._saved)

    def _row(self, contender: Series, point: Workload, measured: Record) -> Record:
        row = {"contender": contender.name, **coordinates(point), "noise": point.noise}
        row |= contender.named | {"status": measured["status"]}
        row |= dict.fromkeys((*_TIMED_COLUMNS, *_TRAINED_COLUMNS, "cause"))
        row |= {
            name: value
            for name, value in measured.items()
            if name not in ("work", "files", "paired")
        }
        if row["status"] != "ok":
            return row
        row |= {"step_seconds_low": min(row["samples"]), "step_seconds_high": max(row["samples"])}
        row["edges_a_second"] = row["edges"] / row["step_seconds"]
        # The floor belongs to the point, so it is that of the contender with the least to do.
        works = [each.rows.get(point, {}).get("work") for each in self._contenders]
        works = [] if contender.other else works
        if floors := [Work(*work).seconds(Work(*self._saved["rates"])) for work in works if work]:
            row |= {"floor_seconds": min(floors), "times_floor": row["step_seconds"] / min(floors)}
        for fitted in self._saved["accuracy"] if self._grid.has_base_graph(point) else ():
            if all(fitted[name] == row[name] for name in CELL):
                row |= {name: value for name, value in fitted.items() if name != "accuracies"}
        return row


def _values(point: Workload) -> list[object]:
    """A point names no architecture, since its contenders do."""
    return [value for name, value in point._asdict().items() if name != "architecture"]


def _stamps(name: str, files: Iterable[str]) -> dict[str, list[int] | None]:
    """The size and date of a user's file, and of those that it loads, as paths from its folder."""
    own = Path(name.rpartition(":")[0])
    paths = {file: own.parent / file for file in ([own.name, *files] if own.name else [])}
    return {
        file: [path.stat().st_size, path.stat().st_mtime_ns] if path.exists() else None
        for file, path in paths.items()
    }


def _may_have_changed(name: str, rows: list[Timing]) -> bool:
    """A user's contender that stopped may have done so before it told what it loads."""
    statuses = {row["status"] for row in rows}
    has_stopped = "ok" not in statuses or not statuses.isdisjoint({"failed", "wrong"})
    is_edited = any(row["files"] != _stamps(name, row["files"]) for row in rows)
    return ":" in name and (has_stopped or is_edited)


def _opened(out: Path, device: str | None) -> Record:
    """What the folder holds, if this machine measured it."""
    check_writable(out)
    saved = read_scaling(out) if (out / SCALING).exists() else {"measured": {}}
    with Worker(f"{__package__}.probe", environment(device), has_room=room_check()) as worker:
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
