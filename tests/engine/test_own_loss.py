from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from optax import softmax_cross_entropy_with_integer_labels as entropy

import tsallis_sparse as ts
from tests.graphs import assert_close
from tsallis_sparse.engine.own_loss import own_loss

DATA = ts.corrupt(ts.sbm(100), 0.4)
GRID = {"nodes": 100, "eta": 0.4, "seeds": 1, "steps": 3, "method": "shannon"}


def losses(loss, data=DATA, **settings):
    return ts.fit(data, "shannon", loss=loss, steps=3, **settings).loss_history


def keep_smallest(share):
    def loss(logits, labels):
        values = entropy(logits, labels)
        return jnp.where(values <= jnp.sort(values)[int(share * len(labels))], values, 0)

    return loss


@pytest.mark.parametrize("shards", [1, 2])
def test_weights_by_node_equal_training_on_those_nodes(shards):
    chosen = DATA.train_mask & (np.arange(100) % 2 == 0)
    weights = jnp.asarray(chosen * DATA.train_mask.sum() / chosen.sum())

    def weighted(logits, labels, nodes):
        return weights[nodes] * entropy(logits, labels)

    expected = losses(None, DATA.replace(train_mask=chosen))
    assert_close(losses(weighted, device="cpu", shards=shards), expected)


def test_the_rows_are_in_the_documented_order():
    nodes = np.flatnonzero(DATA.train_mask)
    expected = nodes[np.lexsort((nodes, -np.diff(DATA.adjacency.indptr)[nodes]))]
    wrong = losses(lambda logits, labels, *, nodes: 0 * logits[:, 0] + (nodes != expected))
    assert not wrong.any()


def test_the_step_counts_from_0_and_q_is_still_third_by_any_name():
    def loss(logits, labels, index, step):
        return 0 * logits[:, 0] + index + step

    assert ts.fit(DATA, "fixed-q", q=0.5, loss=loss, steps=3).loss_history.tolist() == [
        0.5,
        1.5,
        2.5,
    ]


def test_a_parameter_with_a_default_keeps_it():
    assert set(losses(lambda logits, labels, step=4.0: 0 * logits[:, 0] + step)) == {4}


def test_losses_that_differ_only_on_many_rows_are_different_work(tmp_path):
    records = [ts.sweep(tmp_path, **GRID, loss=keep_smallest(share))[0] for share in (0.6, 0.9)]
    assert records[1]["final_loss"] == losses(keep_smallest(0.9))[-1] != records[0]["final_loss"]


def test_losses_that_differ_only_in_their_gradient_are_different_work():
    def stopped(logits, labels):
        return entropy(logits, labels) * jax.lax.stop_gradient(logits[:, 0])

    def whole(logits, labels):
        return entropy(logits, labels) * logits[:, 0]

    assert own_loss(stopped, (5, 3)) != own_loss(whole, (5, 3)) == own_loss(partial(whole), (5, 3))


@pytest.mark.parametrize("wrap", [partial, jax.jit])
def test_a_captured_value_that_has_changed(tmp_path, wrap):
    table = np.ones(5000, np.float32)  # Long, and changed in place at its far end.
    loss = wrap(lambda logits, labels: jnp.asarray(table)[4999 - labels] * entropy(logits, labels))

    def everywhere():
        state, operands, step, _ = ts.prepare(DATA, "shannon", loss=loss)
        record = ts.sweep(tmp_path, **GRID | {"steps": 1}, loss=loss)[0]
        fitted = ts.fit(DATA, "shannon", loss=loss, steps=1).loss_history[0]
        return np.array([step(state, operands)[1].loss, record["final_loss"], fitted])

    before = everywhere()
    table[-4:] = 3
    assert_close(everywhere(), 3 * before)
