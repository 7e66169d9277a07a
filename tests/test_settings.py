"""A setting is declared once, and everything else follows."""

import inspect
import json

import pytest

import tsallis_sparse as ts
from tsallis_sparse.data.sbm import BlockModel
from tsallis_sparse.report.summary import run_table, summarize
from tsallis_sparse.settings import DECLARED, Role
from tsallis_sparse.study.runs import Run
from tsallis_sparse.study.sources import Generated

OTHER_VALUES = {
    "seed": 1,
    "split": "20%/10",
    "train_count": 30,
    "val_share": 0.2,
    "eta": 0.5,
    "noise": "pair",
    "method": "refined",
    "q": 0.7,
    "balanced": True,
    "warmup": 0.9,
    "keep_best": False,
    "keep_margin": 2.0,
    "preset": "kipf",
    "steps": 4,
    "standardize": True,
    "architecture": "sage",
    "layers": 3,
    "hidden": 5,
    "learning_rate": 0.1,
    "weight_decay": 0.1,
    "dropout": 0.3,
    "backend": "gather",
    "shards": 2,
}
BASE = {"eta": 0.2, "method": "fixed-q", "steps": 3, "device": "cpu"}


def test_this_file_tries_every_setting():
    assert set(DECLARED) - set(OTHER_VALUES) == {"loss", "device"}


@pytest.mark.parametrize("name", OTHER_VALUES)
def test_a_setting_reaches_the_flags_the_sweep_the_record_the_key_and_the_report(
    name, command, tmp_path
):
    value, role = OTHER_VALUES[name], DECLARED[name].role
    (usual,) = ts.sweep(tmp_path, nodes=100, seeds=1, **BASE)
    (other,) = ts.sweep(tmp_path, nodes=100, seeds=1, **BASE | {name: value})
    assert (other[name], other["key"] != usual["key"]) == (value, True)
    assert len(summarize(run_table([usual, other]))) == (1 if role is Role.REPEAT else 2)
    if name not in ("keep_best", "keep_margin", "backend", "shards"):
        assert other["final_loss"] != usual["final_loss"]
    texts = {
        k: {"True": "yes", "False": "no"}.get(str(v), v) for k, v in (BASE | {name: value}).items()
    }
    flags = [part for k, text in texts.items() for part in (f"--{k.replace('_', '-')}", text)]
    alone = json.loads(command("train", "--nodes", 100, "--json", *flags)[1])
    assert (alone["key"], alone["final_loss"]) == (other["key"], other["final_loss"])
    for function in (ts.fit, ts.prepare):
        assert (name in inspect.signature(function).parameters) == (role is not Role.TASK)


def test_a_default_spelled_out_is_the_same_work():
    source = Generated(BlockModel(100))
    spelled = {"learning_rate": 0.01, "dropout": 0, "layers": 2, "standardize": False, "eta": 0}
    assert Run.of(source, spelled).key == Run.of(source, {}).key


@pytest.mark.parametrize("function", [ts.fit, ts.prepare])
@pytest.mark.parametrize("name", ["learningrate", "eta", "glorot"])
def test_other_arguments_are_refused(function, name):
    with pytest.raises(TypeError, match=f"no setting '{name}'"):
        function(ts.sbm(40), **{name: 0.1})


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"layers": 0}, "layers must be"),
        ({"dropout": 1}, "dropout must be below 1"),
        ({"learning_rate": 0}, "above 0"),
        ({"learning_rate": "fast"}, "must be a number"),
        ({"weight_decay": -1}, "at least 0"),
        ({"standardize": "no"}, "True or False"),
        ({"method": "sce", "loss": abs}, "a loss of its own"),
    ],
)
def test_bad_values(settings, cause):
    with pytest.raises(ValueError, match=cause):
        ts.fit(ts.sbm(40), **settings)
