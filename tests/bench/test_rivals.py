from functools import cache

import numpy as np
import pytest

import tsallis_sparse as ts
from bench import workloads
from bench.peers.__main__ import race, table
from bench.rivals import contenders
from bench.rivals.problem import PRESETS, Problem
from bench.rivals.reference import reference_step
from tsallis_sparse.settings import resolve

RIVALS = [name for name in contenders.CONTENDERS if name not in (*contenders.OURS, "pyg-compiled")]


@cache
def problem_and_truth(preset):
    data = workloads.noisy_graph(200)
    if preset == "sbm":
        return Problem(data), reference_step(Problem(data))
    featureless = ts.Dataset(data.adjacency, None, data.labels, data.train_mask)
    problem = Problem(ts.hold_out(featureless, 0.3), preset)
    return problem, contenders.build("segment", problem).first_step()


@pytest.mark.parametrize("preset", ["sbm", "noisygl"])
@pytest.mark.parametrize("name", RIVALS)
def test_rivals_do_the_same_work(name, preset):
    problem, truth = problem_and_truth(preset)
    try:
        outcome = contenders.build(name, problem).first_step()
    except NotImplementedError as reason:
        pytest.skip(str(reason))
    assert contenders.disagreement(outcome, truth) < 1e-5


@pytest.mark.parametrize("name", PRESETS)
def test_rivals_know_our_presets(name):
    ours = resolve({"preset": name, "backend": "segment"})
    assert PRESETS[name] == tuple(getattr(ours, field) for field in PRESETS[name]._fields)


@pytest.mark.parametrize("factor", [1.01, np.nan])
def test_other_work_is_noticed(factor):
    truth = problem_and_truth("sbm")[1]
    assert (
        not contenders.disagreement(truth | {"w2": truth["w2"] * factor}, truth)
        < contenders.TOLERANCE
    )


def test_a_race_reports_each_contender_or_why_it_did_not_run():
    results = race("sbm-600", ["segment", "jraph", "jax-cusparse"], rounds=2, cora="")
    assert len(results["jraph"]["step_seconds"]) == 2
    assert "| jraph |" in table(results)
    assert "jax-cusparse skipped: cuSPARSE needs a GPU" in table(results)
