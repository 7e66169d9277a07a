"""The contenders that are not back ends: "jraph", "dense", and a function in a user's file.

A function of Â returns a matrix, which enters the step that `fit` runs. A function whose parameter
is named `task` returns whole `Steps`, in any framework.
"""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cache, partial
from pathlib import Path

import jax
import numpy as np
import scipy.sparse as sp

import tsallis_sparse as ts
from tsallis_sparse import gcn
from tsallis_sparse._util.arrays import Array, PyTree
from tsallis_sparse._util.functions import load_function, names_function
from tsallis_sparse._util.memory import TooLargeError, require
from tsallis_sparse._util.streams import Stream, random_stream
from tsallis_sparse.data.dataset import Dataset
from tsallis_sparse.data.normalized import Normalized
from tsallis_sparse.engine import backends
from tsallis_sparse.engine.backends.interface import Backend, Format, PlainFormat
from tsallis_sparse.engine.dropout import random_bits, unit_bits
from tsallis_sparse.engine.layers import initial_weights
from tsallis_sparse.engine.operator import Operator
from tsallis_sparse.fitting import prepare_with
from tsallis_sparse.measure.steps import Looped, Steps, named_weights
from tsallis_sparse.measure.workloads import Workload
from tsallis_sparse.resolving import resolve
from tsallis_sparse.settings import Architecture, Settings

JRAPH, DENSE = "jraph", "dense"
BUILT_IN = (*backends.NAMES, JRAPH, DENSE)
_function = cache(load_function)


class Savings(StrEnum):
    """Those of the engine that a contender gets."""

    NONE = "none"
    PROPAGATED = "Â X once"
    ALL = "all"


@dataclass
class Task:
    """What whole steps must do, and all that they need to agree with ours on the first one."""

    data: Dataset
    settings: Settings
    weights: dict[str, np.ndarray]  # As `named_weights` names them.
    dropout_key: np.ndarray
    dropout_bits: list[np.ndarray]  # For each hidden layer [nodes, bytes], the lowest bit first.

    @staticmethod
    def of(data: Dataset, workload: Workload, device: str = "cpu") -> "Task":
        given = (
            {"preset": data.preset} | workload.settings | {"device": device, "backend": "segment"}
        )
        settings, classes = resolve(given), data.num_classes
        # A tiny graph of the same widths starts from the same weights.
        tiny = ts.prepare(
            ts.sbm(64 * classes, classes=classes, features=data.features.shape[1]), **given
        )
        key, nodes = np.asarray(tiny.operands.dropout_key), np.arange(data.num_nodes)
        words = [
            unit_bits(random_bits(key, 0), layer, nodes, settings.hidden, settings.dropout)
            for layer in range(settings.layers - 1 if settings.dropout else 0)
        ]
        bits = [np.array(each.T, order="C").view(np.uint8) for each in words]
        return Task(data, settings, named_weights(tiny.state.params), key, bits)


def check_name(name: object) -> None:
    if not isinstance(name, str):
        raise ValueError("a contender runs in its own process, so name it as FILE.py:FUNCTION")
    if name not in BUILT_IN and not names_function(name):
        known = ", ".join(BUILT_IN)
        raise ValueError(f"unknown contender {name!r}; choose from {known}, or FILE.py:FUNCTION")
    if name not in BUILT_IN and not Path(file := name.rpartition(":")[0]).is_file():
        raise ValueError(f"there is no file {file}, for contender {name}")


def builder(
    name: str, device: str, data: Dataset, workload: Workload, savings: str | None
) -> Callable[[], Steps]:
    """What it takes from us, and its imports, are done by now, and so are not timed."""
    if name not in BUILT_IN and "task" in inspect.signature(_function(name)).parameters:
        return partial(_function(name), Task.of(data, workload, device))
    settings = resolve(workload.settings | {"device": device, "backend": "segment"}, data.preset)
    if not settings.is_fused:
        raise NotImplementedError(f"it is a GCN, and not {settings.architecture}")
    backend = backend_of(name, device)
    granted = {JRAPH: Savings.NONE, DENSE: Savings.PROPAGATED}.get(name, savings or Savings.ALL)
    if granted != Savings.ALL:
        settings = replace(settings, architecture=_plain_gcn(name, granted, backend, settings))

    def build() -> Steps:
        try:
            if name == DENSE:
                require("a dense adjacency", 8.0 * data.num_nodes**2)
            step, state, operands, *_ = prepare_with(data, settings, backend)
        except TooLargeError as error:
            raise NotImplementedError(str(error)) from None
        if granted == Savings.PROPAGATED:
            propagated = Normalized(data.adjacency).propagate(np.asarray(operands.features))
            operands = operands._replace(features=jax.device_put(propagated, may_alias=True))
        return Looped(ts.Training(state, operands, step, name), str(granted))

    return build


def backend_of(name: str, device: str) -> Backend:
    if name in backends.NAMES or name == JRAPH:
        return backends.choose_backend("segment" if name == JRAPH else name, device)
    return Backend(name, PlainFormat(sp.csr_array.toarray if name == DENSE else _function(name)))


def _plain_gcn(name: str, savings: str, backend: Backend, settings: Settings) -> Architecture:
    """It starts from the fused GCN's weights, so that their first steps can be compared."""
    if settings.input_dropout and settings.dropout:
        raise NotImplementedError("it would drop other features than the fused GCN does")
    random = random_stream(settings.seed, Stream.WEIGHTS)

    def init(_: Array, widths: list[int], *, bias: bool) -> PyTree:
        return initial_weights(widths[0], widths[-1], settings, random)

    if savings == Savings.NONE:
        return Architecture(name, None, gcn.graph, init, _reference_logits)
    return Architecture(name, None, partial(_a_hat, backend.format), init, _propagated_logits)


def _reference_logits(weights: PyTree, *inputs: PyTree) -> Array:
    return gcn.logits(weights.layers(), *inputs)


def _a_hat(sparse_format: Format, adjacency: sp.csr_array) -> Operator:
    a_hat = Normalized(adjacency).explicit(range(adjacency.shape[0]))
    a_hat.sort_indices()
    matrix = sparse_format.build(a_hat, a_hat.data, sparse_format.sizes(a_hat))
    return Operator(matrix, transpose=None)


def _propagated_logits(
    weights: PyTree, a_hat: Operator, h: Array, dropout: gcn.Masks | None
) -> Array:
    """`h` is Â X."""
    dropout = dropout or [None] * len(weights.matrices)
    for number, ((matrix, bias), mask) in enumerate(zip(weights.layers(), dropout, strict=True)):
        if number > 0:
            h = jax.nn.relu(h) if mask is None else jax.nn.relu(h) * mask
        h = a_hat @ (h @ matrix) if number > 0 else h @ matrix
        h = h if bias is None else h + bias
    return h
