"""`fit`, `prepare` and `scale` get one and the same step."""

import numpy as np
import pytest

import tsallis_sparse as ts
from tests.graphs import assert_close
from tsallis_sparse.engine import loop
from tsallis_sparse.methods import METHODS

DATA = ts.corrupt(ts.split(ts.sbm(120), "40%/20%"), 0.3)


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


def test_a_prime_number_of_steps_runs_in_whole_scans_to_the_same_bits(monkeypatch):
    at_once, seen = ts.fit(DATA, steps=23), []
    monkeypatch.setattr(loop, "_NODE_STEPS_A_SCAN", 1)
    in_scans = ts.fit(DATA, steps=23, progress=lambda done, _: seen.append(done))
    assert seen == [10, 20, 23] and len(at_once.loss_history) == 23
    for name in ("loss_history", "q_history", "probabilities"):
        assert np.array_equal(getattr(in_scans, name), getattr(at_once, name))
