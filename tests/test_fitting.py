import os
import subprocess
import sys
import warnings

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import scipy.sparse as sp

import tsallis_sparse as ts
from tests.graphs import assert_close, dense_a_hat, make_graph
from tsallis_sparse._util.messages import DoubtWarning
from tsallis_sparse.methods import METHODS


def noisy(seed=0, eta=0.4):
    return ts.corrupt(ts.sbm(600, seed=seed), eta, seed=seed)


def mean_accuracy(method, eta):
    return np.mean([ts.fit(noisy(s, eta), method, seed=s).test_accuracy for s in range(32)])


def test_the_experiment():
    shannon = {eta: mean_accuracy("shannon", eta) for eta in (0, 0.4)}
    assert mean_accuracy("learned-q", 0.4) >= shannon[0.4] + 0.05
    assert mean_accuracy("learned-q", 0) == pytest.approx(shannon[0], abs=0.01)
    assert mean_accuracy("refined", 0.4) >= 0.90
    assert mean_accuracy("refined", 0) >= shannon[0]


@pytest.mark.parametrize("method", METHODS)
def test_test_labels_change_no_prediction(method):
    data = ts.hold_out(ts.sbm(600), 0.2)

    def predictions(labels):
        masks = data.train_mask, data.val_mask, data.test_mask
        rebuilt = ts.Dataset(data.adjacency, data.features, labels, *masks)
        return ts.fit(ts.corrupt(rebuilt, 0.3, "instance"), method, steps=20).probabilities

    changed = np.where(data.test_mask, (data.labels + 1) % 4, data.labels)
    np.testing.assert_array_equal(predictions(changed), predictions(data.labels))


@pytest.mark.parametrize("features", [1 - np.eye(150, 5), None])
def test_fit_runs_the_prepared_step_and_predicts_by_the_dense_formula(features):
    graph, labels = make_graph("weighted"), np.arange(150) % 3
    data = ts.Dataset(graph, features, labels, np.arange(150) < 60)
    state, operands, step, backend = ts.prepare(data, "learned-q", preset="noisygl", steps=5)
    losses = []
    for _ in range(5):
        state, info = step(state, operands)
        losses.append(info.loss)
    result = ts.fit(data, "learned-q", preset="noisygl", steps=5)
    assert result.backend == backend
    assert_close(result.loss_history, np.array(losses))
    (w1, w2), (b2,) = jax.device_get(state.params.weights)
    x, a_hat = np.eye(150) if features is None else features, dense_a_hat(graph)
    odds = np.exp(a_hat @ np.maximum(a_hat @ x @ w1[:-1] + w1[-1], 0) @ w2 + b2)
    assert_close(result.probabilities, odds / odds.sum(axis=1, keepdims=True))
    assert result.test_accuracy == np.mean(result.predictions[60:] == labels[60:])


def test_the_best_step_is_the_first_with_the_best_noisy_validation_accuracy():
    data = ts.hold_out(noisy(), 0.3)
    state, operands, step, _ = ts.prepare(data, "shannon")
    a_hat, scores = dense_a_hat(data.adjacency), []
    for _ in range(60):
        state, _ = step(state, operands)
        logits = a_hat @ np.maximum(a_hat @ data.features @ np.asarray(state.params.w1), 0)
        scores.append(
            ((logits @ np.asarray(state.params.weights.matrices[1])).argmax(1) == data.labels)[
                data.val_mask
            ].sum()
        )
    result = ts.fit(data, "shannon", steps=60)
    assert 1 < result.best_step == np.argmax(scores) + 1 < 60
    stopped = ts.fit(data, "shannon", steps=result.best_step, keep_best=False)
    np.testing.assert_array_equal(result.predictions, stopped.predictions)


def test_q_starts_where_asked_and_falls_even_without_noise():
    assert ts.fit(noisy(eta=0), "learned-q").q_history[0] == pytest.approx(0.4978, abs=1e-4)
    history = ts.fit(noisy(eta=0), "learned-q", q=1).q_history
    assert history[0] == pytest.approx(1)
    assert (np.diff(history) < 0).all()
    assert set(ts.fit(noisy(), "fixed-q", q=0.5).q_history) == {0.5}


def test_own_losses_with_and_without_q(backend):
    def tsallis(logits, labels, q):
        p = jnp.take_along_axis(jax.nn.softmax(logits), labels[:, None], axis=1)[:, 0]
        return (1 - p ** (1 - q)) / (1 - q)

    data = ts.sbm(40, degree=2)
    entropy = optax.softmax_cross_entropy_with_integer_labels
    for method, loss in (("learned-q", tsallis), ("shannon", entropy)):
        own = ts.fit(data, method, loss=loss, steps=10, backend=backend)
        assert own.backend == backend
        assert_close(own.loss_history, ts.fit(data, method, steps=10).loss_history)


@pytest.mark.parametrize(
    ("settings", "method"),
    [
        ({}, "adaptive-q"),
        ({"q": 0.5}, "adaptive-q"),
        ({"q": 1.2}, "learned-q"),
        ({"warmup": 0.5}, "learned-q"),
        ({"loss": lambda logits, labels: (logits**2).sum(axis=1)}, "learned-q"),
    ],
)
def test_without_a_method_one_runs_that_takes_the_settings(settings, method):
    unnamed, named = (ts.fit(noisy(), *name, steps=5, **settings) for name in ((), (method,)))
    np.testing.assert_array_equal(unnamed.probabilities, named.probabilities)


def test_a_second_fit_compiles_nothing():
    events = []
    jax.monitoring.register_event_duration_secs_listener(lambda name, *_, **__: events.append(name))
    counts = []
    for seed, method in enumerate(["shannon", "fixed-q"]):
        events.clear()
        ts.fit(noisy(seed), method, steps=7, backend="segment")
        counts.append(sum(name.endswith("backend_compile_duration") for name in events))
    assert counts == [1, 0]


def test_wide_sparse_features_stay_sparse():
    data = ts.sbm(2000)
    features = sp.random_array((2000, 5000), density=0.001, random_state=0)
    wide = ts.Dataset(data.adjacency, features, data.labels, data.train_mask)
    operands = ts.prepare(wide, "learned-q", backend="segment").operands
    assert sum(leaf.size for leaf in jax.tree.leaves(operands)) < 2000 * 5000 / 20


def test_divergence_is_never_an_accuracy(backend):
    data = ts.sbm(40, degree=2)
    huge = ts.Dataset(data.adjacency, np.full((40, 4), 3e38), data.labels, data.train_mask)
    with pytest.raises(ts.DivergedError, match="at step 1"), np.errstate(over="ignore"):
        ts.fit(huge, backend=backend, steps=10, standardize=False)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"method": "renyi"}, "unknown method 'renyi'"),
        ({"backend": "fast"}, "unknown back end"),
        ({"preset": ""}, "unknown preset"),
        ({"device": "tpu"}, "unknown device"),
        ({"steps": 0}, "steps must be"),
        ({"seed": -1}, "seed must be"),
        ({"method": "learned-q", "q": 0.3}, "between 0.3 and 1.3"),
        ({"method": "fixed-q", "q": np.nan}, "q must be"),
        ({"method": "shannon", "q": 0.5}, "use fixed-q"),
        ({"keep_best": True}, "validation labels"),
        ({"shards": 5, "device": "cpu"}, "5 shards need"),
        ({"hidden": 10**12}, "needs about .* GB"),
        ({"loss": lambda logits, labels: logits.sum()}, "one value a node"),
    ],
)
def test_bad_settings(settings, cause):
    with pytest.raises(ValueError, match=cause):
        ts.fit(ts.sbm(40), **settings)


IMPORT_EVERYTHING = """
import importlib, os, pathlib, sys, jax
from jax._src import xla_bridge
settings, variables = dict(jax.config.values), dict(os.environ)
import tsallis_sparse as ts
for name in ts.__all__:
    getattr(ts, name)
assert not {"matplotlib", "pandas", "torch"} & set(sys.modules), "a large library"
package = pathlib.Path(ts.__file__).parent
for path in sorted(package.rglob("*.py")):
    name = ".".join(path.relative_to(package.parent).with_suffix("").parts)
    if path.stem != "__main__":
        importlib.import_module(name.removesuffix(".__init__"))
assert not xla_bridge.backends_are_initialized(), "a device"
assert settings.items() <= jax.config.values.items(), "a setting"
assert variables == dict(os.environ), "a variable"
"""


def import_everything(*flags, **options):
    command = [sys.executable, *flags, "-c", IMPORT_EVERYTHING]
    return subprocess.run(command, capture_output=True, text=True, **options)


def test_importing_starts_nothing():
    done = import_everything()
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    ("line", "found"),
    [("jax.numpy.ones(1)", "a device"), ("jax.config.update('jax_enable_x64', True)", "a setting")],
)
def test_an_import_that_starts_something_is_noticed(line, found, tmp_path):
    (tmp_path / "tsallis_sparse/deep").mkdir(parents=True)
    (tmp_path / "tsallis_sparse/__init__.py").write_text("__all__ = []")
    (tmp_path / "tsallis_sparse/deep/module.py").write_text(f"import jax; {line}")
    # Without site, so that an editable install does not put the real package in its place.
    path = {"PYTHONPATH": os.pathsep.join(sys.path)}
    done = import_everything("-S", cwd=tmp_path, env=os.environ | path)
    assert done.stderr.endswith(f"AssertionError: {found}\n")


def test_a_run_that_never_predicts_well_filled_classes_warns():
    with pytest.warns(DoubtWarning, match="never predicts 3 of the 4 classes"):
        ts.fit(noisy(), lambda trainer, data: np.eye(4)[np.zeros(600, int)])
    with warnings.catch_warnings(action="error", category=DoubtWarning):
        ts.fit(noisy())


def test_unix_times_as_a_feature_do_no_harm():
    data = ts.sbm(600)
    times = np.random.default_rng(0).uniform(1.6e9, 1.7e9, (600, 1))
    timed = data.replace(
        features=np.hstack([data.features, times]), feature_names=[*"abcd", "time"]
    )
    assert ts.fit(timed).test_accuracy > 0.85


def test_validation_accuracy_is_against_the_noisy_labels():
    data = ts.hold_out(noisy(), 0.3)
    result = ts.fit(data, steps=20)
    assert result.val_accuracy == np.mean((result.predictions == data.labels)[data.val_mask])


def test_real_presets_start_q_at_1_and_end_at_its_value():
    for preset in ("noisygl", "kipf"):
        history = ts.fit(noisy(), "fixed-q", preset=preset, steps=20).q_history
        assert_close(history, 1 - 0.7 * (np.arange(1, 21) / 20) ** 8)


@pytest.mark.parametrize("rule", ["10%/10%", "60%/10%"])
def test_small_classes_do_not_starve_on_lastfm(public_data, rule):
    files = (public_data / f"lastfm_asia/lastfm_asia_{name}.csv" for name in ("edges", "target"))
    data = ts.split(ts.load(*files), rule)
    shannon, *others = (ts.fit(data, m).test_accuracy for m in ("shannon", "learned-q", "refined"))
    assert min(others) > shannon - 0.03


def test_a_long_warm_up_keeps_its_curve():
    steps = 70_000  # Its eighth power is beyond float32.
    history = ts.fit(ts.sbm(16), "fixed-q", warmup=1, steps=steps, hidden=2).q_history
    np.testing.assert_allclose(history, 1 - 0.7 * (np.arange(1, steps + 1) / steps) ** 8, atol=1e-5)
