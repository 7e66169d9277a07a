"""Contenders take turns at each point. Each has its own process, so one's fault stops no other."""

import hashlib
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

from tsallis_sparse._util import memory
from tsallis_sparse._util.messages import duration, size
from tsallis_sparse._util.worker import Worker, WorkerError
from tsallis_sparse.engine import backends
from tsallis_sparse.engine.timing import alternate
from tsallis_sparse.study.scale.forms import DENSE, REFERENCE, forms_of
from tsallis_sparse.study.scale.grid import Grid, Point
from tsallis_sparse.study.store import Record

BUILT_IN = (*backends.NAMES, REFERENCE, DENSE)
TOLERANCE = 1e-3
_MOST_CHECKED_VALUES = 2e8  # In the messages of the one-page model.
_TRIAL_NODES = 1_000
_ROUNDS, _FEWEST_ROUNDS, _PATIENCE_SECONDS = 5, 3, 0.2
_SLOW_STEP = 0.05  # Seconds. Such a step is not timed again for each η and method.


def start_worker(target: str, device: str | None) -> Worker:
    """It compiles afresh, shares a GPU with the others, and ends before the machine runs out."""
    variables = {"JAX_ENABLE_COMPILATION_CACHE": "false", "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    if device == "cpu":
        variables["JAX_PLATFORMS"] = "cpu"
    return Worker(f"{__package__}.{target}", variables, has_room=memory.room_check())


class Stopped(Exception):
    """Why a contender has no time at a point."""

    def __init__(self, status: str, cause: str) -> None:
        self.row: Record = {"status": status, "cause": cause}


class Contender:
    def __init__(self, name: str, device: str, seed: int, time_limit: float) -> None:
        self.name, self.form, self.digest = name, forms_of(name)[0], digest_of(name)
        self.device, self.is_dense = device, name == DENSE
        self.rows: dict[Point, Record] = {}
        self.barred: Record | None = None  # Its row at every point, if it failed its trial.
        self._arguments, self._time_limit = (name, device, seed), time_limit
        self._worker: Worker | None = None

    def limit(self, point: Point) -> float:
        return self._time_limit * max(1, point.nodes / 1e6)

    def start(self) -> Worker:
        if self._worker is None:
            self._worker, self._is_loaded = start_worker("runner:Runner", self.device), False
        return self._worker

    def call(self, point: Point, method: str, *arguments: object) -> Any:
        try:
            worker = self.start()
            if not self._is_loaded:
                worker.deadline = time.monotonic() + max(60, self._time_limit)
                worker.call("load", *self._arguments)
                self._is_loaded = True
            worker.deadline = time.monotonic() + self.limit(point)
            return worker.call(method, *arguments)
        except NotImplementedError as reason:
            stop = Stopped("skipped", str(reason))
        except TimeoutError:
            stop = Stopped(
                "failed", f"it gave no answer in {self.limit(point):g} s; see --time-limit"
            )
        except WorkerError as error:
            stop = Stopped("failed", str(error))
        self.close()
        raise stop

    def close(self) -> None:
        if self._worker is not None:
            self._worker.close()
        self._worker = None

    def growth(self, small: int, large: int) -> float:
        return (large / small) ** (2 if self.is_dense else 1)

    def timed_among(self, points: list[Point]) -> list[Point]:
        return [point for point in points if "step_seconds" in self.rows.get(point, {})]


class Turns:
    def __init__(self, grid: Grid, contenders: Sequence[Contender], reference: Contender) -> None:
        """`reference` runs the one-page model, and may be one of the contenders."""
        self._grid, self._contenders, self._reference = grid, contenders, reference

    def try_out(self) -> None:
        """On a small graph, so that each contender is checked, however large the others are."""
        base = self._grid.base
        point = base._replace(nodes=min(base.nodes, _TRIAL_NODES), method="learned-q")
        for contender in (self._reference, *self._contenders):
            contender.start()  # They import side by side.
        if _is_checked(base) and all(each.name in BUILT_IN for each in self._contenders):
            for contender in (self._reference, *self._contenders):
                with suppress(Stopped):  # Each point will meet it again.
                    contender.call(point, "warm_up")
            return
        try:
            expected = self._first_step(self._reference, point)[1]
        except Stopped as stop:
            raise ValueError(f"the one-page model does not run: {stop.row['cause']}") from None
        for contender in self._contenders:
            first, *better = forms_of(contender.name)
            for form in (first, *better) if contender is not self._reference else ():
                before, contender.form = contender.form, form
                try:
                    _check(self._first_step(contender, point)[1], expected, point)
                except Stopped as stop:
                    contender.form = before
                    contender.barred = stop.row if form is first else None
                    break

    def measure(self, point: Point) -> dict[str, Record]:
        """A row for each contender."""
        rows: dict[Contender, Record] = {}
        expected = None
        is_checked = _is_checked(point)
        others = [each for each in self._contenders if each is not self._reference]
        is_listed = len(others) < len(self._contenders)
        for contender in [self._reference, *others] if is_checked or is_listed else others:
            try:
                if contender is not self._reference or not is_checked:
                    self._excuse(contender, point)
                row, found = self._first_step(contender, point)
                if contender is self._reference and is_checked:
                    expected = found
                    self._excuse(contender, point)
                row["error"] = None if expected is None else _check(found, expected, point)
                rows[contender] = {"status": "ok", "savings": contender.form.value, **row}
            except Stopped as stop:
                rows[contender] = stop.row
        self._time(point, {each: rows[each] for each in self._contenders})
        return {each.name: rows[each] for each in self._contenders}

    def _first_step(self, contender: Contender, point: Point) -> tuple[Record, list[np.ndarray]]:
        row = contender.call(point, "prepare", point, contender.form)
        return row, contender.call(point, "first_step")

    def _excuse(self, contender: Contender, point: Point) -> None:
        """Raises where its earlier points show that this one is not worth trying."""
        if contender.barred:
            raise Stopped(**contender.barred)
        for earlier, row in contender.rows.items():
            if row["status"] == "wrong":
                raise Stopped("wrong", row["cause"])
            if row["status"] == "failed" and point.is_at_least(earlier):
                raise Stopped("skipped", f"it failed at {earlier.nodes:,} nodes")
        timed = contender.timed_among(
            [p for p in self._grid.along("nodes") if p.nodes <= point.nodes]
        )
        needed, seconds = 8.0 * point.nodes**2 if contender.is_dense else 0.0, 0.0
        if timed:
            row, growth = contender.rows[timed[-1]], contender.growth(timed[-1].nodes, point.nodes)
            needed, seconds = (
                max(needed, (row["step_bytes"] or 0) * growth),
                row["step_seconds"] * growth,
            )
        if needed > memory.available_bytes():
            raise Stopped("skipped", f"it would need about {size(needed)} of memory")
        if (_FEWEST_ROUNDS + 1) * seconds > contender.limit(point):
            raise Stopped("skipped", f"a step would take {duration(seconds)}; see --time-limit")
        base = self._grid.base
        if seconds > _SLOW_STEP and (point.eta, point.method) != (base.eta, base.method):
            raise Stopped("skipped", "a step is too slow to repeat for each η and method")

    def _time(self, point: Point, rows: dict[Contender, Record]) -> None:
        samples: dict[Contender, list[float]] = {c: [] for c in rows if rows[c]["status"] == "ok"}
        spent = dict.fromkeys(samples, 0.0)

        def attempt(contender: Contender, method: str) -> float | None:
            try:
                return contender.call(point, method) if rows[contender]["status"] == "ok" else None
            except Stopped as stop:
                rows[contender].clear()
                rows[contender].update(stop.row)
                return None

        def burst(contender: Contender) -> None:
            if len(samples[contender]) < _FEWEST_ROUNDS or spent[contender] < _PATIENCE_SECONDS:
                start = time.monotonic()
                if (seconds := attempt(contender, "burst")) is not None:
                    samples[contender].append(seconds)
                spent[contender] += time.monotonic() - start

        alternate([partial(burst, contender) for contender in samples], _ROUNDS, warm_up=False)
        for contender, own in samples.items():
            if (peak := attempt(contender, "finish")) is not None:
                rows[contender] |= {"step_seconds": median(own), "samples": own, "peak_bytes": peak}


def _is_checked(point: Point) -> bool:
    return point.graph.entries * point.hidden <= _MOST_CHECKED_VALUES


def _check(found: list[np.ndarray], expected: list[np.ndarray], point: Point) -> float:
    """The largest relative error among the loss and the gradients."""
    pairs = zip(found, expected, strict=True)
    error = float(np.max([np.linalg.norm(a - b) / (np.linalg.norm(b) or 1) for a, b in pairs]))
    if not error <= TOLERANCE:
        differs = f"its loss or gradients differ from the one-page model's by {error:.2%}"
        raise Stopped("wrong", f"{differs}, at {point.nodes:,} nodes")
    return error


def digest_of(name: str) -> str:
    """Of its file, so that an edit is measured again."""
    if not isinstance(name, str):
        raise ValueError("a contender runs in its own process, so name it as FILE.py:FUNCTION")
    if name in BUILT_IN:
        return ""
    file, _, function = name.rpartition(":")
    if not (file.endswith(".py") and function.isidentifier()):
        known = ", ".join(BUILT_IN)
        raise ValueError(f"unknown contender {name!r}; choose from {known}, or FILE.py:FUNCTION")
    if not Path(file).is_file():
        raise ValueError(f"there is no file {file}, for contender {name}")
    return hashlib.sha256(Path(file).read_bytes()).hexdigest()[:16]
