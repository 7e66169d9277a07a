"""The audit's estimate and ranking where the truth is known, beside cleanlab's (pip install it)."""

import argparse
import json
import warnings
from importlib.metadata import version
from pathlib import Path

import numpy as np
from cleanlab.filter import find_label_issues
from cleanlab.rank import get_label_quality_scores

import tsallis_sparse as ts
from tsallis_sparse._util.messages import DoubtWarning
from tsallis_sparse.study.audit.trial import against_truth, corrupt_all
from tsallis_sparse.study.store import Record

GRAPHS = {
    "Cora": ["planetoid/cora"],
    "DBLP": ["npz/dblp.npz"],
    "LastFM": ["lastfm_asia/lastfm_asia_edges.csv", "lastfm_asia/lastfm_asia_target.csv"],
}
NOISES = [("uniform", 0.0), ("uniform", 0.15), ("uniform", 0.3), ("pair", 0.3)]
CLEANLAB_SCORES = ("self_confidence", "normalized_margin")


def trial(data: ts.Dataset) -> Record:
    """Every node has a label here. cleanlab gets the audit's own held-out probabilities."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", DoubtWarning)
        result = ts.audit(data)
    given = data.labels, result.held_out
    sample: Record = against_truth(data, result.suspicion) | {
        "estimate": result.estimated_noise,
        "disputed": result.disputed_share,
        "cleanlab_estimate": float(find_label_issues(*given, n_jobs=1).mean()),
        "warnings": sum(each.category is DoubtWarning for each in caught),
    }
    for score in CLEANLAB_SCORES:
        quality = get_label_quality_scores(*given, method=score)
        sample[f"cleanlab_auroc_{score}"] = against_truth(data, -quality)["auroc"]
    return {name: value if value is None else round(value, 4) for name, value in sample.items()}


def row(graph: str, noise: str, samples: list[Record]) -> Record:
    """Also prints it, as in docs/reference/accuracy.md."""

    def mean(name: str, form: str) -> str:
        values = [sample[name] for sample in samples]
        return "" if None in values else format(np.mean(values), form)

    worst = max(abs(sample["estimate"] - sample["wrong_share"]) for sample in samples)
    shares = [mean(name, ".1%") for name in ("wrong_share", "estimate")]
    best = max(mean(f"cleanlab_auroc_{score}", ".3f") for score in CLEANLAB_SCORES)
    cells = [graph, noise, *shares, f"{100 * worst:.1f}", mean("cleanlab_estimate", ".1%")]
    cells += [mean("auroc", ".3f"), best]
    print("|", " | ".join(cells), "|", flush=True)
    return {"graph": graph, "noise": noise, "samples": samples}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "data", type=Path, help="the folder of public graphs; see docs/reference/accuracy.md"
    )
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--out", type=Path, default=Path("results/audit/audit.json"))
    arguments = parser.parse_args()
    folder, rows = arguments.data, []
    for graph, files in GRAPHS.items():
        data = ts.load(*(folder / file for file in files))
        for kind, eta in NOISES:
            seeds = range(arguments.seeds if eta else 1)  # The audit itself draws nothing.
            samples = [{"seed": s} | trial(corrupt_all(data, eta, kind, s)) for s in seeds]
            rows.append(row(graph, f"{kind} {eta:g}" if eta else "none", samples))
    data = ts.load(folder / "planetoid/cora", noisy_labels=folder / "cora_gpt_labels.csv")
    rows.append(row("Cora", "model-labelled", [trial(data)]))
    versions = {"tsallis_sparse": ts.__version__, "cleanlab": version("cleanlab")}
    arguments.out.write_text(json.dumps({"versions": versions, "rows": rows}, indent=1) + "\n")


if __name__ == "__main__":
    main()
