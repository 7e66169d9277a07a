import pickle
import re
import sys
from functools import partial
from pathlib import Path
from types import FunctionType

import numpy as np
import pytest
import scipy.sparse as sp

import tsallis_sparse as ts
from tsallis_sparse import methods
from tsallis_sparse._util.functions import source_digest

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


def test_writing_to_its_labels_and_masks_reaches_neither_the_caller_nor_the_trainer():
    def scribbling(trainer, data):
        mask, labels = data.train_mask.copy(), data.labels.copy()
        data.train_mask |= data.test_mask
        data.val_mask[:] = data.test_mask[:] = False
        data.labels[:] = data.clean_labels[:] = 0
        data.adjacency.data = data.adjacency.data * 5
        return trainer.train(mask, labels)

    data = ts.hold_out(DATA, 0.4)
    before = pickle.dumps(data)
    theirs, plain = (ts.fit(data, method, steps=20) for method in (scribbling, "shannon"))
    assert pickle.dumps(data) == before
    for name in ("probabilities", "best_step", "val_accuracy", "test_accuracy"):
        np.testing.assert_array_equal(getattr(theirs, name), getattr(plain, name))


@pytest.mark.parametrize("run", [ts.fit, ts.prepare])
@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("form", [np.array, sp.csr_array])
def test_the_large_arrays_are_read_only_views(form, standardize, run):
    given = DATA.replace(
        adjacency=DATA.adjacency * 2, features=form(DATA.features), node_ids=np.arange(100) + 5
    )

    def trying(trainer, data):
        arrays = [data.node_ids, trainer.graph.scale]
        for large in (data.features, data.adjacency, trainer.graph.adjacency):
            arrays += [large.data, large.indices, large.indptr] if sp.issparse(large) else [large]
        for array in arrays:
            with pytest.raises(ValueError, match="read-only"):
                array[0] = 1
        assert np.shares_memory(data.adjacency.indices, given.adjacency.indices)
        trainer.graph.adjacency.data = np.ones(given.adjacency.nnz, np.float32)
        return trainer.train(data.train_mask, data.labels)

    run(given, trying, steps=1, standardize=standardize)
    assert (given.adjacency.data == 2).all()
    assert given.adjacency.data.flags.writeable


def test_a_result_and_its_model_keep_their_answers_when_the_array_is_used_again():
    kept = np.full((100, 4), 0.25, np.float32)
    result = ts.fit(DATA, lambda trainer, data: kept)
    kept[:] = 0
    assert (result.probabilities == 0.25).all()
    result.probabilities[:] = 0
    assert (result.model.predict(DATA) == 0.25).all()
