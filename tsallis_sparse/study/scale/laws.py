"""The power law that a step's time follows along an axis."""

from collections.abc import Iterator, Mapping

import numpy as np

from tsallis_sparse._util.intervals import t_quantile
from tsallis_sparse.study.scale.grid import SHAPE_AXES, Grid, Point
from tsallis_sparse.study.store import Record

_LEAST_BEND = 0.15  # In the exponent. A smaller change of slope may be the machine's drift.


def laws(grid: Grid, contender: str, rows: Mapping[Point, Record]) -> Iterator[Record]:
    """One for each axis on which the contender was timed twice or more."""
    for axis in ("nodes", "eta", *SHAPE_AXES):
        timed = {p: rows[p] for p in grid.along(axis) if "step_seconds" in rows.get(p, {})}
        pairs = sorted(
            (size, row["step_seconds"], min(row["samples"]), max(row["samples"]))
            for point, row in timed.items()
            if (size := _position(axis, point, row))
        )
        if len({size for size, *_ in pairs}) > 1:
            named = {"contender": contender, "axis": axis.replace("_", "-")}
            yield named | power_law(*np.transpose(pairs))


def _position(axis: str, point: Point, row: Record) -> float | None:
    if axis == "degree":  # As it was drawn.
        return 2 * row["edges"] / point.nodes
    return 1 + point.eta if axis == "eta" else getattr(point, axis)


def power_law(
    sizes: np.ndarray, seconds: np.ndarray, fastest: np.ndarray, slowest: np.ndarray
) -> Record:
    """Least squares on the logarithms, with Student's 95% interval.

    Two points leave no residual, so their interval spans the slopes that their samples allow.
    """
    x, y = np.log(sizes), np.log(seconds)
    exponent, freedom = _slope(x, y), len(x) - 2
    if freedom:
        half = float(t_quantile(freedom) * np.sqrt(_misfit(x, y) / freedom / len(x) / x.var()))
        low, high = exponent - half, exponent + half
    else:
        low = _slope(x, np.log([slowest[0], fastest[1]]))
        high = _slope(x, np.log([fastest[0], slowest[1]]))
    law: Record = {"exponent": exponent, "exponent_low": low, "exponent_high": high}
    return law | {"points": len(x)} | _bend(sizes, x, y)


def _bend(sizes: np.ndarray, x: np.ndarray, y: np.ndarray) -> Record:
    """The point at which two lines fit best, where their slopes clearly differ."""
    # Over less than a factor of 1.5, drift alone would set a slope.
    inner = [i for i in range(1, len(x) - 1) if min(x[i] - x[0], x[-1] - x[i]) > np.log(1.5)]
    if inner:
        at = min(inner, key=lambda i: _misfit(x[: i + 1], y[: i + 1]) + _misfit(x[i:], y[i:]))
        before, after = _slope(x[: at + 1], y[: at + 1]), _slope(x[at:], y[at:])
        if abs(after - before) >= _LEAST_BEND:
            return {"bends_at": float(sizes[at]), "exponent_below": before, "exponent_above": after}
    return dict.fromkeys(("bends_at", "exponent_below", "exponent_above"))


def _slope(x: np.ndarray, y: np.ndarray) -> float:
    return float(np.polyfit(x, y, 1)[0])


def _misfit(x: np.ndarray, y: np.ndarray) -> float:
    return float(np.sum((y - np.polyval(np.polyfit(x, y, 1), x)) ** 2))
