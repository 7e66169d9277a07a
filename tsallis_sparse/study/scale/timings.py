"""A race at each point, among the contenders that their smaller points show to be worth it."""

from collections.abc import Iterator, Sequence

import numpy as np

from tsallis_sparse._util import memory
from tsallis_sparse._util.messages import duration, size
from tsallis_sparse.measure.contender import Contender, Stopped, Timing
from tsallis_sparse.measure.race import FEWEST_ROUNDS, check, race
from tsallis_sparse.measure.rivals import BUILT_IN, DENSE, JRAPH, Savings
from tsallis_sparse.measure.statistics import power_law
from tsallis_sparse.measure.workloads import Workload
from tsallis_sparse.settings import Architecture
from tsallis_sparse.study.scale.grid import SHAPE_AXES, Grid, block_model, is_at_least
from tsallis_sparse.study.store import Record

_MOST_CHECKED_VALUES = 2e8  # In the messages of the reference model.
_TRIAL_NODES = 1_000
_SLOW_STEP = 0.05  # Seconds. Such a step is not timed again for each η and method.


class Series(Contender):
    """A contender on one architecture, by default the GCN, with its timing at each point so far."""

    def __init__(
        self, name: str, device: str, time_limit: float, other: Architecture | None = None
    ) -> None:
        super().__init__(
            name, device, time_limit, f"{__package__}.probe:Probe", has_room=memory.room_check()
        )
        self.rows: dict[Workload, Timing] = {}
        self.barred: Timing | None = None  # Its row at every point, if it failed its trial.
        self.other = other
        self.named = {"contender": name, "architecture": str(other or "gcn")}
        if other and other.digest and not other.file:
            cause = "a step is timed in a process of its own, so give the architecture as FILE.py"
            self.barred = Stopped("skipped", cause).timing

    def enter(self, workload: Workload) -> None:
        other = self.other
        super().enter(workload.varied(architecture=other and (other.file or other.name)))

    def growth(self, small: int, large: int) -> float:
        return (large / small) ** (2 if self.name == DENSE else 1)

    def timed_among(self, points: list[Workload]) -> list[Workload]:
        return [point for point in points if "step_seconds" in self.rows.get(point, {})]

    def wrong_row(self) -> Timing | None:
        return next((row for row in self.rows.values() if row["status"] == "wrong"), None)

    def laws(self, grid: Grid) -> Iterator[Record]:
        """One for each axis on which it was timed twice or more."""
        for axis in ("nodes", "eta", *SHAPE_AXES):
            rows = {point: self.rows[point] for point in self.timed_among(grid.along(axis))}
            found = sorted(
                (position, row["step_seconds"], min(row["samples"]), max(row["samples"]))
                for point, row in rows.items()
                if (position := _position(axis, point, row))
            )
            if len({position for position, *_ in found}) > 1:
                named = self.named | {"axis": axis.replace("_", "-")}
                yield named | power_law(*np.transpose(found))


def try_out(grid: Grid, contenders: Sequence[Series], reference: Series) -> None:
    """On a small graph, so that each contender is checked, however large the others are.

    A user's matrix must be right as the whole of Â. It gets all savings if it is right on slices.
    """
    point = grid.base.varied(
        nodes=min(grid.base.nodes, _TRIAL_NODES), method="learned-q", train_count=None, split=None
    )
    gcns = [each for each in contenders if not each.other]
    for contender in (reference, *contenders) if gcns else contenders:
        contender.start()
    for contender in (each for each in contenders if each.other and not each.barred):
        try:  # It has no reference. But a fault would otherwise show only when training starts.
            contender.enter(point)
        except Stopped as stop:
            raise ValueError(str(stop)) from None
    tried = [c for c in gcns if c.name not in BUILT_IN or not _is_checked(grid.base)]
    if not (tried := [each for each in tried if each is not reference]):
        return
    try:
        reference.enter(point)
        expected = reference.call("first_step")
    except Stopped as stop:
        raise ValueError(f"the reference model, {JRAPH}, does not run: {stop}") from None
    for contender in tried:
        for savings in [None] if contender.name in BUILT_IN else [Savings.PROPAGATED, None]:
            before, contender.savings = contender.savings, savings
            try:
                contender.enter(point)
                check(contender, expected, point)
            except Stopped as stop:
                contender.savings, contender.barred = before, None if before else stop.timing
                break


def time_point(
    grid: Grid, point: Workload, contenders: Sequence[Series], reference: Series
) -> list[Timing]:
    """`reference` runs the reference model, and may be one of the contenders."""
    rows = {
        each: each.barred or each.wrong_row() or _skip(grid, each, point) for each in contenders
    }
    entrants = [each for each in contenders if rows[each] is None]
    if gcns := [each for each in entrants if not each.other]:
        race(gcns, point, reference=reference if _is_checked(point) else None)
    if others := [each for each in entrants if each.other]:
        race(others, point)
    return [rows[each] or each.timing for each in contenders]


def _skip(grid: Grid, contender: Series, point: Workload) -> Timing | None:
    """Its row, where its earlier points show that this one is not worth trying."""
    smaller = [p for p in contender.timed_among(grid.along("nodes")) if p.nodes <= point.nodes]
    failed = [
        p
        for p, row in contender.rows.items()
        if row["status"] == "failed" and is_at_least(point, p)
    ]
    needed = seconds = 0.0
    if smaller:
        row, growth = contender.rows[smaller[-1]], contender.growth(smaller[-1].nodes, point.nodes)
        needed, seconds = (row["step_bytes"] or 0) * growth, row["step_seconds"] * growth
    if failed:
        cause = f"it failed at {failed[0].nodes:,} nodes"
    elif needed > memory.available_bytes():
        cause = f"it would need about {size(needed)} of memory"
    elif (FEWEST_ROUNDS + 1) * seconds > contender.limit(point.nodes):
        cause = f"a step would take {duration(seconds)}; see --time-limit"
    elif seconds > _SLOW_STEP and (point.eta, point.method) != (grid.base.eta, grid.base.method):
        cause = "a step is too slow to repeat for each η and method"
    else:
        return None
    return Stopped("skipped", cause).timing


def _is_checked(point: Workload) -> bool:
    return block_model(point).entries * (point.hidden or 1) <= _MOST_CHECKED_VALUES


def _position(axis: str, point: Workload, row: Timing) -> float | None:
    if axis == "degree":  # As it was drawn.
        return 2 * row["edges"] / point.nodes
    return 1 + point.eta if axis == "eta" else getattr(point, axis)
