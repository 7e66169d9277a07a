import csv
import gzip
import json
import os
import subprocess
import sys

import jax
import pytest

import tsallis_sparse as ts

RECORD = """format status nodes edges eta noise method seed backend device
test_accuracy final_loss final_q step_seconds compile_seconds"""


def test_train_prints_a_summary_or_one_record(command):
    status, printed, _ = command("train", "--eta", 0.4, "--json")
    record = json.loads(printed)
    assert status == 0
    assert all(record[name] is not None for name in RECORD.split())
    assert record["edges"] == ts.sbm(600).adjacency.nnz // 2
    assert f"test accuracy  {record['test_accuracy']:.4f}" in command("train", "--eta", 0.4)[1]


def test_train_writes_predictions_and_ranks_the_flipped_labels_first(command, tmp_path):
    command("train", "--eta", 0.2, "--noise", "pair", "--method", "refined", "--out", tmp_path)
    data = ts.corrupt(ts.sbm(600), 0.2, "pair")
    with (tmp_path / "predictions.csv").open() as file:
        predicted = [int(row["predicted"]) for row in csv.DictReader(file)]
    assert predicted == ts.fit(data, "refined").predictions.tolist()
    with (tmp_path / "suspects.csv").open() as file:
        ranked = [int(row["id"]) for row in csv.DictReader(file)]
    assert sorted(ranked) == data.train_mask.nonzero()[0].tolist()
    assert (data.labels != data.clean_labels)[ranked[:20]].mean() >= 0.9


def test_a_transition_matrix_from_a_file(command, tmp_path):
    (tmp_path / "t.csv").write_text("0;1,0\r\n1;0\r\n")
    printed = command(
        "train", "--classes", 2, "--eta", 1, "--noise", tmp_path / "t.csv", "--steps", 1, "--json"
    )[1]
    assert {"changed_share": 1, "transitions": [[0, 1], [1, 0]]}.items() <= json.loads(
        printed
    ).items()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("train --eta 1.5", "eta must be in [0, 1]"),
        ("train --eta 0.1,0.2", "is not a number"),
        ("train --method magic", "unknown method"),
        ("train --noise magic", "unknown noise"),
        ("train --noise missing.csv", "missing.csv"),
        ("train --train-count 0", "training nodes"),
        ("train --val-share 1", "validation share"),
        ("train --nodes 1900000000", "GB of memory"),
        ("train --nodes 100000000000", "GB of memory"),
        ("train --graph missing.npz", "missing.npz is neither"),
        ("train --graph cora --nodes 5", "not allowed with"),
        ("train --graph cora --degree 5", "--degree is for generated graphs"),
        ("train --node-table n.csv", "needs --graph"),
        ("train --processes 2", "--coordinator"),
        ("sweep --eta 0,2", "eta must be"),
        ("sweep --val-share 0,1", "validation share"),
        ("sweep --part 0/2", "the part"),
        ("report .", "neither"),
        ("", "required"),
    ],
)
def test_bad_input_gets_one_line(command, arguments, cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    status, printed, errors = command(*arguments.split())
    assert (status, printed, errors.count("\n")) == (2, "", 1)
    assert cause in errors
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["train", "sweep", "profile", "inspect", "report ."])
def test_a_missing_gpu_is_an_error(command, name):
    if jax.default_backend() == "gpu":
        pytest.skip("there is a GPU")
    status, _, errors = command(*name.split(), "--device", "gpu")
    assert status == 2
    assert "no GPU" in errors


def test_divergence_is_a_failure(command, tmp_path):
    (tmp_path / "e.csv").write_text("1,2\n2,3\n")
    (tmp_path / "n.csv").write_text("1,a,3e38,3e38\n2,b,3e38,3e38\n3,a,3e38,3e38\n")
    status, printed, errors = command(
        "train",
        "--no-standardize",
        "--method=learned-q",
        "--graph",
        tmp_path / "e.csv",
        "--node-table",
        tmp_path / "n.csv",
        "--preset",
        "sbm",
        "--json",
    )
    assert (status, json.loads(printed)["status"]) == (1, "diverged")
    assert "not finite" in errors


def test_inspect_counts_what_was_cleaned_without_a_node_table(command, tmp_path):
    (tmp_path / "e.txt").write_text("# a comment\n1 2\n2 1\n1 2\n3 3\n2 3\n")
    facts = json.loads(command("inspect", "--graph", tmp_path / "e.txt", "--json")[1])
    assert {
        "nodes": 3,
        "edges": 2,
        "duplicates": 1,
        "self_loops": 1,
        "one_way_edges": 1,
    }.items() <= facts.items()


def test_profile_names_the_stages_in_its_table_and_trace(command, tmp_path):
    status, printed, _ = command("profile", "--nodes", 2000, "--out", tmp_path)
    assert status == 0
    events = json.loads(gzip.decompress((tmp_path / "trace.json.gz").read_bytes()))["traceEvents"]
    traced = {event.get("name", "").partition(":")[0] for event in events}
    stages = {"dense", "sparse", "loss", "optimizer"}
    assert stages <= traced
    assert stages | {"generate", "prepare", "transfer", "compile", "floor"} <= set(printed.split())
    assert all(events)
    spans = [event for event in events if event["ph"] == "X"]
    assert sum(span["name"] == "step" for span in spans) == 10
    threads = {}
    for span in spans:  # In whole nanoseconds, so that rounding makes no overlap.
        start, length = round(1000 * span["ts"]), round(1000 * span["dur"])
        threads.setdefault((span["pid"], span["tid"]), []).append((start, start + length))
    for times in threads.values():
        assert not any(a < b < a_end < b_end for a, a_end in times for b, b_end in times)


def test_a_second_command_finds_the_compilation_cached(tmp_path):
    environment = os.environ | {"TSALLIS_SPARSE_CACHE": str(tmp_path), "JAX_LOG_COMPILES": "1"}
    del environment["JAX_COMPILATION_CACHE_DIR"]
    train = [sys.executable, "-m", "tsallis_sparse", "train", "--steps", "2", "--device", "cpu"]
    logs = [
        subprocess.run(train, env=environment, capture_output=True, text=True).stderr
        for _ in range(2)
    ]
    assert ["cache hit" in log for log in logs] == [False, True]
