"""A saved model reads new files as it read training's, and says when the graph is another."""

import json

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import tsallis_sparse as ts
from tests.graphs import assert_close
from tsallis_sparse.saved.fingerprint import Fingerprint

pytestmark = pytest.mark.filterwarnings("error::tsallis_sparse._util.messages.DoubtWarning")


def tables(seed=0, ids=lambda nodes: 3 * nodes + 1):
    data, random = ts.sbm(200, seed=seed, feature_noise=1), np.random.default_rng(seed)
    upper = sp.triu(data.adjacency).tocoo()
    calls = random.integers(1, 20, upper.nnz)
    edges = pd.DataFrame({"day": 7, "caller": ids(upper.row), "callee": ids(upper.col)})
    nodes = pd.DataFrame(data.features.round(2), columns=[*"abcd"])
    nodes.insert(0, "who", ids(np.arange(200)))
    nodes["kind"] = np.array([*"wxyz"])[data.labels]
    nodes["country"] = random.choice(["DE", "FR", "NA"], 200)
    nodes.loc[[5, 9], "b"] = None
    return edges.assign(calls=calls).sample(frac=1, random_state=0), nodes


EDGES, NODES = tables()
ROLES = {"edge_columns": [2, 3], "id_column": 1, "label_column": 6, "edge_header": True}


@pytest.fixture
def files(tmp_path):
    def files(edges=EDGES, nodes=NODES, header=True):
        edges.to_csv(tmp_path / "e.csv", index=False, header=header)
        nodes.to_csv(tmp_path / "n.csv", index=False, header=header)
        return tmp_path / "e.csv", tmp_path / "n.csv"

    return files


@pytest.fixture
def trained(files, tmp_path):
    """The saved model, and training's probabilities by id."""

    def trained(method="shannon", paths=None, **options):
        options = ROLES | {"weight_column": 4, "feature_columns": ["2-5", 7]} | options
        data = ts.split(ts.load(*paths or files(), **options), "60%/20%")
        result = ts.fit(data, method, steps=40)
        result.model.save(tmp_path / "model.npz")
        return ts.load_model(tmp_path / "model.npz"), answers(data, result.probabilities)

    return trained


def answers(data, probabilities):
    return pd.DataFrame(probabilities, data.node_ids).sort_index()


def predicted(model, *paths, **options):
    data = model.read(*paths, **options)
    return answers(data, model.predict(data))


def assert_same(found, expected):
    assert list(found.index) == list(expected.index)
    assert_close(found.to_numpy(), expected.to_numpy(), 1e-3)


LAYOUTS = {
    "the same": lambda e, n: (e, n),
    "no labels": lambda e, n: (e, n.drop(columns="kind")),
    "new labels": lambda e, n: (e, n.assign(kind="?", split="soon")),
    "other columns": lambda e, n: (e.assign(weight=-1), n.assign(id=range(200), age=3, bio="hi")),
    "other orders": lambda e, n: (e.iloc[::-1, ::-1], n.iloc[::-1, ::-1]),
    "only what it uses": lambda e, n: (e.drop(columns="day"), n.drop(columns="kind")),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_reading_is_applied_with_no_option(trained, files, layout):
    model, expected = trained()
    assert_same(predicted(model, *files(*LAYOUTS[layout](EDGES, NODES))), expected)


@pytest.mark.parametrize("layout", ["the same", "no labels"])
def test_without_headers_it_goes_by_position(trained, files, layout):
    model, expected = trained(paths=files(header=False), edge_header=False)
    paths = files(*LAYOUTS[layout](EDGES, NODES), header=False)
    assert_same(predicted(model, *paths), expected)


def test_gaps_and_text_are_encoded_as_in_training(trained, files):
    model, _ = trained()
    nodes = NODES.assign(b=NODES.b.mask(NODES.b > 1.5), country=NODES.country.replace("DE", "FR"))
    data = model.read(*files(nodes=nodes))
    assert_close(data.features[:, 1], nodes.b.fillna(NODES.b.median()).to_numpy())
    np.testing.assert_array_equal(
        data.features[:, 4:], nodes[["country"]].to_numpy() == ["DE", "FR", "NA"]
    )
    with pytest.warns(UserWarning, match="such as 'Namibia', hold a value that training never saw"):
        model.read(*files(nodes=NODES.replace("NA", "Namibia")))


def test_a_dataset_from_load_may_lack_a_category_and_have_more_columns(trained, files):
    model, _ = trained()
    paths = files(nodes=NODES.replace("DE", "FR").assign(age=np.arange(200) % 50))
    loaded = ts.load(*paths, **ROLES, weight_column=4, feature_columns=["7-8", "2-5"])
    assert_close(model.predict(loaded), model.predict(model.read(*paths)))


@pytest.mark.parametrize("method", ["shannon", "belief"])
@pytest.mark.parametrize("ids", [lambda n: 3 * n + 1, lambda n: np.char.add("n", n.astype(str))])
def test_an_edge_list_alone_keeps_its_ids(trained, files, method, ids):
    paths = files(*tables(ids=ids))
    model, expected = trained(method, paths, feature_columns=[])
    assert_same(predicted(model, paths[0]), expected)


@pytest.mark.parametrize("header", ["", "who\n", "id\n", "Our nodes\n\nid\n"])
@pytest.mark.parametrize("ids", [lambda n: 3 * n + 1, lambda n: np.char.add("Jo ", n.astype(str))])
def test_a_table_of_ids_alone(trained, files, header, ids):
    edges, nodes = tables(ids=ids)
    paths = files(edges, nodes)
    model, expected = trained("shannon", paths, feature_columns=[])
    paths[1].write_text(header + nodes.who.to_csv(index=False, header=False))
    assert_same(predicted(model, *paths), expected)


def test_labels_that_training_would_ask_about_are_not_read(trained, files, tmp_path):
    paths = files(nodes=NODES.replace({"kind": {"w": "Red", "x": "red", "y": "NA"}}))
    model, expected = trained(paths=paths, keep_classes=["Red", "red", "NA"])
    assert model.class_names == ("NA", "Red", "red", "z")
    assert_same(predicted(model, *paths), expected)
    np.savez(tmp_path / "g.npz", edges=[[0, 1]] * 3, x=np.ones((4, 7)), y=[0, 1, 255, 1])
    assert model.read(tmp_path / "g.npz").num_nodes == 4


def test_nodes_that_training_dropped_come_back_only_if_asked(trained, files):
    paths = files(nodes=NODES[5:])
    model, _ = trained(paths=paths, feature_columns=[], absent_nodes="drop")
    with pytest.raises(ValueError, match=r"5 nodes are new.*--node-table.*--absent-nodes add"):
        model.read(paths[0])
    assert model.read(paths[0], absent_nodes="add").num_nodes == 200


def test_what_it_needs_and_lacks_is_refused_with_the_way_out(trained, files):
    model, expected = trained()
    with pytest.raises(ValueError, match="this graph has none; pass --node-table"):
        predicted(model, files()[0])
    with pytest.raises(ValueError, match="lacks or repeats: 'c', 'country'"):
        predicted(model, *files(nodes=NODES.drop(columns=["c", "country"])))
    paths = files(EDGES.drop(columns="day").rename(columns={"calls": "count"}))
    with pytest.raises(
        ValueError, match=r"the model needs them, so name them with --weight-column$"
    ):
        predicted(model, *paths)
    assert_same(predicted(model, *paths, weight_column="count"), expected)


@pytest.mark.parametrize(
    ("edges", "nodes", "doubt"),
    [
        (EDGES[["caller", "callee"]], NODES, "with edge weights, from column 'calls'"),
        (EDGES.assign(calls=EDGES.calls * 60), NODES, "the edge weights run from 60"),
        (EDGES.assign(calls=EDGES.calls / 60), NODES, "the edge weights run from 0.0167"),
        (EDGES, NODES.assign(c=NODES.c * 1000), "feature 'c' is far from its range"),
        (EDGES, NODES.assign(c=NODES.c / 1000), "feature 'c' is far from its range"),
        (EDGES, NODES.assign(c=NODES.c + 4), "feature 'c' is far from its range"),
    ],
)
def test_a_graph_that_it_was_not_trained_for_is_refused(trained, files, edges, nodes, doubt):
    model, _ = trained()
    with pytest.raises(ValueError, match=f"{doubt}.*or train again"):
        predicted(model, *files(edges, nodes))


@pytest.mark.parametrize(
    ("edges", "nodes", "doubt"),
    [
        (EDGES[:100], NODES, "has 1 neighbours on average"),
        (EDGES, NODES.assign(c=NODES.c / 8), "feature 'c' is far from its range"),
        (EDGES, NODES.assign(c=NODES.c.mask(NODES.who == 4, -999)), "'c' .* from -999"),
    ],
)
def test_what_a_long_tail_or_a_choice_of_nodes_could_explain_is_a_doubt(
    trained, files, edges, nodes, doubt
):
    model, _ = trained()
    with pytest.warns(UserWarning, match=doubt):
        predicted(model, *files(edges, nodes))


def test_weights_that_training_lacked_stay_out(trained, files):
    model, expected = trained(weight_column="none")
    paths = files(EDGES.rename(columns={"calls": "weight"}))
    assert_same(predicted(model, *paths), expected)
    assert_same(predicted(model, *paths, weight_column="weight"), expected)


def test_another_graph_with_the_same_ids(trained, files, command, tmp_path):
    model, _ = trained("belief")
    edges, nodes = tables(seed=1)
    paths = files(edges, nodes)
    with pytest.raises(ValueError, match=r"other edges and features .* pass --new-nodes"):
        predicted(model, *paths)
    graph = ["--graph", paths[0], "--node-table", paths[1], "--out", tmp_path / "out"]
    assert command("predict", tmp_path, *graph, "--new-nodes")[0] == 0
    found = pd.read_csv(tmp_path / "out/predictions.csv")
    assert np.mean(found.predicted == nodes.kind) > 0.95
    with pytest.raises(ValueError, match="these ids have other features"):
        predicted(model, *files(EDGES, nodes))


def test_ids_are_doubted_only_where_they_matter(trained, files):
    other, relinked = tables(seed=1), (tables(seed=1)[0], NODES)
    assert len(predicted(trained("shannon")[0], *files(*other))) == 200
    model = trained("belief")[0]
    assert len(predicted(model, *files(*relinked))) == 200  # Their features show who they are.
    model = trained("shannon", feature_columns=[])[0]
    with pytest.raises(ValueError, match=r"other edges than in training.*train again"):
        predicted(model, files(*other)[0])
    with pytest.raises(ValueError, match="100% of these nodes are new to it"):
        model.predict(model.read(files()[0]), new_nodes=True)


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("draw", ["normal", "lognormal", "poisson", "sparse"])
def test_a_new_sample_of_the_same_kind_is_no_doubt(seed, draw, recwarn):
    def graph(nodes, seed):
        random = np.random.default_rng(seed)
        if draw == "sparse":
            features = sp.random_array((nodes, 300), density=0.01, random_state=random)
        else:
            features = getattr(random, draw)(size=(nodes, 10))
        return ts.sbm(nodes, seed=seed).replace(features=features)

    fingerprint, other = Fingerprint.of(graph(300, seed)), graph(600, seed + 10)
    fingerprint.check_features(other.features, range(300), 300)
    assert not recwarn


def test_a_model_of_format_1_is_never_advised_to_drop_its_weights(trained, files, tmp_path):
    _, expected = trained(feature_columns=["a", "c"])
    arrays = dict(np.load(tmp_path / "model.npz"))
    tree = json.loads(arrays["tree"].tobytes())
    del tree["fields"]["reading"], tree["fields"]["fingerprint"]
    arrays |= {"format": 1, "tree": np.frombuffer(json.dumps(tree).encode(), np.uint8)}
    np.savez(tmp_path / "model.npz", **arrays)
    model, paths = ts.load_model(tmp_path / "model.npz"), files(EDGES.drop(columns="day"))
    with pytest.raises(ValueError, match=r"the value that it had in training$"):
        predicted(model, *paths)
    assert_same(predicted(model, *paths, weight_column="calls"), expected)


def test_no_standardize_is_recorded(files, command):
    edges, nodes = files(nodes=NODES.rename(columns={"who": "id", "kind": "label"}).iloc[:, :6])
    graph = ["--graph", edges, "--node-table", nodes, "--edge-columns", "caller,callee"]
    line = ["train", *graph, "--weight-column", "none", "--steps", 40, "--no-standardize", "--json"]
    assert json.loads(command(*line)[1])["standardize"] is False
