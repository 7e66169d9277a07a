import csv
import http.server
import json
import pickle
import shutil
import threading
from functools import partial
from types import SimpleNamespace

import jraph
import numpy as np
import pytest
import scipy.sparse as sp
from scipy.stats import mannwhitneyu

import tsallis_sparse as ts
from tsallis_sparse.study.outputs import rank_suspects

COUNTS = {
    "planetoid/cora": (2708, 5278, 1433, 7, {"duplicates": 302}),
    "planetoid/citeseer": (
        3327,
        4552,
        3703,
        6,
        {"self_loops": 124, "isolated_nodes": 48, "unlabelled_nodes": 15},
    ),
    "npz/cora.npz": (2708, 5278, 1433, 7, {"split": {"train": 271, "val": 271, "test": 2166}}),
    "npz/tolokers.npz": (11758, 519000, 10, 2, {}),
    "npz/chameleon_filtered.npz": (890, 8854, 2325, 5, {}),
    "npz/texas.npz": (183, 279, 1703, 5, {}),
    "lastfm_asia/lastfm_asia_edges.csv": (7624, 27806, 0, 18, {}),
}


@pytest.mark.parametrize("name", COUNTS)
def test_public_graphs_load_and_train(public_data, command, name, tmp_path):
    flags = ["--graph", public_data / name, "--json"]
    if name.endswith("csv"):
        flags += ["--node-table", public_data / name.replace("edges", "target")]
    facts, (*counts, more) = json.loads(command("inspect", *flags)[1]), COUNTS[name]
    assert [facts[key] for key in ("nodes", "edges", "features", "classes")] == counts
    assert {key: facts[key] for key in more} == more
    training = ["--steps", 60, "--method", "shannon", "--split", "50%/0", "--standardize"]
    record = json.loads(command("train", *training, *flags, "--out", tmp_path)[1])
    assert record["preset"] == "noisygl"
    with (tmp_path / "classes.csv").open() as file:
        recalls = [float(row["recall"]) for row in csv.DictReader(file) if row["recall"]]
    assert sum(recalls) > 1.02  # A constant prediction's add up to 1.


@pytest.mark.parametrize(("name", "published"), [("cora", 0.815), ("citeseer", 0.703)])
def test_kipf_and_welling_s_table(public_data, name, published):
    data = ts.load(public_data / "planetoid" / name)
    fits = [ts.fit(data, "shannon", preset="kipf", seed=seed) for seed in range(20)]
    assert np.mean([fit.test_accuracy for fit in fits]) == pytest.approx(published, abs=0.01)


def test_suspect_labels_on_cora(public_data):
    data = ts.corrupt(ts.load(public_data / "planetoid/cora"), 0.3, "uniform")
    nodes, suspicion, _ = rank_suspects(data, ts.fit(data, "refined"))
    flipped = (data.labels != data.clean_labels)[nodes]
    wins = mannwhitneyu(suspicion[flipped], suspicion[~flipped]).statistic
    assert wins / (flipped.sum() * (~flipped).sum()) > 0.85  # The AUROC.


def test_seeded_splits_and_label_budgets(public_data):
    load = partial(ts.load, public_data / "npz/cora.npz")
    assert (load(seed=1).train_mask != load().train_mask).any()
    np.testing.assert_array_equal(load(seed=1).train_mask, load(seed=1).train_mask)
    public = ts.load(public_data / "planetoid/cora")
    for count in (50, 300):
        data = ts.load(public_data / "planetoid/cora", train_count=count)
        assert data.train_mask.sum() == count
        assert not (data.train_mask & (public.val_mask | public.test_mask)).any()


@pytest.fixture
def server(public_data, tmp_path, monkeypatch):
    served = shutil.copytree(
        public_data / "planetoid/cora", tmp_path / "served", copy_function=shutil.copyfile
    )
    handler = partial(http.server.SimpleHTTPRequestHandler, directory=served)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as running:
        threading.Thread(target=running.serve_forever, daemon=True).start()
        monkeypatch.setenv(
            "TSALLIS_SPARSE_PLANETOID_URL", f"http://127.0.0.1:{running.server_port}"
        )
        monkeypatch.setenv("TSALLIS_SPARSE_CACHE", str(tmp_path / "cache"))
        yield served, running
        running.shutdown()


def test_a_name_is_downloaded_once_and_offline_says_what_to_put_where(server):
    assert ts.load("cora").num_nodes == 2708
    server[1].shutdown()
    server[1].server_close()
    assert ts.load("Cora").num_nodes == 2708
    with pytest.raises(ValueError, match=r"put ind.pubmed.y, .*test.index from .* into .*pubmed"):
        ts.load("pubmed")


def test_a_download_is_checked(server):
    (server[0] / "ind.cora.ty").write_bytes(b"something else")
    with pytest.raises(ValueError, match=r"ind.cora.ty \(its hash is wrong\)"):
        ts.load("cora")


def test_a_pickle_runs_nothing(tmp_path):
    class Touch:
        def __reduce__(self):
            return open, (str(tmp_path / "touched"), "w")

    for part in ("graph", "y"):
        (tmp_path / f"ind.mine.{part}").write_bytes(pickle.dumps(Touch()))
    with pytest.raises(ValueError, match="open, which is not admitted"):
        ts.load(tmp_path)
    assert not (tmp_path / "touched").exists()


def test_the_dotted_npz_spelling_with_pickled_metadata(tmp_path):
    matrix, arrays = sp.csr_array(np.eye(3, k=1)), {}
    for name in ("adj", "attr"):
        arrays |= {
            f"{name}_matrix.{k}": getattr(matrix, k) for k in ("data", "indices", "indptr", "shape")
        }
    np.savez(tmp_path / "g.npz", labels=[0, 1, 0], class_names=np.array([{}, {}]), **arrays)
    data = ts.load(tmp_path / "g.npz")
    assert (data.adjacency.nnz, data.features.nnz, data.class_names) == (4, 2, ("0", "1"))


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"x": [1]}, "holds no graph"),
        ({"edges": [[0, 1]]}, "node_labels"),
        ({"edges": [[0, 2]], "node_labels": [0, 1]}, "node id 2 is out of range"),
        ({"edges": np.array([None]), "node_labels": [0, 1]}, "allow_pickle"),
        ({"edges": [[0, 1]], "node_labels": [0, -3]}, "label -3"),
    ],
)
def test_bad_npz(tmp_path, arrays, cause):
    np.savez(tmp_path / "g.npz", **arrays)
    with pytest.raises(ValueError, match=f"g.npz: .*{cause}"):
        ts.load(tmp_path / "g.npz")


@pytest.mark.parametrize("library", ["jraph", "like PyG", "PyG"])
def test_graphs_from_other_libraries(library):
    x, y, ends = np.eye(3, dtype=np.float32), np.array([0, 1, 1]), np.array([[0, 1], [1, 2]])
    weights, train = np.array([2.0, 3.0]), np.array([True, True, False])
    parts = {
        "x": x,
        "y": y[:, None],
        "edge_index": ends,
        "edge_weight": weights,
        "train_mask": train,
    }
    graph = SimpleNamespace(**parts)
    if library == "jraph":
        nodes = {"features": x, "labels": y, "train_mask": train}
        graph = jraph.GraphsTuple(nodes, weights, *ends, None, np.array([3]), np.array([2]))
    elif library == "PyG":
        torch, pyg = pytest.importorskip("torch"), pytest.importorskip("torch_geometric")
        graph = pyg.data.Data(**{name: torch.tensor(value) for name, value in parts.items()})
    data = ts.load(graph)
    assert data.adjacency.toarray().tolist() == [[0, 2, 0], [2, 0, 3], [0, 3, 0]]
    assert (data.labels.tolist(), data.test_mask.tolist()) == ([0, 1, 1], [False, False, True])
    np.testing.assert_array_equal(data.features, x)
