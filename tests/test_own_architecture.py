"""A user's architecture gets all that the GCN does."""

import json
from types import SimpleNamespace

import jax
import numpy as np
import pandas as pd
import pytest

import tsallis_sparse as ts
from tests.graphs import assert_close, dense_a_hat
from tsallis_sparse._util import memory
from tsallis_sparse.architectures import find_architecture
from tsallis_sparse.engine import checkpoint
from tsallis_sparse.report.summary import run_table, summarize
from tsallis_sparse.study.scale import measuring

DATA = ts.corrupt(ts.split(ts.sbm(120), "40%/20%"), 0.3)
# Its graph holds a size, and its first layer's weights are not the first leaves.
SOURCE = """
import jax
import tsallis_sparse as ts

SHARE = 0.5

def graph(adjacency):
    return {"a_hat": ts.propagator(adjacency), "nodes": adjacency.shape[0]}

def init(key, widths, *, bias=False):
    first, second = jax.random.split(key)
    encoder = jax.random.normal(first, widths[:2]) / 2
    return {"encoder": encoder, "decoder": {"w": jax.random.normal(second, widths[1:]) / 4}}

def logits(weights, graph, features, dropout=None):
    h = jax.numpy.tanh(features.reshape(graph["nodes"], -1) @ weights["encoder"])
    z = h @ weights["decoder"]["w"]
    return z + SHARE * (graph["a_hat"] @ z)
"""


def own(**replaced):
    names = {}
    exec(SOURCE, names)
    return SimpleNamespace(**{n: names[n] for n in ("graph", "init", "logits")} | replaced)


@pytest.fixture
def file(tmp_path):
    (tmp_path / "mine.py").write_text(SOURCE)
    return tmp_path / "mine.py"


@pytest.mark.parametrize("method", ["adaptive-q", "learned-q"])
def test_the_gcn_as_three_functions_trains_like_the_fused_one(method):
    settings = {"preset": "noisygl", "steps": 12, "layers": 3, "hidden": 8}
    first = jax.device_get(ts.prepare(DATA, method, **settings).state.params.weights.layers())
    plain = SimpleNamespace(graph=ts.gcn.graph, init=lambda *_, bias: first, logits=ts.gcn.logits)
    fused, found = (ts.fit(DATA, method, architecture=a, **settings) for a in ("gcn", plain))
    for name in ("loss_history", "q_history", "probabilities"):
        assert_close(getattr(found, name), getattr(fused, name), 1e-3)
    assert found.best_step == fused.best_step


def test_the_gcn_s_module_is_the_fused_gcn():
    named, given = (ts.fit(DATA, steps=5, architecture=a) for a in ("gcn", ts.gcn))
    assert np.array_equal(named.probabilities, given.probabilities)


def test_the_loss_is_that_of_the_user_s_formula():
    state, operands, step, _ = ts.prepare(DATA, "fixed-q", q=0.5, architecture=own())
    weights = jax.tree.map(np.float64, jax.device_get(state.params.weights))
    z = np.tanh(DATA.features @ weights["encoder"]) @ weights["decoder"]["w"]
    odds = np.exp(z + 0.5 * dense_a_hat(DATA.adjacency) @ z)[DATA.train_mask]
    p = odds[np.arange(len(odds)), DATA.labels[DATA.train_mask]] / odds.sum(axis=1)
    assert_close(step(state, operands)[1].loss, np.mean((1 - p**0.5) / 0.5))


@pytest.mark.parametrize("method", ["sce", "co-teaching", "refined", "denoised"])
def test_a_saved_model_gives_its_answers_again_with_the_file(method, file, tmp_path):
    result = ts.fit(DATA, method, steps=5, architecture=file)
    assert_close(result.model.predict(DATA), result.probabilities)
    result.model.save(tmp_path / "model.npz")
    assert b"tanh" not in (tmp_path / "model.npz").read_bytes()
    model = ts.load_model(tmp_path / "model.npz")
    assert model.architecture == "mine"
    assert_close(model.predict(DATA, architecture=file), result.probabilities)


def test_a_saved_model_takes_no_other_architecture(file, tmp_path):
    ts.fit(DATA, "sce", steps=5, architecture=file).model.save(tmp_path / "model.npz")
    model = ts.load_model(tmp_path / "model.npz")
    with pytest.raises(ValueError, match="give that again, with --architecture"):
        model.predict(DATA)
    with pytest.raises(ValueError, match="is mine, and not gcn"):
        model.predict(DATA, architecture="gcn")
    file.write_text(SOURCE.replace('"w"', '"matrix"'))
    with pytest.warns(match="has changed"), pytest.raises(ValueError, match=r"\['w'\] is absent"):
        model.predict(DATA, architecture=file)


def test_kipf_drops_features_and_decays_the_first_layer_alone():
    def masks_alone(weights, graph, features, dropout=None):
        assert dropout is None or [mask.shape for mask in dropout] == [(120, 4), (120, 16)]
        return features * (1 if dropout is None else dropout[0])

    mine = own(logits=masks_alone)
    state, operands, step, _ = ts.prepare(DATA, "shannon", preset="kipf", architecture=mine)
    after, first = step(state, operands)
    assert first.loss != step(after, operands)[1].loss
    moved = jax.tree.map(lambda a, b: bool((a != b).any()), state.params, after.params)
    assert moved.weights == {"encoder": True, "decoder": {"w": False}}


def test_a_changed_value_runs_no_old_program():
    mine = own()
    before = ts.fit(DATA, "shannon", steps=2, architecture=mine).loss_history[0]
    mine.logits.__globals__["SHARE"] = 2.0
    assert ts.fit(DATA, "shannon", steps=2, architecture=mine).loss_history[0] != before


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"architecture": "gin"}, "unknown architecture 'gin'; choose from gcn, sage"),
        ({"architecture": "absent.py"}, "there is no file absent.py"),
        ({"architecture": own(init=None)}, r"has no function init\(key, widths"),
        ({"architecture": own(init=lambda key, widths: [])}, "init failed.*'bias'"),
        ({"architecture": own(init=lambda *_, bias: {"heads": 4})}, r"\['heads'\] is of int"),
        ({"architecture": own(graph=lambda a: a)}, "not a csr_array; ts.sparse"),
        ({"architecture": own(logits=lambda w, g, x, d: x.T)}, r"\(120, 4\), not \(4, 120\)"),
        (
            {"architecture": own(logits=lambda w, g, x, d: x @ x)},
            r"logits failed at test_own.*line",
        ),
        ({"architecture": own(), "shards": 2}, "only gcn runs on several shards"),
        ({"architecture": own(), "method": "auto"}, "takes no architecture but gcn"),
    ],
)
def test_a_fault_gets_one_clear_message(settings, message):
    with pytest.raises(ValueError, match=message):
        ts.prepare(DATA, **settings)


def test_a_step_that_cannot_fit_is_refused_before_it_runs(monkeypatch):
    def wasteful(weights, graph, features, dropout=None):
        wide = jax.numpy.tile(features @ weights["encoder"], 100_000)
        return jax.numpy.sort(wide)[:, :4]

    monkeypatch.setattr(memory, "available_bytes", lambda: 1e9)
    with pytest.raises(memory.TooLargeError, match="a step of SimpleNamespace needs about"):
        ts.fit(DATA, "shannon", architecture=own(logits=wasteful))


def test_a_sweep_keeps_architectures_apart_and_runs_an_edited_file_again(file, tmp_path):
    grid = {"nodes": 120, "eta": 0, "method": "shannon", "steps": 5, "seeds": 1}
    first = ts.sweep(tmp_path, architecture=[None, file], **grid)
    file.write_text(f"# A remark.\n{SOURCE}")
    assert ts.sweep(tmp_path, architecture=["gcn", file], **grid) == first
    file.write_text(SOURCE.replace("0.5", "0.7"))
    records = first + ts.sweep(tmp_path, architecture=file, **grid)
    assert [record["architecture"] for record in records] == ["gcn", "mine", "mine"]
    assert summarize(run_table(records)).context.nunique() == 3


def test_the_digest_sees_a_constructor_as_flax_has_them(file):
    source = (
        SOURCE
        + """
import abc
class Net(abc.ABC):
    def __init__(self): self.width = 1
def init(key, widths, *, bias=False): return Net()
"""
    )
    digests = []
    for text in (source, source, source.replace("width = 1", "width = 2")):
        file.write_text(text)
        digests.append(find_architecture(file).digest)
    assert digests[0] == digests[1] != digests[2]


def test_train_resumes_only_the_same_code_and_predict_takes_the_file(
    command, file, monkeypatch, caplog
):
    out, graph = file.parent / "out", file.parent / "graph.npz"
    np.savez(graph, edges=np.transpose(DATA.adjacency.nonzero()), x=DATA.features, y=DATA.labels)
    mine = "--graph", graph, "--architecture", file
    train = "train", *mine, "--method=shannon", "--steps=5", "--json", "--out", out
    monkeypatch.setattr(checkpoint, "_SECONDS", 0)
    monkeypatch.setattr(checkpoint.Checkpoint, "finish", lambda _: None)
    whole, resumed = (json.loads(command(*train)[1]) for _ in range(2))
    assert "resuming" in caplog.text and resumed["final_loss"] == whole["final_loss"]
    file.write_text(SOURCE.replace("0.5", "0.7"))
    assert "is not resumed" in command(*train)[2]
    assert command("predict", out, *mine[:2], "--out", out / "new")[0] == 2
    assert command("predict", out, *mine, "--out", out / "new")[0] == 0
    trained, again = (pd.read_csv(each / "predictions.csv") for each in (out, out / "new"))
    assert trained.predicted.equals(again.predicted)


def test_profile_has_its_stages_and_no_floor(command, file):
    flags = "--nodes=120", "--method=shannon", "--architecture", file, "--out", file.parent / "out"
    status, printed, _ = command("profile", *flags)
    assert (
        status == 0 and "sparse" in printed and "floor" not in printed.replace(file.parent.name, "")
    )


def test_scale_gives_each_architecture_its_map_its_times_and_its_laws(file, monkeypatch):
    out = file.parent / "out"
    grid = {"nodes": [200, 400], "eta": 0.3, "method": "fixed-q", "degree": 6, "features": 4}
    grid |= {"degree_exponent": [None], "hidden": 8, "contender": "segment", "steps": 5}
    grid |= {"architecture": {"file": file, "object": own()}, "seeds": [1, 0], "predict": 800}
    found = ts.scale(out, **grid)
    table = pd.read_csv(out / "scaling.csv").query("nodes == 200 and method == 'fixed-q'")
    assert list(zip(table.architecture, table.status, strict=True)) == [
        ("file", "ok"),
        ("object", "skipped"),
        ("object", "trained"),
    ]
    assert table.gain.iloc[0] == table.gain.iloc[2]
    assert [(law["architecture"], law["axis"]) for law in found["fits"]] == [("file", "nodes")]
    assert found["predictions"][0]["step_seconds"] > 0
    monkeypatch.setattr(measuring, "try_out", lambda *_: pytest.fail("timed again"))
    assert ts.scale(out, report=False, **grid)["points"] == found["points"]
    file.write_text(SOURCE.replace("0.5", "0.7"))
    with pytest.raises(pytest.fail.Exception, match="timed again"):
        ts.scale(out, report=False, **grid)
