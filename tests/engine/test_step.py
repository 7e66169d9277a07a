"""The test matrix: every back end, preset, depth and sharding against the reference, `ts.gcn`."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import scipy.sparse as sp
from jax.flatten_util import ravel_pytree

import tsallis_sparse as ts
from tests.graphs import KINDS, assert_close, make_graph
from tsallis_sparse.data.dataset import trusted
from tsallis_sparse.engine import backends
from tsallis_sparse.engine.dropout import keep_bits, random_bits, unit_bits
from tsallis_sparse.engine.footprint import Footprint
from tsallis_sparse.resolving import resolve


def make_data(graph, features, classes, density=1.0):
    random, nodes = np.random.default_rng(1), graph.shape[0]
    x = random.standard_normal((nodes, features)) * (random.random((nodes, features)) < density)
    labels, draw = random.integers(-1, classes, nodes), random.random(nodes)
    data = ts.Dataset(graph, x, labels, draw < 0.3, draw > 0.8, num_classes=classes)
    return trusted(data, generated_features=True)  # The references read them as they are.


def dropout_masks(features, training, settings, step=0):
    """That step's own, for each layer's input."""
    key, rate = random_bits(training.operands.dropout_key, step), settings.dropout
    nodes, units = np.arange(len(features)), np.arange(settings.hidden)
    masks = [None] * settings.layers
    for layer in range(settings.layers - 1 if rate else 0):
        words = np.asarray(unit_bits(key, layer, nodes, len(units), rate))[units // 32].T
        masks[layer + 1] = (words >> units % 32 & 1) / (1 - rate)
    if settings.preset == "kipf":
        masks[0], stored = np.zeros(features.shape), features != 0
        bits = keep_bits(random_bits(key, 0), np.arange(stored.sum()), rate)
        masks[0][stored] = np.asarray(bits & 1) / (1 - rate)
    return masks


def reference_gradients(data, training, settings):
    """The gradients, weight decay included, and the loss, in float64."""
    x = data.features.astype(np.float64)
    if settings.preset == "kipf":
        x /= np.maximum(abs(x).sum(axis=1, keepdims=True), 1e-30)
    masks = dropout_masks(x, training, settings)

    def loss(params, graph):
        q = settings.q if params.q_raw is None else 0.3 + jax.nn.sigmoid(params.q_raw)
        logits = ts.gcn.logits(params.weights.layers(), graph, x, masks)
        value = ts.masked_tsallis_loss(
            logits, data.labels, data.train_mask, q, balanced=settings.balanced
        )
        decayed = jax.tree.leaves(params.w1 if settings.preset == "kipf" else params.weights)
        return value + sum(settings.weight_decay / 2 * jnp.sum(w**2) for w in decayed), value

    params = jax.tree.map(lambda w: np.asarray(w, np.float64), training.state.params)
    with jax.enable_x64(), jax.default_device(jax.devices("cpu")[0]):
        graph = ts.gcn.graph(data.adjacency)
        return jax.device_get(jax.jit(jax.grad(loss, has_aux=True))(params, graph))


def assert_matches_the_reference(data, preset="sbm", **settings):
    settings = {"method": "learned-q"} | settings
    training = ts.prepare(data, preset=preset, warmup=0, **settings)
    training = training._replace(state=training.state._replace(params=biased(training)))
    state, info = training.step(training.state, training.operands)
    gradients, loss = reference_gradients(data, training, resolve(settings, preset))
    assert_close(info.loss, loss)
    moments = optax.tree_utils.tree_get(state.optimizer, "mu")  # A tenth of the first gradient.
    jax.tree.map(lambda ours, theirs: assert_close(10 * ours, theirs, 2e-5), moments, gradients)


def biased(training):
    """Biases start at 0, where a mistake in them would not show."""
    return jax.tree.map(lambda w: w + 0.05, training.state.params)


@pytest.mark.parametrize("kind", KINDS)
def test_graphs(backend, kind):
    assert_matches_the_reference(make_data(make_graph(kind), 4, 4), backend=backend)


@pytest.mark.parametrize(
    ("features", "hidden", "classes"),
    [(1, 1, 2), (5, 48, 7), (8, 17, 4), (8, 90, 5), (13, 70, 16), (40, 33, 19)],
)
@pytest.mark.parametrize("preset", ["sbm", "noisygl"])
def test_odd_widths_in_the_kernels(native, preset, features, hidden, classes):
    data = make_data(make_graph("hub"), features, classes)
    assert_matches_the_reference(data, preset, hidden=hidden, backend="native")


@pytest.mark.parametrize(
    ("preset", "features", "density"), [("noisygl", 5, 1), ("noisygl", 90, 0.03), ("kipf", 3, 0.7)]
)
def test_presets_on_dense_and_sparse_features(backend, preset, features, density):
    ring = sp.csr_array(np.eye(70, k=1) * np.linspace(1, 3, 70))
    assert_matches_the_reference(
        make_data(ring, features, 3, density), preset, hidden=37, backend=backend
    )


@pytest.mark.parametrize(
    ("layers", "preset", "features", "density", "more"),
    [
        (1, "noisygl", 5, 1, {}),
        (3, "sbm", 4, 1, {"weight_decay": 0.01}),
        (3, "noisygl", 90, 0.03, {"dropout": 0.25}),
    ],
)
def test_other_depths(backend, layers, preset, features, density, more):
    ring = sp.csr_array(np.eye(70, k=1) * np.linspace(1, 3, 70))
    data = make_data(ring, features, 3, density)
    assert_matches_the_reference(data, preset, layers=layers, hidden=37, backend=backend, **more)


@pytest.mark.parametrize(
    ("layers", "preset", "shards"), [(1, "kipf", 3), (3, "kipf", 1), (4, "noisygl", 3)]
)
def test_other_depths_on_shards(layers, preset, shards):
    data = make_data(make_graph("isolated"), 5, 3, 0.7)
    assert_matches_the_reference(
        data, preset, layers=layers, dropout=0.625, device="cpu", shards=shards
    )


@pytest.mark.parametrize(
    ("preset", "layers", "shards"), [("sbm", 2, 1), ("noisygl", 3, 3), ("kipf", 2, 1)]
)
def test_a_new_back_end_is_one_file_and_one_line(monkeypatch, tmp_path, preset, layers, shards):
    """The file is the example in the docstring of `backends`."""
    (line,) = re.findall(r"BACKEND = .*", backends.__doc__)
    imports = "import jax.experimental.sparse\nfrom .interface import Backend, PlainFormat\n"
    (tmp_path / "bcsr.py").write_text(imports + line)
    monkeypatch.setattr(backends, "__path__", [*backends.__path__, str(tmp_path)])
    monkeypatch.setattr(backends, "CHOICES", (*backends.CHOICES, "bcsr"))
    data = make_data(make_graph("isolated"), 5, 3, 0.7)
    assert_matches_the_reference(
        data, preset, backend="bcsr", layers=layers, shards=shards, device="cpu"
    )


@pytest.mark.parametrize(("method", "q"), [("fixed-q", -5), ("learned-q", None)])
def test_the_balanced_loss(backend, method, q):
    data = make_data(make_graph("hub"), 4, 4)
    assert_matches_the_reference(data, method=method, q=q, balanced=True, backend=backend)


@pytest.mark.parametrize(("preset", "layers", "shards"), [("sbm", 2, 1), ("noisygl", 3, 3)])
def test_q_moves_by_the_reference_s_gradients(backend, preset, layers, shards):
    """Here h is the exact derivative, of which the step takes a difference quotient."""
    data = make_data(make_graph("weighted"), 4, 4)
    given = {"method": "adaptive-q", "layers": layers, "q": -2.0, "backend": backend}
    training = ts.prepare(data, preset=preset, shards=shards, device="cpu", **given)
    fourth = training.state._replace(step=training.state.step + 3)
    state, info = training.step(fourth, training.operands)
    masks = dropout_masks(data.features, training, resolve(given, preset), step=3)
    graph, params = ts.gcn.graph(data.adjacency), jax.device_get(training.state.params)

    @jax.grad
    def gradient(params, q, mask, masks, balanced):
        logits = ts.gcn.logits(params.weights.layers(), graph, data.features, masks)
        return ts.masked_tsallis_loss(logits, data.labels, mask, q, balanced=balanced)

    def h_and_v():
        _, h = jax.jvp(
            lambda q: gradient(params, q, data.train_mask, masks, True), (-2.0,), (-1.0,)
        )
        return h, gradient(params, 0.0, data.val_mask, None, False)

    moments = optax.tree_utils.tree_get(state.optimizer, "nu")
    h, v, moments = (np.float64(ravel_pytree(each)[0]) for each in (*jax.jit(h_and_v)(), moments))
    metric = 1 / (np.sqrt(moments) + 1e-10)
    cosine = h * metric @ v / np.sqrt((h * metric @ h) * (v * metric @ v))
    assert info.q == -2 and abs(cosine) > 0.005
    assert float(state.q) + 2 == pytest.approx(-3 * cosine, rel=0.1)
    assert training.step(state, training.operands)[0].q == state.q  # It moves every fourth step.


@pytest.mark.parametrize(
    ("features", "density", "more"),
    [
        (130, 1, {}),
        (90, 0.03, {"layers": 3}),
        (90, 0.03, {"shards": 3, "device": "cpu"}),
        (130, 1, {"method": "adaptive-q", "keep_margin": 0}),
    ],
)
def test_a_first_layer_shared_with_validation_changes_no_choice(
    monkeypatch, backend, features, density, more
):
    data = make_data(make_graph("weighted"), features, 3, density)
    more = {"method": "learned-q", "preset": "noisygl", "backend": backend} | more
    assert ts.prepare(data, **more).operands.first_layer is not None
    shared = ts.fit(data, steps=12, **more)
    monkeypatch.setattr(Footprint, "shares_first_layer", False)
    apart = ts.fit(data, steps=12, **more)
    assert shared.best_step == apart.best_step
    assert_close(shared.probabilities, apart.probabilities)


def test_with_a_shared_first_layer_the_last_step_can_be_the_best():
    data = make_data(make_graph("hub"), 130, 3)
    assert ts.fit(data, preset="noisygl", steps=1).best_step == 1
    assert_matches_the_reference(data, "noisygl")


def test_three_layers_touch_only_what_the_labels_reach():
    operands = ts.prepare(ts.sbm(50_000, train_count=5), "learned-q", layers=3).operands
    assert sum(leaf.size for leaf in jax.tree.leaves(operands)) < 10_000


def test_the_first_update_has_the_size_of_the_learning_rate():
    state, operands, step, _ = ts.prepare(ts.sbm(100), "learned-q", learning_rate=0.2)
    assert np.median(abs(step(state, operands)[0].params.w1 - state.params.w1)) == pytest.approx(
        0.2, 0.01
    )


@pytest.mark.parametrize(
    ("name", "one_pass"), [*((n, "0") for n in backends.NAMES), ("native", "1")]
)
def test_a_graph_large_enough_for_threads(monkeypatch, native, name, one_pass):
    monkeypatch.setenv("TSALLIS_SPARSE_ONE_PASS", one_pass)
    data = ts.corrupt(ts.sbm(90_000, degree_exponent=2.5), 0.2)
    assert_matches_the_reference(data, backend=name)


def test_vmap_over_weights(backend):
    training = ts.prepare(
        make_data(sp.csr_array(np.eye(70, k=1)), 4, 3), "learned-q", backend=backend
    )
    states = [training.state, training.state._replace(params=biased(training))]
    stacked = jax.tree.map(lambda *leaves: jnp.stack(leaves), *states)
    together = jax.vmap(training.step, (0, None))(stacked, training.operands)[0].params.w1
    assert_close(together[1], np.asarray(training.step(states[1], training.operands)[0].params.w1))


@pytest.mark.parametrize(("preset", "features", "density"), [("sbm", 4, 1), ("noisygl", 90, 0.03)])
def test_four_shards_of_a_size_that_they_do_not_divide(backend, preset, features, density):
    graph = make_graph("weighted") if preset == "sbm" else sp.csr_array(np.eye(70, k=1))
    data = make_data(graph, features, 3, density)
    assert_matches_the_reference(data, preset, backend=backend, device="cpu", shards=4)


def test_only_touched_logits_and_the_weights_gradients_travel_between_shards():
    data = ts.sbm(8001, degree=2)
    training = ts.prepare(data, "learned-q", device="cpu", shards=4, dropout=0.5)
    program = training.step.lower(training.state, training.operands).as_text()
    assert not re.search("all_gather|all_to_all|reduce_scatter", program)
    reduced = re.findall(r"all_reduce.*?\}\) : \(tensor<(\w+)xf32>", program, re.DOTALL)
    assert reduced == ["258"]  # The weights, the loss and q.
    sent = [int(rows) for rows in re.findall(r"collective_permute.*\(tensor<(\d+)x4xf32>", program)]
    others = data.adjacency[2000:][data.train_mask[2000:]]
    touched = np.count_nonzero(others[:, :2000].sum(axis=1))  # By the first shard.
    assert len(sent) == 6 and touched <= sum(sent) / 2 < 1.3 * touched < others.shape[0]


@pytest.mark.parametrize("method", ["adaptive-q", "co-teaching", "fixed-q", "sce"])
def test_shards_train_as_one_device_does(method):
    """With the balanced loss, a loss that compares rows, and a shard that has no target."""
    data = ts.sbm(900, feature_noise=4)
    data = data.replace(train_mask=data.train_mask & (np.arange(900) > 350))
    more = {"q": -1, "balanced": True} if method == "fixed-q" else {}
    one, three = (
        ts.fit(data, method, preset="noisygl", steps=9, device="cpu", shards=count, **more)
        for count in (1, 3)
    )
    assert_close(three.q_history, one.q_history, 1e-3)
    assert_close(three.loss_history, one.loss_history, 1e-4)


@pytest.mark.parametrize("preset", ["sbm", "kipf", "noisygl"])
@pytest.mark.parametrize("name", ["segment", "gather"])
def test_lowering_for_cuda_leaves_no_cpu_call_and_gather_no_scatter(name, preset):
    training = ts.prepare(make_data(make_graph("hub"), 4, 4), backend=name, preset=preset)
    traced = training.step.trace(training.state, training.operands)
    program = traced.lower(lowering_platforms=("cuda",)).as_text()
    assert "custom_call" not in program
    assert ("scatter" in program) == (name == "segment")


def test_native_stores_no_hidden_matrix(native):
    training = ts.prepare(ts.sbm(100_000), "learned-q", backend="native", dropout=0.5)
    usage = training.step.lower(training.state, training.operands).compile().memory_analysis()
    assert usage.temp_size_in_bytes < 100_000 * 32 * 4 / 2


def test_dropout_bits_are_fair_and_change_with_the_step():
    def bits(step):
        words = np.asarray(random_bits(random_bits(np.uint32(7), step), np.arange(20_000)))
        return words[:, None] >> np.arange(32) & 1

    first = bits(0)
    for other in (0, bits(1), np.roll(first, 1, axis=0), np.roll(first, 1, axis=1)):
        assert abs((first ^ other).mean(axis=0) - 0.5).max() < 0.02


@pytest.mark.parametrize("rate", [0.001, 0.1, 0.3, 0.5, 0.9])
def test_any_dropout_rate_is_met_independently_in_each_layer(rate):
    words = [np.asarray(unit_bits(np.uint32(7), n, np.arange(20_000), 64, rate)) for n in (0, 1)]
    first, second = (word[..., None] >> np.arange(32) & 1 for word in words)
    spread = 4 * np.sqrt(2 * rate / first.size) + 2**-16
    assert first.mean() == pytest.approx(1 - rate, abs=spread)
    assert (first & second).mean() == pytest.approx((1 - rate) ** 2, abs=spread)
