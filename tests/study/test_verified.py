"""Checked labels, from the file to the audit and to training."""

import csv
import json

import numpy as np
import pytest

import tsallis_sparse as ts
from tsallis_sparse._util.messages import DoubtWarning
from tsallis_sparse.data.readers.trusting import checks_of, trusting

pytestmark = pytest.mark.filterwarnings("ignore::tsallis_sparse._util.messages.DoubtWarning")
HEADER = "id,label,verified,draw,stratum,stratum_size,chosen\n"


def read(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def fill(path, data, target):
    rows = read(path)
    with target.open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(row | {"verified": data.clean_labels[int(row["id"])]} for row in rows)
    return target


def truths(data, nodes):
    return {node: data.clean_labels[node] for node in nodes}


@pytest.fixture(scope="module")
def data():
    """The labeller calls class 1 class 0, nearly always. The last 100 nodes are test nodes."""
    graph = ts.sbm(600, seed=1000)
    truth, nodes = graph.labels, np.arange(600)
    labels = np.where((truth == 1) & (nodes % 20 > 0), 0, truth)
    return graph.replace(labels=labels, clean_labels=truth, train_mask=nodes < 500, test_mask=None)


@pytest.fixture(scope="module")
def checked(data, tmp_path_factory):
    path = tmp_path_factory.mktemp("checks") / "to_check.csv"
    ts.audit(data, check=100).write_checks(path)
    return fill(path, data, path)


@pytest.fixture
def named():
    ids, classes = ["=a", "007", "#x", "é", "-1", "b"], ["@no", "Yes", "true"]
    labels = [0, 1, 2, 0, 1, 2]
    return ts.Dataset(np.eye(6, k=1), None, labels, [1] * 6, node_ids=ids, class_names=classes)


def test_checks_reveal_consistent_mistakes(data, checked):
    before, after = ts.audit(data), ts.audit(data, verified=checked)
    share, rest = np.mean(data.labels != data.clean_labels), after.verified < 0
    assert before.estimated_noise < 0.1 and before.noise_low is None
    assert after.noise_low < share < after.noise_high < after.noise_low + 0.2
    assert np.mean((after.predictions == data.clean_labels)[rest]) > 0.9
    first = after.suspects[rest[after.suspects]][:50]
    assert np.mean(data.labels[first] != data.clean_labels[first]) > 0.9
    blind = ts.audit(data.replace(clean_labels=None), verified=checked)
    np.testing.assert_array_equal(blind.probabilities, after.probabilities)


def test_the_checks_of_another_labelling_are_refused(data, checked):
    with pytest.raises(ValueError, match="audit the graph that the checks were drawn from"):
        ts.audit(data.replace(labels=(data.labels + 1) % 4), verified=checked)


def test_labels_corrected_since_the_draw_leave_the_estimate(data, checked):
    with pytest.warns(DoubtWarning, match="differ from the graph's"):
        after = ts.audit(data.replace(labels=trusting(data, checked).labels), verified=checked)
    assert after.noise_low == ts.audit(data, verified=checked).noise_low


def test_right_labels_are_kept_and_a_list_of_corrections_does_not_condemn_them():
    clean = ts.sbm(600, seed=1000, homophily=0.5)
    result = ts.audit(clean, verified=truths(clean, range(60)))
    assert result.noise_low is None
    assert np.mean(result.predictions == clean.labels) >= np.mean(
        ts.audit(clean).predictions == clean.labels
    )
    with pytest.warns(DoubtWarning, match="no check confirms"):
        result = ts.audit(clean, verified={n: (clean.labels[n] + 1) % 4 for n in range(30)})
    assert np.mean((result.predictions == clean.labels)[30:]) > 0.95


def test_auto_learns_from_the_checks_and_its_model_answers_again(data, checked, tmp_path):
    result = ts.fit(data, "auto", verified=checked, steps=20)
    right = result.predictions == data.clean_labels
    assert result.test_accuracy > 0.88 and right[:500].mean() > 0.9
    assert result.probabilities.max(axis=1).mean() == pytest.approx(right.mean(), abs=0.06)
    result.model.save(tmp_path / "model.npz")
    model = ts.load_model(tmp_path / "model.npz")
    np.testing.assert_array_equal(model.predict(data), result.probabilities)
    new = ts.sbm(600, seed=1001)
    assert np.mean(model.predict(new, new_nodes=True).argmax(axis=1) == new.labels) > 0.85
    hidden = trusting(data, checked).test_mask
    other = data.replace(labels=np.where(hidden, 3, data.labels), clean_labels=None)
    again = ts.fit(other, "auto", verified=checked, steps=20)
    np.testing.assert_array_equal(again.probabilities, result.probabilities)


def test_where_every_label_trains_auto_answers_as_the_audit_does(data, checked):
    whole = data.replace(train_mask=np.ones(600, bool), test_mask=None)
    result = ts.fit(whole, "auto", verified=checked, steps=2)
    expected = ts.audit(data, verified=checked).probabilities
    np.testing.assert_allclose(result.probabilities, expected, atol=1e-6)


def test_any_method_trains_on_the_verified_classes_and_is_not_tested_on_them(data):
    def zeros(trainer, seen):
        assert seen.train_mask[599] and seen.labels[599] == 2 and seen.labels[598] == -1
        return np.eye(4)[np.zeros(600, int)]

    result = ts.fit(data, zeros, verified={599: 2})
    assert result.predictions[599] == 2
    assert result.test_accuracy == np.mean(data.clean_labels[500:599] == 0)


def test_two_rounds_on_the_command_line(command, tmp_path):
    graph, data = ("--nodes", 600, "--eta", 0.3), ts.sbm(600)
    one, two = tmp_path / "one/to_check.csv", tmp_path / "two/to_check.csv"
    status, out, _ = command("audit", *graph, "--check", 60, "--out", one.parent)
    assert status == 0 and "lower bound" in out and "--check" in out
    assert [row["verified"] for row in read(one)] == [""] * 60
    status, _, err = command("audit", *graph, "--verified", one)
    assert status == 2 and "no row is filled in" in err
    assert command("audit", *graph, "--check", 80, "--out", one.parent)[0] == 0

    filled = fill(one, data, one).read_text()
    again = "audit", *graph, "--json", "--verified", one
    status, _, err = command(*again, "--check", 40, "--out", one.parent)
    assert status == 2 and "would be lost" in err and one.read_text() == filled
    first = json.loads(command(*again, "--check", 40, "--out", two.parent)[1])
    assert sum(row["verified"] != "" for row in read(two.parent / "suspects.csv")) == 80
    second = json.loads(command(*again, "--verified", fill(two, data, two))[1])
    assert (first["verified_labels"], second["verified_labels"]) == (80, 120)
    assert second["noise_low"] < second["wrong_share"] < second["noise_high"]
    assert "needs --out" in command("audit", "--check", 5)[2]


def test_a_plain_table_on_the_command_line(command, tmp_path):
    data, table = ts.sbm(600), tmp_path / "mine.csv"
    table.write_text("id,label\n" + "".join(f"{n},{data.labels[n]}\n" for n in range(40)))
    found = json.loads(command("audit", "--verified", table, "--json")[1])
    assert found["noise_low"] is found["noise_high"] is None and "you chose" in found["caveat"]
    line = "train", "--eta", 0.4, "--steps", 2, "--json"
    record = json.loads(command(*line, "--verified", table, "--out", tmp_path)[1])
    assert (record["verified_labels"], record["test_nodes"]) == (40, data.test_mask[40:].sum())
    assert record["key"] != json.loads(command(*line)[1])["key"]
    for row in read(tmp_path / "predictions.csv")[:40]:
        assert (row["split"], row["predicted"]) == ("train", str(data.labels[int(row["id"])]))


def test_users_text_stays_text_and_reads_back(named, tmp_path):
    path = tmp_path / "to_check.csv"
    ts.audit(named, check=6).write_checks(path)
    rows = read(path)
    assert {"'=a", "007", "#x"} < {row["id"] for row in rows} and "'@no" in path.read_text()
    lines = (",".join((row | {"verified": row["label"]}).values()) for row in rows)
    path.write_text(HEADER + "\n".join(lines), "utf-8")
    assert checks_of(named, path).classes.tolist() == named.labels.tolist()


@pytest.mark.parametrize(
    "text",
    [
        HEADER + "007,Yes,true,1,1,1200,\nb,true,Yes,1,2,1300,\n=a,@no,,2,1,1200,\n",
        "\ufeffMy checks;;;;;;\r\nNote;Stratum_size;stratum;draw;Verified;label;ID\r\n"
        "sure;1.300;2;1,00;yes ;TRUE;b\r\n;;;;;;\r\n;1.200;1;1;TRUE;Yes;7\r\n",
        HEADER + '007,Yes,true,1.0,1,"1,200",\n' + HEADER + "b,true,Yes,1,2,1300,\nb,,Yes,,,,\n",
    ],
)
def test_a_file_as_spreadsheets_save_it(named, text, tmp_path):
    (tmp_path / "f.csv").write_text(text, "utf-8")
    checks = checks_of(named, tmp_path / "f.csv")
    rows = np.array(checks.rows(checks.filled)).T.tolist()
    assert rows == [[1, 1, 2, 1, 1, 1200, 0], [5, 2, 1, 1, 2, 1300, 0]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("id,label\nb,Yes\nzz,Yes\n", "line 3: 'zz' in column 'id' is not a node"),
        (HEADER + "b,Yes,ok,1,1,5,\n", "'ok' in column 'verified' is not a class"),
        ("b,Yes\nb,true\n", "different classes are given for 'b'"),
        (HEADER + "b,Yes,Yes,1,1,,\n", "column 'stratum_size' is not what the audit wrote"),
        (HEADER + "b,Yes,Yes,1,1,5,\n007,Yes,Yes,2,1,6,\n", "a stratum has two sizes"),
        ("id,label,draw,stratum,stratum_size\nb,Yes,1,1,5\n", "name just one verified"),
    ],
)
def test_refusals_name_the_cause(named, text, cause, tmp_path):
    (tmp_path / "f.csv").write_text(text)
    with pytest.raises(ValueError, match=cause):
        checks_of(named, tmp_path / "f.csv")


def test_refusals_in_python(named):
    with pytest.raises(ValueError, match="classes that the graph lacks: 'maybe'"):
        ts.audit(named, verified={"b": "maybe"})
    with pytest.raises(ValueError, match="number of labels to check"):
        ts.audit(named, check=0)
    with pytest.raises(ValueError, match="drew no labels"):
        ts.audit(named).write_checks("unused.csv")


def test_on_coras_model_labelled_classes(public_data, tmp_path):
    data = ts.load(public_data / "planetoid/cora", noisy_labels=public_data / "cora_gpt_labels.csv")
    ts.audit(data, check=200, seed=1000).write_checks(path := tmp_path / "to_check.csv")
    result = ts.audit(data, verified=fill(path, data, path))
    assert result.estimated_noise == pytest.approx(0.323, abs=0.07)
    assert np.mean((result.predictions == data.clean_labels)[result.verified < 0]) > 0.83
