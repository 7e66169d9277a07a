"""Records as tables: one row a run, and one row a cell of seeds with its intervals."""

import json
from dataclasses import asdict

import numpy as np
import pandas as pd
from scipy import stats

from tsallis_sparse.data.sbm import BlockModel
from tsallis_sparse.methods import DEFAULT_Q, METHODS
from tsallis_sparse.presets import PRESETS
from tsallis_sparse.study.store import Record

# Runs in one cell differ only in their seed. Those that differ only in `variant` are paired.
PAIRING = ["context", "nodes", "eta"]
CELL = [*PAIRING, "variant"]
_PLAIN_COLUMNS = ["graph", "noise", "train_count", "preset", "method", "q", "val_share"]


def run_table(records: list[Record]) -> pd.DataFrame:
    runs = pd.DataFrame(records)
    for column in ("test_accuracy", "final_q", "changed_share", "step_seconds", "step_bytes"):
        runs[column] = pd.to_numeric(runs.get(column, np.nan))
    runs["variant"] = [_variant(record) for record in records]
    runs["context"] = _contexts(records)
    runs["failed"] = runs.status != "ok"
    runs["order"] = [METHODS.index(record["method"]) for record in records]
    return runs.sort_values(["order", "val_share", "variant", "seed"], kind="stable")


def distinct_runs(runs: pd.DataFrame) -> pd.DataFrame:
    """A seed repeated on another back end or device is no new evidence on accuracy."""
    repeated = runs.sort_values("failed", kind="stable").duplicated([*CELL, "seed"])
    return runs[~repeated.reindex(runs.index)]


def summarize(runs: pd.DataFrame) -> pd.DataFrame:
    """Gains are over `shannon` on the same seeds. Intervals are half-widths, 95%, Student's t."""
    rows = []
    for (context, nodes, eta), paired in distinct_runs(runs).groupby(PAIRING):
        plain = paired[(paired.method == "shannon") & paired.loss.isna()]
        baseline = plain[plain.val_share == plain.val_share.min()].set_index("seed")
        for variant, cell in paired.groupby("variant", sort=False):
            accuracy = cell.set_index("seed").test_accuracy.dropna()
            gains = (accuracy - baseline.test_accuracy).dropna()
            if variant in set(baseline.variant):
                gains = gains[:0]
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
                    "final_q": cell.final_q.mean(),
                }
            )
    return pd.DataFrame(rows)


def half_width(values: pd.Series) -> float:
    return stats.t.ppf(0.975, len(values) - 1) * values.sem() if len(values) > 1 else np.nan


def with_interval(mean: float, interval: float, sign: str = "") -> str:
    """In percent."""
    if np.isnan(mean):
        return ""
    return f"{100 * mean:{sign}.1f}" + ("" if np.isnan(interval) else f" ± {100 * interval:.1f}")


def _variant(record: Record) -> str:
    parts = [record["method"]]
    if record["q"] != DEFAULT_Q[record["method"]]:
        parts.append(f"{'from ' * (record['method'] == 'learned-q')}q = {record['q']:g}")
    if record["loss"]:
        parts.append(record["loss"])
    if record["val_share"]:
        parts.append(f"best step on {100 * record['val_share']:g}% held out")
    return ", ".join(parts)


def _contexts(records: list[Record]) -> list[str]:
    """Names all the other settings, so that different experiments are never averaged."""
    versions: dict[str, list[str]] = {}

    def numbered(name: str, content: object) -> str:
        seen = versions.setdefault(name, [])
        if (text := json.dumps(content)) not in seen:
            seen.append(text)
        return f"{name} ({seen.index(text) + 1})" if seen.index(text) else name

    names = []
    for record in records:
        loaded, count = "graph_digest" in record, record["train_count"]
        usual = {"preset": "noisygl" if loaded else "sbm"}
        usual |= {name: getattr(PRESETS[record["preset"]], name) for name in ("steps", "hidden")}
        usual |= {} if loaded else asdict(BlockModel(record["nodes"]))
        parts = [
            numbered(record["graph"], record["graph_digest"]) if loaded else "SBM",
            f"{count:,} labels" if count else "usual split" if loaded else "25% labels",
            numbered(f"{record['noise']} noise", record.get("transitions")),
            *(f"{name} {record[name]}" for name, value in usual.items() if record[name] != value),
        ]
        names.append(", ".join(parts))
    return names
