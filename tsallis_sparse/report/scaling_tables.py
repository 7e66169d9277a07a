"""The tables of `scale`. Several folders stand side by side."""

import math
from collections.abc import Callable, Iterator

import pandas as pd

from tsallis_sparse._util.messages import duration, size
from tsallis_sparse.report import gain_map
from tsallis_sparse.report.scaling import Scaling
from tsallis_sparse.report.summary import with_interval
from tsallis_sparse.study.store import Record

_SAVINGS = {
    "all": "all: Â X once, only the rows that the loss needs, and a node order",
    "Â X once": "Â X once; the other product takes the whole of Â",
    "none": "none: it runs on every node and edge",
}


def tables(scalings: list[Scaling]) -> dict[str, pd.DataFrame]:
    """Each has columns for the folder and the architecture, unless they say nothing."""
    parts: dict[str, list[pd.DataFrame]] = {}
    for each in scalings:
        for title, table in _tables(each):
            if any(other.architecture != "gcn" for other in scalings):
                table.insert(0, "architecture", each.architecture)
            if any(other.title != each.title for other in scalings):
                table.insert(0, "folder", each.title)
            parts.setdefault(title, []).append(table)
    return {title: pd.concat(own).fillna("") for title, own in parts.items()}


def _tables(scaling: Scaling) -> Iterator[tuple[str, pd.DataFrame]]:
    def table(rows: pd.DataFrame, cells: Callable[[Record], Record]) -> pd.DataFrame:
        known = rows.astype(object).where(rows.notna(), None)
        return pd.DataFrame(map(cells, known.to_dict("records")))

    points = scaling.points
    if len(scaling.accuracy):
        for title, cell in (
            ("Test accuracy (%), and gain (points)", _accuracy),
            ("A whole run", _run),
        ):
            cells = table(scaling.accuracy, cell).groupby(
                ["nodes", "noise", "η", "seeds"], sort=False
            )
            if len((cells := cells.first()).dropna(axis=1, how="all").columns):
                yield title, cells.reset_index()
    if len(scaling.accuracy_predictions):
        yield (
            "Predicted test accuracy (%)",
            table(scaling.accuracy_predictions, _predicted_accuracy),
        )
    if len(scaling.labels_needed):
        target = scaling.labels_needed.target_accuracy[0]
        yield f"Labels needed for {100 * target:g}%", table(scaling.labels_needed, _labels_needed)
    if len(timed := scaling.along("nodes").sort_values(["nodes", "step_seconds"])):
        yield "One step, by size", table(timed, _cost)
    if len(scaling.fits):
        yield "Laws: the step's time grows as the axis to this power", table(scaling.fits, _law)
    if len(scaling.predictions):
        yield "Predictions", table(scaling.predictions, _prediction)
    if len(scaling.processes):
        yield "Several processes, on this machine's CPU", table(scaling.processes, _team)
    if len(timed := points[points.status == "ok"]):
        savings = timed.drop_duplicates("contender")[["contender", "savings"]]
        yield (
            "The engine's savings that each gets",
            savings.assign(savings=savings.savings.map(_SAVINGS).fillna("its own step")),
        )
    if len(missing := points[points.status != "ok"]):
        grouped = missing.groupby(["contender", "status", "cause"], sort=False).nodes
        counts = grouped.agg(["size", "min"]).set_axis(["how many points", "smallest size"], axis=1)
        yield "Not timed", counts.reset_index()


def _cost(row: Record) -> Record:
    spread = (row["step_seconds_high"] - row["step_seconds_low"]) / row["step_seconds"]
    return {
        "nodes": f"{row['nodes']:,}",
        "edges": f"{row['edges']:,.0f}",
        "contender": row["contender"],
        "step": duration(row["step_seconds"]),
        "rounds' spread": f"{spread:.0%}",
        "M edges/s": f"{row['edges_a_second'] / 1e6:,.1f}",
        "× floor": f"{row['times_floor']:,.1f}" if row.get("times_floor") else "",
        "set-up": duration(row["setup_seconds"]),
        "compile": duration(row["compile_seconds"]) if row["compile_seconds"] else "",
        "peak": size(row["peak_bytes"]),
        "checked": "no" if row["error"] is None else "yes",
    }


def _cell(row: Record) -> Record:
    cell = {"nodes": f"{row['nodes']:,}", "noise": row["noise"], "η": f"{row['eta']:g}"}
    return cell | {"seeds": row["seeds"]}


def _accuracy(row: Record) -> Record:
    name = gain_map.method_name(row["method"], row["tuned"])
    cells = _cell(row) | {name: with_interval(row["test_accuracy"], row["test_accuracy_interval"])}
    if (gain := row.get("gain")) is not None:
        half = math.nan if row["gain_high"] is None else row["gain_high"] - gain
        cells[f"gain of {name}"] = with_interval(gain, half, "+")
    return cells


def _run(row: Record) -> Record:
    seconds = row.get("run_seconds")
    return _cell(row) | {
        gain_map.method_name(row["method"], row["tuned"]): seconds and duration(seconds)
    }


def _curve(row: Record) -> Record:
    method = gain_map.method_name(row["method"], row["tuned"])
    return {"noise": row["noise"], "η": f"{row['eta']:g}", "method": method}


def _predicted_accuracy(row: Record) -> Record:
    cells = {"nodes": f"{row['nodes']:,}"} | _curve(row)
    if row["test_accuracy"] is not None:
        cells["accuracy"] = with_interval(row["test_accuracy"])
        cells["interval"] = " to ".join(
            with_interval(row[f"test_accuracy_{e}"]) for e in ("low", "high")
        )
    return cells | {"doubt": row["doubt"] or ""}


def _labels_needed(row: Record) -> Record:
    likely, low, high = (
        "out of reach" if count is None else f"{float(f'{count:.2g}'):,.0f}"
        for count in (row["labels"], row["labels_low"], row["labels_high"])
    )
    cells = {"labels": likely, "interval": f"{low} to {high}" if row["labels_low"] else ""}
    return _curve(row) | (cells if row["has_law"] else {}) | {"doubt": row["doubt"] or ""}


def _law(row: Record) -> Record:
    bend = "none found"
    if row["bends_at"] is not None:
        at = f"{row['bends_at']:,.10g}" if row["bends_at"] >= 100 else f"{row['bends_at']:.3g}"
        bend = f"from {row['exponent_below']:.2f} to {row['exponent_above']:.2f}, at {at}"
    return {
        "contender": row["contender"],
        "axis": "1 + η" if row["axis"] == "eta" else row["axis"],
        "exponent": f"{row['exponent']:.2f}",
        "points": row["points"],
        "interval": "{exponent_low:.2f} to {exponent_high:.2f}".format(**row),
        "slope changes": bend,
    }


def _team(row: Record) -> Record:
    cells = {name: row[name] for name in ("scaling", "processes")} | {"nodes": f"{row['nodes']:,}"}
    cells["cores each"] = (
        f"{row['cores_each']}, shared" if row["shares_cores"] else row["cores_each"]
    )
    if row["status"] != "ok":
        return cells | {"step": "failed"}
    cells |= {"step": duration(row["step_seconds"]), "peak of each": size(row["peak_bytes"])}
    cells["sent a step"] = f"{row['sent_bytes'] / 1e3:,.1f} KB"
    if row["speedup"] is not None:
        cells |= {
            "nodes a second": f"× {row['speedup']:.2f}",
            "efficiency": f"{row['efficiency']:.0%}",
        }
    return cells


def _prediction(row: Record) -> Record:
    cells = {"contender": row["contender"], "nodes": f"{row['nodes']:,}"}
    if row["step_seconds"] is not None:
        cells |= {
            "step": duration(row["step_seconds"]),
            "interval": " to ".join(
                duration(row[f"step_seconds_{end}"]) for end in ("low", "high")
            ),
            "peak": size(row["peak_bytes"]),
            "fits this machine": "yes" if row["fits"] else "no",
        }
    return cells | {"doubt": row["doubt"] or ""}
