"""What checking some labels buys on real noise: the interval, the accuracy and their baselines.

The simulated checker reads the truth of the checked nodes only. Accuracy is scored on the
labelled nodes that were not checked.
"""

import argparse
import json
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

import tsallis_sparse as ts
from bench.suite import Record
from tsallis_sparse._util.messages import DoubtWarning
from tsallis_sparse._util.streams import Stream, random_stream
from tsallis_sparse.data.dataset import UNLABELLED, trusted
from tsallis_sparse.data.verified import Checks
from tsallis_sparse.methods.ensemble.opinion import first_opinion
from tsallis_sparse.study.audit import second_opinion
from tsallis_sparse.study.audit.interval import stratified_share, wrong_share
from tsallis_sparse.study.audit.sample import draw_checks
from tsallis_sparse.study.audit.trial import corrupt_all
from tsallis_sparse.study.environment import describe_environment

BUDGETS, USUAL = (50, 100, 200, 400, 800), 200
INTERVALS, HABIT_INTERVALS = 400, 200  # Draws.
FITS, OTHER_BUDGETS_FITS = 20, 5
BINS = 15  # Of confidence, for the calibration error.


def graphs(folder: Path) -> Iterator[tuple[str, ts.Dataset]]:
    yield "Cora", ts.load(folder / "planetoid/cora", noisy_labels=folder / "cora_gpt_labels.csv")
    for name, file in (("AG News", "npz/agnews_crowd.npz"), ("Pubmed", "npz/pubmed_gpt.npz")):
        data, noisy = ts.load(folder / file), np.load(folder / file)["noisy_labels"]
        yield name, data.replace(labels=noisy, clean_labels=data.labels)
    files = (folder / f"lastfm_asia/lastfm_asia_{part}.csv" for part in ("edges", "target"))
    yield "LastFM", corrupt_all(ts.load(*files), 0.3, "pair", seed=0)


class Trial:
    """One graph. Its first opinion is what `audit` starts from, whatever the seed."""

    def __init__(self, data: ts.Dataset) -> None:
        self.data, self.truth = data, data.clean_labels
        self.first, self.suspicion, _ = first_opinion(data)
        self.wrong = (data.labels != self.truth)[self.first.suspects]

    def drawn(self, count: int, seed: int, earlier: Checks | None = None) -> Checks:
        checks = draw_checks(self.first, count, earlier, random_stream(seed, Stream.CHECKS))
        return checks._replace(classes=self.truth[checks.nodes])

    def half_filled(self, seed: int, key: Callable[[Checks], np.ndarray]) -> Checks:
        checks = self.drawn(USUAL, seed)
        checks.classes[np.argsort(key(checks), kind="stable")[USUAL // 2 :]] = UNLABELLED
        return checks

    def intervals(self, draws: int, checked: Callable[[int], Checks]) -> Record:
        shares = [wrong_share(checked(s), self.first, self.data.node_ids) for s in range(draws)]
        return self._covering(np.array(shares))

    def random_intervals(self, count: int) -> Record:
        """Wilson's, with the same correction for a finite population."""
        sizes, done = np.array([len(self.wrong)]), np.array([count])
        draws = (
            np.random.RandomState(s).choice(self.wrong, count, False) for s in range(INTERVALS)
        )
        shares = [stratified_share(d.sum(keepdims=True), done, sizes, sizes[0]) for d in draws]
        return self._covering(np.array(shares))

    def _covering(self, shares: np.ndarray) -> Record:
        _, low, high = shares.T
        holds = (low <= self.wrong.mean()) & (self.wrong.mean() <= high)
        bounds = " ".join(f"{a:.4f}-{b:.4f}" for a, b in zip(low, high, strict=True))
        return {"coverage": holds.mean(), "width": np.mean(high - low), "samples": bounds}

    def scored(self, probabilities: np.ndarray, checked: np.ndarray) -> Record:
        rest = np.setdiff1d(self.first.suspects, checked)
        right = probabilities[rest].argmax(axis=1) == self.truth[rest]
        confidence = probabilities[rest].max(axis=1)
        bins = np.minimum(confidence * BINS, BINS - 1).astype(int)
        return {
            "accuracy": right.mean(),
            "calibration_error": abs(np.bincount(bins, confidence - right)).sum() / len(rest),
            "labels_right": np.mean(self.data.labels[rest] == self.truth[rest]),
        }

    def revised(self, checks: Checks, seed: int) -> Record:
        """The audit's answers, which are also `auto`'s where all the labels train."""
        checks = checks.rows(checks.nodes.argsort())  # As they are read from a file.
        result = second_opinion(self.data, self.first, self.suspicion, checks, seed)
        return self.scored(result.probabilities, checks.nodes)

    def auto(self, checked: np.ndarray, seed: int, *, alone: bool) -> Record:
        """As usual, on corrected labels."""
        labels = np.full_like(self.truth, UNLABELLED) if alone else self.data.labels.copy()
        labels[checked] = self.truth[checked]
        train = labels != UNLABELLED
        data = trusted(self.data, labels=labels, train_mask=train, val_mask=None, test_mask=~train)
        result = ts.fit(trusted(data, exposed_mask=None), "auto", seed=seed)
        return self.scored(result.probabilities, checked)


def measures(trial: Trial) -> Iterator[tuple[str, Record]]:
    def mean_of(samples: list[Record]) -> Record:
        values = {name: [round(float(each[name]), 4) for each in samples] for name in samples[0]}
        return {name: np.mean(each) for name, each in values.items()} | {"samples": values}

    for n in BUDGETS:
        yield f"interval, {n} checks", trial.intervals(INTERVALS, partial(trial.drawn, n))
        yield f"interval, {n} at random", trial.random_intervals(n)
        seeds = range(FITS if n == USUAL else OTHER_BUDGETS_FITS)
        yield f"answers, {n} checks", mean_of([trial.revised(trial.drawn(n, s), s) for s in seeds])
    habits: dict[str, Callable[[int], Checks]] = {
        "two rounds of 100": lambda s: trial.drawn(USUAL // 2, s, trial.drawn(USUAL // 2, s)),
        "the top half filled": lambda s: trial.half_filled(s, lambda c: c.draw),
        "half filled, sorted by label": lambda s: trial.half_filled(s, lambda c: c.given),
        "half filled, sorted by id": lambda s: trial.half_filled(s, lambda c: c.nodes),
    }
    for name, habit in habits.items():
        yield f"interval, {name}", trial.intervals(HABIT_INTERVALS, habit)
    top, none = trial.first.suspects[:USUAL], np.arange(0)
    chosen = Checks.picked(top, trial.truth[top]).or_given(trial.data.labels)
    yield "answers, the audit without checks", trial.scored(trial.first.probabilities, none)
    yield "answers, the top suspects as checks", trial.revised(chosen, 0)
    yield "auto, the noisy labels alone", trial.auto(none, 0, alone=False)
    yield "auto, the top suspects corrected", trial.auto(top, 0, alone=False)
    alone = [trial.auto(trial.drawn(USUAL, s).nodes, s, alone=True) for s in range(FITS)]
    yield "auto, the checks alone", mean_of(alone)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "data", type=Path, help="the folder of public graphs; see docs/reference/accuracy.md"
    )
    parser.add_argument("--out", type=Path, default=Path("results/checks.json"))
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", DoubtWarning)
    saved = {"command": "python -m bench.studies.checks DATA", **describe_environment("cpu")}
    saved["rows"] = []
    for graph, data in graphs(arguments.data):
        trial = Trial(data)
        for name, found in measures(trial):
            means = {key: round(float(v), 4) for key, v in found.items() if key != "samples"}
            print(f"{graph}: {name}: {means}", flush=True)
            head = {"graph": graph, "wrong_share": round(trial.wrong.mean(), 4), "measure": name}
            saved["rows"].append(head | found | means)
        arguments.out.write_text(json.dumps(saved, indent=1) + "\n")


if __name__ == "__main__":
    main()
