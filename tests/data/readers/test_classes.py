"""Marks for no label, and the spellings of one class, in every reader of labels."""

import json
import re
import shlex

import numpy as np
import pytest

import tsallis_sparse as ts
from tsallis_sparse.data.readers.trusting import checks_of

pytestmark = pytest.mark.filterwarnings("error::tsallis_sparse._util.messages.DoubtWarning")


def table(path, cells):
    path.write_text("id,label\n" + "".join(f"n{i},{cell}\n" for i, cell in enumerate(cells)))
    return path


@pytest.fixture
def files(tmp_path):
    def files(cells):
        (tmp_path / "e.csv").write_text("source,target\nn0,n1\n")
        return tmp_path / "e.csv", table(tmp_path / "n.csv", cells.split() * 5)

    return files


def spelled(data, count):
    return " ".join([*data.class_names, "_"][label] for label in data.labels[:count])


@pytest.mark.parametrize(
    ("cells", "read"),
    [
        ("EU US NaN nan #N/A null NULL <NA> #REF!", "EU US _ _ _ _ _ _ _"),
        ("0 1 NA", "0 1 _"),
        ("TRUE FALSE NA", "TRUE FALSE _"),
        ('"EU" "US" NA', "EU US _"),
        ('"EU" "NA" NA', "EU NA _"),
        ('EU "NA" NA', "EU NA _"),
        ("0 1 -1 -1.0 \N{MINUS SIGN}1", "0 1 _ _ _"),
        ("-1 1", "-1 1"),
        ("-1 +1 NA", "-1 +1 _"),
        ("-2 -1 0 1", "-2 -1 0 1"),
        ("98 99 100", "98 99 100"),
        ("Red red RED red blue", "red red red red blue"),
        ("Yes yes Yes No no No", "Yes Yes Yes No No No"),
    ],
)
def test_what_can_mean_only_one_thing(files, cells, read):
    assert spelled(ts.load(*files(cells)), len(cells.split())) == read


@pytest.mark.parametrize(
    "cells",
    [
        "EU US NA",
        '"EU" "US" "NA"',
        "Phrae Tak Nan",
        "mild severe none",
        "1 2 unknown",
        "1 2 -1",
        "cat dog -1",
        "0 1 999",
    ],
)
def test_both_ways_out_of_a_mark_that_could_be_a_class(files, command, cells):
    edges, nodes = files(cells)
    inspect = ("inspect", "--json", "--graph", edges, "--node-table", nodes)
    status, _, err = command(*inspect)
    assert status == 2
    for flag, expected in (("unlabelled", (2, 5)), ("keep-classes", (3, 0))):
        facts = json.loads(command(*inspect, *shlex.split(re.search(rf"--{flag}=\S+", err)[0]))[1])
        assert (facts["classes"], facts["unlabelled_nodes"]) == expected


@pytest.mark.parametrize("cells", ["Aa AA", "Aaa AAA", "AaBb AABB", "1.1 1.10", "1 01"])
def test_short_codes_are_ambiguous(files, cells):
    with pytest.raises(ValueError, match=r"spell them alike.*--keep-classes="):
        ts.load(*files(cells))
    assert spelled(ts.load(*files(cells), keep_classes=cells.split()), 2) == cells


def test_any_label_can_be_kept_as_it_is_spelled(files):
    data = ts.load(*files("Red red null"), keep_classes=["Red", "red", "null"])
    assert spelled(data, 3) == "Red red null"


@pytest.mark.parametrize(
    ("classes", "cells", "expected"),
    [
        ("blue red", "RED Blue NA NaN #N/A null -1", [1, 0, -1, -1, -1, -1, -1]),
        ("EU NA", "NA EU NaN", [1, 0, -1]),
        ("EU NA", '"NA" "EU" NA', [1, 0, -1]),
        ("-1 1", "1.0 -1 NA", [1, 0, -1]),
    ],
)
def test_noisy_and_verified_labels(files, tmp_path, classes, cells, expected):
    paths, labels = files(classes), table(tmp_path / "l.csv", cells.split())
    data = ts.load(*paths, noisy_labels=labels, keep_classes="NA")
    assert data.labels[: len(expected)].tolist() == expected
    assert checks_of(data, labels).classes.tolist() == expected


@pytest.mark.parametrize(("classes", "cells"), [("AA BB", "BB Aa"), ("0 1", "1 -1")])
def test_a_label_is_not_forced_into_the_graph_s_classes(files, tmp_path, classes, cells):
    with pytest.raises(ValueError, match=r"line 3: .* is not a class"):
        ts.load(*files(classes), noisy_labels=table(tmp_path / "l.csv", cells.split()))


def test_checks_as_r_saves_them_and_as_a_dict(files, tmp_path):
    data = ts.load(*files("blue red"))
    (tmp_path / "c.csv").write_text(
        '"","id","label","verified","draw","stratum","stratum_size","chosen"\n'
        '"1","n0","blue","red",1,1,9,NA\n"2","n1","red",NA,2,1,9,NA\n"3","n2",NA,"red",NA,NA,NA,NA\n'
    )
    checks = checks_of(data, tmp_path / "c.csv")
    assert (checks.classes.tolist(), checks.chosen.tolist()) == ([1, -1, 1], [False, False, True])
    assert checks_of(data, {"n0": "Red", "n1": np.nan, "n2": None}).classes.tolist() == [1, -1, -1]


def test_arrays(tmp_path):
    def read(labels, **options):
        np.savez(tmp_path / "g.npz", edges=[[0, 1]] * 3, y=labels * 5)
        return spelled(ts.load(tmp_path / "g.npz", **options), len(labels))

    assert read([0, 1, -1, np.nan]) == "0 1 _ _"
    assert read([-1, 1, np.nan]) == "-1 1 _"
    assert read(["red", "red", "Red", "blue", "nan"]) == "red red red blue _"
    assert read([1, 2, 5, -1]) == "1 2 5 _"
    assert ts.load(tmp_path / "g.npz").num_classes == 3  # Noise can draw no empty class.
    for labels in ([0, 1, 255], [0, 1, -100], ["EU", "US", "NA"]):
        a, b, mark = labels
        with pytest.raises(ValueError, match=f"(?=.*--unlabelled={mark}).*--keep-classes={mark}"):
            read(labels)
        assert read(labels, unlabelled=mark) == f"{a} {b} _"
        assert read(labels, keep_classes=mark) == f"{a} {b} {mark}"


def test_pandas_header_is_not_taken_for_the_label_of_node_0(tmp_path):
    path, graph = tmp_path / "labels.csv", tmp_path / "graph.npz"
    np.savez(graph, edges=[[0, 1], [1, 2], [2, 3]], labels=[0, 0, 1, 1])
    data = ts.load(graph)
    path.write_text("0,1\n2,1\n3,0\n")
    with pytest.raises(ValueError, match="may be node 0's label or pandas' header"):
        checks_of(data, path)
    with pytest.raises(ValueError, match="may be node 0's label or pandas' header"):
        ts.load(graph, noisy_labels=path)
    path.write_text("id,label\n0,1\n2,1\n3,0\n")
    assert checks_of(data, path).nodes.tolist() == [0, 2, 3]
    path.write_text("0,1\n1,0\n2,1\n3,0\n")
    assert checks_of(data, path).classes.tolist() == [1, 0, 1, 0]
