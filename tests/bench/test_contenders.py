import json
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

import tsallis_sparse as ts
from bench import workloads
from bench.contenders import registry
from bench.contenders.problem import RECIPES, Problem
from bench.contenders.reference import reference_step
from bench.contenders.slices import INPUTS
from bench.peers import rounds
from bench.peers.__main__ import main
from tsallis_sparse.settings import PRESETS

PEERS = [name for name in registry.CONTENDERS if name not in registry.OURS]
CASES = {
    "sbm": ("sbm", {}),
    "deep": ("noisygl", {"layers": 3, "hidden": 40}),
    "shallow": ("noisygl", {"layers": 1}),
}


@cache
def problem_and_truth(case):
    preset, settings = CASES[case]
    data = workloads.noisy_graph(200)
    if preset == "noisygl":
        data = ts.hold_out(ts.Dataset(data.adjacency, None, data.labels, data.train_mask), 0.3)
    problem = Problem(data, preset, settings)
    return problem, reference_step(problem)


def assert_same_work(name, case, **changes):
    problem, truth = problem_and_truth(case)
    try:
        outcome = registry.build(name, replace(problem, **changes)).first_step()
    except NotImplementedError as reason:
        pytest.skip(str(reason))
    assert outcome.keys() == truth.keys()
    assert registry.disagreement(outcome, truth) < 1e-5


@pytest.mark.parametrize("case", ["sbm", "deep"])
@pytest.mark.parametrize("name", ["segment", *PEERS])
def test_peers_do_the_same_work(name, case):
    assert_same_work(name, case)


@pytest.mark.parametrize(("inputs", "case"), list(zip(INPUTS[1:], CASES, strict=True)))
@pytest.mark.parametrize("name", ["jax-by-hand", "torch-by-hand"])
def test_every_first_layer_does_the_same_work(name, inputs, case):
    assert_same_work(name, case, inputs=inputs)


def test_the_peers_follow_our_presets():
    for name, recipe in RECIPES.items():
        assert recipe._asdict().items() <= PRESETS[name].items()


@pytest.mark.parametrize("factor", [1.01, np.nan])
def test_other_work_is_noticed(factor):
    truth = problem_and_truth("sbm")[1]
    assert (
        not registry.disagreement(truth | {"w2": truth["w2"] * factor}, truth) < registry.TOLERANCE
    )


def test_a_race_in_groups_and_in_parts_reports_each_contender(tmp_path, monkeypatch, capsys):
    shrinking = (0.1**n for n in range(99))
    monkeypatch.setattr(rounds, "available_bytes", lambda: next(shrinking))
    saved, page = tmp_path / "race.json", tmp_path / "race.md"
    common = ["--rounds=2", f"--json={saved}", f"--cache={tmp_path}", f"--data={tmp_path}"]
    main([*common, "--workloads", "sbm-600", "--contenders", "segment", "jraph", "jax-cusparse"])
    main([*common, "--workloads", "photo", "sbm-600", "--contenders", "segment"])
    assert main([*common, "--workloads", f"--markdown={page}"]) == 0
    assert "photo skipped: it needs npz/amazon_photo.npz" in capsys.readouterr().out
    results = json.loads(saved.read_text())["races"]["sbm-600"]
    assert len(results["jraph"]["step_seconds"]) == len(results["jraph"]["first_seconds"]) == 2
    assert results["jraph"]["first_seconds"] != results["segment"]["step_seconds"]
    assert "jraph" in results["jraph"]["versions"]
    assert list(tmp_path.glob("jax/jit_steps*"))
    assert "| jraph |" in page.read_text()
    assert "jax-cusparse skipped: cuSPARSE needs a GPU" in page.read_text()


def test_samples_of_another_machine_are_not_added_to(tmp_path, capsys):
    saved = tmp_path / "race.json"
    saved.write_text(text := json.dumps({"compile_cache": "warm", "hardware": {"cores": 0}}))
    with pytest.raises(SystemExit, match="2"):
        main(["--workloads", "sbm-600", f"--json={saved}"])
    assert "its hardware is not this race's" in capsys.readouterr().err
    assert saved.read_text() == text
