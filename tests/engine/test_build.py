"""`fit`, `prepare` and `scale` get one and the same step."""

import jax
import numpy as np
import pytest

import tsallis_sparse as ts
from tests.graphs import assert_close
from tsallis_sparse.engine import loop
from tsallis_sparse.engine.architecture import Architecture
from tsallis_sparse.fitting import prepare_with
from tsallis_sparse.methods import METHODS
from tsallis_sparse.resolving import resolve

DATA = ts.corrupt(ts.split(ts.sbm(120), "40%/20%"), 0.3)
REFERENCE = Architecture(
    inputs=lambda graph, features: (ts.gcn.graph(graph.adjacency), features),
    logits=lambda weights, inputs, dropout: ts.gcn.logits(weights.layers(), *inputs, dropout),
)


def scribbling(trainer, data):
    try:
        first = trainer.train(data.train_mask, data.labels, q=0.5)
    except BaseException:
        pytest.fail("an exception was thrown through the method")
    data.labels[:] = 0
    return first


@pytest.mark.parametrize("method", [*METHODS, scribbling])
def test_prepare_gives_the_first_step_of_fit(method):
    state, operands, step, _ = ts.prepare(DATA, method, steps=2)
    _, info = step(state, operands)
    result = ts.fit(DATA, method, steps=2)
    assert_close(np.array(info), np.array([result.loss_history[0], result.q_history[0]]))


def test_a_model_given_as_a_function_gets_the_fused_step_s_loss_and_update():
    settings = resolve({"method": "adaptive-q", "dropout": 0}, "noisygl")
    built = [prepare_with(DATA, settings, architecture=each) for each in (None, REFERENCE)]
    fused, plain = (jax.device_get(b.step.jitted()(b.state, b.operands)) for b in built)
    jax.tree.map(lambda ours, theirs: assert_close(ours, theirs, 1e-4), fused, plain)
    with pytest.raises(ValueError, match="drops features"):
        prepare_with(DATA, resolve({}, "kipf"), architecture=REFERENCE)


def test_a_prime_number_of_steps_runs_in_whole_scans_to_the_same_bits(monkeypatch):
    at_once, seen = ts.fit(DATA, steps=23), []
    monkeypatch.setattr(loop, "_NODE_STEPS_A_SCAN", 1)
    in_scans = ts.fit(DATA, steps=23, progress=lambda done, _: seen.append(done))
    assert seen == [10, 20, 23] and len(at_once.loss_history) == 23
    for name in ("loss_history", "q_history", "probabilities"):
        assert np.array_equal(getattr(in_scans, name), getattr(at_once, name))
