"""Records as tables: one row a run, and one row a cell of seeds with its intervals."""

import numpy as np
import pandas as pd

from tsallis_sparse.measure.statistics import half_width
from tsallis_sparse.report import names
from tsallis_sparse.report.significance import corrected, p_value
from tsallis_sparse.study.store import Record, kept_cross_entropy

BASELINE = "shannon"
# Runs in one cell differ only in their seed. Those that differ only in `variant` are paired.
PAIRING = ["context", "nodes", "eta"]
CELL = [*PAIRING, "variant"]
_PLAIN_COLUMNS = ["graph", "noise", "train_count", "preset", "method", "q", "val_share"]
_PLAIN_COLUMNS += ["architecture"]
_NAME_COLUMNS = ["graph_name", "task", "noise_name"]
_COSTS = ("run_seconds", "step_seconds", "step_bytes")
_MEANS = ("final_q", "val_accuracy", "estimated_noise", "kept_q", "settings_tried")


def run_table(records: list[Record]) -> pd.DataFrame:
    records = list(map(names.completed, records))
    runs = pd.DataFrame(records)
    for column in ("test_accuracy", "changed_share", *_COSTS, *_MEANS):
        runs[column] = pd.to_numeric(runs.get(column, np.nan))
    runs["graph_name"] = graphs = names.graph_names(records)
    runs["task"], runs["noise_name"] = names.task_names(records), names.noise_names(records)
    runs["context"] = runs.graph_name + ", " + runs.task + ", " + runs.noise_name
    runs["variant"] = names.variant_names(records, graphs)
    runs["tuned"] = runs.get("tuned")
    runs["outdated"] = names.outdated_splits(records)
    runs["outdated"] |= np.array([names.has_other_revision(record) for record in records])
    runs["cross_entropy"] = list(map(kept_cross_entropy, records))
    runs["failed"] = runs.status != "ok"
    runs["order"] = np.where(runs.method == BASELINE, -1, pd.factorize(runs.method)[0])
    return runs.sort_values(["order", "val_share", "variant", "seed"], kind="stable")


def distinct_runs(runs: pd.DataFrame) -> pd.DataFrame:
    """A seed repeated on another back end or device is no new evidence on accuracy."""
    repeated = runs.sort_values("failed", kind="stable").duplicated([*CELL, "seed"])
    return runs[~repeated.reindex(runs.index)]


def summarize(runs: pd.DataFrame) -> pd.DataFrame:
    """Gains are over `shannon` on the same seeds. Intervals are half-widths, 95%, Student's t."""
    rows = []
    for (context, nodes, eta), paired in distinct_runs(runs).groupby(PAIRING):
        plain = paired[(paired.method == BASELINE) & paired.loss.isna()]
        baseline = plain[plain.variant.isin(plain.variant[:1])].set_index("seed")
        for variant, cell in paired.groupby("variant", sort=False):
            accuracy = cell.set_index("seed").test_accuracy.dropna()
            gains = (accuracy - baseline.test_accuracy).dropna()
            if variant in set(baseline.variant):
                gains = gains[:0]
            # What validation chose, and for how many seeds.
            chosen = [f"{values} ({seeds})" for values, seeds in cell.tuned.value_counts().items()]
            rows.append(
                {"context": context, "nodes": nodes, "eta": eta, "variant": variant}
                | cell[_PLAIN_COLUMNS].iloc[0].to_dict()
                | {
                    "seeds": len(accuracy),
                    "failed": int(cell.failed.sum()),
                    "changed_share": cell.changed_share.mean(),
                    "accuracy": accuracy.mean(),
                    "accuracy_interval": half_width(accuracy),
                    "baseline": baseline.variant.iloc[0] if len(gains) else None,
                    "pairs": len(gains),
                    "gain": gains.mean(),
                    "gain_interval": half_width(gains),
                }
                | {column: cell[column].mean() for column in _MEANS}
                | cell[_NAME_COLUMNS].iloc[0].to_dict()
                | {"tuned": "; ".join(chosen), "gain_p": p_value(gains)}
                # The median, because only the first run of a shape waits for compilation.
                | {"run_seconds": cell.run_seconds.dropna().median()}
            )
    return corrected(pd.DataFrame(rows))


def with_interval(mean: float, interval: float = np.nan, sign: str = "") -> str:
    """In percent."""
    if np.isnan(mean):
        return ""
    return f"{100 * mean:{sign}.1f}" + ("" if np.isnan(interval) else f" ± {100 * interval:.1f}")
