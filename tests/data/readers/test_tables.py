"""Tables as real tools write them. A warning that a test does not expect fails it."""

import csv
import json
import re
import shlex

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.io

import tsallis_sparse as ts
from tsallis_sparse.data.readers import read_graph
from tsallis_sparse.data.readers.choices import Choices
from tsallis_sparse.data.readers.labels import read_labels
from tsallis_sparse.data.readers.tables import read_matrix

pytestmark = pytest.mark.filterwarnings("error::tsallis_sparse._util.messages.DoubtWarning")
TREES = np.array(["elm", "fir", "oak"])
PARTS = np.repeat(["train", "val", "test"], [24, 8, 16])


def plain(table, **options):
    return table.to_csv(index=False, **options)


def bare(table, sep=" "):
    return table.to_csv(index=False, header=False, sep=sep)


def r_table(table, quoting=csv.QUOTE_NONNUMERIC):
    table = table.set_axis([str(row + 1) for row in range(len(table))])
    return table.to_csv(sep=" ", index_label=False, quoting=quoting)


def advised(paths, cause):
    """The graph as it is read with the flag that its refusal ends with."""
    with pytest.raises(ValueError, match=cause) as refusal:
        ts.load(*paths)
    flag, value = shlex.split(str(refusal.value).rpartition("; pass ")[2])
    return ts.load(*paths, **{flag[2:].replace("-", "_"): {"no": False}.get(value, value)})


@pytest.fixture
def files(sample, tmp_path):
    def files(edges=sample.edges, nodes=sample.nodes, name="edges.txt"):
        paths = tmp_path / name, tmp_path / "nodes.txt"
        for path, table in zip(paths, (edges, nodes), strict=True):
            path.write_text(table if isinstance(table, str) else plain(table), "utf-8", newline="")
        return paths

    return files


EDGE_LISTS = {
    "pandas' index": lambda e: e.to_csv(),
    "pandas' index, saved twice": lambda e: e.reset_index(names="Unnamed: 0").to_csv(),
    "pandas' index, no names": lambda e: e.set_axis([0, 1], axis=1).to_csv(),
    "pandas' index, no header": lambda e: e.to_csv(header=False),
    "R's write.csv": lambda e: e.set_axis(["V1", "V2"], axis=1).to_csv(quoting=csv.QUOTE_ALL),
    "R's write.table": r_table,
    "R's write.table, unquoted": lambda e: r_table(e.set_axis([*"pq"], axis=1), csv.QUOTE_NONE),
    "Gephi": lambda e: e.assign(Type="Undirected", Id=range(120), Label=""),
    "an id first": lambda e: e.reset_index(names="id"),
    "id as an endpoint": lambda e: e.set_axis(["id", "friend"], axis=1).assign(how="met"),
    "triples": lambda e: bare(e.assign(kind="cites")[["source", "kind", "target"]], "\t"),
    "KONECT": lambda e: "% sym unweighted\n% 120 48 48\n" + bare(e).replace("\n", " \n"),
    "SNAP": lambda e: "# Undirected graph: a.txt\n# FromNodeId\tToNodeId\n" + bare(e, "\t"),
    "STRING": lambda e: "#node1\tnode2\n" + bare(e, "\t"),
    "floats": lambda e: e.astype(float),
    "NumPy's savetxt": lambda e: "".join(f"{a:.18e} {b:.18e}\n" for a, b in e.to_numpy()),
    "NetworkX": lambda e: "\n".join(nx.generate_edgelist(nx.from_pandas_edgelist(e))),
    "messages": lambda e: e.assign(text='so "good", yes\n#ml, too\n\n% a, b\nbye, all'),
}


@pytest.mark.parametrize("tool", EDGE_LISTS)
def test_edge_lists(sample, files, tool):
    sample.check(ts.load(*files(EDGE_LISTS[tool](sample.edges))))


NODE_TABLES = {
    "pandas' index": lambda n: n.to_csv(),
    "pandas' index as the id": lambda n: n.set_index("id").rename_axis(None).to_csv(),
    "pandas' default names": lambda n: n.set_axis(range(4), axis=1),
    "R's write.table": r_table,
    "R's row names as the id": lambda n: n.set_index("id").to_csv(sep="\t", index_label=False),
    "y last": lambda n: n[["id", "f1", "f2"]].assign(y=n.label),
    "any name last": lambda n: n[["id", "f1", "f2"]].assign(tree=n.label),
    "no header, label last": lambda n: bare(n[["id", "f1", "f2", "label"]]),
    "pandas' index, no header": lambda n: n.to_csv(header=False),
    "id last": lambda n: n[["label", "f1", "f2", "id"]],
    "MUSAE GitHub": lambda n: n.assign(label="user" + n.id.astype(str), ml_target=n.label).rename(
        columns={"label": "name"}
    ),
    "MUSAE Twitch": lambda n: n.assign(id=n.id + 7000, new_id=n.id),
    "mixed spellings": lambda n: n.assign(label=n.label.astype(str) + ["", ".0"] * 24),
    "pasted twice": lambda n: plain(n[:20]) + plain(n[20:]),
    "a row of group names": lambda n: "Who,,Measures,\n" + plain(n),
    "a minus sign": lambda n: plain(n).replace("-", "\N{MINUS SIGN}"),
    "float ids": lambda n: n.astype({"id": float}),
    "float labels": lambda n: n.astype({"label": float}),
    "one-hot": lambda n: pd.get_dummies(n, columns=["label"]),
    "one-hot first": lambda n: (
        n[["id"]].join(pd.get_dummies(n.label, "y", dtype=int)).join(n.iloc[:, 2:])
    ),
}


@pytest.mark.parametrize("tool", NODE_TABLES)
def test_node_tables(sample, files, tool):
    sample.check(ts.load(*files(nodes=NODE_TABLES[tool](sample.nodes))))


def test_other_formats_with_weights(sample, files, tmp_path):
    graph = nx.from_pandas_edgelist(
        sample.edges.assign(weight=sample.weights, a="x, y"), edge_attr=True
    )
    sample.check(ts.load(*files("\n".join(nx.generate_edgelist(graph)))), weighted=True)
    graph.add_nodes_from(range(48))
    scipy.io.mmwrite(tmp_path / "g.mtx", nx.to_scipy_sparse_array(graph, range(48)))
    data = ts.load(tmp_path / "g.mtx", files(nodes=sample.nodes.assign(id=sample.nodes.id + 1))[1])
    sample.check(data, weighted=True, ids=lambda node: int(node) - 1)


def test_adjacency_lists(sample, files):
    lines = list(nx.generate_adjlist(nx.from_pandas_edgelist(sample.edges)))
    sif = [re.sub(" ", " pp ", line, count=1).replace(" ", "\t") for line in lines]
    for suffix, text in (("adjlist", "#-c\n# GMT\n" + "\n".join(lines)), ("sif", "\n".join(sif))):
        sample.check(ts.load(*files(text, name=f"g.{suffix}")))
        with pytest.raises(ValueError, match=r"adjacency list.*\.adjlist"):
            ts.load(*files(text), weight_column="none")


def test_linqs_with_long_rows(sample, files):
    words = np.random.default_rng(0).integers(2, size=(48, 40))
    table = pd.DataFrame(words).assign(tree=TREES[sample.nodes.label]).set_axis(sample.nodes.id)
    paths = files(nodes=table.to_csv(sep="\t", header=False))
    sample.check(ts.load(*paths), features=words)
    sample.check(ts.load(*paths, feature_columns=["3-41"]), features=words[:, 1:])
    paths = files(nodes=table.assign(tree=table.index % 3).to_csv(header=False))
    sample.check(advised(paths, "any of columns 42, 2"), features=words)
    rows = "".join(
        f"{node},{label}{',0.12345678901234567890' * 7000}\n" for node, label in ("ax", "by")
    )
    assert ts.load(*files("a,b\n", rows)).features.shape == (2, 7000)


def test_a_coordinate_is_no_label_and_truth_values_are_features(sample, files):
    nodes = sample.nodes[["id"]].assign(tree=sample.nodes.label, x=sample.nodes.id % 4)
    nodes = nodes.assign(y=nodes.id % 5, mature=nodes.id > 9)
    data = ts.load(*files(nodes=nodes))
    sample.check(data, features=nodes[["x", "y", "mature"]])
    assert data.feature_names == ("x", "y", "mature")


@pytest.mark.parametrize(
    "split",
    [
        {f"{part}_mask": (part == PARTS).astype(int) for part in PARTS},
        {f"is_{part}": part == PARTS for part in PARTS},
        {f"{part}_mask_{k}": (part == PARTS) ^ k for part in PARTS for k in (0, 1)},
        {"set": np.char.replace(PARTS, "val", "dev")},
    ],
)
def test_splits(sample, files, split):
    paths = files(nodes=sample.nodes.assign(**split)[["id", *split, "label", "f1", "f2"]])
    sample.check(data := ts.load(*paths))
    for part in ("train", "val", "test"):
        np.testing.assert_array_equal(getattr(data, f"{part}_mask"), part == PARTS)
    sample.check(data := ts.load(*paths, split_column="none"))
    assert data.train_mask.sum() == 5


def test_hashtags_are_ids_and_a_row_commented_out_is_not(sample, files):
    def tagged(ids):
        return ids.map(lambda node: f"#t{node}" if node % 4 == 0 else f"u{node}")

    data = ts.load(*files(tagged(sample.edges), sample.nodes.assign(id=tagged(sample.nodes.id))))
    sample.check(data, ids=lambda node: int(node.lstrip("#tu")))
    sample.check(ts.load(*files(plain(sample.edges) + "#0,1\n")))
    with pytest.raises(ValueError, match="'#jax,2' may be rows or comments"):
        ts.load(*files(plain(sample.edges) + "#ml,1\n#jax,2\n"))


def test_a_header_of_numbers(sample, files):
    paths = files(sample.edges.set_axis([0, 1], axis=1))
    sample.check(ts.load(*paths, edge_header=True))
    assert advised(paths, "0,1, may be an edge or pandas' header").adjacency.nnz == 242
    assert ts.load(*files(paths[0].read_text() + "1,0\n")).adjacency.nnz == 242


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda n: n.assign(old_id=range(48)), "ids in each of columns 'id', 'old_id'"),
        (lambda n: n.rename(columns={"id": "who"}).to_csv(), "ids in each of columns 'who', 1"),
        (lambda n: n.assign(label=TREES[n.label], code=n.label), "follow from column 'code'"),
        (lambda n: n.assign(test_mask=np.arange(48) % 2), "no column says train"),
    ],
)
def test_the_advice_for_a_toss_up_works(sample, files, change, cause):
    sample.check(advised(files(nodes=change(sample.nodes)), cause))


@pytest.mark.parametrize(("count", "doubt"), [(30, "30 classes for 48 nodes"), (1, "1 classes")])
def test_an_odd_number_of_classes_needs_a_column_that_is_named(sample, files, count, doubt):
    with pytest.warns(UserWarning, match=doubt):
        ts.load(*files(nodes=sample.nodes.assign(label=sample.nodes.id % count)))
    with pytest.raises(ValueError, match=r"21 classes .* pass --label-column age"):
        ts.load(*files(nodes=sample.nodes[["id"]].assign(age=sample.nodes.id % 21)))


def test_times_are_no_weights(sample, files):
    sample.check(advised(files(bare(sample.edges.assign(time=1_700_000_000))), "may hold times"))


def test_one_refusal_ends_with_every_flag(sample, files, command):
    edges = pd.concat([sample.edges, pd.DataFrame({"source": [90, 3], "target": [91, 92]})])
    nodes = sample.nodes.assign(**{"split": 7, "a b": ["tall", *range(47)], "c": 1})
    edges, nodes = files(edges.assign(year=2020), nodes.assign(d=[None, *range(47)]))
    inspect = ("inspect", "--json", "--graph", edges, "--node-table", nodes)
    status, _, err = command(*inspect)
    assert status == 2
    assert "3 such ids, in 2 of 122 edges" in err
    facts = json.loads(command(*inspect, *shlex.split(err.rpartition("; pass ")[2]))[1])
    assert [facts[key] for key in ("nodes", "edges", "features", "classes")] == [48, 120, 4, 3]


def test_absent_nodes_can_be_added(sample, files):
    data = ts.load(*files(plain(sample.edges) + "90,3\n"), absent_nodes="add")
    assert (data.node_ids[48:].tolist(), data.labels[48], data.adjacency.nnz) == (["90"], -1, 242)
    assert data.features[48].tolist() == [0, 0]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda e, n: (e, n[["id", "f1", "f2"]]), "no column has few values"),
        (lambda e, n: (e, n.assign(label=n.id + 100)), "no column has few values"),
        (lambda e, n: (e, n[["id", "f1"]].assign(a=n.id % 2, b=n.label)), "any of .*'a', 'b'"),
        (lambda e, n: (e, n[["id"]].assign(y_a=n.id % 2, y_b=1)), "a node has one class"),
        (lambda e, n: (e, n.assign(f1="[0.5, 0.25]")), "packs many numbers"),
        (lambda e, n: (e, plain(n.assign(f1="1," * 70_000 + "0"), sep="\t")), r"\.\.\.' .* packs"),
        (lambda e, n: (e, bare(n.assign(label=n.label.mask(n.id == 5)))), "write an empty cell"),
        (lambda e, n: (e, n.assign(id=n.id.replace(5, 99)).to_csv()), "'5' .* not a node"),
        (lambda e, n: (e, n.drop(columns="id")), "no column holds the ids"),
        (lambda e, n: (e, bare(n[["label"]])), "add a column of ids"),
        (lambda e, n: (e, n[["label"]].assign(label=TREES[n.label])), "add a column of ids"),
        (lambda e, n: (e, n.drop(columns="id").assign(f1=n.id / 7)), "add a column of ids"),
        (lambda e, n: (e, n[["id"]]), "no column is left for the labels"),
        (lambda e, n: (e[["source"]], n), "it has one column"),
        (lambda e, n: (plain(pd.concat([e] * 3)) + '"1,2\n3,4\n', n), "line 362: a quote"),
        (lambda e, n: (plain(pd.concat([e] * 3)) + '"1,2\n3,"4"\n', n), "line 362: a quote"),
        (lambda e, n: (plain(pd.concat([e] * 3)) + "1;2\n", n), "line 362: .* by semicolons"),
        (lambda e, n: (plain(pd.concat([e] * 3)) + "1,2,3,4,5\n", n), "line 362: more than 2"),
        (lambda e, n: (plain(e.assign(text="a\nb")) + "1,99,c\n", n), "line 242: '99'"),
        (lambda e, n: (e + 1, n), "'48' .* number and spell the ids alike"),
        (lambda e, n: ("n" + e.astype(str), n), "number and spell the ids alike"),
        (lambda e, n: (bare(e.T), n), "an edge_index"),
        (lambda e, n: (bare(pd.DataFrame(np.eye(48))), n), "an adjacency matrix"),
        (lambda e, n: (pd.DataFrame(np.eye(48)).to_csv(), n), "an adjacency matrix"),
        (lambda e, n: ("\n".join(nx.generate_graphml(nx.path_graph(3))), n), "GraphML.*edgelist"),
        (lambda e, n: ("\n".join(nx.generate_gml(nx.path_graph(3))), n), "this is GML"),
        (lambda e, n: (e, n, "g.tar.gz"), "an archive; unpack it"),
        (lambda e, n: (e, n, "g.xlsx"), "a workbook"),
    ],
)
def test_what_cannot_be_right_is_refused(sample, files, change, cause):
    with pytest.raises(ValueError, match=cause):
        ts.load(*files(*change(sample.edges, sample.nodes)))


def test_a_class_for_every_node_is_refused_even_if_chosen(sample, files):
    with pytest.raises(ValueError, match="48 classes for 48 nodes"):
        ts.load(*files(nodes=sample.nodes.assign(f1=range(48))), label_column="f1")


def test_a_table_without_labels(sample, files):
    for nodes in (sample.nodes, sample.nodes.drop(columns="label")):
        parts = read_graph(*files(nodes=nodes), Choices(label_column="none"))
        assert ("labels" in parts, parts["feature_names"]) == (False, ["f1", "f2"])


@pytest.mark.parametrize(
    "text",
    ["id,label\n2,b\n0,a\n3,?\n", "2 b\n0 a\n", ",label,id,p\n0,b,2.0,1\n1,a,0.0,1\n2,,1.0,1\n"],
)
def test_a_table_of_labels(files, text):
    labels = read_labels(files(text)[0], np.arange(4), ["a", "b"], ["?"])
    assert (labels.tolist(), labels.dtype) == ([0, -1, 1, -1], np.int32)


@pytest.mark.parametrize(
    ("row", "cause"), [("z,a", "not a node"), ("y,c", "not a class"), ("x,b", "a repeated id")]
)
def test_a_bad_table_of_labels(files, row, cause):
    with pytest.raises(ValueError, match=f"line 3: .* is {cause}"):
        read_labels(files(f"id,label\nx,a\n{row}\n")[0], np.array(["x", "y"], object), ["a", "b"])


def test_endpoints_are_not_taken_from_a_column_of_ratings(sample, files):
    edges = sample.edges.set_axis(["user1", "user2"], axis=1)
    edges.insert(0, "rating", np.arange(120) % 4 + 1)
    sample.check(ts.load(*files(edges), weight_column="none"))
    with pytest.raises(ValueError, match="pass --edge-columns who,whom"):
        ts.load(*files(edges.set_axis(["rating", "who", "whom"], axis=1)), weight_column="none")


@pytest.mark.parametrize(
    ("first", "last"),
    [("rooms", "outcome"), ("label", "class"), ("noisy_label", "true_label"), ("age", "page_type")],
)
def test_a_second_column_that_could_be_the_labels_is_named(sample, files, first, last):
    nodes = sample.nodes.rename(columns={"label": first}).assign(**{last: np.arange(48) % 4})
    with pytest.raises(ValueError, match=f"any of columns '{first}', '{last}'"):
        ts.load(*files(nodes=nodes))


def test_dummies_of_any_name_are_one_hot_labels(sample, files):
    nodes = pd.get_dummies(sample.nodes.rename(columns={"label": "genre"}), columns=["genre"])
    sample.check(ts.load(*files(nodes=nodes)))


@pytest.mark.parametrize("name", ["{}Mask", "in_{}"])
def test_masks_and_row_numbers_of_other_spellings_are_no_features(sample, files, name):
    nodes = sample.nodes.assign(**{name.format(part): part == PARTS for part in set(PARTS)})
    nodes.insert(0, "X", range(1, 49))
    sample.check(data := ts.load(*files(nodes=nodes)))
    assert data.train_mask.sum() == 24


@pytest.mark.parametrize("label", [None, ""])
def test_predicting_needs_no_labels_and_spares_a_training_folder(sample, files, command, label):
    nodes = sample.nodes.assign(f1=np.arange(48) % 2)
    edges, table = files(nodes=nodes)
    graph, out = ["--graph", edges, "--node-table", table], edges.parent
    assert (
        command("train", *graph, "--method=learned-q", "--steps=2", "--out", out / "model")[0] == 0
    )
    files(nodes=nodes.drop(columns="label") if label is None else nodes.assign(label=label))
    assert command("predict", out / "model", *graph, "--out", out / "model")[0] == 2
    assert command("predict", out / "model", *graph, "--out", out / "new")[0] == 0
    old, new = (pd.read_csv(out / name / "predictions.csv") for name in ("model", "new"))
    assert list(old.confidence) == list(new.confidence)


@pytest.mark.parametrize("ends", [["user", "item"], ["item", "user"]])
def test_the_advice_for_a_bipartite_graph_works(sample, files, command, ends):
    edges = pd.DataFrame(
        {"user": sample.edges.source, "item": "p" + sample.edges.target.astype(str)}
    )
    edges, nodes = files(edges[ends])
    inspect = ("inspect", "--json", "--graph", edges, "--node-table", nodes, "--edge-header", "yes")
    status, _, err = command(*inspect)
    assert (status, err.strip().rpartition("; pass ")[2]) == (2, "--absent-nodes add")
    assert "no edge is left" not in err
    assert json.loads(command(*inspect, "--absent-nodes", "add")[1])["edges"] == 120


def test_a_choice_must_be_of_its_kind(sample, files):
    sample.check(ts.load(*files(), feature_columns="f1,f2", edge_columns=np.array([1, 2])))
    with pytest.raises(ValueError, match="edge_header must be True or False"):
        ts.load(*files(), edge_header="no")


@pytest.mark.parametrize("gap", ["", "NA", "nan", "#N/A", "?"])
def test_a_gap_is_filled_with_the_median(sample, files, caplog, gap):
    given = sample.nodes.f2.mask(sample.nodes.index.isin([4, 9]))
    data = ts.load(*files(nodes=plain(sample.nodes.assign(f2=given), na_rep=gap)))
    sample.check(data, features=sample.nodes[["f1"]].assign(f2=given.fillna(np.nanmedian(given))))
    assert "2 gaps in column 'f2' filled with the column's median, from line 6" in caplog.text


def test_many_gaps_are_a_doubt_and_a_footnote_or_an_empty_column_is_refused(sample, files):
    with pytest.warns(UserWarning, match="50% of column 'f1' is gaps"):
        ts.load(*files(nodes=sample.nodes.assign(f1=sample.nodes.f1[::2])))
    with pytest.raises(ValueError, match=r"line 50: 'Source: our survey' .* a footnote"):
        ts.load(*files(nodes=plain(sample.nodes) + "Source: our survey,,,\n"))
    with pytest.raises(ValueError, match="column 'f1' holds no number"):
        ts.load(*files(nodes=sample.nodes.assign(f1="NA")), feature_columns=["f1", "f2"])


def test_a_gap_beside_nothing_but_ones_is_0(sample, files):
    ticked = sample.nodes.id % 2
    data = ts.load(*files(nodes=sample.nodes.assign(f2=ticked.replace(0, np.nan))))
    sample.check(data, features=sample.nodes[["f1"]].assign(f2=ticked))


def test_columns_are_judged_past_their_first_rows(files):
    ids = np.arange(600)
    nodes = pd.DataFrame({"id": ids, "label": ids // 200, "late": np.where(ids < 250, np.nan, ids)})
    paths = files("source,target\n0,1\n", plain(nodes, na_rep="NA"))
    with pytest.warns(UserWarning, match="42% of column 'late' is gaps"):
        assert ts.load(*paths).feature_names == ("late",)


def test_r_writes_a_round_id_with_an_exponent(files):
    data = ts.load(*files("from,to\n1e+05,7\n", "id,label\n7,a\n100000,b\n"))
    assert data.adjacency.nnz == 2


@pytest.mark.parametrize(
    "cells",
    [
        ("23,825", "1,234,567.5", "0.25"),
        ("23.825", "1.234.567,5", "0,25"),
        ("23\xa0825", "1\xa0234\xa0567,5", "0,25"),
    ],
)
def test_thousands_separators(files, cells):
    rows = "".join(f"{i};{'ab'[i % 2]};{cell}\n" for i, cell in enumerate(cells))
    data = ts.load(*files("source;target\n0;1\n", "id;label;x\n" + rows))
    assert data.features[:, 0].tolist() == [23825, 1234567.5, 0.25]


def test_three_decimals_are_no_thousands(files):
    nodes = "id;label;x\n0;a;1.234\n1;b;25.125\n"
    assert ts.load(*files("source;target\n0;1\n", nodes)).features.max() == 25.125
    with pytest.raises(ValueError, match="line 4: '1,5'"):
        ts.load(*files("source;target\n0;1\n", nodes + "2;b;1,5\n"))


@pytest.mark.parametrize(
    "save",
    [bare, plain, pd.DataFrame.to_csv, lambda m: r_table(m.set_axis(["V1", "V2", "V3"], axis=1))],
)
@pytest.mark.parametrize("matrix", [np.eye(3)[[1, 2, 0]], np.eye(3) * 0.7 + 0.1])
def test_a_transition_matrix_as_tools_save_it(files, save, matrix):
    np.testing.assert_allclose(read_matrix(files(save(pd.DataFrame(matrix)))[0]), matrix)


@pytest.mark.parametrize("label", ["label", "tree"])
def test_text_is_one_hot_encoded_only_where_it_is_named(sample, files, caplog, label):
    country = np.array(["DE", "NA", "", "FR"])[np.arange(48) % 4]
    nodes = sample.nodes.assign(country=country)[["id", "f1", "label", "country", "f2"]]
    paths = files(nodes=nodes.rename(columns={"label": label}))
    with pytest.warns(UserWarning, match="name f1,country,f2 to one-hot encode"):
        sample.check(ts.load(*paths, label_column=label))
    data = ts.load(*paths, feature_columns=["f1", "country", "f2"])
    hot = country[:, None] == ["DE", "FR", "NA"]
    sample.check(data, features=np.column_stack([nodes.f1, hot, nodes.f2]))
    assert data.feature_names == ("f1", "country=DE", "country=FR", "country=NA", "f2")
    assert "column 'country' one-hot encoded as 3 features" in caplog.text


def test_named_text_is_neither_the_label_nor_too_varied_nor_a_silent_leak(sample, files):
    nodes = sample.nodes.rename(columns={"label": "tree"})
    nodes.insert(1, "site", ["north", "south"] * 24)
    data = ts.load(*files(nodes=nodes), feature_columns=["site"])
    sample.check(data, features=np.eye(2)[np.arange(48) % 2])
    with pytest.raises(ValueError, match="48 different texts in 48 rows, too many"):
        ts.load(
            *files(nodes=nodes.assign(site="s" + nodes.id.astype(str))), feature_columns=["site"]
        )
    with pytest.warns(UserWarning, match="labels follow from column 'name',"):
        ts.load(*files(nodes=sample.nodes.assign(name=TREES[nodes.tree])), feature_columns=["name"])
