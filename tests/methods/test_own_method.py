import re
import sys
from functools import partial
from pathlib import Path
from types import FunctionType

import numpy as np
import pytest

import tsallis_sparse as ts
from tsallis_sparse import methods
from tsallis_sparse.functions import source_digest

DATA = ts.corrupt(ts.sbm(100), 0.4)
GRID = {"nodes": 100, "eta": 0.4, "seeds": 1, "steps": 3}


def twice(trainer, data):
    first = trainer.train(data.train_mask, data.labels, q=0.3)
    guesses = trainer.graph.smooth(first.probabilities, 5, 0.95).argmax(axis=1)
    return trainer.train(np.ones(data.num_nodes, bool), guesses, q=0.3)


def test_a_user_s_method_goes_through_the_same_door(tmp_path):
    ours, theirs = ts.sweep(tmp_path, **GRID, method=["refined", twice])
    assert (theirs["method"], theirs["final_loss"]) == ("twice", ours["final_loss"])
    np.testing.assert_array_equal(
        *(ts.fit(DATA, m, steps=3).probabilities for m in (twice, "refined"))
    )


def test_a_variant_of_a_built_in_method_has_the_same_digest_at_any_address():
    auto, belief = (methods.find_method(name).run for name in ("auto", "belief"))
    moved = FunctionType(auto.__code__, auto.__globals__)
    assert source_digest(partial(auto, self_training=0)) == source_digest(
        partial(moved, self_training=0)
    )
    assert source_digest(auto) != source_digest(belief)


def test_a_method_sees_no_test_label_and_no_clean_one():
    def copying(trainer, data):
        seen = np.maximum(data.labels, data.clean_labels)
        np.testing.assert_array_equal(seen, np.where(DATA.train_mask, DATA.labels, -1))
        return np.eye(4)[seen]

    assert ts.fit(DATA, copying).test_accuracy < 0.4


def test_a_method_without_a_gcn_has_a_record_a_report_and_no_step(tmp_path, command):
    def by_features(trainer, data):
        return trainer.graph.propagate(data.features)

    (record,) = ts.sweep(tmp_path, **GRID, method={"plain": by_features})
    assert (record["method"], record["final_loss"]) == ("plain", None)
    assert "plain" in command("report", tmp_path)[1]
    with pytest.raises(ValueError, match="trains no GCN"):
        ts.prepare(DATA, by_features)


@pytest.mark.parametrize(
    ("method", "cause"),
    [
        (lambda trainer, data: None, "must return"),
        (lambda trainer, data: trainer.train(data.test_mask, data.labels), "is no class"),
        (lambda trainer, data: trainer.train(data.train_mask[1:], data.labels), "of shape"),
        (lambda trainer, data: trainer.train(data.train_mask, data.labels, q=5), "q must be"),
    ],
)
def test_mistakes_in_a_method(method, cause):
    with pytest.raises(ValueError, match=cause):
        ts.fit(DATA, method)


SCRIPT = """
import numpy as np
RATE, TABLE = 1, np.zeros(3000)
class Helper:
    def value(self): return 10
def helper(): return 100
def mine(trainer, data, extra=1000): return [RATE * helper() + Helper().value() for _ in TABLE]
"""


@pytest.mark.parametrize(
    "edit",
    [
        "RATE, TABLE = 1>RATE, TABLE = 2",
        "zeros>ones",
        "10\n>11\n",
        "100\n>101\n",
        "1000>1001",
        " * > - ",
    ],
)
def test_any_edit_to_a_method_or_to_what_it_uses_is_new_work(edit):
    def digest(source):
        exec(source, names := {"__name__": "__main__"})
        return source_digest(names["mine"])

    assert (
        digest(SCRIPT)
        == digest("\n# A comment.\n" + SCRIPT)
        != digest(SCRIPT.replace(*edit.split(">")))
    )


@pytest.mark.parametrize(
    "name", sorted(set(methods.METHODS) - {"shannon", "learned-q", "fixed-q", "auto"})
)
def test_no_code_outside_a_method_s_file_branches_on_its_name(name):
    """The others are named as defaults, as the baseline, or in advice."""
    package = Path(sys.modules["tsallis_sparse"].__file__).parent
    branching = re.compile(rf"""(==|!=|in \(?\[?) *["']{name}["']""")
    assert not [path for path in package.rglob("*.py") if branching.search(path.read_text())]
