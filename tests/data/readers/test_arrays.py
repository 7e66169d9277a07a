"""`.npz` files, folders and other libraries' objects, and the limits on size."""

import gzip
import pickle
import tracemalloc
from types import SimpleNamespace

import jraph
import numpy as np
import pytest
import scipy.sparse as sp

import tsallis_sparse as ts
from tsallis_sparse._util import memory
from tsallis_sparse.data.readers import read_graph
from tsallis_sparse.data.readers.choices import Choices

pytestmark = pytest.mark.filterwarnings("error::tsallis_sparse._util.messages.DoubtWarning")
TRAIN, VAL, TEST = np.split(np.arange(48), [24, 32])
MASKS = [np.isin(np.arange(48), part) for part in (TRAIN, VAL, TEST)]


@pytest.fixture
def arrays(sample):
    nodes = sample.nodes.sort_values("id")
    x, y = nodes[["f1", "f2"]].to_numpy(), nodes.label.to_numpy()
    return {"edge_index": sample.edges.to_numpy().T, "x": x, "y": y}


@pytest.fixture(params=["npz", "object"])
def load(request, tmp_path):
    def load(**arrays):
        np.savez(tmp_path / "g.npz", **arrays)
        return ts.load(tmp_path / "g.npz" if request.param == "npz" else SimpleNamespace(**arrays))

    return load


def assert_has_the_split(data):
    np.testing.assert_array_equal([data.train_mask, data.val_mask, data.test_mask], MASKS)


@pytest.mark.parametrize(
    ("names", "parts"),
    [
        ("train_mask valid_mask test_mask", MASKS),
        ("train_masks val_masks test_masks", [np.stack([mask, ~mask]) for mask in MASKS]),
        ("train_mask val_mask test_mask", [np.stack([mask, ~mask], 1) for mask in MASKS]),
        ("train_idx val_idx test_idx", [TRAIN, VAL, TEST]),
        ("idx_train idx_val idx_test", [TRAIN, VAL, TEST]),
    ],
)
def test_splits(arrays, load, names, parts):
    assert_has_the_split(load(**arrays, **dict(zip(names.split(), parts, strict=True))))


def test_other_shapes_and_names(sample, arrays, load):
    y = arrays["y"]
    for labels in (y[:, None], y.astype(np.float32), y.astype(np.uint8), np.eye(3)[y]):
        sample.check(load(**arrays | {"y": labels}))
    sample.check(load(**arrays | {"edge_index": arrays["edge_index"].T}))
    sample.check(load(**arrays, weight=sample.weights), weighted=True)
    labels = load(**arrays | {"y": np.where(MASKS[1], np.nan, y)}).labels
    np.testing.assert_array_equal(labels, np.where(MASKS[1], -1, y))


def test_doubts(arrays, load):
    for change, doubt in [
        ({"year": arrays["y"]}, "not used: year"),
        ({"edge_weight": np.append(np.ones(118), [1e-50, 1e-60])}, "2 edges vanish"),
    ]:
        with pytest.warns(UserWarning, match=doubt):
            load(**arrays | change)


def test_refusals(arrays, load):
    for change, cause in [
        ({"y": arrays["y"] / 2}, "0.5 of node 1 is not a class"),
        ({"y": np.ones((48, 3))}, "a node has one class"),
        ({"test_mask": MASKS[2]}, "test_mask is part of a split without train_mask"),
        ({"edge_index": np.zeros((3, 5), int)}, r"edge_index must have shape .* not \(3, 5\)"),
        ({"train_idx": np.array([48])}, "train_idx must be one list of nodes"),
    ]:
        with pytest.raises(ValueError, match=cause):
            load(**arrays | change)


def test_marks_for_no_label_and_no_labels_at_all(arrays, tmp_path):
    np.savez(
        tmp_path / "g.npz", **arrays | {"y": np.where(MASKS[1], 255, arrays["y"]).astype("u1")}
    )
    np.testing.assert_array_equal(
        ts.load(tmp_path / "g.npz", unlabelled=[255]).labels < 0, MASKS[1]
    )
    assert "labels" not in read_graph(SimpleNamespace(**arrays | {"y": None}), None, Choices())


@pytest.fixture(params=["npz", "like PyG", "jraph"])
def source(request, arrays, tmp_path):
    if request.param == "npz":
        np.savez(tmp_path / "g.npz", **arrays)
        return tmp_path / "g.npz"
    if request.param == "like PyG":
        return SimpleNamespace(**arrays)
    nodes, sizes = {"x": arrays["x"], "y": arrays["y"]}, (np.array([48]), np.array([120]))
    return jraph.GraphsTuple(nodes, None, *arrays["edge_index"], None, *sizes)


@pytest.mark.parametrize("mark", [2, "2", 2.0, np.int64(2), [2], np.array([2, 7]), {2}])
def test_every_source_honours_unlabelled(source, arrays, mark):
    np.testing.assert_array_equal(ts.load(source, unlabelled=mark).labels < 0, arrays["y"] == 2)


def test_every_source_refuses_what_it_cannot_honour(source, sample):
    with pytest.raises(TypeError, match=r"no option 'unlabeled'; it has .*unlabelled"):
        ts.load(source, unlabeled=2)
    for name, value in (
        ("weight_column", "none"),
        ("edge_header", False),
        ("node_table", __file__),
    ):
        with pytest.raises(ValueError, match=f"only for edge lists; leave out {name}"):
            ts.load(source, **{name: value})
    sample.check(ts.load(source, weight_column=None))


def test_padding_is_left_out_and_a_batch_is_not(sample, arrays):
    nodes = {"features": arrays["x"], "labels": arrays["y"]}
    sizes = np.array([48]), np.array([120])
    graph = jraph.GraphsTuple(nodes, sample.weights, *arrays["edge_index"], None, *sizes)
    for padding in ((64, 128, 2), (49, 120, 4)):
        sample.check(ts.load(jraph.pad_with_graphs(graph, *padding)), weighted=True)
    assert ts.load(jraph.batch_np([graph, graph])).num_nodes == 96


def test_pyg(sample, arrays):
    torch, pyg = pytest.importorskip("torch"), pytest.importorskip("torch_geometric")
    tensors = {name: torch.tensor(array) for name, array in arrays.items()}
    x = tensors["x"].bfloat16()
    sample.check(ts.load(pyg.data.Data(**tensors | {"x": x})), features=x.float())
    data = pyg.data.Data(**tensors, edge_weight=torch.tensor(sample.weights))
    sample.check(ts.load(pyg.transforms.ToSparseTensor()(data)), weighted=True)


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_a_planetoid_folder_of_one_s_own(sample, arrays, tmp_path, protocol):
    x, y, (senders, receivers) = (
        sp.csr_matrix(arrays["x"]),
        np.eye(3)[arrays["y"]],
        arrays["edge_index"],
    )
    graph = {node: list(receivers[senders == node]) for node in range(48)}
    parts = {
        "y": y[:24],
        "allx": x[:32],
        "ally": y[:32],
        "tx": x[32:],
        "ty": y[32:],
        "graph": graph,
    }
    for name, part in parts.items():
        (tmp_path / f"ind.mine.{name}").write_bytes(pickle.dumps(part, protocol))
    np.savetxt(tmp_path / "ind.mine.test.index", TEST, "%d")
    data = ts.load(tmp_path)
    data.features = data.features.toarray()
    sample.check(data)
    assert_has_the_split(data)
    np.testing.assert_array_equal(ts.load(tmp_path, unlabelled=2).labels < 0, arrays["y"] == 2)


def test_an_ogb_folder(sample, arrays, tmp_path):
    def save(name, array, form="%d"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        np.savetxt(tmp_path / f"{name}.csv.gz", array, form, ",")

    save("raw/edge", arrays["edge_index"].T)
    save("raw/node-feat", arrays["x"], "%f")
    save("raw/node-label", arrays["y"])
    save("raw/num-node-list", [48])
    save("raw/num-edge-list", [120])
    for name, part in (("train", TRAIN), ("valid", VAL), ("test", TEST)):
        save(f"split/time/{name}", part)
    for folder in (tmp_path, tmp_path / "raw"):
        sample.check(data := ts.load(folder))
        assert_has_the_split(data)
    save("raw/node_year", arrays["y"])
    sample.check(ts.load(tmp_path))
    save("raw/node-age", arrays["y"])
    with pytest.warns(UserWarning, match="not used: node-age"):
        ts.load(tmp_path)
    save("raw/edge", arrays["edge_index"].T[:100])
    with pytest.raises(ValueError, match=r"edge.csv.gz has 100 rows, and num-edge-list says 120"):
        ts.load(tmp_path)


def test_small_files_that_would_fill_the_memory(tmp_path, command):
    def npz(name, **arrays):
        np.savez_compressed(tmp_path / name, **{"edges": [[0, 1]], "labels": [0, 1]} | arrays)

    npz("edges.npz", edges=np.zeros((5_000_000, 2), np.int8))
    npz("columns.npz", attr_shape=[2, 10**9], attr_indptr=[0, 0, 0], attr_indices=[], attr_data=[])
    (tmp_path / "edges.csv.gz").write_bytes(gzip.compress(b"0,1\n" * 1_000_000) * 750)
    (tmp_path / "ragged.csv").write_text("0," * 20_000 + "1\n" + "0,1\n" * 20_000)
    for path in tmp_path.iterdir():
        tracemalloc.start()
        status, _, err = command("inspect", "--graph", path)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert (status, path.name in err, "limit" in err, peak < 2e8) == (2, True, True, True)


def test_files_past_the_memory(arrays, tmp_path, monkeypatch):
    np.savez(tmp_path / "g.npz", **arrays)
    np.savetxt(tmp_path / "g.txt", arrays["edge_index"].T, "%d")
    monkeypatch.setattr(memory, "available_bytes", lambda: 5000)
    for name in ("g.npz", "g.txt"):
        with pytest.raises(ValueError, match=f"{name}: .* MB of memory"):
            read_graph(tmp_path / name, None, Choices())


@pytest.mark.parametrize(
    ("wrong", "cause"),
    [
        ({"y": np.arange(9)}, "9 classes for 9 nodes"),
        ({"y": np.arange(9) % 2 - 100}, "--unlabelled=-100"),
        ({"edges": [[1, 1], [2, 2], [3, 3]]}, "only self loops"),
        ({"weight": 1.0}, "weight"),
        ({"class_names": "abc"}, "out of range"),
        ({"train_mask": np.zeros((9, 0), bool)}, "train_mask is empty"),
    ],
)
def test_arrays_that_cannot_be_right_are_refused(tmp_path, wrong, cause):
    right = {"edges": [[0, 1], [1, 2], [2, 3]], "y": np.arange(9) % 2}
    np.savez(tmp_path / "g.npz", **right | wrong)
    with pytest.raises(ValueError, match=cause):
        ts.load(tmp_path / "g.npz")


def test_a_named_class_can_mean_no_label(tmp_path):
    arrays = {"edges": [[0, 1]] * 3, "y": np.arange(30) % 3, "class_names": ["a", "b", "unknown"]}
    np.savez(tmp_path / "g.npz", **arrays)
    assert list(ts.load(tmp_path / "g.npz", unlabelled=["unknown"]).labels[:3]) == [0, 1, -1]
