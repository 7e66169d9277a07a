import json
from functools import cache

import pytest

import tsallis_sparse as ts
from bench.contenders.copies import slices_of
from bench.contenders.names import NAMES, full_name
from bench.contenders.problem import INPUTS_VARIABLE, Problem
from bench.contenders.reference import reference_step
from bench.contenders.slices import INPUTS
from bench.peers.__main__ import main
from tsallis_sparse.measure import workloads
from tsallis_sparse.measure.race import disagreement
from tsallis_sparse.measure.rivals import Task, builder
from tsallis_sparse.measure.steps import Looped
from tsallis_sparse.measure.workloads import WORKLOADS, Workload

CASES = {
    "sbm": Workload(200),
    "deep": Workload(200, layers=3, hidden=40, warmup=0),
    "shallow": Workload(200, layers=1, warmup=0),
}


@cache
def data_and_truth(case):
    data = CASES[case].data()
    if case != "sbm":
        bare = ts.Dataset(data.adjacency, None, data.labels, data.train_mask)
        data = ts.hold_out(bare, 0.3).replace(preset="noisygl")
    return data, reference_step(Task.of(data, CASES[case]))


@cache
def our_first_step(architecture):
    workload = WORKLOADS[f"{architecture}-100k"].varied(nodes=200, degree=3)  # Some have no edge.
    data = workload.data()
    return workload, data, Looped(ts.prepare(data, **workload.settings)).first_step()


def first_step(name, data, workload):
    try:
        return builder(full_name(name), "cpu", data, workload, savings=None)().first_step()
    except (NotImplementedError, ModuleNotFoundError) as reason:
        pytest.skip(str(reason))


def assert_same_work(name, case):
    data, truth = data_and_truth(case)
    assert disagreement(first_step(name, data, CASES[case]), truth) < 1e-5


@pytest.mark.parametrize("case", ["sbm", "deep"])
@pytest.mark.parametrize("name", sorted(set(NAMES) - {"native", "gather", "jraph-sorted"}))
def test_peers_do_the_same_work(name, case):
    assert_same_work(name, case)


@pytest.mark.parametrize(("inputs", "case"), list(zip(INPUTS[1:], CASES, strict=True)))
@pytest.mark.parametrize("name", ["jax-by-hand", "torch-by-hand"])
def test_every_first_layer_does_the_same_work(name, inputs, case, monkeypatch):
    monkeypatch.setenv(INPUTS_VARIABLE, inputs)
    assert_same_work(name, case)


@pytest.mark.parametrize("name", ["jax-one-pass", "torch-one-pass"])
def test_one_pass_does_the_same_work_over_slices_with_hubs(name):
    workload = Workload(1000, degree_exponent=2.2, features=3)
    task = Task.of(data := workload.data(), workload)
    assert len(list(slices_of(Problem(task), 2**13))) > 1
    assert disagreement(first_step(name, data, workload), reference_step(task)) < 1e-5


@pytest.mark.parametrize("name", ["jraph-sorted", "pyg-csr", "pyg-edges"])
@pytest.mark.parametrize("architecture", ["sage", "appnp", "gat"])
def test_peers_agree_with_our_architectures(architecture, name):
    workload, data, ours = our_first_step(architecture)
    assert disagreement(first_step(name, data, workload), ours) < 1e-5


@pytest.mark.parametrize("name", ["jraph", "dense", "jax-by-hand", "jax-one-pass"])
def test_a_gcn_is_not_timed_under_another_name(name):
    workload = Workload(200, architecture="sage")
    with pytest.raises(NotImplementedError, match="sage"):
        builder(full_name(name), "cpu", workload.data(), workload, savings=None)()


def test_a_commit_without_architectures_skips_their_workloads(monkeypatch):
    monkeypatch.setattr(workloads, "ts", object())
    assert WORKLOADS["sbm-100k"].settings["method"] == "learned-q"
    with pytest.raises(NotImplementedError, match="no architecture"):
        dict(WORKLOADS["gat-100k"].settings)


def test_a_race_in_parts_reports_each_contender(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("TSALLIS_SPARSE_DATA", str(tmp_path))
    saved, page = tmp_path / "race.json", tmp_path / "race.md"
    common = ["--rounds=2", f"--json={saved}", f"--cache={tmp_path}"]
    main(
        [
            *common,
            "--workloads",
            "sbm-600",
            "--contenders",
            "segment",
            "jax-by-hand",
            "jax-cusparse",
        ]
    )
    main([*common, "--workloads", "photo", "sbm-600", "--contenders", "segment"])
    assert main([*common, "--workloads", f"--markdown={page}"]) == 0
    assert "it needs npz/amazon_photo.npz" in capsys.readouterr().out
    timings = json.loads(saved.read_text())["races"]["sbm-600"]
    assert len(timings["jax-by-hand"]["samples"]) == len(timings["jax-by-hand"]["paired"]) == 2
    assert timings["jax-by-hand"]["paired"] != timings["segment"]["samples"]
    assert list(tmp_path.glob("jax/jit_loop*"))
    assert "| jax-by-hand |" in page.read_text()
    assert "jax-cusparse skipped: cuSPARSE needs a GPU" in page.read_text()


def test_samples_of_another_machine_are_not_added_to(tmp_path, capsys):
    saved = tmp_path / "race.json"
    saved.write_text(text := json.dumps({"format": 2, "hardware": {"cores": 0}}))
    with pytest.raises(SystemExit, match="2"):
        main(["--workloads", "sbm-600", f"--json={saved}"])
    assert "its hardware is not this race's" in capsys.readouterr().err
    assert saved.read_text() == text


@pytest.mark.parametrize("name", ["nativ", "absent.py:steps"])
def test_an_unknown_contender_is_refused_before_the_race(name, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["--workloads", "sbm-600", "--contenders", "segment", name])
    assert f"{name!r} is unknown" in capsys.readouterr().err
