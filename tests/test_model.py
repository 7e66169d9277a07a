import csv
import json

import numpy as np
import pytest
import scipy.sparse as sp

import tsallis_sparse as ts
from tests.graphs import assert_close, dense_a_hat
from tsallis_sparse.methods import METHODS

WHOLE = ts.hold_out(ts.sbm(120, feature_noise=0.5, train_count=60), 0.3)
NAMES = {"class_names": ["w", "x", "y", "z"], "feature_names": list("abcd")}


def part(nodes, features=True):
    return ts.Dataset(
        WHOLE.adjacency[nodes][:, nodes],
        WHOLE.features[nodes] if features else None,
        WHOLE.labels[nodes],
        WHOLE.train_mask[nodes],
        WHOLE.val_mask[nodes],
        node_ids=[f"n{node}" for node in nodes],
        **NAMES,
    )


def saved(result, folder):
    result.model.save(folder / "model.npz")
    return ts.load_model(folder / "model.npz")


@pytest.mark.parametrize("features", [True, False])
@pytest.mark.parametrize("method", METHODS)
def test_the_same_answers_on_the_same_graph_in_any_order_and_answers_on_a_grown_one(
    method, features, tmp_path
):
    data = part(np.arange(100), features)
    result = ts.fit(data, method, steps=20, learning_rate=0.05)
    model = saved(result, tmp_path)
    np.testing.assert_array_equal(model.predict(data), result.probabilities)
    backwards = model.predict(part(np.arange(100)[::-1], features))
    assert_close(backwards[::-1], result.probabilities, 1e-3)
    grown = model.predict(part(np.arange(120)[::-1], features))[::-1]
    assert_close(grown.sum(axis=1), np.ones(120))
    assert np.mean(grown[:100].argmax(axis=1) == result.predictions) > 0.7


@pytest.mark.parametrize("layers", [1, 3])
def test_a_grown_graph_is_predicted_by_the_dense_formula(layers, tmp_path):
    small, grown = part(np.arange(100)), part(np.arange(120))
    result = ts.fit(small, preset="noisygl", layers=layers, steps=5, standardize=True)
    network, a_hat = result.model._predictor.inner, dense_a_hat(grown.adjacency)
    h = (grown.features - small.features.mean(axis=0)) / small.features.std(axis=0)
    for w, b in zip(network.weights, network.biases, strict=True):
        h = np.maximum(logits := a_hat @ h @ w + b, 0)
    expected = np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)
    assert_close(saved(result, tmp_path).predict(grown), expected)


def test_feature_columns_are_matched_by_name_or_refused():
    data = part(np.arange(100))
    result = ts.fit(data, steps=5)
    swapped = data.replace(features=data.features[:, ::-1], feature_names=list("dcba"))
    assert_close(result.model.predict(swapped), result.probabilities)
    for other, cause in [
        (data.replace(feature_names=list("abce")), "lacks 'd'"),
        (
            data.replace(features=data.features[:, :3]),
            "reads 4 feature columns, and this graph has 3",
        ),
        (data.replace(features=None), "this graph has none"),
    ]:
        with pytest.raises(ValueError, match=cause):
            result.model.predict(other)


def test_a_method_that_keeps_only_answers_refuses_new_nodes(tmp_path):
    def on_squares(trainer, data):
        return trainer.train(data.train_mask, data.labels, features=data.features**2)

    result = ts.fit(part(np.arange(100)), on_squares, steps=5)
    model = saved(result, tmp_path)
    np.testing.assert_array_equal(model.predict(part(np.arange(100))), result.probabilities)
    with pytest.raises(ValueError, match="20 nodes are new"):
        model.predict(part(np.arange(120)))


def test_files_that_are_no_model(tmp_path):
    path = tmp_path / "model.npz"
    ts.fit(WHOLE, steps=1).model.save(path)
    with np.load(path, allow_pickle=False) as archive:
        arrays = dict(archive)
    for change, cause in [({"format": 99}, "upgrade"), ({"tree": np.array([{}])}, "damaged")]:
        np.savez(path, **arrays | change)
        with pytest.raises(ValueError, match=cause):
            ts.load_model(path)
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(ValueError, match="damaged"):
        ts.load_model(path)


def test_train_then_predict_under_the_user_s_names(command, tmp_path, monkeypatch):
    def write(count, labelled):
        edges = sp.triu(WHOLE.adjacency[:count, :count]).tocoo()
        rows = [f"n{a},n{b}" for a, b in zip(edges.row, edges.col, strict=True)]
        (tmp_path / "e.csv").write_text("\n".join(["source,target", *rows]))
        table = [["id", "label", *"abcd"]]
        table += [[f"n{i}", "wxyz"[WHOLE.labels[i]], *WHOLE.features[i]] for i in range(count)]
        kept = table if labelled else [[row[0], *row[2:]] for row in table]
        (tmp_path / "n.csv").write_text("\n".join(",".join(map(str, row)) for row in kept))

    def read(name):
        with (tmp_path / name).open() as file:
            return list(csv.DictReader(file))

    monkeypatch.chdir(tmp_path)
    graph = ["--graph", "e.csv", "--node-table", "n.csv"]
    write(100, labelled=True)
    status, printed, _ = command("train", *graph, "--split", "50%/0", "--steps", 30, "--out", "a")
    assert (status, "on 50 nodes" in printed, "there are no clean ones" in printed) == (
        0,
        True,
        True,
    )
    classes, record = read("a/classes.csv"), json.loads((tmp_path / "a/record.json").read_text())
    assert [row["class"] for row in classes] == list("wxyz")
    assert sum(int(row["right"]) for row in classes) / 50 == record["test_accuracy"]
    assert command("predict", "a/model.npz", *graph, "--out", "b")[0] == 0
    for trained, again in zip(read("a/predictions.csv"), read("b/predictions.csv"), strict=True):
        assert again.items() <= trained.items()
    write(120, labelled=False)
    assert command("predict", "a/model.npz", *graph, "--label-column", "none", "--out", "b")[0] == 0
    new = read("b/predictions.csv")[100:]
    assert np.mean([r["predicted"] == "wxyz"[WHOLE.labels[int(r["id"][1:])]] for r in new]) > 0.8
    status, _, errors = command(
        "predict", "a/model.npz", *graph, "--label-column", "none", "--feature-columns", "a,b"
    )
    assert (status, "lacks 'c', 'd'" in errors) == (2, True)


SAVED_METHODS = ["learned-q", "co-teaching", "denoised", "belief", "auto"]


def damages(array):
    yield array[:-1]
    yield array[..., :1]
    yield np.concatenate([array, array])
    yield array[None]
    yield array.astype(str)
    yield np.full_like(array, np.nan if array.dtype.kind == "f" else 9999)


@pytest.mark.parametrize("method", [*SAVED_METHODS, "new"])
def test_no_damage_to_an_array_ends_in_anything_but_a_refusal(method, request, tmp_path):
    path, data = request.path.parent / "format-1" / f"{method}.npz", ts.sbm(80)
    if method == "new":
        ts.fit(data, "belief", steps=5, standardize=True).model.save(path := tmp_path / "new.npz")
    arrays, opened = dict(np.load(path)), []
    for name in [name for name in arrays if name.startswith("array")]:
        for damaged in damages(arrays[name]):
            if not np.array_equal(damaged, arrays[name]):
                np.savez(tmp_path / "model.npz", **arrays | {name: damaged})
                try:
                    opened.append(ts.load_model(tmp_path / "model.npz"))
                except ValueError as error:
                    assert "damaged" in str(error)
    # A linear model may read fewer leading columns, and a sample of edges may be smaller.
    assert len(opened) < len(arrays) / 2
    for model in opened:
        assert_close(model.predict(data).sum(axis=1), np.ones(80))


@pytest.mark.parametrize(
    "change",
    [
        {"class_names": ["w", "x"]},
        {"feature_names": ["a"]},
        {"num_features": 5},
        {"num_nodes": 99},
        {"num_nodes": "many"},
        {"node_ids": {"texts": ["n0"]}},
        {"predictor": None},
        {"predictor": {"kind": "average", "fields": {"members": []}}},
        {"reading": 7},
    ],
)
def test_parts_that_do_not_fit_together_are_damage(change, tmp_path):
    ts.fit(part(np.arange(100)), steps=1).model.save(path := tmp_path / "model.npz")
    arrays = dict(np.load(path))
    tree = json.loads(arrays["tree"].tobytes())
    tree["fields"] |= change
    np.savez(path, **arrays | {"tree": np.frombuffer(json.dumps(tree).encode(), np.uint8)})
    with pytest.raises(ValueError, match="damaged"):
        ts.load_model(path)


@pytest.mark.parametrize("method", SAVED_METHODS)
def test_models_of_format_1_give_the_answers_that_they_gave(method, request):
    """Users have such files, so these are never made again."""
    folder = request.path.parent / "format-1"
    answers = ts.load_model(folder / f"{method}.npz").predict(ts.sbm(80))
    assert_close(answers, np.load(folder / "answers.npz")[method], 1e-3)


@pytest.mark.filterwarnings("error")
def test_a_model_of_format_2_reads_its_tables_and_gives_the_answers_that_it_gave(request):
    """It has weights, a gap and a one-hot column. It is never made again either."""
    folder = request.path.parent / "format-2"
    model = ts.load_model(folder / "model.npz")
    answers = model.predict(model.read(folder / "edges.csv", folder / "nodes.csv"))
    assert_close(answers, np.load(folder / "answers.npy"), 1e-3)
