import gzip

import numpy as np
import pytest

import tsallis_sparse as ts

EDGES = "source,target,weight\nann,bob,2\nbob,cy,0.5\nann,007,1\n"
NODES = "id,label,x,y\nann,red,1.5,0\nbob,blue,-2,1e3\ncy,,0,0\n007,red,3,4\n"


@pytest.fixture
def load(tmp_path):
    def load(edges=EDGES, nodes=NODES, **columns):
        for name, text in (("edges.csv", edges), ("nodes.csv", nodes)):
            (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return ts.load(tmp_path / "edges.csv", tmp_path / "nodes.csv", **columns)

    return load


def assert_is_the_sample(data):
    assert list(data.node_ids) == ["ann", "bob", "cy", "007"]
    assert (data.class_names, data.labels.tolist()) == (("blue", "red"), [1, 0, -1, 1])
    assert data.features.tolist() == [[1.5, 0], [-2, 1000], [0, 0], [3, 4]]
    assert data.adjacency.toarray().tolist() == [
        [0, 2, 0, 1],
        [2, 0, 0.5, 0],
        [0, 0.5, 0, 0],
        [1, 0, 0, 0],
    ]


def quoted(text):
    return "".join('"' + line.replace(",", '","') + '"\n' for line in text.splitlines())


SAVED_AS = {
    "clean": lambda text: text,
    "no header": lambda text: text.partition("\n")[2],
    "tabs": lambda text: text.replace(",", "\t"),
    "spaces": lambda text: text.replace(",,", ',"",').replace(",", "  "),
    "German Excel": lambda text: (
        "\ufeff" + text.replace(",", ";").replace(".", ",").replace("\n", "\r\n")
    ),
    "old Mac": lambda text: text.replace("\n", "\r"),
    "padded": lambda text: text.replace(",", " , "),
    "padded with NUL": lambda text: text.replace("ann,", "ann\0\0,", 1),
    "quoted": quoted,
    "blank rows": lambda text: "\n" + text.replace("\n", "\n\n,,\n"),
    "comments": lambda text: "# made by hand, today\n" + text.replace("\n", "\n# more\n", 2),
    "title": lambda text: "My graph\n\n" + text,
    "spreadsheet title": lambda text: "My graph,,\n,,\n" + text,
    "sep line": lambda text: "sep=;\n" + text.replace(",", ";"),
    "trailing separators": lambda text: text.replace("\n", ",,\n"),
    "no last newline": lambda text: text.rstrip(),
}


@pytest.mark.parametrize("style", SAVED_AS)
def test_files_as_people_save_them(load, style):
    assert_is_the_sample(load(SAVED_AS[style](EDGES), SAVED_AS[style](NODES)))


def test_gzip(tmp_path):
    for name, text in (("e.txt.gz", EDGES), ("n.csv.gz", NODES)):
        (tmp_path / name).write_bytes(gzip.compress(text.encode()))
    assert_is_the_sample(ts.load(tmp_path / "e.txt.gz", tmp_path / "n.csv.gz"))


def test_flags_choose_columns_and_the_reading_is_announced(load, caplog):
    edges = "when,w,b,a\n9,2,ann,bob\n9,0.5,bob,cy\n9,1,ann,007\n"
    nodes = "y,note,kind,x,who\n0,hi,red,1.5,ann\n1e3,,blue,-2,bob\n0,,,0,cy\n4,,red,3,007\n"
    chosen = {"id_column": "who", "label_column": 3, "feature_columns": ["x", "y"]}
    assert_is_the_sample(load(edges, nodes, edge_columns=["a", "b"], **chosen))
    assert "weights in column 'w'; column 'when' unused" in caplog.text
    assert "ids in column 'who'; labels in column 'kind'" in caplog.text


def test_any_text_is_an_id_or_a_class(load):
    ids = ["Doe, Jo", "NA", "C#", "18446744073709551617", "18446744073709551616", "é"]
    nodes = "".join(
        f'"{node}",{label}\n' for node, label in zip(ids, [10, 9, 10, 9, -1, 9], strict=True)
    )
    data = load('"Doe, Jo",NA\nC#,18446744073709551616\n', nodes, keep_classes=-1)
    assert list(data.node_ids) == ids
    assert data.class_names == ("-1", "9", "10")
    assert data.adjacency.indices.tolist() == [1, 0, 4, 2]
    assert np.isfinite(ts.fit(data, steps=2).probabilities).all()


def test_an_accent_is_one_letter_however_it_was_saved(load):
    data = load("e\u0301,b\nb,c\n", "\u00e9,ros\u00e9\nb,rose\u0301\nc,red\n")
    assert (data.labels.tolist(), data.adjacency.nnz) == ([1, 1, 0], 4)


def test_a_first_node_without_a_label_is_no_title(load):
    assert load("a,b\nb,c\n", "a,\nb,x\nc,y\n").labels.tolist() == [-1, 0, 1]


@pytest.mark.parametrize("header", ["id,label,split\n", ""])
def test_a_split_column(load, header):
    data = load(nodes=header + "ann,red,Train\nbob,blue,valid\ncy,red,\n007,red,test\n", seed=5)
    masks = data.train_mask, data.val_mask, data.test_mask
    assert [np.flatnonzero(mask).tolist() for mask in masks] == [[0], [1], [3]]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (
            {"edges": EDGES + "\nann,zed,1\n"},
            r"edges.csv, line 6: 'zed' .* not a node of .*nodes.csv; add it",
        ),
        ({"edges": "ann,zed\nann,bob\n"}, "line 1: 'zed'"),
        ({"edges": "zed,yan\nann,bob\n"}, "is a header; pass --edge-header"),
        ({"edges": "1,2,3\nann,bob\nbob,cy\n"}, "line 1: '1'"),
        ({"edges": "ann,bob\nann,\n"}, "line 2: .* two endpoints"),
        ({"edges": "ann\nann,bob\nbob,cy\n"}, "line 1: .* two endpoints"),
        ({"edges": "ann,bob\n" * 300 + "ann,bob,1\n"}, "line 301: more than 2 cells"),
        ({"edges": EDGES + "ann,cy,-1\n"}, "line 5: '-1' .* negative weight"),
        ({"edges": EDGES.replace("weight", "year")}, "'year' holds weights; .*--weight-column"),
        ({"edge_columns": [1, "source"]}, "two different columns"),
        ({"weight_column": "source"}, "both endpoints and weights"),
        ({"edges": "source,target\n"}, "no rows"),
        ({"edges": "ann,ann\nbob,bob\n"}, "no edge is left"),
        ({"edges": EDGES + "#N/A,bob,1\n"}, "line 5: '#N/A' .* not a node"),
        ({"edges": EDGES + "#REF!,bob,1\n"}, "line 5: '#REF!' .* not a node"),
        ({"nodes": NODES + "Total,,2.5,1004\n"}, "line 6: 'Total' .* row of totals"),
        ({"edges": ""}, "found no rows"),
        ({"edges": EDGES.encode("utf-16")}, "not UTF-8"),
        ({"nodes": (NODES + "é,red,1,1").encode("cp1252")}, "line 6 is not UTF-8"),
        ({"nodes": NODES + "bob,red,1,1\n"}, "nodes.csv, line 6: 'bob' .* repeated id"),
        (
            {"nodes": NODES.replace("1e3", "tall")},
            "line 3: 'tall' in column 'y' .*--feature-columns",
        ),
        ({"nodes": NODES.replace("1e3", "inf")}, "'inf' .* not a number"),
        ({"nodes": NODES.replace("1e3", "1e99")}, "too large"),
        ({"nodes": NODES.replace("1.5", '"1,500"')}, "thousands separator"),
        ({"label_column": "id"}, "both id and label"),
        ({"split_column": "label", "label_column": 2}, "both the split and another role"),
        ({"nodes": "who,what\nann,a\nbob,b\ncy,a\n007,b\n"}, "--node-header"),
        ({"nodes": "id,label,split\nann,a,later\n"}, "'later' .* not train, val, test"),
        ({"label_column": "kind"}, "no column 'kind'; the columns are id, label, x, y"),
        ({"feature_columns": ["label"]}, "cannot be a feature"),
    ],
)
def test_nothing_is_guessed_silently(load, files, message):
    with pytest.raises(ValueError, match=message):
        load(**files)
