"""Chooses among a method's settings by validation accuracy, apart for each seed."""

import json
from collections import defaultdict
from collections.abc import Sequence

from tsallis_sparse._util.messages import warn
from tsallis_sparse.report import names
from tsallis_sparse.study.store import Record


def tuned(records: list[Record], settings: Sequence[str]) -> list[Record]:
    """Of the runs that differ only in these settings, the one with the best validation accuracy.

    It is filed under the usual settings, with its own in `tuned`. It never reads a test accuracy.
    """
    records = list(map(names.completed, records))
    usual = [names.with_usual(record, settings) for record in records]
    graphs = names.graph_names(usual)
    experiments = zip(graphs, names.task_names(usual), names.noise_names(usual), strict=True)
    groups: dict[tuple[object, ...], list[int]] = defaultdict(list)
    for i, named in enumerate(zip(experiments, names.variant_names(usual, graphs), strict=True)):
        groups[*named, *(records[i][name] for name in ("nodes", "eta", "seed"))].append(i)
    chosen = []
    for group in groups.values():
        tried = {json.dumps([records[i][name] for name in settings]) for i in group}
        finished = [i for i in group if records[i]["status"] == "ok"] or group[:1]
        if len(tried) > 1 and any(_lacks_validation(records[i]) for i in finished):
            raise ValueError(
                "tuning needs validation labels, and some runs have none; "
                "sweep with --val-share 0.2, or with a --split that has some"
            )
        best = max(finished, key=lambda i: _merit(records[i], usual[i], settings))
        values = ", ".join(f"{name.replace('_', ' ')} {records[best][name]}" for name in settings)
        chosen.append(usual[best] | {"tuned": values, "settings_tried": len(tried)})
    _warn_of_unequal_tuning(chosen)
    return chosen


def _lacks_validation(record: Record) -> bool:
    return record["status"] == "ok" and record["val_accuracy"] is None


def _merit(record: Record, usual: Record, settings: Sequence[str]) -> tuple[float, bool, str]:
    """A tie goes to the usual settings, and otherwise never by the order of the records."""
    values = [record[name] for name in settings]
    is_usual = values == [usual[name] for name in settings]
    return record["val_accuracy"] or 0, is_usual, json.dumps(values)


def _warn_of_unequal_tuning(chosen: list[Record]) -> None:
    fewest, most = (pick(chosen, key=lambda r: r["settings_tried"]) for pick in (min, max))
    if fewest["settings_tried"] < most["settings_tried"]:
        warn(
            f"{most['method']} chose among up to {most['settings_tried']} settings, and "
            f"{fewest['method']} among as few as {fewest['settings_tried']}, which may favour the "
            "first; the column settings_tried has each row's number"
        )
