"""The race, among contenders whose steps take made-up times."""

import ast
import itertools
from pathlib import Path

import numpy as np
import pytest

from tsallis_sparse.measure import race as racing
from tsallis_sparse.measure.contender import Contender, Stopped
from tsallis_sparse.measure.race import disagreement, race
from tsallis_sparse.measure.timing import Burst, Stopwatch
from tsallis_sparse.measure.worker import OUT_OF_MEMORY
from tsallis_sparse.measure.workloads import Workload


class MadeUp(Contender):
    def __init__(self, name, seconds, calls, loss=1.0, fits=lambda: True):
        super().__init__(name)
        self.seconds, self.calls, self.loss, self.fits = seconds, calls, loss, fits

    def call(self, method, *arguments):
        self.calls.append((self.name, method))
        if method == "prepare" and not self.fits():
            raise self.stopped(Stopped("failed", OUT_OF_MEMORY))
        if method == "time":
            return Burst(False, arguments[0] * self.seconds)
        return {"prepare": {}, "first_step": {"loss": self.loss}, "finish": 1}[method]


def turns(calls):
    return "".join(name for name, method in calls if method == "time")


def test_contenders_take_turns_after_a_warm_up_so_that_a_drift_cancels():
    calls = []
    a, b = race([MadeUp("a", 1, calls), MadeUp("b", 2, calls)], Workload(9), rounds=3)
    assert turns(calls) == "aabb" + "ba" + "ab"
    assert (a["step_seconds"], b["samples"], b["paired"]) == (1, [2] * 3, [1] * 3)


def test_one_that_is_far_behind_stops_early():
    a, b = race([MadeUp("a", 1, []), MadeUp("b", 6, [])], Workload(9), rounds=9)
    assert (len(a["samples"]), len(b["samples"]), len(b["paired"])) == (9, 3, 3)


@pytest.mark.parametrize("loss", [1.01, np.nan, [1.0, 1.0]])
def test_one_that_does_other_work_is_never_timed(loss):
    calls = []
    right, wrong = MadeUp("a", 1, calls), MadeUp("b", 1, calls, loss)
    timings = race([wrong, right], Workload(9), reference=right)
    assert [timing["status"] for timing in timings] == ["wrong", "ok"]
    assert "b" not in turns(calls)


def test_a_missing_gradient_is_a_disagreement():
    assert disagreement({"loss": 1}, {"loss": 1, "w1": np.ones(2)}) == np.inf


def test_those_that_do_not_fit_together_each_meet_the_first(monkeypatch):
    calls = []
    large = MadeUp("c", 3, calls, fits=lambda: ("b", "finish") in calls)
    contenders = [MadeUp("a", 1, calls), MadeUp("b", 2, calls), large, MadeUp("d", 4, calls)]
    monkeypatch.setattr(
        racing,
        "available_bytes",
        lambda: 1 if ("c", "time") in calls or calls.count(("c", "prepare")) < 2 else 0,
    )
    first, *others = race(contenders, Workload(9), rounds=2)
    assert "".join(name for name, _ in itertools.groupby(turns(calls).replace("a", ""))) == "bcd"
    assert len(first["samples"]) == 6 and [each["paired"] for each in others] == [[1, 1]] * 3


def test_a_burst_holds_whole_cycles_and_leaves_out_those_that_took_memory():
    counts = []

    def take(count):
        counts.append(count)
        return Burst(len(counts) < 3, 0.003 * count + (len(counts) < 3))

    stopwatch = Stopwatch(take, period=4)
    assert [stopwatch.burst(), stopwatch.burst()] == pytest.approx([0.003, 0.003])
    assert counts == [4, 4, 4, 20]


def test_what_measures_earlier_commits_imports_only_itself_and_the_public_interface():
    root = Path(racing.__file__).parents[2]
    core = {
        *root.glob("tsallis_sparse/measure/*.py"),
        *root.glob("bench/*.py"),
        root / "bench/gate/probe.py",
    }
    others = "race", "rivals", "floor"
    for path in (path for path in core if path.stem not in others):
        for statement in ast.parse(path.read_bytes()).body:
            if isinstance(statement, ast.ImportFrom) and "tsallis" in statement.module:
                assert statement.module.startswith("tsallis_sparse.measure"), path
                assert not statement.module.endswith(others), path
